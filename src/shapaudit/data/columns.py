"""One column as numbers, as level codes or as bands."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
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
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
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


def quantiles(values: Floats, mass: Floats, shares: Floats) -> Floats:
    """Return the distinct weighted quantiles of the finite `values`. Each is an observed value."""
    finite = np.isfinite(values) & (mass > 0)
    values, mass = values[finite], mass[finite]
    if len(values) == 0:
        return values
    if mass.min() == mass.max():  # One sort is quicker than selecting each quantile.
        places = np.ceil(np.asarray(shares) * len(values)).astype(np.int64) - 1
        return np.unique(np.sort(values)[places.clip(0, len(values) - 1)])
    return np.unique(np.quantile(values, shares, weights=mass, method="inverted_cdf"))


@dataclass(frozen=True, eq=False)
class Bands:
    """A column cut into levels or ranges. Missing values, if any, are the last band."""

    index: Ints
    """The band of each row."""
    labels: tuple[str, ...]

    def totals(self, values: Floats) -> Floats:
        """Add up per-row `values` within each band."""
        return np.bincount(self.index, values, len(self.labels)).astype(np.float64)


def bands(column: pd.Series, mass: Floats, count: int = 10) -> Bands:
    """Cut `column` into its levels or, past `count` distinct numbers, ranges of similar mass."""
    if is_categorical(column) or column.nunique() <= count:
        index, levels = level_codes(column)
        labels = _distinct_labels(list(levels))
    else:
        values = numbers(column)
        starts = quantiles(values, mass, np.arange(count) / count)
        position = np.maximum(np.searchsorted(starts, values, side="right") - 1, 0)
        index = np.where(np.isnan(values), -1, position)
        ends = column.groupby(index).agg(["min", "max"]).drop(index=-1, errors="ignore")
        points = list(dict.fromkeys(end for pair in ends.itertuples(index=False) for end in pair))
        shown = dict(zip(points, _distinct_labels(points), strict=True))
        labels = [
            shown[low] if low == high else f"{shown[low]} to {shown[high]}"
            for low, high in ends.itertuples(index=False)
        ]
    if (index < 0).any():
        return Bands(np.where(index < 0, len(labels), index), (*labels, MISSING))
    return Bands(index, tuple(labels))


def label(value: object) -> str:
    """Write a level or a number as a reader would."""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if abs(float(value)) >= 1e5 else f"{value:.6g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def _distinct_labels(values: Sequence[object]) -> list[str]:
    """Label each value, in full if short labels would confuse two of them, or one with missing."""
    labels = list(map(label, values))
    if len({*labels, MISSING}) > len(labels):
        return labels
    return [repr(value) if isinstance(value, str) else str(value) for value in values]
