"""Fitting the outcome on a model's own link scale, so that the two can be compared."""

from shapaudit.data.sample import Sample
from shapaudit.learning.crossfit import CrossFit, cross_fit
from shapaudit.models.links import Link
from shapaudit.regression.families import Family, family_on


def matching_family(link: Link, sample: Sample, family: Family) -> Family | None:
    """Return `family` if it has that link, else one that does; None if the outcome fits none."""
    if family.link.name == link.name:
        return family
    # An offset is on the family's scale, and has no meaning on another.
    return family_on(link, sample) if sample.offset is None else None


def refit_on(link: Link, fit: CrossFit, seed: int) -> CrossFit | None:
    """Return `fit` if it is on that scale, else a new one that is; None if there can be none."""
    family = matching_family(link, fit.sample, fit.family)
    if family is None:
        return None
    return fit if family is fit.family else cross_fit(fit.sample, family, seed=seed)
