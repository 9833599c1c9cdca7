"""How strong a hidden confounder would have to be.

The bounds are those of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022). A confounder that
explains a share `a` of the outcome's remaining variance and a share `b` of the treatment's moves
the estimate by at most `sqrt(a b / (1 - b))` times a scale that the data give.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.causal.estimators import Estimate
from shapaudit.inference.intervals import Inference
from shapaudit.plots.causal import plot_sensitivity
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def robustness(effect: float, scale: float) -> float:
    """Return the share of both remaining variances at which a confounder could cancel `effect`."""
    if effect == 0:
        return 0.0
    return float(2 / (1 + np.sqrt(1 + 4 * (scale / effect) ** 2)))


def robustness_sentence(overlap: float, weak: bool, value: float) -> str:
    """Put overlap and the robustness value in words."""
    return (
        f"{'Overlap is WEAK: the' if weak else 'The'} controls leave {overlap:.1%} of the "
        f"treatment's variance. A hidden confounder would have to explain {value:.1%} of what is "
        "left of both treatment and outcome to bring the effect to zero."
    )


def strength(full: Estimate, without: Estimate) -> tuple[float, float]:
    """Return the shares of outcome and treatment left that another such control would explain."""
    growth = full.reach * full.information / (without.reach * without.information)
    outcome, treatment = np.clip([(without.loss - full.loss) / full.noise, growth - 1], 0, 1)
    return float(outcome), float(treatment)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """Bounds on an effect under hidden confounders of stated strengths."""

    effect: Inference
    scale: float
    confounders: Mapping[str, tuple[float, float]]
    """For each, the shares of the outcome's and the treatment's remaining variance it explains."""

    @property
    def robustness_value(self) -> float:
        """The share of both that a confounder must explain to bring the estimate to zero."""
        return robustness(self.effect.estimate[0], self.scale)

    @property
    def robustness_value_interval(self) -> float:
        """The share of both that a confounder must explain to bring the interval to zero."""
        return robustness(max(self.effect.lower[0], -self.effect.upper[0], 0), self.scale)

    @property
    def title(self) -> str:
        return (
            f"Sensitivity to a hidden confounder: robustness value {self.robustness_value:.1%}, "
            f"and {self.robustness_value_interval:.1%} for the interval"
        )

    @property
    def about(self) -> About:
        return "world"

    @property
    def varies(self) -> str:
        return "The bounds allow for the confounder; lower and upper add the sampling of rows."

    def table(self) -> pd.DataFrame:
        """Return one row per confounder, with its strength and the bounds that it allows."""
        outcome, treatment = np.array(list(self.confounders.values())).T
        with np.errstate(divide="ignore", invalid="ignore"):
            squared = np.where(outcome == 0, 0, outcome * treatment / (1 - treatment))
        bias, effect = self.scale * np.sqrt(squared), self.effect
        return pd.DataFrame(
            {
                "confounder": list(self.confounders),
                "outcome_share": outcome,
                "treatment_share": treatment,
                "bound_lower": effect.estimate - bias,
                "bound_upper": effect.estimate + bias,
                "lower": effect.lower - bias,
                "upper": effect.upper + bias,
            }
        )

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the bounds under each confounder."""
        return plot_sensitivity(self.table(), self.effect.estimate[0], ax)
