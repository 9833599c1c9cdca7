"""Permutation importance beside scikit-learn's and hidimstat's, and the cost of all verdicts.

python benchmarks/permutation_speed.py [ROWS]. Every method shuffles each feature five times and
may use every core. Our times include reading the model; the blocked one includes the naive one.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import DATA, best_time, show
from hidimstat import CFI
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import RidgeCV
from xgboost import XGBRegressor

import shapaudit as sa
from shapaudit.auditing.verdicts import judge
from shapaudit.data.sample import as_sample
from shapaudit.learning.crossfit import cross_fit
from shapaudit.models.read import read_model
from shapaudit.regression.families import choose_family

MODELS = {
    "LightGBM, 200 trees": partial(LGBMRegressor, n_estimators=200, verbose=-1),
    "XGBoost, 200 trees": partial(XGBRegressor, n_estimators=200, learning_rate=0.1),
    "Random forest, 100 trees": partial(
        RandomForestRegressor, min_samples_leaf=10, max_features=0.33, n_jobs=-1, random_state=0
    ),
}


def draw(rows, columns, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    X = pd.DataFrame(values, columns=[f"x{j}" for j in range(columns)])
    y = np.sin(values) @ (1 / np.arange(1, columns + 1)) + X.x0 * X.x1 / 2
    return X, y.to_numpy() + rng.normal(size=rows)


def conditional_importance(model, X, y):
    """hidimstat's conditional permutation, with its default linear model of each feature."""
    method = CFI(model, n_permutations=5, imputation_model_continuous=RidgeCV(), random_state=0)
    return method.fit(X, y).importance(X, y)


def speed(rows=50_000, columns=12):
    X, y = draw(rows, columns, 1)
    found = []
    for name, make in MODELS.items():
        model = make().fit(*draw(min(rows, 20_000), columns, 0))
        sa.permutation_importance(model, X[:1000], y[:1000])  # Compiles the kernels.
        naive = best_time(partial(sa.permutation_importance, model, X, y, within=None))
        blocked = best_time(partial(sa.permutation_importance, model, X, y))
        theirs = best_time(partial(permutation_importance, model, X, y, n_repeats=5))
        conditional = best_time(partial(conditional_importance, model, X, y))
        found.append(
            {
                "model": name,
                "naive (s)": naive,
                "blocked (s)": blocked,
                "scikit-learn (s)": theirs,
                "hidimstat (s)": conditional,
                "scikit-learn / naive": theirs / naive,
                "scikit-learn / blocked": theirs / blocked,
                "hidimstat / blocked": conditional / blocked,
            }
        )
    return found


def verdict_cost(name, sample):
    """Time `judge` alone, given the SHAP values and the cross-fit that an audit already has."""
    family = choose_family(sample)
    objective = "poisson" if family.name == "poisson" else "l2"
    model = LGBMRegressor(objective=objective, n_estimators=300, learning_rate=0.05, verbose=-1)
    fit = best_time(partial(model.fit, sample.frame, sample.response, sample_weight=sample.mass))
    scored = read_model(model, sample).on(sample.table)
    shap = scored.own_attribution(sample.mass).values
    ours = best_time(partial(judge, scored, shap, cross_fit(sample, family)))
    return {"data": name, "verdicts (s)": ours, "one fit (s)": fit, "fits": ours / fit}


def verdict_costs(rows=50_000):
    samples = {f"{rows:,} rows, 150 features": as_sample(*draw(rows, 150, 0))}
    if (path := DATA / "freMTPL2freq.parquet").exists():
        data = pd.read_parquet(path).drop(columns="IDpol").astype({"VehGas": "category"})
        samples["freMTPL2"] = as_sample(data, "ClaimNb", exposure="Exposure")
    return [verdict_cost(name, sample) for name, sample in samples.items()]


def main():
    rows = int(sys.argv[1]) if sys.argv[1:] else 50_000
    show(speed(rows))
    show(verdict_costs(rows))


if __name__ == "__main__":
    main()
