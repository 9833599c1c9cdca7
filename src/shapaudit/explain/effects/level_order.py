"""An order for levels that have none, so that each row moves only to a level like its own."""

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.bins import commonest
from shapaudit.data.columns import is_categorical, label, numbers
from shapaudit.data.sample import Sample

_CHAIN_LEVELS = 30
_CHAIN_SHARE = 0.005
_BUCKETS = 32


def chain(order: Ints, size: int) -> tuple[Ints, Ints]:
    """Return each point's parent and child when those in `order` follow one another."""
    parent, child = np.arange(size), np.arange(size)
    parent[order[1:]], child[order[:-1]] = order[:-1], order[1:]
    return parent, child


def level_profiles(
    sample: Sample, feature: str, slot: Ints, size: int
) -> tuple[Floats, list[Floats], list[Floats]]:
    """Total by level: the mass, other numeric features' moments, and other labels' mass."""
    mass = sample.mass
    moments: list[Array] = []
    mixes: list[Array] = []
    for name in sample.features:
        column = sample.table[name]
        if name == feature:
            continue
        if is_categorical(column):
            # Labels are hashed to buckets, which batches agree on without a list of levels.
            codes, seen = pd.factorize(column)
            hashes = pd.util.hash_array(np.array([*map(label, seen), ""], dtype=object))
            cell = slot * _BUCKETS + (hashes % _BUCKETS).astype(np.int64)[codes]
            mixes.append(np.bincount(cell, mass, size * _BUCKETS).reshape(size, _BUCKETS))
        else:
            values = numbers(column)
            finite = np.isfinite(values)
            values = np.where(finite, values, 0)
            powers = (mass * finite, mass * values, mass * values**2)
            moments.append(np.array([np.bincount(slot, power, size) for power in powers]))
    return np.bincount(slot, mass, size).astype(np.float64), moments, mixes


def join_by_likeness(
    weight: Floats, moments: list[Floats], mixes: list[Floats]
) -> tuple[Ints, Ints]:
    """Chain the common levels with like next to like, and hang each rare one from its nearest.

    A single chain through hundreds of levels would hand each rare level's noise to all after it.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial import distance

    traits = [np.zeros(len(weight)), *map(_standard_means, moments)]
    profiles = np.column_stack([*traits, *(mix / weight[:, None] for mix in mixes)])
    heavy = weight >= min(_CHAIN_SHARE * weight.sum(), weight.max())
    common = commonest(weight, _CHAIN_LEVELS, heavy)[0]
    if len(common) > 2:
        tree = hierarchy.linkage(profiles[common], "average", optimal_ordering=True)
        common = common[hierarchy.leaves_list(tree)]
    parent, child = chain(common, len(weight))
    rare = np.setdiff1d(np.arange(len(weight)), common)
    parent[rare] = common[distance.cdist(profiles[rare], profiles[common]).argmin(axis=1)]
    return parent, child


def _standard_means(moments: Floats) -> Floats:
    mass, total, _ = moments
    mean, square = moments[1:].sum(axis=1) / (mass.sum() or 1.0)
    spread = np.sqrt(max(square - mean**2, 1e-12 * square)) or 1.0
    return (total - mean * mass) / np.where(mass > 0, mass, 1) / spread
