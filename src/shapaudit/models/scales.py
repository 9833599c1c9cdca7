"""Putting a model on the scale that was declared, or asking when the outcome shows another."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError, ModelError
from shapaudit.models.games.blackbox import BlackBox
from shapaudit.models.links import IDENTITY, LOG, RAW, Link, expit
from shapaudit.models.model import Model

_PROBE_ROWS = 256
_ROUNDING = 1e-6
# These are not used on logs, and boosting under them may stop far below the outcome's level.
_RELATIVE_ERRORS = ("RMSPE", "MAPE", "mape", "reg:squaredlogerror")


def with_link(model: Model, link: Link) -> Model:
    """Return `model` on the scale that its user declared."""
    if model.link == link:
        return replace(model, open_link=False)
    if model.open_link or (model.link == IDENTITY and model.classes):
        outputs = {name: (BlackBox(_Linked(model.select(name), link)),) for name in model.outputs}
        description = f"{model.description}, on the {link.name} scale"
        return replace(
            model, outputs=outputs, link=link, description=description, native=None, open_link=False
        )
    if model.link not in (IDENTITY, RAW):
        raise ModelError(
            f"The model ({model.description}) records its own link, {model.link.name}, so it "
            f"cannot be {link.name}. Leave out `link`, or declare it for the predict function."
        )
    description = f"{model.description}, taken to score on the {link.name} scale"
    return replace(model, link=link, description=description, family=None)


@dataclass(frozen=True, eq=False)
class _Linked:
    model: Model
    link: Link

    def __call__(self, frame: pd.DataFrame) -> Floats:
        mean = self.model.on(frame).prediction
        with np.errstate(divide="ignore", invalid="ignore"):
            score = np.log(mean if self.link == LOG else mean / (1 - mean))
        if not np.isfinite(score).all():
            raise ModelError(
                f"The model predicts {mean[~np.isfinite(score)][0]:g} for some row, or for a mix "
                f"of two, which has no value on the {self.link.name} scale. Pass "
                'shapaudit.as_model(model, link="identity").'
            )
        return score


def for_ratios(model: Model, table: pd.DataFrame, *, only_products: bool = False) -> Model:
    """Put a function of undeclared scale on the log scale, unless it is a sum or can be negative.

    Effects that multiply are shared out as factors only there. With `only_products`, the function
    must be exactly a product of one factor for each feature.
    """
    if not model.open_link or model.classes:
        return model
    rng = np.random.default_rng(0)
    rows, others = (
        model.inputs(table).take(rng.integers(len(table), size=_PROBE_ROWS)) for _ in "ab"
    )
    rows, others = rows.reset_index(drop=True), others.reset_index(drop=True)
    # A sum keeps its total over two rows when they swap a feature, and a product its product.
    frames = [rows, others]
    for name in model.features:
        frames += [rows.assign(**{name: others[name]}), others.assign(**{name: rows[name]})]
    try:
        pairs = np.array([model.on(frame).prediction for frame in frames]).reshape(-1, 2, len(rows))
    except InputError:
        return model
    if pairs.min() <= 0 or np.ptp(pairs.sum(axis=1), axis=0).max() <= _ROUNDING * pairs.mean():
        return model
    if only_products and np.ptp(np.log(pairs).sum(axis=1), axis=0).max() > _ROUNDING:
        return model
    return with_link(model, LOG)


def require_outcome_units(model: Model, sample: Sample) -> None:
    """Ask for the link of a model that claims none, yet scores like the outcome's log or logit."""
    if sample.y is None or model.link != IDENTITY or len(model.outputs) > 1 or model.classes:
        return
    if any(objective in model.description for objective in _RELATIVE_ERRORS):
        return
    actual = np.average(sample.response, weights=sample.mass)
    if sample.response.min() < 0 or actual <= 0:
        return
    some = sample.take(np.flatnonzero(sample.mass)[:: max(len(sample) // _PROBE_ROWS, 1)])
    score = some.with_offset(model.on(some.table).prediction)
    predicted = np.average(score, weights=some.mass)
    if predicted > actual / 2 or (actual < 2 and score.min() >= 0):
        return
    chance = sample.response.max() <= 1
    means = expit(score) if chance else np.exp(np.minimum(score, 700))
    # A fit to the log aims at the geometric mean, and a custom objective at the mean.
    y = sample.response[sample.mass > 0]
    low = np.exp(np.log(y).mean()) / 2 if y.min() > 0 else actual / 20
    if low < np.average(means, weights=some.mass) < 2 * actual:
        link = "logit" if chance else "log"
        raise ModelError(
            f"The model's predictions average {predicted:.3g} where {sample.target!r} averages "
            f"{actual:.3g}, as if they were its {link}. If the model was fitted to a transformed "
            "outcome or with a custom objective, pass "
            + (
                "a function that turns them into the outcome's units"
                if model.open_link
                else f'shapaudit.as_model(model, link="{link}") (--link {link})'
            )
            + '. If not, declare link="identity".'
        )
