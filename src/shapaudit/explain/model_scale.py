"""Fitting the outcome on a model's own link scale, so that the two can be compared."""

from shapaudit.data.sample import Sample
from shapaudit.learning.crossfit import CrossFit, cross_fit
from shapaudit.models.links import Link
from shapaudit.regression.families import FAMILIES, Family

_FAMILY_OF_LINK = {"identity": "gaussian", "log": "poisson", "logit": "binomial"}


def family_on(link: Link, sample: Sample, family: Family) -> Family | None:
    """Return `family` if it has that link, else one that does; None if the outcome fits none."""
    if family.link.name == link.name:
        return family
    # An offset is on the family's scale, and has no meaning on another.
    if link.name not in _FAMILY_OF_LINK or sample.offset is not None:
        return None
    y = sample.response
    fits = link.name == "identity" or (y.min() >= 0 and (link.name == "log" or y.max() <= 1))
    return FAMILIES[_FAMILY_OF_LINK[link.name]] if fits else None


def refit_on(link: Link, fit: CrossFit, seed: int) -> CrossFit | None:
    """Return `fit` if it is on that scale, else a new one that is; None if there can be none."""
    family = family_on(link, fit.sample, fit.family)
    if family is None:
        return None
    return fit if family is fit.family else cross_fit(fit.sample, family, seed=seed)
