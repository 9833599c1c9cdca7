"""Reads LightGBM boosters and their scikit-learn wrappers, from the model's text form."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np
import orjson
import pandas as pd
from scipy import special

from shapaudit.arrays import Array, Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import ModelError
from shapaudit.models.declared import Declared
from shapaudit.models.games.blackbox import from_function
from shapaudit.models.links import IDENTITY, LOG, LOGIT, RAW, SOFTMAX, Link, expit
from shapaudit.models.matching import match_columns, numbered_names
from shapaudit.models.model import Model
from shapaudit.models.parts import Part, Prepared, Scaled
from shapaudit.models.readers.lightgbm.inputs import choose_coders
from shapaudit.models.readers.tree_arrays import first_nodes, parsing, rounding_bound, unfitted
from shapaudit.models.readers.tree_inputs import Inputs, single
from shapaudit.models.trees import TreePart
from shapaudit.trees.ensemble import Ensemble

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this close to zero as zero.
_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), IDENTITY),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), LOG),
    **dict.fromkeys(("binary", "cross_entropy", "multiclassova"), LOGIT),
    "multiclass": SOFTMAX,
    "cross_entropy_lambda": Link("softplus", partial(np.logaddexp, 0.0)),
}
_FAMILIES = {"regression": "gaussian", "binary": "binomial", "cross_entropy": "binomial"}
_FAMILIES |= {name: name for name in ("poisson", "gamma", "tweedie")}


@dataclass(frozen=True, eq=False)
class Parsed:
    """A model's header, and one ensemble per output.

    If the model reads zero as missing, the ensembles' columns are the inputs and then the inputs
    again with NaN for zero.
    """

    header: dict[str, str]
    inputs: int
    ensembles: list[Ensemble]
    levels: list[list[Any]]
    """The levels of each column that had the category dtype in training, in column order."""
    divisor: int
    """The number of rounds if the trees are averaged, else 1."""


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Read a LightGBM model, up to its best round if it stopped early, as its `predict` does."""
    if isinstance(model, lgb.CVBooster):
        return _mean_of_folds([read(booster, sample, told) for booster in model.boosters])
    if not isinstance(model, lgb.Booster | lgb.LGBMModel):
        return None
    if isinstance(model, lgb.LGBMModel) and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    booster = model if isinstance(model, lgb.Booster) else model.booster_
    if booster.num_trees() == 0:
        raise unfitted(model)
    text = booster.model_to_string()
    with parsing("LightGBM"):
        parsed = parse(text)
        names = parsed.header["feature_names"].split(" ")
        named = names != [f"Column_{j}" for j in range(len(names))]
        given = numbered_names(sample, names) if named else None
        features = match_columns(sample, given, parsed.inputs)
        ranges = parsed.header["feature_infos"].split(" ")
        inputs = Inputs(choose_coders(sample, features, parsed.levels, ranges))
        objective = parsed.header.get("objective", "custom").split(" ")
        link, family = _link(objective), _FAMILIES.get(objective[0])
        power = re.search(r"^\[tweedie_variance_power: (.*)\]$", text, re.MULTILINE)
        about: dict[str, Any] = {"family": family, "levels": inputs.levels(features)}
        about["power"] = float(power[1]) if power and family == "tweedie" else None
    labels = _output_names(model, len(parsed.ensembles), objective[0])
    trees = sum(len(ensemble.roots) for ensemble in parsed.ensembles)
    native = partial(_predict, booster, inputs, parsed.divisor)
    if "\nis_linear=1" in text:
        description = f"LightGBM, {trees:,} linear trees, {objective[0]}"
        called = from_function(native, features, labels, link, description)
        return replace(called, native=native, tolerance=1e-9, **about)
    outputs: dict[str, tuple[Part, ...]] = {
        label: (inputs.feeding(_part(ensemble, parsed.inputs)),)
        for label, ensemble in zip(labels, parsed.ensembles, strict=True)
    }
    description = f"LightGBM, {trees:,} trees, {objective[0]}"
    tolerance = rounding_bound(parsed.ensembles, np.float64)
    return Model(features, outputs, link, description, native, tolerance, **about)


def _mean_of_folds(folds: list[Any]) -> Model:
    """Average the predictions of cross-validation's models. That is exact without a link."""
    if not folds:
        raise ModelError("This CVBooster holds no models. Pass the one that lightgbm.cv returns.")
    first, description = folds[0], f"Mean of {len(folds)} folds of {folds[0].description}"
    native = partial(_mean_prediction, folds)
    if first.link in (IDENTITY, RAW):
        outputs = {
            name: tuple(Scaled(p, 1 / len(folds)) for fold in folds for p in fold.outputs[name])
            for name in first.outputs
        }
        tolerance = sum(fold.tolerance for fold in folds)
        return replace(
            first, outputs=outputs, description=description, native=native, tolerance=tolerance
        )
    called = from_function(native, first.features, list(first.outputs), IDENTITY, description)
    classes = ("0", "1") if first.link == LOGIT and len(first.outputs) == 1 else None
    return replace(called.like(first), classes=classes, open_link=True)


def _mean_prediction(folds: list[Any], frame: pd.DataFrame) -> Floats:
    link, scores = folds[0].link, np.array([fold.native(frame) for fold in folds])
    if link == SOFTMAX:
        return special.softmax(scores, axis=-1).mean(axis=0)
    return (scores if link == RAW else link.inverse(scores)).mean(axis=0)


def _output_names(model: Any, count: int, objective: str) -> list[str]:
    if count == 1 and objective != "binary":
        return ["prediction"]
    return [str(label) for label in getattr(model, "classes_", range(max(count, 2)))][-count:]


def parse(text: str) -> Parsed:
    """Read a model's text. Of linear trees, this gives only the constant leaves."""
    with parsing("LightGBM"):
        head, _, body = text.partition("\nTree=")
        body, _, tail = body.partition("\nend of trees")
        header = dict(line.partition("=")[::2] for line in head.splitlines())
        inputs, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
        fields: dict[str, list[str]] = {}
        for line in body.split("\n"):
            key, _, values = line.partition("=")
            fields.setdefault(key, []).append(values)
        in_leaves = " ".join(fields.get("leaf_features", [])).split()
        if inputs != len(header["feature_names"].split(" ")):
            raise ValueError("there is not one name for each column")
        if not all(0 <= int(column) < inputs for column in set(in_leaves)):
            raise ValueError("a linear leaf names no column")
        nodes = _nodes(fields, inputs)
        roots = nodes.pop("roots")
        if not 1 <= outputs <= len(roots) or len(roots) % outputs:
            raise ValueError("the trees do not divide among the outputs")
        divisor = len(roots) // outputs if "average_output" in header else 1
        nodes["value"] /= divisor
        ensembles = [Ensemble(roots=roots[k::outputs], **nodes) for k in range(outputs)]
        stored = re.search(r"^pandas_categorical:(.*)$", tail, re.MULTILINE)
        levels = orjson.loads(stored[1]) if stored else None
        return Parsed(header, inputs, ensembles, levels or [], divisor)


def _nodes(fields: dict[str, list[str]], inputs: int) -> dict[str, Any]:
    """Return an ensemble's fields, with each tree's splits followed by its leaves."""

    def field(key: str, kind: type = np.int64) -> Array:
        return np.array(orjson.loads(_as_json(fields.get(key, []))), kind)

    leaves, sets = field("num_leaves"), field("num_cat")
    splits = leaves - 1
    roots, count = first_nodes(leaves + splits), int((leaves + splits).sum())
    tree = np.repeat(np.arange(len(leaves)), splits)
    is_split = np.zeros(count, bool)
    is_split[np.arange(len(tree)) + (roots - np.cumsum(splits) + splits)[tree]] = True

    def spread(values: Array, fill: float) -> Array:
        whole = np.full(count, fill, values.dtype)
        whole[is_split] = values.reshape(len(tree))
        return whole

    def child(key: str) -> Array:
        local = field(key)
        if ((local >= splits[tree]) | (~local >= leaves[tree])).any():
            raise ValueError("a child lies outside its tree")
        return spread(roots[tree] + np.where(local < 0, splits[tree] + ~local, local), -1)

    decision, column, threshold = (
        field("decision_type"),
        field("split_feature"),
        field("threshold", float),
    )
    if ((column < 0) | (column >= inputs)).any():
        raise ValueError("a split names no column")
    by_set, missing = decision & 1 == 1, decision >> 2 & 3
    category_set = np.full(len(tree), -1)
    category_set[by_set] = threshold[by_set] + (np.cumsum(sets) - sets)[tree[by_set]]
    # Each tree's set boundaries start again at 0.
    steps = np.diff(field("cat_boundaries"))
    sizes = np.delete(steps, np.cumsum(sets[sets > 0] + 1)[:-1] - 1)
    # Missing type 0 reads NaN as zero; type 1 reads zero as missing; type 2 keeps them apart.
    missing_left = ~by_set & np.where(missing == 0, threshold >= 0, decision & 2 == 2)
    zero_missing = ~by_set & (missing == 1)
    near_zero = (threshold >= -_ZERO) & (threshold < _ZERO)
    threshold[near_zero] = np.where(threshold[near_zero] < 0, np.nextafter(-_ZERO, -1), _ZERO)
    value = np.zeros(count)
    value[~is_split] = field("leaf_value", float).reshape(leaves.sum())
    return {
        "n_columns": inputs * (2 if zero_missing.any() else 1),
        "roots": roots,
        "left": child("left_child"),
        "right": child("right_child"),
        "column": spread(column + inputs * zero_missing, 0),
        "threshold": spread(threshold, 0),
        "missing_left": spread(missing_left, False),
        "value": value,
        "category_set": spread(category_set, -1),
        "set_starts": np.append(0, np.cumsum(sizes)),
        "set_words": field("cat_threshold", np.uint32),
    }


def _as_json(lines: list[str]) -> str:
    # A JSON parser reads numbers several times faster than numpy does. numpy reads quoted "inf".
    listed = " ".join(filter(None, lines)).replace(" ", ",")
    return "[" + (re.sub(r"-?inf", r'"\g<0>"', listed) if "inf" in listed else listed) + "]"


def _part(trees: Ensemble, inputs: int) -> Part:
    if trees.n_columns == inputs:
        return TreePart(trees)
    return Prepared(TreePart(trees), _with_zero_as_missing, np.tile(np.arange(inputs), 2))


def _with_zero_as_missing(columns: list[Floats]) -> list[Floats]:
    return [*columns, *(np.where(np.abs(x) <= _ZERO, np.nan, x) for x in columns)]


def _link(objective: list[str]) -> Link:
    if "sqrt" in objective:
        return Link("square root", _signed_square)
    slope = next((float(word[8:]) for word in objective if word.startswith("sigmoid:")), 1.0)
    if slope != 1:
        return Link(f"logit / {slope:g}", partial(_sigmoid, slope))
    return _LINKS.get(objective[0], RAW)


def _signed_square(score: Floats) -> Floats:
    return score * np.abs(score)


def _sigmoid(slope: float, score: Floats) -> Floats:
    return expit(slope * score)


def _predict(booster: lgb.Booster, inputs: Inputs, divisor: int, frame: pd.DataFrame) -> Floats:
    rows = frame.to_numpy() if single in inputs.coders else inputs.for_library(frame, None)
    return np.asarray(booster.predict(rows, raw_score=True)) / divisor
