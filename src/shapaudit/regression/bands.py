"""A GLM on the bands of many features at once, as a pricing actuary would fit it.

Each coefficient has a weak normal prior. That keeps a level without claims finite, and it lets
bands that repeat each other share an effect, with an uncertainty that says they cannot be told
apart.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from shapaudit.arrays import Array, Floats
from shapaudit.data.bins import Bands, Cut
from shapaudit.inference.constants import WEAK_DIRECTION, WEAK_DIRECTION_Z
from shapaudit.inference.covariance import ClusterSizes, ScoreSums, unshrunk
from shapaudit.inference.intervals import Dof, Inference
from shapaudit.limits import check_limit
from shapaudit.regression.design import Design
from shapaudit.regression.solver import Likelihood, fit_glm, invert, prior_variance
from shapaudit.regression.terms import Term


def check_band_count(features: Iterable[Bands | Cut]) -> None:
    """Refuse more bands than can be fitted together."""
    count = sum(len(feature.labels) for feature in features)
    remedy = "Ask for fewer with `bands`, or drop the columns that have the most levels."
    check_limit("bands", count, "The factor table", remedy)


def band_design(bands: Sequence[Bands], dense: Array | None = None) -> Design:
    """Return the `dense` columns, and an indicator for every band of every feature."""
    check_band_count(bands)
    terms = [Term.levels(cut.index, len(cut.labels)) for cut in bands]
    return Design(terms) if dense is None else Design(terms, dense)


def overlap(information: Floats, inverse: Floats, block: slice) -> float:
    """Return how many times wider a feature's intervals are than if no other overlapped it."""
    own = np.diag(information)[block]
    if len(own) == 1:
        return 1.0
    variance = Inference(own, inverse[block, block]).centred(own).variance
    return float(np.sqrt(max(float(own @ variance) / (len(own) - 1), 1.0)))


@dataclass(frozen=True, eq=False)
class BandFit:
    """Coefficients, and the pieces of their covariance."""

    coefficients: Floats
    inverse: Floats
    """Of the information."""
    sums: ScoreSums
    """Of the likelihood's slopes."""
    dispersion: float
    withheld: Floats
    """What was taken off the coefficients because it only moves credit among similar columns."""
    overlaps: tuple[float, ...]

    def covariance(self, matrix: sparse.csr_array, dof: Dof) -> Floats:
        """Return the covariance of `matrix @ coefficients`, with those degrees of freedom."""
        moves, withheld = matrix @ self.inverse, matrix @ self.withheld
        floor = self.dispersion * (matrix @ moves.T).diagonal()
        found = (
            replace(self.sums, sizes=ClusterSizes.equal(dof))
            .through(moves)
            .inference(withheld, 0.95, floor)
        )
        return found.covariance + np.outer(withheld, withheld)


def fit_bands(design: Design, start: Likelihood) -> BandFit:
    """Fit a correction to the predictions of `start`."""
    sample, family = start.sample, start.family
    prior = start.dispersion / prior_variance(start)
    information = design.gram(start.weights)
    step, fit = fit_glm(design, start, prior, gram=information, tolerance=0.01)
    if family.name not in ("gaussian", "gamma"):  # Whose information does not depend on the mean.
        information = design.gram(fit.weights)
    inverse = invert(information, prior)
    overlaps = tuple(overlap(information, inverse, block) for block in design.blocks)
    fitted = len(step) - prior * np.trace(inverse)
    scores = unshrunk(fit.scores, fitted / np.count_nonzero(sample.mass))
    dispersion = float(scores @ scores / fit.weights.sum())
    diagonal = np.diag_indices_from(information)
    information[diagonal] += prior
    withheld = _weak_part(step, information, dispersion)
    sums = design.score_sums(scores, sample.groups, sample.mass)
    sums.products[diagonal] += dispersion * prior
    return BandFit(step - withheld, inverse, sums, dispersion, withheld, overlaps)


def _weak_part(step: Floats, information: Floats, dispersion: float) -> Floats:
    """Return the part of `step` that barely changes any prediction and could well be noise.

    Where two features nearly repeat each other, a few rows decide how they share an effect, and
    the two estimates swing wildly in opposite directions. The starting split is a better guess.
    """
    size = np.sqrt(np.diag(information))
    strength, weak = linalg.eigh(
        (information / size / size[:, None]).T,
        overwrite_a=True,
        subset_by_value=(-np.inf, WEAK_DIRECTION),
    )
    along = (step * size) @ weak
    excess = along**2 * strength / (WEAK_DIRECTION_Z**2 * dispersion)
    return weak @ (along / np.maximum(excess, 1)) / size
