"""The controls as columns for a smooth regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy import special

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import is_categorical, level_codes, numbers
from shapaudit.learning.features import Binned

_WAVES = 8
_COMMON_LEVELS = 30
_MOST_TERMS = 200
_MOST_CELLS = 20_000_000
_PAIR_WAVES = 3
_MOST_PAIRS = 5
_MOST_SCREENED_CELLS = 1_000_000
_FALSE_PAIRS = 0.2
_STEPS = {
    "num_iterations": 12,
    "learning_rate": 1.0,
    "num_leaves": 4,
    "max_depth": 2,
    "min_gain_to_split": 10.0,
    "bin_construct_sample_cnt": 20_000,
}


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns of about unit size. Waves are cosines of a numeric control's rank."""

    single: Floats
    """Functions of one control each: lines, then levels and curves, as many as are affordable."""
    factors: Floats
    """Of shape (rows, numeric controls, line and first waves): what pairs are products of."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Terms":
        lines, ranks, flags = _parts(frame)
        room = max(min(_MOST_TERMS, _MOST_CELLS // len(frame)), frame.shape[1])
        single = np.array(list(islice(_single(lines, ranks, flags), room))).reshape(-1, len(frame))
        # With many rows, trees find the interactions well enough by themselves.
        paired = len(lines) if len(frame) * len(lines) <= _MOST_SCREENED_CELLS else 0
        factors = np.empty((len(frame), paired, 1 + _PAIR_WAVES))
        for j in range(paired):
            waves = np.cos(np.pi * np.outer(ranks[j][0], np.arange(1, _PAIR_WAVES + 1)))
            factors[:, j] = np.column_stack([lines[j], waves - waves.mean(axis=0)])
        return cls(np.ascontiguousarray(single.T), factors)

    @cached_property
    def lines(self) -> Floats:
        return np.ascontiguousarray(self.factors[:, :, 0])

    @cached_property
    def _binned(self) -> Binned:
        return Binned(pd.DataFrame(self.lines, copy=False), _STEPS)

    def steps(self, rows: Ints, residual: Floats, weights: Floats) -> Floats:
        """Return indicators of the leaves of a few small trees fitted to the `rows`' residual.

        No sum of waves makes a step, and trees that come afterwards cannot undo the ripples.
        """
        spread = np.sqrt(np.mean((weights * residual) ** 2) / weights.mean())
        if not (self.lines.size and spread > 0):
            return self.lines[:, :0]
        # In these units, the gain of a split is a chi-square statistic.
        data = self._binned.dataset(rows, residual / spread, weights)
        booster = lgb.train(self._binned.settings, data)
        leaves = booster.predict(self.lines, pred_leaf=True, num_threads=1)
        trees = np.reshape(leaves, (len(self.lines), -1)).T
        columns = [tree == leaf for tree in trees if tree.any() for leaf in range(tree.max() + 1)]
        return np.array(columns).reshape(-1, len(self.lines)).T.astype(np.float64, order="C")

    def pairs(self, rows: Ints, scores: Floats) -> Floats:
        """Return the products for the pairs of controls that best explain the `rows`' scores."""
        count = self.factors.shape[1]
        waves = self.factors[rows, :, 1:3].reshape(len(rows), 2 * count)
        weighted = waves * scores[:, None]
        z_squared = (weighted.T @ waves) ** 2 / np.maximum((weighted**2).T @ waves**2, 1e-300)
        first, second = np.triu_indices(count, 1)
        evidence = z_squared.reshape(count, 2, count, 2).sum(axis=(1, 3))[first, second]
        best = np.argsort(-evidence, kind="stable")[:_MOST_PAIRS]
        best = best[special.chdtrc(4, evidence[best]) * len(evidence) < _FALSE_PAIRS]
        products = self.factors[:, first[best], :, None] * self.factors[:, second[best], None, :]
        return products.reshape(len(products), len(best) * (1 + _PAIR_WAVES) ** 2)


Ranks = list[tuple[Floats, int]]
"""For each numeric control, its ranks from 0 to 1 and its number of distinct values."""
Flags = list[tuple[int, Ints, int]]
"""For each level, its place by size among its column's levels, the column's codes, and its code."""


def _parts(frame: pd.DataFrame) -> tuple[list[Floats], Ranks, Flags]:
    lines: list[Floats] = []
    ranks: Ranks = []
    flags: Flags = []
    for _, column in frame.items():
        if is_categorical(column) and column.nunique(dropna=False) > 2:
            codes = level_codes(column)[0] + 1
            common = np.argsort(-np.bincount(codes), kind="stable")[1:_MOST_TERMS]
            flags += [(place, codes, level) for place, level in enumerate(common)]
            continue
        values = numbers(pd.Series(level_codes(column)[0]) if is_categorical(column) else column)
        known = np.isfinite(values)
        if not known.all():
            flags.append((0, known.astype(np.int8), 0))
        if known.any():
            values = np.where(known, values, np.median(values[known]))
            lines.append(_standardised(values))
            _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks.append((((np.cumsum(counts) - counts / 2) / len(values))[codes], len(counts)))
    return lines, ranks, flags


def _single(lines: list[Floats], ranks: Ranks, flags: Flags) -> Iterator[Floats]:
    yield from lines
    flags = sorted(flags, key=lambda flag: flag[0])
    yield from (1.0 * (codes == level) for place, codes, level in flags if place < _COMMON_LEVELS)
    yield from (line**2 for line, (_, count) in zip(lines, ranks, strict=True) if count > 2)
    for wave in range(1, _WAVES + 1):
        yield from (np.cos(wave * np.pi * rank) for rank, count in ranks if wave < count - 1)
    yield from (1.0 * (codes == level) for place, codes, level in flags if place >= _COMMON_LEVELS)


def _standardised(values: Floats) -> Floats:
    # A stray value far outside the rest would be extrapolated to by the folds that lack it.
    low, high = np.quantile(values, [0.005, 0.995])
    if high > low:
        values = np.clip(values, 1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low)
    return (values - values.mean()) / (values.std() or 1.0)
