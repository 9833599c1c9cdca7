"""Cost of the pricing results beside one LightGBM fit, and the proxy evidence on beMTPL97.

python benchmarks/pricing.py [speed|proxies]
"""

import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
from common import DATA, best_time, show

import shapaudit as sa


def boost(X, y, exposure, trees, **settings):
    rows = lgb.Dataset(X, y / exposure, weight=exposure)
    return lgb.train({"objective": "poisson", "verbose": -1, **settings}, rows, trees)


def french(rows=None):
    data = pd.read_parquet(DATA / "freMTPL2freq.parquet").astype({"VehGas": "category"})[:rows]
    return data.drop(columns=["IDpol", "ClaimNb", "Exposure"]), data["ClaimNb"], data["Exposure"]


def wide(rows=50_000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 149))).add_prefix("x")
    X["district"] = pd.Categorical(rng.integers(0, 500, rows))
    return X, rng.poisson(np.exp(0.1 * X.iloc[:, :10].sum(axis=1) - 2)), np.ones(rows)


def speed(name, X, y, exposure):
    """Time relativities from the outcome, with their cross-fit, and performance."""
    models = []
    one_fit = best_time(lambda: models.append(boost(X, y, exposure, 300)), repeats=1)

    def run():
        sa.relativities(models[0], X, exposure, y=y)
        sa.performance(models[0], X, y, exposure=exposure)

    seconds = best_time(run, repeats=2)
    return {"data": name, "one fit (s)": one_fit, "pricing (s)": seconds, "fits": seconds / one_fit}


def proxies():
    data = pd.read_parquet(DATA / "beMTPL97.parquet")
    features = ["coverage", "ageph", "bm", "power", "agec", "fuel", "use", "fleet", "long", "lat"]
    model = boost(data[features], data["nclaims"], data["expo"], 100, num_leaves=8)
    table = data[[*features, "sex"]]
    evidence = sa.proxy_evidence(model, table, "sex", data["nclaims"], exposure=data["expo"])
    return evidence.table().drop(columns="note")


def main():
    chosen = sys.argv[1:] or ["speed", "proxies"]
    if "speed" in chosen:
        show([speed("freMTPL2", *french()), speed("50,000 x 150, 500 districts", *wide())])
    if "proxies" in chosen:
        show(proxies())


if __name__ == "__main__":
    main()
