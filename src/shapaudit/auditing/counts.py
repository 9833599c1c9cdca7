"""Rows that stand for many identical rows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Ints
from shapaudit.data.columns import numbers
from shapaudit.data.frames import as_name, find_column
from shapaudit.data.sample import Sample, per_row
from shapaudit.errors import InputError
from shapaudit.io.files import Loaded
from shapaudit.limits import check_limit

PER_ROW = ("target", "exposure", "weights", "offset", "groups", "held_out", "time", "counts")

_TWINS_EXPECTED = 5
"""With so many pairs of equal rows expected, chance leaves none in under 1% of tables."""


def expand(loaded: Loaded, columns: Mapping[str, Any]) -> tuple[Loaded, dict[str, Any]]:
    """Repeat each row `counts` times, in the table and in the options of `assign_roles`."""
    frame, options = loaded.frame, dict(columns)
    if (counts := as_name(options.get("counts"), frame.columns)) is None:
        return loaded, options
    if isinstance(counts, str):
        name = find_column(frame.columns, counts, "Counts")
        column = loaded.readings[name].values if name in loaded.readings else frame[name]
    else:
        column = per_row(frame, counts, "Counts")
    times = numbers(column)
    if not (whole := np.isfinite(times) & (times >= 0) & (times == np.floor(times))).all():
        raise InputError(
            f"Counts column {column.name!r} is not a whole number, zero or more, in data row "
            f"{whole.argmin() + 1}. Correct it or, if rows count in part, use `weights`."
        )
    if times.sum() < 2:
        raise InputError(
            f"Counts column {column.name!r} adds up to {times.sum():g}. Give more rows."
        )
    check_limit("rows", int(times.sum()), "With its `counts`, the table", "Audit a sample of it.")
    origin = np.repeat(np.arange(len(frame)), times.astype(np.int64))

    def repeated(values: Any) -> Any:
        return values.take(origin).reset_index(drop=True)

    for option in PER_ROW:
        given = as_name(options.get(option), frame.columns)
        if not isinstance(given, str | bool | None):
            options[option] = repeated(per_row(frame, given, option.capitalize()))
    readings = {n: replace(r, values=repeated(r.values)) for n, r in loaded.readings.items()}
    remark = f"The table's {len(frame):,} rows stand for {len(origin):,}, by their counts."
    remarks = (*loaded.remarks, remark)
    expanded = replace(loaded, frame=repeated(frame), readings=readings, remarks=remarks)
    return expanded, options | {"origin": origin}


@contextmanager
def rows_as_given(origin: Ints | None) -> Iterator[None]:
    """Make a refusal point to a row of the user's table, and not of the expanded one."""
    try:
        yield
    except InputError as error:
        if origin is not None:
            place = re.compile(r"(?<=data row )\d+")
            error.args = (place.sub(lambda row: str(origin[int(row[0]) - 1] + 1), str(error)),)
        raise


def refuse_collapsed(sample: Sample, name: str) -> None:
    """Refuse whole weights on a table with no two rows equal, where chance would give many."""
    weights = sample.weights
    if weights.max() <= 1 or (weights != np.floor(weights)).any():
        return
    rows = pd.util.hash_pandas_object(sample.frame, index=False).to_numpy()
    cells = pd.DataFrame({"features": rows, "y": sample.y, "exposure": sample.exposure})
    cells["offset"] = sample.offset
    if cells.duplicated().any():
        return
    alike = cells.drop(columns="y").value_counts(dropna=False).to_numpy()
    outcomes = cells["y"].value_counts().to_numpy()
    chance = outcomes @ (outcomes - 1.0) / (len(cells) * (len(cells) - 1.0))
    if chance * (alike @ (alike - 1.0)) / 2 >= _TWINS_EXPECTED:
        raise InputError(
            f"Weights column {name!r} looks like a count of identical rows: it holds whole "
            "numbers, and each combination of features and outcome occurs once. Pass it as "
            "`counts`. If each row is truly one observation, set `independent`."
        )
