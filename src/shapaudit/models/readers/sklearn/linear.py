"""scikit-learn's linear models, GLMs and linear classifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.models.declared import Declared
from shapaudit.models.games.calling import Predictor, feeder, model_errors
from shapaudit.models.links import IDENTITY, LOG, LOGIT, RAW, SOFTMAX, Link, expit
from shapaudit.models.model import Model
from shapaudit.models.parts import Part, Prepared
from shapaudit.models.polynomial import linear_part
from shapaudit.models.readers.design import number_matrix, power_family, with_tolerance

_ELSEWHERE = {"LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis"}


@dataclass(frozen=True, eq=False)
class Linear:
    """A fitted linear estimator's numbers, with a row for each output."""

    coefficients: Floats
    intercepts: Floats
    outputs: list[str]
    link: Link
    family: str | None
    power: float | None
    score: Callable[[Any], Floats]
    """The estimator's own prediction on the link scale."""
    single: bool
    """Whether it was fitted in float32."""


def is_linear(model: Any) -> bool:
    """Tell whether `model` is one of scikit-learn's own linear estimators, and is fitted."""
    kind = type(model)
    known = kind.__module__.startswith("sklearn.linear_model.") or (
        kind.__module__.startswith("sklearn.") and kind.__name__ in _ELSEWHERE
    )
    return known and hasattr(model, "coef_") and hasattr(model, "intercept_")


def linear_form(model: Any, inputs: Any) -> Linear:
    """Describe a linear estimator, given a few rows that it accepts."""
    stored = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    coefficients = np.atleast_2d(stored).astype(np.float64)
    count = len(coefficients)
    intercepts = np.broadcast_to(model.intercept_, count).astype(np.float64)
    outputs = ["prediction"] if count == 1 else [str(k) for k in range(count)]
    link, score = IDENTITY, model.predict
    chosen = getattr(model, "link", "auto")
    if hasattr(model, "classes_"):
        outputs = [str(label) for label in model.classes_[-count:]]
        link, score = _class_link(model, inputs), model.decision_function
    elif chosen == "log" or (chosen == "auto" and _power(model) > 0):
        link, score = LOG, partial(_logged, model.predict)
    family = "binomial" if link is LOGIT else power_family(_power(model))
    power = _power(model) if family == "tweedie" else None
    single = stored.dtype == np.float32
    return Linear(coefficients, intercepts, outputs, link, family, power, score, single)


def _power(model: Any) -> float:
    """Return the variance power of a GLM, and NaN for any other estimator."""
    if type(model).__name__ == "TweedieRegressor":
        return model.power
    return {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}.get(type(model).__name__, np.nan)


def _logged(predict: Callable[[Any], Floats], table: Any) -> Floats:
    return np.log(predict(table))


def _class_link(model: Any, inputs: Any) -> Link:
    """Find the link from the probabilities, since it turns on the loss, solver and version."""
    if not hasattr(model, "predict_proba"):
        return RAW
    with model_errors():
        score, chances = model.decision_function(inputs), model.predict_proba(inputs)
    if score.ndim == 1:
        return LOGIT if np.allclose(expit(score), chances[:, 1], atol=1e-6) else RAW
    return SOFTMAX if np.allclose(special.softmax(score, axis=1), chances, atol=1e-6) else RAW


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Read a fitted linear estimator, or return None for any other."""
    if not is_linear(model):
        return None
    features, feed = feeder(model, sample)
    if not hasattr(model, "feature_names_in_"):
        feed = number_matrix
    found = linear_form(model, feed(sample.table.iloc[:64][list(features)]))
    source = np.arange(len(features))
    outputs: dict[str, tuple[Part, ...]] = {
        name: (Prepared(linear_part(row, start), number_matrix, source),)
        for name, row, start in zip(
            found.outputs, found.coefficients, found.intercepts, strict=True
        )
    }
    description = f"scikit-learn {type(model).__name__}, {len(features)} coefficients"
    native: Callable[[pd.DataFrame], Floats] = Predictor(found.score, feed)
    return with_tolerance(
        Model(
            features,
            outputs,
            found.link,
            description,
            native,
            family=found.family,
            power=found.power,
        ),
        sample.table,
        found.single,
    )
