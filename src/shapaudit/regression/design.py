"""The design matrix of every regression. Its sums are taken over blocks of rows, so they add."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy import sparse

from shapaudit.arrays import Array, Floats, Ints, narrow, ratio
from shapaudit.inference.covariance import ScoreSums, cluster_sizes, cluster_totals
from shapaudit.regression.terms import Surfaces, Term
from shapaudit.runtime.jit import kernel
from shapaudit.runtime.threads import parallel_stream, spans

_BLOCK_CELLS = 300_000
_TASK_ROWS = 65_536
_BETWEEN_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class Design:
    """Dense columns, followed by the columns of each term."""

    terms: Sequence[Term] = ()
    dense: Array | Surfaces = field(default_factory=lambda: np.zeros((0, 0)))
    """Of shape (columns, rows), in any precision. Products are taken in float64."""

    def __len__(self) -> int:
        return len(self.terms[0].index) if self.terms else np.shape(self.dense)[1]  # type: ignore

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([len(self.dense), *(term.width for term in self.terms)])

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def blocks(self) -> list[slice]:
        """Each term's columns."""
        return [slice(*ends) for ends in pairwise(self._starts.tolist())]

    def take(self, rows: Ints | slice) -> "Design":
        terms = [term.take(rows) for term in self.terms]
        return Design(terms, self.dense[:, rows]) if len(self.dense) else Design(terms)

    def _spans(self, width: int, start: int = 0, stop: int | None = None) -> Iterator[slice]:
        size = int(np.clip(_BLOCK_CELLS // (width + 1), 1024, _TASK_ROWS // 4))
        for a, b in spans((len(self) if stop is None else stop) - start, size):
            yield slice(start + a, start + b)

    def _dense(self, rows: Ints | slice, count: int) -> Floats:
        if not len(self.dense):
            return np.zeros((0, count))
        return self.dense[:, rows].astype(np.float64, copy=False)

    def _stacked(self, rows: Ints | slice) -> tuple[Array, Array]:
        """Return every term's index and share, each of shape (terms, rows)."""
        index = np.array([term.index[rows] for term in self.terms])
        share = np.zeros(index.shape, np.float32)
        for row, term in zip(share, self.terms, strict=True):
            if len(term.knots):
                row[:] = term.share[rows]
        return index, share

    def times(self, coefficients: Floats) -> Floats:
        """Return B coefficients, with a row for each column of `coefficients` if it has several."""
        k, found = len(self.dense), np.zeros((*coefficients.shape[1:], len(self)))
        for rows in self._spans(k) if k else ():
            found[..., rows] = coefficients[:k].T @ self._dense(rows, 0)
        for term, block in zip(self.terms, self.blocks, strict=True):
            for heights, onto in zip(*np.atleast_2d(coefficients[block].T, found), strict=True):
                term.times(heights, onto)
        return found

    def totals(self, values: Floats) -> Floats:
        """Return B' values, with a row for each row of `values` if it has several."""
        k, found = len(self.dense), np.zeros((*values.shape[:-1], self.width))
        for rows in self._spans(k) if k else ():
            found[..., :k] += values[..., rows] @ self._dense(rows, 0).T
        for term, block in zip(self.terms, self.blocks, strict=True):
            for each, onto in zip(*np.atleast_2d(values, found), strict=True):
                onto[block] = term.totals(each)
        return found

    def gram(self, weights: Floats) -> Floats:
        """Return B' diag(weights) B, for weights of zero or more."""
        k, splines = len(self.dense), np.array([len(term.knots) > 0 for term in self.terms])

        def task(span: tuple[int, int]) -> Floats:
            gram = np.zeros((self.width + 1, self.width + 1))
            for rows in self._spans(k, *span):
                root = np.sqrt(weights[rows])
                scaled = self._dense(rows, len(root)) * root
                gram[:k, :k] += scaled @ scaled.T
                if self.terms:
                    by_row = np.ascontiguousarray(scaled.T)
                    _add_products(*self._stacked(rows), splines, self._starts, root, by_row, gram)
            if self.terms:
                mirror(gram)
            return gram

        tasks = spans(len(self), max(_TASK_ROWS, self.width**2 // 100))
        return reduce(operator.iadd, parallel_stream(task, tasks))[:-1, :-1]

    def between(self, block: Ints, weights: Floats) -> Floats:
        """Return the part of the terms' Gram matrix that their means in blocks of rows make."""
        found, size = np.zeros((self.width, self.width)), np.bincount(block, weights)
        for start, stop in spans(len(size), _BETWEEN_CELLS // self.width):
            inside = weights * ((start <= block) & (block < stop))
            place, count = np.clip(block - start, 0, stop - start - 1), stop - start
            totals = np.hstack([term.totals_by(place, count, inside) for term in self.terms])
            totals = ratio(totals, np.sqrt(size[start:stop, None]))
            found += totals.T @ totals
        return found

    def score_sums(self, scores: Floats, groups: Ints | None, weights: Floats) -> ScoreSums:
        """Return the sums from which the covariance of `totals(scores)` follows."""
        if groups is None:
            return ScoreSums(self.gram(scores**2), cluster_sizes(weights, groups))
        k, products = len(self.dense), np.zeros((self.width, self.width))
        for dense, terms in self._units(scores, groups, max(k, 16)):
            products[:k, :k] += dense @ dense.T
            products[k:, :k] += terms.T @ dense.T
            within = (terms.T @ terms).tocoo()
            products[k + within.row, k + within.col] += within.data
        products[:k, k:] = products[k:, :k].T
        return ScoreSums(products, cluster_sizes(weights, groups))

    def quadratic(
        self, matrix: Floats, values: Floats | None = None, groups: Ints | None = None
    ) -> Floats:
        """Return b' matrix b for each row b, times its value and added up by cluster if given."""
        k, found = len(self.dense), []
        across, within = matrix[k:, :k].copy(), matrix[k:, k:].copy()
        for dense, terms in self._units(values, groups, self.width):
            left, own = matrix[:k, :k] @ dense, 0.0
            if self.terms:
                left += 2 * (terms @ across).T
                own = terms.multiply(terms @ within).sum(axis=1)
            found.append(np.einsum("ij,ij->j", left, dense) + own)
        return np.concatenate(found)

    def leverage(
        self, inverse: Floats, weights: Floats, groups: Ints | None, reach: Floats | None = None
    ) -> Floats:
        """Return the share of each residual's variance that a fit uses up.

        `reach` is `quadratic(inverse)`, if that is at hand.
        """
        own = weights * (self.quadratic(inverse) if reach is None else reach)
        if groups is None:
            return own
        # Rows that are alike within a cluster act as one heavier row.
        together = ratio(self.quadratic(inverse, weights, groups), cluster_totals(weights, groups))
        return np.maximum(own, together[groups])

    def full(self, values: Floats | None = None, groups: Ints | None = None) -> Floats:
        """Return the (columns, rows or clusters) that `quadratic` works on, if they are few."""
        units = self._units(values, groups, self.width)
        return np.hstack([np.vstack([dense, terms.toarray().T]) for dense, terms in units])

    def _units(
        self, values: Floats | None, groups: Ints | None, width: int
    ) -> Iterator[tuple[Floats, sparse.csr_array]]:
        """Yield blocks of rows or of whole clusters: (dense columns, units) and (units, terms')."""
        blocks: list[Ints] | list[slice] = list(self._spans(width))
        if groups is not None:
            order = np.argsort(narrow(groups), kind="stable")
            firsts = groups[order[[rows.start for rows in self._spans(width)]]]
            blocks = np.split(order, np.unique(np.searchsorted(groups[order], firsts))[1:])
        for rows in blocks:
            count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
            scale = np.ones(count) if values is None else values[rows]
            dense, terms = self._dense(rows, count), self._sparse(rows, scale)
            dense = dense if values is None else dense * scale
            if groups is not None:
                local = groups[rows] - groups[rows][0]
                dense, terms = cluster_totals(dense.T, local).T, cluster_totals(terms, local)
            yield dense, terms

    def _sparse(self, rows: Ints | slice, scale: Floats) -> sparse.csr_array:
        shape = (len(scale), self.width - len(self.dense))
        if not self.terms:
            return sparse.csr_array(shape)
        index, share = self._stacked(rows)
        splines = [j for j, term in enumerate(self.terms) if len(term.knots)]
        columns = index + (self._starts[:-1] - len(self.dense))[:, None]
        columns = np.vstack([columns, np.minimum(columns[splines] + 1, shape[1] - 1)])
        values = np.vstack([1 - share.astype(np.float64), share[splines]]) * scale
        ends = np.arange(len(scale) + 1) * len(columns)
        return sparse.csr_array((values.T.ravel(), columns.T.ravel(), ends), shape)


@kernel
def _add_products(
    index: Array,
    share: Array,
    splines: Array,
    starts: Ints,
    root: Floats,
    dense: Floats,
    gram: Floats,
) -> None:
    """Add the terms' products with each other and with `dense` to the lower triangle.

    `dense` is already scaled by `root`. A share of zero may fall on the next term or the spare.
    """
    one, weights = np.uintp(1), root * root
    for a in range(len(index)):
        for row in range(len(root) if dense.shape[1] else 0):
            at, part = starts[a] + index[a, row], root[row] * share[a, row]
            low, high, values, rest = gram[at], gram[at + 1], dense[row], root[row] - part
            for k in range(len(values)):
                low[k] += rest * values[k]
            for k in range(len(values) if splines[a] else 0):
                high[k] += part * values[k]
        for b in range(a + 1):
            down, across = np.uintp(starts[a]), np.uintp(starts[b])
            if not (splines[a] or splines[b]):
                for row in range(len(root)):
                    gram[down + index[a, row], across + index[b, row]] += weights[row]
                continue
            for row in range(len(root)):
                i, j = down + index[a, row], across + index[b, row]
                upper, right = weights[row] * share[a, row], np.float64(share[b, row])
                lower = weights[row] - upper
                gram[i, j] += lower * (1 - right)
                gram[i, j + one] += lower * right
                gram[i + one, j] += upper * (1 - right)
                gram[i + one, j + one] += upper * right


@kernel
def mirror(gram: Floats) -> None:
    """Copy the lower triangle to the upper."""
    for a in range(len(gram)):
        for b in range(a):
            gram[b, a] = gram[a, b]
