"""Changes in price, and the size of those that refitting alone would bring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats
from shapaudit.data.bins import Bands
from shapaudit.data.folds import Folds, assign_folds
from shapaudit.data.sample import Sample
from shapaudit.inference.intervals import adjust, critical_value, tail
from shapaudit.inference.means import band_means
from shapaudit.learning.users import as_learner
from shapaudit.pricing.experience import Experience
from shapaudit.pricing.prices import known_dispersion, may_be_count, prices
from shapaudit.regression.families import Family

_STEPS = np.array([0.02, 0.05, 0.1, 0.2, 0.5])
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Moves:
    """Old and new predicted means on the same rows."""

    sample: Sample
    old: Floats
    new: Floats
    family: Family | None
    refits: tuple[Floats, ...]
    level: float

    @cached_property
    def relative(self) -> bool:
        return bool(self.old.min() > 0 and self.new.min() >= 0)

    @cached_property
    def share(self) -> Floats:
        return self.sample.mass / self.sample.mass.sum()

    def change(self, before: Floats, after: Floats) -> Floats:
        return after / before - 1 if self.relative else after - before

    def measures(self) -> dict[str, Callable[[Floats], Array]]:
        """Return functions of each row's change whose means sum up the changes."""

        def beyond(sign: int, size: float) -> Callable[[Floats], Array]:
            return lambda change: sign * change > size + _ROUNDING

        found: dict[str, Callable[[Floats], Array]] = {"mean absolute change": np.abs}
        for size in (0.05, 0.1, 0.2) if self.relative else ():
            found[f"exposure up by over {size:.0%}"] = beyond(1, size)
            found[f"exposure down by over {size:.0%}"] = beyond(-1, size)
        return found

    def individual_noise(self, learner: Any, seed: int) -> tuple[list[Floats], str]:
        """Return draws of each row's change under a mere refit, and a sentence on their source."""
        sample, family = self.sample, self.family
        if self.refits:
            words = f"Noise in single prices is from the {len(self.refits)} refits given."
            return [self.change(self.old, refit) for refit in self.refits], words
        if sample.y is None or family is None:
            return (
                [],
                "Noise in single prices is unknown: that needs the outcome, or refitted models.",
            )
        halves = Folds(assign_folds(len(sample), 2, groups=sample.groups, seed=seed))
        fitter = as_learner(learner, sample, family, seed)
        first, second = halves.map(
            lambda rows, _: prices(fitter.fit(rows).on(sample.table), sample)
        )
        # Fits to half the rows have about twice the variance of fits to all of them.
        gap = (second - first) / np.sqrt(2)
        draws = [gap, -gap]
        if self.relative and min(first.min(), second.min()) > 0:
            draws = [np.expm1(sign * np.log(second / first) / np.sqrt(2)) for sign in (1, -1)]
        elif self.relative:
            draws = [draw / self.old for draw in draws]
        who = "the learner given"
        if learner is None:
            who = "shapaudit's small learner (a more flexible model is noisier)"
        return draws, f"Noise in single prices is from fits to two halves of the rows by {who}."

    def distribution(self, noise: Sequence[Floats]) -> pd.DataFrame:
        """Return the share of the mass in each band of change."""
        change = self.change(self.old, self.new)
        steps, form = _STEPS, "{:+.0%}"
        if not self.relative:
            largest = np.quantile(np.abs(change), 0.95) or 1.0
            steps, form = _STEPS * 10 ** np.round(np.log10(2 * largest)), "{:+g}"
        edges = np.concatenate([-steps[::-1], steps])
        ends = [form.format(edge) for edge in edges]
        labels = [f"below {ends[0]}", *map(" to ".join, pairwise(ends)), f"above {ends[-1]}"]

        def shares(values: Floats) -> Floats:
            band = np.searchsorted(edges * (1 + _ROUNDING), values)
            return Bands(band, tuple(labels)).totals(self.share)

        usual = np.mean([shares(draw) for draw in noise], axis=0) if noise else np.nan
        return pd.DataFrame({"change": labels, "share": shares(change), "refit_noise": usual})

    @cached_property
    def _experience(self) -> Experience | None:
        if self.sample.y is None or self.family is None:
            return None
        return Experience(self.sample, (self.old + self.new) / 2, self.family)

    @cached_property
    def _from_outcomes(self) -> bool:
        counts = may_be_count(float(np.mean(self.sample.mass * self.old)))
        return self._experience is not None or (
            counts and bool(known_dispersion(self.family, None))
        )

    @property
    def segment_words(self) -> str:
        if self._from_outcomes:
            return "Noise in segments is that of two fits to separate samples of this size."
        return f"Noise in segments is {'from the same refits' if self.refits else 'unknown'}."

    def _segment_variance(self, bands: Bands) -> Floats:
        """Return the variance of one fit's mean price in each band.

        A model that balances in a band prices it at its mean outcome, and one that shrinks varies
        less, so the variance of that mean serves for any model.
        """
        mass = self.sample.mass
        if self._experience is not None:
            return self._experience.excess(bands, self.level).variance
        if self._from_outcomes and self.family is not None:
            variance = self.family.variance(self.family.inside((self.old + self.new) / 2))
            return bands.totals(mass * variance) / bands.totals(mass) ** 2
        if not self.refits:
            return np.full(len(bands.labels), np.nan)
        totals = [bands.totals(mass * price) for price in (self.old, *self.refits)]
        return np.var(totals, axis=0, ddof=1) / bands.totals(mass) ** 2

    def segment(self, bands: Bands) -> pd.DataFrame:
        """Return the change in mean price in each band, with its refit noise."""
        mass = self.sample.mass
        weight = bands.totals(mass)
        old, new = (bands.totals(mass * price) / weight for price in (self.old, self.new))
        change, unit = self.change(old, new), old if self.relative else 1.0
        kept = (new / old)[bands.index] if self.relative else 1.0
        rows = band_means(self.new - kept * self.old, bands, mass, self.sample.groups, self.level)
        reach = rows.margin / unit
        spread = np.sqrt(2 * self._segment_variance(bands)) / unit
        freedom = rows.dof if self._from_outcomes else len(self.refits)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = 2 * tail(np.abs(np.where(change == 0, 0, change / spread)), freedom)
        return pd.DataFrame(
            {
                "level": bands.labels,
                "exposure": weight,
                "old": old,
                "new": new,
                "change": change,
                "lower": np.maximum(change - reach, -1 if self.relative else -np.inf),
                "upper": change + reach,
                "refit_noise": critical_value(self.level, freedom) * spread,
                "p_value": p_value,
            }
        )

    def judged(self, segments: pd.DataFrame) -> pd.DataFrame:
        """Mark the segments that stand out from noise, allowing for how many there are."""
        p_value = segments["p_value"]
        beyond = pd.Series(adjust(p_value.fillna(1).to_numpy()) < 1 - self.level, dtype="boolean")
        return segments.assign(beyond_noise=beyond.mask(p_value.isna()))
