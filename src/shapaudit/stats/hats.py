"""Additive regression on piecewise-linear functions of columns, without a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from shapaudit.arrays import Array, Floats, Ints, frozen
from shapaudit.data.bins import quantiles
from shapaudit.data.columns import is_categorical, level_codes, numbers
from shapaudit.inference.intervals import cluster_totals
from shapaudit.runtime.jit import kernel
from shapaudit.runtime.threads import spans
from shapaudit.trees.search import count_below

MOST_LEVELS = 1000
_KNOT_ROWS = 20_000
_BATCH_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class Hats:
    """One column as basis functions: a row is `1 - share` of one and `share` of the next."""

    index: Array
    share: Array
    width: int
    knots: Floats
    """Where each function peaks; missing values are one more function. Empty for levels."""

    def take(self, rows: Ints | slice) -> "Hats":
        if isinstance(rows, slice):
            index, share = map(np.ascontiguousarray, (self.index[rows], self.share[rows]))
        else:
            index, share = self.index.take(rows), self.share.take(rows)
        return Hats(index, share, self.width, self.knots)

    def evaluate(self, coefficients: Floats) -> Floats:
        """Return each row's value of the curve with the given heights at the knots."""
        return Additive([self]).evaluate(coefficients)

    def line(self, rows: Ints | slice, *, bounded: bool = False) -> Floats:
        """Return the heights that give a number itself, or mark a commonest label, standardised."""
        heights = (np.arange(self.width) == 0).astype(np.float64)
        if (count := len(self.knots)) > 0:
            ends = self.knots[[1, -2] if bounded and count > 4 else [0, -1]]
            heights[:count] = np.clip(self.knots, *ends) - np.median(self.knots)
            heights[count:] = 0.0
        values = self.take(rows).evaluate(heights)
        return (heights - values.mean()) / (values.std() or 1.0)

    def totals(self, values: Floats) -> Floats:
        """Return the sum over rows of each function times `values`."""
        found = np.zeros(self.width + 1)
        _add_totals(self.index, self.share, values, found)
        return found[:-1]

    def cross(self, other: "Hats", weights: Floats) -> Floats:
        """Return the weighted sums of products of these functions with those of `other`."""
        table = np.zeros((self.width + 1, other.width + 1))
        _add_products(self.index, self.share, other.index, other.share, weights, table)
        return table[:-1, :-1]

    def matrix(self) -> sparse.csr_array:
        """Return the (rows, functions) matrix."""
        rows = len(self.index)
        values = np.column_stack([1 - self.share.astype(np.float64), self.share]).ravel()
        columns = np.column_stack([self.index, np.minimum(self.index + 1, self.width - 1)]).ravel()
        return sparse.csr_array((values, columns, np.arange(rows + 1) * 2), (rows, self.width))


def as_hats(column: pd.Series, mass: Floats, count: int) -> Hats:
    """Give numbers about `count` knots, and labels one function each, the commonest first.

    Labels past the commonest `MOST_LEVELS` share the last function.
    """
    if is_categorical(column):
        codes = level_codes(column)[0] + 1
        rank = np.argsort(np.argsort(-np.bincount(codes, mass), kind="stable"))
        index = np.minimum(rank, MOST_LEVELS - 1)[codes]
        return _levels(index, int(index.max()) + 1)
    values = numbers(column)
    knots = _knots(values, mass, count)
    index, share = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
    _place(frozen(np.ascontiguousarray(values)), count_below(knots, values), knots, index, share)
    return Hats(index, share, len(knots) + int(np.isnan(values).any()), knots)


def _levels(codes: Ints, count: int) -> Hats:
    return Hats(
        codes.astype(np.int32, copy=False), np.zeros(len(codes), np.float32), count, np.zeros(0)
    )


def _knots(values: Floats, mass: Floats, count: int) -> Floats:
    finite = np.isfinite(values) & (mass > 0)
    if not finite.any():
        return np.zeros(1)
    values, mass = values[finite], mass[finite]
    some = slice(None, None, -(-len(values) // _KNOT_ROWS))
    knots = np.unique(values[some])
    if len(knots) > count:
        # The outer knots keep an outlier from flattening a whole tail.
        shares = np.clip(np.linspace(0, 1, count), 0.01, 0.99)
        knots = quantiles(values[some], mass[some], shares)
        if len(knots) <= count // 2:
            knots = np.union1d(knots, np.quantile(np.unique(values[some]), shares[1:-1:2]))
    return np.union1d(knots, [values.min(), values.max()])


@dataclass(frozen=True, eq=False)
class Additive:
    """Several columns' hats side by side. Each column's hats add up to a constant."""

    terms: Sequence[Hats]

    def take(self, rows: Ints) -> "Additive":
        return Additive([term.take(rows) for term in self.terms])

    def gram(self, weights: Floats) -> Floats:
        """Return the weighted sums of products of every pair of functions."""
        ends = np.cumsum([0, *(term.width for term in self.terms)])
        gram = np.empty((ends[-1], ends[-1]))
        for a, b in combinations_with_replacement(range(len(self.terms)), 2):
            mine, theirs = slice(ends[a], ends[a + 1]), slice(ends[b], ends[b + 1])
            gram[mine, theirs] = block = self.terms[a].cross(self.terms[b], weights)
            gram[theirs, mine] = block.T
        return gram

    def gram_within(self, block: Ints, weights: Floats, gram: Floats) -> Floats:
        """Turn `gram` into that of the functions less their means within each block of rows."""
        # A little is left of each sum, so that rounding cannot take a difference below zero.
        gram = gram + 1e-7 * np.diag(gram.diagonal())
        for start, stop in spans(int(block.max()) + 1, _BATCH_CELLS // len(gram)):
            batch = _levels(np.clip(block - start, 0, stop - start - 1), stop - start)
            inside = weights * ((start <= block) & (block < stop))
            totals = np.hstack([batch.cross(term, inside) for term in self.terms])
            totals /= np.sqrt(np.maximum(batch.totals(inside), np.finfo(np.float64).tiny))[:, None]
            gram -= totals.T @ totals
        return gram

    def covariance(self, scores: Floats, groups: Ints | None) -> Floats:
        """Return the covariance of `totals(scores)`, for scores of mean zero."""
        if groups is None:
            return self.gram(scores**2)
        pieces = [cluster_totals(t.matrix() * scores[:, None], groups) for t in self.terms]
        totals = sparse.hstack(pieces, format="csr")
        return (totals.T @ totals).toarray()

    def totals(self, values: Floats) -> Floats:
        return np.concatenate([term.totals(values) for term in self.terms])

    def evaluate(self, coefficients: Floats) -> Floats:
        heights, found = np.append(coefficients, 0.0), np.zeros(len(self.terms[0].index))
        for term in self.terms:
            _add_curve(term.index, term.share, heights, found)
            heights = heights[term.width :]
        return found

    def project(self, values: Floats, weights: Floats) -> Floats:
        """Return the weighted least-squares fit of `values`, row by row."""
        return self.evaluate(solve(self.gram(weights), self.totals(weights * values)))


def solve(gram: Floats, totals: Floats, ridge: float = 0.0) -> Floats:
    """Solve normal equations in which some functions may repeat others."""
    floor = ridge + 1e-10 * gram.diagonal().max() + np.finfo(np.float64).tiny
    factor = linalg.cho_factor(gram + floor * np.eye(len(gram)), check_finite=False)
    return linalg.cho_solve(factor, totals, check_finite=False)


# In the kernels an index is below its width, and arrays of functions have one spare place.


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
def _add_products(
    index: Array, share: Array, other: Array, other_share: Array, weights: Floats, table: Floats
) -> None:
    for row in range(len(weights)):
        a, b = np.uintp(index[row]), np.uintp(other[row])
        upper = weights[row] * share[row]
        lower = weights[row] - upper
        right = np.float64(other_share[row])
        table[a, b] += lower * (1 - right)
        table[a, b + np.uintp(1)] += lower * right
        table[a + np.uintp(1), b] += upper * (1 - right)
        table[a + np.uintp(1), b + np.uintp(1)] += upper * right


@kernel
def _add_curve(index: Array, share: Array, heights: Floats, found: Floats) -> None:
    for row in range(len(found)):
        at = np.uintp(index[row])
        found[row] += heights[at] + share[row] * (heights[at + np.uintp(1)] - heights[at])


@kernel
def _add_totals(index: Array, share: Array, values: Floats, found: Floats) -> None:
    for row in range(len(values)):
        at, upper = np.uintp(index[row]), values[row] * share[row]
        found[at] += values[row] - upper
        found[at + np.uintp(1)] += upper
