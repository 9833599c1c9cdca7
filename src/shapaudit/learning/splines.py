"""The columns of the default learner's smooth fit. Nothing here looks at an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.bins import commonest
from shapaudit.regression.terms import Term, choose_knots, outward_shares
from shapaudit.runtime.threads import cached
from shapaudit.trees.search import count_below

_MOST_CELLS = 20_000_000
_MOST_KNOTS = 24
_MOST_LEVELS = 600
_FINE_BINS = 255
_SAMPLED = 20_000
SLOW_WAVES = 8


@dataclass(frozen=True, eq=False)
class Piecewise:
    """A function of one encoded column: straight between knots, and flat beyond them."""

    column: int
    knots: Floats
    heights: Floats
    missing: float = 0.0

    def __call__(self, columns: Sequence[Floats]) -> Floats:
        values = columns[self.column]
        return np.where(np.isnan(values), self.missing, np.interp(values, self.knots, self.heights))

    def __add__(self, other: "Piecewise") -> "Piecewise":
        knots = np.union1d(self.knots, other.knots)
        heights = sum(np.interp(knots, each.knots, each.heights) for each in (self, other))
        return Piecewise(self.column, knots, np.asarray(heights), self.missing + other.missing)

    def __mul__(self, factor: float) -> "Piecewise":
        return replace(self, heights=self.heights * factor, missing=self.missing * factor)


@dataclass(frozen=True, eq=False)
class Spline:
    """One feature's term, with shapes for it that are shrunk in groups."""

    column: int
    term: Term
    line: Floats
    """The heights of a number's standardised straight line, or of a scoring of labels."""
    group: Ints
    """Shapes of one group share a ridge. Those below zero are fast waves."""
    shapes: Floats | None = None
    """Of a number: (shapes, heights), each of about unit variance. Each level is its own shape."""
    place: Ints | None = None
    """For labels, the term's column for each code, and last for a missing one."""
    cuts: Floats | None = None
    """Where the curve may jump, if it has more values than knots."""
    fine: Array | None = None
    """How many of the `cuts` lie below each row, plus 1; 0 if missing."""

    def heights(self, coefficients: Floats) -> Floats:
        return coefficients if self.shapes is None else coefficients @ self.shapes

    def totals(self, by_height: Floats) -> Floats:
        """Turn sums over the term's columns, along the first axis, into sums over the shapes."""
        return by_height if self.shapes is None else self.shapes @ by_height

    def curve(self, heights: Floats) -> Piecewise:
        """Return the function with these heights on the term's columns."""
        if self.place is not None:
            heights = heights[self.place]
            return Piecewise(self.column, np.arange(len(heights) - 1.0), heights[:-1], heights[-1])
        knots = self.term.knots
        missing = heights[-1] if len(heights) > len(knots) else 0.0
        return Piecewise(self.column, knots, heights[: len(knots)], missing)

    def waves(self, count: int) -> list[Floats]:
        """Return the heights of a number's line and slowest waves."""
        return [self.line, *np.asarray(self.shapes)[self.group > 1][:count]]


@dataclass(frozen=True, eq=False)
class Splines:
    """Every feature's spline on some `rows`, and the numbers' straight lines in full."""

    rows: slice
    """All of them, unless the table is so large that a part gives a precise enough fit."""
    each: list[Spline]
    numeric: list[Spline]
    lines: Array

    @classmethod
    def of(cls, columns: Sequence[Floats], labels: Sequence[int]) -> "Splines":
        rows = slice(None, None, -(-len(columns[0]) * len(columns) // _MOST_CELLS))
        each = [
            _levels(j, values[rows])
            if j in labels and np.any(values > 1)
            else _numbers(j, values[rows])
            for j, values in enumerate(columns)
        ]
        numeric = [spline for spline in each if spline.place is None]
        lines = np.empty((len(numeric), len(each[0].term.index)), np.float32)
        for line, spline in zip(lines, numeric, strict=True):
            line[:] = spline.term.times(spline.line)
        return cls(rows, each, numeric, lines)

    @cached
    def slow(self) -> Array:
        """The two slowest centred waves of each number, or its line, as (2 * numbers, rows)."""
        found = np.zeros((len(self.numeric), 2, self.lines.shape[1]))
        for pair, spline in zip(found, self.numeric, strict=True):
            for values, heights in zip(pair, spline.waves(2)[-2:], strict=False):
                spline.term.times(heights, values)
        return (found - found.mean(axis=2, keepdims=True)).reshape(-1, self.lines.shape[1])


def _standardised(heights: Floats, term: Term) -> Floats:
    values = term.take(slice(None, None, len(term.index) // _SAMPLED + 1)).times(heights)
    return (heights - values.mean()) / (values.std() or np.inf)


def _levels(column: int, values: Floats) -> Spline:
    codes = np.nan_to_num(values, nan=-1).astype(np.int64)
    counts = np.roll(np.bincount(codes + 1), -1)
    place = commonest(counts, _MOST_LEVELS, counts > 1)[1]
    term = Term.levels(place[codes], int(place.max()) + 1)
    scoring = _standardised(np.cos(np.arange(term.width) ** 2), term)
    return Spline(column, term, scoring, np.zeros(term.width, np.int64), place=place)


def _numbers(column: int, values: Floats) -> Spline:
    count = int(np.clip(len(values) ** (1 / 3), 5, _MOST_KNOTS))
    knots = choose_knots(values, np.ones(len(values)), outward_shares(count))
    term, size = Term.spline(values, knots), len(knots)
    some = values[:: len(values) // _SAMPLED + 1]
    some = np.sort(some[np.isfinite(some)])
    line, cuts, fine = np.zeros(term.width), None, None
    if len(some):
        low, middle, high = np.quantile(some, [0.005, 0.5, 0.995])
        # A stray value far outside the rest would be extrapolated to by the folds that lack it.
        reach = (high - low) / 2 or np.inf
        line[:size] = np.clip(knots, low - reach, high + reach) - middle
        line = _standardised(line / (np.abs(line).max() or 1.0), term)
        cuts = np.unique(some[np.linspace(0, len(some) - 1, _FINE_BINS - 1).astype(int)])[:-1]
    if cuts is not None and len(cuts) > size:
        fine = (count_below(cuts, values) + 1).astype(np.uint8)
    # Cosines of the knots' order make any curve. Those within an octave share a ridge.
    speed = np.arange(1, size if size > 2 else 1)
    waves = np.zeros((len(speed), term.width))
    waves[:, :size] = np.sqrt(2) * np.cos(np.pi * np.outer(speed, np.arange(size) + 0.5) / size)
    octave = np.log2(speed).astype(np.int64) + 2
    shapes, group = [*waves], [*np.where(speed < SLOW_WAVES, octave, -octave)]
    if size > 2:
        shapes, group = [*shapes, _standardised(line**2, term)], [*group, 1]
    if term.width > size:
        shapes, group = [*shapes, np.arange(term.width) == size], [*group, 0]
    heights = np.reshape(shapes, (-1, term.width)).astype(np.float64)
    return Spline(column, term, line, np.array(group, np.int64), heights, None, cuts, fine)
