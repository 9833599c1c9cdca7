import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import inspection

import shapaudit as sa
from shapaudit.explain.effects import dependence


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "$c^$"])
    X["$c^$"] = np.exp(2 * X["$c^$"]).mask(rng.random(2000) < 0.1)
    X["kind"] = pd.Categorical(rng.choice(["$x^$", "y", "z"], 2000))
    y = X["a"] * (1 + X["b"]) + (X["kind"] == "y") + X["$c^$"].isna() + rng.normal(size=2000)
    return lgb.LGBMRegressor(n_estimators=40, verbose=-1, n_jobs=1).fit(X, y), X, y


def test_curves_agree_with_scikit_learn(fitted, monkeypatch):
    monkeypatch.setattr(dependence, "_BLOCK_CELLS", 4000)  # Several blocks.
    model, X, _ = fitted
    w, grid = np.random.default_rng(1).uniform(size=len(X)), np.linspace(-4, 2, 5)
    theirs = inspection.partial_dependence(
        model, X, ["a"], custom_values={"a": grid}, sample_weight=w, method="brute", kind="both"
    )
    ours = sa.partial_dependence(model, X, "a", grid=grid, weights=w, ice=True)
    assert_allclose(ours.table()["effect"], theirs["average"][0], atol=1e-10)
    assert_allclose(ours.ice, theirs["individual"][0], atol=1e-10)

    centered = sa.partial_dependence(model, X, "a", grid=grid, weights=w, centered=True, ice=3)
    expected = (ours.ice - ours.ice[:, :1])[centered.ice_rows]
    assert_allclose(centered.ice_table()["effect"], expected.ravel(), atol=1e-10)


def test_pairs_levels_and_missing_values_equal_their_definition(fitted):
    model, X, _ = fitted
    table = sa.partial_dependence(model, X, ("$c^$", "kind"), grid=3).table()
    assert len(table) == 4 * 3
    for c, kind, effect in table[["value_a", "value_b", "effect"]].itertuples(index=False):
        moved = X.assign(
            **{"$c^$": c, "kind": pd.Categorical([kind] * len(X), X["kind"].cat.categories)}
        )
        assert effect == pytest.approx(model.predict(moved).mean())


def test_copies_of_a_row_in_one_cluster_add_no_precision(fitted):
    model, X, _ = fitted
    once = sa.partial_dependence(model, X, "kind", ice=True)
    groups = np.repeat(np.arange(len(X)), 3)
    thrice = sa.partial_dependence(model, X.iloc[groups], "kind", groups=groups).table()
    student = stats.t.ppf(0.975, len(X) - 1) / stats.norm.ppf(0.975) / np.sqrt(1 - 1 / len(X))
    assert_allclose(thrice.eval("upper - effect"), student * once.table().eval("upper - effect"))
    se = once.ice.std(axis=0) / np.sqrt(len(X))
    assert_allclose(thrice["upper"] - thrice["effect"], student * 1.959964 * se, rtol=1e-5)


def test_three_views_share_one_scale_and_show_a_model_that_shrinks(fitted):
    _, X, y = fitted
    table = sa.feature_effect(lambda X: 5 + 0.5 * X["a"], X, "a", y).table()
    for method, slope, tolerance in (("shap", 0.5, 1e-9), ("ale", 0.5, 1e-9), ("outcome", 1, 0.15)):
        part = table[table["method"] == method]
        line = np.polyfit(part["value"], part["effect"], 1, w=np.sqrt(part["weight"]))
        assert_allclose(line, [slope, -slope * X["a"].mean()], atol=tolerance)


def test_the_outcome_is_put_on_the_models_scale_or_refused(fitted):
    model, X, y = fitted
    found = sa.feature_effect(model, X, "a", y > 0)
    assert found.outcome.link.name == "identity"
    with pytest.raises(sa.InputError, match="cannot be fitted on the model's scale"):
        sa.feature_effect(model, X, "a", y > 0, offset=X["b"])


@pytest.mark.parametrize("feature", ["$c^$", "kind"])
def test_plots_draw_the_tables_numbers_on_bare_axes(fitted, feature):
    model, X, y = fitted
    results = [
        sa.feature_effect(model, X, feature, y),
        sa.ale(model, X, feature),
        sa.partial_dependence(model, X, feature),
    ]
    for result in results:
        ax = result.plot(Figure().subplots())
        ax.figure.draw_without_rendering()
        drawn = [line.get_ydata() for line in ax.lines]
        drawn += [dots.get_offsets()[:, 1] for dots in ax.collections]
        assert np.isin(result.table()["effect"], np.concatenate(drawn)).all()
    surface = sa.ale(model, X, (feature, "a"))
    ax = surface.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert_allclose(ax.collections[0].get_array().T.ravel(), surface.table()["effect"])
