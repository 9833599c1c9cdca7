"""Outcomes of every family, whose mean given the features is exactly the nature's."""

from dataclasses import dataclass

import numpy as np
from scipy import special

SIGNALS = ("faint", "moderate", "strong", "sharp")
_POWERS = {"gaussian": 0.0, "poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
# For each signal: the link-scale mean's standard deviation, and the family's dispersion.
_SETTINGS = {
    "gaussian": ((1, 19), (1, 7 / 3), (1, 1 / 4), (1, 1 / 99)),
    "binomial": ((0.3, 1), (0.8, 1), (1.8, 1), (5, 1)),
    "poisson": ((0.2, 1), (0.45, 1), (0.8, 1), (0.8, 1)),
    "gamma": ((0.2, 1), (0.45, 0.5), (0.8, 0.2), (0.8, 0.01)),
    "tweedie": ((0.2, 6), (0.45, 3), (0.8, 1), (0.8, 0.02)),
}
_COUNTS = (0.15, 0.3, 1.5, 50)
FAMILIES = tuple(_SETTINGS)


@dataclass(frozen=True)
class Outcome:
    """A family at one strength of signal."""

    family: str
    signal: str

    @property
    def link(self) -> str:
        return {"gaussian": "identity", "binomial": "logit"}.get(self.family, "log")

    @property
    def spread(self) -> float:
        return _SETTINGS[self.family][SIGNALS.index(self.signal)][0]

    @property
    def dispersion(self) -> float:
        return _SETTINGS[self.family][SIGNALS.index(self.signal)][1]

    def intercept(self, eta: np.ndarray, rng: np.random.Generator) -> float:
        """Choose the level. Half of Gaussian outcomes are centred, and half positive."""
        if self.family == "gaussian":
            return rng.integers(2) * (10 * self.dispersion**0.5 + 5 - eta.min())
        if self.family == "binomial":
            return rng.uniform(-2, 0)
        return np.log(_COUNTS[SIGNALS.index(self.signal)]) if self.family == "poisson" else 0.0

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return {"identity": np.asarray, "logit": special.expit, "log": np.exp}[self.link](eta)

    def to_link(self, mean: np.ndarray) -> np.ndarray:
        return {"identity": np.asarray, "logit": special.logit, "log": np.log}[self.link](mean)

    def information(self, eta: np.ndarray) -> np.ndarray:
        """Return the Fisher information about `eta` in one unit of exposure."""
        mean = self.mean(eta)
        if self.family == "binomial":
            return mean * (1 - mean)
        power = 0.0 if self.family == "gaussian" else 2 - _POWERS[self.family]
        return mean**power / self.dispersion

    def deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        match self.family:
            case "gaussian":
                return (y - mean) ** 2
            case "binomial":
                return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))
            case "poisson":
                return 2 * special.kl_div(y, mean)
            case "gamma":
                return 2 * (y / mean - 1 - np.log(y / mean))
        return 4 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean)

    def draw(
        self,
        eta: np.ndarray,
        exposure: np.ndarray,
        shared: np.ndarray,
        correlation: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return each row's total. `shared` is a standard normal that related rows have in common.

        It enters as noise, through a normal copula, or as a frailty of mean 1, so that the mean
        given the features is the same whatever the `correlation`.
        """
        common, own = np.sqrt(correlation) * shared, np.sqrt(1 - correlation)
        mean, dispersion = self.mean(eta), self.dispersion
        if self.family == "gaussian":
            noise = common + own * rng.normal(size=len(eta))
            return exposure * mean + np.sqrt(exposure * dispersion) * noise
        if self.family == "binomial":
            chance = special.ndtr((special.ndtri(mean) + common) / own)
            return rng.binomial(exposure.astype(int), chance).astype(float)
        variance = min(dispersion, 0.02 if self.signal == "sharp" else 1.0)
        frailty = np.exp(np.sqrt(variance) * common - variance * correlation / 2)
        if self.family == "poisson":
            return rng.poisson(exposure * mean * frailty).astype(float)
        if self.family == "gamma":
            return rng.gamma(exposure / dispersion, dispersion * mean * frailty)
        claims = rng.poisson(exposure * frailty * 2 * np.sqrt(mean) / dispersion)
        return rng.gamma(claims, dispersion * np.sqrt(mean) / 2)
