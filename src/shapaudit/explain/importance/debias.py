"""De-biased SHAP values: one Newton step of the likelihood from a model, on rows it never saw.

The step is taken on a basis whose SHAP values are known, so it moves the SHAP values too, and
removes the model's error from them to first order. All players share one Gram matrix; each then
borders it with one column of its own.

A free step explodes along columns that nearly repeat others, or that vary only where rows hold no
information. So the model's error has a weak prior, and intervals include what that holds back.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats
from shapaudit.data.players import Players
from shapaudit.errors import InputError
from shapaudit.explain.importance.basis import MODEL, Basis
from shapaudit.inference.constants import THIN_LEVELS
from shapaudit.inference.covariance import unshrunk
from shapaudit.learning.crossfit import Fold
from shapaudit.models.links import IDENTITY, LOGIT
from shapaudit.regression.design import Design
from shapaudit.regression.families import Family
from shapaudit.regression.scores import Residuals, ScoreRegression
from shapaudit.regression.solver import Likelihood, prior_variance, solve, whiten

_COLLINEAR = 1e-8
_MOST_COLUMNS_PER_ROW = 0.8
_FEWEST_EVENTS = 5
_EXTREMES = 32


@dataclass(frozen=True, eq=False)
class Effect:
    """One player's de-biased SHAP values: `coefficients` times the centred columns of `design`.

    The first column is the model's own SHAP value.
    """

    design: Design
    own: Bools
    """Which columns are functions of the player alone."""
    centre: Floats
    coefficients: Floats
    sensitivity: Floats
    """How the coefficients move with the likelihood's slope along each column of the basis."""
    covariance: Floats
    """The coefficients' sandwich covariance."""
    held_back: Floats
    """The covariance that the prior adds."""
    family_covariance: Floats
    """Their covariance if the family's variance held, up to one dispersion."""
    extremes: Floats
    """What each of the most influential rows or clusters adds to the coefficients, in columns."""
    free: Floats
    """Columns of coefficients that can be added without changing any prediction on these rows."""

    @cached_property
    def values(self) -> Floats:
        return self.design.times(self.coefficients) - self.centre @ self.coefficients

    def totals(self, weights: Floats) -> Floats:
        """Return how the weighted sum of `values` moves with each coefficient."""
        return self.design.totals(weights) - weights.sum() * self.centre

    def variances(self) -> Floats:
        """Return the variance that the step gives each of `values`."""
        pull = self.covariance @ self.centre
        own = self.design.quadratic(self.covariance)
        return np.maximum(own - 2 * self.design.times(pull) + self.centre @ pull, 0)


class Correction:
    """The Newton step on one fold, which holds `share` of all the folds' mass."""

    def __init__(self, fold: Fold, family: Family, players: Players, share: float = 1.0) -> None:
        sample = fold.sample
        _require_events(fold, family)
        likelihood = Likelihood(sample, family, fold.scored.prediction)
        start, mean = Residuals.of(likelihood), likelihood.mean
        weight, score = start.weights, start.scores
        self.basis = Basis(fold, players, start.noise or 1.0)
        design, borders = self.basis.design, self.basis.borders
        regression = ScoreRegression(design, start, self.basis.ridge)
        self._gram, self._slope = regression.gram, design.totals(score)
        gram, shared = self._gram, ~np.isin(np.arange(design.width), borders)
        root, self._free = whiten(gram * np.outer(shared, shared), _COLLINEAR)
        _require_rows(root.shape[1], fold)
        # The prior is weighed against all folds' evidence, as their steps will be averaged.
        prior = share * start.noise / np.where(self.basis.learnt, 1.0, prior_variance(likelihood))
        prior[0] = 0
        self._inverse = root @ solve(root.T * prior @ root, root.T, 1.0)
        # A border's coefficient comes from what the shared columns leave of it (Frisch-Waugh).
        self._remainder = regression.cleared(borders, self._inverse)
        left = (
            np.einsum("ij,ij->j", self._remainder, gram @ self._remainder)
            + prior @ self._remainder**2
        )
        self._precision = np.where(left > _COLLINEAR * gram[borders, borders], left, np.inf) ** -1

        step = design.times(self._inverse @ self._slope)
        reach, groups = design.quadratic(self._inverse), sample.groups
        leverage = design.leverage(self._inverse, weight, groups, reach)
        residual = unshrunk(score - weight * step, leverage)
        self.noise = residual @ residual
        """The variance of a coefficient, for a column of unit variance."""
        self.meat = design.score_sums(residual, groups, weight).products
        """The covariance of the likelihood's slopes."""
        self.held_back = start.noise * prior
        """What the prior adds to their variances. Averaging folds leaves `share` of it."""
        self.family_meat = self.noise * gram if family.name in ("binomial", "poisson") else None
        """Their covariance under the family, if its variance is a floor."""
        pull = (
            residual**2 * reach
            if groups is None
            else design.quadratic(self._inverse, residual, groups)
        )
        extremes = np.argsort(pull)[-_EXTREMES:]
        rows = extremes if groups is None else np.flatnonzero(np.isin(groups, extremes))
        among = None if groups is None else pd.factorize(groups[rows])[0]
        self._extremes = design.take(rows).full(residual[rows], among)
        if family.link is not IDENTITY:
            ordinary = reach * (pull.sum() - pull[extremes].sum()) / (weight @ reach)
            squares, trust = self._step_squares(step, ordinary), self._trust(reach)
            # One straight step overshoots an exponential, and falls short at both ends of a
            # logistic curve. Iterating would fit the noise instead, so a second-order term is used.
            bend = trust * squares.clip(-2, 2)
            if family.link is LOGIT:  # Under a log link, a constant would only move the intercept.
                bend = (bend + (1 - trust) * np.clip(weight @ squares, 0, 2)) * (1 - 2 * mean)
            self._slope -= design.totals(weight * bend / 2)

    def _step_squares(self, step: Floats, ordinary: Floats) -> Floats:
        """Return each row's squared step less its noise: `ordinary`, and that from the extremes."""
        moves = self.basis.design.times(self._inverse @ self._extremes)
        return step**2 - ordinary - np.einsum("ki,ki->i", moves, moves)

    def _trust(self, reach: Floats) -> Floats:
        """Return how far each row's own squared step is signal. Thin levels make all noisy."""
        design = self.basis.design
        level_noise = self.noise * (design.width - len(design.dense))
        return 1 / (1 + self.noise * reach) / (1 + (level_noise / THIN_LEVELS) ** 2)

    def detail(self) -> tuple[float, Floats]:
        """Return what the model rightly finds beyond the basis, and the part of each player.

        These are covariances with the outcome on the link scale, so overfitting adds nothing.
        """
        redundant = self._free[MODEL] @ self._free[MODEL] * self._gram[MODEL, MODEL] > _COLLINEAR
        precision, kept = self._inverse[MODEL, MODEL], 1 + self._inverse[MODEL] @ self._slope
        whole = 0.0 if redundant or precision == 0 else kept / precision
        return whole, self._slope @ self._remainder - self._remainder[MODEL] * whole

    def effect(self, player: int) -> Effect:
        """Return the de-biased SHAP values of one player."""
        columns, design = self.basis.shap_of(player)
        remainder = self._remainder[:, player]
        moves = remainder[columns]
        moves[0] += 1  # The border has the same SHAP value as the model.
        sensitivity = self._inverse[columns] + np.outer(moves, remainder * self._precision[player])
        coefficients = sensitivity @ self._slope
        coefficients[0] += 1
        bread = self._inverse[np.ix_(columns, columns)]
        return Effect(
            design,
            np.isin(columns, self.basis.own_columns(player)),
            design.totals(self.basis.share),
            coefficients,
            sensitivity,
            sensitivity @ self.meat @ sensitivity.T,
            sensitivity * self.held_back @ sensitivity.T,
            self.noise * (bread + np.outer(moves, moves) * self._precision[player]),
            sensitivity @ self._extremes,
            self._free[columns],
        )


def _require_events(fold: Fold, family: Family) -> None:
    """Refuse a fold whose residuals cannot show how much the outcome varies."""
    y = fold.sample.response[fold.sample.mass > 0]
    events = len(y) if family.name == "gaussian" else np.count_nonzero(y)
    if family.name == "binomial":
        events = min(events, np.count_nonzero(y < 1))
    if events < _FEWEST_EVENTS:
        raise InputError(
            f"A fold has {events} rows with the rarer outcome of {fold.sample.target!r}, too few "
            f"for an interval; it takes {_FEWEST_EVENTS}. Use more rows or fewer folds."
        )


def _require_rows(columns: int, fold: Fold) -> None:
    rows = np.count_nonzero(fold.sample.mass)
    if columns > _MOST_COLUMNS_PER_ROW * rows:
        raise InputError(
            f"A fold has {rows:,} rows, too few to check {len(fold.scored.model.features):,} "
            f"features against the outcome, which takes {columns:,} coefficients. Use more rows, "
            "fewer features or fewer folds."
        )
