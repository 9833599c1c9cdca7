"""Inference for sums of squares and of absolute values, which stays valid at and near zero."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy import special

from shapaudit.arrays import Floats, ratio
from shapaudit.inference.intervals import Dof, Inference, chi_square_tail, critical_value


@dataclass(frozen=True)
class Squares:
    """A sum of squares of normal estimates with covariance V, as a scaled chi-square."""

    total: float = 0.0
    chance: float = 0.0
    """The trace of V."""
    spread: float = 0.0
    """The trace of V V."""
    along: float = 0.0
    """The estimates' quadratic form in V."""
    dof: float = np.inf

    @classmethod
    def of(cls, found: Inference) -> "Squares":
        estimates, covariance = np.atleast_1d(found.estimate), np.atleast_2d(found.covariance)
        along = estimates @ covariance @ estimates
        sums = (estimates @ estimates, covariance.trace(), (covariance**2).sum(), along, found.dof)
        return cls(*map(float, sums))

    def __add__(self, other: "Squares") -> "Squares":
        sums = np.add(astuple(self), astuple(other))[:-1].tolist()
        return replace(Squares(*sums), dof=min(self.dof, other.dof))

    @property
    def p_value(self) -> float:
        if self.spread <= 0:
            return 1.0
        scale = self.spread / self.chance
        return float(chi_square_tail(self.total / scale, self.chance / scale, self.dof))

    def root(self, level: float, sampling: float) -> tuple[float, float, float]:
        """Return the root of the true sum, and its bounds by inverting a noncentral chi-square.

        `sampling` is the variance that the sum would have even if the estimates had none.
        """
        estimate = max(self.total - self.chance, 0.0)
        if self.spread <= 0:
            return estimate**0.5, estimate**0.5, estimate**0.5
        # A sum that fell below its mean by luck must not shrink the upper bound to nothing.
        total = max(self.total, self.chance)
        scale = max(self.spread / self.chance, (self.along + sampling / 4) / total, total / 1e6)
        shape = (total / scale, self.chance / scale)
        lower, upper = (
            special.chndtrinc(*shape, share) if special.chndtr(*shape, 0) > share else 0.0
            for share in special.ndtr(np.array([1, -1]) * critical_value(level, self.dof))
        )
        return (
            estimate**0.5,
            min(scale * lower, estimate) ** 0.5,
            max(scale * upper, estimate) ** 0.5,
        )


def score_interval(
    estimate: Floats, floor: Floats | float, slope: Floats, level: float, dof: Dof = np.inf
) -> tuple[Floats, Floats]:
    """Return the thetas within reach of `estimate`, if its variance is floor + slope * theta.

    Unlike a Wald interval, this stays right near zero, where the variance changes fastest.
    """
    z2 = critical_value(level, dof) ** 2
    middle = estimate + z2 * slope / 2
    half = np.sqrt(np.maximum(middle**2 - estimate**2 + z2 * floor, 0))
    # An estimate far below zero is bad luck, and no evidence that theta is smaller still.
    return np.maximum(middle - half, 0), np.maximum(middle + half, np.sqrt(z2 * floor))


def folding_bias(values: Floats, sd: Floats) -> Floats:
    """Return what normal noise of size `sd` adds to the mean of each absolute value."""
    t = ratio(np.abs(values), sd)
    return 2 * sd * (np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi) - t * special.ndtr(-t))
