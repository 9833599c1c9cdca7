import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from shapaudit.data.players import as_players
from shapaudit.data.sample import as_sample
from shapaudit.explain.importance.basis import Basis
from shapaudit.explain.importance.debias import Correction
from shapaudit.inference.ranks import confirmed_orderings
from shapaudit.inference.squares import folding_bias, score_interval
from shapaudit.learning.crossfit import Fold, cross_fit
from shapaudit.models.read import read_model
from shapaudit.regression.families import FAMILIES
from shapaudit.trees.rules import LAST


def test_shap_of_a_product_equals_enumeration():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)) @ [[1, 0.6], [0, 1]], columns=["a", "b"])
    sample = as_sample(X, X.a * X.b, weights=rng.uniform(0.5, 2, 600))
    fold = cross_fit(sample, FAMILIES["gaussian"], n_folds=2).folds[0]
    basis = Basis(fold, as_players(sample.features), 1e-4)
    rows = fold.sample.frame.to_numpy()
    lines = (rows - basis.share @ rows) / (2 * rows.std(axis=0))
    expected = naive.shapley(lambda Z: Z[:, 0] * Z[:, 1], lines[:20], lines, basis.share)
    for player in (0, 1):
        columns, shap = basis.shap_of(player)
        found = shap.dense[list(columns).index(basis.pairs[0, 1][0])]
        assert_allclose((found - basis.share @ found)[:20], expected[:, player], atol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_the_bend_recovers_most_of_what_one_straight_step_misses(name, monkeypatch):
    rng, family = np.random.default_rng(0), FAMILIES[name]
    X = pd.DataFrame(rng.uniform(-2, 2, size=(20_000, 2)), columns=["a", "b"])
    sample = as_sample(X, family.mean(0.9 * X.a.to_numpy()))
    shrunk = LinearRegression().fit(X, 0.7 * X.a)
    fold = Fold(np.arange(len(X)), sample, read_model(shrunk, as_sample(X)).on(X))

    def error():
        found = Correction(fold, family, as_players(sample.features)).effect(0).values
        return np.std(found - 0.9 * X.a)

    bent = error()
    monkeypatch.setattr(Correction, "_step_squares", lambda _, step, noise: 0 * step)
    assert bent < error() / 2


def test_the_bordered_step_equals_a_separate_regression_for_each_feature(monkeypatch):
    monkeypatch.setattr(Correction, "_step_squares", lambda _, step, noise: 0 * step)
    rng = np.random.default_rng(0)
    rows = 3000
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    X["d"] = pd.Categorical(rng.integers(0, 20, rows))
    exposure = rng.uniform(0.5, 1, rows)
    y = rng.poisson(exposure * np.exp(0.4 * X.a * X.b + 0.3 * X.c + 0.03 * X.d.cat.codes))
    sample = as_sample(X, y, exposure=exposure)
    fold = cross_fit(sample, FAMILIES["poisson"], n_folds=2).folds[0]
    correction = Correction(fold, FAMILIES["poisson"], as_players(sample.features), share=0.0)
    basis, mean = correction.basis, np.exp(fold.scored.prediction)
    shared = np.delete(np.arange(basis.design.width), basis.borders)
    root = np.sqrt(fold.sample.mass * mean)

    for player in range(4):
        B = np.column_stack([basis.design.full().T[:, shared], fold.attribution(LAST)[:, player]])
        ridge = np.diag(np.sqrt(np.append(basis.ridge[shared], 0) * (root @ root)))
        working = np.append((fold.sample.response / mean - 1) * root, np.zeros(len(ridge)))
        step = np.linalg.lstsq(np.vstack([B * root[:, None], ridge]), working, 1e-6)[0]
        columns, shap = basis.shap_of(player)
        expected = shap.full().T @ step[np.searchsorted(shared, columns)]
        expected += (1 + step[-1]) * fold.attribution()[:, player]
        expected -= basis.share @ expected
        assert_allclose(correction.effect(player).values, expected, atol=1e-5)


def test_the_score_interval_ends_where_the_estimate_is_just_within_reach():
    estimate, floor, slope = np.array([2.0]), 0.04, np.array([0.1])
    for end in score_interval(estimate, floor, slope, 0.95):
        assert_allclose(abs(estimate - end) / np.sqrt(floor + slope * end), 1.959964, rtol=1e-6)


def test_fold_over_is_what_noise_adds_to_an_absolute_value():
    values, sd = np.array([0.0, -0.5, 2.0, 1.0]), np.array([1.0, 1.0, 1.5, 0.0])
    noisy = values + sd * np.random.default_rng(0).normal(size=(400_000, 4))
    assert_allclose(folding_bias(values, sd), np.abs(noisy).mean(axis=0) - abs(values), atol=0.01)


def test_some_ordering_of_equals_is_confirmed_in_one_sample_in_twenty():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(5, 5)) * [[1], [1], [2], [5], [0.1]]
    draws = rng.normal(size=(600, 5)) @ root.T
    wrong = [confirmed_orderings(d, d, root @ root.T, 0.95).any() for d in draws]
    assert 0.025 < np.mean(wrong) < 0.075


def test_rounding_in_a_partial_dependence_gives_a_pair_no_extra_knot(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000), "flag": rng.random(2000) < 0.3})
    sample = as_sample(X, X.x * X.flag + 0.3 * rng.normal(size=2000))
    fold = cross_fit(sample, FAMILIES["gaussian"], n_folds=2).folds[0]
    exact = Fold.attribution
    monkeypatch.setattr(
        Fold, "attribution", lambda *args: exact(*args) + 1e-15 * rng.normal(size=(1000, 2))
    )
    (columns,) = Basis(fold, as_players(sample.features), 1e-4).pairs.values()
    assert len(columns) == 1 + 4  # The straight lines, and each of x's four pieces times the flag.
