"""Worlds: a finite population with a known mean outcome, from which samples are drawn."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.proving import tables
from benchmarks.proving.dependence import DEPENDENCE, SPLITS, Layout, by_likeness
from benchmarks.proving.natures import NATURES, boost, score, standardised, tree_shap
from benchmarks.proving.outcomes import FAMILIES, SIGNALS, Outcome

UNDECLARED = tuple(f"undeclared-{name}" for name in DEPENDENCE[1:])
CHOICES = {
    "nature": tuple(NATURES),
    "family": FAMILIES,
    "signal": SIGNALS,
    "dependence": (*DEPENDENCE, *UNDECLARED),
    "exposure": ("no", "yes"),
    "rows": (500, 2_000, 8_000),
}
"""What worlds vary in, besides their table."""
_FEWEST_IN_POPULATION = 20_000
_PLANTED_OWN = 0.8
_WIDEST_LOG = 4.0


def generator(*keys: object) -> np.random.Generator:
    """Return random numbers that depend on these keys alone."""
    return np.random.default_rng([zlib.crc32(str(key).encode()) for key in keys])


@dataclass(frozen=True)
class Recipe:
    """All that determines a world."""

    seed: str
    table: str
    nature: str
    family: str
    signal: str
    dependence: str
    exposure: str
    rows: int
    clusters: int | None = None
    """Or series. By default from 30 to 100, but one series if that is undeclared."""


def recipes(split: str, seed: int, count: int, **chosen: Sequence | None) -> list[Recipe]:
    """Deal each attribute from its own shuffled packs, so that all kinds come up about equally."""
    usual = CHOICES | {
        "table": [name for name in tables.SETS[split] if tables.available(name)],
        "dependence": (*DEPENDENCE[:1] * 4, *DEPENDENCE[1:] * 2, *UNDECLARED),
    }

    def deal(name: str, k: int) -> object:
        pack = chosen.get(name) or usual[name]
        turn, place = divmod(k, len(pack))
        return pack[generator(split, seed, name, turn).permutation(len(pack))[place]]

    return [
        Recipe(f"{split}-{seed}-{k}", **{name: deal(name, k) for name in usual})
        for k in range(count)
    ]


class World:
    """A table's rows, with a nature on some of its columns and three columns added.

    `planted` has a linear effect and a known law given the other columns. `echo` tracks the leading
    cause and `noise` tracks nothing; neither has an effect.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, rng = recipe, generator(recipe.seed, "world")
        self.outcome = outcome = Outcome(recipe.family, recipe.signal)
        self.declared = recipe.dependence not in UNDECLARED
        self.dependence = recipe.dependence.removeprefix("undeclared-")
        usual = 1 if recipe.dependence == "undeclared-serial" else rng.integers(30, 101)
        self.clusters = recipe.clusters or int(usual)

        table, size = tables.load(recipe.table), max(_FEWEST_IN_POPULATION, 5 * recipe.rows)
        self.source = np.resize(rng.permutation(len(table.X)), size)
        X, real = table.X.take(self.source).reset_index(drop=True), table.outcome[self.source]
        scores = pd.DataFrame({name: score(X[name], real) for name in X})
        self.mass = self._exposure(table, scores.iloc[:, 0].to_numpy())

        used = X.drop(columns=rng.choice(X.columns, round(X.shape[1] / 4), replace=False))
        self.nature = NATURES[recipe.nature](used, real, rng)
        fitted, shap = self.nature.values(), self.nature.shap(self.mass)
        self.lead = str((shap**2).mean().idxmax())
        self.scale = outcome.spread / fitted.std()
        if outcome.link == "log":
            self.scale = min(self.scale, _WIDEST_LOG / np.abs(fitted - fitted.mean()).max())

        def tracking(name: str, own: np.ndarray, share: float) -> np.ndarray:
            return np.sqrt(1 - share**2) * scores[name].to_numpy() + share * own

        own, other, noise = (standardised(rng.normal(size=size)) for _ in range(3))
        planted = tracking(rng.choice(used.columns), own, _PLANTED_OWN)
        echo = tracking(self.lead, other, rng.choice([0.2, 0.45, 0.8]))
        self.X = X.assign(planted=planted, echo=echo, noise=noise)
        self.planted_own = _PLANTED_OWN * own
        """What the other columns do not predict of `planted`."""
        self.slope = outcome.spread * rng.uniform(0.1, 0.4)

        eta = self.scale * (fitted - fitted.mean()) + self.slope * planted
        self.eta = eta + outcome.intercept(eta, rng)
        self.shap = (self.scale * shap).reindex(columns=self.X.columns, fill_value=0.0)
        self.shap["planted"] = self.slope * (planted - self.average(planted))
        self.nulls = [name for name in self.X if self.shap[name].abs().max() < 1e-12]
        self.shap[self.nulls] = 0.0

        alike = scores.sample(SPLITS - 1, axis=1, random_state=rng).assign(noise=noise)
        self.order = by_likeness(alike.to_numpy())

    def _exposure(self, table: tables.Table, z: np.ndarray) -> np.ndarray:
        """Return trials or claims for the families that count them, and otherwise time."""
        latent = 0.5 * z + generator(self.recipe.seed, "exposure").normal(size=len(z))
        if self.recipe.exposure == "no":
            return np.ones(len(z))
        if self.recipe.family in ("binomial", "gamma"):
            return 1.0 + np.digitize(latent, [0, 0.8, 1.5])
        if table.exposure is not None:
            return table.exposure[self.source]
        return np.clip(0.7 + 0.35 * latent, 0.05, 1)

    def average(self, values: np.ndarray | pd.DataFrame) -> np.ndarray:
        """Return the population's mean, in which a row counts by its exposure."""
        return np.average(values, axis=0, weights=self.mass)

    def importance(self, shap: pd.DataFrame, p: int = 2) -> pd.Series:
        return pd.Series(self.average(shap.abs() ** p), shap.columns)

    def informed_size(self, values: np.ndarray) -> float:
        """Return the standard deviation in which a row counts by its Fisher information."""
        weights = self.mass * self.outcome.information(self.eta)
        return float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))

    @cached_property
    def resolution(self) -> float:
        """The standard error of a standardised slope, from independent rows with all else known."""
        information = np.mean(self.mass * self.outcome.information(self.eta))
        return float(1 / np.sqrt(self.recipe.rows * information))

    @cached_property
    def threshold(self) -> float:
        """The least effect that matters: the documented default, from the true mean."""
        usual = {"log": (0.02, 0.05), "logit": (0.02, 0.1)}
        limits = usual.get(self.outcome.link, (0.02 * self.outcome.dispersion**0.5, np.inf))
        return float(np.clip(self.eta.std() / 10, *limits))

    @cached_property
    def changed(self) -> np.ndarray:
        """The link-scale mean after `planted` has gained twelve standard errors of effect."""
        return self.eta + min(12 * self.resolution, self.outcome.spread) * self.X.planted.to_numpy()

    def sample(self, rng: np.random.Generator, eta: np.ndarray | None = None) -> "Sample":
        """Draw rows with replacement, and their outcomes under `eta` or else the nature."""
        layout = Layout.of(self.dependence, self.recipe.rows, self.clusters, rng)
        index = self.order[(layout.places(rng) * len(self.order)).astype(int)]
        return Sample(self, index, layout, rng, (self.eta if eta is None else eta)[index])

    @cached_property
    def model(self) -> "Fitted":
        """A fixed model, trained on a sample of its own."""
        return self.sample(generator(self.recipe.seed, "model")).fit()

    @cached_property
    def refits(self) -> list["Fitted"]:
        """The same specification, trained on other samples."""
        return [self.sample(generator(self.recipe.seed, "refit", k)).fit() for k in range(3)]


class Sample:
    """Rows of a world, with their outcomes as totals."""

    def __init__(
        self,
        world: World,
        index: np.ndarray,
        layout: Layout,
        rng: np.random.Generator,
        eta: np.ndarray,
    ) -> None:
        self.world, self.index, self.layout, self.rng, self.eta = world, index, layout, rng, eta
        self.X, self.mass = world.X.take(index).reset_index(drop=True), world.mass[index]
        self.y = self.outcomes(eta)

    def outcomes(self, eta: np.ndarray, related: bool = True) -> np.ndarray:
        """Draw new outcomes for these rows, whose noise is independent unless `related`."""
        shared, correlation = self.layout.shared(self.rng), related * self.layout.correlation
        return self.world.outcome.draw(eta, self.mass, shared, correlation, self.rng)

    @property
    def options(self) -> Mapping[str, np.ndarray | None]:
        """The exposure and groups that a user would declare."""
        grouped = self.world.declared and self.world.dependence != "independent"
        return {
            "exposure": self.mass if self.world.recipe.exposure == "yes" else None,
            "groups": self.layout.groups if grouped else None,
        }

    def train(self, X: pd.DataFrame, y: np.ndarray, **options) -> lightgbm.Booster:
        """Fit LightGBM with the family's objective."""
        family = self.world.recipe.family
        proportion = "cross_entropy" if (y / self.mass % 1).any() else "binary"
        objective = {"gaussian": "l2", "binomial": proportion}.get(family, family)
        return boost(X, y / self.mass, self.mass, objective=objective, **options)

    def fit(self, without: Collection[str] = (), **options) -> "Fitted":
        return Fitted(self.world, self.train(self.X.drop(columns=list(without)), self.y, **options))


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, with its own library's predictions for the whole population."""

    world: World
    booster: lightgbm.Booster

    def predict(self, **replaced: object) -> np.ndarray:
        """Return link-scale predictions, with some columns replaced."""
        X = self.world.X.assign(**replaced).astype(self.world.X.dtypes)
        return self.booster.predict(X, raw_score=True, num_threads=1)

    @cached_property
    def eta(self) -> np.ndarray:
        return self.predict()

    @cached_property
    def price(self) -> np.ndarray:
        return self.world.outcome.mean(self.eta)

    @cached_property
    def shap(self) -> pd.DataFrame:
        return tree_shap(self.booster, self.world.X, self.world.mass)
