"""Inputs past the stated limits are refused before anything of their size is allocated."""

import subprocess
import sys

import numpy as np
import pytest

import shapaudit as sa
from shapaudit.limits import LIMITS

CAPPED = """
import resource, lightgbm, numpy as np, pandas as pd, psutil, shapaudit as sa
from shapaudit.models.trees import TreePart
from shapaudit.trees.ensemble import Ensemble

X = np.random.default_rng(0).normal(size=(300, 400))
model = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(X, X[:, 0])
sa.shap_values(model, X, n_jobs=1), sa.population_importance, sa.shap_interactions
cap = psutil.Process().memory_info().vms + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

many = np.broadcast_to(-1, 60_000_000)
labels = pd.DataFrame({"postcode": np.arange(30_000).astype(str), "y": np.arange(30_000.0)})
for call in (
    lambda: sa.shap_values(model, np.broadcast_to(0.0, (60_000_000, 400))),
    lambda: sa.shap_values(model, np.broadcast_to(0.0, (100_000, 6_000))),
    lambda: sa.population_importance(labels, "y", n_jobs=1),
    lambda: TreePart(Ensemble(1, np.array([0]), *[many] * 6)),
    lambda: sa.shap_interactions(model, np.tile(X, (30, 1)), n_jobs=1),
    lambda: sa.shap_values(model, np.broadcast_to(0.0, (3_000_000, 400)), n_jobs=1),
):
    try:
        call()
    except sa.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_each_limit_refuses_within_half_a_gigabyte():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kinds = ["rows", "columns", "levels", "tree nodes", "result cells", "result cells"]
    for kind, message in zip(kinds, done.stdout.splitlines(), strict=True):
        assert f"{kind}; the limit is" in message


def test_a_result_is_sized_by_its_groups_and_not_by_their_features(monkeypatch):
    monkeypatch.setitem(LIMITS, "result cells", 250)
    X, groups = np.random.default_rng(0).normal(size=(100, 4)), {"most": ["x0", "x1", "x2"]}

    def model(rows):
        return rows.sum(axis=1)

    assert sa.shap_values(model, X, X[:5], feature_groups=groups).values.shape == (100, 2)
    with pytest.raises(sa.InputError, match="has 300 result cells"):
        sa.shap_values(model, X, X[:5], feature_groups={"some": ["x0", "x1"]})


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: sa.audit(X, y, bands=10),
        lambda X, y: sa.outcome_curve(X, y, "x0", bands=10),
        lambda X, y: sa.relativities(lambda rows: np.exp(rows[:, 0]), X, y=y, bands=10),
    ],
)
def test_too_many_bands_are_refused_before_any_fit(call, monkeypatch):
    monkeypatch.setitem(LIMITS, "bands", 20)
    monkeypatch.delattr("shapaudit.learning.default.DefaultLearner.fit")
    rng = np.random.default_rng(0)
    with pytest.raises(sa.InputError, match="bands; the limit is 20"):
        call(rng.normal(size=(300, 3)), rng.poisson(1, 300))
