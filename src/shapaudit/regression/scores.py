"""Regressing an out-of-fold score on some terms, after others have taken all they can.

That is one Newton step of the likelihood from a fit that never saw these rows. The fit's errors
reach the step only through what the other terms leave over.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.inference.constants import LEAST_ROWS_LEFT, LEAST_SHARE_LEFT
from shapaudit.inference.covariance import ScoreSums, score_sums
from shapaudit.inference.intervals import Inference
from shapaudit.regression.design import Design
from shapaudit.regression.solver import Likelihood, solve
from shapaudit.runtime.threads import cached


@dataclass(frozen=True, eq=False)
class Residuals:
    """A likelihood's scores and information, in units that make the information add up to 1."""

    scores: Floats
    weights: Floats
    groups: Ints | None

    @classmethod
    def of(cls, fit: Likelihood, counted: Bools | bool = True) -> "Residuals":
        weights = counted * fit.weights
        total = weights.sum() or 1.0
        return cls(counted * fit.scores / total, weights / total, fit.sample.groups)

    @cached
    def noise(self) -> float:
        """The variance that the family implies for the slope on a column of unit variance."""
        return float(self.scores @ self.scores)

    def along(self, direction: Floats, estimate: float) -> Inference:
        """Infer an `estimate` whose error is `direction @ scores`."""
        sums = score_sums(direction * self.scores, self.groups, self.weights)
        return sums.inference(estimate, 0.95, self.noise * (self.weights @ direction**2))


@dataclass(frozen=True, eq=False)
class ScoreRegression:
    """The sums for regressing residuals on any of a design's columns."""

    design: Design
    residuals: Residuals
    ridge: Floats | float = 0.0

    @cached
    def gram(self) -> Floats:
        gram = self.design.gram(self.residuals.weights)
        gram[np.diag_indices_from(gram)] += self.ridge
        return gram

    @cached
    def sums(self) -> ScoreSums:
        """From out-of-fold residuals. The regression's own would be too small, above all with
        clusters, where it can fit much of each cluster's noise."""
        found = self.residuals
        return self.design.score_sums(found.scores, found.groups, found.weights)

    def cleared(self, own: Ints, inverse: Floats | None = None) -> Floats:
        """Return, as combinations of all columns, what the others leave of each of `own`.

        `inverse` may give that of the others' Gram matrix, with zeros for `own`.
        """
        if inverse is None:
            rest = np.setdiff1d(np.arange(self.design.width), own)
            found = np.zeros((self.design.width, len(own)))
            found[rest] = -solve(self.gram[np.ix_(rest, rest)], self.gram[np.ix_(rest, own)])
        else:
            found = -inverse @ self.gram[:, own]
        found[own, np.arange(len(own))] = 1
        return found

    def contrasts(self, own: Ints) -> Floats:
        """Return orthonormal combinations that span what the other columns cannot copy of `own`."""
        cleared, rows = self.cleared(own), int(np.count_nonzero(self.residuals.weights)) or 1
        least = LEAST_SHARE_LEFT * self.gram[np.ix_(own, own)] + LEAST_ROWS_LEFT / rows * np.eye(
            len(own)
        )
        left, axes = linalg.eigh(cleared.T @ self.gram @ cleared, least)
        return cleared @ (axes[:, left > 1] / np.sqrt(left[left > 1]))

    def step(self, contrasts: Floats, totals: Floats) -> Inference:
        """Infer the coefficients of `contrasts`, given the design's `totals` of a score."""
        return self.sums.through(contrasts.T).inference(contrasts.T @ totals, 0.95)
