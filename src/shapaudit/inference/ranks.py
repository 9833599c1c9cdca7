"""Which orderings of jointly normal estimates hold, all at once."""

import numpy as np

from shapaudit.arrays import Bools, Floats
from shapaudit.inference.intervals import critical_value, tail

_DRAWS = 4_000
_MOST_SIMULATED = 200


def difference_errors(covariance: Floats) -> Floats:
    """Return the standard error of the difference between each two estimates."""
    variance = np.diag(covariance)
    return np.sqrt(np.maximum(np.add.outer(variance, variance) - 2 * covariance, 0))


def confirmed_orderings(
    least: Floats, most: Floats, covariance: Floats, level: float, dof: float = np.inf
) -> Bools:
    """Return a matrix that is true at [a, b] if a is shown to be above b.

    With probability `level` every entry that is true is right. `least` and `most` are the
    estimates moved by the most that bias could have added and taken away.
    """
    errors = difference_errors(covariance)
    each = 1 - 2 * tail(_critical_value(covariance, errors, level))
    return np.subtract.outer(least, most) > critical_value(each, dof) * errors


def _critical_value(covariance: Floats, errors: Floats, level: float) -> float:
    """Return the `level` quantile of the largest standardised error among all differences."""
    count = len(covariance)
    bonferroni = critical_value(1 - (1 - level) / max(count * (count - 1) // 2, 1))
    if count > _MOST_SIMULATED or (1 - level) * _DRAWS < 20:
        return bonferroni
    # The draws only evaluate an integral, so their seed is fixed. Estimates can differ in size by
    # many orders of magnitude, hence the correlations.
    se = np.sqrt(np.diag(covariance))
    scale = np.where(se > 0, se, 1.0)
    draws = np.random.default_rng(0).multivariate_normal(
        np.zeros(count), covariance / np.outer(scale, scale), _DRAWS, check_valid="ignore"
    )
    draws *= se
    precision = np.where(errors > 0, errors, np.inf) ** -1
    largest = np.zeros(_DRAWS)
    for a in range(1, count):
        gaps = np.abs(draws[:, :a] - draws[:, [a]]) * precision[a, :a]
        largest = np.maximum(largest, gaps.max(axis=1))
    return float(np.clip(np.quantile(largest, level), critical_value(level), bonferroni))
