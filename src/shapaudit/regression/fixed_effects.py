"""A GLM with a free effect for every level of some labels, however many levels there are."""

from collections.abc import Sequence

import numpy as np

from shapaudit.arrays import Floats, Ints, ratio
from shapaudit.inference.covariance import cluster_totals
from shapaudit.regression.design import Design
from shapaudit.regression.solver import Likelihood, fit_glm

_MOST_ROUNDS = 100
_SETTLED = 1e-3  # In standard errors.
_NOTHING = 1e-9


def _means(codes: Ints, totals: Floats, weights: Floats) -> Floats:
    return ratio(cluster_totals(totals, codes), cluster_totals(weights, codes))[codes]


def within(columns: Floats, labels: Sequence[Ints], weights: Floats) -> Floats:
    """Return (columns, rows) less their weighted means in the levels of each of `labels`."""
    for _ in range(_MOST_ROUNDS if len(labels) > 1 else 1):
        before = columns
        for codes in labels:
            columns = columns - [_means(codes, weights * each, weights) for each in columns]
        if np.all((before - columns) ** 2 @ weights <= _NOTHING * columns**2 @ weights):
            break
    return columns


def level_leverage(labels: Sequence[Ints], weights: Floats) -> Floats:
    """Return about how much of each residual's variance its levels' effects use up."""
    return np.sum(
        [ratio(weights, cluster_totals(weights, codes)[codes]) for codes in labels], axis=0
    )


def fit_within(
    columns: Floats, labels: Sequence[Ints], start: Likelihood
) -> tuple[Floats, Likelihood, Floats]:
    """Do as `fit_glm` does, and also return what the levels leave of the (columns, rows).

    The levels' information is diagonal, so they take their Newton steps in turn with the slopes.
    """
    slopes, fit = np.zeros(len(columns)), start
    longest = np.inf if start.family.name == "gaussian" else 1.0
    for _ in range(_MOST_ROUNDS):
        for codes in labels:
            fit = fit.moved(np.clip(_means(codes, fit.scores, fit.weights), -longest, longest))
        before, left = fit.loss, within(columns, labels, fit.weights)
        step, moved = fit_glm(Design(dense=left), fit)
        slopes, fit = slopes + step, moved
        unsettled = sum(_means(codes, fit.scores, fit.weights) @ fit.scores for codes in labels)
        if not labels or before - fit.loss + unsettled < _SETTLED * fit.dispersion:
            break
    return slopes, fit, left


def logit_inflation(column: Floats, labels: Sequence[Ints], fit: Likelihood) -> float:
    """Return by what factor few trials in each level inflate a slope on the log-odds.

    It is the conditional likelihood's information over the full one's, near a slope of zero.
    """
    sample = fit.sample
    trials = np.sign(sample.mass) if sample.exposure is None else sample.exposure
    used = np.sum(
        [1 / np.maximum(np.bincount(codes, trials), 2)[codes] for codes in labels], axis=0
    )
    return float(np.average(1 / (1 - np.minimum(used, 0.5)), weights=fit.weights * column**2))
