import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shapaudit as sa
from shapaudit import SHAPInference, SHAPRelativities

NAMES = ["a", "b", "noise", "years"]


def portfolio(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=NAMES[:3])
    X["years"] = rng.integers(0, 16, rows)
    exposure = rng.uniform(0.3, 1, rows)
    return X, rng.poisson(exposure * np.exp(0.5 * X.a + 0.2 * X.b - 0.04 * X.years)), exposure


@pytest.fixture(scope="module")
def model():
    X, y, exposure = portfolio(4000, 0)
    learner = lgb.LGBMRegressor(objective="poisson", num_leaves=8, verbose=-1, n_jobs=1)
    return learner.fit(X, y / exposure, sample_weight=exposure)


@pytest.mark.parametrize("kind", [pd.DataFrame, np.asarray])
def test_the_familiar_calls_give_the_population_target(model, kind):
    X_test, y_test, _ = portfolio(4000, 1)
    sr = SHAPRelativities(model, portfolio(300, 2)[0], feature_perturbation="interventional")
    values = sr.shap_values(kind(X_test))
    inf = SHAPInference(
        shap_values=values,
        y=y_test,
        feature_names=NAMES,
        p=2,
        n_folds=5,
        ci_level=0.95,
        random_state=42,
    )
    table = inf.fit().importance_table()

    assert_allclose(values, sa.shap_values(model, X_test, portfolio(300, 2)[0]).values)
    expected = sa.population_importance(X_test, y_test, seed=42).table()
    pd.testing.assert_frame_equal(table[expected.columns], expected)
    assert set(table.target) == {"population"}
    assert inf.ranking_ci("a", "b")["p_value"] < 0.001
    assert inf.ranking_ci("b", "a")["p_value"] > 0.999
    assert_allclose(inf.plot_importance(top_n=15).patches[0].get_width(), table.theta_hat[0])


def test_a_bare_array_gives_the_model_target_and_asks_the_outcome_about_zero(model):
    X, y, exposure = portfolio(4000, 1)
    values = SHAPRelativities(model, X).shap_values()
    table = SHAPInference(values * 1, y, NAMES, exposure=exposure).importance_table()
    table = table.set_index("feature").loc[NAMES]
    assert set(table.target) == {"model"}
    assert_allclose(table.theta_hat, np.average(values**2, axis=0, weights=exposure))
    assert list(table.p_value_nonzero < 0.01) == [True, True, False, True]
    assert values[:10].source is None
    remembered = SHAPRelativities(model, X).shap_values(exposure=exposure).source.sample
    assert_allclose(remembered.exposure, exposure)


def test_relativities_are_those_of_the_core_under_familiar_names(model):
    X, _, exposure = portfolio(3000, 1)
    sr = SHAPRelativities(model, X, exposure, categorical_features=["years"]).fit()
    table = sr.extract_relativities(base_levels={"years": 0})
    core = sa.relativities(model, X, exposure, {"years": 0}, bands={"years": 16}).table()
    based = table.feature == "years"
    assert_allclose(table[based][["relativity", "lower_ci"]], core[based][["relativity", "lower"]])
    assert (table.feature == "years").sum() == 16
    assert table.equals(sa.extract_relativities(model, X, exposure, ["years"], {"years": 0}))

    years = sr.extract_relativities("mean").query("feature == 'years'")
    assert_allclose(np.log(years.relativity), years.mean_shap, atol=1e-9)
    assert_allclose(sr.baseline() * np.exp(sr.shap_values().sum(axis=1)), model.predict(X))
    assert all(check.passed for check in sr.validate().values())
    assert sr.extract_continuous_curve("a", 30, "isotonic").relativity.is_monotonic_increasing
    assert sr.plot_relativities(["a", "years"]).axes


def test_the_default_base_is_the_lowest_level_and_numbers_are_set_against_their_mean(model):
    X, _, exposure = portfolio(3000, 1)
    sr = SHAPRelativities(model, X, exposure, categorical_features=["years"])
    table = sr.extract_relativities().set_index("feature")
    shap = pd.DataFrame(np.asarray(sr.shap_values()) * exposure[:, None], columns=NAMES)
    means = shap["years"].groupby(X["years"]).sum() / np.bincount(X["years"], exposure)
    assert_allclose(table.loc["years", "relativity"], np.exp(means - means.min()))
    assert_allclose(table.loc["a", "relativity"], np.exp(table.loc["a", "mean_shap"]))
    assert (
        sr.extract_relativities(base_levels={"a": 0}).query("feature == 'a'").relativity.eq(1).any()
    )


def test_what_cannot_be_done_is_refused_with_the_reason(model):
    X, y, _ = portfolio(100, 1)
    with pytest.raises(sa.InputError, match="same predictions get different values"):
        SHAPRelativities(model, X, feature_perturbation="tree_path_dependent")
    values = SHAPRelativities(model, X).shap_values()
    for names, message in ((NAMES[:3], "4 different names"), (NAMES[::-1], "out of order")):
        with pytest.raises(sa.InputError, match=message):
            SHAPInference(values, y, names)
    with pytest.raises(sa.InputError, match="one value per row"):
        SHAPInference(values, y[:50], NAMES)
