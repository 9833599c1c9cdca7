import pickle

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from games import RULES, assert_exact_in_every_way, assert_exact_shap, attribute, policies
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from shapaudit.data.sample import as_sample
from shapaudit.errors import ModelError
from shapaudit.models.games import blackbox, enumeration, mixing, sampling
from shapaudit.models.read import read_model
from shapaudit.runtime.threads import running


def tariff(X):
    young = np.asarray(X["age"] < 40) * np.asarray(X["region"] == "e")
    return np.asarray(np.log(X["age"]) * X["power"] + young * (1 + (X["fuel"] == "petrol")))


def tangle(X):
    return np.tanh(X[:, 0] * X[:, 1] + X[:, 2]) * (1 + X[:, 3]) + X[:, 1] ** 2


def numbers(n=60, d=5, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


@pytest.fixture
def sampled(monkeypatch):
    """Call to force sampling, with the fewest draws."""

    def force():
        monkeypatch.setattr(enumeration, "MOST_COALITIONS", 0)
        monkeypatch.setattr(sampling, "SAMPLING_BUDGET", 0)

    return force


def test_a_function_is_exact_in_every_way():
    assert_exact_in_every_way(tariff, tariff, policies()[0])


def test_the_model_is_never_given_more_rows_than_one_call_allows(monkeypatch):
    monkeypatch.setattr(mixing, "_CELLS_PER_CALL", 16 * 7)
    sizes = []

    def watched(X):
        sizes.append(len(X))
        return tangle(X)

    assert_exact_shap(watched, tangle, numbers())
    assert max(sizes) == 7


def test_enumeration_predicts_each_distinct_row_once():
    X = np.random.default_rng(0).integers(3, size=(20_000, 4)).astype(float)
    sizes = []
    found = attribute(lambda X: sizes.append(len(X)) or tangle(X), X, X)
    assert found.se is None
    assert sum(sizes) < 2**4 * 3**4 + 200
    assert_allclose(found.values[:2], naive.shapley(tangle, X[:2], X), atol=1e-10)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("signed", [False, True])
def test_sampled_values_are_unbiased_and_their_errors_cover(rule, signed, sampled):
    rng = np.random.default_rng(1)
    rows, background = numbers(400), numbers(50, seed=2)
    weights = rng.dirichlet(np.ones(50))
    if signed:
        weights = rng.normal(size=(50, 5) if rule.order == 1 else 50) / 50
    exact = attribute(tangle, rows, background, rule, weights)
    sampled()
    found = attribute(tangle, rows, background, rule, weights)

    noisy = found.se > 1e-9
    assert exact.se is None
    assert_allclose(found.values[~noisy], exact.values[~noisy], atol=1e-9)
    error = found.values - exact.values
    assert 0.92 < np.mean(np.abs(error[noisy]) < 1.96 * found.se[noisy]) < 0.98
    assert (np.abs(error.sum(axis=0)) < 4 * np.sqrt((found.se**2).sum(axis=0)) + 1e-9).all()


def test_sampled_values_add_up_and_an_unused_feature_gets_nothing():
    X = numbers(40, 20)
    weights = np.random.default_rng(0).dirichlet(np.ones(40))
    found = attribute(tangle, X[:5], X, weights=weights)
    assert found.se[:, :4].min() > 0
    assert_allclose(found.values.sum(axis=1), tangle(X[:5]) - weights @ tangle(X), atol=1e-12)
    assert_array_equal(found.values[:, 4:], 0)


def test_sampling_an_additive_function_makes_no_error(sampled):
    sampled()
    X = numbers()
    found = attribute(lambda X: np.sin(X).sum(axis=1), X, X)
    assert_allclose(found.values, np.sin(X) - np.sin(X).mean(axis=0), atol=1e-12)


def test_the_seed_alone_decides_the_draws(sampled, monkeypatch):
    sampled()
    monkeypatch.setattr(mixing, "_CELLS_PER_CALL", 16 * 500)
    X = numbers()
    runs = []
    for threads, seed in ((1, 0), (3, 0), (1, 1)):
        with running(threads):
            runs.append(attribute(tangle, X, X, seed=seed).values)
    assert_array_equal(runs[0], runs[1])
    assert not np.allclose(runs[0], runs[2])


def test_past_the_budget_few_features_are_sampled_too(monkeypatch):
    monkeypatch.setattr(blackbox, "EXACT_BUDGET", 0)
    monkeypatch.setattr(sampling, "SAMPLING_BUDGET", 0)
    X = numbers()
    assert attribute(tangle, X, X).se is not None
    assert attribute(tangle, X, X[:2]).se is None


@pytest.mark.parametrize("convert", [pl.from_pandas, pd.DataFrame.to_numpy, pd.DataFrame])
def test_the_model_gets_the_kind_of_table_that_was_given(convert):
    X = convert(pd.DataFrame(numbers(), columns=list("abcde")))
    kinds = set()
    attribute(lambda table: kinds.add(type(table)) or tangle(np.asarray(table)), X[:3], X[3:9])
    assert kinds == {type(X)}


def test_a_background_with_other_levels_keeps_the_column_categorical():
    X = policies()[0]
    rows = X[X["region"] == "w"][:3]
    rows = rows.assign(region=rows["region"].cat.remove_unused_categories())
    found = attribute(lambda X: tariff(X) + 0 * X["region"].cat.codes, rows, X[:20])
    assert_allclose(found.values, naive.shapley(tariff, rows, X[:20]), atol=1e-10)


def test_a_function_that_changes_its_input_leaves_the_users_table_alone():
    def careless(X):
        X["age"] /= 2
        return tariff(X)

    X = policies(20)[0]
    assert_exact_shap(careless, lambda X: careless(X.copy()), X)
    pd.testing.assert_frame_equal(X, policies(20)[0])


def test_columns_are_matched_by_name_and_the_model_can_be_pickled():
    X = pd.DataFrame(numbers(d=3), columns=list("abc"))
    model = KNeighborsRegressor().fit(X, X["a"] * X["b"])
    wider = X[["c", "b", "a"]].assign(extra=np.arange(60.0))
    assert_exact_shap(model, lambda X: model.predict(X[list("abc")]), wider)
    copy = pickle.loads(pickle.dumps(read_model(model, as_sample(wider))))
    assert_allclose(copy.on(wider).prediction, model.predict(X))


def test_classifiers_explain_a_probability_or_else_their_score():
    X = numbers(d=3)
    binary = KNeighborsClassifier().fit(X, np.where(X[:, 0] > 0, "yes", "no"))
    assert_exact_shap(binary, lambda X: binary.predict_proba(X)[:, 1], X)
    three = KNeighborsClassifier().fit(X, np.array(list("abc"))[np.digitize(X[:, 0], [-0.5, 0.5])])
    assert_exact_shap(three, lambda X: three.predict_proba(X)[:, 1], X, output="b")
    margin = SVC().fit(X, X[:, 0] > 0)
    assert_exact_shap(margin, margin.decision_function, X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsRegressor(), "not fitted"),
        (SVC, "class SVC"),
        ("model.txt", "model.txt cannot be read"),
        (None, "cannot be called"),
        (lambda X: np.where(X[:, 0] > 0, "a", "b"), "labels such as"),
        (SVC().fit(numbers(), np.arange(60) % 2).predict, "returns labels"),
        (KMeans(2, random_state=0).fit(numbers()), "returns labels"),
        (lambda X: np.where(X[:, 0] > 0, np.nan, 1), "not a finite number at x0="),
        (lambda X: X["age"], "failed on the data"),
        (lambda X: 1.0, "one number per row"),
        (lambda X: X[:, 0] - X[:, 0].mean(), "depends on the other rows"),
        (KNeighborsRegressor().fit(numbers(d=2), np.arange(60)), "takes 2 columns"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_reason(model, message):
    with pytest.raises(ModelError, match=message):
        read_model(model, as_sample(numbers()))
