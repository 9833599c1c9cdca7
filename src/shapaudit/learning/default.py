"""The default learner: small LightGBM trees, stopped early on rows set aside from training."""

from dataclasses import replace
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from shapaudit.arrays import Ints
from shapaudit.data.folds import assign_folds
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.learning.features import Binned
from shapaudit.models.model import Model
from shapaudit.models.parts import Prepared
from shapaudit.models.readers.lightgbm.reader import parse
from shapaudit.models.trees import TreePart
from shapaudit.regression.families import Family
from shapaudit.regression.solver import Likelihood

_OBJECTIVES = {"gaussian": "l2", "binomial": "cross_entropy"}
_SETTINGS = {
    # Weights are scaled so that a leaf's curvature is its Fisher information. This penalty is
    # then the same prior on a leaf, whatever the outcome's units, rarity or tails.
    "lambda_l2": 10.0,
    "poisson_max_delta_step": 0.1,
}
_PRECISE = 0.03  # Of a Gaussian outcome's variance.
_GROWN = {"num_leaves": 24, "max_depth": 7}
_FEW_LEVELS = 8
_MOST_ROUNDS = 300
_PATIENCE = 12
_STOPPING_SHARE = 7  # One row in this many decides when to stop.


def _sized(rows: int) -> dict[str, Any]:
    """Return the settings that suit a sample's size. Large samples bear larger steps and trees."""
    large = rows > 100_000
    leaf = int(np.clip(rows // 100, 5, 50))
    return {
        "learning_rate": 0.2 if large else 0.15,
        "num_leaves": 16 if large else 8,
        "max_depth": 5 if large else 4,
        "min_data_in_leaf": leaf,
        "min_data_per_group": leaf,
    }


class DefaultLearner:
    """Fits a sample's response on any subset of its rows. The features are binned only once.

    `within` gives features that other learners share, and the sample's rows among them.
    """

    def __init__(
        self,
        sample: Sample,
        family: Family,
        seed: int = 0,
        within: tuple[Binned, Ints] | None = None,
        **settings: Any,
    ) -> None:
        self.sample, self.family, self.seed = sample, family, seed
        if within is None:
            within = Binned(sample.frame, {"seed": seed} | settings), np.arange(len(sample))
        self._binned: Binned = within[0]
        self._places: Ints = within[1]
        self.encoder = self._binned.encoder
        objective = _OBJECTIVES.get(family.name, family.name)
        self.settings = _SETTINGS | _sized(len(sample)) | {"objective": objective}
        # The best split of many levels gains a lot by chance, and would crowd out real splits.
        self.settings["feature_contri"] = [
            1.0 if levels is None else _FEW_LEVELS / max(len(levels), _FEW_LEVELS)
            for levels in self.encoder.levels.values()
        ]
        self.settings |= self._binned.settings | settings
        self._growth = [_grow_if_precise] if family.name == "gaussian" and not settings else []
        if family.name == "tweedie":
            self.settings["tweedie_variance_power"] = family.power
        self.intercept, self.scale = float(Likelihood.flat(sample, family).eta[0]), 1.0
        label, start = sample.response, sample.with_offset(np.full(len(sample), self.intercept))
        # LightGBM holds labels as float32, so the outcome's units are taken out first.
        if family.name == "gaussian":
            self.scale = float(np.std(label - start)) or 1.0
            label, start = (label - start) / self.scale, np.zeros(len(sample))
        elif family.name != "binomial":
            unit = np.average(label, weights=sample.mass)
            # LightGBM refuses the odd refund or nil claim.
            label, start = (
                np.maximum(label / unit, 1e-6 * (family.name == "gamma")),
                start - np.log(unit),
            )
        mean = family.mean(start)
        spread = np.sum((sample.mass * family.score(label, mean)) ** 2)
        dispersion = spread / (sample.mass @ family.information(mean)) or 1.0
        self._fields = label, sample.mass / dispersion, start

    def _dataset(self, rows: Ints) -> lgb.Dataset:
        return self._binned.dataset(self._places[rows], *(field[rows] for field in self._fields))

    def fit(self, rows: Ints) -> Model:
        """Fit on the given rows, in ascending order, and return the model of the link scale."""
        groups = self.sample.groups
        groups = None if groups is None else pd.factorize(groups[rows])[0]
        if (len(rows) if groups is None else groups.max() + 1) < 2 * _STOPPING_SHARE:
            raise InputError(
                f"The data have too few {'rows' if groups is None else 'groups'} to fit a model "
                f"and check it on others: each fit needs {2 * _STOPPING_SHARE}. Use more."
            )
        stopping = assign_folds(len(rows), _STOPPING_SHARE, groups=groups, seed=self.seed) == 0
        if self.family.link.name == "log" and not self.sample.response[rows[~stopping]].any():
            raise InputError(
                f"Target column {self.sample.target!r} is above zero in too few rows to leave any "
                "for training in every fold. Use more rows."
            )
        booster = lgb.train(
            self.settings,
            self._dataset(rows[~stopping]),
            _MOST_ROUNDS,
            valid_sets=[self._dataset(rows[stopping])],
            callbacks=[lgb.early_stopping(_PATIENCE, verbose=False), *self._growth],
        )
        (trees,) = parse(booster.model_to_string()).ensembles
        trees = replace(trees, value=trees.value * self.scale, intercept=self.intercept)
        features = self.sample.features
        part = Prepared(TreePart(trees), self.encoder, np.arange(len(features)))
        description = f"LightGBM, {len(trees.roots)} trees, {self.family.name}, fitted by shapaudit"
        return Model(features, {self.sample.target: (part,)}, self.family.link, description)


def _grow_if_precise(state: Any) -> None:
    """Switch to larger trees once little is left unexplained, as that is then mostly misfit."""
    unexplained = state.evaluation_result_list[0][2]
    if unexplained < _PRECISE and state.model.params["num_leaves"] != _GROWN["num_leaves"]:
        state.model.reset_parameter(_GROWN)
