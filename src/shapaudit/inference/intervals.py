"""The inference core: per-row scores in, intervals and tests out."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from shapaudit.arrays import Floats, Ints
from shapaudit.errors import InputError

_FEW_CLUSTERS = 50


def critical_value(level: float) -> float:
    """Return the normal quantile of a two-sided interval that covers with probability `level`."""
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a coverage between 0 and 1, such as 0.95.")
    return float(special.ndtri((1 + level) / 2))


@dataclass(frozen=True, eq=False)
class Inference:
    """Jointly normal estimates."""

    estimate: Floats
    covariance: Floats
    level: float = 0.95

    @property
    def se(self) -> Floats:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    @property
    def lower(self) -> Floats:
        return self.estimate - critical_value(self.level) * self.se

    @property
    def upper(self) -> Floats:
        return self.estimate + critical_value(self.level) * self.se

    @property
    def z(self) -> Floats:
        """Estimates in standard errors; 0 where both are 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.estimate == 0, 0.0, self.estimate / self.se)

    @property
    def p_value(self) -> Floats:
        """Two-sided p-values against zero."""
        return 2 * special.ndtr(-np.abs(self.z))

    def combine(self, matrix: Floats) -> "Inference":
        """Return the inference for `matrix @ estimate`."""
        return Inference(matrix @ self.estimate, matrix @ self.covariance @ matrix.T, self.level)


def widening(groups: Ints | None) -> float:
    """Return the factor on a standard error that makes a normal 95% interval as wide as Student's.

    Few clusters understate a variance and estimate it poorly.
    """
    count = 0 if groups is None else np.count_nonzero(np.bincount(groups))
    if not 1 < count < _FEW_CLUSTERS:
        return 1.0
    student = special.stdtrit(count - 1, 0.975)
    return float(np.sqrt(count / (count - 1)) * student / critical_value(0.95))


def cluster_adder(groups: Ints, weights: Floats | float = 1.0) -> sparse.csr_array:
    """Return the (clusters, rows) matrix that adds up each cluster's rows, times their weights."""
    rows = len(groups)
    return sparse.csr_array((np.full(rows, weights), (groups, np.arange(rows))))


def cluster_totals(scores: Floats, groups: Ints | None) -> Floats:
    """Add up the rows of `scores` within each cluster. Without clusters, each row is one.

    The totals' squares estimate a variance, widened if the clusters are few.
    """
    return scores if groups is None else cluster_adder(groups, widening(groups)) @ scores


def infer(
    estimate: Floats, scores: Floats, *, groups: Ints | None = None, level: float = 0.95
) -> Inference:
    """Infer from (rows, estimates) `scores` whose sum is, to first order, the estimates' error."""
    critical_value(level)
    totals = cluster_totals(scores.reshape(len(scores), -1), groups)
    return Inference(np.atleast_1d(estimate), totals.T @ totals, level)


def infer_mean(
    values: Floats, mass: Floats, *, groups: Ints | None = None, level: float = 0.95
) -> Inference:
    """Infer the weighted mean of each column of `values`."""
    share = mass / mass.sum()
    values = values.reshape(len(values), -1)
    mean = share @ values
    return infer(mean, (values - mean) * share[:, None], groups=groups, level=level)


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
