import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import shapaudit as sa


def mixed(n, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n)
    return pd.DataFrame(
        {
            "a": a,
            "b": 0.8 * a + 0.6 * rng.normal(size=n),
            "count": rng.poisson(1.0, n).clip(0, 4),
            "kind": pd.Categorical(np.array(list("qpsr"))[np.digitize(a, [-0.7, 0, 0.7])]),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.uniform(size=n)),
            "same": 7.0,
        }
    )


LEVELS = {"p": 0.0, "q": 2.0, "r": -1.0, "s": 0.5}


def formula(X):
    kind = X["kind"].astype(object).map(LEVELS).astype(float)
    return X["a"] * X["b"] + X["count"] * (1 + X["b"]) + kind + X["gappy"].fillna(3) + X["same"]


@pytest.fixture(scope="module")
def boosted():
    X = mixed(1500)
    return lgb.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(X, formula(X)), X


def spelt_out(predict, X, name, edges, w):
    slot = np.maximum(np.searchsorted(edges, X[name]), 1)
    rise = predict(X.assign(**{name: edges[slot]})) - predict(X.assign(**{name: edges[slot - 1]}))
    steps = [np.average(rise[slot == k], weights=w[slot == k]) for k in range(1, len(edges))]
    curve = np.cumsum([0, *steps])
    return curve - np.average(np.interp(X[name], edges, curve), weights=w)


def test_numeric_curve_equals_its_definition(boosted):
    model, X = boosted
    w, e = np.random.default_rng(1).uniform(0.1, 2, (2, len(X)))
    table = sa.ale(model, X, "b", weights=w, exposure=e).table()
    expected = spelt_out(model.predict, X, "b", table["value"].to_numpy(), w * e)
    assert_allclose(table["effect"], expected, atol=1e-10)
    assert table["weight"].sum() == pytest.approx(w @ e)
    assert table["weight"] @ table["effect"] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("clustered", [False, True])
def test_errors_equal_those_from_reweighting_each_unit(clustered):
    X, edges = mixed(600), np.array([-0.5, 0.0, 0.6])
    groups = np.arange(600) // 3 if clustered else np.arange(600)
    options = {"groups": groups} if clustered else {}
    table = sa.ale(formula, X, "a", bins=edges, **options).table()
    edges = table["value"].to_numpy()

    def predict(frame):
        return frame["a"].to_numpy() * frame["b"].to_numpy()

    influence = [
        spelt_out(predict, X[["a", "b"]], "a", edges, 1 + 1e-6 * (groups == g)) - table["effect"]
        for g in np.unique(groups)
    ]
    se = np.linalg.norm(influence, axis=0) / 1e-6
    count = len(influence)
    margin = stats.t.ppf(0.975, count - 1) * np.sqrt(count / (count - 1)) if clustered else 1.96
    assert_allclose(table["upper"] - table["effect"], margin * se, rtol=1e-3)


def test_levels_and_missing_values_recover_additive_effects():
    X = mixed(1000)
    curves = sa.ale_curves(formula, X)
    kind = curves["kind"].table().set_index("value")["effect"]
    assert_allclose(kind - kind["p"], list(LEVELS.values()), atol=1e-12)
    gappy = curves["gappy"].table()
    assert np.isnan(gappy["value"].iloc[-1])
    assert_allclose(gappy["effect"], gappy["value"].fillna(3) - X["gappy"].fillna(3).mean())
    assert curves["count"].kind == "discrete"
    assert curves["same"].table()[["value", "effect", "upper"]].to_numpy().tolist() == [[7, 0, 0]]


def test_rows_move_only_to_levels_like_their_own():
    X = mixed(2000)
    typical = X.groupby("kind", observed=True)["a"].mean().rank()

    def neighbours_only(frame):
        own = np.digitize(frame["a"], [-0.7, 0, 0.7]) + 1
        given = frame["kind"].astype(object).map(typical).astype(float)
        return given + 100 * (np.abs(given - own) > 1)

    effect = sa.ale(neighbours_only, X, "kind").table()["effect"]
    assert_allclose(effect - effect.min(), typical - 1, atol=1e-12)


def test_hundreds_of_levels_and_a_missing_one():
    rng = np.random.default_rng(0)
    worth = pd.Series(rng.normal(size=300), [f"L{k:03}" for k in range(300)])
    chance = 1 / np.arange(1, 301)
    level = pd.Series(rng.choice(worth.index, 5000, p=chance / chance.sum()))
    X = pd.DataFrame({"level": level.mask(rng.random(5000) < 0.05), "x": rng.normal(size=5000)})

    def model(frame):
        return frame["level"].map(worth).astype(float).fillna(9) + frame["x"]

    table = sa.ale(model, X, "level").table()
    assert table["value"].iloc[-1] == "(missing)"
    expected = table["value"].map(worth).fillna(9) - (model(X) - X["x"]).mean()
    assert_allclose(table["effect"], expected, atol=1e-10)
    assert table["sparse"].equals(table["rows"] < 30)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.date_range("2020-01-01", periods=200, freq="7h")),
        pd.Series(pd.date_range("2020-01-01", periods=200, freq="7h", tz="Europe/Paris")),
        pd.Series([*range(199), None], dtype="Int64"),
        pd.Series([True, False, None, True] * 50, dtype="boolean"),
        pd.Series(np.linspace(0, 1, 200), dtype="float32"),
        pd.Series([np.nan] * 200),
        pd.Series(["only"] * 200),
        pd.Series([1.0, np.nan] * 100),
        pd.Series([-np.inf, *range(198), np.inf]),
        pd.Series(pd.Categorical(list("cabd") * 50, list("dcba"), ordered=True)),
    ],
    ids=lambda column: str(column.dtype),
)
def test_the_model_sees_each_column_in_its_own_type(column):
    X = pd.DataFrame({"odd": column, "x": np.arange(200.0) % 7})

    def model(frame):
        assert frame["odd"].dtype == column.dtype
        return frame["x"] + 2 * frame["odd"].isna()

    for result in (sa.ale(model, X, "odd"), sa.partial_dependence(model, X, "odd")):
        spread = 2 * (0 < column.isna().sum() < 200)
        assert np.ptp(result.table()["effect"]) == pytest.approx(spread, abs=1e-12)
        result.plot().figure.draw_without_rendering()
    assert_allclose(sa.ale(model, X, ("odd", "x")).table()["effect"], 0, atol=1e-12)


@pytest.mark.parametrize("feature", ["a", "count", "kind", "gappy", ("a", "kind")])
def test_weights_act_as_repeated_rows(feature):
    X = mixed(400)
    times = np.random.default_rng(2).integers(0, 4, len(X))
    weighted = sa.ale(formula, X, feature, bins=8, weights=times).table()
    repeated = sa.ale(formula, X.loc[X.index.repeat(times)], feature, bins=8).table()
    assert_allclose(weighted[["effect", "weight"]], repeated[["effect", "weight"]], atol=1e-9)


def test_streamed_curves_equal_those_in_memory(boosted, tmp_path):
    model, X = boosted
    X = X.assign(w=np.random.default_rng(3).uniform(size=len(X)))
    ordered = X.sort_values("a")
    for k in range(3):
        ordered.iloc[500 * k : 500 * k + 500].to_parquet(tmp_path / f"{k}.parquet", index=False)
    streamed = sa.ale_curves(model, tmp_path, weights="w")
    for name, curve in sa.ale_curves(model, X, weights="w").items():
        assert_frame_equal(streamed[name].table(), curve.table(), atol=1e-7)


def test_a_gap_in_the_data_is_marked_sparse():
    x = np.random.default_rng(0).uniform(size=4000) + 3 * (np.arange(4000) % 2)
    table = sa.ale(lambda X: X[:, 0], x[:, None], 0).table()
    assert list(table["value"][table["sparse"]]) == [table["value"][table["value"] > 2].min()]


def test_a_pair_of_independent_features_gives_their_centred_product():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(20_000, 2)), columns=["a", "b"])
    table = sa.ale(lambda X: X["a"] * X["b"] + np.exp(X["a"]), X, ("a", "b")).table()
    assert_allclose(
        table["effect"], (table["value_a"] - 0.5) * (table["value_b"] - 0.5), atol=0.005
    )


def test_a_pair_with_levels_keeps_only_what_is_not_additive():
    X = mixed(3000).assign(b=np.random.default_rng(5).uniform(size=3000))

    def model(frame):
        return frame["b"] * frame["kind"].astype(object).map(LEVELS).astype(float) + frame["b"] ** 2

    table = sa.ale(model, X, ("kind", "b")).table()
    slope = table["value_a"].map(LEVELS) - X["kind"].astype(object).map(LEVELS).mean()
    assert_allclose(table["effect"], slope * (table["value_b"] - 0.5), atol=0.05)


@pytest.mark.parametrize("feature", ["a", "count", "gappy"])
def test_residualized_curve_of_a_linear_model_has_its_slope(feature):
    X = mixed(1000).drop(columns="kind")
    found = sa.ale(lambda X: 3 * X.fillna(0.5).sum(axis=1), X, feature, residualize=True)
    table = found.table().dropna()
    assert_allclose(np.diff(table["effect"]), 3 * np.diff(table["value"]), atol=1e-9)
    if feature == "a":
        assert found.rug.std() == pytest.approx(0.6, abs=0.1)


def test_residualized_curve_keeps_a_count_that_trees_split_between_whole_numbers():
    X = mixed(2000)[["a", "b", "count"]]
    table = sa.ale(lambda X: np.round(X["count"]), X, "count", residualize=True).table()
    assert np.polyfit(table["value"], table["effect"], 1)[0] == pytest.approx(1)


def test_numeric_discrete_and_pair_values_agree_with_pyale(boosted):
    import PyALE as peer

    model, X = boosted
    for name, kind in (("b", "continuous"), ("count", "discrete")):
        theirs = peer.ale(X, model, [name], kind, include_CI=False, plot=False)["eff"]
        bins = theirs.index.to_numpy() if kind == "continuous" else None
        ours = sa.ale(model, X, name, bins=bins).table()["effect"]
        # PyALE centres a numeric curve on the middle of each bin, and so differs by a constant.
        assert_allclose(np.diff(ours), np.diff(theirs), atol=1e-10)
    assert_allclose(ours, theirs, atol=1e-10)

    rng = np.random.default_rng(0)
    X = X.assign(a=rng.permutation(X["b"]))  # The same values give both features the same edges.
    theirs = peer.ale(X, model, ["a", "b"], grid_size=4, plot=False)
    ours = sa.ale(model, X, ("a", "b"), bins=theirs.index.to_numpy()).table()
    assert_allclose(ours["effect"], theirs.to_numpy().ravel(), atol=1e-10)


def test_values_agree_with_effector():
    import effector as peer

    X = np.random.default_rng(0).uniform(size=(1000, 2))
    edges = np.linspace(X[:, 0].min(), X[:, 0].max(), 21)

    def model(X):
        return np.sin(5 * X[:, 0]) * X[:, 1]

    theirs = peer.ALE(X, model).eval(0, edges, centering=False)
    ours = sa.ale(model, X, 0, bins=edges).table()["effect"]
    assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-6)


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        ("cuont", {}, "Did you mean 'count'"),
        (17, {}, "no feature at position 17"),
        (("a", "a"), {}, "paired with itself"),
        (("a", "b", "count"), {}, "Name one, or a pair"),
        ("a", {"bins": 0}, "Ask for 1 to"),
        ("a", {"bins": [0.0, 1e-9]}, "Remove one of those bin edges"),
        ("a", {"level": 95}, "between 0 and 1"),
        ("kind", {"residualize": True}, "has no residual"),
        (("a", "b"), {"residualize": True}, "cannot be combined"),
    ],
)
def test_bad_requests_are_refused(feature, options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.ale(formula, mixed(100), feature, **options)
