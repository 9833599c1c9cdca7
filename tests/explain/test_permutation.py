import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection, metrics
from sklearn.ensemble import RandomForestClassifier

import shapaudit as sa
from shapaudit.explain.permutation.shuffles import draw_donors, named_blocks


def world(rows=3000, seed=0, correlation=0.8):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["cause", "proxy", "other"])
    X["proxy"] = correlation * X.cause + np.sqrt(1 - correlation**2) * X.proxy
    return X, X.cause + X.other + rng.normal(size=rows)


def leaning(X):
    return 0.5 * X.cause + 0.5 * X.proxy + X.other


def true(X):
    return X.cause + X.other


def table(*args, **options):
    return sa.permutation_importance(*args, **options).table().set_index("feature")


@pytest.mark.parametrize(
    ("loss", "scoring"),
    [
        ("rmse", "neg_root_mean_squared_error"),
        ("deviance", "neg_mean_poisson_deviance"),
        (lambda y, mean: np.abs(y - mean), "neg_mean_absolute_error"),
        (metrics.mean_absolute_error, "neg_mean_absolute_error"),
    ],
)
def test_naive_importance_agrees_with_scikit_learn(loss, scoring):
    X, y = world(1500)
    rng = np.random.default_rng(1)
    y, weights = rng.poisson(np.exp(0.4 * y)), rng.uniform(0.5, 2, len(X))
    model = LGBMRegressor(objective="poisson", n_estimators=15, verbose=-1, n_jobs=1).fit(X, y)
    theirs = inspection.permutation_importance(
        model, X, y, scoring=scoring, n_repeats=12, sample_weight=weights, random_state=0
    )
    ours = sa.permutation_importance(
        model, X, y, within=None, repeats=12, loss=loss, weights=weights
    )
    # The two draw different shuffles, and that is all the difference there may be.
    noise = np.hypot(theirs.importances_std, ours.shuffles.std(axis=1)) / np.sqrt(12)
    assert (np.abs(ours.importance - theirs.importances_mean) < 4 * noise).all()
    assert (noise < 0.05 * ours.importance.max()).all()


@pytest.mark.parametrize("within", ["auto", "cause", ["cause", "other"]])
def test_blocks_remove_a_proxy_that_a_naive_shuffle_overstates(within):
    found = table(leaning, *world(), within=within)
    assert found.naive_lower["proxy"] > 0.1
    assert abs(found.importance["proxy"]) < 0.02
    assert found.lower["cause"] > 0.05


def test_blocked_rise_is_twice_the_variance_that_the_others_leave():
    found = table(true, *world(20_000), loss="deviance")
    assert_allclose(found.importance[["cause", "other"]], [2 * 0.36, 2], rtol=0.05)
    assert found.loc["proxy", ["importance", "lower", "upper", "p_value"]].tolist() == [0, 0, 0, 1]


def test_blocked_test_holds_its_size_when_the_model_leans_on_a_proxy():
    z = []
    for seed in range(60):
        X, y = world(500, seed, 0.9)
        found = sa.permutation_importance(lambda X: X.proxy + X.other, X, y, loss="deviance")
        z.append(1.96 * found.importance[1] / (found.upper[1] - found.importance[1]))
    assert abs(np.mean(z)) < 0.35
    assert 0.6 < np.std(z) < 1.25


@pytest.mark.parametrize("copies", [1, 5])
def test_intervals_count_row_noise_and_clusters(copies):
    covered = 0
    for seed in range(100):
        X, y = world(300, seed)
        rows = np.repeat(np.arange(300), copies)
        found = sa.permutation_importance(
            true, X.take(rows), y.take(rows), within=None, repeats=10, loss="deviance", groups=rows
        )
        covered += found.lower[0] <= 2 <= found.upper[0]
    assert 88 <= covered <= 99


def test_weights_count_like_repeated_rows():
    X, y = world(4000)
    weights = np.where(X.cause > 0, 4, 0) + (X.other > 0)
    rows = np.repeat(np.arange(len(X)), weights)
    weighted = table(true, X, y, weights=weights, within=None, repeats=20)
    repeated = table(true, X.take(rows), y.take(rows), within=None, repeats=20)
    assert_allclose(weighted.importance[repeated.index], repeated.importance, rtol=0.04)


def test_exposure_equals_a_log_offset():
    X, _ = world(1000)
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.2, 1, len(X))
    y = rng.poisson(exposure * np.exp(0.5 * X.cause))
    model = LGBMRegressor(objective="poisson", n_estimators=15, verbose=-1, n_jobs=1)
    model.fit(X, y / exposure, sample_weight=exposure)
    rate = table(model, X, y, exposure=exposure, within=None, repeats=40)
    offset = table(model, X, y, offset=np.log(exposure), within=None, repeats=40)
    # One is per unit of exposure and the other per row.
    assert_allclose(
        rate.importance["cause"] * exposure.mean(), offset.importance["cause"], rtol=0.1
    )


def test_copies_matter_only_as_a_group():
    X, y = world()
    X["proxy"] = X.cause
    assert table(leaning, X, y).upper[["cause", "proxy"]].max() < 0.005
    assert table(leaning, X, y, feature_groups={"both": ["cause", "proxy"]}).lower["both"] > 0.6


def test_labels_and_gaps_are_shuffled_within_blocks_too():
    X, y = world()
    X["proxy"] = pd.cut(X.proxy, [-9, -1, 0, 1, 9], labels=list("dacb"))
    X.loc[::7, "other"] = np.nan
    model = LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1).fit(X.assign(cause=0.0), y)
    X, y = world(seed=1)
    X["proxy"] = pd.cut(X.proxy, [-9, -1, 0, 1, 9], labels=list("dacb"))
    X.loc[::7, "other"] = np.nan
    found = table(model, X, y)
    assert found.naive["proxy"] > 0.2
    assert found.lower["proxy"] < 0 < found.upper["proxy"] < 0.04
    assert found.lower["other"] > 0.3


def test_equal_masses_give_permutations_within_blocks_that_move_every_row():
    rng = np.random.default_rng(0)
    block = rng.permutation(np.repeat(np.arange(5), [1, 2, 3, 10, 50]))
    for donors in draw_donors(block, np.full(66, 0.3), 20, rng):
        assert_array_equal(np.sort(donors), np.arange(66))
        assert_array_equal(block[donors], block)
        assert_array_equal(donors == np.arange(66), block == 0)


def test_unequal_masses_pair_rows_symmetrically():
    rng, mass = np.random.default_rng(0), np.array([1.0, 0.0, 2.0, 5.0, 0.5])
    donors = draw_donors(np.repeat(np.arange(4000), 5), np.tile(mass, 4000), 50, rng) % 5
    pairs = np.array([np.bincount(donors[:, row::5].ravel(), minlength=5) for row in range(5)])
    flow = mass[:, None] * pairs / pairs.sum(axis=1, keepdims=True)
    assert_allclose(flow, flow.T, atol=0.08)
    assert not pairs[:, 1].any()


def test_named_blocks_never_mix_labels_or_gaps():
    X, _ = world()
    X["label"], X["other"] = np.arange(len(X)) % 3 == 0, X.other.where(X.proxy < 1)
    rows = X.assign(gap=X.other.isna()).groupby(named_blocks(X[["cause", "label", "other"]]))
    assert (rows[["label", "gap"]].nunique() == 1).all(axis=None)
    assert rows.cause.std().median() < 0.2
    assert 15 < rows.size().median() < 35


def test_blocks_that_leave_rows_alone_are_refused():
    X, y = world(200)
    with pytest.raises(sa.InputError, match="none to swap with"):
        table(true, X.assign(id=np.arange(200).astype(str)), y, within="id")


def test_a_forest_s_probabilities_stay_in_range_for_a_metric():
    X, y = world(600)
    forest = RandomForestClassifier(7, random_state=0).fit(X[:300], y[:300] > 0)
    found = table(forest, X[300:], y[300:] > 0, loss=metrics.brier_score_loss, repeats=1)
    assert found.lower["other"] > 0


def test_thread_count_changes_nothing():
    one, two = (table(leaning, *world(), n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_plot_sets_naive_beside_blocked():
    found = sa.permutation_importance(leaning, *world(500))
    widths = sorted(bar.get_width() for bar in found.plot().patches)
    assert widths == sorted([*found.importance, *found.naive.importance])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": "caus"}, "Did you mean 'cause'"),
        ({"repeats": 0}, "repeats"),
        ({"loss": "mae"}, "Unknown loss"),
        ({"loss": lambda y, mean: y * np.nan}, "finite"),
        ({"loss": lambda y, mean: np.mean(y - mean), "weights": np.arange(100.0)}, "sample_weight"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.permutation_importance(true, *world(100), **options)
