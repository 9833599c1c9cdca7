"""What is to be audited: the data with each column's role, and the user's models, all checked."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.auditing.counts import expand, rows_as_given
from shapaudit.auditing.roles import Roles, assign_roles
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError, ModelError
from shapaudit.io.cells import Reading
from shapaudit.io.files import Loaded, load_table
from shapaudit.models.declared import Declared, declared
from shapaudit.models.links import LOG, NAMED
from shapaudit.models.matching import widen
from shapaudit.models.model import Model, Scored
from shapaudit.models.read import read_own_inputs
from shapaudit.models.saved import load_model
from shapaudit.models.scales import for_ratios, with_link
from shapaudit.models.wrappers import is_xgboost
from shapaudit.regression.families import choose_family


@dataclass(frozen=True, eq=False)
class Subject:
    """Checked inputs. Without a model, the audit fits one."""

    roles: Roles
    model: Scored | None
    other: Scored | None
    """The version that `model` is compared with."""


def prepare(
    data: Any,
    columns: Mapping[str, Any],
    *,
    model: Any,
    compare_model: Any,
    output: str | int | None,
    allow_pickle: bool,
    read_options: Mapping[str, Any],
) -> Subject:
    """Read the data and the models. `columns` holds the options of `assign_roles`."""
    if model is None:
        given = {"compare_model": compare_model, "output": output}
        given["held_out"] = None if columns["held_out"] is False else columns["held_out"]
        for option, value in given.items():
            if value is not None:
                raise InputError(f"`{option}` is about your own model. Give `model` too.")
    told = [_loaded(each, allow_pickle) for each in (model, compare_model) if each is not None]
    if any(is_xgboost(each.model) for each in told):  # Of two versions, only that one needs it.
        told = [each if is_xgboost(each.model) else replace(each, intercept=None) for each in told]
    loaded, columns = expand(load_table(data, **read_options), columns)
    with rows_as_given(columns.get("origin")):
        return _subject(loaded, columns, told, output)


def _subject(
    loaded: Loaded, columns: Mapping[str, Any], told: list[Declared], output: str | int | None
) -> Subject:
    roles = assign_roles(loaded, tentative=bool(told), **columns)
    if not told:
        return Subject(roles, None, None)

    # A model reads the columns as they came, and may take some that would otherwise be left out.
    as_given = replace(roles.sample, table=loaded.frame.copy(deep=False))
    read = [_read(each, as_given, loaded) for each in told]
    inputs = list(dict.fromkeys(name for each in read for name in each.features))
    if output is not None and columns.get("positive") is None and read[0].outcome is not None:
        columns = {**columns, "positive": replace(read[0], outcome=None).select(output).positive}
    roles = assign_roles(_as_read(loaded, as_given.table, read), model_inputs=inputs, **columns)
    for option, name in roles.options.items():
        if name in inputs:
            raise ModelError(
                f"The model takes column {name!r} as an input, so it cannot also be `{option}`: "
                "whether the predictions already allow for it is unknown. Leave that option out to "
                "audit the column as a feature, or give a model that predicts without it."
            )
    sample = roles.sample
    chosen = _on_one_scale([each.facing(sample).select(output) for each in read], sample)
    scored = [_score(each, sample) for each in chosen]
    return Subject(roles, scored[0], scored[1] if len(scored) > 1 else None)


def _loaded(model: Any, allow_pickle: bool) -> Declared:
    told = declared(model)
    if isinstance(told.model, str | os.PathLike):
        return replace(told, model=load_model(told.model, allow_pickle=allow_pickle))
    return told


def _read(told: Declared, sample: Sample, loaded: Loaded) -> Model:
    try:
        return read_own_inputs(told, sample, as_file=loaded.source is None)
    except InputError as error:
        # A cell that could not be read says more than the model's failure on it.
        for name, reading in loaded.readings.items() if loaded.source is None else ():
            if reading.problem and repr(name) in str(error) and "not know" not in str(error):
                raise InputError(reading.problem) from None
        raise


def _as_read(loaded: Loaded, table: pd.DataFrame, models: Sequence[Model]) -> Loaded:
    """Return the data with the models' inputs in the spelling that they read."""
    readings = dict(loaded.readings)
    for model in models:
        for name in filter(readings.__contains__, model.features):
            if name not in model.levels and readings[name].problem:
                continue
            if readings[name].problem or not table[name].equals(loaded.frame[name]):
                readings[name] = Reading(table[name], ("read as in the model's training",))
    return replace(loaded, frame=table, readings=readings)


def _on_one_scale(models: list[Model], sample: Sample) -> list[Model]:
    """Give functions of undeclared scale the other version's, or else the log if they multiply."""
    links = [each.link for each in models if not each.open_link and each.link in NAMED.values()]
    if not links:
        if not any(each.open_link for each in models):
            return models
        skewed = False
        with suppress(InputError):  # The audit itself says what is wrong with the outcome.
            skewed = choose_family(sample, None).link == LOG
        found = [for_ratios(each, sample.table, only_products=not skewed) for each in models]
        return found if len({each.link.name for each in found}) == 1 else models
    return [with_link(each, links[0]) if each.open_link else each for each in models]


def _score(model: Model, sample: Sample) -> Scored:
    scored = widen(model, sample).on(sample.table)
    mean = model.mean(sample.with_offset(scored.prediction))
    moments = np.cov(mean, sample.response, aweights=sample.mass)
    chance = 4 * np.sqrt(moments[0, 0] * moments[1, 1] / len(sample))
    # Where the labels say which class is which, a model that is wrong is merely a bad one.
    if sample.positive is not None and model.outcome is None and moments[0, 1] < -chance:
        other = model.classes and model.classes[model.flipped]
        remedy = f", or choose the model's other class with output={other!r}" if other else ""
        raise ModelError(
            f"The model's predictions fall as {sample.target!r} becomes {sample.positive!r}, so it "
            "seems to predict the other label. Name the label that it predicts with `positive`"
            f"{remedy}."
        )
    return scored
