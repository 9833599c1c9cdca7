"""Columns that give the target away, such as the claim amount when claims are counted.

Each check asks for a near-exact relation, which a strong but honest feature does not have.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.data.columns import is_categorical, label, numbers
from shapaudit.data.sample import Sample

_ROWS_PER_SIDE = 10_000
_FEWEST_ROWS = 30
_ERROR_SHARE = 0.01
_MISSING_ERROR_SHARE = 0.05
_RANK_CORRELATION = 0.9999
_ONE_SIDED = ((0.5, 300), (0.9, 100))
"""Shares of one side that are marked, each with the rows that the unmarked side needs. With fewer,
an honest indicator could miss them all by chance."""
_DERIVED_CORRELATION = 0.9


def find_leaks(sample: Sample, columns: Sequence[str], seed: int = 0) -> dict[str, str]:
    """Return, for each of `columns` that gives the target away, a phrase that says how."""
    assert sample.y is not None
    # An event is a row above the target's lowest value: a claim, or the label coded 1.
    event = sample.y > sample.y.min()
    rng = np.random.default_rng(seed)
    sides = (rng.permutation(np.flatnonzero(side))[:_ROWS_PER_SIDE] for side in (event, ~event))
    rows = np.concatenate(list(sides))
    y, event = sample.y[rows], event[rows]
    outcomes = [y, sample.response[rows], y * sample.mass[rows], y / _nonzero(sample.weights[rows])]
    ranks = np.array([pd.Series(outcome[event]).rank() for outcome in outcomes])
    target = repr(sample.target)
    events = f"is {sample.positive!r}" if sample.positive else f"is above {label(y.min())}"
    sides_of = {events: event}
    if np.ptp(y[event]) == 0:  # Which of two values is the event is a matter of coding.
        others = f"is not {sample.positive!r}" if sample.positive else f"is {label(y.min())}"
        sides_of[others] = ~event
    table, found = sample.table[list(columns)].take(rows), {}
    for name in columns:
        column = table[name]
        if how := _separates(column, event):
            found[name] = f"{how} shows almost exactly where {target} {events}"
        elif where := [words for words, side in sides_of.items() if _marks(column, side)]:
            found[name] = f"it is filled in or non-zero only where {target} {where[0]}"
        elif not is_categorical(column) and _copies(numbers(column)[event], y[event], ranks):
            found[name] = f"it is almost a copy of {target}, or of a rescaled {target}"
    quantities = {n: numbers(table[n]) for n in columns if found and not is_categorical(table[n])}
    sources = {name: values for name, values in quantities.items() if name in found}
    for name, values in quantities.items():
        if name not in found and (source := _derived_from(values, sources, sides_of.values())):
            found[name] = f"it follows {source!r}, and separates the rows almost as well"
    return found


def _nonzero(weights: Floats) -> Floats:
    return np.where(weights > 0, weights, 1.0)


def _separates(column: pd.Series, event: Bools) -> str | None:
    """Say what, if anything, tells events from other rows with almost no mistakes."""
    rarer = min(event.sum(), (~event).sum())
    if rarer < _FEWEST_ROWS:
        return None
    allowed = _ERROR_SHARE * rarer
    if _mistakes(column.isna().to_numpy().astype(np.int64), event) <= _MISSING_ERROR_SHARE * rarer:
        return "whether it is missing"
    if is_categorical(column):
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        exact = len(levels) <= rarer / 10 and _mistakes(codes, event) <= allowed
        return "its level" if exact else None
    values = numbers(column)
    known = ~np.isnan(values)
    distinct, codes = np.unique(values[known], return_inverse=True)
    # For each cut, the mistakes made by calling every row above it an event.
    lead = np.bincount(codes, np.where(event[known], 1.0, -1.0), len(distinct))
    wrong = (~event[known]).sum() + np.append(0, np.cumsum(lead))
    fewest = min(wrong.min(), known.sum() - wrong.max())
    unknown = min((event & ~known).sum(), (~event & ~known).sum())
    return "its value" if fewest + unknown <= allowed else None


def _mistakes(codes: Ints, event: Bools) -> float:
    """Count the rows that disagree with the majority of their level."""
    events = np.bincount(codes, event)
    return float(np.minimum(events, np.bincount(codes) - events).sum())


def _marks(column: pd.Series, side: Bools) -> bool:
    """Tell whether the column is set for most of one side, and blank or zero for all other rows."""
    marked = column.notna().to_numpy()
    if not is_categorical(column):
        marked = marked & (numbers(column) != 0)
    return _one_sided(marked, side, _ONE_SIDED)


def _one_sided(marked: Bools, side: Bools, rules: Sequence[tuple[float, int]]) -> bool:
    if marked[side].sum() < _FEWEST_ROWS or marked[~side].mean() > 0.001:
        return False
    return any(marked[side].mean() >= share and (~side).sum() >= rows for share, rows in rules)


def _derived_from(
    values: Floats, leaks: Mapping[str, Floats], sides: Iterable[Bools]
) -> str | None:
    """Name a leak that `values` follow, as a share does an amount, if they tell nearly as much."""
    own = pd.Series(values)
    if any(_one_sided(values > own[~side].max(), side, _ONE_SIDED[1:]) for side in sides):
        for name, leak in leaks.items():
            if own.corr(pd.Series(leak), "spearman") > _DERIVED_CORRELATION:
                return name
    return None


def _copies(values: Floats, y: Floats, ranks: Floats) -> bool:
    """Tell whether `values` mostly equal `y`, or keep the order of one of the ranked outcomes."""
    if len(np.unique(y)) < _FEWEST_ROWS:
        return False
    # Rows at the target's commonest value could agree by chance, as with a standard excess.
    unusual = y != pd.Series(y).mode()[0]
    if np.isclose(values, y, rtol=1e-6, atol=0)[unusual].mean() > 0.5:
        return True
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = np.corrcoef(pd.Series(values).rank(), ranks)[0, 1:]
    return bool((np.abs(correlations) > _RANK_CORRELATION).any())
