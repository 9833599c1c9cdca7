"""SHAP values written to a Parquet file, one batch at a time."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table, require_distinct
from shapaudit.errors import InputError
from shapaudit.explain.shap.result import ShapValues
from shapaudit.io.output import atomic, check_destination, existing_paths
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ShapFile(Result):
    """SHAP values that were written to a Parquet file, one row for each row explained, in order."""

    path: Path
    rows: int
    columns: tuple[str, ...]
    """The file's columns of values: the features, as "feature[output]" if there are several."""
    mean_abs: Floats
    base_value: float | Floats
    link: str
    method: str
    """How the values were found: "exact" or "sampled"."""

    @property
    def title(self) -> str:
        return (
            f"{self.method.capitalize()} SHAP values of {self.rows:,} rows on the {self.link} "
            f"scale, written to {self.path}"
        )

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        exact = self.method == "exact"
        return "Nothing varies." if exact else "Standard errors cover the sampling alone."

    def table(self) -> pd.DataFrame:
        """Return each column's weighted mean absolute value, largest first."""
        found = pd.DataFrame({"feature": self.columns, "mean_abs": self.mean_abs})
        return found.sort_values("mean_abs", ascending=False, kind="stable", ignore_index=True)

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top_n: int = 15) -> "Axes":
        """Draw the `top_n` mean absolute values as bars, and return the axes."""
        from shapaudit.plots.shap import bars

        sizes = self.table().set_index("feature")["mean_abs"].iloc[:top_n]
        return bars(sizes, f"Mean absolute SHAP value ({self.link} scale)", ax)


def check_out(out: Path, *sources: Table) -> None:
    """Refuse a file that cannot be written, or is among the tables being read."""
    inputs = existing_paths(*sources)
    if out.is_file() and any(map(nw.dependencies.is_dask_dataframe, sources)):
        # A Dask frame does not say which files it reads, so any table but our own may be one.
        with suppress(pa.ArrowInvalid):
            if b"shapaudit" not in (parquet.read_schema(out).metadata or {}):
                inputs += (out,)
    check_destination(out, None, inputs)


def write_values(pieces: Iterable[ShapValues], out: Path, *, labelled: bool) -> ShapFile:
    """Write each batch's values as it comes, with the rows' labels if they are `labelled`."""
    pieces = iter(pieces)
    head = next(pieces)
    names, base, link = list(head.feature_names), head.base_value, head.link
    if head.values.ndim == 3:
        names = [f"{name}[{output}]" for name in names for output in head.output_names]
    fields = names if head.se is None else [*names, *(f"{name} (se)" for name in names)]
    require_distinct(fields, "The file of values")
    facts = {
        "base_value": np.asarray(base).tolist(),
        "link": link,
        "outputs": head.output_names,
        "positive": head.positive,
    }
    schema = pa.schema([(name, pa.float64()) for name in fields])
    if labelled:
        labels = _labels(head, fields)
        schema = pa.unify_schemas([schema, labels.schema]).with_metadata(labels.schema.metadata)
    schema = schema.with_metadata({**(schema.metadata or {}), "shapaudit": json.dumps(facts)})
    rows, unknown, mass, sizes, method = 0, 0.0, 0.0, np.zeros(len(names)), "exact"
    with atomic(out) as scratch, parquet.ParquetWriter(scratch, schema, use_dictionary=False) as to:
        for piece in chain([head], pieces):
            values = piece.values.reshape(len(piece), -1)
            errors = [] if piece.se is None else list(piece.se.reshape(len(piece), -1).T)
            index = _labels(piece, fields).columns if labelled else []
            to.write_table(pa.table([*values.T, *errors, *index], schema=schema))
            rows, mass = rows + len(piece), mass + piece.weights.sum()
            unknown += len(piece) * (piece.unknown_share or 0)
            sizes += piece.weights @ np.abs(values)
            method = "sampled" if np.any(errors) else method
    written = ShapFile(out, rows, tuple(names), sizes / mass, base, link, method)
    return written.stating(head.positive, unknown / rows)


def _labels(piece: ShapValues, fields: list[str]) -> pa.Table:
    """Return the rows' labels as pandas stores an index, under names that no field has."""
    index = piece._data.index
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    # Each batch has categories of its own, so they are stored as plain values.
    levels = [
        level.astype(level.categories.dtype) if isinstance(level, pd.CategoricalIndex) else level
        for level in levels
    ]
    taken = [name for name in fields if name in index.names]
    frame = pd.DataFrame(0.0, pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0], taken)
    try:
        return pa.Table.from_pandas(frame, preserve_index=True).drop_columns(taken)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        raise InputError(
            "The rows' labels are of mixed types, which Parquet cannot store. Give X an index of "
            "one type, or name other columns with `keys`."
        ) from None
