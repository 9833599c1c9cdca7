"""Cross-fitting: every row is predicted by a model that never saw it or its cluster."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from shapaudit.arrays import Floats, Ints, frozen
from shapaudit.data.folds import Folds, assign_folds
from shapaudit.data.players import Players, as_players
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.learning.boosting import FEWEST_UNITS
from shapaudit.learning.default import (
    DefaultLearner,
    has_pairs,
    has_trees,
    useful_threads,
    without_trees,
)
from shapaudit.learning.users import UserLearner, as_learner, on_link_scale
from shapaudit.models.model import Model, Scored
from shapaudit.regression.families import Family
from shapaudit.regression.solver import Likelihood
from shapaudit.runtime.threads import cached, running
from shapaudit.trees.rules import SHAPLEY, Rule


@dataclass(frozen=True, eq=False)
class Fold:
    """Held-out rows, and on them the model fitted to all other rows."""

    rows: Ints
    sample: Sample
    scored: Scored
    _attributions: dict[Hashable, Floats] = field(default_factory=dict, init=False, repr=False)

    def attribution(self, rule: Rule = SHAPLEY, players: Players | None = None) -> Floats:
        """Share out the fold's predictions against its own rows. Each result is computed once."""
        players = players or as_players(self.scored.model.features)
        key = (rule, players.owner.tobytes())
        if key not in self._attributions:
            found = self.scored.own_attribution(self.sample.mass, rule, players)
            self._attributions[key] = frozen(found.values)
        return self._attributions[key]


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The fits that every check against the outcome shares. They are on the family's link scale."""

    sample: Sample
    family: Family
    split: Folds
    folds: tuple[Fold, ...]
    whole: Scored | None = None
    """The same learner fitted to all rows and scored on them, if that was asked for."""
    learner: DefaultLearner | UserLearner | None = None

    @cached
    def rival(self) -> Fold | None:
        """The first fold under an unlike learner, if the default one found interactions.

        Where dependent features interact, SHAP values rest on combinations that hardly occur. Two
        fits that agree on the rows then disagree about them, which shows what the data leave open.
        """
        learner, first, training = self.learner, self.folds[0], np.flatnonzero(self.split.of)
        if not isinstance(learner, DefaultLearner) or not learner.can_boost(training):
            return None
        if not (all(has_pairs(fold.scored.model) for fold in self.folds) or self._trees_help()):
            return None
        return Fold(first.rows, first.sample, learner.fit_trees(training).on(first.sample.table))

    def _trees_help(self) -> bool:
        """Tell whether the default learner's trees clearly lower the held-out loss."""
        if not any(has_trees(fold.scored.model) for fold in self.folds):
            return False
        smooth = [without_trees(f.scored.model).on(f.sample.table).prediction for f in self.folds]
        before, after = (
            self.family.loss(self.sample.response, self.sample.with_offset(eta))
            for eta in (self.split.gather(smooth), self.prediction)
        )
        gain = self.sample.mass * (before - after)
        return bool(gain.sum() > 2 * gain.std() * np.sqrt(len(gain)))

    @cached_property
    def prediction(self) -> Floats:
        """Out-of-fold predictions on the link scale, without the offset."""
        return frozen(self.split.gather([fold.scored.prediction for fold in self.folds]))

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.sample, self.family, self.prediction)

    @property
    def mean(self) -> Floats:
        """Out-of-fold predictions of the response, offset included."""
        return self.likelihood.mean

    @property
    def pieces(self) -> list[tuple[Ints, Scored]]:
        """Each fold's rows, with the model that never saw them."""
        return [(fold.rows, fold.scored) for fold in self.folds]


def cross_fit(
    sample: Sample,
    family: Family,
    seed: int = 0,
    *,
    n_folds: int = 5,
    learner: Any = None,
    whole: bool = False,
) -> CrossFit:
    """Cross-fit a scikit-learn-style `learner`, or else the default one.

    `whole` adds a fit to all rows, which shares the folds' binning and their threads.
    """
    split = Folds(assign_folds(len(sample), n_folds, groups=sample.groups, seed=seed))
    units = len(sample) if sample.groups is None else int(sample.groups.max()) + 1
    if learner is None and units * (n_folds - 1) // n_folds < FEWEST_UNITS:
        raise InputError(
            f"The data have too few {'rows' if sample.groups is None else 'groups'} to fit a model "
            f"and check it on others: each fit needs {FEWEST_UNITS}. Use more."
        )
    shared = as_learner(learner, sample, family, seed)

    def fit(training: Ints, rows: Ints) -> Fold:
        scored = sample if len(rows) == len(sample) else sample.take(rows)
        return Fold(rows, scored, shared.fit(training).on(scored.table))

    with running(useful_threads(shared.features) if isinstance(shared, DefaultLearner) else None):
        fits = tuple(split.map(fit, whole=whole))
    return CrossFit(sample, family, split, fits[whole:], fits[0].scored if whole else None, shared)


def held_out_fit(model: Model, sample: Sample, family: Family, seed: int) -> CrossFit:
    """Treat a fitted model, and rows that it never saw, as a single fold."""
    scored = on_link_scale(model, sample, family, seed).on(sample.table)
    return CrossFit(
        sample,
        family,
        Folds(np.zeros(len(sample), np.int64)),
        (Fold(np.arange(len(sample)), sample, scored),),
    )
