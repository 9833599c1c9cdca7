"""Means and functions of them, each carried with the per-row scores that give its interval."""

import numpy as np

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.inference.covariance import score_sums

Estimate = tuple[float, Floats]
"""A number, and per-row scores whose sum is its error to first order."""

UNBOUNDED = (-np.inf, np.inf)


def mean_of(values: Floats, share: Floats) -> Estimate:
    """Estimate a mean under weights that sum to 1."""
    mean = float(share @ values)
    return mean, share * (values - mean)


def quotient(top: Estimate, bottom: Estimate) -> Estimate:
    """Divide one estimate by another."""
    value = top[0] / bottom[0]
    return value, (top[1] - value * bottom[1]) / bottom[0]


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Subtract the second estimate from the first."""
    return first[0] - second[0], first[1] - second[1]


def interval(
    estimate: Estimate, sample: Sample, level: float, within: tuple[float, float] = UNBOUNDED
) -> dict[str, float]:
    """Return the estimate and its bounds, kept `within` its range, as part of a table's row."""
    found = score_sums(estimate[1], sample.groups, sample.mass).inference(estimate[0], level)
    values = np.clip([found.estimate, found.lower, found.upper], *within)
    return dict(zip(("estimate", "lower", "upper"), values.tolist(), strict=True))
