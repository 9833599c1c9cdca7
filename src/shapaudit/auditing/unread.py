"""Columns that a user's model never reads are kept out of every fit about those that it does."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from shapaudit.arrays import spread
from shapaudit.data.players import FeatureGroups
from shapaudit.models.model import Model
from shapaudit.models.parts import Prepared
from shapaudit.study import Study

T = TypeVar("T")

ROUNDING = 1e-9
"""SHAP values that vary by less than this share of the largest feature's are constant."""


def as_read(study: Study) -> Study:
    """Return the study of just the features on which the user's model depends."""
    if study.fit_own:
        return study
    values, features = study.shap.values, study.model.features
    use = np.array([spread(column, np.ones(len(column))) for column in values.T])
    used = use > ROUNDING * use.max()
    if used.all() or not used.any():
        return study
    kept = tuple(name for name, is_used in zip(features, used, strict=True) if is_used)
    sample, bands = replace(study.sample, features=kept), study.band_choices
    return replace(
        study,
        data=sample,
        given=_over(study.model, kept, study.scored.frame).on(sample.table),
        named_family=study.family,
        band_choices=bands if isinstance(bands, int | None) else _only(bands, kept),
        base_levels=_only(study.base_levels or {}, kept),
    ).knowing(shap=study.shap.of(used))


def groups_among(groups: FeatureGroups, features: Collection[str]) -> FeatureGroups:
    """Cut feature groups down to `features`. One that is named for a lost member is dissolved."""
    kept = {name: [m for m in members if m in features] for name, members in groups.items()}
    return {n: kept[n] for n in kept if kept[n] and (n in features or n not in groups[n])}


def _only(options: Mapping[str, T], features: Collection[str]) -> dict[str, T]:
    return {name: value for name, value in options.items() if name in features}


def _over(model: Model, features: tuple[str, ...], rows: pd.DataFrame) -> Model:
    """Restate `model` over `features`. Its other inputs are held at the first of `rows`."""
    prepare = partial(_filled, rows.iloc[:1].drop(columns=list(features)), model.features)
    # A constant earns no credit, so it does not matter which feature is said to own it.
    source = np.maximum(pd.Index(features).get_indexer(list(model.features)), 0)
    outputs = {
        name: tuple(Prepared(part, prepare, source) for part in parts)
        for name, parts in model.outputs.items()
    }
    levels = _only(model.levels, features)
    return replace(model, features=features, outputs=outputs, levels=levels, native=None)


def _filled(held: pd.DataFrame, order: tuple[str, ...], frame: pd.DataFrame) -> pd.DataFrame:
    constants = held.take(np.zeros(len(frame), np.int64)).set_axis(frame.index)
    return pd.concat([frame, constants], axis=1)[list(order)]
