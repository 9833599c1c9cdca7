"""Every public method at every size, beside its fastest peer.

python benchmarks/everything.py [--sizes 100000x10 ...] [--methods ale ...]   By default, all.

The model is a default LightGBM. A cell is seconds, with the peer's time over ours in brackets. A
peer is timed on at most a million cells. Past that, its time is extended along the line through
that and a quarter of the rows, so that its fixed cost counts once, and is marked "~".
"""

import argparse
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import shap_relativities
from common import best_time, in_process, made_up, show, timed_cell
from curves import pyale
from doubleml import DoubleMLData, DoubleMLPLR
from lightgbm import LGBMRegressor
from pyarrow import csv
from shap_speed import by_woodelf
from sklearn import inspection

import shapaudit as sa

NARROW, WIDE = 10, 150
SIZES = [(rows, columns) for columns in (NARROW, WIDE) for rows in (2_000, 100_000, 1_000_000)]
PEER_CELLS = 1_000_000


def calls(model, old, X, y, folder):
    """Return a call of each public function, and of the command."""
    data, others = X.assign(y=y), list(X.columns[1:])
    protected = X.assign(group=X["x0"] + np.random.default_rng(0).normal(size=len(X)) > 0)
    path = folder / "data.parquet"
    data.to_parquet(path)
    model.booster_.save_model(folder / "model.txt")
    audits = []
    command = ("-m", "shapaudit", "report", path, "--target", "y", "--out", folder / "pack.html")
    found = {
        "shap_values": partial(sa.shap_values, model, X),
        "shap_interactions": partial(sa.shap_interactions, model, X),
        "ale": partial(sa.ale, model, X, "x0", bins=20),
        "ale_curves": partial(sa.ale_curves, model, X, bins=20),
        "partial_dependence": partial(sa.partial_dependence, model, X, "x0", grid=20),
        "permutation_importance, naive": partial(
            sa.permutation_importance, model, X, y, within=None
        ),
        "permutation_importance, blocked": partial(sa.permutation_importance, model, X, y),
        "model_importance": partial(sa.model_importance, model, X),
        "compare_versions": partial(sa.compare_versions, old, model, X),
        "interactions": partial(sa.interactions, model, X),
        "redundancy": partial(sa.redundancy, X, y),
        "relativities": partial(sa.relativities, model, X),
        "extract_relativities": partial(sa.extract_relativities, model, X),
        "performance": partial(sa.performance, model, X, y),
        "price_changes": partial(sa.price_changes, old, model, X),
        "feature_effect": partial(sa.feature_effect, model, X, "x0"),
        "proxy_evidence": partial(sa.proxy_evidence, model, protected, "group"),
        "read_table": partial(sa.read_table, as_csv(X, folder)),
        "load_model": partial(sa.load_model, folder / "model.txt"),
        "population_importance": partial(sa.population_importance, X, y),
        "SHAPInference": lambda: sa.SHAPInference(
            sa.SHAPRelativities(model, X).shap_values(), y
        ).fit(),
        "sample_size_check": partial(sa.sample_size_check, X, y),
        "outcome_curve": partial(sa.outcome_curve, X, y, "x0"),
        "causal_effect": partial(sa.causal_effect, data, "x0", "y", controls=others),
        "dose_response": partial(sa.dose_response, data, "x0", "y", controls=others),
        "audit": lambda: audits.append(sa.audit(data, "y")),
    }
    for kind in ("html", "xlsx", "json"):
        found[f"Audit.save, {kind}"] = lambda kind=kind: audits[0].save(folder / f"pack.{kind}")
    found["shapaudit report"] = partial(in_process, *command)
    if X.shape[1] == NARROW:  # The simulators have columns of their own, about this many.
        found["datasets.motor"] = partial(sa.datasets.motor, len(X))
        found["datasets.retention"] = partial(sa.datasets.retention, len(X))
        found["marginal_effects"] = partial(sa.marginal_effects, sa.datasets.retention, len(X))
    return found


def as_csv(X, folder):
    """Write `X` to six decimals, once, and return the path."""
    path = folder / f"{len(X)}x{X.shape[1]}.csv"
    if not path.exists():
        csv.write_csv(pa.Table.from_pandas(X.round(6), preserve_index=False), path)
    return path


def double_ml(X, y):
    learner = LGBMRegressor(verbose=-1)
    DoubleMLPLR(DoubleMLData(X.assign(y=y), "y", "x0"), learner, learner).fit()


def peers(model, X, y, folder):
    return {
        "shap_values": partial(by_woodelf, model, X, X, 1),
        "shap_interactions": partial(by_woodelf, model, X, X, 2),
        "ale": partial(pyale, model, X, ["x0"]),
        "ale_curves": partial(pyale, model, X, X.columns),
        "partial_dependence": partial(
            inspection.partial_dependence, model, X, ["x0"], grid_resolution=20
        ),
        "permutation_importance, naive": partial(inspection.permutation_importance, model, X, y),
        "extract_relativities": partial(shap_relativities.extract_relativities, model, X),
        "read_table": partial(pd.read_csv, as_csv(X, folder)),
        "causal_effect": partial(double_ml, X, y),
    }


def peer_time(name, model, X, y, folder):
    part = min(len(X), PEER_CELLS // X.shape[1])

    def on(rows):
        return best_time(peers(model, X[:rows], y[:rows], folder)[name], repeats=3, patience=1)

    seconds = on(part)
    if part == len(X):
        return seconds
    return seconds + max(seconds - on(part // 4), 0) / (part - part // 4) * (len(X) - part)


def measure(rows, columns, folder, methods):
    training = made_up(20_000, columns, seed=11)
    model, old = (LGBMRegressor(n_estimators=n, verbose=-1).fit(*training) for n in (100, 80))
    X, y = made_up(rows, columns, seed=12)
    cells, scaled = {}, rows * columns > PEER_CELLS
    saves = any(name.startswith("Audit.save") for name in methods or ())
    for name, call in calls(model, old, X, y, folder).items():
        if methods and name not in methods and not (name == "audit" and saves):
            continue
        try:
            seconds = best_time(call, repeats=3, patience=1)
        except sa.InputError:
            cells[name] = "refused"
            continue
        has_peer = name in peers(model, X, y, folder)
        peer = peer_time(name, model, X, y, folder) if has_peer else None
        cells[name] = timed_cell(seconds, peer, scaled)
        print(f"{rows:,} x {columns}, {name}: {cells[name]}", file=sys.stderr, flush=True)
    return cells


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=lambda s: tuple(map(int, s.split("x"))))
    parser.add_argument("--methods", nargs="+")
    options = parser.parse_args()
    sizes = options.sizes or SIZES
    with tempfile.TemporaryDirectory() as folder:
        table = {
            f"{rows:,} x {columns}": measure(rows, columns, Path(folder), options.methods)
            for rows, columns in sizes
        }
    show(pd.DataFrame(table).reset_index(names="method"))


if __name__ == "__main__":
    main()
