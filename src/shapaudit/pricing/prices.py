"""A model's prices: its predictions on the scale of the outcome."""

import numpy as np

from shapaudit.arrays import Bools, Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.models.model import Scored
from shapaudit.regression.families import GAUSSIAN, Family, model_family
from shapaudit.study import Study

_LARGEST_COUNT = 5.0


def prices(scored: Scored, sample: Sample) -> Floats:
    """Return the predicted outcome per unit of exposure, offset included."""
    return scored.model.mean(sample.with_offset(scored.prediction))


def for_scoring(study: Study) -> Study:
    """Return the study or, if its inferred family cannot score the model, one of squared error."""
    mean = prices(study.scored, study.sample)
    unsuited = study.named_family is None and impossible(mean, study.family).any()
    return study.in_family(GAUSSIAN) if unsuited else study


def known_family(study: Study) -> Family | None:
    """Return the outcome's family or, without an outcome, the one named or trained with."""
    return model_family(study.model, study.named_family) if study.sample.y is None else study.family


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
