"""From estimates and their covariance to intervals and tests."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from shapaudit.arrays import Floats, ratio
from shapaudit.errors import InputError

Dof: TypeAlias = Floats | float
"""The degrees of freedom of a variance estimate. They are infinite for independent rows."""


def critical_value(level: float, dof: Dof = np.inf) -> Any:
    """Return the multiple of a standard error that covers with probability `level`."""
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a coverage between 0 and 1, such as 0.95.")
    return special.stdtrit(dof, (1 + level) / 2)


def tail(z: Floats | float, dof: Dof = np.inf) -> Any:
    """Return the one-sided p-value of an estimate that is `z` standard errors above zero."""
    return special.stdtr(dof, -z)


def chi_square_tail(statistic: Floats | float, df: Floats | float, dof: float = np.inf) -> Any:
    """Return the p-value of a sum of `df` squared standard errors."""
    if np.isinf(dof):
        return special.chdtrc(df, statistic)
    return special.fdtrc(df, dof, statistic / df)


@dataclass(frozen=True, eq=False)
class Inference:
    """Jointly normal estimates, with an estimate of their covariance."""

    estimate: Floats
    covariance: Floats
    """A matrix or, in the shape of `estimate`, the variances alone."""
    level: float = 0.95
    dof: Dof = np.inf

    @property
    def variance(self) -> Floats:
        alone = np.ndim(self.covariance) == np.ndim(self.estimate)
        return np.maximum(self.covariance if alone else self.covariance.diagonal(), 0)

    @property
    def se(self) -> Floats:
        return np.sqrt(self.variance)

    @property
    def margin(self) -> Floats:
        """Half the width of each interval."""
        return critical_value(self.level, self.dof) * self.se

    @property
    def lower(self) -> Floats:
        return self.estimate - self.margin

    @property
    def upper(self) -> Floats:
        return self.estimate + self.margin

    @property
    def z(self) -> Floats:
        """Estimates in standard errors; 0 where both are 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.estimate == 0, 0.0, self.estimate / self.se)

    @property
    def p_value(self) -> Floats:
        """Two-sided p-values against zero."""
        return 2 * tail(np.abs(self.z), self.dof)

    @property
    def p_positive(self) -> Floats:
        """One-sided p-values against zero or less."""
        return np.where(self.estimate == 0, 1.0, tail(self.z, self.dof))

    def combine(self, matrix: Floats) -> "Inference":
        """Return the inference for `matrix @ estimate`."""
        dof = self.dof
        if np.ndim(dof):
            dof = _mixed_dof(matrix**2 @ self.variance, matrix**2 @ (self.variance / dof))
        covariance = matrix @ self.covariance @ matrix.T
        return Inference(matrix @ self.estimate, covariance, self.level, dof)

    def centred(self, weight: Floats) -> "Inference":
        """Subtract from each estimate their weighted mean: with one weight, a base level."""
        share, dof = weight / weight.sum(), self.dof
        shared = self.covariance @ share
        if np.ndim(dof):
            parts = (self.variance, self.variance / dof)
            dof = _mixed_dof(*(v * (1 - 2 * share) + share**2 @ v for v in parts))
        covariance = self.covariance - shared - shared[:, None] + share @ shared
        return Inference(self.estimate - share @ self.estimate, covariance, self.level, dof)

    def plus(self, covariance: Floats) -> "Inference":
        """Add an independent source of error."""
        return replace(self, covariance=self.covariance + covariance)


def _mixed_dof(variance: Floats, over_dof: Floats) -> Floats:
    """Average degrees of freedom by variance. They do not add, as the parts share clusters."""
    return np.where(over_dof > 0, ratio(variance, over_dof), np.inf)


def adjust(p_values: Floats, method: str = "holm") -> Floats:
    """Adjust for testing many at once: "holm", "bonferroni" or "bh" (Benjamini-Hochberg)."""
    count = len(p_values)
    order = np.argsort(p_values, kind="stable")
    ranked = p_values[order]
    if method == "bonferroni":
        adjusted = ranked * count
    elif method == "holm":
        adjusted = np.maximum.accumulate(ranked * np.arange(count, 0, -1))
    elif method == "bh":
        adjusted = np.fmin.accumulate((ranked * count / np.arange(1, count + 1))[::-1])[::-1]
    else:
        raise InputError(f"Unknown adjustment {method!r}. Choose from holm, bonferroni and bh.")
    return np.minimum(adjusted, 1.0)[np.argsort(order)]
