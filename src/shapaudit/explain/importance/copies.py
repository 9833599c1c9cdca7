"""Finding features that only restate another, such as an age band beside the age."""

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.data.columns import is_categorical, numbers

_MOST_BANDS = 12
_SCREENED_ROWS = 500
_FEWEST_ROWS = 3
_MOST_ON_AN_EDGE = 0.02


def banded_copies(frame: pd.DataFrame) -> list[tuple[int, int]]:
    """Return positions (a, b) where each value of column b is one range of numeric column a."""
    few = frame.iloc[:: len(frame) // _SCREENED_ROWS + 1]
    numeric = [j for j, (_, column) in enumerate(few.items()) if not is_categorical(column)]
    if not numeric:
        return []
    values = np.column_stack([numbers(few.iloc[:, a]) for a in numeric])
    found = []
    for b, (_, column) in enumerate(few.items()):
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if not 2 <= len(levels) <= _MOST_BANDS:
            continue
        for a in np.compress(_apart(*_ranges(values, codes)), numeric):
            if a != b and _is_banding(numbers(frame.iloc[:, a]), frame.iloc[:, b]):
                found.append((int(a), b))
    return found


def _ranges(values: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """Return the least and the greatest of `values` under each code, both in ascending order."""
    pieces = [values[codes == code] for code in range(codes.max() + 1)]
    low, high = ([end.reduce(piece) for piece in pieces] for end in (np.fmin, np.fmax))
    return np.sort(low, axis=0), np.sort(high, axis=0)


def _apart(low: Floats, high: Floats) -> Bools:
    return np.all(high[:-1] <= low[1:], axis=0)


def _is_banding(values: Floats, column: pd.Series) -> bool:
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    if codes.max() >= _MOST_BANDS or np.bincount(codes).min() < _FEWEST_ROWS:
        return False
    low, high = _ranges(values, codes)
    # Rounding a number after it was banded leaves a few rows on both sides of an edge.
    on_an_edge = np.isin(values, low[1:][high[:-1] == low[1:]]).mean()
    return bool(_apart(low, high) and on_an_edge <= _MOST_ON_AN_EDGE)
