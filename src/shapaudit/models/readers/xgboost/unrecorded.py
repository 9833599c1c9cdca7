"""What XGBoost does not store about its training, as far as its trees show it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.sample import Sample
from shapaudit.errors import ModelError
from shapaudit.trees.ensemble import Ensemble

Start = Literal["intercept", "elsewhere", "unclear", "unrecorded"]

_ROUNDS = 30
_FEW_ROUNDS = 6
_NINES = [10.0**digits - 1 for digits in range(2, 8)]
_LOW_SENTINELS = {-1.0, -9.0, -999.9, -1000.0, *(-nines for nines in _NINES)}
_HIGH_SENTINELS = set(_NINES)


def start_of_training(learner: dict[str, Any], body: dict[str, Any], intercept: float) -> Start:
    """Tell whether boosting started from the stored intercept.

    The intercept that XGBoost estimates fits the training data, so the step at the first tree's
    root is zero. From a `base_margin`, or under a custom objective, it is not. Row sampling adds
    noise, which shows as the jitter of later roots.
    """
    objective = learner["objective"]
    if "trees" not in body or learner["learner_model_param"].get("boost_from_average") != "1":
        return "unrecorded"
    trees = body["trees"][:_ROUNDS]
    roots = np.array([tree["base_weights"][0] for tree in trees], np.float64)
    first, spread = roots[0], np.abs(trees[0]["base_weights"]).max()
    if objective["name"] == "reg:squarederror":
        unit = max(float(spread), 0.1 * abs(intercept))
    elif variance_power(objective):
        unit = 1.0
    else:
        return "intercept" if abs(first) < 1e-4 * spread else "unrecorded"
    older = _step_after_one_newton_step(objective, intercept)
    unpenalised = first * (1 + 1 / max(float(trees[0]["sum_hessian"][0]), 1))  # By default.
    if abs(first) <= 1e-4 * unit or abs(unpenalised - older) <= 5e-6:
        return "intercept"
    enough = len(roots) >= _FEW_ROUNDS
    if enough:
        noise = np.median(np.abs(np.diff(roots, 2))) / 1.65
    else:
        noise = np.max(np.abs(np.diff(roots)) / 2, initial=0.05 * unit)
    if np.fmin(abs(first), abs(first - older)) > max(6 * noise, 0.05 * unit):
        capped = not np.isnan(older) and enough and first == roots[1]
        return "unclear" if capped else "elsewhere"
    return "intercept" if abs(first) <= (4 * noise if enough else 0.2 * unit) else "unclear"


def variance_power(objective: dict[str, Any]) -> float | None:
    """Return the power of the mean that the variance follows, for an objective with a log link."""
    if objective["name"] == "reg:tweedie":
        return round(float(objective["tweedie_regression_param"]["tweedie_variance_power"]), 6)
    return {"count:poisson": 1.0, "reg:gamma": 2.0}.get(objective["name"])


def _step_after_one_newton_step(objective: dict[str, Any], intercept: float) -> float:
    """Return the first root's step if the intercept is one Newton step from zero, else NaN.

    That is how version 2 estimates it under a log link, so there the first step is not zero.
    """
    power = variance_power(objective)
    if power is None:
        return np.nan
    damping = np.exp(float(objective.get("poisson_regression_param", {}).get("max_delta_step", 0)))
    step, fitted = intercept * damping, np.exp(intercept)
    above, below = 1 + step * (2 - power), 1 - step * (power - 1)
    if above <= 0 or below <= 0:
        return np.nan
    mean = above / below
    return float((mean - fitted) / ((power - 1) * mean + (2 - power) * fitted) / damping)


def uses_intercept(start: Start, intercept: float, log_link: bool, sample: Sample) -> bool:
    """Decide whether predictions include the intercept, or ask."""
    if sample.offset is not None:
        # A margin that holds the overall level leaves no trace, but is then near the intercept.
        if start != "intercept" or _near(sample, intercept, log_link):
            return False
    elif (
        not log_link or start == "intercept" or (start == "unrecorded" and sample.exposure is None)
    ):
        return True
    elif start == "elsewhere":
        return False
    raise ModelError(
        "XGBoost does not record whether it was trained with `base_margin`, which replaces its "
        "intercept, and this model's trees do not show it. Pass "
        "shapaudit.as_model(model, intercept=False) (--no-intercept) if it was, and intercept=True "
        "(--intercept) if not."
    )


def _near(sample: Sample, intercept: float, log_link: bool) -> bool:
    assert sample.offset is not None
    centre = sample.offset.mean()
    if log_link:
        factor = np.exp(sample.offset) * (1 if sample.exposure is None else sample.exposure)
        return bool(abs(np.log(factor.mean()) - intercept) <= 0.25)
    return bool(abs(centre - intercept) <= sample.offset.std())


def require_no_sentinel(ensembles: Sequence[Ensemble], frame: pd.DataFrame) -> None:
    """Ask about a number in the data that may have stood for "missing", if it would matter."""
    trees = ensembles[0]
    splits = trees.left >= 0
    if trees.category_set is not None:
        splits &= trees.category_set < 0
    for j in np.unique(trees.column[splits]):
        column, own = frame.iloc[:, j], splits & (trees.column == j)
        if is_categorical(column):
            continue
        values, cuts = numbers(column), trees.threshold[own]
        for value, nearest in _suspects(values, cuts):
            # Cuts are values of training, or midpoints, so a cut here shows that it was a number.
            shown = (max(value, nearest), (value + nearest) / 2)
            if np.isclose(cuts[:, None], shown, rtol=1e-6, atol=1e-12).any():
                continue
            if ((value <= cuts) != trees.missing_left[own]).any():
                raise ModelError(
                    f"Column {column.name!r} has the value {value:g}, which may stand for a "
                    "missing one, and XGBoost does not save its `missing` setting. Pass "
                    f"shapaudit.as_model(model, missing={value:g}) (--model-missing {value:g}) if "
                    'training had it, and missing=float("nan") (--model-missing nan) if not.'
                )


def _suspects(values: Floats, cuts: Floats) -> list[tuple[float, float]]:
    """Return the usual stand-ins among a column's values, each with the nearest other value."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    found: list[tuple[float, float]] = []
    if low in _LOW_SENTINELS:
        nearest = np.min(values, where=values > low, initial=np.inf)
        if nearest > low / 2 and (low != -1 or nearest >= 0):
            found.append((low, nearest))
    if high in _HIGH_SENTINELS:
        nearest = np.max(values, where=values < high, initial=-np.inf)
        if nearest < 0.9 * high and (np.isfinite(nearest) or high > cuts.max()):
            found.append((high, nearest))
    # A cut just past twice the largest value parts the missing from the rest. Zeros are missing in
    # a sparse matrix, and are the likely ones if nothing else is.
    parting = np.isclose(cuts, 2 * high + 1e-5, rtol=1e-6).any() and high > 0
    if parting and (values == 0).any() and not np.isnan(values).any():
        found.append((0.0, np.min(values, where=values > 0, initial=np.inf)))
    return found
