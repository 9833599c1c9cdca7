"""Do the standard errors of sampled SHAP values cover? Truth comes from the exact tree engine.

Each model is passed twice: as itself, and as its predict function, which can only be sampled.
"""

import argparse

import numpy as np
import pandas as pd
from common import show
from lightgbm import LGBMRegressor

import shapaudit as sa


def world(name, rows, rng):
    """Return features and an outcome."""
    X = pd.DataFrame(rng.normal(size=(rows, 14))).add_prefix("x")
    if name == "correlated":
        X += 1.5 * rng.normal(size=(rows, 1))
    signal = X["x0"] * X["x1"] + np.sin(2 * X["x2"]) + (X["x3"] > 0) * X["x4"] + X["x5"].abs()
    if name == "rare levels":
        X["x6"] = pd.Categorical(rng.geometric(0.35, rows))
        signal += 2 * (X["x6"].cat.codes > 7) * (1 + X["x0"])
    if name == "skewed":
        signal = np.exp(signal / 3)
    return X, signal + rng.normal(size=rows) / 2


def study(name, rows, runs):
    """Explain `rows` rows against 2,000, with a new model and seed in each run."""
    errors, ses, sizes = [], [], []
    for seed in range(runs):
        X, y = world(name, 2_000, np.random.default_rng(seed))
        model = LGBMRegressor(
            n_estimators=20, learning_rate=0.3, num_leaves=12, verbose=-1, n_jobs=1
        )
        model.fit(X, y)
        exact = sa.shap_values(model, X[:rows], X, n_jobs=1)
        sampled = sa.shap_values(model.predict, X[:rows], X, seed=seed, n_jobs=1)
        errors.append(sampled.values - exact.values)
        ses.append(sampled.se)
        sizes.append(exact.values)
    error, se, size = map(np.concatenate, (errors, ses, sizes))
    used = se > 0
    covered = np.abs(error) <= 1.96 * se + 1e-12
    return {
        "world": name,
        "values": int(used.sum()),
        "coverage": covered[used].mean(),
        "worst feature": covered.mean(axis=0).min(),
        "RMS error / RMS se": np.sqrt(np.mean(error**2) / np.mean(se**2)),
        "RMS error / RMS value": np.sqrt(np.mean(error**2) / np.mean(size**2)),
    }


def main():
    from shapaudit.models.games import sampling

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    sampling.SAMPLING_BUDGET = 0  # The fewest draws, as for a large table: the hardest case.
    names = ("independent", "correlated", "rare levels", "skewed")
    show([study(name, options.rows, options.runs) for name in names])


if __name__ == "__main__":
    main()
