"""Relativities and outcome curves, against mean SHAP values by band; and proxy evidence."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import roc_auc_score

import shapaudit as sa
from benchmarks.proving.checks.bands import band_means
from benchmarks.proving.natures import standardised
from benchmarks.proving.trials import Trial, check
from benchmarks.proving.worlds import World

_INTERVAL = ["estimate", "lower", "upper"]


@check()
def outcome_curve(t: Trial) -> None:
    for name, claim in ((t.world.lead, "outcome curve"), ("echo", "outcome curve of a null")):
        table = t.call(sa.outcome_curve, t.sample.X, t.sample.y, name).table()
        truth = band_means(t.world, table.assign(feature=name), t.world.shap)
        t.covers(claim, name + "=" + table["level"], table[["effect", "lower", "upper"]], truth)


def _relativities(world: World, found, eta: np.ndarray, shap: pd.DataFrame) -> pd.DataFrame:
    """Return the levels that are not a base, with their truth. Ratios are given as logarithms."""
    table = found.table().reset_index(drop=True)
    table["truth"] = band_means(world, table, shap)
    if found.scale != "difference":
        bounds = ["relativity", "lower", "upper"]
        with np.errstate(divide="ignore"):
            table[bounds] = np.log(table[bounds].clip(lower=0))
        if world.outcome.link == "identity":
            table["truth"] = np.log(world.average(eta) + table["truth"])
    table["truth"] -= table["feature"].map(table.query("is_base").set_index("feature")["truth"])
    table = table.set_axis(table["feature"] + "=" + table["level"]).query("not is_base")
    return table.rename(columns={"relativity": "estimate"})


@check(runs=2)
def relativities(t: Trial) -> None:
    world, sample = t.world, t.sample
    found = t.call(sa.relativities, sample.fit().booster, sample.X, y=sample.y)
    table = _relativities(world, found, world.eta, world.shap)
    null = table["feature"].isin(world.nulls)
    for claim, part in (("relativities", table[~null]), ("relativities of nulls", table[null])):
        t.covers(claim, part.index, part[_INTERVAL], part["truth"])
    clear = table.query("abs(truth) > @world.threshold")
    t.finds("relativities", clear.index, clear["lower"] * clear["upper"] > 0)


@check()
def relativities_of_a_model(t: Trial) -> None:
    """Without `y`, intervals are of the fixed model or, if they allow for the fit, of refits.

    Two independent fits differ by √2 times the error of one.
    """
    world, model, X = t.world, t.world.model, t.sample.X
    found, claim = t.call(sa.relativities, model.booster, X, family=None), "relativities, rows only"
    if found.source == "information":
        if world.dependence != "independent":  # These intervals assume independent outcomes.
            return
        found, claim = t.call(sa.relativities, t.sample.fit().booster, X), "relativities, with fit"
    table = _relativities(world, found, model.eta, model.shap)
    table = table[model.shap.any()[table["feature"]].to_numpy()]
    stretch = np.sqrt(2) if found.source == "information" else 1.0
    reach = table[_INTERVAL].sub(table["estimate"], axis=0)
    t.covers(claim, table.index, (stretch * reach).add(table["estimate"], axis=0), table["truth"])


def _proxies(t: Trial, claim: str, predictable: bool, direct: float) -> None:
    """Draw a protected group with a known chance given the features, and a known direct effect."""
    world, sample, outcome = t.world, t.sample, t.world.outcome
    model = world.sample(t.rng).fit(feature_fraction_bynode=0.2)
    # Only the features that a model uses count, so the outcome must depend on no other.
    eta = world.eta if (model.shap.any() | ~world.shap.any()).all() else model.eta
    cues = standardised(eta) + standardised(
        model.shap.iloc[:, model.shap.std().argmax()].to_numpy()
    )
    chance = special.expit(-1 + 0.8 * predictable * standardised(cues))
    member = special.ndtr(sample.layout.noise(t.rng)) < chance[sample.index]
    y = sample.outcomes(eta[sample.index] + direct * member)
    X = sample.X.assign(group=np.where(member, "b", "a"))
    found = t.call(sa.proxy_evidence, model.booster, X, "group", y)
    table = found.table().set_index("measure")
    flipped = table["reference"].iloc[0] == "b"

    def means(values: np.ndarray) -> tuple[float, float]:
        groups = (chance, 1 - chance)[:: -1 if flipped else 1]
        return tuple(np.average(values, weights=world.mass * inside) for inside in groups)

    def gap(values: np.ndarray) -> float:
        group, reference = means(values)
        relative = min(y.min(), model.price[sample.index].min()) >= 0
        return group / reference - 1 if relative else group - reference

    without, extra = outcome.mean(eta), outcome.mean(eta + direct) - outcome.mean(eta)
    free, accurate = (gap(without + share * extra) for share in (world.average(chance), chance))
    truth = {
        "price gap": gap(model.price),
        "own risk": free,
        "through proxies": accurate - free,
        "model error": gap(model.price) - accurate,
        "direct effect": -direct if flipped else direct,
    }
    t.covers(claim, list(truth), table.loc[list(truth), _INTERVAL], list(truth.values()))
    lower, upper = table.loc["through proxies", ["lower", "upper"]]
    record = t.finds if predictable and direct else t.alarms
    record("proxies: through proxies", claim, np.nan if np.isnan(lower) else lower * upper > 0)

    weights = np.r_[world.mass * chance, world.mass * (1 - chance)]
    best = roc_auc_score(np.repeat([1, 0], len(eta)), np.tile(chance, 2), sample_weight=weights)
    t.alarms("proxies: AUC", claim, table.loc["auc", "lower"] > best)
    if predictable:
        t.finds("proxies: AUC", claim, table.loc["auc", "lower"] > 0.5)
    features = found.features()
    gaps = [np.subtract(*means(model.shap[name])) for name in features["feature"]]
    t.covers(
        "proxies: features", features["feature"], features[["price_gap", "lower", "upper"]], gaps
    )


@check()
def proxies(t: Trial) -> None:
    _proxies(t, "proxies", predictable=True, direct=min(10 * t.world.resolution, 0.7))


@check()
def proxies_absent(t: Trial) -> None:
    """The attribute is a coin toss with an effect, or else is predictable and has none."""
    coin = bool(t.rng.integers(2))
    direct = coin * min(10 * t.world.resolution, 0.7)
    _proxies(t, "proxies, none at work", predictable=not coin, direct=direct)
