"""The blocked test's size and power, and the coverage of intervals.

python benchmarks/permutation.py [RUNS [SETTING...]], where settings count from 0.

`proxy` tracks `cause` and adds nothing; `weak` tracks `other` and adds a little. The model is
scored on rows that it was not fitted to. In the worlds marked "blind" it was fitted without the
cause, so that it leans on the proxy as hard as it can, and any leak through the blocks shows.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import show, simulate
from lightgbm import LGBMRegressor

import shapaudit as sa

ROWS = 4000


def draw(rng, kind, correlation, rows=ROWS):
    """Return features, an outcome and the options that go with them."""
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["cause", "other"])
    rest = np.sqrt(1 - correlation**2)
    X["proxy"] = correlation * X.cause + rest * rng.normal(size=rows)
    X["weak"] = correlation * X.other + rest * rng.normal(size=rows)
    eta = X.cause + 0.5 * np.sin(2 * X.other) + 0.25 * X.weak
    if kind == "labels":
        X["proxy"] = pd.Categorical(np.clip(np.round(2 * X.proxy), -4, 4), np.arange(-4.0, 5))
    if kind == "counts":
        exposure = rng.uniform(0.1, 1, rows) * np.where(X.proxy > 0, 1, 0.5)
        return X, rng.poisson(exposure * np.exp(0.6 * eta)), {"exposure": exposure}
    return X, eta + rng.normal(size=rows), {}


def run(kind, correlation, blind, within, seed):
    rng = np.random.default_rng(seed)
    X, y, options = draw(rng, kind, correlation)
    exposure = options.get("exposure", np.ones(ROWS))
    objective = "poisson" if kind == "counts" else "l2"
    model = LGBMRegressor(
        objective=objective, n_estimators=25, learning_rate=0.3, num_leaves=12, verbose=-1, n_jobs=1
    )
    model.fit(X.assign(cause=0.0) if blind else X, y / exposure, sample_weight=exposure)
    X, y, options = draw(rng, kind, correlation)
    found = sa.permutation_importance(model, X, y, within=within, seed=seed, n_jobs=1, **options)
    return np.append(found.p_value[2:], found.naive.p_value[2]) <= 0.05


SETTINGS = [
    ("numbers", 0.0, False, "auto"),
    ("numbers", 0.5, False, "auto"),
    ("numbers", 0.9, False, "auto"),
    ("numbers", 0.9, True, "auto"),
    ("numbers", 0.9, True, ["cause", "other"]),
    ("labels", 0.9, True, "auto"),
    ("counts", 0.9, True, "auto"),
]


def size(runs=1000, only=()):
    rows = []
    for number, (kind, correlation, blind, within) in enumerate(SETTINGS):
        if only and number not in only:
            continue
        seeds = range(number * runs, (number + 1) * runs)
        found = np.mean(simulate(partial(run, kind, correlation, blind, within), seeds), axis=0)
        setting = {
            "world": f"{kind}{', blind' * blind}",
            "correlation": correlation,
            "blocks": "auto" if within == "auto" else "named",
        }
        rows.append(setting | dict(zip(["size", "power", "naive size"], found, strict=True)))
    return rows


def coverage(runs=1000, correlation=0.7):
    """Under squared loss and the true linear model, the rise is twice the variance moved."""

    def one(seed):
        rng = np.random.default_rng(seed)
        X = draw(rng, "numbers", correlation, 2000)[0]
        found = sa.permutation_importance(
            lambda X: 2 * X.cause + 0.2 * X.weak,
            X,
            2 * X.cause + 0.2 * X.weak + rng.normal(size=len(X)),
            loss="deviance",
            seed=seed,
            n_jobs=1,
        )
        naive = 2 * np.array([2, 0.2]) ** 2
        pairs = [(found.naive, naive), (found, naive * (1 - correlation**2))]
        return [(r.lower[[0, 3]] <= truth) & (truth <= r.upper[[0, 3]]) for r, truth in pairs]

    shares = np.mean(simulate(one, range(runs)), axis=0)
    return [
        {"shuffle": name, "strong feature covered": strong, "weak feature covered": weak}
        for name, (strong, weak) in zip(["naive", "blocked"], shares, strict=True)
    ]


def main():
    runs, *only = map(int, sys.argv[1:] or [1000])
    show(size(runs, only))
    if not only:
        show(coverage(runs))


if __name__ == "__main__":
    main()
