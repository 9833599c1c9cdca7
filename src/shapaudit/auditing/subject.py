"""What is to be audited: the data with each column's role, and the user's models, all checked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapaudit.auditing.roles import Roles, assign_roles
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError, ModelError
from shapaudit.io.files import load_table
from shapaudit.models.matching import widen
from shapaudit.models.model import Model, Scored
from shapaudit.models.read import read_own_inputs
from shapaudit.models.saved import load_model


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
    models = [
        load_model(each, allow_pickle=allow_pickle) if isinstance(each, str | os.PathLike) else each
        for each in (model, compare_model)
        if each is not None
    ]
    loaded = load_table(data, **read_options)
    roles = assign_roles(loaded, **columns)
    if not models:
        return Subject(roles, None, None)

    # A model reads the columns as they came, and may take some that would otherwise be left out.
    as_given = roles.sample if loaded.source is None else replace(roles.sample, table=loaded.frame)
    read = [read_own_inputs(each, as_given).select(output) for each in models]
    inputs = list(dict.fromkeys(name for each in read for name in each.features))
    roles = assign_roles(loaded, model_inputs=inputs, **columns)
    for option, name in roles.options.items():
        if name in inputs:
            raise ModelError(
                f"The model takes column {name!r} as an input, so it cannot also be `{option}`: "
                "whether the predictions already allow for it is unknown. Leave that option out to "
                "audit the column as a feature, or give a model that predicts without it."
            )
    scored = [_score(each, roles.sample) for each in read]
    return Subject(roles, scored[0], scored[1] if len(scored) > 1 else None)


def _score(model: Model, sample: Sample) -> Scored:
    scored = widen(model, sample).on(sample.table)
    mean = model.mean(sample.with_offset(scored.prediction))
    moments = np.cov(mean, sample.response, aweights=sample.mass)
    chance = 4 * np.sqrt(moments[0, 0] * moments[1, 1] / len(sample))
    if sample.positive is not None and moments[0, 1] < -chance:
        raise ModelError(
            f"The model's predictions fall as {sample.target!r} becomes {sample.positive!r}, so it "
            "seems to predict the other label. Recode the target as 1 for the label that the model "
            "predicts and 0 for the other."
        )
    return scored
