"""Dose-response curves estimated from data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.causal.adjustment import Adjustment
from shapaudit.causal.curves import (
    HARDLY_ANY_OVERLAP,
    SCALES,
    WEAK_OVERLAP,
    Curve,
    Curves,
    as_scale,
)
from shapaudit.causal.dose import Dose, as_dose
from shapaudit.causal.graph import Graph
from shapaudit.causal.partial import fit_partial
from shapaudit.causal.question import Learners, Question, pose, splits
from shapaudit.causal.sensitivity import robustness, robustness_sentence
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.inference.intervals import Inference
from shapaudit.runtime.threads import running
from shapaudit.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class DoseResponse(Curves):
    """The estimated mean outcome if every row's treatment were set to each value."""

    treatment: str
    adjustment: Adjustment
    overlap: float
    """The share of the treatment's variance that the controls leave."""
    fragility: Floats
    """Like a covariance of the curve: a contrast's root in it is the scale of hidden bias."""

    @property
    def curve(self) -> Curve:
        return self.curves[self.treatment]

    @property
    def weak_overlap(self) -> bool:
        return self.overlap < WEAK_OVERLAP

    @property
    def robustness_value(self) -> float:
        """The robustness value of the effect in `contrasts()`."""
        return self.robustness_between(*self.curve.ends)

    def robustness_between(self, low: int, high: int) -> float:
        """Return the robustness value of the change between two rows of the table."""
        row = self.curve.difference(low, high)[0]
        return robustness(row @ self.curve.effect.estimate, np.sqrt(row @ self.fragility @ row))

    @property
    def label(self) -> str:
        return "Estimated effect" + (" (weak overlap)" if self.weak_overlap else "")

    @property
    def title(self) -> str:
        return f"Response of {self.outcome} to {self.treatment}, on the {self.scale} scale"

    @property
    def varies(self) -> str:
        return (
            "The band allows for the sampling of rows and for the fits, value by value, and "
            "assumes no hidden confounder. "
            + robustness_sentence(self.overlap, self.weak_overlap, self.robustness_value)
        )


def estimate_curve(
    question: Question, dose: Dose, fold_of: Ints, scale: str, level: float = 0.95
) -> DoseResponse:
    """Fit a partially linear model in `dose`, and average it over the rows at each value."""
    sample, family = question.sample, question.family
    nuisance = question.nuisance(fold_of)
    fit = fit_partial(question, nuisance, dose.rows, primary=dose.primary, intercept=True)
    if fit.overlap < HARDLY_ANY_OVERLAP and dose.rows.shape[1] > dose.primary:
        # So little variation cannot show a bend: one would be fitted to the learner's errors.
        dose = replace(dose, rows=dose.rows[:, :1], points=dose.points[:, :1])
        fit = fit_partial(question, nuisance, dose.rows, intercept=True)
    slopes, share = fit.slopes.estimate, sample.mass / sample.mass.sum()
    # Setting the dose to `point` turns a row's design into `point` plus this.
    extra = ((0, 0), (0, len(slopes) - dose.rows.shape[1]))
    rows = np.pad(dose.rows, extra)
    at_zero, eta = fit.left - rows, sample.with_offset(fit.eta - rows @ slopes)
    means, gradients = [], []
    for point in np.pad(dose.points, extra):
        mean = family.mean(eta + point @ slopes)
        slope = share * SCALES[family.link.name].variance(mean)
        means.append(share @ mean)
        gradients.append(slope @ at_zero + slope.sum() * point)
    jacobian = np.array(gradients)

    def curve(covariance: Floats) -> Curve:
        found = Inference(
            np.array(means), jacobian @ covariance @ jacobian.T, level, fit.slopes.dof
        )
        return Curve.from_means(*dose.grid, found, scale, family)

    name = str(question.treatment.name)
    return DoseResponse(
        {name: curve(fit.slopes.covariance)},
        sample.target,
        scale,
        name,
        question.adjustment,
        fit.overlap,
        curve(fit.noise * fit.inverse_information).effect.covariance,
    )


def dose_response(
    data: Table,
    treatment: str,
    outcome: str,
    *,
    scale: str | None = None,
    controls: Iterable[str] | None = None,
    graph: Graph = None,
    hidden: Iterable[str] = (),
    learner: Any = None,
    treatment_learner: Any = None,
    n_folds: int = 5,
    folds: Any = None,
    family: str | None = None,
    positive: Any = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> DoseResponse:
    """Estimate how the mean outcome responds as the treatment is set to each value or label.

    The curve is centred like SHAP values, so that it can be laid over their scatter. On the
    family's link it is taken to have the same shape whatever the controls are.

    Parameters
    ----------
    scale : {"logit", "log", "identity"}, optional
        The scale of the curve: choose that of the SHAP values. By default, the family's link.

    The other parameters are those of `causal_effect`.

    Returns
    -------
    DoseResponse
        With `table()`, `contrasts()`, `plot()`, `overlay(ax, feature)`, `overlap` and
        `robustness_value`.
    """
    with running(n_jobs, progress):
        sample = as_sample(
            data,
            outcome,
            weights=weights,
            exposure=exposure,
            offset=offset,
            groups=groups,
            positive=positive,
        )
        study = Study(sample, named_family=family, level=level, seed=seed, n_folds=n_folds)
        scale, learners = as_scale(scale, study.family), Learners(learner, treatment_learner)
        question = pose(study, treatment, controls, graph, hidden, learners)
        dose = as_dose(question.treatment, sample, study.family)
        return study.stating(estimate_curve(question, dose, splits(study, folds)[0], scale, level))
