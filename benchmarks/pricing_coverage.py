"""Coverage of the pricing intervals against simulated truth.

python benchmarks/pricing_coverage.py relativities|proxies|performance|changes [RUNS] [WORLD ...]
"""

import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pricing_worlds as worlds
from common import show

import shapaudit as sa
from shapaudit.data.batches import Whole, tallies
from shapaudit.data.bins import choose_cuts, rating_bands
from shapaudit.data.sample import as_sample
from shapaudit.pricing.changes import price_changes_of
from shapaudit.pricing.performance import performance_of
from shapaudit.regression.families import FAMILIES

WORLDS = {
    "motor": (worlds.motor, 8_000),
    "districts": (worlds.districts, 8_000),
    "lapse": (worlds.lapse, 4_000),
    "severity": (worlds.severity, 3_000),
    "households": (worlds.households, 3_000),
    "burning cost": (worlds.burning_cost, 10_000),
    "wide": (worlds.wide, 5_000),
}
PROXY_WORLDS = {
    "counts, no direct effect": ("poisson", (0, 0)),
    "counts": ("poisson", (0, 0.4)),
    "binary, three groups": ("binomial", (0, 0.6, -0.4)),
}
OBJECTIVES = {"binomial": "binary", "gaussian": "l2"}


def fit(portfolio, y):
    """Fit a model as a user might: 60 trees of 8 leaves."""
    objective = OBJECTIVES.get(portfolio.family, portfolio.family)
    settings = {"objective": objective, "num_leaves": 8, "num_threads": 1, "verbose": -1}
    return lgb.train(
        settings, lgb.Dataset(portfolio.X, y / portfolio.mass, weight=portfolio.mass), 60
    )


def true_effects(portfolio, population, shap, table):
    """Return, for each row of `table`, the population's mean SHAP value less the base level's."""
    sample = as_sample(portfolio.X, exposure=portfolio.exposure)
    means = []
    for name, cut in choose_cuts(tallies(Whole(sample), sample.features)).items():
        column, mass = population.X[name], population.mass
        if cut.levels is not None:  # The sample can lack a rare level.
            mass = mass * column.isin(cut.levels).to_numpy()
        bands = cut(column)
        means.append(bands.totals(mass * shap[name]) / bands.totals(mass))
    truth = pd.Series(np.concatenate(means))
    return truth - truth.where(table["is_base"]).groupby(table["feature"]).transform("max")


def relativities(runs, names):
    for name in names or WORLDS:
        draw, n = WORLDS[name]
        population = draw(100_000, np.random.default_rng(10**6))
        shap, found = population.shap(), []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            portfolio = draw(n, rng)
            y = portfolio.outcome(rng)
            model, truth = fit(portfolio, y), None
            options = {"exposure": portfolio.exposure, "groups": portfolio.groups, "n_jobs": 1}
            for outcome in (y, None):
                family = portfolio.family
                result = sa.relativities(model, portfolio.X, y=outcome, family=family, **options)
                table = result.table()
                truth = true_effects(portfolio, population, shap, table) if truth is None else truth
                bounds = table[["relativity", "lower", "upper"]]
                bounds = bounds if result.scale == "difference" else np.log(bounds)
                errors = bounds.sub(truth, axis=0).assign(feature=table["feature"], run=seed)
                found.append(errors[~table["is_base"]].assign(source=result.source))
        for source, errors in pd.concat(found).groupby("source", sort=False):
            covered = (errors["lower"] <= 0) & (errors["upper"] >= 0)
            width = np.sqrt(np.mean((errors["upper"] - errors["lower"]) ** 2))
            yield {
                "world": name,
                "rows": n,
                "intervals from": source,
                "coverage": covered.mean(),
                "worst feature": covered.groupby(errors["feature"]).mean().min(),
                "width / (3.92 RMSE)": width / 3.92 / np.sqrt(np.mean(errors["relativity"] ** 2)),
            }


def proxies(runs, names):
    def model(X):
        return np.exp(-1 + 0.3 * X["power"] + 0.05 * X["hobby"]).to_numpy() / 4

    for name in names or PROXY_WORLDS:
        table, unaware, free = worlds.proxied(
            10**6, np.random.default_rng(10**6), *PROXY_WORLDS[name]
        )
        means = pd.DataFrame({"price": model(table), "unaware": unaware, "free": free})
        means = means.groupby(table["group"]).mean()
        found = []
        for seed in range(runs):
            table = worlds.proxied(4_000, np.random.default_rng(seed), *PROXY_WORLDS[name])[0]
            family = PROXY_WORLDS[name][0]
            rows = sa.proxy_evidence(model, table, "group", "y", family=family, n_jobs=1).table()
            for row in rows.itertuples():
                gap = means.loc[row.group] / means.loc[row.reference] - 1
                truth = {
                    "price gap": gap["price"],
                    "own risk": gap["free"],
                    "through proxies": gap["unaware"] - gap["free"],
                    "model error": gap["price"] - gap["unaware"],
                }.get(row.measure)
                if truth is not None:
                    covered, detected = row.lower <= truth <= row.upper, row.lower * row.upper > 0
                    found.append((row.measure, covered, detected))
        shares = (
            pd.DataFrame(found, columns=["measure", "covered", "found"])
            .groupby("measure", sort=False)
            .mean()
        )
        yield {
            "world": name,
            **shares["covered"],
            "proxies found": shares["found"]["through proxies"],
        }


def performance(runs, names):
    def assess(draw, n, seed):
        rng = np.random.default_rng(seed)
        portfolio = draw(n, rng)
        family, eta = FAMILIES[portfolio.family], portfolio.eta
        options = {"exposure": portfolio.exposure, "groups": portfolio.groups}
        sample = as_sample(portfolio.X, portfolio.outcome(rng), **options)
        # Rounding makes many ties.
        mean, rival = (family.mean(np.round(eta / step) * step) for step in (0.2, 0.7))
        result = performance_of(sample, mean, family, basis="held out", rival=rival)
        return result, sample, family.mean(eta)

    for name in names or WORLDS:
        draw, n = WORLDS[name]
        truth = assess(draw, 600_000, 10**6)[0].table()["estimate"]
        measures, bands = [], []
        for seed in range(runs):
            result, sample, mean = assess(draw, n, seed)
            table, factors = result.table(), result.by_factor()
            measures.append((table["lower"] <= truth) & (truth <= table["upper"]))
            cuts = rating_bands(sample).values()
            means = np.concatenate(
                [c.totals(sample.mass * mean) / c.totals(sample.mass) for c in cuts]
            )
            bands.append(
                ((factors["actual_lower"] <= means) & (means <= factors["actual_upper"])).mean()
            )
        covered = np.mean(measures, axis=0)
        yield {
            "world": name,
            "measures": covered.mean(),
            "worst measure": covered.min(),
            "bands": np.mean(bands),
        }


def changes(runs, names):
    for name in names or ("motor", "lapse"):
        draw, n = WORLDS[name]
        alarms, outside, found = [], [], []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            first, second = draw(n, rng), draw(n, rng)
            y, family = first.outcome(rng), FAMILIES[first.family]
            models = fit(first, y), fit(second, second.outcome(rng))
            old, new = (model.predict(first.X, num_threads=1) for model in models)
            sample = as_sample(first.X, y, exposure=first.exposure)
            segments = price_changes_of(sample, old, new, family=family, refits=[new]).segments()
            alarms.append(segments["beyond_noise"].any())
            outside.append(np.mean(segments["change"].abs() > segments["refit_noise"]))
            cut = new * np.where(first.X.iloc[:, 0] < first.X.iloc[:, 0].median(), 0.6, 1)
            segments = price_changes_of(sample, old, cut, family=family, refits=[new]).segments()
            found.append(segments["beyond_noise"].any())
        yield {
            "world": name,
            "refit: segments outside noise": np.mean(outside),
            "refit: any flagged": np.mean(alarms),
            "40% cut for half the rows: flagged": np.mean(found),
        }


def main():
    studies = {study.__name__: study for study in (relativities, proxies, performance, changes)}
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 200
    for name in sys.argv[1:2] or studies:
        show(studies[name](runs, sys.argv[3:]))


if __name__ == "__main__":
    main()
