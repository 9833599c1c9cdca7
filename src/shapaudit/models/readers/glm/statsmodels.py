"""statsmodels' linear models, GLMs, GAMs and count models, from arrays or formulas."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.base.model import Model as Unfitted

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import ModelError
from shapaudit.models.declared import Declared
from shapaudit.models.games.calling import Predictor, model_errors
from shapaudit.models.links import IDENTITY, LOG, NAMED, Link
from shapaudit.models.matching import match_columns
from shapaudit.models.model import Model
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
    patsy_columns,
    with_patsy_levels,
)
from shapaudit.models.readers.glm.response import classes_in, with_response

_LINEAR = (sm.WLS, sm.GLS, sm.QuantReg, sm.RLM)
_COUNTS = (sm.Poisson, sm.NegativeBinomial, sm.NegativeBinomialP, sm.GeneralizedPoisson)


def read(results: Any, sample: Sample, told: Declared) -> Model | None:
    """Read the results of a fit, or return None for a kind of model that is not covered."""
    if isinstance(results, Unfitted):
        raise ModelError(
            f"The statsmodels {type(results).__name__} is not fitted. Pass what its fit() returns."
        )
    model: Any = getattr(results, "model", None)
    link = _link(model)
    if link is None:
        return None
    smooths = _smooths(model)
    smoothed = [factor.variables[0] for factor in smooths]
    if _design(model) is None:
        names = _coefficient_names(results)
        count = len(names) - sum(factor.width for factor in smooths)
        variables, features, columns = _from_arrays(model, names[:count], smoothed, sample)
    else:
        variables, features, columns = _from_formula(model, smoothed, sample)
    native = partial(_linear_predictor, results, variables, columns)
    columns = columns + [Column(((f, k),)) for f in smooths for k in range(f.width)]
    # A count model's dispersion comes after its coefficients.
    coefficients = np.asarray(results.params)[: len(columns)]
    outputs = {"prediction": design_parts(variables, columns, coefficients)}
    description = f"statsmodels {type(model).__name__}, {len(columns)} coefficients"
    family = _family(model)
    power = float(model.family.var_power) if family == "tweedie" else None
    found = Model(features, outputs, link, description, Predictor(native), 0.0, family, power)
    if (design := _design(model)) is not None:
        own = dict(zip(variables, features, strict=True))
        found = replace(found, levels=formula_levels(design, own))
        if isinstance(response := _response(model), str):
            found = with_response(found, response, sample)
        else:
            found = replace(found, classes=classes_in(response))
    return with_tolerance(found, sample.table)


def _link(model: Any) -> Link | None:
    if isinstance(model, _LINEAR):
        return IDENTITY
    if isinstance(model, _COUNTS):
        return LOG
    if isinstance(model, sm.Logit | sm.Probit):
        link = model.link
    elif isinstance(model, sm.GLM) and not isinstance(model, sm.NominalGEE | sm.OrdinalGEE):
        link = model.family.link
    else:
        return None
    # By name, because probit and others are subclasses of logit.
    name = type(link).__name__.lower()
    return NAMED.get(name) or Link(re.sub("(?<=inverse)power", "", name), link.inverse)


def _family(model: Any) -> str | None:
    name = type(getattr(model, "family", model)).__name__.lower()
    if name == "tweedie":
        return power_family(model.family.var_power)
    if name in ("gaussian", "binomial", "poisson", "gamma"):
        return name
    return {"logit": "binomial", "probit": "binomial", "ols": "gaussian"}.get(name)


def _design(model: Any) -> Any:
    """Return the fitted formula, if there is one. statsmodels 0.14 calls it `design_info`."""
    holder, suffix = (model, "_linear") if isinstance(model, sm.GLMGam) else (model.data, "")
    found = (getattr(holder, name + suffix, None) for name in ("model_spec", "design_info"))
    return next((design for design in found if design is not None), None)


def _is_patsy(design: Any) -> bool:
    return hasattr(design, "term_codings")


def _smooths(model: Any) -> list[Factor]:
    if not isinstance(model, sm.GLMGam):
        return []
    pairs = zip(model.smoother.variable_names, model.smoother.smoothers, strict=True)
    return [Factor((name,), each.dim_basis, partial(_smooth, each)) for name, each in pairs]


def _smooth(smoother: Any, frame: pd.DataFrame) -> Floats:
    return smoother.transform(number_matrix(frame)[:, 0])


def _coefficient_names(results: Any) -> list[str]:
    """Name the design's columns. A model saved without its data may have lost their names."""
    model, extra = results.model, getattr(results.model, "k_extra", 0)
    names = [str(name) for name in model.exog_names or ()]
    if not names:
        count, constant = len(results.params) - extra, model.data.const_idx
        return ["const" if j == constant else f"x{j + 1}" for j in range(count)]
    return names[: len(names) - extra * (names[-1] == "alpha")]


def _response(model: Any) -> str | list[str]:
    """Return a formula's left-hand side, or its columns if it has several."""
    try:
        return model.endog_names
    except AttributeError:  # It was saved without its data.
        return str(model.formula).partition("~")[0].strip()


def _from_arrays(
    model: Any, names: list[str], smoothed: list[str], sample: Sample
) -> tuple[list[str], tuple[str, ...], list[Column]]:
    """Return the model's variables, the sample's column for each, and the design's columns."""
    count = len(names)
    # statsmodels makes up x1, x2 and so on for an array.
    named = isinstance(model.data.orig_exog, pd.DataFrame) or not all(
        re.fullmatch(r"x\d+|const", name) for name in names
    )
    given = "const" in sample.table if named and sample.named else len(sample.features) == count
    # The column that add_constant put in may be left out of the data.
    columns = [
        Column((((Factor((name,), 1, number_matrix), 0),)) if given or name != "const" else ())
        for name in names
    ]
    variables = list(dict.fromkeys([*formula_variables(columns), *smoothed]))
    return variables, match_columns(sample, variables if named else None, len(variables)), columns


def _from_formula(
    model: Any, smoothed: list[str], sample: Sample
) -> tuple[list[str], tuple[str, ...], list[Column]]:
    design, trained = _design(model), getattr(model.data, "frame", None)
    known = [*(() if trained is None else trained), *sample.table.columns]
    if _is_patsy(design):
        columns = patsy_columns(partial(_design, model), known if trained is None else [*trained])
        used = formula_variables(columns)
    else:
        used = [name for names in formulaic_variables(design).values() for name in names]
    place = {name: k for k, name in enumerate(dict.fromkeys([*known, *used, *smoothed]))}
    variables = sorted({*used, *smoothed}, key=place.__getitem__)
    features = match_columns(sample, variables, len(variables))
    if not _is_patsy(design):
        probe = sample.table.iloc[:8][list(features)].set_axis(variables, axis="columns")
        with model_errors():
            columns = formulaic_columns(design, probe)
    return variables, features, columns


def _linear_predictor(
    results: Any, variables: list[str], columns: list[Column], frame: pd.DataFrame
) -> Floats:
    model = results.model
    inputs = frame = frame.set_axis(variables, axis="columns").reset_index(drop=True)
    if _is_patsy(design := _design(model)):
        inputs = with_patsy_levels(design, frame)
    elif design is None:
        used = formula_variables(columns)
        inputs = np.ones((len(frame), len(columns)))
        inputs[:, [bool(column.picks) for column in columns]] = number_matrix(frame[used])
    options: dict[str, Any] = {} if isinstance(model, _LINEAR) else {"which": "linear"}
    if isinstance(model, sm.GLMGam):
        options["exog_smooth"] = number_matrix(frame[model.smoother.variable_names])
    return results.predict(inputs, **options)
