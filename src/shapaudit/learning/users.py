"""A user's learner or fitted model, made fit to stand where the default learner does."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError, ModelError
from shapaudit.learning.default import DefaultLearner
from shapaudit.models.declared import as_model
from shapaudit.models.games.blackbox import has_black_box
from shapaudit.models.model import Model
from shapaudit.models.read import read_model
from shapaudit.regression.families import GAUSSIAN, Family

# A forest can predict exactly 0 or 1, which has no link-scale value.
_SMALLEST_SHARE_OF_MEAN = 0.01


def on_link_scale(model: Model, sample: Sample, family: Family, seed: int) -> Model:
    """Return `model` with exact attributions on the family's link scale.

    A model that has none is replaced by a copy fitted to its predictions. No outcome is used, so
    rows that the model never saw are as new to its copy.
    """
    if model.link.name == family.link.name and not has_black_box(model):
        return model
    mean = model.mean(model.on(sample.table).prediction)
    if family.name != "gaussian":
        low = _SMALLEST_SHARE_OF_MEAN * np.abs(mean).mean()
        high = 1 - _SMALLEST_SHARE_OF_MEAN * np.abs(1 - mean).mean()
        mean = np.clip(mean, low, high if family.name == "binomial" else None)
    predictions = replace(
        sample, y=family.to_link(mean), weights=sample.mass, exposure=None, offset=None
    )
    copy = DefaultLearner.of(predictions, GAUSSIAN, seed).fit(np.arange(len(sample)))
    return replace(copy, link=family.link, description=f"a copy of {model.description}")


def as_learner(
    learner: Any, sample: Sample, family: Family, seed: int
) -> "DefaultLearner | UserLearner":
    """Return the default learner, or one that fits copies of a scikit-learn-style estimator."""
    if learner is None:
        return DefaultLearner.of(sample, family, seed)
    check_learner(learner, "learner")
    return UserLearner(learner, sample, family, seed)


def check_learner(learner: Any, name: str) -> None:
    if isinstance(learner, type) or not (
        hasattr(learner, "fit") and hasattr(learner, "get_params")
    ):
        raise ModelError(
            f"The {name} is {learner!r}, not a scikit-learn estimator. Pass an instance with fit, "
            "predict and get_params, such as RandomForestRegressor()."
        )


@dataclass(frozen=True, eq=False)
class UserLearner:
    """Fits copies of a scikit-learn-style learner on any subset of a sample's rows."""

    learner: Any
    sample: Sample
    family: Family
    seed: int

    def fit(self, rows: Ints) -> Model:
        """Fit on the given rows and return the model of the link scale."""
        training = self.sample.take(rows)
        response, mass = _without_offset(training, self.family)
        try:
            learner = fit_copy(
                self.learner, training.restore(training.frame), response, mass, self.seed
            )
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"The learner could not be fitted: {error}. It must accept the features as they "
                "are given, and sample_weight if there are weights, exposure or an offset."
            ) from error
        # It was fitted here, to 0 and 1 and without a margin, so nothing about it is in doubt.
        told = as_model(learner, intercept=True, missing=np.nan, new_levels=True)
        model = read_model(told, replace(self.sample, y=None, positive=None)).select(None)
        return on_link_scale(model, self.sample, self.family, self.seed)


def fit_copy(learner: Any, table: Any, y: Array, mass: Floats, seed: int) -> Any:
    """Fit a copy of `learner`, with `seed` wherever it has none of its own."""
    copy = clone(learner)
    unseeded = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    copy.fit(table, y, **({weight_option(copy)[1]: mass / mass.mean()} if np.ptp(mass) else {}))
    return copy


def weight_option(learner: Any) -> tuple[Any, str]:
    """Return a learner's last step, and the keyword of `fit` that passes weights to it."""
    prefix = ""
    while isinstance(learner, Pipeline):
        prefix, learner = f"{prefix}{learner.steps[-1][0]}__", learner[-1]
    return learner, f"{prefix}sample_weight"


def _without_offset(sample: Sample, family: Family) -> tuple[Floats, Floats]:
    """Return a response and weights with the same likelihood as the sample's, but no offset."""
    if sample.offset is None:
        return sample.response, sample.mass
    if family.name == "gaussian":
        return sample.response - sample.offset, sample.mass
    if family.name == "binomial":
        raise InputError(
            "An offset on the log-odds cannot be passed to a scikit-learn-style learner. "
            "Leave out `learner` to use the default one, which takes it."
        )
    factor = np.exp(sample.offset)
    return sample.response / factor, sample.mass * factor ** (2 - family.power)
