"""The terms of a regression: indicators of levels, linear splines, and products of two."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shapaudit.arrays import Array, Floats, Ints, frozen, ratio
from shapaudit.data.bins import commonest, quantiles
from shapaudit.data.columns import is_categorical, level_codes, numbers
from shapaudit.runtime.jit import kernel
from shapaudit.trees.search import count_below

MOST_LEVELS = 1000
_KNOT_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Term:
    """One feature's columns. A row is `1 - share` of one and `share` of the next.

    A spline's coefficients are its heights at the knots. Missing values have one more column.
    """

    index: Array
    width: int
    share: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """Empty for levels, as `knots` is."""
    knots: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def levels(cls, codes: Ints, width: int) -> "Term":
        return cls(codes.astype(np.uint16), width)

    @classmethod
    def spline(cls, values: Floats, knots: Floats) -> "Term":
        index, share = np.empty(len(values), np.uint16), np.empty(len(values), np.float32)
        _place(
            frozen(np.ascontiguousarray(values)), count_below(knots, values), knots, index, share
        )
        return cls(index, len(knots) + int(np.isnan(values).any()), share, knots)

    def take(self, rows: Ints | slice) -> "Term":
        index = np.ascontiguousarray(self.index[rows])
        share = np.ascontiguousarray(self.share[rows]) if len(self.knots) else self.share
        return Term(index, self.width, share, self.knots)

    def pooled(self, levels: int) -> "Term":
        """Let all levels past the first few share a column."""
        if len(self.knots) or self.width <= levels:
            return self
        return replace(self, index=np.minimum(self.index, levels - 1), width=levels)

    def times(self, heights: Floats, onto: Floats | None = None) -> Floats:
        """Return each row's value of the curve with these heights, added `onto` an array."""
        onto = np.zeros(len(self.index)) if onto is None else onto
        _add_curve(self.index, self.share, np.append(heights, 0.0), onto)
        return onto

    def totals(self, values: Floats) -> Floats:
        """Return the sum over rows of each column times `values`."""
        return self.totals_by(np.zeros(0, np.int64), 1, values)[0]

    def totals_by(self, block: Ints, count: int, values: Floats) -> Floats:
        """Return such sums for each of `count` blocks of rows."""
        found = np.zeros((count, self.width + 1))
        _add_totals(self.index, self.share, block, frozen(np.ascontiguousarray(values)), found)
        return found[:, :-1]

    def contrasts(self) -> Floats:
        """Return (columns, rows) in full, without the first column."""
        found, every = np.zeros((self.width + 1, len(self.index))), np.arange(len(self.index))
        share = self.share.astype(np.float64) if len(self.knots) else 0.0
        found[self.index, every], found[self.index + 1, every] = 1 - share, share
        return found[1:-1]

    def line(self, rows: Ints | slice, *, bounded: bool = False) -> Floats:
        """Return the heights that give a number itself, or mark the first level, standardised."""
        heights = (np.arange(self.width) == 0).astype(np.float64)
        if (count := len(self.knots)) > 0:
            ends = self.knots[[1, -2] if bounded and count > 4 else [0, -1]]
            heights[:count] = np.clip(self.knots, *ends) - np.median(self.knots)
            heights[count:] = 0.0
        values = self.take(rows).times(heights)
        return (heights - values.mean()) / (values.std() or 1.0)


def as_term(column: pd.Series, mass: Floats, knots: int) -> Term:
    """Give numbers about that many knots, and labels a column each, the commonest first."""
    if is_categorical(column):
        codes = level_codes(column)[0] + 1
        index = commonest(np.bincount(codes, mass), MOST_LEVELS - 1)[1][codes]
        return Term.levels(index, int(index.max()) + 1)
    values = numbers(column)
    return Term.spline(
        values, choose_knots(values, mass, np.clip(np.linspace(0, 1, knots), 0.01, 0.99))
    )


def choose_knots(values: Floats, mass: Floats, shares: Floats) -> Floats:
    """Return the quantiles at `shares`, or every value if there are no more, and both extremes."""
    finite = np.isfinite(values) & (mass > 0)
    if not finite.any():
        return np.zeros(1)
    values, mass = values[finite], mass[finite]
    some = slice(None, None, -(-len(values) // _KNOT_ROWS))
    knots = distinct = np.unique(values[some])
    if len(knots) > len(shares):
        knots = quantiles(values[some], mass[some], shares)
        if len(knots) <= len(shares) // 2:  # One value holds most rows.
            knots = np.union1d(knots, np.quantile(distinct, shares[1:-1:2]))
    return np.union1d(knots, [values.min(), values.max()])


def outward_shares(count: int) -> Floats:
    """Return shares for knots that lean outwards, as even ones leave a long tail too few."""
    end = min(0.02, 0.1 / count)
    bell = special.ndtr(np.linspace(1, -1, count) * special.ndtri(end))
    return (np.linspace(end, 1 - end, count) + bell) / 2


def products(left: Floats, right: Floats) -> Floats:
    """Multiply each of the (columns, rows) `left` by each of `right`."""
    return (left[:, None] * right).reshape(-1, left.shape[1])


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The products of pairs of terms, as (columns, rows) that are formed only a block at a time."""

    pairs: Sequence[tuple[Term, Term]]

    @property
    def widths(self) -> list[int]:
        return [(a.width - 1) * (b.width - 1) for a, b in self.pairs]

    def __len__(self) -> int:
        return sum(self.widths)

    def __getitem__(self, where: tuple[Any, Ints | slice]) -> Floats:
        full = {term: term.take(where[1]).contrasts() for pair in self.pairs for term in pair}
        return np.concatenate([products(full[a], full[b]) for a, b in self.pairs])


def product_z(left: Floats, right: Floats, scores: Floats) -> Floats:
    """Return the score test's z for the product of each of the `left` columns with each `right`."""
    scored = left * scores
    totals = scored @ right.T
    return ratio(totals, np.sqrt(np.square(scored, out=scored) @ (right**2).T))


# In the kernels an index is below its width, and arrays of columns have one spare place.


@kernel
def _place(values: Floats, below: Ints, knots: Floats, index: Array, share: Array) -> None:
    for row in range(len(values)):
        at, part = below[row] - 1, 0.0
        if at < 0:  # Missing, or not above the first knot.
            at = len(knots) if at < -1 else 0
        elif at < len(knots) - 1:
            part = (values[row] - knots[at]) / (knots[at + 1] - knots[at])
        whole = part >= 1
        index[row], share[row] = at + whole, part - whole


@kernel
def _add_curve(index: Array, share: Array, heights: Floats, found: Floats) -> None:
    for row in range(len(found)):
        at = np.uintp(index[row])
        rise = share[row] * (heights[at + np.uintp(1)] - heights[at]) if len(share) else 0.0
        found[row] += heights[at] + rise


@kernel
def _add_totals(index: Array, share: Array, block: Ints, values: Floats, found: Floats) -> None:
    for row in range(len(values)):
        k, at = np.uintp(block[row] if len(block) else 0), np.uintp(index[row])
        upper = values[row] * share[row] if len(share) else 0.0
        found[k, at] += values[row] - upper
        if len(share):
            found[k, at + np.uintp(1)] += upper
