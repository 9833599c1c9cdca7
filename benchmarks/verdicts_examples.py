"""The worked examples over many seeds: python benchmarks/verdicts_examples.py [RUNS]"""

import sys

import numpy as np
import pandas as pd
from common import show
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

import shapaudit as sa


def motor(seed, rows=10_000):
    data = sa.datasets.motor(rows, seed=seed)
    return data.drop(columns=["premium", "claims", "exposure"]), data["premium"]


def forest(X, y, seed):
    settings = {"min_samples_leaf": 10, "max_features": 1 / 3, "random_state": seed}
    return RandomForestRegressor(30, **settings).fit(X, y)


def motor_verdicts(seed):
    X, y = motor(seed)
    return sa.audit(X, y, model=forest(X, y, seed), seed=seed).verdicts()


def agreement(repeats=30):
    """Naive importance in RMSE beside scikit-learn's. The two draw different shuffles."""
    model, (X, y) = forest(*motor(0), 0), motor(1, 5000)
    ours = sa.permutation_importance(model, X, y, within=None, repeats=repeats, n_jobs=1)
    theirs = permutation_importance(
        model, X, y, scoring="neg_root_mean_squared_error", n_repeats=repeats, random_state=0
    )
    noise = np.hypot(ours.shuffles.std(axis=1), theirs.importances_std) / np.sqrt(repeats)
    columns = {"shapaudit": ours.importance, "scikit-learn": theirs.importances_mean}
    apart = np.abs(ours.importance - theirs.importances_mean) / noise
    return pd.DataFrame({"feature": X.columns} | columns | {"standard errors apart": apart})


def retention_merges(seed):
    found = sa.redundancy(sa.datasets.retention(10_000, seed=seed), "Did renew", n_jobs=1)
    sides = [(set(a.split(", ")), set(b.split(", "))) for a, b, _ in found.table().to_numpy()]
    merges = [a | b for a, b in sides]
    usage = {"Ad spend", "Monthly usage"}
    return {
        "Ad spend and Monthly usage first": merges[0] == usage,
        "Last upgrade joins them": usage | {"Last upgrade"} in merges,
        "Interactions pairs with Sales calls": {"Interactions", "Sales calls"} in merges,
        "Economy joins last": {"Economy"} in sides[-1],
        "Economy is the last single feature": next(
            side for pair in sides[::-1] for side in pair if len(side) == 1
        )
        == {"Economy"},
    }


def main():
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10)
    found = pd.concat(map(motor_verdicts, seeds), ignore_index=True)
    show(pd.crosstab(found.feature, found.verdict).reset_index())
    show(agreement())
    show([pd.DataFrame(map(retention_merges, seeds)).sum().to_dict()])


if __name__ == "__main__":
    main()
