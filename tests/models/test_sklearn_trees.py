import numpy as np
import pandas as pd
import pytest
from games import assert_exact_in_every_way
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from tree_cases import NUMBERS, assert_exact, beside, portfolio, read, target

from shapaudit import InputError, ModelError
from shapaudit.data.sample import as_sample
from shapaudit.models.readers.sklearn import trees as sklearn_trees

Forest, Extra = ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor
Boost, BoostClasses = ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier
Hist, HistClasses = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier

HAS_CATEGORIES = "categorical_features" in Forest().get_params()
needs_categories = pytest.mark.skipif(not HAS_CATEGORIES, reason="needs scikit-learn 1.10")


def score(model):
    """Return the function that is explained, through the model's public methods."""
    if not is_classifier(model):
        logged = getattr(model, "loss", None) in ("poisson", "gamma")
        return (lambda X: np.log(model.predict(X))) if logged else model.predict
    if hasattr(model, "decision_function"):
        return model.decision_function

    def probabilities(X):
        found = model.predict_proba(X)
        found = found if isinstance(found, list) else [found]
        return np.hstack([p[:, 1:] if p.shape[1] == 2 else p for p in found])

    return probabilities


MODES = [
    (tree.DecisionTreeRegressor(), "real", "identity"),
    (tree.DecisionTreeRegressor(ccp_alpha=0.003), "pair", "identity"),
    (tree.DecisionTreeRegressor(min_samples_split=1000), "real", "identity"),
    (tree.DecisionTreeClassifier(class_weight="balanced", max_depth=5), "classes", "identity"),
    (tree.ExtraTreeRegressor(max_leaf_nodes=20), "real", "identity"),
    (Forest(3), "real", "identity"),
    (Forest(3, criterion="poisson", min_samples_leaf=5), "count", "identity"),
    (Forest(3, monotonic_cst=[1, 0, -1]), "real", "identity"),
    (Extra(3), "pair", "identity"),
    (ensemble.RandomForestClassifier(3), "binary", "identity"),
    (ensemble.RandomForestClassifier(3, max_depth=4), "labels", "identity"),
    (ensemble.ExtraTreesClassifier(3, min_samples_leaf=3), "classes", "identity"),
    (Boost(n_estimators=5), "real", "identity"),
    (Boost(n_estimators=5, loss="quantile", init="zero"), "real", "identity"),
    (Boost(n_estimators=5, loss="huber", init=DummyRegressor()), "real", "identity"),
    (Boost(n_estimators=50, n_iter_no_change=1, learning_rate=0.9), "real", "identity"),
    (BoostClasses(n_estimators=5), "binary", "logit"),
    (BoostClasses(n_estimators=5, loss="exponential"), "binary", "half logit"),
    (BoostClasses(n_estimators=3), "classes", "softmax"),
    (Hist(max_iter=5, loss="poisson"), "count", "log"),
    (Hist(max_iter=5, loss="gamma"), "positive", "log"),
    (Hist(max_iter=5, min_samples_leaf=1000), "real", "identity"),
    (Hist(early_stopping=True, n_iter_no_change=1, learning_rate=0.9), "real", "identity"),
    (HistClasses(max_iter=5), "binary", "logit"),
    (HistClasses(max_iter=3), "classes", "softmax"),
]


@pytest.mark.parametrize(("model", "kind", "link"), MODES, ids=str)
def test_every_mode_is_exact(model, kind, link):
    X, y = portfolio()
    X = X[NUMBERS]
    model = clone(model).set_params(random_state=0).fit(X, target(kind, y))
    found = assert_exact(model, score(model), X, atol=1e-11)
    assert found.link.name == link
    if len(found.outputs) == 1:
        mean = model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)
        assert_allclose(found.mean(found.on(X).prediction), mean, atol=1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_random_models_are_exact(seed):
    rng = np.random.default_rng(seed)
    kinds = [Forest(2), Extra(2), Hist(max_iter=4), Boost(n_estimators=4)]
    model = kinds[seed % 4].set_params(
        max_depth=[None, 2, 5, 12][rng.integers(4)],
        min_samples_leaf=int(rng.integers(1, 8)),
        random_state=seed,
    )
    missing = 0 if isinstance(model, Boost) else rng.choice([0, 0.2])
    X, y = portfolio(seed, int(rng.integers(60, 500)), missing, int(rng.integers(2, 50)))
    if "categorical_features" in model.get_params():
        model.set_params(categorical_features="from_dtype")
    else:
        X = X[NUMBERS]
    assert_exact(model.fit(X, y), model.predict, X, atol=1e-11)


def test_every_rule_is_exact():
    X, y = portfolio(missing=0.1)
    model = Hist(max_iter=4, min_samples_leaf=5).fit(X, y)
    assert_exact_in_every_way(model, model.predict, X)


@pytest.mark.parametrize("model", [Forest(2, random_state=0), Hist(max_iter=4)], ids=str)
def test_missing_values_that_training_never_saw(model):
    X, y = portfolio()
    model.fit(X[NUMBERS], y)
    assert_exact(model, model.predict, portfolio(1, missing=0.3)[0][NUMBERS])


@pytest.mark.parametrize("kind", [tree.DecisionTreeRegressor, tree.ExtraTreeRegressor, Hist])
def test_values_on_and_beside_thresholds(kind):
    X, y = portfolio()
    X = X[NUMBERS]
    model = kind(max_depth=4, random_state=0, **({"max_iter": 2} if kind is Hist else {})).fit(X, y)
    if kind is Hist:
        nodes = np.concatenate([p.nodes for (p,) in model._predictors])
        column, threshold = nodes["feature_idx"], nodes["num_threshold"]
    else:
        column, threshold = model.tree_.feature, model.tree_.threshold
    rows = beside(X, {name: threshold[column == j] for j, name in enumerate(X)})
    assert_exact(model, model.predict, rows)


@pytest.mark.parametrize("model", [Forest(2, random_state=0), Hist(max_iter=4)], ids=str)
def test_integers_above_float32_precision(model):
    X = np.random.default_rng(0).integers(2**24, 2**24 + 30, (300, 2))
    model.fit(X, X[:, 0] % 2 + X[:, 1] % 5)
    assert_exact(model, model.predict, X)


def test_a_tree_with_over_32768_nodes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(17_000, 3))
    model = tree.ExtraTreeRegressor(random_state=0).fit(X, rng.normal(size=len(X)))
    assert model.tree_.node_count > 32_768
    assert_exact(model, model.predict, X)


CATEGORICAL = [
    Hist(max_iter=4, min_samples_leaf=3),
    pytest.param(tree.DecisionTreeRegressor(random_state=0), marks=needs_categories),
    pytest.param(Extra(2, random_state=0), marks=needs_categories),
]


@pytest.mark.parametrize("model", CATEGORICAL, ids=str)
def test_reordered_absent_and_unseen_levels(model):
    X, y = portfolio(missing=0.1)
    model = clone(model).set_params(categorical_features="from_dtype").fit(X, y)
    region = X.region.cat.rename_categories({"r1": "new"})
    X = X.assign(region=region.cat.set_categories(["r4", "new", "unused", "r0", "r2"]))
    assert_exact(model, model.predict, X)
    assert_exact(model, model.predict, X, given=X.astype({"region": "string"}).iloc[:, ::-1])


@pytest.mark.parametrize("model", CATEGORICAL, ids=str)
def test_integer_coded_categories_in_an_array(model):
    X, y = portfolio(missing=0.1, levels=40)
    X = X.assign(region=X.region.cat.codes.replace(-1, np.nan) * 7).to_numpy(float)
    model = clone(model).set_params(categorical_features=[1]).fit(X, y)
    assert_exact(model, model.predict, X)


@pytest.mark.parametrize("model", CATEGORICAL, ids=str)
def test_none_is_a_level_of_its_own_in_an_object_column(model):
    X, y = portfolio()
    labels = np.array([None, np.nan, "a", "b", "c"], object)[X.region.cat.codes]
    X["region"] = pd.Series(labels, dtype=object)
    model = clone(model).set_params(categorical_features=["region"]).fit(X, y)
    assert_allclose(read(model, X).on(X).prediction, model.predict(X))


@needs_categories
def test_random_splits_on_more_than_256_levels():
    X, y = portfolio(n=1500, levels=400)
    model = Extra(2, max_depth=6, categorical_features="from_dtype", random_state=0).fit(X, y)
    assert_exact(model, model.predict, X)


def test_nullable_columns():
    X, y = portfolio(missing=0.2)
    X = X[NUMBERS].assign(mileage=(X.mileage > 1).astype(float))
    model = Forest(2, random_state=0).fit(X, y)
    given = X.astype({"age": "Float64", "power": "Int8", "mileage": "boolean"})
    assert_exact(model, model.predict, X, given=given)


def test_outputs_are_named_by_class():
    X, y = portfolio()
    labels = np.array(["low", "mid", "high"])
    three = ensemble.RandomForestClassifier(2).fit(X[NUMBERS], labels[target("classes", y)])
    two = HistClasses(max_iter=2).fit(X, labels[target("binary", y)])
    assert list(read(three, X).outputs) == ["high", "low", "mid"]
    assert list(read(two, X).outputs) == ["mid"]


@pytest.mark.parametrize(
    "model", [tree.DecisionTreeRegressor(), Forest(), Boost(), Hist()], ids=str
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(ModelError, match="not been fitted"):
        read(model, portfolio()[0])


def test_models_that_are_more_than_their_trees_are_left_to_the_black_box():
    class Capped(Forest):
        def predict(self, X):
            return super().predict(X).clip(max=0)

    X, y = portfolio()
    X = X[NUMBERS]
    for model in (Capped(2), Boost(n_estimators=2, init=LinearRegression())):
        assert sklearn_trees.read(model.fit(X, y), as_sample(X), None) is None
        assert_allclose(read(model, X).on(X).prediction, model.predict(X))


@pytest.mark.parametrize(("model", "value"), [(Boost(n_estimators=2), np.nan), (Forest(2), 1e300)])
def test_rows_that_the_library_refuses_are_refused(model, value):
    X, y = portfolio()
    found = read(model.fit(X[NUMBERS], y), X)
    with pytest.raises(InputError, match=r"'age' is .* no prediction"):
        found.on(X.assign(age=value))
