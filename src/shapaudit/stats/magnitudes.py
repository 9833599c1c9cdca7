"""Inference for quantities that cannot be negative, such as a mean square."""

import numpy as np
from scipy import special

from shapaudit.arrays import Floats
from shapaudit.inference.intervals import critical_value


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, giving 0 wherever `bottom` is not above zero."""
    return top / np.where(bottom > 0, bottom, np.inf)


def score_interval(
    estimate: Floats, floor: Floats | float, slope: Floats, level: float
) -> tuple[Floats, Floats]:
    """Return the thetas within reach of `estimate`, if its variance is floor + slope * theta.

    Unlike a Wald interval, this stays right near zero, where the variance changes fastest.
    """
    z2 = critical_value(level) ** 2
    middle = estimate + z2 * slope / 2
    half = np.sqrt(np.maximum(middle**2 - estimate**2 + z2 * floor, 0))
    # An estimate far below zero is bad luck, and no evidence that theta is smaller still.
    return np.maximum(middle - half, 0), np.maximum(middle + half, np.sqrt(z2 * floor))


def fold_over(values: Floats, sd: Floats) -> Floats:
    """Return what normal noise of size `sd` adds to the mean of each absolute value."""
    t = ratio(np.abs(values), sd)
    return 2 * sd * (np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi) - t * special.ndtr(-t))
