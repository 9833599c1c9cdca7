import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose

import shapaudit as sa
from shapaudit.data.sample import as_sample
from shapaudit.explain.effects.outcome_curve import outcome_curves
from shapaudit.study import Study


def claims(seed, n=4000):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=n)
    X = pd.DataFrame({"risk": risk, "tracker": 0.8 * risk + 0.6 * rng.normal(size=n)})
    exposure = rng.uniform(0.2, 1, n)
    return X, rng.poisson(exposure * np.exp(0.6 * risk - 0.5)), exposure


def test_intervals_cover_even_when_the_learner_has_barely_started():
    covered, plain_error = [], []
    for seed in range(8):
        X, y, exposure = claims(seed)
        sample = as_sample(X, y, exposure=exposure)
        slow = LGBMRegressor(objective="poisson", learning_rate=1e-4, num_leaves=2, verbose=-1)
        study = Study(sample, n_folds=2, learner=slow.set_params(n_jobs=1))
        fit, bands = study.fit, study.bands
        for name, curve in outcome_curves(study).items():
            phi = 0.6 * (name == "risk") * (X["risk"] - np.average(X["risk"], weights=exposure))
            truth = bands[name].totals(exposure * phi) / curve.weight
            covered.extend((curve.inference.lower <= truth) & (truth <= curve.inference.upper))
        plain_error.append(1 - fit.prediction.std() / 0.6)
    assert min(plain_error) > 0.8
    assert 0.92 <= np.mean(covered) < 1


def test_curve_is_centred_and_follows_the_outcomes_units():
    X, y, _ = claims(0, 1500)
    X.loc[::10, "risk"] = np.nan
    small, large = (
        sa.outcome_curve(X, y * k, "risk", family="gaussian") for k in (2.0**-20, 2.0**20)
    )
    table = small.table()
    assert table["level"].iloc[-1] == "(missing)" and np.isnan(table["value"].iloc[-1])
    assert table["effect"] @ table["weight"] == pytest.approx(0, abs=1e-12)
    bounds = ["effect", "lower", "upper"]
    assert_allclose(large.table()[bounds], table[bounds] * 2.0**40, rtol=1e-4)
    assert small.plot().get_xlabel() == "risk"


def test_a_level_without_claims_keeps_a_wide_finite_interval():
    X, y, exposure = claims(1, 2000)
    X["zone"] = np.where(np.arange(2000) < 4, "rare", "usual")
    y[:4] = 0
    rare = sa.outcome_curve(X, y, "zone", exposure=exposure).table().iloc[0]
    assert -5 < rare["lower"] < -1 and 0 < rare["upper"] < 3


def test_features_that_repeat_each_other_get_wide_intervals():
    X, y, exposure = claims(2, 2000)
    X["high"] = X["risk"] >= 0
    width = {}
    for name, table in {
        "alone": X[["high"]],
        "repeated": X[["high"]].assign(copy=X["high"]),
    }.items():
        width[name] = sa.outcome_curve(table, y, "high", exposure=exposure).inference.se[0]
    assert width["repeated"] > 5 * width["alone"]


def test_a_near_copy_does_not_make_the_estimates_swing():
    X, y, exposure = claims(3)
    high = X["risk"] >= 0
    X = pd.DataFrame({"high": high, "copy": high ^ (np.arange(len(X)) < 3)})
    y[:3] = np.where(high[:3], 0, 2)  # The three rows that differ point the wrong way.
    curve = sa.outcome_curve(X, y, "high", exposure=exposure)
    assert curve.overlap > 10
    assert -0.1 < np.diff(curve.inference.estimate)[0] < 1.1
