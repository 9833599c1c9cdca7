"""The estimators of one effect, each on one split into folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapaudit.arrays import Floats
from shapaudit.causal.curves import HARDLY_ANY_OVERLAP, SCALES
from shapaudit.causal.nuisance import Nuisance, retarget
from shapaudit.causal.partial import fit_partial, no_overlap, share_left
from shapaudit.causal.question import Question, coded
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.inference.covariance import unshrunk
from shapaudit.inference.intervals import Inference
from shapaudit.inference.means import infer_mean
from shapaudit.regression.families import BINOMIAL, GAUSSIAN, Family
from shapaudit.regression.fixed_effects import level_leverage, within

MOST_UNMATCHED = 0.05
"""Overlap is weak if a larger share of rows has next to no counterpart in the other arm."""
_LEAST_PROPENSITY = 0.01


@dataclass(frozen=True, eq=False)
class Estimate:
    """One estimate, with what its overlap and sensitivity are computed from."""

    effect: Inference
    noise: float
    """The variance of the outcome that the treatment and controls leave."""
    reach: float
    """The mean square of the weights that the estimate puts on outcomes (Riesz representer)."""
    loss: float
    """Mean deviance, which falls by the share of `noise` that an added control explains."""
    overlap: float
    unmatched: float = 0.0
    information: float = 1.0
    """A factor of 1 / `reach` that comes from the outcome's variance, not from the treatment."""
    stages: Inference | None = None
    """An instrument's effects on the outcome and on the treatment."""


def partially_linear(question: Question, nuisance: Nuisance) -> Estimate:
    """The slope of the outcome on the treatment, once the controls are taken out of both."""
    treatment = coded(question.treatment, "Treatment")[0]
    fit = fit_partial(question, nuisance, treatment[:, None])
    found = Estimate(
        fit.slopes, fit.noise, fit.inverse_information[0, 0], fit.deviance, fit.overlap
    )
    return replace(found, information=fit.information)


class _Arms:
    """Augmented inverse probability weighting over the two values of `arm`."""

    def __init__(self, question: Question, nuisance: Nuisance, arm: Floats, learner: Any) -> None:
        mass = question.sample.mass
        self.nuisance, self.arm, self.share = nuisance, arm, mass / mass.sum()
        column = question.treatment if question.instrument is None else question.instrument
        found = nuisance.mean(
            retarget(question.sample, str(column.name), arm, mass), BINOMIAL, learner
        )
        self.overlap = share_left(question, arm, arm - found, mass)
        if self.overlap < HARDLY_ANY_OVERLAP:
            raise no_overlap(question)
        common = float(self.share @ arm)
        chance = np.clip(
            found,
            min(_LEAST_PROPENSITY, common / 10),
            1 - min(_LEAST_PROPENSITY, (1 - common) / 10),
        )
        self.unmatched = float(self.share @ (chance != found))
        self.inverse = 1 / np.column_stack([1 - chance, chance])
        self.weights = np.column_stack([1 - arm, arm]) * self.inverse

    def outcomes(self, sample: Sample, family: Family, learner: Any) -> tuple[Floats, Floats]:
        """Return each row's doubly robust outcome under both arms, and its residual."""
        means = np.column_stack(
            [self.nuisance.mean(sample, family, learner, self.arm == k) for k in (0, 1)]
        )
        residual = sample.response - np.where(self.arm == 1, means[:, 1], means[:, 0])
        return means + self.weights * residual[:, None], residual

    def reach(self, contrast: Floats) -> float:
        plain = self.share @ (self.weights @ contrast) ** 2
        corrected = 2 * self.share @ (self.inverse @ contrast**2) - plain
        return float(corrected if corrected > 0 else plain)


def doubly_robust(question: Question, nuisance: Nuisance) -> Estimate:
    """The contrast, on the link scale, of the mean outcomes if all and if none were treated."""
    sample, family, learners = question.sample, question.family, question.learners
    arms = _Arms(question, nuisance, coded(question.treatment, "Treatment")[0], learners.treatment)
    outcomes, residual = arms.outcomes(sample, family, learners.outcome)
    means = infer_mean(outcomes, sample.mass, groups=sample.groups)
    seen = np.array([np.average(sample.response, weights=arms.share * w) for w in arms.weights.T])
    if any((family.inside(values) != values).any() for values in (means.estimate, seen)):
        raise InputError(
            f"The outcome hardly varies at one value of {question.treatment.name!r}, so no ratio "
            "can be estimated. Use family='gaussian' for a difference."
        )
    contrast = np.array([-1.0, 1.0]) / SCALES[family.link.name].variance(means.estimate)
    low, high = family.to_link(means.estimate)
    effect = replace(means.combine(contrast[None]), estimate=np.array([high - low]))
    noise = float(arms.share @ residual**2)
    if arms.unmatched > MOST_UNMATCHED:
        # Where one arm has no rows, the scores show none of the error. Allow what they would add.
        floor = noise * arms.share**2 @ (arms.inverse @ contrast**2)
        effect = replace(effect, covariance=np.maximum(effect.covariance, floor))
    reach = arms.reach(contrast)
    return Estimate(effect, noise, reach, noise, arms.overlap, arms.unmatched)


def local_effect(question: Question, nuisance: Nuisance) -> Estimate:
    """The mean effect of a binary treatment on those whom a binary instrument moves."""
    sample, learners = question.sample, question.learners
    taken, instrument = _instrumented(question)
    arms = _Arms(question, nuisance, instrument, learners.instrument)
    outcomes, outcome_left = arms.outcomes(sample, GAUSSIAN, learners.outcome)
    uptake, uptake_left = arms.outcomes(taken, BINOMIAL, learners.treatment)
    contrast = np.array([-1.0, 1.0])
    moves = np.column_stack([outcomes @ contrast, uptake @ contrast])
    found = _ratio(sample, moves, outcome_left, uptake_left, arms.reach(contrast), arms.overlap)
    return replace(found, unmatched=arms.unmatched)


def instrumental(question: Question, nuisance: Nuisance) -> Estimate:
    """The slope of the outcome on the part of the treatment that the instrument moves."""
    sample, learners = question.sample, question.learners
    taken, instrument = _instrumented(question)
    moving = replace(taken, y=instrument, target="the instrument")
    tasks = ((moving, learners.instrument), (sample, learners.outcome), (taken, learners.treatment))
    left = np.array([task.response - nuisance.mean(task, GAUSSIAN, own) for task, own in tasks])
    instrument_left, outcome_left, treatment_left = within(left, question.labels, sample.mass)
    overlap = share_left(question, instrument, instrument_left, sample.mass)
    if question.labels and sample.groups is None:
        instrument_left = unshrunk(instrument_left, level_leverage(question.labels, sample.mass))
    moves = np.column_stack([outcome_left, treatment_left]) * instrument_left[:, None]
    reach = float(np.average(instrument_left**2, weights=sample.mass))
    return _ratio(sample, moves, outcome_left, treatment_left, reach, overlap)


def _instrumented(question: Question) -> tuple[Sample, Floats]:
    treatment, sample = coded(question.treatment, "Treatment")[0], question.sample
    taken = retarget(sample, str(question.treatment.name), treatment, sample.mass)
    return taken, coded(question.instrument, "Instrument")[0]


def _ratio(
    sample: Sample,
    moves: Floats,
    outcome_left: Floats,
    treatment_left: Floats,
    reach: float,
    overlap: float,
) -> Estimate:
    """Divide the instrument's mean move of the outcome by its mean move of the treatment."""
    stages = infer_mean(moves, sample.mass, groups=sample.groups)
    reduced, first = stages.estimate
    estimate = reduced / first
    effect = replace(
        stages.combine(np.array([[1, -estimate]]) / first), estimate=np.array([estimate])
    )
    noise = float(np.average((outcome_left - estimate * treatment_left) ** 2, weights=sample.mass))
    return Estimate(effect, noise, reach / first**2, noise, overlap, stages=stages)
