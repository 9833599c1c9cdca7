"""Reads XGBoost boosters and their scikit-learn wrappers, from the model's binary JSON form."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from threadpoolctl import ThreadpoolController

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.limits import check_limit
from shapaudit.models.links import IDENTITY, LOG, LOGIT, RAW, SOFTMAX, Link
from shapaudit.models.matching import match_columns
from shapaudit.models.model import Model
from shapaudit.models.parts import Part, Prepared
from shapaudit.models.polynomial import linear_part
from shapaudit.models.readers.tree_arrays import (
    parsing,
    rounding_bound,
    unfitted,
)
from shapaudit.models.readers.tree_inputs import Coder, Inputs, single
from shapaudit.models.readers.xgboost import ubjson
from shapaudit.models.readers.xgboost.inputs import WithSentinel, categorical_coder
from shapaudit.models.readers.xgboost.trees import ensembles_of, float32s
from shapaudit.models.trees import TreePart

_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror"), IDENTITY),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror"), IDENTITY),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), LOG),
    **dict.fromkeys(("survival:cox", "survival:aft"), LOG),
    **dict.fromkeys(("binary:logistic", "binary:logitraw", "reg:logistic"), LOGIT),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), SOFTMAX),
}
_FAMILIES = {
    "reg:squarederror": "gaussian",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    **{objective: "binomial" for objective, link in _LINKS.items() if link is LOGIT},
}
_BALANCE_ROWS = 20_000


def read(model: Any, sample: Sample) -> Model | None:
    """Read an XGBoost model as the function that its own `predict` computes."""
    if not isinstance(model, xgb.Booster | xgb.XGBModel):
        return None
    wrapped = isinstance(model, xgb.XGBModel)
    if isinstance(model, xgb.XGBModel) and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    booster = model if isinstance(model, xgb.Booster) else model.get_booster()
    try:
        data = booster.save_raw("ubj")
    except xgb.core.XGBoostError:
        raise unfitted(model) from None
    sentinel = getattr(model, "missing", None)
    missing = np.nan if sentinel is None else float(sentinel)
    # Of a model that stopped early, the wrapper uses the best rounds and the Booster all of them.
    best = booster.attr("best_iteration")
    with parsing("XGBoost"):
        stored = ubjson.loads(data)
        rounds = int(best) + 1 if wrapped and best is not None else 0
    reader = partial(parse, stored, sample, rounds=rounds, missing=missing, booster=booster)
    # XGBoost takes an offset in place of its intercept, both in training and in prediction.
    found = reader(intercept=sample.offset is None)
    if sample.offset is None and _is_off_balance(found, sample, 2):
        # A model trained with log exposure as its offset still stores an intercept, never used.
        without = reader(intercept=False)
        found = found if _is_off_balance(without, sample, 1.25) else without
    if best is not None and not found.description.endswith("linear"):
        used = "up to" if wrapped else "including those after"
        found = replace(found, description=f"{found.description}, {used} the best round")
    return found


def _is_off_balance(model: Model, sample: Sample, factor: float) -> bool:
    """Tell whether a model of a rate misses the overall rate by more than `factor`."""
    if sample.y is None or sample.exposure is None or model.link is not LOG:
        return False
    rows = np.flatnonzero(sample.mass)[:: -(-len(sample) // _BALANCE_ROWS)]
    scores = model.select(0).on(sample.table.take(rows)).prediction
    expected = np.average(np.exp(scores), weights=sample.mass[rows])
    actual = np.average(sample.response, weights=sample.mass)
    return not actual / factor <= expected <= actual * factor


def parse(
    stored: dict[str, Any],
    sample: Sample,
    *,
    rounds: int = 0,
    missing: float = np.nan,
    intercept: bool = True,
    booster: xgb.Booster | None = None,
) -> Model:
    """Read the first `rounds` rounds (0: all) of a model's JSON. `booster` is for the check."""
    with parsing("XGBoost"):
        learner = stored["learner"]
        settings, outer = learner["learner_model_param"], learner["gradient_booster"]
        body = outer.get("gbtree", outer)["model"]  # Older versions nest a dart model.
        names = learner.get("feature_names") or None
        features = match_columns(sample, names, int(settings["num_feature"]))
        objective = learner["objective"]["name"]
        link = _LINKS.get(objective, RAW)
        starts = _starts(settings, objective, link)
        if not intercept:
            starts = np.zeros(len(starts))
        coders = _coders(learner, body, features, sample)
        inputs = Inputs(coders if np.isnan(missing) else [WithSentinel(c, missing) for c in coders])
        linear = outer["name"] == "gblinear"
        if linear:
            rounds, size = 0, "linear"
            parts, tolerance = _linear(body, starts, inputs, sample.table[list(features)])
        else:
            scales = outer.get("weight_drop", body.get("weight_drop"))
            ensembles = ensembles_of(body, scales, starts, rounds, len(features))
            parts = [inputs.feeding(TreePart(trees)) for trees in ensembles]
            tolerance = rounding_bound(ensembles, np.float32)
            size = f"{len(ensembles[0].roots):,} trees"
    if len(parts) > 1:
        labels = [str(k) for k in range(len(parts))]
    else:
        labels = ["1" if objective.startswith("binary:") else "prediction"]
    outputs: dict[str, tuple[Part, ...]] = {
        label: (part,) for label, part in zip(labels, parts, strict=True)
    }
    offset = "" if intercept else ", with an offset or log exposure in place of its intercept"
    description = f"XGBoost, {objective}{offset}, {size}"
    native = None
    if booster is not None:
        margins = 0 if intercept else len(parts)
        native = partial(_native, booster, inputs, rounds, margins, linear)
    return Model(features, outputs, link, description, native, tolerance, _FAMILIES.get(objective))


def _native(
    booster: xgb.Booster,
    inputs: Inputs,
    rounds: int,
    margins: int,
    linear: bool,
    frame: pd.DataFrame,
) -> Floats:
    X = np.column_stack(inputs(frame))
    margin = np.zeros((len(X), margins)) if margins else None
    if linear:
        data = xgb.DMatrix(X, base_margin=margin)
        return booster.predict(data, output_margin=True, validate_features=False)
    with _openmp().limit(limits=1):  # Its idle threads would spin, and slow ours.
        return booster.inplace_predict(
            X,
            iteration_range=(0, rounds),
            predict_type="margin",
            validate_features=False,
            base_margin=margin,
        )


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _starts(settings: dict[str, str], objective: str, link: Link) -> Floats:
    """Return each output's intercept. The file has it on the scale of the prediction."""
    count = max(int(settings["num_class"]), int(settings.get("num_target", 1)), 1)
    score = float32s(settings["base_score"].strip("[]").split(","))
    check_limit("levels", count, "The model's target", "Merge its rare classes.")
    score = np.broadcast_to(score, count)  # Before version 3.1 the outputs share one.
    if link is LOG:
        return np.log(score)
    if link is LOGIT and objective != "binary:logitraw":
        # In float32, as the library does: near 0 and 1 the rounding is far from negligible.
        odds = np.float32(1) / np.clip(score, 1e-6, 1 - 1e-6).astype(np.float32) - np.float32(1)
        return -np.log(odds.astype(np.float64))
    return score


def _linear(
    body: dict[str, Any], starts: Floats, inputs: Inputs, frame: pd.DataFrame
) -> tuple[list[Part], float]:
    weights = float32s(body["weights"]).reshape(len(inputs.coders) + 1, len(starts))
    if not np.isfinite(weights + starts[0]).all():
        raise ValueError("a coefficient is not a finite number")
    prepare, source = partial(_zero_if_missing, inputs), np.arange(len(inputs.coders))
    parts: list[Part] = [
        # A linear booster starts every output from the first one's base score.
        Prepared(linear_part(column[:-1], float(column[-1] + starts[0])), prepare, source)
        for column in weights.T
    ]
    largest = np.append(np.abs(prepare(frame)).max(axis=0), 1) @ np.abs(weights) + abs(starts[0])
    return parts, float(np.finfo(np.float32).eps * (len(weights) + 2) * largest.max())


def _zero_if_missing(inputs: Inputs, frame: pd.DataFrame) -> Floats:
    values = np.column_stack(inputs(frame))
    if np.isinf(values).any():
        name = frame.columns[np.isinf(values).any(axis=0).argmax()]
        raise InputError(f"Column {name!r} is infinite in some rows. Correct or remove them.")
    return np.where(np.isnan(values), 0.0, values)


def _coders(
    learner: dict[str, Any], body: dict[str, Any], features: tuple[str, ...], sample: Sample
) -> list[Coder]:
    kinds = learner.get("feature_types") or ["float"] * len(features)
    stored = body.get("cats", {}).get("enc") or [None] * len(features)
    return [
        categorical_coder(sample.table[name], levels, sample.named) if kind == "c" else single
        for name, kind, levels in zip(features, kinds, stored, strict=True)
    ]
