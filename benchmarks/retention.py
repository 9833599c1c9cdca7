"""The retention table, over several seeds: true effects, SHAP, redundancy and causal checks."""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
import xgboost as xgb
from common import show
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

import shapaudit as sa

WORLD = sa.datasets.retention
PUBLISHED = pd.DataFrame.from_dict(
    {
        "Discount": (0.37, 0.09),
        "Ad spend": (0.18, 0.0),
        "Bugs reported": (0.17, 0.0),
        "Last upgrade": (0.15, -0.92),
        "Economy": (0.15, 0.50),
        "Interactions": (0.10, 0.31),
        "Monthly usage": (0.03, 0.24),
        "Sales calls": (0.01, 0.78),
    },
    orient="index",
    columns=["shap", "effect"],
)


def published_model(X, y):
    """Fit the published model: stumpy, slow XGBoost, stopped on a quarter of the rows."""
    cut = len(X) * 3 // 4
    settings = {"objective": "reg:logistic", "max_depth": 2, "eta": 0.001, "subsample": 0.5}
    return xgb.train(
        settings | {"nthread": 1},
        xgb.DMatrix(X[:cut], y[:cut]),
        200_000,
        evals=[(xgb.DMatrix(X[cut:], y[cut:]), "test")],
        callbacks=[xgb.callback.EarlyStopping(rounds=20, save_best=True)],
        verbose_eval=False,
    )


def merges(X, y):
    """Tell which of the published dendrogram's merges recur."""
    linkage = sa.redundancy(X, y, n_jobs=1).linkage
    height = pd.DataFrame(squareform(cophenet(np.array(linkage))), X.columns, X.columns)
    height = height.mask(np.eye(len(height), dtype=bool))
    trio = ["Ad spend", "Monthly usage", "Last upgrade"]
    return {
        "Ad spend, Monthly usage and Last upgrade form a cluster": (
            height.loc[trio, trio].max(axis=None)
            < height.loc[trio].drop(columns=trio).min(axis=None)
        ),
        "Monthly usage first joins Ad spend": height["Monthly usage"].idxmin() == "Ad spend"
        and height.loc["Ad spend", "Monthly usage"] < height.loc["Ad spend", "Last upgrade"],
        "Interactions pairs with Sales calls": height["Interactions"].idxmin() == "Sales calls",
        "Economy joins last": height["Economy"].min() == height.max(axis=None),
    }


def run(seed, n=10_000):
    data = WORLD(n, seed)
    X, y = data.drop(columns=WORLD.outcome), data[WORLD.outcome]
    model = published_model(X, y)
    audit = sa.audit(data, WORLD.outcome, model=model, graph=WORLD.graph, seed=seed)
    values, table = audit.shap.values, audit.causal.table().set_index("feature")
    table["size"] = pd.Series(np.abs(values).mean(axis=0), audit.shap.feature_names)
    truth = sa.marginal_effects(WORLD, n, points=4, seed=seed, n_jobs=1).contrasts()
    table["truth"] = truth.set_index("feature")["effect"]
    covered = (table["lower"] <= table["truth"]) & (table["truth"] <= table["upper"])
    refused = table["reason"].str.contains("not identified")
    claims = {
        "Every true effect is within 0.08 of the published one": (
            (table["truth"] - PUBLISHED["effect"]).abs().max() <= 0.08
        ),
        "SHAP ranks Discount first": table["size"].idxmax() == "Discount",
        "SHAP's top three are the published ones": set(table["size"].nlargest(3).index)
        == set(PUBLISHED.index[:3]),
        "SHAP ranks Sales calls last": table["size"].idxmin() == "Sales calls",
        **merges(X, y),
        "Discount and Bugs reported are not identified": refused["Discount"]
        and refused["Bugs reported"],
        "Ad spend shows no effect, and weak overlap": covered["Ad spend"]
        and table.loc["Ad spend", "weak_overlap"],
        "Sales calls covers its true effect": covered["Sales calls"],
        "Economy covers its true effect": covered["Economy"],
    }
    return table, claims


def study(seeds):
    """Return a row per feature, and a row per claim."""
    tables, claims = zip(*map(run, seeds), strict=True)
    features = []
    for name, published in PUBLISHED.iterrows():
        runs = pd.DataFrame([table.loc[name] for table in tables])
        verdicts = Counter(runs["verdict"]).most_common()
        features.append(
            {
                "Feature": name,
                "Mean abs SHAP (published)": f"{runs['size'].mean():.2f} ({published['shap']:.2f})",
                "True effect (published)": f"{runs.truth.mean():z.2f} ({published.effect:.2f})",
                "Estimate": runs["effect"].astype(float).mean(),
                "Half-width": ((runs["upper"] - runs["lower"]).astype(float) / 2).mean(),
                "Verdicts": ", ".join(f"{verdict} {count}" for verdict, count in verdicts),
            }
        )
    held = pd.DataFrame(claims).sum()
    return features, [{"Claim": k, "Seeds": f"{int(v)} of {len(seeds)}"} for k, v in held.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    for rows in study(range(parser.parse_args().seeds)):
        show(rows)
        print()


if __name__ == "__main__":
    main()
