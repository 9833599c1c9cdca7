"""A model's prices: its predictions on the scale of the outcome."""

from typing import Any

import numpy as np

from shapaudit.arrays import Bools, Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.learning.users import family_for_link
from shapaudit.models.links import LOG, LOGIT
from shapaudit.models.model import Model, Scored
from shapaudit.models.read import read_model
from shapaudit.regression.families import FAMILIES, Family, choose_family

_LARGEST_COUNT = 5.0


def score(model: Any, sample: Sample, output: str | int | None) -> Scored:
    """Read one output of a user's model on the sample's rows."""
    return read_model(model, sample).select(output).on(sample.table)


def prices(scored: Scored, sample: Sample) -> Floats:
    """Return the predicted outcome per unit of exposure, offset included."""
    return scored.model.mean(sample.with_offset(scored.prediction))


def trained_family(model: Model, family: str | None) -> Family | None:
    """Return the family that the user names, or else the one the model is known to follow."""
    if family is None:
        return FAMILIES.get("binomial" if model.link == LOGIT else model.family or "")
    if family.lower() not in FAMILIES:
        raise InputError(f"Unknown family {family!r}. Choose from {', '.join(FAMILIES)}.")
    return FAMILIES[family.lower()]


def outcome_family(scored: Scored, sample: Sample, family: str | None) -> Family:
    """Return the named family, or else the one that suits both the model and the outcome."""
    model = scored.model
    if family is None and model.link == LOG and model.family in ("poisson", "tweedie"):
        family = model.family
    if model.link in (LOG, LOGIT):
        return family_for_link(sample, model.link, family)
    chosen = choose_family(sample, family)
    unsuited = family is None and impossible(prices(scored, sample), chosen).any()
    return FAMILIES["gaussian"] if unsuited else chosen


def impossible(mean: Floats, family: Family) -> Bools:
    """Mark the predictions that cannot be the mean of an outcome in `family`."""
    lowest = -np.inf if family.name == "gaussian" else 0.0
    highest = 1.0 if family.name == "binomial" else np.inf
    return ~np.isfinite(mean) | (mean < lowest) | (mean > highest)


def may_be_count(expected_per_row: float) -> bool:
    """Tell counts from amounts, which a Poisson objective also fits but which vary far more."""
    return expected_per_row <= _LARGEST_COUNT


def known_dispersion(family: Family | None, dispersion: float | None) -> float | None:
    """Return the dispersion if it is given, or if the family fixes it as for counts."""
    if dispersion is None:
        return 1.0 if family is not None and family.name in ("poisson", "binomial") else None
    if family is None or not 0 < dispersion < np.inf:
        raise InputError(
            f"dispersion is {dispersion}. Give a positive number, and the `family` it belongs to."
        )
    return dispersion
