"""Weighted means, overall and within bands, with their sampling errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shapaudit.arrays import Array, Floats, Ints, ratio
from shapaudit.data.bins import Bands
from shapaudit.inference.constants import FEW_ROWS
from shapaudit.inference.covariance import ClusterSizes, ScoreSums, score_sums
from shapaudit.inference.intervals import Inference
from shapaudit.runtime.jit import kernel


def infer_mean(
    values: Floats, mass: Floats, *, groups: Ints | None = None, level: float = 0.95
) -> Inference:
    """Infer the weighted mean of each column of `values`."""
    share = mass / mass.sum()
    values = values.reshape(len(values), -1)
    mean = share @ values
    return score_sums((values - mean) * share[:, None], groups, mass).inference(mean, level)


def band_means(
    values: Floats,
    bands: Bands,
    mass: Floats,
    groups: Ints | None,
    level: float,
    floor: Floats | None = None,
) -> Inference:
    """Infer the weighted mean of `values` within each band."""
    weight = bands.totals(mass)
    mean = bands.totals(mass * values) / weight
    scores = mass * (values - mean[bands.index]) / weight[bands.index]
    if groups is None:
        sizes = ClusterSizes(weight, bands.totals(mass**2)) if floor is None else ClusterSizes()
        sums = ScoreSums(np.diag(bands.totals(scores**2)), sizes)
    else:
        places, shape = (bands.index, np.arange(len(mass) + 1)), (len(mass), len(weight))
        by_band, weights = (sparse.csr_array((v, *places), shape) for v in (scores, mass))
        sums = score_sums(by_band, groups, weights)
    found = sums.inference(mean, level, floor)
    return found if floor is not None else _thin(found, bands.totals(np.sign(mass)))


@dataclass(frozen=True, eq=False)
class BandTotals:
    """Weighted totals within bands, for means that are not known until all batches are in."""

    sums: Floats
    """(bands, 3): the mass, and the mass times each of two values."""
    scores: ScoreSums
    """Of `sums.ravel()`. They serve any function of the sums that ignores their scale."""
    rows: Ints
    """The number of rows with any mass in each band."""

    def __add__(self, other: "BandTotals") -> "BandTotals":
        return BandTotals(
            self.sums + other.sums, self.scores + other.scores, self.rows + other.rows
        )

    def means(self, level: float) -> Inference:
        """Infer the mean of the first value in each band."""
        mass, size = self.sums[:, 0], len(self.sums)
        mean = self.sums[:, 1] / mass
        slopes = np.column_stack([-mean, np.ones(size), np.zeros(size)]) / mass[:, None]
        jacobian = sparse.bsr_array((slopes[:, None], np.arange(size), np.arange(size + 1)))
        sums = self.scores.through(jacobian.tocsr())
        sizes = ClusterSizes(mass, self.scores.products.diagonal()[::3])
        return _thin(replace(sums, sizes=sizes).inference(mean, level), self.rows)


def _thin(means: Inference, rows: Array) -> Inference:
    return means.plus(np.diag(one_more_row(means.variance, rows)))


def one_more_row(variance: Floats, rows: Array) -> Floats:
    """Return what a typical row adds to the variance of each thin band, which may show none."""
    typical = variance @ rows**2 / max(rows.sum(), 1)
    return ratio(typical * (rows < FEW_ROWS), rows**2.0)


def band_totals(
    band: Ints, size: int, mass: Floats, first: Floats, second: Floats, groups: Ints | None
) -> BandTotals:
    """Total two per-row values within `size` bands."""
    sums, blocks, rows = _add_up(band.astype(np.int64, copy=False), size, mass, first, second)
    if groups is None:
        products = sparse.bsr_array((blocks, np.arange(size), np.arange(size + 1))).tocsr()
        return BandTotals(sums, ScoreSums(products, ClusterSizes()), rows)
    values = np.column_stack([mass, mass * first, mass * second]).ravel()
    places = (3 * band[:, None] + np.arange(3)).ravel(), 3 * np.arange(len(mass) + 1)
    scores = sparse.csr_array((values, *places), (len(mass), 3 * size))
    return BandTotals(sums, score_sums(scores, groups, mass), rows)


@kernel
def _add_up(
    band: Ints, size: int, mass: Floats, first: Floats, second: Floats
) -> tuple[Floats, Floats, Ints]:
    sums, blocks, rows = np.zeros((size, 3)), np.zeros((size, 3, 3)), np.zeros(size, np.int64)
    for i in range(len(band)):
        if mass[i] > 0:
            k = band[i]
            parts = (mass[i], mass[i] * first[i], mass[i] * second[i])
            rows[k] += 1
            for a in range(3):
                sums[k, a] += parts[a]
                for b in range(3):
                    blocks[k, a, b] += parts[a] * parts[b]
    return sums, blocks, rows
