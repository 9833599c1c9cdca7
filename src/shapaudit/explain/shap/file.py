"""SHAP values written to a Parquet file, one batch at a time."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table
from shapaudit.errors import InputError
from shapaudit.explain.shap.result import ShapValues
from shapaudit.io.output import atomic
from shapaudit.result import About, Result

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

    def plot(self, ax: "Axes | None" = None, *, top_n: int = 15) -> "Axes":
        """Draw the `top_n` mean absolute values as bars, and return the axes."""
        from shapaudit.plots.shap import bars

        sizes = self.table().set_index("feature")["mean_abs"].iloc[:top_n]
        return bars(sizes, f"Mean absolute SHAP value ({self.link} scale)", ax)


def write_values(pieces: Iterator[ShapValues], out: Path, *sources: Table) -> ShapFile:
    """Write each batch's values as it comes. `out` may not be among the tables being read."""
    inputs = (Path(table).resolve() for table in sources if isinstance(table, str | os.PathLike))
    if out.is_dir() or any(out.resolve().is_relative_to(path) for path in inputs):
        raise InputError(
            f"Cannot write {str(out)!r}: it is a folder, or is part of the data being read. "
            "Give the path of a new Parquet file."
        )
    with atomic(out) as scratch:
        return replace(_written(pieces, scratch), path=out)


def _written(pieces: Iterator[ShapValues], path: Path) -> ShapFile:
    head = next(pieces)
    names, base, link = list(head.feature_names), head.base_value, head.link
    if head.values.ndim == 3:
        names = [f"{name}[{output}]" for name in names for output in head.output_names]
    fields = names if head.se is None else [*names, *(f"{name} (se)" for name in names)]
    facts = {"base_value": np.asarray(base).tolist(), "link": link, "outputs": head.output_names}
    schema = pa.schema([(name, pa.float64()) for name in fields], {"shapaudit": json.dumps(facts)})
    rows, mass, sizes, method = 0, 0.0, np.zeros(len(names)), "exact"
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for piece in chain([head], pieces):
            values = piece.values.reshape(len(piece), -1)
            errors = [] if piece.se is None else list(piece.se.reshape(len(piece), -1).T)
            writer.write_table(pa.table([*values.T, *errors], schema=schema))
            rows, mass = rows + len(piece), mass + piece.weights.sum()
            sizes += piece.weights @ np.abs(values)
            method = "sampled" if np.any(errors) else method
    return ShapFile(path, rows, tuple(names), sizes / mass, base, link, method)
