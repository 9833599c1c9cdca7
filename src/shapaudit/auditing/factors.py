"""Each factor's curves, and plain sentences on where the methods disagree about it and why."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shapaudit.auditing.verdicts import Verdicts
from shapaudit.explain.effects.ale_curve import ALE
from shapaudit.explain.effects.feature_effect import FeatureEffect
from shapaudit.explain.importance.result import Importance
from shapaudit.explain.interactions.interactions import Interactions
from shapaudit.inference.intervals import adjust, critical_value
from shapaudit.pricing.factor_table import Relativities

_NOTABLE = 0.3
"""A gap between two methods is worth a sentence from this share of the feature's effect."""


@dataclass(frozen=True, eq=False)
class Factor:
    """What the audit found about one feature."""

    name: str
    verdict: str
    reason: str
    effect: FeatureEffect
    residualized: ALE | None
    disagreements: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Methods:
    """The results that are set against each other."""

    verdicts: Verdicts
    model: Importance
    population: Importance | None
    relativities: Relativities
    interactions: Interactions | None

    @cached_property
    def _rows(self) -> dict[str, dict[Any, Any]]:
        """Each method's table, by feature."""
        tables = {
            "model": self.model.table(),
            "permutation": self.verdicts.permutation.table(),
            "evidence": self.verdicts.evidence(),
        }
        if self.population is not None:
            tables["population"] = self.population.table()
        return {name: table.set_index("feature").to_dict("index") for name, table in tables.items()}

    @cached_property
    def _pairs(self) -> pd.DataFrame | None:
        return None if self.interactions is None else self.interactions.table()

    def disagreements(self, name: str, effect: FeatureEffect) -> tuple[str, ...]:
        """Return a sentence for each way in which the methods differ about a feature."""
        if name not in self._rows["model"]:  # Its importance is that of a group.
            return ()
        size = self._rows["model"][name]["size"]
        found = (
            self._model_and_population(name, size),
            self._naive_and_blocked(name),
            self._shap_and_ale(effect, size),
            self._spread(name, size),
            self._model_and_outcome(name),
        )
        return tuple(filter(None, found))

    def _model_and_population(self, name: str, size: float) -> str | None:
        if self.population is None or self.population.link != self.model.link:
            return None
        row, say = self._rows["population"][name], self.verdicts.scale.amount
        low, high = row["size_lower"], row["size_upper"]
        if not row["identified"] or low * (1 - _NOTABLE / 3) <= size <= high * (1 + _NOTABLE / 3):
            return None
        cause = (
            "less. It may have shrunk the effect, or given the credit to a correlated feature"
            if size < low
            else "more. It may have fitted noise, or borrowed credit from a correlated feature"
        )
        return (
            f"The outcome supports a typical effect of {say(low)} to {say(high)}, "
            "and the model "
            f"gives {say(size)}, which is {cause}."
        )

    def _naive_and_blocked(self, name: str) -> str | None:
        row = self._rows["permutation"][name]
        if not (row["naive_lower"] > max(row["upper"], 0) and row["naive"] > 2 * row["importance"]):
            return None
        tracks = self._rows["evidence"][name]["tracks"]
        others = f"other features, {tracks} most of all," if pd.notna(tracks) else "other features"
        blocked = f"by only {row['importance']:.3g}" if row["importance"] > 0 else "not at all"
        return (
            f"Shuffling it among all rows raises the loss by {row['naive']:.3g}, but among similar "
            f"rows {blocked}. The {others} carry much of the same "
            "information, and a naive shuffle makes rows that do not occur."
        )

    def _shap_and_ale(self, effect: FeatureEffect, size: float) -> str | None:
        table = effect.table()
        ale, dots = (table[table["method"] == method] for method in ("ale", "shap"))
        curve = dots["level"].map(ale.drop_duplicates("level").set_index("level")["effect"])
        cells = dots["level"]
        if (points := ale.dropna(subset="value")).size and dots["value"].notna().any():
            along = np.interp(dots["value"], points["value"], points["effect"])
            curve = curve.where(dots["value"].isna(), along)
            cells = np.ceil(10 * dots["value"].rank(pct=True)).fillna(0)
        gap = np.sqrt(np.mean((dots["effect"] - curve).groupby(cells).transform("mean") ** 2))
        if not gap > _NOTABLE * size:
            return None
        return (
            f"The trend of the SHAP values and the ALE curve differ by {gap / size:.0%} of its "
            "typical effect. SHAP gives it a share of its interactions and tries it with any "
            "values of the other features; ALE moves it a little from each real row."
        )

    def _spread(self, name: str, size: float) -> str | None:
        if (pairs := self._pairs) is None:
            return None
        pairs = pairs[(pairs["feature_a"] == name) | (pairs["feature_b"] == name)]
        if pairs.empty or (pair := pairs.iloc[0])["strength"] / 2 < _NOTABLE * size:
            return None
        partner = pair["feature_b" if pair["feature_a"] == name else "feature_a"]
        standing = {"real": "bears out", "artefact": "does not support"}
        return (
            f"Rows with the same value get different SHAP values, most of all because the model "
            f"makes it interact with {partner}. The outcome "
            f"{standing.get(pair['verdict'], 'has neither confirmed nor ruled out')} that "
            "interaction, and a one-way table cannot show it."
        )

    def _model_and_outcome(self, name: str) -> str | None:
        if self.relativities.source != "outcome":
            return None
        table = self.relativities.table(name)
        table = table[~table["is_base"]]
        scale = np.asarray if self.relativities.scale == "difference" else np.log
        level = self.verdicts.level
        with np.errstate(all="ignore"):
            own, found, low, high = (
                scale(table[c].to_numpy())
                for c in ("model_relativity", "relativity", "lower", "upper")
            )
            z = np.nan_to_num(np.abs(own - found) / (high - low) * 2 * critical_value(level))
        apart = adjust(special.erfc(z / np.sqrt(2))) < 1 - level
        if not apart.any():
            return None
        worst = table.iloc[int(np.argmax(z))]
        return (
            f"The model and the outcome disagree in {apart.sum()} of {len(table)} "
            "levels beside the "
            f"base, most clearly at {worst['level']}: the model has "
            f"{worst['model_relativity']:.3g} "
            f"and the outcome {worst['relativity']:.3g} ({worst['lower']:.3g} to "
            f"{worst['upper']:.3g})."
        )
