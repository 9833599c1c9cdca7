"""Reads CatBoost models, from their JSON form."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import catboost
import numpy as np
import orjson
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.sample import Sample
from shapaudit.models.declared import Declared
from shapaudit.models.games.blackbox import from_function
from shapaudit.models.levels import Vocabulary
from shapaudit.models.links import IDENTITY, LOG, LOGIT, RAW, SOFTMAX
from shapaudit.models.matching import match_columns, numbered_names
from shapaudit.models.model import Model
from shapaudit.models.parts import Part
from shapaudit.models.readers.catboost.combinations import CombinationPart
from shapaudit.models.readers.catboost.levels import Hashes, export, level_texts
from shapaudit.models.readers.catboost.splits import CTR_TYPES, Combination, Splits
from shapaudit.models.readers.catboost.trees import leaf_table, nested_nodes, symmetric_nodes
from shapaudit.models.readers.tree_arrays import parsing, rounding_bound, unfitted
from shapaudit.models.readers.tree_inputs import Coder, Inputs, double, single
from shapaudit.models.trees import TreePart

_LINKS = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Huber", "LogCosh", "Lq", "Expectile"), IDENTITY),
    **dict.fromkeys(("Quantile", "MultiQuantile", "RMSPE", "RMSEWithUncertainty"), IDENTITY),
    **dict.fromkeys(("MultiRMSE", "MultiRMSEWithMissingValues"), IDENTITY),
    **dict.fromkeys(("Poisson", "Tweedie", "Cox", "SurvivalAft", "LogLinQuantile"), LOG),
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), LOGIT),
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy"), LOGIT),
    "MultiClass": SOFTMAX,
}
_FAMILIES = {"RMSE": "gaussian", "Poisson": "poisson", "Tweedie": "tweedie"}
_FAMILIES |= {"Logloss": "binomial", "CrossEntropy": "binomial"}


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Read a CatBoost model's raw score."""
    if not isinstance(model, catboost.CatBoost):
        return None
    if not model.is_fitted():
        raise unfitted(model)
    if not (model.get_text_feature_indices() or model.get_embedding_feature_indices()):
        stored = export(model)
        if is_faithful(stored):
            found = parse(stored, sample)
            return replace(found, native=partial(_native, model, found.levels))
    # The JSON form does not define this model, so only the library can predict with it.
    features, native = _match(model.feature_names_, sample), partial(_native, model, {})
    kept = model.get_metadata()
    info = {key: orjson.loads(kept[key]) for key in ("params", "class_params") if key in kept}
    labels, loss = _output_names(info, native(sample.table[:1][list(features)]).size), _loss(info)
    description = f"CatBoost, {loss}, {model.tree_count_:,} trees"
    found = from_function(native, features, labels, _LINKS.get(loss, RAW), description)
    return replace(found, **_about(info))


def _native(
    model: catboost.CatBoost, known: Mapping[str, Vocabulary], frame: pd.DataFrame
) -> Floats:
    categorical = model.get_cat_feature_indices()
    texts, embeddings = model.get_text_feature_indices(), model.get_embedding_feature_indices()
    table = np.empty(frame.shape, object if categorical + texts + embeddings else np.float64)
    for j, (name, column) in enumerate(frame.items()):
        if name in known:
            table[:, j] = known[name].as_trained(column)
        elif j in categorical:
            codes, levels = level_texts(column)
            table[:, j] = np.array([spellings[0] for spellings in levels], object)[codes]
        else:
            table[:, j] = column.to_numpy(object) if j in texts + embeddings else double(column)
    pool = catboost.Pool(
        table,
        cat_features=categorical,
        text_features=texts,
        embedding_features=embeddings,
        thread_count=1,
    )
    # A ranker's own method takes no prediction type.
    return catboost.CatBoost.predict(model, pool, prediction_type="RawFormulaVal", thread_count=1)


def is_faithful(stored: dict[str, Any]) -> bool:
    """Tell whether a model's JSON form is complete enough to predict from."""
    ctrs, loss = stored["features_info"].get("ctrs") or [], _loss(stored.get("model_info", {}))
    # With several targets each has its own counts, but the export files them under one name.
    several_targets = loss.startswith(("MultiRMSE", "MultiLogloss", "MultiCrossEntropy"))
    return all(
        ctr["ctr_type"] == "Counter" or (ctr["ctr_type"] in CTR_TYPES and not several_targets)
        for ctr in ctrs
    )


def _loss(info: dict[str, Any]) -> str:
    return str(info.get("params", {}).get("loss_function", {}).get("type", "unknown loss"))


def parse(stored: dict[str, Any], sample: Sample) -> Model:
    """Read a model's JSON form."""
    with parsing("CatBoost"):
        splits = Splits(stored)
        features = _match(splits.names, sample)
        scale, starts = stored["scale_and_bias"]
        starts = np.atleast_1d(np.array(starts, np.float64))
        symmetric = "oblivious_trees" in stored
        trees = stored["oblivious_trees" if symmetric else "trees"]
        combined = []
        if symmetric:
            tables = [leaf_table(tree, len(splits.numbered), len(starts)) for tree in trees]
            several = np.array([isinstance(s, Combination) for s in splits.numbered], bool)
            combined = [table for table in tables if several[table[0]].any()]
            nodes = symmetric_nodes([t for t in tables if not several[t[0]].any()], len(starts))
        else:
            nodes = nested_nodes(trees, len(starts))
        hashes = {
            j: Hashes.remembering(sample.table[features[j]], keys, j in splits.counted)
            for j, keys in splits.known.items()
        }
        ensembles = nodes.ensembles(splits, scale, starts)
        inputs = _inputs(splits, {j: hashes[j].positions for j in hashes})
        outputs: list[tuple[Part, ...]] = [(inputs.feeding(TreePart(e)),) for e in ensembles]
        largest = sum(float(np.abs(leaves * scale).max()) for _, leaves in combined)
        if not np.isfinite(largest):
            raise ValueError("a leaf is not a finite number")
        for k in range(len(outputs) if combined else 0):
            outputs[k] += (_combinations(combined, splits, scale, k, hashes),)
        tolerance = rounding_bound(ensembles, np.float64)
        tolerance += float(np.finfo(np.float64).eps) * len(trees) * (largest + abs(starts).max())
        info = stored.get("model_info", {})
        loss, labels = _loss(info), _output_names(info, len(starts))
        named = dict(zip(labels, outputs, strict=True))
    description = f"CatBoost, {loss}, {len(trees):,} trees"
    levels = {features[j]: known for j, known in hashes.items()}
    link = _LINKS.get(loss, RAW)
    return Model(features, named, link, description, None, tolerance, levels=levels, **_about(info))


def _about(info: dict[str, Any]) -> dict[str, Any]:
    """Return what the loss says of the outcome."""
    loss = _loss(info)
    about: dict[str, Any] = {"family": _FAMILIES.get(loss)}
    if loss == "Tweedie":
        about["power"] = float(info["params"]["loss_function"]["params"]["variance_power"])
    return about | ({"not_means": ("1",)} if loss == "RMSEWithUncertainty" else {})


def _match(names: list[str], sample: Sample) -> tuple[str, ...]:
    return match_columns(sample, numbered_names(sample, names) if all(names) else None, len(names))


def _output_names(info: dict[str, Any], count: int) -> list[str]:
    classes = info.get("class_params", {})
    names, order = classes.get("class_names"), classes.get("class_to_label") or []
    labels = [str(names[k] if names else k) for k in map(int, order)]
    if count == 1:
        return labels[-1:] or ["prediction"]
    return labels if len(set(labels)) == count else [str(k) for k in range(count)]


def _inputs(splits: Splits, levels: dict[int, Any]) -> Inputs:
    numeric = {j: partial(_number, high) for j, high in splits.missing_high.items()}
    coders: dict[int, Coder] = numeric | levels
    return Inputs([coders[j] for j in range(splits.n_columns)])


def _number(missing_high: bool, column: pd.Series) -> Floats:
    values = single(column)
    return np.where(np.isnan(values), np.inf if missing_high else -np.inf, values)


def _combinations(
    tables: list[tuple[Ints, Floats]], splits: Splits, scale: float, output: int, hashes: dict
) -> Part:
    trees = [
        ([splits.numbered[s] for s in used], scale * leaves[:, output]) for used, leaves in tables
    ]
    return _inputs(splits, hashes).feeding(CombinationPart(trees, splits.borders, splits.known))
