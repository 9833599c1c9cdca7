import lightgbm as lgb
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapaudit as sa


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b c", "$x^2$"])
    X["region"] = pd.Categorical(rng.choice(list("nesw"), 600))
    y = X["a"] * X["b c"] + X["$x^2$"] + 2 * (X["region"] == "n")
    X.loc[rng.random(600) < 0.1, "a"] = np.nan
    model = lgb.LGBMRegressor(n_estimators=15, min_data_per_group=5, verbose=-1).fit(X, y)
    return model, X


def test_weighted_values_equal_enumeration_through_the_models_own_predict(world):
    model, X = world
    weights = np.arange(1.0, 21)
    sv = sa.shap_values(model, X[:6], X[50:70], weights)
    assert_allclose(sv.values, naive.shapley(model.predict, X[:6], X[50:70], weights), atol=1e-12)
    assert sv.base_value == pytest.approx(np.average(model.predict(X[50:70]), weights=weights))
    assert sv.method == "exact"


def test_the_default_background_is_every_row(world):
    model, X = world
    sv = sa.shap_values(model, X)
    assert_allclose(sv.values, sa.shap_values(model, X, X).values, atol=1e-13)
    assert_allclose(np.asarray(sv).sum(axis=1) + sv.base_value, model.predict(X), atol=1e-12)
    assert sv.background_rows == len(X)


def test_a_column_named_as_exposure_weights_the_background_and_is_no_feature(world):
    model, X = world
    years = np.linspace(0.1, 1, len(X))
    table = X.assign(years=years)
    expected = sa.shap_values(model, X, weights=years)
    for background in (None, table):
        actual = sa.shap_values(model, table, background, exposure="years")
        assert actual.feature_names == expected.feature_names
        assert_allclose(actual.values, expected.values, atol=1e-13)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables_give_the_same_values(world, convert):
    model, X = world
    assert_array_equal(sa.shap_values(model, convert(X)).values, sa.shap_values(model, X).values)


def test_columns_match_by_name_and_one_the_model_lacks_gets_zeros(world):
    model, X = world
    shuffled = X[X.columns[::-1]].assign(extra=1.0)
    table = sa.shap_values(model, shuffled, X.assign(extra=2.0)).table()
    assert_allclose(table[X.columns], sa.shap_values(model, X).values, atol=1e-13)
    assert (table["extra"] == 0).all()


def test_a_missing_column_is_named(world):
    model, X = world
    with pytest.raises(sa.ModelError, match="'region'"):
        sa.shap_values(model, X.drop(columns="region"))
    with pytest.raises(sa.InputError, match=r"background.*'a'"):
        sa.shap_values(model, X, X.drop(columns="a"))


def test_a_group_is_one_player(world):
    model, X = world
    sv = sa.shap_values(model, X[:5], X[:30], feature_groups={"pair": ["a", "$x^2$"]})
    players = [["a", "$x^2$"], ["b c"], ["region"]]
    assert sv.feature_names == ("pair", "b c", "region")
    expected = naive.shapley(model.predict, X[:5], X[:30], players=players)
    assert_allclose(sv.values, expected, atol=1e-12)


def test_interaction_values_equal_enumeration_and_find_the_true_pair(world):
    model, X = world
    found = sa.shap_interactions(model, X[:20], X[:30])
    expected = naive.shapley_interactions(model.predict, X[:20], X[:30])
    assert_allclose(found.values, expected, atol=1e-12)
    assert tuple(found.table().iloc[0, :2]) == ("a", "b c")
    assert found.plot().get_yticklabels()[0].get_text() == "a and b c"


def test_each_class_has_its_own_values(world):
    _, X = world
    labels = pd.cut(X["b c"], 3, labels=["low", "mid", "top"]).astype(str)
    model = lgb.LGBMClassifier(n_estimators=4, verbose=-1).fit(X, labels)
    sv = sa.shap_values(model, X)
    assert sv.shape == (600, 4, 3)
    assert_allclose(sv.values.sum(1) + sv.base_value, model.predict(X, raw_score=True), atol=1e-12)
    assert_array_equal(sa.shap_values(model, X, output="mid").values, sv.values[..., 1])
    assert sv.to_shap().base_values.shape == (600, 3)
    with pytest.raises(sa.ModelError, match="none was chosen"):
        sv.plot()
    with pytest.raises(sa.ModelError, match="not one of them"):
        sa.shap_values(model, X, output=3)


def test_results_are_immutable_and_convert_for_shap(world):
    model, X = world
    sv = sa.shap_values(model, X)
    with pytest.raises(ValueError, match="read-only"):
        sv.values[0, 0] = 1
    explanation = sv.to_shap()
    assert_array_equal(explanation[:, "b c"].values, sv.values[:, 1])
    assert explanation.data[3, 3] == X["region"][3]


def test_the_waterfall_runs_from_the_base_value_to_the_prediction(world):
    model, X = world
    sv = sa.shap_values(model, X)
    first, *_, last = sv.waterfall(7, top_n=2).patches
    assert first.get_x() == pytest.approx(sv.base_value)
    assert last.get_x() + last.get_width() == pytest.approx(model.predict(X[7:8])[0])


@pytest.mark.parametrize("feature", ["a", "$x^2$", "region"])
def test_dependence_and_beeswarm_draw_every_row_of_a_small_table(world, feature):
    model, X = world
    sv = sa.shap_values(model, X)
    dots = sv.dependence(feature).collections[0].get_offsets()
    assert_allclose(dots[:, 1], np.sort(sv.table()[feature]))
    assert sum(len(swarm.get_offsets()) for swarm in sv.plot().collections) == X.size


def test_one_row_needs_a_background(world):
    model, X = world
    for method in (sa.shap_values, sa.shap_interactions):
        with pytest.raises(sa.InputError, match="`background`"):
            method(model, X[:1])
    assert_allclose(sa.shap_values(model, X[:1], X).values, sa.shap_values(model, X)[:1])


def test_plots_take_any_index_and_can_pool_thin_levels(world):
    model, X = world
    rows = X[(X["region"] != "w") | (X.index < 20)]
    sv = sa.shap_values(model, rows.set_axis(["same"] * len(rows)))
    for feature in ("a", "region"):
        assert len(sv.dependence(feature).collections[0].get_offsets()) == len(rows)
    assert sv.plot().collections and sv.waterfall(3).patches
    ticks = sv.dependence("region", least_rows=20).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["e", "n", "s", "(other)"]
