"""The passes over the rows that a factor table needs. Each returns sums, so batches add up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shapaudit.arrays import Floats
from shapaudit.data.bins import Bands
from shapaudit.data.sample import Sample
from shapaudit.models.links import LOG, Link
from shapaudit.models.model import Scored
from shapaudit.pricing.scales import slope_of, to_link, to_mean
from shapaudit.regression.bands import band_design
from shapaudit.regression.families import Family

TOLERANCES = (0.01, 0.05, 0.1, 0.2)


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows, the model on them, and their bands."""

    sample: Sample
    scored: Scored
    bands: Mapping[str, Bands]

    def prices(self) -> Floats:
        return to_mean(self.scored.model.link, self.sample.with_offset(self.scored.prediction))


def information(batch: Batch, family: Family) -> Floats:
    """Return the information matrix of a GLM on the bands, at the model's own means."""
    weights = batch.sample.mass * family.information(family.inside(batch.prices()))
    return band_design(list(batch.bands.values())).gram(weights)


@dataclass(frozen=True, eq=False)
class Tariff:
    """A base and one effect per band of each feature, which add up on the scale of `link`."""

    link: Link
    base: float
    effects: Mapping[str, Floats]

    def prices(self, batch: Batch) -> Floats:
        """Price the rows. An offset applies as it does to the model."""
        score = np.full(len(batch.sample), self.base)
        for name, effect in self.effects.items():
            score += effect[batch.bands[name].index]
        own, mean = batch.scored.model.link, to_mean(self.link, score)
        if batch.sample.offset is None:
            return mean
        return to_mean(own, batch.sample.with_offset(to_link(own, mean)))

    def totals(self, batch: Batch, aim: Floats) -> Floats:
        """Return how far the table's total falls short of that of `aim`, and its slope."""
        mass, own = batch.sample.mass, self.prices(batch)
        return np.array([mass @ (aim - own), mass @ slope_of(self.link, own)])

    def balanced(self, totals: Floats) -> "Tariff":
        """Move the base to meet the total: exactly, or by one Newton step for the logit."""
        step = totals[0] / totals[1]
        step = np.log1p(step) if self.link == LOG else step
        return Tariff(self.link, self.base + float(step), self.effects)

    def errors(self, batch: Batch) -> dict[str, float]:
        """Return sums that say how far the table is from the model."""
        mass, model, own = batch.sample.mass, batch.prices(), self.prices(batch)
        error, centred = np.abs(own - model), model - to_mean(self.link, np.array(self.base))
        terms = {"mass": np.ones(len(mass)), "table": own, "model": model, "error": error}
        terms |= {"square error": error**2, "centred": centred, "square": centred**2}
        terms |= {f"{limit}": error > limit * np.abs(model) for limit in TOLERANCES}
        return {name: float(mass @ values) for name, values in terms.items()}


def distance(errors: Mapping[str, float], relative: bool) -> dict[str, float]:
    """Turn the total of `Tariff.errors` into measures for a reader."""
    mean = {name: total / errors["mass"] for name, total in errors.items()}
    variance = mean["square"] - mean["centred"] ** 2
    varies = variance > 1e-20 * mean["model"] ** 2
    found = {
        "share of the model's variance": 1 - mean["square error"] / variance if varies else np.nan,
        "mean absolute error": mean["error"],
    }
    if relative:
        found["mean absolute error / mean price"] = mean["error"] / mean["model"]
        found |= {f"exposure more than {t:.0%} off": mean[f"{t}"] for t in TOLERANCES}
        found["table total / model total"] = mean["table"] / mean["model"]
    return found
