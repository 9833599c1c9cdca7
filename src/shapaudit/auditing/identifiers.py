"""Choosing the identifier whose rows belong together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shapaudit.arrays import Ints
from shapaudit.inference.constants import FEWEST_BLOCKS
from shapaudit.inference.covariance import cluster_sizes

_OFTEN = 0.1
"""An identifier on which fewer rows repeat gives way to one on which more do."""


def repeating(columns: Mapping[str, pd.Series], origin: Ints | None) -> tuple[str, Ints] | None:
    """Return the identifier to group on, and each row's group. A blank is a group of its own.

    That is the finest that often repeats, or else a coarser one that holds its groups whole.
    Rows with one `origin` are copies of a counted row, and are not repeats.
    """
    found = {}
    for name, column in columns.items():
        codes = pd.factorize(column)[0]
        codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
        rows = len(codes) if origin is None else len(np.unique(origin))
        enough = cluster_sizes(np.ones(len(codes)), codes).dof + 1 >= FEWEST_BLOCKS / 2
        if enough and FEWEST_BLOCKS <= codes.max() + 1 < rows:
            found[name] = codes
    finest_first = sorted(found, key=lambda name: -found[name].max())
    often = [n for n in finest_first if found[n].max() < (1 - _OFTEN) * len(found[n])]
    chosen = None
    for name in often or finest_first[-1:]:
        if chosen is None or _holds(found[name], found[chosen]):
            chosen = name
    return None if chosen is None else (chosen, found[chosen])


def _holds(coarse: Ints, fine: Ints) -> bool:
    owner = np.empty(fine.max() + 1, np.int64)
    owner[fine] = coarse
    return bool((owner[fine] == coarse).all())
