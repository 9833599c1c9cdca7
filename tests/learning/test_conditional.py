import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from shapaudit.data.folds import assign_folds
from shapaudit.data.sample import as_sample
from shapaudit.inference.constants import PATTERN_LEVEL
from shapaudit.learning.association import pattern_p_value
from shapaudit.learning.conditional import Conditionals
from shapaudit.regression.terms import as_term


def normals(rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(rows, len(names))), columns=list(names))


def test_prediction_follows_sums_products_steps_and_nested_labels():
    rng, X = normals(6000, ["a", "b", "c", "d", "e", "alone"])
    X["sum"] = X.a + X.b + rng.normal(size=len(X))
    X["product"] = X.c * X.d
    X["age"] = rng.integers(18, 80, len(X))
    X["young"] = X.age < 25
    X["band"] = pd.cut(X.e, [-9, -1, 0, 1, 9]).astype(str)
    found = Conditionals(as_sample(X))

    assert np.std(found.of("sum").prediction - X.a - X.b) < 0.25
    assert found.of("product").r2 > 0.8
    assert found.of("young").r2 > 0.999
    assert found.of("band").r2 > 0.97
    assert found.of("alone").r2 < 0.01
    assert found.of(["a", "b", "sum"]).r2 < 0.01


@pytest.mark.parametrize(
    ("signal", "least", "most"),
    [
        (lambda X: 0.0, 0.0, 0.1),
        (lambda X: 0.2 * np.sign(X.a * X.b), 0.95, 1.0),
        (lambda X: 0.2 * np.sin(8 * X.c), 0.9, 1.0),
    ],
)
def test_a_pattern_is_found_in_pairs_or_fine_detail_but_not_in_noise(signal, least, most):
    found = []
    for seed in range(60):
        rng, X = normals(5000, "abcd", seed)
        mass = rng.uniform(0.5, 2, len(X))
        residual = signal(X) + rng.normal(size=len(X)) * (0.5 + 0.4 * np.abs(X.d))
        columns = [as_term(X[name], mass, 10) for name in X]
        scores = mass * residual.to_numpy()
        found.append(pattern_p_value(columns, scores, scores**2) < PATTERN_LEVEL)
    assert least <= np.mean(found) <= most


def test_an_interaction_confined_to_rarer_levels_is_predicted():
    rng, X = normals(6000, "ab")
    level = np.where(rng.random(len(X)) < 0.6, rng.integers(0, 8, len(X)), 8 + X.index % 16)
    X["level"] = pd.Categorical(level)
    signal = X.a * np.where(level < 8, 0, (-1.0) ** level)
    X["target"] = signal + 0.5 * rng.normal(size=len(X))
    assert Conditionals(as_sample(X)).of("target").r2 > 0.7 * signal.var() / X.target.var()


def test_associations_are_the_same_in_batches_of_columns(monkeypatch):
    rng, X = normals(500, "abcde")
    sample = as_sample(X.add(rng.normal(size=500), axis=0))
    whole = Conditionals(sample).association
    monkeypatch.setattr("shapaudit.learning.association._BATCH_COLUMNS", 2)
    assert_allclose(Conditionals(sample).association, whole)
    assert whole[0, 4] > 0.1


def test_a_wide_table_uses_features_that_are_not_neighbours():
    _, X = normals(3000, [f"x{j}" for j in range(30)])
    X["total"] = X.sum(axis=1)
    assert Conditionals(as_sample(X)).of("total").r2 > 0.95


def test_lines_that_leave_features_out_equal_a_ridge_fit_to_the_rest():
    rng, X = normals(600, [f"x{j}" for j in range(15)])
    lines = Conditionals(as_sample(X.add(rng.normal(size=600), axis=0))).lines
    rows = np.flatnonzero(assign_folds(600, 2, seed=0) != 0)
    target, rest = lines.values[:, 2] + X.x7.to_numpy(), np.delete(lines.values, [2, 9], axis=1)
    ridge = Ridge(15, fit_intercept=False).fit(rest[rows], target[rows])
    assert_allclose(lines.predict(0, rows, target, [2, 9]), ridge.predict(rest), atol=1e-4)


def test_a_row_is_never_predicted_from_its_own_cluster():
    rng = np.random.default_rng(0)
    customer = np.arange(2000) // 5
    X = pd.DataFrame({"id": customer.astype(str), "x": rng.normal(size=400)[customer]})
    assert Conditionals(as_sample(X)).of("x").r2 > 0.5
    assert Conditionals(as_sample(X, groups=customer)).of("x").r2 < 0.01


def test_missing_and_constant_columns_get_finite_predictions():
    rng, X = normals(500, "ab")
    X["gaps"] = np.where(rng.random(500) < 0.3, np.nan, X.a)
    X["empty"], X["constant"], X["label"] = np.nan, 3.0, "same"
    X.loc[0, "b"] = np.inf
    found = Conditionals(as_sample(X))
    assert all(np.isfinite(found.of(name).prediction).all() for name in X)
    assert_array_equal(np.isnan(found.of("gaps").residual), X.gaps.isna())
    assert found.of("gaps").r2 > 0.9


def test_association_is_squared_correlation_and_is_not_fooled_by_many_levels():
    rng, X = normals(8000, "ab")
    X["near"], X["square"] = 0.6 * X.a + 0.8 * rng.normal(size=len(X)), X.b**2
    X["code"] = rng.integers(600, size=len(X)).astype(str)
    found = pd.DataFrame(Conditionals(as_sample(X)).association, X.columns, X.columns)
    assert found.a["near"] == pytest.approx(0.36, abs=0.04)
    assert found.b["square"] > 0.9
    assert found.code.max() < 0.02
