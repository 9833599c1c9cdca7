"""From a user's model object to a `Model` that has been checked against it."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np

from shapaudit.data.sample import Sample
from shapaudit.data.screening import kind_of
from shapaudit.data.written import settle, written_of
from shapaudit.errors import InputError, ModelError
from shapaudit.models import spelling
from shapaudit.models.declared import Declared, declared
from shapaudit.models.games import blackbox
from shapaudit.models.links import LOGIT, NAMED
from shapaudit.models.matching import match_columns, widen
from shapaudit.models.model import Model
from shapaudit.models.readers.tree_inputs import DatesError
from shapaudit.models.recoding import Recoding
from shapaudit.models.saved import OTHER_VERSION, load_model
from shapaudit.models.scales import require_outcome_units, with_link
from shapaudit.models.selfcheck import check_against_library, telling_rows
from shapaudit.models.wrappers import classes_of, is_xgboost, libraries, members

# A reader is imported only when the model is its library's. Its `read(model, sample, told)` returns
# a Model over the sample's columns, or None for a model that it cannot take apart.
_READERS = {
    "lightgbm": ("lightgbm.reader",),
    "xgboost": ("xgboost.reader",),
    "catboost": ("catboost.reader",),
    "sklearn": ("sklearn.pipeline", "sklearn.trees", "sklearn.linear"),
    "statsmodels": ("glm.statsmodels",),
    "glum": ("glm.glum",),
}


def read_model(model: Any, sample: Sample) -> Model:
    """Read any model or callable as a function of the sample's features.

    Columns of `sample.table` that came from a file are given, in place, the model's spelling.
    """
    return widen(read_own_inputs(model, sample), sample)


def read_own_inputs(model: Any, sample: Sample, *, as_file: bool = False) -> Model:
    """Read any model or callable as a function of just the columns that it takes.

    `as_file` says that the user gave the path of the table, and not a frame read from it.
    """
    told = declared(model)
    if isinstance(told.model, str | os.PathLike):
        told = replace(told, model=load_model(told.model))
    if told.intercept is False and not is_xgboost(told.model):
        raise ModelError(
            "Only XGBoost stores an intercept that training may not have used. Leave out "
            "`intercept` (--no-intercept) for this model."
        )
    # A function that is given with a frame is written for that frame.
    plain = inspect.isfunction(told.model) or isinstance(told.model, partial)
    if isinstance(told.model, Model):
        plain = told.model.open_link and not told.model.levels
    read = partial(_read, told)
    with _true_causes(told.model, sample):
        if written_of(sample.table) is None or (plain and not as_file):
            found = read(sample)
        else:
            found = _in_its_spelling(read, told, sample, as_file)
    if told.link is not None:
        found = with_link(found, NAMED[told.link])
    if told.link != "identity" and not plain:
        require_outcome_units(found, sample)
    return found.facing(sample)


@contextmanager
def _true_causes(model: Any, sample: Sample) -> Iterator[None]:
    """Explain a failure on an input of lists, or of a pickle that another version wrote."""
    try:
        yield
    except (AttributeError, TypeError, ModelError) as error:
        if isinstance(error, TypeError) and "unhashable" in str(error):
            nested = [name for name, c in sample.table.items() if kind_of(c) == "nested"]
            if nested:
                raise InputError(
                    f"The model takes a column that holds lists or records ({nested[0]!r} does). "
                    "Give it one value in each row."
                ) from None
        versions = getattr(model, "__dict__", {}).get(OTHER_VERSION)
        if versions is None or (isinstance(error, ModelError) and error.__cause__ is None):
            raise
        raise ModelError(
            f"The model does not work here, and comes from another version ({versions}). Install "
            f"the version used in training. The failure was: {error}"
        ) from error


def _in_its_spelling(
    read: Callable[[Sample], Model], told: Declared, sample: Sample, as_file: bool
) -> Model:
    """Read a model whose table came from a file, and leave the table as the model needs it."""
    table, errors = sample.table, []
    offered = (spelling.spellings_of(table, name, as_file) for name in table.columns)
    for columns, start in spelling.starting_points({c.name: c for c in offered if c is not None}):
        try:
            trial = replace(sample, table=spelling.respelled(table, columns, start))
            found = _unchecked(told, trial, Recoding.of(told, trial))
            ways = spelling.best_ways(found, trial.table, columns, start)
            if all(way == start[name] for name, way in ways.items()):
                found = _checked(found, trial)
            else:
                trial = replace(sample, table=spelling.respelled(table, columns, start | ways))
                found = read(trial)
            if isinstance(told.model, Model):  # It was checked on another table, so try this one.
                rows = trial.table.take(telling_rows(found.inputs(trial.table)))
                found.select(next(iter(found.outputs))).on(rows).prediction  # noqa: B018
        except InputError as error:
            errors.append(error)
            continue
        for name in (name for name, way in ways.items() if way != "read"):
            table[name] = trial.table[name]
        vars(sample).pop("frame", None)
        settle(table, found.features)
        return found
    # Our own refusals say more than a library's failure on a spelling that was merely tried.
    raise next(
        (error for error in errors if error.__cause__ is None), errors[min(1, len(errors) - 1)]
    )


def _read(told: Declared, sample: Sample) -> Model:
    recoding = Recoding.of(told, sample)
    while True:
        try:
            return _checked(_unchecked(told, sample, recoding), sample)
        except DatesError as error:
            # Libraries take a polars table's dates as the whole numbers that it holds them as.
            if error.column in recoding.coders or error.column not in sample.table:
                raise
            if not nw.dependencies.is_polars_dataframe(
                sample.restore(sample.table[[error.column]][:1])
            ):
                raise
            recoding = recoding.with_dates(error.column, sample)


def _unchecked(told: Declared, sample: Sample, recoding: Recoding) -> Model:
    model = told.model
    if isinstance(model, Model):
        match_columns(sample, model.features, len(model.features))
        return replace(model, native=None)
    if recoding.coders:
        sample = replace(sample, table=recoding(sample.table))
    found = take_apart(model, sample, told) or call(model, sample)
    if found.classes is None and len(found.outputs) == 1:
        unlabelled = ("0", "1") if found.link == LOGIT else None
        found = replace(found, classes=classes_of(model) or unlabelled)
    return replace(recoding.before(found), new_levels=told.new_levels)


def _checked(model: Model, sample: Sample) -> Model:
    for name, known in () if model.new_levels else model.levels.items():
        if why := known.mismatch(sample.table[name]):
            raise ModelError(
                f"{why} Give the column the labels that it had in training. If the levels really "
                "are new, pass shapaudit.as_model(model, new_levels=True) (--new-levels)."
            )
    check_against_library(model, sample.table)
    return model


def take_apart(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Return `model` as its reader sees it, unchecked, or None if no reader knows it."""
    for library in libraries(model):
        for reader in _READERS.get(library, ()):
            module = import_module(f"shapaudit.models.readers.{reader}")
            if found := module.read(model, sample, told):
                return found
    return None


def call(model: Any, sample: Sample) -> Model:
    """Read a model through its predictions. One inside it may still tell its inputs and levels."""
    for member in members(model):
        with suppress(InputError):
            if inner := take_apart(
                member, sample, Declared(member, intercept=True, missing=np.nan)
            ):
                return blackbox.read(model, sample, inner)
    return blackbox.read(model, sample)
