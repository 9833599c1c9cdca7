"""What the true curves of a simulator and the estimated ones of data have in common."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.frames import require_columns
from shapaudit.errors import InputError
from shapaudit.inference.estimates import UNBOUNDED
from shapaudit.inference.intervals import Inference
from shapaudit.plots.causal import draw_curve, plot_curve
from shapaudit.regression.families import FAMILIES, Family
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCALES = {FAMILIES[name].link.name: FAMILIES[name] for name in ("gaussian", "binomial", "poisson")}
"""For each link, the family whose variance is the slope of the mean on that link."""
UNITS = {"identity": "difference", "log": "log ratio", "logit": "log odds ratio"}

WEAK_OVERLAP = 0.05
"""Overlap is weak if the controls leave less than this share of the treatment's variance."""
HARDLY_ANY_OVERLAP = 0.02
"""Below this share, what is left may be no more than the learner's error."""


def as_scale(scale: str | None, family: Family) -> str:
    """Check the name of a scale. By default it is the family's link."""
    if scale is not None and scale not in SCALES:
        raise InputError(f"Unknown scale {scale!r}. Choose from {', '.join(SCALES)}.")
    return scale or family.link.name


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean outcome, on some scale, with one feature fixed at each of `values`."""

    values: pd.Index
    weight: Floats
    """The share of rows that each value stands for."""
    effect: Inference
    """Centred like SHAP values: their mean over the rows is zero."""
    ends: tuple[int, int]
    """The positions of the 5th and 95th percentiles, or of the two commonest labels."""
    bounds: tuple[float, float] = UNBOUNDED
    """The range of the effect, beyond which a mean outcome would be impossible."""

    @classmethod
    def from_means(
        cls,
        values: pd.Index,
        weight: Floats,
        ends: tuple[int, int],
        means: Inference,
        scale: str,
        outcome: Family,
    ) -> "Curve":
        family = SCALES[scale]
        if (family.inside(means.estimate) != means.estimate).any():
            raise InputError(
                f"The mean outcome ranges from {means.estimate.min():.3g} to "
                f"{means.estimate.max():.3g}, which has no value on the {scale} scale. "
                "Use scale='identity'."
            )
        slope = family.variance(means.estimate)
        covariance = means.covariance / np.outer(slope, slope)
        linked = replace(means, estimate=family.to_link(means.estimate), covariance=covariance)
        low, high = 0.0, 1.0 if outcome.name == "binomial" else np.inf
        if scale != "identity" or outcome.name == "gaussian":
            low, high = UNBOUNDED
        centre = float(weight @ linked.estimate)
        return cls(values, weight, linked.centred(weight), ends, (low - centre, high - centre))

    @property
    def has_trend(self) -> bool:
        """Whether a straight line through the curve of a number clearly rises or falls."""
        if self.values.dtype.kind not in "iuf":
            return False
        values = self.values.to_numpy(np.float64)
        trend = self.effect.combine((self.weight * (values - self.weight @ values))[None])
        return bool(trend.p_value[0] < 1 - trend.level)

    def difference(self, low: int, high: int) -> Floats:
        """Return the row that turns the curve into the change between two positions."""
        row = np.zeros((1, len(self.values)))
        row[0, high] += 1
        row[0, low] -= 1
        return row


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Result):
    """How the mean outcome responds when a feature is set, for one or more features."""

    curves: dict[str, Curve]
    outcome: str
    scale: str

    @property
    def about(self) -> About:
        return "world"

    @property
    def label(self) -> str:
        """What to call the curve in a legend."""
        return "Causal effect"

    def table(self) -> pd.DataFrame:
        """Return feature, value, effect, lower, upper and weight."""
        return pd.concat(map(self._table, self.curves), ignore_index=True)

    def _table(self, feature: str) -> pd.DataFrame:
        curve = self.curves[feature]
        lower, upper = np.clip([curve.effect.lower, curve.effect.upper], *curve.bounds)
        bounds = {"lower": lower, "upper": upper, "weight": curve.weight}
        return pd.DataFrame(
            {"feature": feature, "value": curve.values, "effect": curve.effect.estimate} | bounds
        )

    def contrasts(self) -> pd.DataFrame:
        """Return the effect of moving each feature from its 5th to its 95th percentile.

        For labels, the move is between the two commonest. The columns are feature, low, high,
        effect, lower and upper.
        """
        rows = []
        for feature, curve in self.curves.items():
            found = curve.effect.combine(curve.difference(*curve.ends))
            low, high = curve.values[list(curve.ends)]
            rows.append((feature, low, high, found.estimate[0], found.lower[0], found.upper[0]))
        return pd.DataFrame(rows, columns=["feature", "low", "high", "effect", "lower", "upper"])

    def overlay(self, ax: "Axes", feature: str) -> None:
        """Draw a feature's curve, if there is one, over its SHAP scatter."""
        if feature in self.curves:
            draw_curve(ax, self._table(feature), self.label)

    @with_notes
    def plot(self, ax: "Axes | None" = None, feature: str | None = None) -> "Axes":
        """Draw one feature's curve. By default, the one whose effect spans the most."""
        if feature is None:
            feature = max(self.curves, key=lambda name: np.ptp(self.curves[name].effect.estimate))
        require_columns(self.curves, [feature], "Feature")
        unit = f"Effect on {self.outcome} ({UNITS[self.scale]})"
        return plot_curve(self._table(feature), self.label, unit, ax)
