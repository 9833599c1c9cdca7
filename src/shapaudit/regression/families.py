"""Outcome families: link, variance and deviance, and the one rule that chooses among them."""

import re
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from shapaudit.arrays import Bools, Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.models.links import IDENTITY, LOG, LOGIT, Link
from shapaudit.models.model import Model

_TINY = 1e-12
_ODD_SHARE = 0.01
"""Up to this share of the rows, such as refunds, may lie outside their family's range."""
_ODD_SHARE_OF_EVENTS = 0.05
_TYPICAL_COUNT = 20
_POWER = r"1\.\d*[1-9]\d*"


@dataclass(frozen=True)
class Family:
    """A binomial outcome, or one whose variance is the mean to `power`."""

    name: str
    link: Link
    power: float = 0.0

    def __str__(self) -> str:
        """The name under which `family=` takes it."""
        return self.name if self == FAMILIES[self.name] else f"{self.name}:{self.power:g}"

    def mean(self, eta: Floats) -> Floats:
        """Return the mean for link-scale predictions."""
        assert self.link.inverse is not None
        return self.link.inverse(eta)

    def to_link(self, mean: Floats) -> Floats:
        """Return the link-scale value of means, kept just inside their range."""
        mean = self.inside(mean)
        if self.name == "binomial":
            return special.logit(mean)
        return mean if self.name == "gaussian" else np.log(mean)

    def inside(self, mean: Floats) -> Floats:
        """Move means on or past the edge of the family's range to just inside it."""
        if self.name == "gaussian":
            return mean
        return np.clip(mean, _TINY, 1 - _TINY if self.name == "binomial" else None)

    def outside(self, response: Floats) -> Bools:
        """Mark the outcomes that the family cannot give."""
        lowest = -np.inf if self.name == "gaussian" else 0.0
        below = response <= lowest if self.name == "gamma" else response < lowest
        return below | (response > 1) if self.name == "binomial" else below

    def variance(self, mean: Floats) -> Floats:
        """Return the variance of a row of unit mass, up to the dispersion."""
        return mean * (1 - mean) if self.name == "binomial" else mean**self.power

    def score(self, response: Floats, mean: Floats) -> Floats:
        """Return the log likelihood's slope on the link scale, per unit of mass."""
        residual = response - mean
        return residual * mean ** (1 - self.power) if self.power > 1 else residual

    def information(self, mean: Floats) -> Floats:
        """Return the log likelihood's expected curvature on the link scale, per unit of mass."""
        return mean ** (2 - self.power) if self.power > 1 else self.variance(mean)

    def loss(self, response: Floats, eta: Floats) -> Floats:
        """Return minus the quasi-log-likelihood per unit of mass, which any response has."""
        y, p = response, self.power
        if self.name == "gaussian":
            return (y - eta) ** 2 / 2
        if self.name == "binomial":
            return np.log1p(np.exp(-np.abs(eta))) + np.maximum(eta, 0) - y * eta
        if self.name == "poisson":
            return np.exp(eta) - y * eta
        if self.name == "gamma":
            return y * np.exp(-eta) + eta
        return np.exp((1 - p) * eta) * (np.exp(eta) / (2 - p) - y / (1 - p))

    def deviance(self, response: Floats, mean: Floats) -> Floats:
        """Return each row's deviance per unit of mass.

        An outcome outside the range has no perfect fit. It is measured from a typical size.
        """
        if self.name == "gaussian":
            return (response - mean) ** 2
        mean, odd = self.inside(mean), self.outside(response)
        y = np.where(odd, mean, response) if odd.any() else response
        p = self.power
        if self.name == "binomial":
            half = special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)
        elif self.name == "poisson":
            half = special.kl_div(y, mean)
        elif self.name == "gamma":
            half = np.log(mean / y) + y / mean - 1
        else:
            own = y ** (2 - p) / ((1 - p) * (2 - p))
            half = own - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
        if odd.any():
            eta, unit = self.to_link(mean), self.to_link(np.abs(response).mean())
            half = np.where(odd, self.loss(response, eta) - self.loss(response, unit), half)
        return 2 * half


FAMILIES = {
    family.name: family
    for family in (
        Family("gaussian", IDENTITY),
        Family("binomial", LOGIT),
        Family("poisson", LOG, 1.0),
        Family("gamma", LOG, 2.0),
        Family("tweedie", LOG, 1.5),
    )
}


GAUSSIAN, BINOMIAL = FAMILIES["gaussian"], FAMILIES["binomial"]


def choose_family(
    sample: Sample, family: str | Family | None = None, model: Model | None = None
) -> Family:
    """Return the named family, checked against the outcome, or else the one that suits it.

    A model with a log or logit link decides the scale, wherever the outcome allows.
    """
    if family is None:
        linked = model is not None and model.link in (LOG, LOGIT)
        found = family_on(model.link, sample, model) if model and linked else None
        chosen = found or _named(_inferred(sample), model)
    else:
        chosen = _named(family, model)
    if not _holds(chosen, sample):
        needs = {"binomial": "between 0 and 1", "gamma": "above zero"}
        raise InputError(
            f"The {chosen.name} family needs values {needs.get(chosen.name, 'of zero or more')}"
            f"{'' if sample.exposure is None else ' per unit of exposure'}, but "
            f"{_odd_rows(chosen, sample)}. Correct those rows or choose another family."
        )
    return chosen


def model_family(model: Model, family: str | Family | None = None) -> Family | None:
    """Return the named family, or else the one that `model` is known to follow."""
    name = family or ("binomial" if model.link == LOGIT else model.family)
    return None if name is None else _named(name, model)


def family_on(link: Link, sample: Sample, model: Model | None = None) -> Family | None:
    """Return the family with this link that suits the model and the outcome, if any does."""
    names = {"identity": ["gaussian"], "logit": ["binomial"]}.get(link.name, [])
    if link.name == "log":
        y = sample.response[sample.mass > 0]
        usual = "poisson" if _are_counts(sample) else "tweedie" if _has_zeros(y) else "gamma"
        trained = model and model.family
        names = [trained] if trained in ("poisson", "gamma", "tweedie") else []
        names += [usual, "tweedie"]
    return next((f for name in names if _holds(f := _named(name, model), sample)), None)


def family_remarks(sample: Sample, family: Family) -> list[str]:
    """Return a sentence on the rows whose outcome the family cannot give, if there are any."""
    if not _odd(family, sample).any():
        return []
    return [
        f"The {family.name} family suits the bulk of the rows, but {_odd_rows(family, sample)}. "
        "They count at their own values in every total and interval."
    ]


def _named(family: str | Family, model: Model | None) -> Family:
    if isinstance(family, Family):
        return family
    name, _, power = str(family).lower().partition(":")
    if name not in FAMILIES or (power and not (name == "tweedie" and re.fullmatch(_POWER, power))):
        raise InputError(
            f"Unknown family {family!r}. Choose from {', '.join(FAMILIES)}, or give a Tweedie "
            "power between 1 and 2, as in 'tweedie:1.3'."
        )
    known = float(power) if power else model and model.power
    if name == "tweedie" and known and 1 < known < 2:
        return replace(FAMILIES[name], power=known)
    return FAMILIES[name]


def _odd(family: Family, sample: Sample) -> Bools:
    return family.outside(sample.response) & (sample.mass > 0)


def _odd_rows(family: Family, sample: Sample) -> str:
    odd = _odd(family, sample)
    return (
        f"target column {sample.target!r} is outside its range in {odd.sum():,} of {len(odd):,} "
        f"rows (the first is data row {odd.argmax() + 1})"
    )


def _are_odd(odd: Bools, y: Floats) -> bool:
    """Tell whether the marked rows are too few to say anything about the family."""
    return bool(odd.sum() <= min(_ODD_SHARE * len(y), _ODD_SHARE_OF_EVENTS * np.count_nonzero(y)))


def _holds(family: Family, sample: Sample) -> bool:
    y = sample.response[sample.mass > 0]
    odd = family.outside(y)
    if family.name == "binomial" or not odd.any():
        return not odd.any()
    return _are_odd(odd, y) and bool(sample.mass @ sample.response > 0)


def _has_zeros(y: Floats) -> bool:
    return not _are_odd(y <= 0, y)


def _outcomes(sample: Sample) -> Floats:
    """Return the outcomes of the rows that count, before any division by exposure."""
    return np.where(sample.response == 0, 0.0, np.asarray(sample.y))[sample.mass > 0]


def _are_counts(sample: Sample) -> bool:
    """Small whole numbers are counts; large ones are rounded amounts."""
    y = _outcomes(sample)
    whole = _are_odd(y % 1 != 0, y) and y.max() > 0
    return bool(whole and np.median(y[y > 0]) <= _TYPICAL_COUNT)


def _inferred(sample: Sample) -> str:
    y = _outcomes(sample)
    if not (_are_odd(y < 0, y) and sample.mass @ sample.response > 0):
        return "gaussian"
    bulk, zeros = y[y >= 0], np.count_nonzero(y == 0)
    if sample.exposure is None and np.isin(bulk, (0, 1)).all():
        return "binomial"
    if _are_counts(sample) and (sample.exposure is not None or zeros > max(len(y) / 1000, 1)):
        if sample.exposure is None:
            _refuse_class_codes(bulk, sample.target)
        return "poisson"
    if zeros > 0.2 * len(y):
        return "tweedie"
    bulk = np.delete(bulk, bulk.argmax())  # No one row decides.
    if np.sum((bulk - bulk.mean()) ** 3) <= 2 * len(bulk) * bulk.std() ** 3:
        return "gaussian"
    return "tweedie" if _has_zeros(y) else "gamma"


def _refuse_class_codes(y: Floats, target: str) -> None:
    """Counts thin out towards their largest value. Codes of classes stop abruptly."""
    top = y.max()
    above, from_top = special.pdtrc([top, top - 1], y.mean())
    beyond = np.sum(y == top) * above / max(from_top - above, _TINY)
    if top <= _TYPICAL_COUNT and beyond >= 5 and np.mean(y == top) >= 0.5 / (top + 1):
        raise InputError(
            f"Target column {target!r} holds whole numbers from 0 to {top:g}, with too many at the "
            "top to be counts, so they may be codes of classes. For classes, set one against the "
            "rest. For a rating choose family 'gaussian', and for capped counts 'poisson'."
        )
