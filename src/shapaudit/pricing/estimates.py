"""Means and functions of them, each carried with the per-row scores that give its interval."""

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.inference.intervals import infer

Estimate = tuple[float, Floats]
"""A number, and per-row scores whose sum is its error to first order."""


def mean_of(values: Floats, share: Floats) -> Estimate:
    """Estimate a mean under weights that sum to 1."""
    mean = float(share @ values)
    return mean, share * (values - mean)


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Divide one estimate by another."""
    value = top[0] / bottom[0]
    return value, (top[1] - value * bottom[1]) / bottom[0]


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Subtract the second estimate from the first."""
    return first[0] - second[0], first[1] - second[1]


def interval(estimate: Estimate, groups: Ints | None, level: float) -> dict[str, float]:
    """Return the estimate and its bounds, as part of a table's row."""
    found = infer(np.array([estimate[0]]), estimate[1], groups=groups, level=level)
    return {"estimate": estimate[0], "lower": found.lower[0], "upper": found.upper[0]}
