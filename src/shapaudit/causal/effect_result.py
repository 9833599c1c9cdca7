"""A causal effect, with its interval, overlap and sensitivity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.arrays import Ints
from shapaudit.causal import estimators
from shapaudit.causal.adjustment import Adjustment
from shapaudit.causal.curves import UNITS, WEAK_OVERLAP
from shapaudit.causal.estimators import MOST_UNMATCHED, Estimate
from shapaudit.causal.nuisance import Nuisance
from shapaudit.causal.question import Question, coded
from shapaudit.causal.sensitivity import Sensitivity, robustness, robustness_sentence, strength
from shapaudit.data.bins import bands
from shapaudit.data.frames import require_columns
from shapaudit.errors import InputError
from shapaudit.inference.constants import WEAK_INSTRUMENT
from shapaudit.inference.intervals import Inference, critical_value
from shapaudit.plots.causal import plot_effect
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Estimator = Callable[[Question, Nuisance], Estimate]

_MEANINGS: dict[Estimator, str] = {
    estimators.partially_linear: "with the controls held fixed",
    estimators.doubly_robust: "averaged over all rows",
    estimators.instrumental: "where the instrument moves it",
    estimators.local_effect: "among those whom the instrument moves",
}
_BENCHMARKS = 10


@dataclass(frozen=True, eq=False, repr=False)
class CausalEffect(Result):
    """An effect with its interval, overlap and robustness value."""

    question: Question
    estimator: Estimator
    folds: tuple[Ints, ...]
    found: tuple[Estimate, ...]
    """One per split into folds."""
    level: float

    def _median(self, value: Callable[[Estimate], float]) -> float:
        return float(np.median([value(split) for split in self.found]))

    @property
    def estimate(self) -> float:
        return self._median(lambda split: split.effect.estimate[0])

    @property
    def se(self) -> float:
        # As in DoubleML, repeated splits give the median upper end of their 95% intervals.
        upper = self._median(lambda split: split.effect.estimate[0] + 1.96 * split.effect.se[0])
        return (upper - self.estimate) / 1.96

    @property
    def _inference(self) -> Inference:
        dof = self.found[0].effect.dof
        return Inference(np.array([self.estimate]), np.array([self.se**2]), self.level, dof)

    @property
    def lower(self) -> float:
        if self.weak_instrument:
            return self._median(lambda split: _anderson_rubin(split, self.level)[0])
        return float(self._inference.lower[0])

    @property
    def upper(self) -> float:
        if self.weak_instrument:
            return self._median(lambda split: _anderson_rubin(split, self.level)[1])
        return float(self._inference.upper[0])

    @property
    def p_value(self) -> float:
        if self.weak_instrument:
            return self._median(lambda split: _stages(split).p_value[0])
        return float(self._inference.p_value[0])

    @property
    def scale(self) -> str:
        """The unit of the estimate: a difference, a log ratio or a log odds ratio."""
        return UNITS[self.question.family.link.name]

    @property
    def adjustment(self) -> Adjustment:
        """Why each column is or is not a control."""
        return self.question.adjustment

    @property
    def controls(self) -> tuple[str, ...]:
        return self.adjustment.controls

    @property
    def overlap(self) -> float:
        """The share of the treatment's (or instrument's) variance that the controls leave."""
        return self._median(lambda split: split.overlap)

    @property
    def unmatched(self) -> float:
        """The share of rows whose chance of being in one of two arms is next to nothing."""
        return self._median(lambda split: split.unmatched)

    @property
    def weak_overlap(self) -> bool:
        return self.overlap < WEAK_OVERLAP or self.unmatched > MOST_UNMATCHED

    @property
    def instrument_strength(self) -> float | None:
        """The first-stage F statistic, if there is an instrument."""
        if self.question.instrument is None:
            return None
        return self._median(lambda split: _stages(split).z[1] ** 2)

    @property
    def weak_instrument(self) -> bool:
        """If true, the interval is Anderson and Rubin's, and may be unbounded."""
        return self.instrument_strength is not None and self.instrument_strength < WEAK_INSTRUMENT

    @property
    def _bias_scale(self) -> float:
        return self._median(lambda split: np.sqrt(split.noise * split.reach))

    @property
    def robustness_value(self) -> float:
        """The share of what is left of treatment and outcome that could explain the effect away."""
        return robustness(self.estimate, self._bias_scale)

    def sensitivity(
        self,
        *,
        outcome_share: float = 0.03,
        treatment_share: float = 0.03,
        benchmarks: Sequence[str] | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> Sensitivity:
        """Bound the effect under a hidden confounder.

        Parameters
        ----------
        outcome_share, treatment_share : float, default=0.03
            The shares of the remaining variance of each that a supposed confounder explains.
        benchmarks : list of str, optional
            Controls as strong as which further confounders are supposed. Each costs one refit.
            By default, up to ten of those most related to both treatment and outcome.
        """
        if not (0 <= outcome_share <= 1 and 0 <= treatment_share < 1):
            raise InputError("The shares must be from 0 to below 1, such as 0.03 for 3%.")
        names = self._strongest_controls() if benchmarks is None else benchmarks
        names = [names] if isinstance(names, str) else names
        require_columns(self.controls, names, "Among the controls, benchmark")
        confounders = {"as stated": (outcome_share, treatment_share)}
        with running(n_jobs, progress):
            for name in names:
                shorter = self.question.without(name)
                refit = self.estimator(shorter, shorter.nuisance(self.folds[0]))
                confounders[f"as strong as {name}"] = strength(self.found[0], refit)
        return Sensitivity(self._inference, self._bias_scale, confounders).stating(self.positive)

    def _strongest_controls(self) -> list[str]:
        sample, mass = self.question.sample, self.question.sample.mass
        both = (sample.response, coded(self.question.treatment, "Treatment")[0])

        def explained(name: str) -> float:
            cut = bands(sample.table[name], mass)
            sizes = np.maximum(cut.totals(mass), 1e-300)
            totals = [cut.totals(mass * (v - np.average(v, weights=mass))) for v in both]
            return float(np.prod([np.sum(total**2 / sizes) for total in totals]))

        return sorted(self.controls, key=explained, reverse=True)[:_BENCHMARKS]

    @property
    def title(self) -> str:
        treatment = self.question.treatment
        change = coded(treatment, "Treatment")[1] or "per unit"
        return (
            f"Effect of {treatment.name} ({change}) on {self.question.sample.outcome}, as a "
            f"{self.scale}, {_MEANINGS[self.estimator]}"
        )

    @property
    def about(self) -> About:
        return "world"

    @property
    def varies(self) -> str:
        words = robustness_sentence(self.overlap, self.weak_overlap, self.robustness_value)
        assumed = "no hidden confounder"
        if self.unmatched > MOST_UNMATCHED:
            words += f" {self.unmatched:.0%} of rows have next to no counterpart in the other arm."
        if self.instrument_strength is not None:
            assumed = "that the instrument reaches the outcome only through the treatment"
            words = words.replace("treatment", "instrument")
            words += f" The first-stage F is {self.instrument_strength:,.1f}"
            words += ": the instrument is WEAK." if self.weak_instrument else "."
        return (
            f"The interval allows for the sampling of rows and for the fits, and assumes "
            f"{assumed}. {words}"
        )

    def table(self) -> pd.DataFrame:
        """Return one row: the effect, its interval, its overlap and its robustness value."""
        row = {"treatment": self.question.treatment.name, "outcome": self.question.sample.target}
        names = ("scale", "estimate", "se", "lower", "upper", "p_value", "overlap", "weak_overlap")
        return pd.DataFrame([row | {n: getattr(self, n) for n in (*names, "robustness_value")}])

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the effect and its interval."""
        return plot_effect(self.table(), ax)


def _stages(split: Estimate) -> Inference:
    assert split.stages is not None
    return split.stages


def _anderson_rubin(split: Estimate, level: float) -> tuple[float, float]:
    """Return the range of effects that, taken out of the outcome, leave the instrument no say."""
    stages = _stages(split)
    form = (
        np.outer(stages.estimate, stages.estimate)
        - critical_value(level, stages.dof) ** 2 * stages.covariance
    )
    if form[1, 1] <= 0:
        return -np.inf, np.inf
    half = np.sqrt(max(form[0, 1] ** 2 - form[0, 0] * form[1, 1], 0))
    return (form[0, 1] - half) / form[1, 1], (form[0, 1] + half) / form[1, 1]
