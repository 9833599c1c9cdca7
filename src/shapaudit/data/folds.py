"""Random folds that keep each cluster whole, and fitting on all but one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.errors import InputError
from shapaudit.runtime.cluster import cluster_stream

T = TypeVar("T")


def assign_folds(rows: int, count: int, *, groups: Ints | None = None, seed: int = 0) -> Ints:
    """Return each row's fold, from 0 to `count` - 1."""
    units = rows if groups is None else int(groups.max()) + 1
    if count < 2 or units < 2 * count:
        raise InputError(
            f"{units:,} {'rows' if groups is None else 'groups'} cannot be split into {count} "
            "folds. Use at least 2 folds, and data with at least two for each fold."
        )
    fold = np.random.default_rng(seed).permutation(units) % count
    return fold if groups is None else fold[groups]


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold, counted from 0."""

    of: Ints

    def map(self, fit: Callable[[Ints, Ints], T], *, whole: bool = False) -> list[T]:
        """Return `fit(training rows, held-out rows)` for each fold, on threads or a cluster.

        With `whole`, the longest task comes first: a fit to every row, which also scores them.
        """

        def task(fold: int) -> T:
            held_out = (self.of == fold) | (fold < 0)
            return fit(np.flatnonzero(self.of != fold), np.flatnonzero(held_out))

        return list(cluster_stream(task, range(-whole, self.of.max() + 1), "Cross-fitting"))

    def gather(self, pieces: Sequence[Floats]) -> Floats:
        """Put one array for each fold back in the order of the rows."""
        whole = np.empty((len(self.of), *pieces[0].shape[1:]))
        for fold, piece in enumerate(pieces):
            whole[self.of == fold] = piece
        return whole
