"""The partially linear model: link(mean outcome) = dose @ slopes + any function of the controls.

What the controls predict is taken out of the dose and out of the outcome, and one small GLM relates
what is left. Outside the Gaussian family the predictions are weighted by the information in each
row, which keeps the score orthogonal (Belloni, Chernozhukov and Wei, 2016).
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import is_classifier

from shapaudit.arrays import Floats, ratio, spread
from shapaudit.causal.curves import HARDLY_ANY_OVERLAP
from shapaudit.causal.nuisance import Nuisance, retarget
from shapaudit.causal.question import Question
from shapaudit.errors import InputError
from shapaudit.inference.constants import FITTED_PER_TERM, MOST_REPEATS
from shapaudit.inference.covariance import score_sums, unshrunk
from shapaudit.inference.intervals import Inference
from shapaudit.learning.features import Features
from shapaudit.regression.design import Design
from shapaudit.regression.families import GAUSSIAN
from shapaudit.regression.fixed_effects import fit_within, level_leverage, logit_inflation, within
from shapaudit.regression.solver import Likelihood, influence

_NOTHING_LEFT = 1e-8


@dataclass(frozen=True, eq=False)
class PartialFit:
    """Slopes for a dose, and what sensitivity is computed from."""

    eta: Floats
    """The fitted link-scale mean, without the offset."""
    left: Floats
    """What the controls leave of each column of the dose, then any intercept."""
    slopes: Inference
    inverse_information: Floats
    """Per unit of mass."""
    noise: float
    """The mean squared Pearson residual."""
    deviance: float
    overlap: float
    information: float
    """The mean information in a row's outcome."""


def fit_partial(
    question: Question,
    nuisance: Nuisance,
    dose: Floats,
    *,
    primary: int = 1,
    intercept: bool = False,
) -> PartialFit:
    """Fit slopes for the columns of `dose`. Those after the `primary` ones are curves in them."""
    sample, family = question.sample, question.family
    base, left, weights = partial_out(question, nuisance, dose, primary)
    labels, mass = question.labels, sample.mass.sum()
    kept = within(left.T[:primary], labels, weights)
    overlap = min(share_left(question, dose[:, j], kept[j], weights) for j in range(primary))
    if intercept and not labels:
        left = np.column_stack([left, np.ones(len(left))])
    start = Likelihood(sample, family, base)
    slopes, fit, columns = fit_within(np.ascontiguousarray(left.T), labels, start)
    design = Design(dense=columns)
    scores, inverse = influence(columns, fit)
    # Where the outcome does not vary, the likelihood flattens but another step would go as far.
    if family.name != "gaussian" and np.abs(design.times(scores.sum(axis=0))).max() > 0.5:
        raise InputError(
            f"At some values of {question.treatment.name!r} the outcome hardly varies, so no ratio "
            "can be estimated there. Merge or cap rare values, or use family='gaussian' for a "
            "difference."
        )
    if intercept or family.name != "gaussian":
        # Where a few rows carry a slope, the fit hides their errors; the jackknife restores them.
        # One additive slope keeps the usual variance, which other software can reproduce.
        leverage = design.leverage(inverse, fit.weights, None)
        scores = unshrunk(scores.T, leverage * (2 - leverage)).T
    if labels and sample.groups is None:
        scores = unshrunk(scores.T, level_leverage(labels, fit.weights)).T
    if labels and family.name == "binomial":
        inflation = logit_inflation(columns[0], labels, fit)
        slopes, scores = slopes / inflation, scores / inflation
    if question.learners.treatment is None:
        scores *= np.sqrt(1 + _learner_share(question, nuisance, overlap))
    inference = score_sums(scores, sample.groups, sample.mass).inference(slopes, 0.95)
    noise = float(fit.scores @ ratio(fit.scores, fit.weights) / mass)
    deviance = float(sample.mass @ family.deviance(sample.response, fit.mean) / mass)
    information = float(fit.weights.sum() / mass)
    return PartialFit(
        fit.eta, columns.T, inference, inverse * mass, noise, deviance, overlap, information
    )


def _learner_share(question: Question, nuisance: Nuisance, overlap: float) -> float:
    """Return about how much of the dose that is left is the default learner's own noise.

    That noise comes from the other folds' rows, and meets them again through the fit of the
    outcome. Its part of the variance therefore counts twice, though the scores show it once.
    """
    if overlap < HARDLY_ANY_OVERLAP:
        return 1.0
    rows, groups = len(question.sample), question.sample.groups
    count = rows if groups is None else max(int(groups.max()) + 1, rows / MOST_REPEATS)
    splines = nuisance.features.splines.each
    terms = sum(np.count_nonzero(s.group >= 0) + (s.place is None) for s in splines)
    return min(FITTED_PER_TERM * terms * (nuisance.controls.shape[1] > 0) / count, 1.0)


def share_left(question: Question, values: Floats, left: Floats, mass: Floats) -> float:
    """Return the share of the variance of `values` that is `left`, refusing if there is none."""
    # Within a level of fixed effects, the fits' errors are no variation of the values themselves.
    own = within(values[None], question.labels, mass)[0] if question.fixed else left
    share = float(min(mass @ left**2, mass @ own**2) / mass.sum() / spread(values, mass) ** 2)
    if not share > _NOTHING_LEFT:
        raise no_overlap(question)
    return min(share, 1.0)


def no_overlap(question: Question) -> InputError:
    column = question.treatment if question.instrument is None else question.instrument
    return InputError(
        f"The controls determine {column.name!r}, so there is no overlap: no rows alike in the "
        "controls differ in it. Check whether a control is a copy of it, or is computed from it."
    )


def partial_out(
    question: Question, nuisance: Nuisance, dose: Floats, primary: int = 1
) -> tuple[Floats, Floats, Floats]:
    """Return the link-scale outcome at each row's expected dose, the dose left, and the weights."""
    sample, family, learners = question.sample, question.family, question.learners
    y, weights = sample.response, sample.mass
    if learners.outcome is None or nuisance.controls.shape[1] == 0:
        # Each fold is weighted by its own pilot. Other folds' pilots have seen its outcomes,
        # which would leak into its expected dose and inflate an odds ratio.
        etas, slopes = nuisance.pilots(sample, family, dose)
        masses = weights * family.information(family.mean(sample.with_offset(etas)))
        held_out = nuisance.folds.of, np.arange(len(sample))
        left = dose - _expected_dose(
            question, replace(nuisance, masses=masses), dose, primary, weights
        )
        base = etas[held_out] - (left * slopes[nuisance.folds.of]).sum(axis=1)
        return base, left, masses[held_out]
    if family.name != "gaussian":
        # One scoring step from the learner's fit, kept off the edge of its range, gives a
        # response on the link scale without the learner's first-order error.
        inputs = nuisance.controls.assign(**{"(treatment)": question.treatment})
        mean = nuisance.learnt(sample, learners.outcome, inputs)
        typical = float(np.average(y, weights=weights))
        mean = np.clip(mean, typical / 20, 0.95 + typical / 20 if family.power == 0 else None)
        information = family.information(mean)
        y, weights = (
            family.to_link(mean) + family.score(y, mean) / information,
            weights * information,
        )
    left = dose - _expected_dose(question, nuisance, dose, primary, weights)
    learner = learners.outcome
    if family.name != "gaussian":
        # That response can be any number, which a learner of counts or labels would refuse.
        usable = learners.treatment is not None and not is_classifier(learners.treatment)
        learner = learners.treatment if usable else None
    working = retarget(sample, sample.target, y - sample.with_offset(np.zeros(len(y))), weights)
    return nuisance.mean(working, GAUSSIAN, learner), left, weights


def _expected_dose(
    question: Question, nuisance: Nuisance, dose: Floats, primary: int, weights: Floats
) -> Floats:
    name, learner = str(question.treatment.name), question.learners.treatment
    targets = [retarget(question.sample, name, column, weights) for column in dose.T]
    full = primary if learner is None else len(targets)
    expected = [nuisance.mean(target, GAUSSIAN, learner) for target in targets[:full]]
    if curves := targets[full:]:
        # A curve in the treatment depends on the controls mostly through the treatment's own
        # prediction, so smooth terms of that stand in for one boosted fit per curve.
        if nuisance.controls.shape[1]:
            inputs = nuisance.controls.assign(**{"(expected)": expected[0]})
            nuisance = replace(nuisance, features=Features(inputs, {}), curves_only=True)
        expected += [nuisance.mean(target, GAUSSIAN) for target in curves]
    return np.column_stack(expected)
