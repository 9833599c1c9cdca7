"""The default learner's second stage: small LightGBM trees, stopped early on rows set aside."""

from dataclasses import replace
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from shapaudit.arrays import Ints, spread
from shapaudit.data.folds import assign_folds
from shapaudit.errors import InputError
from shapaudit.inference.constants import FEW_LEVELS, LEAF_PENALTY, PRECISE
from shapaudit.learning.features import Features
from shapaudit.models.readers.lightgbm.reader import parse
from shapaudit.models.trees import TreePart
from shapaudit.regression.solver import Likelihood

_OBJECTIVES = {"gaussian": "l2", "binomial": "cross_entropy"}
_GROWN = {"num_leaves": 24, "max_depth": 7}
_MOST_ROUNDS = 300
_PATIENCE = 12
_STOPPING_SHARE = 7  # One row in this many decides when to stop.
FEWEST_UNITS = 2 * _STOPPING_SHARE
"""The fewest rows, or clusters, that trees can be fitted to and stopped on."""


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


def boost(
    features: Features, start: Likelihood, rows: Ints, seed: int, **settings: Any
) -> TreePart:
    """Fit trees of the encoded columns to what `start` leaves in `rows`, which must ascend.

    `settings` override LightGBM's parameters.
    """
    sample, family = start.sample, start.family
    label, score, unit = sample.response, sample.with_offset(start.eta), 1.0
    # LightGBM holds labels as float32, so the outcome's units are taken out first.
    if family.name == "gaussian":
        unit = spread(label, sample.mass) or 1.0
        label, score = (label - score) / unit, np.zeros(len(label))
    elif family.name != "binomial":
        typical = np.average(label, weights=sample.mass)
        # It refuses the odd refund or nil claim.
        label = np.maximum(label / typical, 1e-6 * (family.name == "gamma"))
        score = score - np.log(typical)
    # A leaf's curvature is then its Fisher information, and its penalty the same prior whatever the
    # outcome's units, rarity or tails.
    scaled = replace(sample, y=label, weights=sample.mass, exposure=None, offset=None)
    dispersion = max(Likelihood(scaled, family, score).dispersion, 1e-4 * sample.mass[rows].mean())
    fields = label, sample.mass / dispersion, score

    grow = [_grow_if_precise] if family.name == "gaussian" and not settings else []
    levels = features.encoder.levels.values()
    usual = _sized(len(sample)) | {
        "objective": _OBJECTIVES.get(family.name, family.name),
        "tweedie_variance_power": family.power if family.name == "tweedie" else 1.5,
        "lambda_l2": LEAF_PENALTY,
        "poisson_max_delta_step": 0.1,
        "feature_contri": [
            1 if own is None else FEW_LEVELS / max(len(own), FEW_LEVELS) for own in levels
        ],
    }
    groups = None if sample.groups is None else pd.factorize(sample.groups[rows])[0]
    stopping = assign_folds(len(rows), _STOPPING_SHARE, groups=groups, seed=seed) == 0
    if family.link.name == "log" and not (label[rows[~stopping]] > 0).any():
        raise InputError(
            f"Target column {sample.target!r} is above zero in too few rows to leave any "
            "for training in every fold. Use more rows."
        )
    booster = lgb.train(
        usual | features.settings | settings,
        features.dataset(rows[~stopping], *fields),
        _MOST_ROUNDS,
        valid_sets=[features.dataset(rows[stopping], *fields)],
        callbacks=[lgb.early_stopping(_PATIENCE, verbose=False), *grow],
        keep_training_booster=True,  # Which saves writing it out and reading it back.
    )
    (trees,) = parse(booster.model_to_string()).ensembles
    return TreePart(replace(trees, value=trees.value * unit))


def _grow_if_precise(state: Any) -> None:
    unexplained = state.evaluation_result_list[0][2]
    if unexplained < PRECISE and state.model.params["num_leaves"] != _GROWN["num_leaves"]:
        state.model.reset_parameter(_GROWN)
