"""The importance of each feature in the population: that of the true link(E[y | x])."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapaudit.arrays import Floats, ratio
from shapaudit.data.players import Players
from shapaudit.explain.importance.moments import Moments, fold_moments
from shapaudit.explain.importance.result import Importance
from shapaudit.inference.constants import (
    FLATTENING,
    FOLDS_ELSEWHERE,
    FOLDS_UNDER_NULL,
    MISFIT_PIECES,
    MISFIT_PIECES_ALONG,
    MOST_MISFIT,
    PAST_RIVAL,
    PLAIN_COLUMNS,
    UNLEARNT,
)
from shapaudit.inference.covariance import cluster_sizes
from shapaudit.inference.intervals import chi_square_tail, critical_value, tail
from shapaudit.inference.squares import score_interval
from shapaudit.learning.crossfit import CrossFit, Fold
from shapaudit.runtime.threads import parallel_map
from shapaudit.study import Study


def population_importance_of(study: Study, p: int = 2, adjust: str = "holm") -> Importance:
    """Infer the population's importances from cross-fitted models."""
    return _Pooled.gather(study.players, study.fit, p == 1).importance(p, study.level, adjust)


@dataclass(frozen=True, eq=False)
class _Pooled:
    """Each fold's moments, from which both powers follow at any level."""

    features: tuple[str, ...]
    family: str
    link: str
    rows: int
    shares: Floats
    folds: list[Moments]
    dof: float
    rival: Moments | None
    """Those of the first fold under an unlike learner."""

    @classmethod
    def gather(cls, players: Players, crossfit: CrossFit, absolute: bool) -> "_Pooled":
        family, folds = crossfit.family, crossfit.folds
        reduce = partial(fold_moments, crossfit=crossfit, players=players, absolute=absolute)
        mass = np.array([fold.sample.mass.sum() for fold in folds])

        def task(fold: Fold | None) -> Any:
            fold = fold or crossfit.rival  # Which is fitted here, beside the other tasks.
            return fold and reduce(fold)

        rival, *moments = parallel_map(task, [None, *folds], "De-biasing")
        about = (players.names, str(family), family.link.name, len(crossfit.sample))
        dof = cluster_sizes(crossfit.sample.mass, crossfit.sample.groups).dof
        return cls(*about, mass / mass.sum(), moments, float(dof), rival)

    def _mean(self, name: str) -> Floats:
        return np.tensordot(self.shares, [fold[name] for fold in self.folds], 1)

    def _variance(self, name: str) -> Floats:
        """Return the variance of a mean over folds, given the name of each fold's own."""
        return np.tensordot(self.shares**2, [fold[name] for fold in self.folds], 1)

    def _fit_variance(self, name: str) -> Floats:
        return self._variance(name) * (FOLDS_ELSEWHERE if len(self.folds) > 1 else 1)

    def _overdispersion(self, pieces: int = MISFIT_PIECES) -> Floats:
        """Return the factor on the noise that a feature with no effect has to beat.

        Where the outcome has little noise, residuals are mostly misfit. That is a function of the
        features, so more rows do not average it away, and a correlated feature takes some of it up.
        """
        detail = ratio(self._mean("detail"), self._variance("unit_noise"))
        return 1 + np.clip(detail * UNLEARNT, 0, self.rows) / pieces

    def _spanning_rival(self, found: Importance) -> Importance:
        """Widen the intervals to wherever an unlike learner that fits as well puts the features."""
        if self.rival is None:
            return found
        p, theta = found.p, found.estimate
        size = theta ** (1 / p)
        gap = _sizes(self.rival, p) - _sizes(self.folds[0], p)
        below = theta - (size + np.minimum(gap, 0) - PAST_RIVAL * np.abs(gap)).clip(0) ** p
        above = (size + np.maximum(gap, 0) + PAST_RIVAL * np.abs(gap)) ** p - theta
        lower, upper = (found.lower - below).clip(0), found.upper + above
        width = upper ** (1 / p) - lower ** (1 / p)
        share = ratio(width - found.upper ** (1 / p) + found.lower ** (1 / p), width).clip(0)
        return replace(
            found,
            lower=lower,
            upper=upper,
            excess=found.excess + below,
            shortfall=found.shortfall + above,
            identified=found.identified & (share < 0.5),
            open_share=share,
            p_values=np.where((below >= theta) & (gap != 0), 1, found.p_values),
        )

    def importance(self, p: int, level: float, adjust: str) -> Importance:
        squares = self._squares(level, adjust)
        return self._spanning_rival(squares if p == 2 else self._absolutes(squares))

    def _p_values(self, known: Floats, floor: Floats) -> Floats:
        """Test theta = 0 in any direction and along the learner's, and pay for having two tries."""
        noise = self._mean("noise") * self._overdispersion() + self._variance("held_back")
        scale = ratio(floor, 2 * noise)
        anywhere = chi_square_tail(
            ratio(known, scale), np.maximum(ratio(noise, scale), 1), self.dof
        )
        spread = self._variance("along_variance") * min(len(self.folds), FOLDS_UNDER_NULL)
        spread *= self._overdispersion(MISFIT_PIECES_ALONG)
        along = tail(ratio(self._mean("along"), np.sqrt(spread)), self.dof)
        return np.minimum(2 * np.minimum(anywhere, along), 1)

    def _squares(self, level: float, adjust: str) -> Importance:
        square = self._mean("square")
        floor = self._variance("noise_variance") * self._overdispersion() ** 2
        raw = square - self._mean("noise")
        fit, rows = self._fit_variance("fit2"), self._variance("rows2")
        fit_slope = ratio(np.diag(fit), square)
        slope = fit_slope + ratio(np.diag(rows), square) * ratio(raw.clip(0), square)
        lower, upper = score_interval(raw, floor, slope, level, self.dof)

        excess = self._mean("unidentified") ** 2
        shortfall = self._mean("credit") ** 2 - excess + self._unseen(raw) + self._misfit(raw)
        shortfall += self._variance("held_back")
        p_values = self._p_values(np.maximum(square - excess, 0), floor)
        first_order = fit + rows
        shrink = np.sqrt(ratio(slope * raw.clip(0), np.diag(first_order)))
        return Importance(
            features=self.features,
            target="population",
            p=2,
            level=level,
            adjustment=adjust,
            link=self.link,
            rows=self.rows,
            raw=raw,
            covariance=first_order * np.outer(shrink, shrink) + np.diag(floor),
            lower=np.where(p_values < 1 - level, np.maximum(lower - excess, 0), 0),
            upper=upper + shortfall,
            p_values=p_values,
            excess=excess,
            shortfall=shortfall,
            identified=self._mean("entangled") == 0,
            dof=self.dof,
            family=self.family,
            refit=np.stack([floor, fit_slope]),
        )

    def _misfit(self, theta: Floats) -> Floats:
        """Return an allowance for the part of the true curve that the basis cannot follow.

        The learner stops where detail costs as much as it gains, so that part is of the order of
        the noise in the feature's coefficients, were they fitted to all rows. Columns past a plain
        curve's stand for sharp curves and interactions, which leave more, and count three times.
        So does detail that only the learner can follow, as it never finds all of it.
        """
        columns = self._mean("columns")
        missed = np.minimum(columns + 2 * np.maximum(columns - PLAIN_COLUMNS, 0), MOST_MISFIT)
        unlearnt = self._mean("own_detail").clip(0) * UNLEARNT
        if self.link == "logit":
            unlearnt += FLATTENING * self._mean("detail").clip(0) * theta.clip(0)
        return self._variance("noise") * ratio(missed, columns) + unlearnt

    def _unseen(self, raw: Floats) -> Floats:
        """Return what levels too rare to estimate add, if they vary as much as the others."""
        pooled = self._mean("pooled")
        return raw.clip(0) * pooled / np.maximum(1 - pooled, 0.1)

    def _absolutes(self, squares: Importance) -> Importance:
        """Bracket the mean absolute value between one estimate biased down and one biased up."""
        z, rows = critical_value(squares.level, self.dof), self._variance("rows1")
        low, low_covariance = self._mean("signed"), self._fit_variance("fit1") + rows
        # Noise raises a mean absolute value. Taking off half of what as much noise again would add
        # leaves it on the high side. The root of the mean square is another bound.
        high = self._mean("absolute") - self._mean("folding_bias") / 2
        high_variance = self._fit_variance("absolute_variance") + np.diag(rows)
        gap = np.maximum(np.minimum(high, np.sqrt(squares.estimate)) - low.clip(0), 0)
        raw = low + gap / 2

        excess = self._mean("unidentified")
        beyond = self._mean("credit") - excess + self._unseen(raw)
        lower = low - excess - z * np.sqrt(np.diag(low_covariance))
        upper = high + beyond + z * np.sqrt(high_variance)
        upper = np.sqrt(np.minimum(upper**2 + self._misfit(raw**2), squares.upper))
        extra = np.maximum(high_variance - np.diag(low_covariance), 0)
        return replace(
            squares,
            p=1,
            raw=raw,
            covariance=low_covariance + np.diag(extra),
            lower=np.where(squares.p_values < 1 - squares.level, lower.clip(0), 0),
            upper=np.maximum(upper, raw),
            excess=excess + gap / 2,
            shortfall=beyond + gap / 2,
            refit=np.stack([self._fit_variance("absolute_variance"), np.zeros(len(raw))]),
        )


def _sizes(fold: Moments, p: int) -> Floats:
    return fold["absolute"] if p == 1 else np.sqrt(np.maximum(fold["square"] - fold["noise"], 0))
