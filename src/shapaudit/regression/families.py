"""Outcome families: link, variance and deviance, each defined once."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.models.links import IDENTITY, LOG, LOGIT, Link

_TINY = 1e-12


@dataclass(frozen=True)
class Family:
    """A binomial outcome, or one whose variance is the mean to `power`."""

    name: str
    link: Link
    power: float = 0.0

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

    def deviance(self, response: Floats, mean: Floats) -> Floats:
        """Return each row's deviance per unit of mass."""
        y, mu, p = response, self.inside(mean), self.power
        if self.name == "gaussian":
            return (y - mu) ** 2
        if self.name == "binomial":
            return 2 * (special.rel_entr(y, mu) + special.rel_entr(1 - y, 1 - mu))
        if self.name == "poisson":
            return 2 * special.kl_div(y, mu)
        if self.name == "gamma":
            return 2 * (np.log(mu / y) + y / mu - 1)
        own = y ** (2 - p) / ((1 - p) * (2 - p))
        return 2 * (own - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p))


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


def choose_family(sample: Sample, family: str | Family | None = None) -> Family:
    """Return the named family, checked against the target, or infer one from the target."""
    y = sample.response
    if not isinstance(family, Family):
        name = _infer(sample) if family is None else str(family).lower()
        if name not in FAMILIES:
            raise InputError(f"Unknown family {family!r}. Choose from {', '.join(FAMILIES)}.")
        family = FAMILIES[name]
    if family.name == "gaussian":
        return family
    outside, needs = {
        "binomial": ((y < 0) | (y > 1), "between 0 and 1"),
        "gamma": (y <= 0, "above zero"),
    }.get(family.name, (y < 0, "of zero or more"))
    if outside.any():
        per = "" if sample.exposure is None else " per unit of exposure"
        raise InputError(
            f"The {family.name} family needs values {needs}{per}, but target column "
            f"{sample.target!r} is outside that range in {outside.sum():,} rows (the first is data "
            f"row {outside.argmax() + 1}). Correct those rows or choose another family."
        )
    return family


def _infer(sample: Sample) -> str:
    y = sample.y
    assert y is not None
    if y.min() < 0:
        return "gaussian"
    if sample.exposure is None and np.isin(y, (0, 1)).all():
        return "binomial"
    zeros = np.mean(y == 0)
    if (y == np.round(y)).all() and (zeros > 0 or sample.exposure is not None):
        # Small whole numbers are counts; large ones are rounded amounts.
        typical = np.median(y[y > 0])
        if typical <= 20:
            return "poisson"
    if zeros > 0:
        return "tweedie" if zeros > 0.2 else "gaussian"
    skewness = np.mean((y - y.mean()) ** 3) / y.std() ** 3
    return "gamma" if skewness > 2 else "gaussian"
