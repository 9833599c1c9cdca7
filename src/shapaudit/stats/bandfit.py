"""A GLM on the bands of many features at once, as a pricing actuary would fit it.

Each coefficient has a weak normal prior. That keeps a level without claims finite, and it lets
bands that repeat each other share an effect, with an uncertainty that says they cannot be told
apart.
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import pairwise

import numpy as np
from scipy import linalg, optimize, sparse

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.bins import Bands, Cut
from shapaudit.data.sample import Sample
from shapaudit.inference.intervals import Inference, cluster_adder, widening
from shapaudit.limits import check_limit
from shapaudit.regression.families import Family
from shapaudit.runtime.jit import kernel
from shapaudit.runtime.threads import parallel_stream, spans
from shapaudit.stats.bandwise import centre

_BLOCK_ROWS = 65_536
_SETTLED = 0.01  # In standard errors.
_WEAK = 0.01  # Of the information that the columns would have if they did not overlap.
_NOISE = 3.0  # In standard errors.


def check_band_count(features: Iterable[Bands | Cut]) -> None:
    """Refuse more bands than can be fitted together."""
    count = sum(len(feature.labels) for feature in features)
    remedy = "Ask for fewer with `bands`, or drop the columns that have the most levels."
    check_limit("bands", count, "The factor table", remedy)


@kernel
def _cross_totals(codes: Array, weights: Floats, size: int) -> Floats:
    """Total the weights for each pair of bands, in the upper triangle.

    `codes` is (features, rows), every code is below `size`, and later features have higher codes.
    """
    totals = np.zeros((size, size))
    for a in range(len(codes)):
        for b in range(a, len(codes)):
            for row in range(len(weights)):
                totals[codes[a, row], codes[b, row]] += weights[row]
    return totals


@dataclass(frozen=True, eq=False)
class BandDesign:
    """An indicator for every band of every feature, then some dense columns."""

    codes: Array
    """(features, rows): the column that is 1 for each feature."""
    blocks: tuple[slice, ...]
    """Each feature's columns."""
    dense: Floats

    @classmethod
    def of(cls, bands: Sequence[Bands], dense: Floats | None = None) -> "BandDesign":
        starts = np.cumsum([0, *(len(cut.labels) for cut in bands)])
        check_band_count(bands)
        codes = np.empty((len(bands), len(bands[0].index)), np.uint16)
        for row, cut, start in zip(codes, bands, starts, strict=False):
            row[:] = cut.index + start
        blocks = tuple(slice(int(start), int(stop)) for start, stop in pairwise(starts))
        return cls(codes, blocks, np.empty((codes.shape[1], 0)) if dense is None else dense)

    @property
    def band_count(self) -> int:
        return self.blocks[-1].stop

    @cached_property
    def indicators(self) -> sparse.csr_array:
        features, rows = self.codes.shape
        columns = self.codes.T.astype(np.int32).ravel()
        starts = np.arange(0, len(columns) + 1, features, dtype=np.int32)
        return sparse.csr_array((np.ones(len(columns)), columns, starts), (rows, self.band_count))

    def times(self, coefficients: Floats) -> Floats:
        """Return each row's linear predictor."""
        on_bands, on_dense = np.split(coefficients, [self.band_count])
        return self.indicators @ on_bands + self.dense @ on_dense

    def totals(self, values: Floats) -> Floats:
        """Return each column's product with per-row `values`."""
        return np.concatenate([values @ self.indicators, values @ self.dense])

    def gram(self, weights: Floats) -> Floats:
        """Return the weighted products of all pairs of columns."""

        def block(span: tuple[int, int]) -> Floats:
            rows = slice(*span)
            codes = np.ascontiguousarray(self.codes[:, rows])
            bands = _cross_totals(codes, weights[rows].copy(), self.band_count)
            bands += np.triu(bands, 1).T
            if not self.dense.size:
                return bands
            weighted = self.dense[rows] * weights[rows, None]
            mixed = self.indicators[rows].T @ weighted
            return np.block([[bands, mixed], [mixed.T, self.dense[rows].T @ weighted]])

        rows = max(_BLOCK_ROWS, self.band_count**2 // 100)
        return reduce(operator.iadd, parallel_stream(block, spans(len(weights), rows)))

    def meat(self, scores: Floats, groups: Ints | None) -> Floats:
        """Return the covariance of `totals(scores)`."""
        if groups is None:
            return self.gram(scores**2)
        by_cluster = cluster_adder(groups, scores * widening(groups))
        bands, dense = by_cluster @ self.indicators, by_cluster @ self.dense
        mixed = bands.T @ dense
        return np.block([[(bands.T @ bands).toarray(), mixed], [mixed.T, dense.T @ dense]])


def _root(information: Floats, prior: float) -> Floats:
    """Return the lower Cholesky factor, after adding the prior's precision for each coefficient."""
    whole = information.copy()
    whole[np.diag_indices_from(whole)] += prior + 1e-10 * np.diag(information)
    return linalg.cholesky(whole.T, lower=True, overwrite_a=True)


def inverse_with_prior(information: Floats, prior: float) -> Floats:
    """Invert an information matrix, after adding the prior's precision for each coefficient."""
    lower, _ = linalg.lapack.dpotri(_root(information, prior), lower=True, overwrite_c=True)
    lower += np.tril(lower, -1).T
    return lower.T


def overlap(information: Floats, inverse: Floats, block: slice) -> float:
    """Return how many times wider a feature's intervals are than if no other overlapped it."""
    own = np.diag(information)[block]
    if len(own) == 1:
        return 1.0
    variance = np.diag(centre(Inference(own, inverse[block, block]), own).covariance)
    return float(np.sqrt(max(float(own @ variance) / (len(own) - 1), 1.0)))


@dataclass(frozen=True, eq=False)
class BandFit:
    """Coefficients, and the pieces of their covariance."""

    coefficients: Floats
    bread: Floats
    """The inverse of the information."""
    meat: Floats
    """The covariance of the likelihood's slopes, as the residuals show it."""
    dispersion: float
    withheld: Floats
    """What was taken off the coefficients because it only moves credit among similar columns."""
    overlaps: tuple[float, ...]

    def covariance(self, matrix: sparse.csr_array) -> Floats:
        """Return the covariance of `matrix @ coefficients`.

        Thin bands and heavy tails make a robust variance too small, so the family's is a floor.
        """
        moves = matrix @ self.bread
        robust, assumed = moves @ self.meat @ moves.T, self.dispersion * (matrix @ moves.T)
        shortfall = np.diag(np.maximum(np.diag(assumed) - np.diag(robust), 0))
        return robust + shortfall + np.outer(matrix @ self.withheld, matrix @ self.withheld)


def fit_bands(design: BandDesign, sample: Sample, family: Family, start: Floats) -> BandFit:
    """Fit the sample's response on `design`, as a correction to link-scale predictions."""
    y, mass, start = sample.response, sample.mass, sample.with_offset(start)

    def dispersion(mean: Floats) -> float:
        return float(
            np.sum((mass * family.score(y, mean)) ** 2) / (mass @ family.information(mean))
        )

    mean = family.mean(start)
    # The prior's standard deviation is 1 on a log or logit scale, else that of the response.
    spread = np.var(y - start) + np.var(start) if family.name == "gaussian" else 1.0
    scale = dispersion(mean)
    prior = scale / spread
    # In these coordinates the first step is Newton's, and a unit is one standard error.
    information = design.gram(mass * family.information(mean))
    root = _root(information / scale, 1 / spread)
    solve = partial(linalg.solve_triangular, root, lower=True, check_finite=False)

    def loss(position: Floats) -> tuple[float, Floats]:
        step = solve(position, trans="T")
        mean = family.mean(start + design.times(step))
        value = (mass @ family.deviance(y, mean) + prior * step @ step) / 2
        slope = prior * step - design.totals(mass * family.score(y, mean))
        return value / scale, solve(slope) / scale

    settings = {"gtol": _SETTLED, "ftol": 0.0, "maxiter": 200}
    found = optimize.minimize(
        loss, np.zeros(len(root)), jac=True, method="L-BFGS-B", options=settings
    )
    step = solve(found.x, trans="T")
    mean = family.mean(start + design.times(step))
    if family.name not in ("gaussian", "gamma"):  # Whose information does not depend on the mean.
        information = design.gram(mass * family.information(mean))
    bread = inverse_with_prior(information, prior)
    overlaps = tuple(overlap(information, bread, block) for block in design.blocks)
    # Fitting makes residuals smaller, by the share of the rows that the coefficients use up.
    fitted = len(step) - prior * np.trace(bread)
    inflation = 1 / max(1 - fitted / np.count_nonzero(mass), 0.05)
    scale = inflation * dispersion(mean)
    diagonal = np.diag_indices_from(information)
    information[diagonal] += prior
    withheld = _weak_part(step, information, scale)
    meat = design.meat(np.sqrt(inflation) * mass * family.score(y, mean), sample.groups)
    meat[diagonal] += scale * prior
    return BandFit(step - withheld, bread, meat, scale, withheld, overlaps)


def _weak_part(step: Floats, information: Floats, dispersion: float) -> Floats:
    """Return the part of `step` that barely changes any prediction and could well be noise.

    Where two features nearly repeat each other, a few rows decide how they share an effect, and
    the two estimates swing wildly in opposite directions. The starting split is a better guess.
    """
    size = np.sqrt(np.diag(information))
    strength, weak = linalg.eigh(
        (information / size / size[:, None]).T, overwrite_a=True, subset_by_value=(-np.inf, _WEAK)
    )
    along = (step * size) @ weak
    excess = along**2 * strength / (_NOISE**2 * dispersion)
    return weak @ (along / np.maximum(excess, 1)) / size
