import pickle

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from games import assert_exact_in_every_way, assert_exact_shap, attribute, policies
from glum import GeneralizedLinearRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import GammaRegressor, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from xgboost import XGBRegressor

from shapaudit.data.sample import as_sample
from shapaudit.errors import ModelError
from shapaudit.models.games import blackbox
from shapaudit.models.read import read_model
from shapaudit.models.readers.sklearn import tracing

X, y = policies()
GAPPY = X.assign(age=X["age"].mask(np.arange(len(X)) % 5 == 1))
NUMERIC, LABELS = ["age", "power"], ["region", "fuel"]


@pytest.fixture
def no_black_box(monkeypatch):
    monkeypatch.delattr(blackbox.BlackBox, "attribute")


def split(numeric="passthrough", labels=None, **options):
    labels = labels or pre.OneHotEncoder(sparse_output=False)
    return make_column_transformer((labels, LABELS), (numeric, NUMERIC), **options)


def forest():
    return RandomForestRegressor(3, max_depth=5, random_state=0)


def random_preparation(rng):
    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    labels = one_of(
        pre.OneHotEncoder(drop=one_of(None, "first", "if_binary")),
        pre.OneHotEncoder(drop=one_of(None, "first"), min_frequency=40),
        pre.OneHotEncoder(max_categories=3, sparse_output=False),
        pre.OrdinalEncoder(),
        pre.TargetEncoder(target_type="continuous"),
    )
    numeric = make_pipeline(
        SimpleImputer(add_indicator=one_of(False, True)),
        one_of(
            pre.StandardScaler(),
            pre.SplineTransformer(n_knots=3, include_bias=one_of(False, True)),
            pre.KBinsDiscretizer(3, encode=one_of("onehot", "ordinal"), strategy="uniform"),
            pre.QuantileTransformer(n_quantiles=20),
            pre.FunctionTransformer(np.log1p),
            make_union(pre.Binarizer(threshold=3), pre.MinMaxScaler()),
        ),
    )
    after = one_of("passthrough", VarianceThreshold(0.01), SelectKBest(f_regression, k=3))
    return split(numeric, labels, sparse_threshold=one_of(0, 1)), after


@pytest.mark.parametrize("seed", range(16))
def test_random_column_by_column_pipelines_are_exact(seed, no_black_box):
    last = [
        Ridge(),
        forest(),
        LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
        XGBRegressor(n_estimators=5, max_depth=3, n_jobs=1),
    ][seed % 4]
    model = make_pipeline(*random_preparation(np.random.default_rng(seed)), last).fit(GAPPY, y)
    assert_exact_shap(model, model.predict, GAPPY, atol=1e-5 if seed % 4 == 3 else 1e-9)


def test_a_category_is_one_player_and_not_the_sum_of_its_indicators(no_black_box):
    model = make_pipeline(split(), RandomForestRegressor(3, random_state=0)).fit(X, y)
    assert_exact_in_every_way(model, model.predict, X)
    encoded = model[0].transform(X)
    summed = attribute(model[1], encoded[:20], encoded).values[:, :5].sum(axis=1)
    assert np.abs(summed - attribute(model, X[:20], X).values[:, 1]).max() > 1e-3


def test_xgboost_reads_absent_entries_of_sparse_output_as_missing(no_black_box):
    table = X.assign(power=X["power"] - 3)
    preparation = split(labels=pre.OneHotEncoder(), sparse_threshold=1)
    model = make_pipeline(preparation, XGBRegressor(n_estimators=8, n_jobs=1)).fit(table, y)
    encoded = preparation.transform(table)
    assert sparse.issparse(encoded)
    assert not np.allclose(model[1].predict(encoded.toarray()), model.predict(table))
    assert_exact_shap(model, model.predict, table, atol=1e-5)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("last", [Ridge, HistGradientBoostingRegressor, GeneralizedLinearRegressor])
def test_nested_transformers_with_a_remainder_are_exact(output, last, no_black_box):
    inner = ColumnTransformer(
        [("log", pre.FunctionTransformer(np.log), [1])], remainder="passthrough"
    )
    first = ColumnTransformer(
        [
            ("nothing", pre.StandardScaler(), []),
            ("gaps", MissingIndicator(), ["power", "age"]),
            (
                "numbers",
                make_pipeline(SimpleImputer(), inner),
                make_column_selector(dtype_include="number"),
            ),
        ],
        remainder=pre.OneHotEncoder(sparse_output=False, drop="first"),
    )
    model = make_pipeline(first, make_pipeline(pre.StandardScaler(), last()))
    model.set_output(transform=output).fit(GAPPY, y)
    assert_exact_shap(model, model.predict, GAPPY[GAPPY.columns[::-1]])


def test_categories_can_pass_through_to_the_last_step(no_black_box):
    first = make_column_transformer((pre.StandardScaler(), NUMERIC), ("passthrough", ["region"]))
    model = make_pipeline(first, LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1))
    model.set_output(transform="pandas").fit(X, y)
    assert_exact_shap(model, model.predict, X)


def test_columns_that_the_pipeline_drops_need_not_be_in_the_data(no_black_box):
    model = make_pipeline(split(), Ridge()).fit(X.assign(policy=range(len(X))), y)
    assert_exact_shap(model, model.predict, X)


def test_any_transformer_of_a_single_column_is_exact(no_black_box):
    table = X.assign(fuel=X["fuel"] + " " + X["region"].astype(str) * 2)
    first = make_column_transformer((CountVectorizer(), "fuel"), (pre.Normalizer(), ["age"]))
    model = make_pipeline(first, forest()).fit(table, y)
    assert_exact_shap(model, model.predict, table)


def test_an_imputer_that_drops_an_empty_column_keeps_the_rest_in_place(no_black_box):
    table = GAPPY[NUMERIC].assign(empty=np.nan)[["empty", "power", "age"]].to_numpy()
    with pytest.warns(UserWarning, match="Skipping features"):
        model = make_pipeline(SimpleImputer(add_indicator=True), Ridge()).fit(table, y)
        assert_exact_shap(model, model.predict, table)


@pytest.mark.parametrize(
    "steps",
    [
        [split(pre.StandardScaler()), pre.PolynomialFeatures(3), pre.MaxAbsScaler()],
        [split(labels=pre.OneHotEncoder(), sparse_threshold=1), pre.PolynomialFeatures(2)],
        [split(labels=pre.OneHotEncoder(), sparse_threshold=1), TruncatedSVD(4)],
        [split(), PCA(4, whiten=True), pre.PolynomialFeatures(2), SelectKBest(f_regression, k=6)],
        [split(make_pipeline(pre.PolynomialFeatures(2), pre.StandardScaler())), PCA(5)],
        [
            split(),
            FeatureUnion([("a", PCA(2)), ("b", "passthrough")], transformer_weights={"a": 3}),
        ],
    ],
)
def test_polynomials_and_projections_into_a_linear_model_are_exact(steps, no_black_box):
    model = make_pipeline(*steps, Ridge()).fit(X, y)
    assert_exact_shap(model, model.predict, X, atol=1e-7)


def test_polynomial_features_into_a_glm_are_exact_in_every_way(no_black_box):
    steps = split(pre.StandardScaler()), pre.PolynomialFeatures(3)
    model = make_pipeline(*steps, GammaRegressor(alpha=0.1)).fit(X, y)
    assert_exact_in_every_way(model, lambda rows: np.log(model.predict(rows)), X)


@pytest.mark.parametrize(
    "mixer", [pre.Normalizer(), KNNImputer(), pre.FunctionTransformer(lambda v: v.cumsum(axis=1))]
)
def test_other_mixing_steps_are_called_on_the_last_steps_link_scale(mixer):
    table = GAPPY if isinstance(mixer, KNNImputer) else X
    model = make_pipeline(split(), mixer, LogisticRegression(max_iter=500)).fit(table, y > 2)
    assert_exact_shap(model, model.decision_function, table)
    assert read_model(model, as_sample(table)).link.name == "logit"


def test_a_projection_into_trees_is_called_on_their_link_scale():
    last = HistGradientBoostingRegressor(loss="gamma", max_iter=5)
    model = make_pipeline(split(), PCA(3), last).fit(X, y)
    assert_exact_shap(model, lambda rows: np.log(model.predict(rows)), X)


def test_a_last_step_without_a_reader_is_called():
    model = make_pipeline(split(), KNeighborsRegressor()).fit(X, y)
    assert_exact_shap(model, model.predict, X)


@pytest.mark.parametrize("last", [Ridge, forest])
def test_a_wrong_map_of_sources_is_noticed_and_not_used(last, monkeypatch):
    right = tracing.sole_inputs
    monkeypatch.setattr(tracing, "sole_inputs", lambda *step: np.roll(right(*step), 1))
    model = make_pipeline(split(), last()).fit(X, y)
    assert_exact_shap(model, model.predict, X)


def test_a_search_explains_its_best_estimator_and_can_be_pickled(no_black_box):
    table = pl.from_pandas(X.astype({"region": str}))
    search = GridSearchCV(make_pipeline(split(), Ridge()), {"ridge__alpha": [1e4, 1]}, cv=2)
    search.fit(table, y)
    read = pickle.loads(pickle.dumps(read_model(search, as_sample(table))))
    expected = naive.shapley(search.predict, X[:3], X[3:9])
    assert_allclose(attribute(read, table[:3], table[3:9]).values, expected, atol=1e-9)


def test_a_step_that_works_in_place_leaves_the_users_table_alone():
    table = X[NUMERIC].astype(float)
    model = make_pipeline(pre.StandardScaler(copy=False), Ridge()).fit(table.copy(), y)
    attribute(model, table, table)
    pd.testing.assert_frame_equal(table, X[NUMERIC].astype(float))


def test_pipelines_that_cannot_be_explained_are_refused():
    with pytest.raises(ModelError, match="not fitted"):
        read_model(make_pipeline(split(), Ridge()), as_sample(X))
    model = make_pipeline(split(), Ridge()).fit(X, y)
    with pytest.raises(ModelError, match="unknown categories"):
        attribute(model, X, X.assign(fuel="steam"))
    with pytest.raises(ModelError, match="'age' is not a column"):
        read_model(model, as_sample(X.drop(columns="age")))
    centre = make_column_transformer((pre.FunctionTransformer(lambda v: v - v.mean()), ["age"]))
    with pytest.raises(ModelError, match="depends on the other rows"):
        read_model(make_pipeline(centre, Ridge()).fit(X, y), as_sample(X))
