"""Population importance beside shap-relativities: python benchmarks/importance.py [ROWS]

The peer is given exact SHAP values of a model fitted to other rows, and is not charged for them.
Our time includes training the five learners.
"""

import sys
import warnings

import lightgbm as lgb
import numpy as np
from common import best_time, made_up, show
from shap_relativities import SHAPInference

import shapaudit as sa


def main(rows=5_000, columns=8):
    (X, y), training = made_up(rows, columns), made_up(rows, columns, seed=1)
    model = lgb.train({"num_leaves": 8, "verbose": -1}, lgb.Dataset(*training))
    values = np.array(sa.shap_values(model, X))
    ours = best_time(lambda: sa.population_importance(X, y))
    with warnings.catch_warnings(action="ignore"):
        peer = best_time(SHAPInference(values, y, list(X), p=2, n_folds=5, random_state=0).fit)
    times = {"shapaudit (s)": ours, "shap-relativities (s)": peer, "times faster": peer / ours}
    show([{"rows": rows} | times])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
