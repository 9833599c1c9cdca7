"""Actual against expected, band by band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from shapaudit.arrays import Floats
from shapaudit.data.bins import Bands
from shapaudit.data.sample import Sample
from shapaudit.inference.intervals import Inference, critical_value
from shapaudit.inference.means import band_means
from shapaudit.regression.families import Family


@dataclass(frozen=True, eq=False)
class Experience:
    """Outcomes beside a model's predicted means."""

    sample: Sample
    mean: Floats
    family: Family

    @cached_property
    def positive(self) -> bool:
        """Whether ratios mean anything: the outcome is never negative, but for the odd refund."""
        return self.family.name != "gaussian" or bool(self.sample.response.min() >= 0)

    @cached_property
    def _residual(self) -> Floats:
        return self.sample.mass * (self.sample.response - self.mean)

    @cached_property
    def _assumed_variance(self) -> Floats:
        """Each residual's variance under the family, scaled to the residuals as a whole."""
        variance = self.sample.mass * self.sample.weights
        variance = variance * self.family.variance(self.family.inside(self.mean))
        return variance * (self._residual @ self._residual / variance.sum())

    def excess(self, bands: Bands, level: float) -> Inference:
        """Infer each band's mean outcome less its mean prediction, given its rows' features."""
        sample = self.sample
        floor = bands.totals(self._assumed_variance) / bands.totals(sample.mass) ** 2
        residual = sample.response - self.mean
        return band_means(residual, bands, sample.mass, sample.groups, level, floor)

    def table(self, bands: Bands, level: float) -> pd.DataFrame:
        """Return mean outcome, mean prediction and their ratio for each band, with intervals."""
        mass = self.sample.mass
        weight = bands.totals(mass)
        actual = bands.totals(mass * self.sample.response) / weight
        expected = bands.totals(mass * self.mean) / weight
        rows = bands.totals(np.sign(mass))
        lower, upper = self._bounds(actual, expected, self.excess(bands, level))
        per = np.where((expected > 0) & self.positive, expected, np.nan)
        return pd.DataFrame(
            {
                "level": bands.labels,
                "exposure": weight,
                "rows": rows.astype(np.int64),
                "expected": expected,
                "actual": actual,
                "actual_lower": lower,
                "actual_upper": upper,
                "ratio": actual / per,
                "lower": lower / per,
                "upper": upper / per,
            }
        )

    def _bounds(self, actual: Floats, expected: Floats, excess: Inference) -> tuple[Floats, Floats]:
        """Return exact intervals for the count of events that has the same relative variance.

        They keep their width when a band has no claims.
        """
        if self.family.name == "gaussian":
            return actual - excess.margin, actual + excess.margin
        level, variance = excess.level, (excess.margin / critical_value(excess.level)) ** 2
        tails, extra = np.array([[1 - level], [1 + level]]) / 2, np.array([[1e-9], [1.0]])
        expected, variance = self.family.inside(expected), np.maximum(variance, 1e-100)
        if self.family.name == "binomial":
            size = np.maximum(actual * (1 - actual), expected * (1 - expected)) / variance
            lower, upper = special.betaincinv(
                size * actual + extra, size * (1 - actual) + extra[::-1], tails
            )
        else:
            size, refund = np.maximum(actual, expected) / variance, np.minimum(actual, 0)
            lower, upper = (
                special.gammaincinv(size * (actual - refund) + extra, tails) / size + refund
            )
        return np.minimum(lower, actual), np.maximum(upper, actual)
