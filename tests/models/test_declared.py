"""What a model does not record is derived from it, or asked for."""

import lightgbm as lgb
import numpy as np
import orjson
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost as xgb
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tree_cases import read

import shapaudit as sa

ROWS = 2000
rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=ROWS), "b": rng.integers(18, 70, ROWS).astype(float)})
YEARS = rng.uniform(0.2, 1, ROWS)
CLAIMS = rng.poisson(YEARS * 0.15 * np.exp(0.5 * X["a"]))
COST = 300 * np.exp(0.5 * X["a"] + 0.2 * rng.normal(size=ROWS)).to_numpy()
OUTCOMES = {"count:poisson": CLAIMS, "reg:tweedie": CLAIMS * COST, "reg:gamma": COST}


def mean(model, table=X, **options):
    found = read(model, table, **options)
    return found.mean(found.on(table).prediction)


def boost(y, rounds=20, data=None, obj=None, **settings):
    rows = xgb.DMatrix(X, y, **(data or {}))
    fitted = xgb.train({"nthread": 1, "max_depth": 2} | settings, rows, rounds, obj=obj)
    return xgb.Booster(model_file=fitted.save_raw())


def at_unit_exposure(model):
    return model.predict(xgb.DMatrix(X, base_margin=np.zeros(ROWS)))


@pytest.mark.parametrize("subsample", [1, 0.6])
@pytest.mark.parametrize("objective", OUTCOMES)
@pytest.mark.parametrize("options", [{}, {"exposure": YEARS}], ids=["bare", "exposure"])
def test_the_first_tree_shows_whether_the_intercept_was_used(objective, subsample, options):
    y, settings = OUTCOMES[objective], {"objective": objective, "subsample": subsample}
    margin = boost(y, data={"base_margin": np.log(YEARS)}, **settings)
    assert_allclose(mean(margin, **options), at_unit_exposure(margin), 1e-4)
    rate = boost(y / YEARS, data={"weight": YEARS}, **settings)
    assert_allclose(mean(rate, **options), rate.predict(xgb.DMatrix(X)), 1e-4)


def test_the_outcome_has_no_say_in_the_intercept():
    model = boost(CLAIMS, data={"base_margin": np.log(YEARS)}, objective="count:poisson")
    immature = CLAIMS * (np.arange(ROWS) % 8 == 0)
    assert_allclose(mean(model, y=immature, exposure=YEARS), at_unit_exposure(model), 1e-4)


def test_version_2_starts_from_one_newton_step_and_so_used_its_intercept():
    start = np.exp((CLAIMS.mean() - 1) / np.exp(0.7))
    stored = orjson.loads(
        boost(CLAIMS, objective="count:poisson", base_score=start).save_raw("json")
    )
    stored["learner"]["learner_model_param"]["boost_from_average"] = "1"
    model = xgb.Booster(model_file=bytearray(orjson.dumps(stored)))
    assert_allclose(mean(model, exposure=YEARS), model.predict(xgb.DMatrix(X)), 1e-4)


@pytest.mark.parametrize("first", [StandardScaler(), OneHotEncoder(max_categories=9)], ids=str)
def test_a_margin_in_a_pipeline(first):
    model = make_pipeline(first, xgb.XGBRegressor(objective="count:poisson", n_estimators=9))
    model.fit(X, CLAIMS, xgbregressor__base_margin=np.log(YEARS))
    expected = model.predict(X, base_margin=np.zeros(ROWS))
    for options in ({}, {"exposure": YEARS}, {"offset": np.log(YEARS)}):
        assert_allclose(mean(model, **options), expected, 1e-4)


def test_an_intercept_that_was_set_by_hand_is_asked_about():
    margin = {"base_margin": np.log(YEARS)}
    model = boost(CLAIMS, data=margin, objective="count:poisson", base_score=0.3)
    with pytest.raises(sa.ModelError, match="--no-intercept"):
        mean(model, exposure=YEARS)
    told = sa.as_model(model, intercept=False)
    assert_allclose(mean(told, exposure=YEARS), at_unit_exposure(model), 1e-4)
    told = sa.as_model(model, intercept=True)
    assert_allclose(mean(told, exposure=YEARS), model.predict(xgb.DMatrix(X)), 1e-4)


def test_an_offset_replaces_a_used_intercept_only_if_it_holds_the_level():
    prior = np.log(YEARS * CLAIMS.sum() / YEARS.sum())
    model = boost(CLAIMS, data={"base_margin": prior}, objective="count:poisson")
    assert_allclose(mean(model, offset=prior), at_unit_exposure(model), 1e-4)
    rate = boost(CLAIMS / YEARS, data={"weight": YEARS}, objective="count:poisson")
    with pytest.raises(sa.ModelError, match="base_margin"):
        mean(rate, offset=np.log(YEARS))


@pytest.mark.parametrize("sentinel", [-999, -1, 9999])
def test_a_sentinel_that_a_file_lost_is_asked_about(tmp_path, sentinel):
    gaps = np.arange(ROWS) % 4 == 0
    table = X.assign(b=X["b"].mask(gaps, sentinel))
    y = X["b"].mask(gaps, 18 if sentinel > 0 else 70)
    model = xgb.XGBRegressor(n_estimators=5, missing=sentinel, n_jobs=1).fit(table, y)
    model.save_model(path := tmp_path / "m.json")
    with pytest.raises(sa.ModelError, match=f"'b' has the value {sentinel}"):
        mean(sa.load_model(path), table)
    assert_allclose(mean(sa.as_model(path, missing=sentinel), table), model.predict(table), 1e-5)
    # Where it was an ordinary number, the trees show that.
    xgb.XGBRegressor(n_estimators=5, n_jobs=1).fit(table, y).save_model(path)
    assert_allclose(mean(path, table), sa.load_model(path).predict(table), 1e-5)


def test_zeros_that_were_absent_from_a_sparse_matrix_are_asked_about():
    flags = (X.to_numpy() > [0, 40]).astype(float)
    rows = xgb.DMatrix(sparse.csr_array(flags), flags @ [1, 2])
    model = xgb.train({"nthread": 1}, rows, 3)
    with pytest.raises(sa.ModelError, match="missing=0"):
        sa.shap_values(model, flags)
    values = sa.shap_values(sa.as_model(model, missing=0), flags)
    assert_allclose(values.values.sum(axis=1) + values.base_value, model.predict(rows), 1e-5)


def poisson(y, score):
    return np.exp(score) - y, np.exp(score)


@pytest.mark.parametrize(
    "fit",
    [
        lambda y: xgb.XGBRegressor(objective=poisson, base_score=1, n_estimators=20).fit(X, y),
        lambda y: boost(y, obj=lambda score, _: poisson(y, score)),
        lambda y: boost(y, obj=lambda score, _: poisson(y, score), base_score=0.0),
        lambda y: lgb.LGBMRegressor(objective=poisson, n_estimators=30, verbose=-1).fit(X, y),
        lambda y: lgb.LGBMRegressor(n_estimators=30, verbose=-1).fit(X, np.log(y)),
        lambda y: LinearRegression().fit(X, np.log(y)),
    ],
)
def test_a_score_on_an_unrecorded_scale_is_asked_about(fit):
    y = np.round(COST / 60) + 1
    model = fit(y)
    with pytest.raises(sa.ModelError, match="--link"):
        sa.performance(model, X, y)
    score = model.predict(xgb.DMatrix(X) if isinstance(model, xgb.Booster) else X)
    table = sa.performance(sa.as_model(model, link="log"), X, y).table().set_index("metric")
    assert table.estimate["actual / expected"] == pytest.approx(y.sum() / np.exp(score).sum(), 1e-5)


def test_a_formula_for_the_log_of_the_outcome_has_a_log_link():
    data = X.assign(cost=COST)
    model = smf.ols("np.log(cost) ~ a", data).fit()
    assert_allclose(mean(model, data, y="cost"), np.exp(model.predict(data)))
    assert_allclose(mean(model, data), np.exp(model.predict(data)))
    assert_allclose(mean(model, data, y=np.log(COST)), model.predict(data))
    with pytest.raises(sa.ModelError, match="not the mean"):
        mean(smf.ols("np.sqrt(cost) ~ a", data).fit(), data, y="cost")


def test_quantiles_add_up_to_what_the_library_predicts_whether_or_not_it_sorts_them():
    options = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}
    model = xgb.XGBRegressor(n_estimators=20, n_jobs=1, **options).fit(X[:200], COST[:200])
    assert (np.diff(model.predict(X[-40:], output_margin=True)) < 0).any()
    values = sa.shap_values(model, X[-40:])
    assert_allclose(values.values.sum(axis=1) + values.base_value, model.predict(X[-40:]), 1e-5)


def tariff(rows):
    return 300 * np.where(rows["age"] == "young", 3, 1) * np.where(rows["job"] == "retired", 0.4, 1)


@pytest.fixture
def drivers():
    young = X["b"] < 28
    job = np.where(~young & (X["a"] > 0.5), "retired", "employed")
    return pd.DataFrame({"age": np.where(young, "young", "adult"), "job": job})


def test_a_multiplicative_function_gives_its_own_factors(drivers):
    noisy = tariff(drivers) + 10 * X["a"].to_numpy()[::-1]
    audit = sa.audit(drivers, noisy, model=tariff, n_jobs=1)
    for found in (sa.relativities(tariff, drivers), audit.relativities):
        factors = found.table().set_index("level")["model_relativity"]
        assert_allclose(factors[["young", "retired"]], [3, 0.4])


def test_a_function_is_explained_as_it_is_unless_a_link_is_declared(drivers):
    plain = sa.shap_values(tariff, drivers)
    assert_allclose(plain.values.sum(axis=1) + plain.base_value, tariff(drivers))
    logged = sa.shap_values(sa.as_model(tariff, link="log"), drivers)
    assert logged.link == "log"
    assert_allclose(np.ptp(logged.values, axis=0), np.log([3, 2.5]))
    with pytest.raises(sa.ModelError, match="no value on the logit scale"):
        sa.shap_values(sa.as_model(tariff, link="logit"), drivers)


def test_declarations_around_a_path_reach_the_audit(tmp_path):
    model = lgb.LGBMRegressor(n_estimators=10, verbose=-1).fit(X, np.log(COST))
    model.booster_.save_model(tmp_path / "m.txt")
    audit = sa.audit(X, COST, model=sa.as_model(tmp_path / "m.txt", link="log"), n_jobs=1)
    assert audit.shap.link == "log"
    assert_allclose(audit.shap.values.sum(axis=1) + audit.shap.base_value, model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "probit"}, "Unknown link"),
        ({"link": "logit"}, "records its own link"),
        ({"intercept": False}, "Only XGBoost"),
        ({"missing": "NA"}, "Give one number"),
        ({"levels": {"b": ["x", "x"]}}, "different labels"),
        ({"levels": {"c": ["x", "y"]}}, "'c' is not a column"),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.shap_values(sa.as_model(PoissonRegressor().fit(X, CLAIMS), **options), X)
