"""A model's prices: its predictions on the scale of the outcome."""

from typing import Any

import numpy as np

from shapaudit.arrays import Bools, Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.models.model import Scored
from shapaudit.models.read import read_model
from shapaudit.regression.families import GAUSSIAN, Family, choose_family

_LARGEST_COUNT = 5.0


def score(model: Any, sample: Sample, output: str | int | None) -> Scored:
    """Read one output of a user's model on the sample's rows."""
    return read_model(model, sample).select(output).on(sample.table)


def prices(scored: Scored, sample: Sample) -> Floats:
    """Return the predicted outcome per unit of exposure, offset included."""
    return scored.model.mean(sample.with_offset(scored.prediction))


def outcome_family(scored: Scored, sample: Sample, family: str | None) -> Family:
    """Return the family to score a model by: squared error if the outcome's own cannot."""
    chosen = choose_family(sample, family, scored.model)
    unsuited = family is None and impossible(prices(scored, sample), chosen).any()
    return GAUSSIAN if unsuited else chosen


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
