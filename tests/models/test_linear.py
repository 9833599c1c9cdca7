import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from games import assert_exact_in_every_way, assert_exact_shap, attribute, policies
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC
from statsmodels.formula import options

from shapaudit.data.sample import as_sample
from shapaudit.errors import ModelError
from shapaudit.models.games import blackbox
from shapaudit.models.read import read_model

X, y = policies()
DATA = X.assign(y=y, count=np.round(y))
NUMBERS = X[["age", "power"]].assign(noise=np.random.default_rng(1).normal(size=len(X)))
GAMMA = sm.families.Gamma(sm.families.links.Log())


@pytest.fixture
def no_black_box(monkeypatch):
    monkeypatch.delattr(blackbox.BlackBox, "attribute")


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    monkeypatch.setattr(options, "formula_engine", request.param)


def assert_mean(model, table, expected):
    read = pickle.loads(pickle.dumps(read_model(model, as_sample(table))))
    assert_allclose(read.mean(read.on(as_sample(table).table).prediction), expected, rtol=1e-9)


def linear(results):
    return lambda rows: results.predict(rows, which="linear")


def random_formula(seed):
    rng = np.random.default_rng(seed)
    codings = [
        ["age", "np.log(age)", "bs(age, df=4)", "center(age)", "I(age > 50)"],
        ["region", "C(region)"],
        ["power", "C(power)", "I(power ** 2)"],
        ["fuel", "C(fuel)"],
    ]
    factors = [rng.choice(choices) for choices in codings]
    terms = [":".join(rng.choice(factors, size, replace=False)) for size in (2, 2, 3)]
    return " + ".join([*rng.choice(factors, 2, replace=False), *terms])


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (linear_model.LinearRegression(), np.asarray),
        (linear_model.Lasso(0.5), np.asarray),
        (linear_model.PoissonRegressor(), np.log),
        (linear_model.GammaRegressor(), np.log),
        (linear_model.TweedieRegressor(power=0), np.asarray),
        (linear_model.TweedieRegressor(power=0, link="log"), np.log),
        (linear_model.TweedieRegressor(power=1.5), np.log),
    ],
)
def test_scikit_learn_regressors_are_exact_on_the_link_scale(model, scale, no_black_box):
    model.fit(NUMBERS, y)
    shuffled = NUMBERS[["noise", "power", "age"]]
    assert_exact_shap(model, lambda rows: scale(model.predict(rows[NUMBERS.columns])), shuffled)
    assert_mean(model, shuffled, model.predict(NUMBERS))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "links"),
    [
        (linear_model.LogisticRegression(max_iter=500), ("logit", "softmax")),
        (LinearDiscriminantAnalysis(), ("logit", "softmax")),
        (linear_model.RidgeClassifier(), ("raw score", "raw score")),
        (LinearSVC(), ("raw score", "raw score")),
    ],
)
def test_linear_classifiers_explain_their_score(model, links, classes, no_black_box):
    table = NUMBERS.to_numpy()
    model.fit(table, pd.qcut(y, classes, labels=list("abc")[-classes:]).astype(str))
    last = lambda rows: model.decision_function(rows).reshape(len(rows), -1)[:, -1]  # noqa: E731
    assert_exact_shap(model, last, table, output="c")
    assert read_model(model, as_sample(table)).link.name == links[classes - 2]


def test_a_model_fitted_in_single_precision_passes_its_self_check():
    table = NUMBERS.astype(np.float32) + 1000
    model = linear_model.Ridge().fit(table, np.c_[y, -y].astype(np.float32))
    assert_exact_shap(model, lambda rows: model.predict(rows)[:, 1], table, output=1, atol=1e-4)


def test_a_formula_with_a_three_way_term_is_exact_in_every_way(engine, no_black_box):
    formula = "y ~ bs(age, df=4) * fuel + C(region, Sum) * power + age:power:region"
    results = smf.glm(formula, DATA, family=GAMMA).fit()
    assert_exact_in_every_way(results, linear(results), X)
    assert_mean(results, X, results.predict(X))


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("seed", range(4))
def test_random_statsmodels_formulas_are_exact(seed, engine, no_black_box):
    results = smf.ols("y ~ " + random_formula(seed), DATA).fit()
    assert_exact_shap(results, results.predict, X, atol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_random_glum_formulas_are_exact(seed, no_black_box):
    formula = "y ~ " + random_formula(seed)
    model = GeneralizedLinearRegressor(formula=formula, alpha=0.1, drop_first=bool(seed % 2))
    assert_exact_shap(model.fit(DATA), model.linear_predictor, X)


@pytest.mark.parametrize("trained_as", ["category", object])
def test_a_formula_takes_levels_in_any_order_and_only_some_of_them(trained_as, engine):
    data = DATA.astype({"region": trained_as})
    results = smf.glm("y ~ region * age", data, family=GAMMA).fit()
    some = data[data.region != data.region.iloc[0]][["region", "age"]]
    backwards = sorted(set(some.region), reverse=True)
    table = some.assign(region=pd.Categorical(some.region.astype(object), backwards))
    assert_mean(results, table, results.predict(some))


def test_a_factor_of_two_variables_is_enumerated_over_those_two(engine):
    table = X.rename(columns={"age": "driver age"})
    formula = "y ~ np.log(Q('driver age') / power) + fuel + region"
    results = smf.ols(formula, table.assign(y=y)).fit()
    assert_exact_shap(results, results.predict, table)
    wide = pd.concat([table] * 30).assign(**{f"z{j}": np.arange(9000.0) for j in range(12)})
    assert attribute(results, wide, wide).se is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.glm("y ~ age * fuel", DATA, family=sm.families.Gamma()).fit(),
        lambda: smf.glm("count ~ age * fuel", DATA, family=sm.families.Poisson(), exposure=y).fit(),
        lambda: smf.negativebinomial("count ~ age * fuel", DATA).fit(disp=0),
        lambda: smf.probit("I(1.0 * (y > 2)) ~ age * fuel", DATA).fit(disp=0),
        lambda: smf.logit("I(1.0 * (y > 2)) ~ age * fuel", DATA).fit(disp=0),
        lambda: smf.gee("y ~ age * fuel", "power", DATA, family=GAMMA).fit(),
    ],
)
def test_statsmodels_links_give_the_librarys_mean(fit, no_black_box):
    results = fit()
    assert_exact_shap(results, linear(results), X)
    assert_mean(results, X, results.predict(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize("kind", [sm.OLS, sm.NegativeBinomial])
@pytest.mark.filterwarnings("ignore")
def test_the_added_constant_may_be_in_the_data_or_not(kind, convert, no_black_box):
    design = convert(sm.add_constant(NUMBERS))
    results = kind(DATA["count"], design).fit()
    for table in (design, convert(NUMBERS)):
        assert_mean(results, table, results.predict(design))
        values = attribute(results, table, table).values[:, -3:]
        assert_allclose(values, (NUMBERS - NUMBERS.mean()) * np.asarray(results.params)[1:4])


def test_a_statsmodels_gam_is_exact(no_black_box):
    smoother = sm.gam.BSplines(X[["age"]], df=[5], degree=[3])
    results = sm.GLMGam.from_formula("y ~ fuel * power", DATA, smoother=smoother, alpha=1).fit()
    assert_exact_shap(results, lambda rows: results.predict(rows, exog_smooth=rows[["age"]]), X)


def test_other_statsmodels_models_are_called():
    results = smf.mixedlm("y ~ age * fuel", DATA, groups="region").fit()
    assert_exact_shap(results, results.predict, X)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("missing", ["fail", "zero", "convert"])
def test_glum_categoricals_are_one_player_each(drop_first, missing, no_black_box):
    table = X.astype({"fuel": "category"})
    if missing != "fail":
        table.loc[::3, "region"] = np.nan
    model = GeneralizedLinearRegressor(
        family="gamma", alpha=0.01, drop_first=drop_first, cat_missing_method=missing
    ).fit(table, y)
    reordered = table.assign(region=table["region"].cat.reorder_categories(list("xnsew")))
    assert_exact_shap(
        model, lambda rows: model.linear_predictor(rows[X.columns]), table.iloc[:, ::-1]
    )
    assert_mean(model, reordered, model.predict(table))


def test_glum_on_an_array_with_another_link(no_black_box):
    table = NUMBERS.to_numpy()
    model = GeneralizedLinearRegressor(family="binomial", link="cloglog").fit(table, y > 2)
    assert_exact_shap(model, model.linear_predictor, table)
    assert_mean(model, table, model.predict(table))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.ols("y ~ age + region", DATA).fit(),
        lambda: GeneralizedLinearRegressor(formula="y ~ age + region", alpha=1).fit(DATA),
        lambda: GeneralizedLinearRegressor(alpha=1).fit(X[["age", "region"]], y),
    ],
)
@pytest.mark.parametrize(("column", "value"), [("region", "new"), ("age", np.nan)])
def test_a_row_without_a_prediction_is_refused(fit, column, value):
    model, spoilt = fit(), X.astype({"region": str})
    spoilt.loc[7, column] = value
    with pytest.raises(ModelError):
        attribute(model, X, spoilt)


@pytest.mark.parametrize(
    "model", [smf.ols("y ~ age", DATA), GeneralizedLinearRegressor(), linear_model.Ridge()]
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(ModelError, match="not fitted"):
        read_model(model, as_sample(NUMBERS))


def test_a_formula_that_looks_at_other_rows_is_refused():
    results = smf.ols("y ~ I(power - power.mean())", DATA.assign(power=X["power"] ** 3)).fit()
    with pytest.raises(ModelError):
        read_model(results, as_sample(X.assign(power=X["power"] ** 3)))
