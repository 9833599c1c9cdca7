"""Cutting columns: quantiles, pooled levels, and rating bands with round edges.

Bands are chosen from a column's tally, so a streamed table gets the same bands as one in memory.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.data.batches import Batches, tallies
from shapaudit.data.columns import (
    MISSING,
    OTHER,
    distinct_labels,
    is_categorical,
    label,
    map_columns,
    numbers,
    recode,
)
from shapaudit.data.frames import require_columns
from shapaudit.data.sample import Sample
from shapaudit.data.tally import Tally, tally
from shapaudit.errors import InputError
from shapaudit.limits import LIMITS

LEAST_SHOWN_ROWS = 10
"""A pack pools levels and bands with fewer rows, so that it describes no single person."""

Choice = int | Sequence[float] | None
"""A number of bands, or the values at which bands start. None leaves it to the data."""
Choices = Mapping[str, Choice] | int | None
"""A choice for each named feature, or one number of bands for all."""

_MOST_LEVELS = 1_000
# Deciles, and narrower bands in the tails, where risk often changes fastest.
_SHARES = np.array([0.015, 0.045, *np.arange(1, 10) / 10, 0.955, 0.985])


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


def commonest(weight: Array, most: int, eligible: Bools | bool = True) -> tuple[Ints, Ints]:
    """Keep the `most` heaviest levels among those `eligible`, and pool the rest.

    Returns the kept levels, heaviest first, and each level's place among them. Pooled levels share
    the place after the last.
    """
    # Rounding keeps the order of equal levels the same however their weights were added up.
    order = np.argsort(-weight.astype(np.float32), kind="stable")
    kept = order[np.broadcast_to(eligible, len(order))[order]][:most]
    place = np.full(len(weight), len(kept))
    place[kept] = np.arange(len(kept))
    return kept, place


@dataclass(frozen=True, eq=False)
class Bands:
    """A column cut into levels or ranges. Missing values, if any, are the last band."""

    index: Ints
    """The band of each row."""
    labels: tuple[str, ...]

    def totals(self, values: Floats) -> Floats:
        """Add up per-row `values` within each band."""
        return np.bincount(self.index, values, len(self.labels)).astype(np.float64)

    @classmethod
    def whole(cls, rows: int) -> "Bands":
        """Return one band that holds every row."""
        return cls(np.zeros(rows, np.int64), ("all",))


@dataclass(frozen=True, eq=False)
class Cut:
    """A rule that gives each value a band. Missing values, if any, are the last band."""

    labels: tuple[str, ...]
    missing: bool
    levels: pd.Index | None = None
    edges: Floats | None = None

    def __call__(self, column: pd.Series) -> Bands:
        if self.levels is not None:
            index = recode(column, self.levels)
            index[index < 0] = len(self.labels) - 1 - self.missing
        else:
            assert self.edges is not None
            index = np.searchsorted(self.edges, numbers(column), side="right")
        index[column.isna().to_numpy()] = len(self.labels) - 1
        # Only rows without weight can hold a value that has no band.
        return Bands(np.maximum(index, 0), self.labels)

    def find(self, value: object, feature: str) -> int:
        """Return the band that has `value` as its label or, for numbers, that holds it."""
        if label(value) in self.labels:
            return self.labels.index(label(value))
        if self.edges is not None:
            number = pd.to_numeric(str(value), errors="coerce")
            band = int(np.searchsorted(self.edges, number, side="right"))
            if np.isfinite(number) and " " in self.labels[band]:  # A range, not another value.
                return band
        shown = ", ".join(map(repr, self.labels[:20])) + (", ..." if len(self.labels) > 20 else "")
        raise InputError(f"Feature {feature!r} has no level {value!r}. Choose from {shown}.")


def choose_cut(
    counted: Tally, choice: Choice = None, *, name: str = "", least_rows: int = 1
) -> Cut:
    """Choose bands of at least `least_rows`. Of labels, a count keeps those with the most mass."""
    absent = counted.values.isna().to_numpy()
    missing = bool(counted.mass[absent].any())
    kept = ~absent & (counted.mass > 0)
    column, mass, rows = counted.values[kept], counted.mass[kept], counted.rows[kept]
    tail: tuple[str, ...] = (MISSING,) if missing else ()
    count = choice if isinstance(choice, int | np.integer) else None
    if count is not None and count < 2:
        raise InputError(f"Feature {name!r} is given {count} bands. Ask for at least 2.")
    if is_categorical(column) or column.empty:
        if choice is not None and count is None:
            raise InputError(
                f"Feature {name!r} holds labels, so it cannot be cut at {choice}. Give the number "
                "of levels to keep, or merge its levels beforehand."
            )
        levels, most = pd.Index(np.asarray(column, object), dtype=object), count or _MOST_LEVELS
        if len(levels) > most or (rows < least_rows).any():
            heaviest = commonest(mass, most - 1, rows >= least_rows)[0]
            levels, tail = levels[np.sort(heaviest)], (OTHER, *tail)
        return Cut((*distinct_labels(list(levels)), *tail), missing, levels=levels)
    values, dates = numbers(column), column.dtype.kind == "M"
    whole = not dates and bool((values == np.floor(values)).all())
    if choice is not None and count is None:
        edges = _given_edges(choice, name)
    elif len(values) <= (count or len(_SHARES) + 1):
        edges = values
    else:
        shares = _SHARES if count is None else np.arange(1, count) / count
        edges = _round_edges(values, mass, shares, whole)
    edges = _with_enough(edges, values, rows, least_rows)
    return Cut((*_labels(values, edges, whole, dates), *tail), missing, edges=edges)


def _with_enough(edges: Floats, values: Floats, rows: Ints, least: int) -> Floats:
    """Drop each edge that would leave fewer than `least` rows on either side of it."""
    band = np.searchsorted(edges, values, side="right")
    counts, kept = np.bincount(band, rows), []
    below, above = 0, counts.sum()
    for k in np.unique(band):
        if min(below, above) >= least:
            kept.append(k - 1)
            below = 0
        below, above = below + counts[k], above - counts[k]
    return edges[kept]


def _labels(values: Floats, edges: Floats, whole: bool, dates: bool) -> Iterator[str]:
    def show(number: float) -> str:
        return label(pd.Timestamp(number, unit="D").round("s")) if dates else f"{number:.12g}"

    ranges = pairwise([-np.inf, *edges, np.inf])
    for (low, high), held in zip(ranges, np.split(values, values.searchsorted(edges)), strict=True):
        first = held[0] if low == -np.inf else low
        if len(held) == 1:
            yield show(held[0]) if dates or whole else f"{held[0]:.7g}"
        elif high == np.inf:
            yield f"{show(first)} and over"
        elif whole:
            yield f"{show(np.ceil(first))} to {show(np.ceil(high) - 1)}"
        else:
            yield f"under {show(high)}" if low == -np.inf else f"{show(low)} to under {show(high)}"


def _given_edges(choice: Choice, name: str) -> Floats:
    edges = numbers(pd.Series(choice, name=f"band edges of {name}").infer_objects())
    if len(edges) == 0 or np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise InputError(
            f"The band edges of {name!r} are {choice}. Give the values at which bands start, in "
            "ascending order, or a number of bands."
        )
    return edges


def _round_edges(values: Floats, mass: Floats, shares: Floats, whole: bool) -> Floats:
    """Return, for each share of the mass, the roundest number that cuts near it."""
    finite = np.isfinite(values)
    values, mass = values[finite], mass[finite]
    reached = np.round(np.cumsum(mass) / mass.sum(), 9)
    gaps = np.diff([0, *shares, 1])
    edges = set()
    for share, slack in zip(shares, 0.4 * np.minimum(gaps[:-1], gaps[1:]), strict=True):
        low, middle, high = np.searchsorted(reached, [share - slack, share, share + slack])
        # A value that holds the whole window gets a band to itself.
        windows = [(low, high)] if low < high else [(low - 1, low), (low, low + 1)]
        for below, above in windows:
            if below >= 0 and above < len(values):
                edges.add(_roundest(values[below], values[above], values[middle], whole))
    return np.array(sorted(edges))


def _roundest(low: float, high: float, aim: float, whole: bool) -> float:
    """Return the roundest number above `low` and at most `high`, as near as may be to `aim`."""
    top = int(np.ceil(np.log10(max(abs(low), abs(high)))))
    for power in range(top, top - 12, -1):
        for digits in (100, 50) if whole and power == 1 else (100, 50, 25, 20):
            step = digits * 10.0 ** (power - 2)
            nearby = (float(f"{(round(aim / step) + k) * step:.12g}") for k in (0, 1, -1))
            for number in nearby:
                if low < number <= high:
                    return number
    return high


def choose_cuts(
    counted: Mapping[str, Tally], choices: Choices = None, least_rows: int = 1
) -> dict[str, Cut]:
    """Cut each tallied feature. One count for all applies to the numeric features only.

    By default, numbers get fewer bands if the table is so wide that the usual ones are too many.
    """
    if choices is None:
        cuts = choose_cuts(counted, {}, least_rows)
        numeric = [len(cut.labels) - cut.missing for cut in cuts.values() if cut.edges is not None]
        room = LIMITS["bands"] - sum(len(cut.labels) for cut in cuts.values())
        if room >= 0 or not numeric:
            return cuts
        choices = int(np.clip((room + sum(numeric)) // (2 * len(numeric)), 2, len(_SHARES)))
    if not isinstance(choices, Mapping):
        choices = {name: choices for name, t in counted.items() if not is_categorical(t.values)}
    choices = {str(name): choice for name, choice in choices.items()}
    require_columns(counted, choices, "The banded feature")
    return {
        name: choose_cut(t, choices.get(name), name=name, least_rows=least_rows)
        for name, t in counted.items()
    }


@dataclass(frozen=True, eq=False)
class Banding:
    """Each feature's cut, and the band that its others are measured against."""

    cuts: dict[str, Cut]
    bases: dict[str, int]
    mass: float
    """Of all the rows."""

    @classmethod
    def of(
        cls,
        batches: Batches[Sample],
        features: Sequence[str],
        choices: Choices = None,
        base_levels: Mapping[str, Any] | None = None,
        least_rows: int = 1,
    ) -> "Banding":
        """Choose the bands. A base that is not given is the band with the most mass."""
        base_levels = {str(name): base for name, base in (base_levels or {}).items()}
        require_columns(features, base_levels, "In base_levels,")
        counted = tallies(batches, features)
        cuts = choose_cuts(counted, choices, least_rows)
        bases = {
            name: int(np.argmax(cuts[name](t.values).totals(t.mass).astype(np.float32)))
            for name, t in counted.items()
        }
        bases |= {name: cuts[name].find(base, name) for name, base in base_levels.items()}
        return cls(cuts, bases, float(counted[features[0]].mass.sum()))

    def __call__(self, table: pd.DataFrame) -> dict[str, Bands]:
        return _cut_columns(self.cuts, table)


def bands(column: pd.Series, mass: Floats, count: int = 10) -> Bands:
    """Cut one column into its levels or, if it holds numbers, into about `count` ranges."""
    if is_categorical(column):
        return choose_cut(tally(column, np.ones(len(mass))), LIMITS["levels"])(column)
    return choose_cut(tally(column, mass), count)(column)


def _cut_columns(cuts: Mapping[str, Cut], table: pd.DataFrame) -> dict[str, Bands]:
    return map_columns(lambda column: cuts[str(column.name)](column), table, cuts)
