"""glum's generalised linear models, from arrays, frames or formulas."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapaudit.arrays import Floats
from shapaudit.data.columns import recode
from shapaudit.data.sample import Sample
from shapaudit.errors import ModelError
from shapaudit.models.declared import Declared
from shapaudit.models.games.calling import Predictor, model_errors
from shapaudit.models.levels import Labels
from shapaudit.models.links import NAMED, Link
from shapaudit.models.matching import match_columns
from shapaudit.models.model import Model
from shapaudit.models.polynomial import Matrix
from shapaudit.models.readers.design import (
    Column,
    Factor,
    design_parts,
    number_matrix,
    power_family,
    with_tolerance,
)
from shapaudit.models.readers.glm.formulas import (
    formula_levels,
    formula_variables,
    formulaic_columns,
    formulaic_variables,
)
from shapaudit.models.readers.glm.response import with_response
from shapaudit.models.readers.tree_inputs import Levels


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Read a fitted glum regressor, or return None for anything else."""
    if not (hasattr(model, "coef_") and hasattr(model, "linear_predictor")):
        return None
    named = hasattr(model, "X_model_spec_") or hasattr(model, "categorical_levels_")
    if hasattr(model, "X_model_spec_"):
        variables, features, columns = _from_formula(model.X_model_spec_, sample)
    else:
        columns = _from_table(model, named)
        variables = formula_variables(columns)
        features = match_columns(sample, variables if named else None, len(variables))
    parts = design_parts(variables, [*columns, Column(())], np.r_[model.coef_, model.intercept_])

    name = type(model.link_instance).__name__.lower().removesuffix("link")
    link = NAMED.get(name) or Link(name, partial(_mean, model.link_instance))
    feed = partial(pd.DataFrame.set_axis, labels=variables, axis="columns")
    native = Predictor(model.linear_predictor, feed if named else number_matrix)
    description = f"glum {type(model).__name__}, {len(columns)} coefficients"
    family, own = _family(model), dict(zip(variables, features, strict=True))
    power = float(model.family_instance.power) if family == "tweedie" else None
    found = Model(features, {"prediction": parts}, link, description, native, 0.0, family, power)
    if hasattr(model, "X_model_spec_"):
        # Its formulas hold every level as text.
        found = replace(found, levels=formula_levels(model.X_model_spec_, own, Levels))
        response = getattr(model, "y_model_spec_", None)
        found = found if response is None else with_response(found, str(response.formula), sample)
    elif named:
        stored = model.categorical_levels_.items()
        found = replace(found, levels={own[str(name)]: Labels.of(known) for name, known in stored})
    return with_tolerance(found, sample.table, model.coef_.dtype == np.float32)


def _family(model: Any) -> str | None:
    name = type(model.family_instance).__name__.removesuffix("Distribution").lower()
    if name == "tweedie":
        return power_family(model.family_instance.power)
    return name if name in ("binomial", "poisson", "gamma") else {"normal": "gaussian"}.get(name)


def _mean(link: Any, score: Floats) -> Floats:
    return link.inverse(np.array(score))


def _from_formula(spec: Any, sample: Sample) -> tuple[list[str], tuple[str, ...], list[Column]]:
    if not sample.named:
        raise ModelError("The model has a formula, but the table has no column names. Name them.")
    variables = sorted({name for names in formulaic_variables(spec).values() for name in names})
    features = match_columns(sample, variables, len(variables))
    with model_errors():
        return variables, features, formulaic_columns(spec, sample.table.iloc[:8])


def _from_table(model: Any, named: bool) -> list[Column]:
    names = dict.fromkeys(model.term_names_) if named else range(len(model.coef_))
    columns = []
    for name in names:
        factor = Factor((str(name),), 1, number_matrix)
        if named and name in model.categorical_levels_:
            levels = pd.Index(model.categorical_levels_[name], dtype=object)
            missing = "own" if model.has_missing_category_[name] else model.cat_missing_method
            dropped = int(model.drop_first)
            indicators = partial(_indicators, levels, missing, dropped)
            factor = Factor((str(name),), len(levels) + (missing == "own") - dropped, indicators)
        columns += [Column(((factor, k),)) for k in range(factor.width)]
    return columns


def _indicators(levels: pd.Index, missing: str, dropped: int, frame: pd.DataFrame) -> Matrix:
    column = frame.iloc[:, 0]
    codes = recode(column, levels)
    unseen = (codes < 0) & ~(column.isna().to_numpy() & (missing in ("own", "zero")))
    if unseen.any():
        raise ModelError(
            f"Column {column.name!r} has the value {column[unseen].tolist()[0]!r}, for which the "
            "model has no coefficient. Recode it as a level seen in training, or remove those rows."
        )
    every = sparse.eye_array(len(levels) + 1, format="csr")[codes]  # Missing is the last.
    return every[:, dropped : len(levels) + (missing == "own")]
