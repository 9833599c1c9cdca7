"""Estimates that are smooth functions of weighted totals, and their sampling errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shapaudit.arrays import Floats, Ints
from shapaudit.data.folds import assign_folds
from shapaudit.runtime.jit import kernel

_JACKKNIFE_PARTS = 100


@dataclass(frozen=True, eq=False)
class Totals:
    """Weighted totals within slots. Those of batches add up, if no cluster spans two batches."""

    sums: Floats
    """(slots, 3): the mass, and the mass times each of two values."""
    products: sparse.csr_array
    """The outer product of each row's (or cluster's) part in `sums.ravel()`, added up.

    For a function of `sums` that ignores their scale, with Jacobian J, the covariance is
    `J @ products @ J.T`.
    """
    rows: Ints
    """The number of rows with any mass in each slot."""

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.sums + other.sums, self.products + other.products, self.rows + other.rows
        )


def total(
    slot: Ints, size: int, mass: Floats, first: Floats, second: Floats, groups: Ints | None
) -> Totals:
    """Total two per-row values within `size` slots."""
    sums, blocks, rows = _add_up(slot.astype(np.int64, copy=False), size, mass, first, second)
    if groups is None:
        diagonal = (blocks, np.arange(size), np.arange(size + 1))
        return Totals(sums, sparse.bsr_array(diagonal).tocsr(), rows)
    values = np.concatenate([mass, mass * first, mass * second])
    places = (np.tile(groups, 3), np.concatenate([3 * slot + k for k in range(3)]))
    clusters = sparse.csr_array((values, places), shape=(int(groups.max()) + 1, 3 * size))
    return Totals(sums, (clusters.T @ clusters).tocsr(), rows)


@kernel
def _add_up(
    slot: Ints, size: int, mass: Floats, first: Floats, second: Floats
) -> tuple[Floats, Floats, Ints]:
    sums, blocks, rows = np.zeros((size, 3)), np.zeros((size, 3, 3)), np.zeros(size, np.int64)
    for i in range(len(slot)):
        if mass[i] > 0:
            k = slot[i]
            parts = (mass[i], mass[i] * first[i], mass[i] * second[i])
            rows[k] += 1
            for a in range(3):
                sums[k, a] += parts[a]
                for b in range(3):
                    blocks[k, a, b] += parts[a] * parts[b]
    return sums, blocks, rows


def jackknife_parts(rows: int, groups: Ints | None, seed: int) -> tuple[Ints, int]:
    """Deal rows at random into parts that keep clusters whole. Return each row's, and how many."""
    units = rows if groups is None else int(groups.max()) + 1
    count = min(_JACKKNIFE_PARTS, max(units // 2, 2))
    return assign_folds(rows, count, groups=groups, seed=seed), count


def jackknife(estimate: Callable[[Floats], Floats], parts: Floats) -> tuple[Floats, Floats]:
    """Return `estimate` of the sum of `parts`, and its standard error from leaving each out."""
    whole = parts.sum(axis=0)
    without = np.array([estimate(whole - part) for part in parts])
    return estimate(whole), np.sqrt(len(parts) - 1) * without.std(axis=0)
