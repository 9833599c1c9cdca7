"""Reads XGBoost boosters and their scikit-learn wrappers, from the model's binary JSON form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
from shapaudit.models.declared import Declared
from shapaudit.models.games.blackbox import from_function
from shapaudit.models.links import IDENTITY, LOG, LOGIT, RAW, SOFTMAX, Link
from shapaudit.models.matching import match_columns, numbered_names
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
from shapaudit.models.readers.xgboost.unrecorded import (
    Start,
    require_no_sentinel,
    start_of_training,
    uses_intercept,
    variance_power,
)
from shapaudit.models.trees import TreePart

_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror"), IDENTITY),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror", "reg:expectileerror"), IDENTITY),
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


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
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
    # A wrapper that was fitted knows its `missing`. One that was loaded was given its base score.
    fitted_here = wrapped and (model.booster is None or model.base_score is None)  # type: ignore[union-attr]
    # Of a model that stopped early, the wrapper uses the best rounds and the Booster all of them.
    best = booster.attr("best_iteration")
    with parsing("XGBoost"):
        stored = ubjson.loads(data)
        rounds = int(best) + 1 if wrapped and best is not None else 0
    found = parse(
        stored,
        sample,
        rounds=rounds,
        missing=missing,
        intercept=told.intercept,
        booster=booster,
        custom=callable(getattr(model, "objective", None)),
        may_have_sentinel=told.missing is None and np.isnan(missing) and not fitted_here,
    )
    if best is not None and not found.description.endswith("linear"):
        used = "up to" if wrapped else "including those after"
        found = replace(found, description=f"{found.description}, {used} the best round")
    return found


def parse(
    stored: dict[str, Any],
    sample: Sample,
    *,
    rounds: int = 0,
    missing: float = np.nan,
    intercept: bool | None = None,
    booster: xgb.Booster | None = None,
    custom: bool = False,
    may_have_sentinel: bool = False,
) -> Model:
    """Read the first `rounds` rounds (0: all) of a model's JSON. `booster` is for the check."""
    with parsing("XGBoost"):
        learner = stored["learner"]
        settings, outer = learner["learner_model_param"], learner["gradient_booster"]
        body = outer.get("gbtree", outer)["model"]  # Older versions nest a dart model.
        names = learner.get("feature_names") or None
        given = names and numbered_names(sample, names)
        features = match_columns(sample, given, int(settings["num_feature"]))
        objective = learner["objective"]["name"]
        link = _LINKS.get(objective, RAW)
        starts = _starts(settings, objective, link)
        start: Start = "unrecorded"
        if len(starts) == 1 and not custom and body.get("trees"):
            start = start_of_training(learner, body, starts[0])
        # A custom objective is saved as the default one, but does not start from its optimum.
        unsure = start == "elsewhere" and sample.offset is None and intercept is None
        if (custom or unsure) and link is IDENTITY:
            link, objective = RAW, "a custom objective" + ("" if custom else " or a base margin")
        if intercept is None:
            intercept = uses_intercept(start, starts[0], link is LOG, sample)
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
            if may_have_sentinel:
                require_no_sentinel(ensembles, sample.table[list(features)])
        family = _FAMILIES.get(objective)
        power = variance_power(learner["objective"]) if family == "tweedie" else None
    if len(parts) > 1:
        labels = [str(k) for k in range(len(parts))]
    else:
        labels = ["1" if objective.startswith("binary:") else "prediction"]
    outputs: dict[str, tuple[Part, ...]] = {
        label: (part,) for label, part in zip(labels, parts, strict=True)
    }
    offset = "" if intercept else ", with an offset or log exposure in place of its intercept"
    description = f"XGBoost, {objective}{offset}, {size}"
    levels = Inputs(coders).levels(features)
    found = Model(
        features, outputs, link, description, None, tolerance, family, power, levels=levels
    )
    if booster is None:
        return found
    recodes = bool(body.get("cats", {}).get("enc")) or not levels
    table = partial(_table, Inputs(coders), names, recodes)
    library = _Library(booster, table, rounds, missing, 0 if intercept else len(parts), linear)
    if (
        link is IDENTITY
        and len(parts) > 1
        and not linear
        and library.reorders(len(features), len(parts))
    ):
        predict = partial(library, kind="value")
        return from_function(predict, features, labels, link, f"{description}, sorted").like(found)
    return replace(found, native=library)


def _table(inputs: Inputs, names: list[str] | None, recodes: bool, frame: pd.DataFrame) -> Any:
    """Return the rows with their own labels if the library can look those up, else with codes."""
    if not recodes:
        return np.column_stack(inputs(frame))
    return inputs.for_library(frame, names if inputs.has_levels else None)


@dataclass(frozen=True, eq=False)
class _Library:
    """XGBoost's own prediction."""

    booster: xgb.Booster
    table: Callable[[pd.DataFrame], Any]
    rounds: int
    missing: float
    margins: int
    """The number of outputs if a margin replaces the intercept, else 0."""
    linear: bool

    def __call__(self, rows: Any, kind: str = "margin", prepared: bool = False) -> Floats:
        X = rows if prepared else self.table(rows)
        margin = np.zeros((X.shape[0], self.margins)) if self.margins else None
        if self.linear:
            data = xgb.DMatrix(X, base_margin=margin, missing=self.missing)
            return self.booster.predict(data, output_margin=True, validate_features=False)
        return self._predict(X, margin, kind)

    def reorders(self, inputs: int, outputs: int) -> bool:
        """Tell whether predictions are put in order, as quantiles are from version 3.4."""
        row, falling = np.full((1, inputs), np.nan), -1e30 * np.arange(outputs)[None]
        return bool((np.diff(self._predict(row, falling, "value")) >= 0).all())

    def _predict(self, X: Any, margin: Any, kind: str) -> Floats:
        with _openmp().limit(limits=1):  # Its idle threads would spin, and slow ours.
            return self.booster.inplace_predict(
                X,
                iteration_range=(0, self.rounds),
                predict_type=kind,
                missing=self.missing,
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
        categorical_coder(sample, name, levels) if kind == "c" else single
        for name, kind, levels in zip(features, kinds, stored, strict=True)
    ]
