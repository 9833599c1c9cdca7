"""One protected column: its groups, how well the features predict them, and their price gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.batches import Whole, tallies
from shapaudit.data.bins import LEAST_SHOWN_ROWS, Bands, Choices, choose_cuts
from shapaudit.data.columns import is_categorical
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.inference.constants import FOLDS_UNDER_NULL
from shapaudit.inference.estimates import UNBOUNDED, Estimate, difference, interval, quotient
from shapaudit.learning.crossfit import CrossFit, cross_fit
from shapaudit.pricing.proxy_split import group_mean, split_prices
from shapaudit.pricing.ranking import Ranking, area_under_curve
from shapaudit.regression.families import FAMILIES

PARTS = ("own risk", "through proxies", "model error")

_MOST_GROUPS = 8
_RANGES = 4
_FEWEST_ROWS = 50
_FEWEST_EVENTS = 10
_LEAST_OVERLAP = 0.02
_UNKNOWN = dict.fromkeys(("estimate", "lower", "upper"), np.nan)


@dataclass(frozen=True, eq=False)
class Guess:
    """What the features say about each row's group, out of fold."""

    chance: Floats
    """(groups, rows) probabilities."""
    auc: dict[int, dict[str, float]]
    reveals: dict[int, Floats]
    """For each group large enough to learn, each feature's gap in mean SHAP value from the rest."""


@dataclass(frozen=True, eq=False)
class Attribute:
    """A protected column, cut into a few groups."""

    sample: Sample
    bands: Bands
    level: float

    @classmethod
    def each(
        cls, sample: Sample, names: Sequence[str], choices: Choices, level: float
    ) -> dict[str, "Attribute"]:
        counted = tallies(Whole(sample), names)
        if not isinstance(choices, Mapping):
            choices = dict.fromkeys(names, choices) if choices else {}
        usual = {
            name: _MOST_GROUPS
            if is_categorical(t.values) or len(t.mass) <= _MOST_GROUPS
            else _RANGES
            for name, t in counted.items()
        }
        found = {}
        for name, cut in choose_cuts(counted, usual | dict(choices), LEAST_SHOWN_ROWS).items():
            found[name] = attribute = cls(sample, cut(sample.table[name]), level)
            if len(cut.labels) < 2 or attribute.rows[attribute.reference] < _FEWEST_ROWS:
                raise InputError(
                    f"Protected column {name!r} has one group, or fewer than {_FEWEST_ROWS} rows "
                    "in its main one, so there is nothing to compare. Check the column, or use "
                    "more rows."
                )
        return found

    @cached_property
    def member(self) -> Floats:
        return (self.bands.index == np.arange(len(self.bands.labels))[:, None]).astype(np.float64)

    @cached_property
    def share(self) -> Floats:
        return self.sample.mass / self.sample.mass.sum()

    @cached_property
    def rows(self) -> Floats:
        return self.bands.totals(np.sign(self.share))

    @cached_property
    def reference(self) -> int:
        return int(np.argmax(self.bands.totals(self.share)))

    @property
    def others(self) -> list[int]:
        return [group for group in range(len(self.rows)) if group != self.reference]

    def guess(self, features: tuple[str, ...], seed: int) -> Guess:
        """Predict each group against the rest. Of two groups, one fit serves both."""
        chance = np.repeat((self.member @ self.share)[:, None], len(self.share), axis=1)
        auc, reveals = {}, {}
        pair = len(self.rows) == 2
        for group in self.others if pair else range(len(self.rows)):
            if min(self.rows[group], self.rows.sum() - self.rows[group]) < _FEWEST_ROWS:
                continue
            inside = self.member[group]
            task = replace(self.sample, features=features, y=inside, weights=self.sample.mass)
            task = replace(task, exposure=None, offset=None)
            fit = cross_fit(task, FAMILIES["binomial"], seed)
            chance[group] = fit.mean
            value, scores = area_under_curve(Ranking.of(fit.prediction, self.share), inside)
            auc[group] = self._interval((value, FOLDS_UNDER_NULL**0.5 * scores), (0, 1))
            size = self.share @ inside
            contrast = self.share * (inside - size) / (size * (1 - size))
            reveals[group] = np.sum([contrast[f.rows] @ f.attribution() for f in fit.folds], axis=0)
            if pair:
                chance[self.reference] = 1 - fit.mean
                auc[self.reference] = auc[group]
        chance = np.maximum(chance, 1e-9)
        return Guess(chance / chance.sum(axis=0), auc, reveals)

    def predictability(self, guess: Guess) -> pd.DataFrame:
        found = pd.DataFrame(guess.auc.get(group, _UNKNOWN) for group in range(len(self.rows)))
        found = found.rename(columns={"estimate": "auc"})
        found.insert(0, "group", self.bands.labels)
        return found.assign(
            exposure=self.bands.totals(self.sample.mass), rows=self.rows.astype(int)
        )

    def features(self, guess: Guess, shap: Mapping[str, Floats]) -> pd.DataFrame:
        blocks = []
        for group in self.others:
            block = pd.DataFrame(
                self._interval(difference(self._mean(phi, group), self._mean(phi, self.reference)))
                for phi in shap.values()
            ).rename(columns={"estimate": "price_gap"})
            block.insert(0, "group", self.bands.labels[group])
            block.insert(1, "feature", list(shap))
            block.insert(2, "reveals", guess.reveals.get(group, np.nan))
            blocks.append(block.sort_values("reveals", ascending=False, kind="stable"))
        return pd.concat(blocks)

    def gaps(
        self, guess: Guess, price: Floats, fit: CrossFit | None, relative: bool
    ) -> pd.DataFrame:
        """Compare each group with the reference."""

        def gap(means: Sequence[Estimate], group: int) -> Estimate:
            found = difference(means[group], means[self.reference])
            return quotient(found, means[self.reference]) if relative else found

        priced = [self._mean(price, group) for group in range(len(self.rows))]
        if fit is not None:
            obstacles = self._obstacles(guess, fit)
            shifted = np.array([not obstacle for obstacle in obstacles])
            shifted[self.reference] = False
            split = split_prices(
                fit.sample, fit.family, fit.mean, self.member, guess.chance, shifted
            )
        records = []
        for group in self.others:
            whole = gap(priced, group)
            few = f"The group has only {self.rows[group]:,.0f} rows."
            small = self.rows[group] < _FEWEST_ROWS
            found = {
                "auc": guess.auc.get(group, _UNKNOWN) | {"note": few * bool(small)},
                "price gap": self._interval(whole, (-1, np.inf) if relative else UNBOUNDED)
                | {"note": few * bool(small)},
            }
            if small:
                found["price gap"] |= {"lower": np.nan, "upper": np.nan}
            if fit is not None:
                own, unaware = gap(split.free, group), gap(split.unaware, group)
                parts = (
                    own,
                    difference(unaware, own),
                    difference(whole, unaware),
                    split.shift[group],
                )
                note = few if small else obstacles[group]
                unit = f"On the {fit.family.link.name} scale, between rows with the same features."
                for name, part in zip((*PARTS, "direct effect"), parts, strict=True):
                    found[name] = (_UNKNOWN if note else self._interval(part)) | {"note": note}
                found["direct effect"]["note"] = note or unit
                if not (note or any(guess.auc[g]["lower"] > 0.5 for g in (group, self.reference))):
                    # With nothing to infer the group from, the estimate is a product of two noises.
                    row = found["through proxies"]
                    row |= {"lower": min(row["lower"], 0), "upper": max(row["upper"], 0)}
            labels = self.bands.labels
            pair = {"group": labels[group], "reference": labels[self.reference]}
            records += [pair | {"measure": name} | row for name, row in found.items()]
        return pd.DataFrame(records)

    def _obstacles(self, guess: Guess, fit: CrossFit) -> list[str]:
        """Say, for each group, why its effect cannot be told from that of the features."""
        y, sizes = fit.sample.response, self.member @ self.share
        events = self.bands.totals((y != 0) * np.sign(self.share))
        if fit.family.name == "binomial":
            events = np.minimum(events, self.bands.totals((y != 1) * np.sign(self.share)))
        elif fit.family.name == "gaussian":
            events = self.rows
        unexplained = (self.member - guess.chance) ** 2 @ self.share / (sizes * (1 - sizes))
        own = [
            "has too few rows or events"
            if rows < _FEWEST_ROWS or count < _FEWEST_EVENTS
            else "is all but given away by the features"
            if left < _LEAST_OVERLAP
            else ""
            for rows, count, left in zip(self.rows, events, unexplained, strict=True)
        ]
        subjects = [f"The group {why}" if why else "" for why in own]
        if own[self.reference]:
            subjects = [s or f"The reference group {own[self.reference]}" for s in subjects]
        return [s and f"{s}, so its risk cannot be told from the features'." for s in subjects]

    def _mean(self, values: Floats, group: int) -> Estimate:
        return group_mean(values, self.member[group], self.share)

    def _interval(
        self, estimate: Estimate, within: tuple[float, float] = UNBOUNDED
    ) -> dict[str, float]:
        return interval(estimate, self.sample, self.level, within)
