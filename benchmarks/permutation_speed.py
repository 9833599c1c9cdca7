"""Permutation importance beside scikit-learn's and hidimstat's.

python benchmarks/permutation_speed.py [ROWS]. Every method shuffles each feature five times and
may use every core. Our times include reading the model; the blocked one includes the naive one.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import best_time, show
from hidimstat import CFI
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import RidgeCV
from xgboost import XGBRegressor

import shapaudit as sa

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


def main():
    rows = int(sys.argv[1]) if sys.argv[1:] else 50_000
    show(speed(rows))


if __name__ == "__main__":
    main()
