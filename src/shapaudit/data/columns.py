"""One column as numbers, as level codes or as labels."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

from shapaudit.arrays import Floats, Ints
from shapaudit.errors import InputError
from shapaudit.limits import check_limit
from shapaudit.runtime.threads import parallel_columns

T = TypeVar("T")

MISSING = "(missing)"
OTHER = "(other)"

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def is_categorical(column: pd.Series) -> bool:
    """Tell whether `column` holds labels (categories, text or booleans) and not quantities."""
    if column.dtype == object:
        return types.infer_dtype(column) not in _NUMBER_KINDS
    return column.dtype.kind not in "iufMm" and column.dtype.type is not Decimal


def numbers(column: pd.Series) -> Floats:
    """Return `column` as float64 with NaN for missing. Dates count days from 1970."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(), dtype=np.float64)
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    try:
        return column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        values = column.astype(object)
        parsed = pd.to_numeric(values, errors="coerce")
    unreadable = parsed.isna() & values.notna()
    if unreadable.any():
        row = int(np.argmax(unreadable))
        raise InputError(
            f"Column {column.name!r} must hold numbers, but has {values.iloc[row]!r} in data row "
            f"{row + 1}. Correct the value or, for a model's input, encode it as in training."
        )
    return parsed.to_numpy(np.float64, na_value=np.nan)


def map_columns(
    function: Callable[[pd.Series], T], table: pd.DataFrame, names: Iterable[str]
) -> dict[str, T]:
    """Return `function` of each named column, on threads if the columns are long."""
    columns = {name: table[name] for name in names}
    found = parallel_columns(function, list(columns.values()), len(table))
    return dict(zip(columns, found, strict=True))


def level_codes(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return each row's position among the column's sorted levels (-1 if missing), and those."""
    codes, levels = pd.factorize(column, sort=True)
    check_limit(
        "levels", len(levels), f"Column {column.name!r}", "Drop it, or merge its rare levels."
    )
    return codes, pd.Index(np.asarray(levels, dtype=object))


def recode(column: pd.Series, levels: pd.Index) -> Ints:
    """Return each row's position in `levels`, matched by label; -1 if missing or absent."""
    codes, seen = pd.factorize(column)
    positions = levels.astype(object).get_indexer(pd.Index(np.asarray(seen, object), dtype=object))
    return np.append(positions, -1)[codes]


def label(value: object) -> str:
    """Write a level or a number as a reader would."""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if abs(float(value)) >= 1e5 else f"{value:.6g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def distinct_labels(values: Sequence[object]) -> list[str]:
    """Label each value, in full if short labels would confuse it with another, or with none."""
    labels = list(map(label, values))
    if len({*labels, MISSING, OTHER}) == len(labels) + 2:
        return labels
    return [repr(value) if isinstance(value, str) else str(value) for value in values]
