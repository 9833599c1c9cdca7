"""From a user's model object to a `Model` that has been checked against it."""

from importlib import import_module
from typing import Any

from shapaudit.data.sample import Sample
from shapaudit.models.matching import match_columns, widen
from shapaudit.models.model import Model
from shapaudit.models.selfcheck import check_against_library

# A reader is imported only when the model is its library's. Its `read(model, sample)` returns a
# Model over the sample's columns, or None for a model that it cannot take apart.
_READERS = {
    "lightgbm": ("lightgbm.reader",),
    "xgboost": ("xgboost.reader",),
    "catboost": ("catboost.reader",),
    "sklearn": ("sklearn.pipeline", "sklearn.trees", "sklearn.linear"),
    "statsmodels": ("glm.statsmodels",),
    "glum": ("glm.glum",),
}


def take_apart(model: Any, sample: Sample) -> Model | None:
    """Return `model` as exact parts, unchecked, or None if no reader knows its structure."""
    libraries = dict.fromkeys(kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    for library in libraries:
        for reader in _READERS.get(library, ()):
            if found := import_module(f"shapaudit.models.readers.{reader}").read(model, sample):
                return found
    return None


def read_own_inputs(model: Any, sample: Sample) -> Model:
    """Read any model or callable as a function of just the columns that it takes."""
    if isinstance(model, Model):
        match_columns(sample, model.features, len(model.features))
        return model
    found = take_apart(model, sample)
    if found is None:
        found = import_module("shapaudit.models.games.blackbox").read(model, sample)
    check_against_library(found, sample.table)
    return found


def read_model(model: Any, sample: Sample) -> Model:
    """Read any model or callable as a function of the sample's features."""
    return widen(read_own_inputs(model, sample), sample)
