"""Reads scikit-learn's trees, forests and both gradient boosters."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.models.declared import Declared
from shapaudit.models.links import IDENTITY, LOG, LOGIT, RAW, SOFTMAX, Link, expit
from shapaudit.models.matching import match_columns
from shapaudit.models.model import Model
from shapaudit.models.parts import Part
from shapaudit.models.readers.tree_arrays import (
    category_sets,
    children,
    empty_sets,
    first_nodes,
    parsing,
    rounding_bound,
    unfitted,
)
from shapaudit.models.readers.tree_inputs import Coder, Inputs, Levels, double, single
from shapaudit.models.trees import TreePart
from shapaudit.trees.ensemble import Ensemble

_AVERAGES = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
_BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM_BOOSTERS = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
_FAMILIES = {"squared_error": "gaussian", "poisson": "poisson", "gamma": "gamma"}
_BIT_SET, _HASHED_SET = 1, 2


def _expit_of_double(score: Floats) -> Floats:
    return expit(2 * score)


_LINKS = {
    "IdentityLink": IDENTITY,
    "LogLink": LOG,
    "LogitLink": LOGIT,
    "HalfLogitLink": Link("half logit", _expit_of_double),
    "MultinomialLogit": SOFTMAX,
}


@dataclass(frozen=True, eq=False)
class _Reading:
    ensembles: list[Ensemble]
    inputs: Inputs
    link: Link
    predict: Callable[[Any], Floats]


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Read a scikit-learn tree model, or return None if `model` is not exactly one."""
    if not isinstance(model, _AVERAGES + _BOOSTERS + _HISTOGRAM_BOOSTERS) or _overridden(model):
        return None
    if not any(hasattr(model, name) for name in ("tree_", "estimators_", "_predictors")):
        raise unfitted(model)
    if isinstance(model, _BOOSTERS) and not _starts_constant(model):
        return None
    names = getattr(model, "feature_names_in_", None)
    features = match_columns(sample, names, model.n_features_in_)
    with parsing("scikit-learn"):
        if isinstance(model, _AVERAGES):
            found = _average(model)
        else:
            found = _booster(model) if isinstance(model, _BOOSTERS) else _histogram_booster(model)
        labels = _output_names(model, len(found.ensembles))
    parts = [TreePart(trees) for trees in found.ensembles]
    outputs: dict[str, tuple[Part, ...]] = {
        label: (found.inputs.feeding(p),) for label, p in zip(labels, parts, strict=True)
    }
    tolerance = rounding_bound(found.ensembles, np.float64)
    count = len(found.ensembles[0].roots)
    description = f"scikit-learn {type(model).__name__}, {count:,} tree{'s' * (count != 1)}"
    if is_classifier(model) and isinstance(model, _AVERAGES):
        description += ", class probability"
    native = partial(_native, found.predict, found.inputs, names)
    family, levels = _family(model), found.inputs.levels(features)
    return Model(
        features, outputs, found.link, description, native, tolerance, family, levels=levels
    )


def _family(model: Any) -> str | None:
    if is_classifier(model):
        return (
            "binomial"
            if getattr(model, "n_outputs_", 1) == 1 and len(model.classes_) == 2
            else None
        )
    return _FAMILIES.get(str(getattr(model, "loss", None) or model.criterion))


def _overridden(model: Any) -> bool:
    """Tell whether a subclass predicts in its own way, so that its trees are not the model."""
    names = ("predict_proba", "decision_function") if is_classifier(model) else ("predict",)
    methods = (getattr(type(model), name) for name in names if hasattr(type(model), name))
    return not all(method.__module__.startswith("sklearn.") for method in methods)


def _starts_constant(model: Any) -> bool:
    start = model.init_
    if isinstance(start, DummyClassifier):
        return start.strategy != "stratified"
    return isinstance(start, DummyRegressor | str)


def _native(predict: Callable, inputs: Inputs, names: Any, frame: pd.DataFrame) -> Floats:
    return predict(inputs.for_library(frame, names))


def _explained(classes: Array) -> slice:
    """Of two classes, only the second is explained."""
    return slice(1 if len(classes) == 2 else 0, len(classes))


def _output_names(model: Any, count: int) -> list[str]:
    if not is_classifier(model):
        return ["prediction"] if count == 1 else [str(k) for k in range(count)]
    if getattr(model, "n_outputs_", 1) == 1:
        return [str(label) for label in model.classes_[_explained(model.classes_)]]
    return [
        f"{k}: {label}"
        for k, classes in enumerate(model.classes_)
        for label in classes[_explained(classes)]
    ]


def _average(model: Any) -> _Reading:
    levels = _levels(model, getattr(model, "_categorical_encoder", None))
    members = [model] if hasattr(model, "tree_") else model.estimators_
    shape, values = _join(members, levels)
    if getattr(model, "n_jobs", None):  # Starting threads takes longer than the check's few rows.
        model = copy(model)
        model.n_jobs = 1
    if is_classifier(model):
        targets = [model.classes_] if model.n_outputs_ == 1 else model.classes_
        shares = [values[:, k, _explained(classes)] for k, classes in enumerate(targets)]
        values, predict = np.hstack(shares), partial(_probabilities, model)
    else:
        values, predict = values[:, :, 0], model.predict
    ensembles = [replace(shape, value=value / len(members)) for value in values.T]
    coders = [levels.get(j, _finite_or_missing) for j in range(shape.n_columns)]
    return _Reading(ensembles, Inputs(coders), IDENTITY, predict)


def _probabilities(model: Any, X: Any) -> Floats:
    found = model.predict_proba(X)
    return np.hstack([p[:, _explained(p.T)] for p in (found if model.n_outputs_ > 1 else [found])])


def _booster(model: Any) -> _Reading:
    starts = model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0]
    ensembles = []
    for members, start in zip(model.estimators_.T, starts, strict=True):
        shape, values = _join(members, {})
        value = values[:, 0, 0] * model.learning_rate
        ensembles.append(replace(shape, value=value, intercept=float(start)))
    return _boosted(model, ensembles, [_finite] * model.n_features_in_)


def _boosted(model: Any, ensembles: list[Ensemble], coders: list[Coder]) -> _Reading:
    link = _LINKS.get(type(model._loss.link).__name__, RAW)
    return _Reading(ensembles, Inputs(coders), link, partial(_raw_score, model))


def _raw_score(model: Any, X: Any) -> Floats:
    if is_classifier(model):
        return model.decision_function(X)
    return model._loss.link.link(model.predict(X))


def _join(members: Any, levels: dict[int, Levels]) -> tuple[Ensemble, Floats]:
    """Return the trees' splits, and their values of shape (nodes, outputs, classes)."""
    states = [member.tree_.__getstate__() for member in members]
    sizes = np.array([len(state["nodes"]) for state in states])
    roots = first_nodes(sizes)

    def field(name: str) -> Array:
        return np.concatenate([state["nodes"][name] for state in states])

    left, column = field("left_child"), field("feature")
    leaf = left == -1
    sets = {}
    if levels:
        kind, stored = field("split_kind"), field("left_cat_bitset")
        nodes = np.flatnonzero(~leaf & np.isin(kind, (_BIT_SET, _HASHED_SET)))
        hashed = kind[nodes] == _HASHED_SET
        words = stored[nodes]
        if hashed.any():
            count = max(len(coder.known) for coder in levels.values())
            words = _expand_seeds(words, np.flatnonzero(hashed), count)
        sets = category_sets(len(leaf), nodes, words)
    shape = Ensemble(
        n_columns=members[0].tree_.n_features,
        roots=roots,
        left=children(left, leaf, sizes),
        right=children(field("right_child"), leaf, sizes),
        column=column,
        threshold=field("threshold"),
        missing_left=field("missing_go_to_left") != 0,
        value=np.zeros(len(leaf)),
        **sets,
    )
    return shape, np.concatenate([state["values"] for state in states])


def _expand_seeds(stored: Array, hashed: Ints, levels: int) -> Array:
    """A random split stores a seed, and sends a code left if the two hash to an odd number."""
    words = empty_sets(len(stored), max(levels, 32 * stored.shape[1]))
    words[:, : stored.shape[1]] = stored
    words[hashed] = 0
    seeds = stored[hashed, :1]
    for word in range(-(-levels // 32)):
        mixed = seeds ^ np.arange(32 * word, 32 * word + 32, dtype=np.uint32)
        mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
        odd = (mixed ^ (mixed >> 16)) & 1
        words[hashed, word] = (odd << np.arange(32, dtype=np.uint32)).sum(axis=1)
    return words


def _histogram_booster(model: Any) -> _Reading:
    encoder = model._preprocessor and model._preprocessor.named_transformers_["encoder"]
    levels = _levels(model, encoder)
    count = model.n_features_in_
    # The trees number the categorical columns first.
    order = np.array([*levels, *(j for j in range(count) if j not in levels)])
    members = zip(*model._predictors, strict=True)
    pairs = zip(members, model._baseline_prediction.ravel(), strict=True)
    ensembles = [_join_predictors(trees, order, float(start)) for trees, start in pairs]
    return _boosted(model, ensembles, [levels.get(j, double) for j in range(count)])


def _join_predictors(predictors: Any, order: Ints, intercept: float) -> Ensemble:
    def field(name: str) -> Array:
        return np.concatenate([predictor.nodes[name] for predictor in predictors])

    sizes = np.array([len(predictor.nodes) for predictor in predictors])
    leaf = field("is_leaf") != 0
    sets = {}
    nodes = np.flatnonzero(~leaf & (field("is_categorical") != 0))
    if len(nodes):
        stored = [predictor.raw_left_cat_bitsets for predictor in predictors]
        counts = np.array([len(words) for words in stored])
        rows = np.repeat(np.cumsum(counts) - counts, sizes) + field("bitset_idx")
        sets = category_sets(len(leaf), nodes, np.concatenate(stored)[rows[nodes]])
    column = np.where(leaf, 0, field("feature_idx"))
    if column.min() < 0:
        raise ValueError("a split tests a negative column")
    return Ensemble(
        n_columns=len(order),
        roots=first_nodes(sizes),
        left=children(field("left"), leaf, sizes),
        right=children(field("right"), leaf, sizes),
        column=order[column],
        threshold=field("num_threshold"),
        missing_left=field("missing_go_to_left") != 0,
        value=field("value"),
        intercept=intercept,
        **sets,
    )


class _EncoderLevels(Levels):
    """The levels of an `OrdinalEncoder`, to which None is a level and only NaN is missing."""

    def codes(self, column: pd.Series) -> Ints:
        codes = super().codes(column)
        if column.dtype == object and self.known[-1] is None:
            codes[np.equal(column.to_numpy(), None)] = len(self.known) - 1  # type: ignore[call-overload]
        return codes

    def as_trained(self, column: pd.Series) -> pd.Series:
        own = pd.Series(super().as_trained(column), dtype=object)
        return own.mask(column.isna().to_numpy() & (self.codes(column) >= 0), None)


def _levels(model: Any, encoder: Any) -> dict[int, Levels]:
    if encoder is None:
        return {}
    pairs = zip(np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True)
    return {j: _EncoderLevels.of(x for x in known.tolist() if x == x) for j, known in pairs}


def _refusing(invalid: Callable[[Floats], Any], what: str, column: pd.Series) -> Floats:
    values = single(column)
    if (rows := invalid(values)).any():
        raise InputError(
            f"Column {column.name!r} is {what} in {rows.sum():,} of {len(rows):,} rows, for which "
            "this scikit-learn model gives no prediction. Treat them as was done for training."
        )
    return values


def _not_finite(values: Floats) -> Any:
    return ~np.isfinite(values)


_finite = partial(_refusing, _not_finite, "missing or infinite")
_finite_or_missing = partial(_refusing, np.isinf, "infinite, or too large for float32,")
