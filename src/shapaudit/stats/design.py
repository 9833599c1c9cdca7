"""A regression design too tall to handle whole: products are taken over blocks of rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.inference.intervals import cluster_adder
from shapaudit.runtime.threads import spans

_BLOCK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Design:
    """Dense columns followed by sparse ones, which hold the indicators of many levels."""

    dense: Array
    """Of shape (columns, rows), in any precision. Products are taken in float64."""
    levels: sparse.csr_array | None = None
    """Of shape (rows, columns)."""

    @property
    def width(self) -> int:
        return len(self.dense) + (0 if self.levels is None else self.levels.shape[1])

    def _blocks(self, scale: Floats | None = None) -> Iterator[tuple[slice, Floats]]:
        """Yield the dense columns by blocks of rows, each row times its `scale`."""
        for start, stop in spans(self.dense.shape[1], max(_BLOCK_CELLS // self.width, 1024)):
            rows, block = slice(start, stop), self.dense[:, start:stop]
            yield (
                rows,
                block.astype(np.float64, copy=False) if scale is None else block * scale[rows],
            )

    def gram(self, weights: Floats) -> Floats:
        """Return B' diag(weights) B, for weights of zero or more."""
        k, root = len(self.dense), np.sqrt(weights)
        gram = np.zeros((self.width, self.width))
        for _, scaled in self._blocks(root):
            gram[:k, :k] += scaled @ scaled.T
        if self.levels is not None:
            weighted = self.levels.multiply(weights[:, None]).T.tocsc()
            gram[:k, k:] = [weighted @ column for column in self.dense]
            gram[k:, :k] = gram[:k, k:].T
            gram[k:, k:] = (weighted @ self.levels).toarray()
        return gram

    def totals(self, values: Floats) -> Floats:
        """Return B' values."""
        dense = np.sum([block @ values[rows] for rows, block in self._blocks()], axis=0)
        return dense if self.levels is None else np.append(dense, self.levels.T @ values)

    def times(self, coefficients: Floats) -> Floats:
        """Return B coefficients, with a row for each column of `coefficients` if it has several."""
        k = len(self.dense)
        dense = np.concatenate([coefficients[:k].T @ block for _, block in self._blocks()], axis=-1)
        return dense if self.levels is None else dense + (self.levels @ coefficients[k:]).T

    def quadratic(self, matrix: Floats) -> Floats:
        """Return b' matrix b for each row b, given a symmetric matrix."""
        k = len(self.dense)
        found = np.empty(self.dense.shape[1])
        across, within = matrix[k:, :k].copy(), matrix[k:, k:].copy()
        for rows, block in self._blocks():
            left = matrix[:k, :k] @ block
            own = 0.0
            if self.levels is not None:
                levels = self.levels[rows]
                left += 2 * (levels @ across).T
                own = levels.multiply(levels @ within).sum(axis=1)
            found[rows] = np.einsum("ij,ij->j", left, block) + own
        return found

    def by_cluster(self, values: Floats, groups: Ints) -> "Design":
        """Return one row per cluster: the sum of its rows, each times its value."""
        adder = cluster_adder(groups, values)
        dense = np.empty((len(self.dense), adder.shape[0]))
        for total, column in zip(dense, self.dense, strict=True):
            total[:] = adder @ column
        return Design(dense, None if self.levels is None else (adder @ self.levels).tocsr())

    def rows(self, rows: Ints) -> Floats:
        """Return a few rows in full, as (columns, rows)."""
        dense = self.dense[:, rows].astype(np.float64)
        return dense if self.levels is None else np.vstack([dense, self.levels[rows].toarray().T])


def indicators(codes: Ints, count: int) -> sparse.csr_array:
    """Return one column per code from 0 to `count` - 1. Rows with a negative code are zero."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), count))
