import lightgbm as lgb
import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from shapaudit import InputError, ModelError
from shapaudit.data.sample import as_sample
from shapaudit.learning.crossfit import cross_fit
from shapaudit.regression.families import FAMILIES
from shapaudit.runtime.threads import running

OUTCOMES = {
    "gaussian": lambda rng, eta: 1e9 + eta + rng.normal(size=len(eta)),
    "binomial": lambda rng, eta: rng.random(len(eta)) < 1 / (1 + np.exp(-eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: 1e4 * np.exp(eta + rng.normal(size=len(eta))),
    "tweedie": lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta / 2)), 500 * np.exp(eta / 2)),
}


def world(family, rows=3000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=rows), "kind": rng.choice(list("uvw"), rows)})
    eta, offset = 0.7 * X.a + 0.8 * (X.kind == "v"), 0.5 * X.a
    y = OUTCOMES[family](rng, (eta + offset).to_numpy()).astype(float)
    return as_sample(X, y, offset=offset), eta


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_learner_finds_the_link_scale_and_leaves_out_the_offset(family):
    sample, eta = world(family)
    fit = cross_fit(sample, FAMILIES[family], n_folds=3)
    assert np.var(fit.prediction - eta) < 0.25 * np.var(eta)
    assert_allclose(fit.mean.mean(), sample.y.mean(), rtol=0.15)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "tweedie"])
def test_the_units_of_outcome_and_weights_do_not_change_the_fit(family):
    sample, _ = world("gamma", 1000)
    first, second = (
        cross_fit(as_sample(sample.frame, sample.y * k, weights=np.full(1000, k)), FAMILIES[family])
        for k in (1.0, 2.0**-20)
    )
    assert_allclose(first.mean, second.mean * 2**20, rtol=1e-5)


def test_folds_keep_clusters_whole_and_threads_change_nothing():
    sample, _ = world("poisson", 500)
    sample = as_sample(sample.frame, sample.y, groups=np.arange(500) // 4)
    fits = []
    for threads in (1, 3):
        with running(threads):
            fits.append(cross_fit(sample, FAMILIES["poisson"]))
    assert_array_equal(fits[0].prediction, fits[1].prediction)
    assert sum(len(set(sample.groups[fold.rows])) for fold in fits[0].folds) == 125


@pytest.mark.parametrize(
    ("learner", "copied"),
    [
        (lgb.LGBMRegressor(objective="poisson", num_leaves=4, verbose=-1, n_jobs=1), False),
        (RandomForestRegressor(10, min_samples_leaf=50), True),
    ],
)
def test_a_users_learner_ends_up_on_the_familys_link_scale(learner, copied):
    sample, eta = world("poisson")
    X = sample.frame.assign(kind=sample.frame.kind == "v")
    sample = as_sample(X.astype(float), sample.y, offset=sample.offset)
    fit = cross_fit(sample, FAMILIES["poisson"], n_folds=2, learner=learner)
    assert np.mean((fit.prediction - eta) ** 2) < 0.15 * np.var(eta)
    assert ("copy" in fit.folds[0].scored.model.description) == copied
    assert not hasattr(learner, "n_features_in_")


@pytest.mark.parametrize(
    ("family", "learner", "error", "message"),
    [
        ("gaussian", LinearRegression, ModelError, "Pass an instance"),
        ("poisson", KNeighborsRegressor(), ModelError, "sample_weight"),
        ("binomial", LinearRegression(), InputError, "offset"),
    ],
)
def test_a_learner_that_cannot_serve_is_refused(family, learner, error, message):
    with pytest.raises(error, match=message):
        cross_fit(world(family, 200)[0], FAMILIES[family], learner=learner)


def out_of_fold(X, y, family="gaussian", **options):
    return cross_fit(as_sample(X, y, **options), FAMILIES[family], n_folds=3)


def test_a_strong_score_is_followed_into_the_tail_where_nothing_happens():
    slopes = []
    for rng in map(np.random.default_rng, range(5)):
        X = pd.DataFrame(rng.normal(size=(10_000, 3)), columns=["score", "b", "c"])
        y = rng.random(len(X)) < 1 / (1 + np.exp(6 - 2.75 * X.score - 0.3 * X.b))
        safe = X.score < 0  # With about one event in these 5,000 rows, trees would be flat.
        slopes.append(
            np.polyfit(X.score[safe], out_of_fold(X, y, "binomial").prediction[safe], 1)[0]
        )
    assert np.median(slopes) == pytest.approx(2.75, rel=0.25)


def test_jumps_products_gaps_and_levels_are_fitted_and_shared_out_exactly():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "c"])
    X["c"], X["zone"] = X.c.mask(rng.random(3000) < 0.1), rng.integers(60, size=3000)
    eta = 2 * (X.a > 0.3) + X.a * X.b + np.sin(2 * X.c).fillna(2) + rng.normal(size=60)[X.zone]
    fit = out_of_fold(X.astype({"zone": "category"}), eta + 0.3 * rng.normal(size=3000))
    assert np.mean((fit.prediction - eta) ** 2) < 0.01 * eta.var()

    model, rows = fit.folds[0].scored.model, fit.folds[0].scored.take(np.arange(12))
    expected = naive.shapley(lambda Z: model.on(Z).prediction, rows.frame, rows.frame)
    assert_allclose(rows.own_attribution(np.ones(12)).values, expected, atol=1e-9)


def test_near_copies_do_not_take_opposite_curves():
    rng = np.random.default_rng(2)
    radius = rng.lognormal(0, 0.3, 300)
    X = pd.DataFrame({"radius": radius, "area": radius**2 * rng.normal(1, 0.01, 300)})
    X = X.take(rng.integers(300, size=6000))
    y = 1.0 * (X.radius > 1) + (X.area > 2) + 0.05 * rng.normal(size=6000)
    assert out_of_fold(X, y).folds[0].attribution().std(axis=0).max() < 1.2 * y.std()


def test_a_clusters_own_noise_is_not_taken_for_a_curve(monkeypatch):
    rng, groups = np.random.default_rng(3), np.arange(4000) // 100
    X = pd.DataFrame(rng.normal(size=(40, 4))[groups])
    y = rng.normal(size=40)[groups] + rng.normal(size=4000)
    careful = out_of_fold(X, y, groups=groups).prediction.var()
    monkeypatch.setattr("shapaudit.learning.smooth._design_effect", lambda *_: 1.0)
    assert careful < out_of_fold(X, y, groups=groups).prediction.var() / 2


def test_a_large_table_gets_its_curves_from_some_rows(monkeypatch):
    monkeypatch.setattr("shapaudit.learning.splines._MOST_CELLS", 2000)
    sample, eta = world("poisson")
    fit = cross_fit(sample, FAMILIES["poisson"], n_folds=3)
    assert np.var(fit.prediction - eta) < 0.05 * np.var(eta)
