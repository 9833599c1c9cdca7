"""Random folds that keep each cluster whole."""

import numpy as np

from shapaudit.arrays import Ints
from shapaudit.errors import InputError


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
