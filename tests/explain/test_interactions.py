import lightgbm as lgb
import naive
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import shapaudit as sa
from shapaudit.explain.interactions import size as interactions_size


def neighbours(n, seed):
    """b follows a closely; c is apart."""
    rng = np.random.default_rng(seed)
    a, noise, c = rng.normal(size=(3, n))
    return pd.DataFrame({"a": a, "b": 0.9 * a + 0.436 * noise, "c": c}), rng


def boosted(X, y, **settings):
    return lgb.LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1, **settings).fit(X, y)


def by_pair(result, column="verdict"):
    table = result.table()
    return dict(zip(table["feature_a"] + table["feature_b"], table[column], strict=True))


def test_strength_and_h2_equal_their_definitions(monkeypatch):
    monkeypatch.setattr(interactions_size, "_BLOCK_CELLS", 50)  # Several blocks.
    X, rng = neighbours(400, 0)
    model = boosted(X, X.a * X.b * (1 + X.c), min_child_samples=5)
    X, w = X[:60], rng.uniform(size=60)
    found = sa.interactions(model, X, weights=w)
    index = 2 * naive.shapley_interactions(model.predict, X, X, w)
    worth, _ = naive.worths(model.predict, X, X, w)
    centred = {s: value - np.average(value, weights=w) for s, value in worth.items()}
    for name, (a, b) in {"ab": (0, 1), "ac": (0, 2), "bc": (1, 2)}.items():
        joint, left, right = (centred[frozenset(s)] for s in ({a, b}, {a}, {b}))
        assert_allclose(
            by_pair(found, "h2")[name], w @ (joint - left - right) ** 2 / (w @ joint**2)
        )
        assert_allclose(by_pair(found, "strength")[name] ** 2, w @ index[:, a, b] ** 2 / w.sum())
    assert found.about == "model" and set(by_pair(found).values()) == {"undecided"}


def test_a_function_has_only_the_pairs_written_in_it_and_drawn_rows_are_stated():
    X, _ = neighbours(2000, 1)
    found = sa.interactions(lambda X: X.a * X.c + np.exp(X.b), X, max_rows=400)
    top, *rest = found.table().itertuples()
    assert top.strength_lower < (X.a * X.c).std() < top.strength_upper < 1.3
    assert [(pair.strength, pair.h2) for pair in rest] == [(0, 0), (0, 0)]
    assert "400 of 2,000 rows" in found.title


def test_the_young_driver_surcharge_is_real_and_nothing_else_is():
    data = sa.datasets.motor(5000)
    X, y = data.drop(columns=["premium", "claims", "exposure"]), data["premium"]
    model = RandomForestRegressor(10, min_samples_leaf=20, max_features=0.4, random_state=0)
    found = sa.interactions(model.fit(X, y), X, y)
    real = found.table().query("verdict == 'real'")
    assert set(zip(real["feature_a"], real["feature_b"], strict=True)) == {
        ("age", "prior_accidents"),
        ("prior_accidents", "young_driver"),
    }
    assert real["reason"].str.contains("cannot be told apart").all()
    assert found.tested == 10 and found.table()["p_value"][10:].isna().all()
    ax = found.plot(Figure().subplots())
    assert_allclose([bar.get_width() for bar in ax.patches], found.table()["strength"][:15])


@pytest.mark.parametrize("seed", range(3))
def test_neither_main_effects_nor_a_neighbours_interaction_make_a_pair_real(seed):
    X, rng = neighbours(4000, seed)
    y = X.a * X.c + 2 * (X.b > -0.4) + X.a**2 + 0.05 * rng.normal(size=len(X))
    verdicts = by_pair(sa.interactions(boosted(X, y, colsample_bynode=0.5), X, y))
    assert [pair for pair, verdict in verdicts.items() if verdict == "real"] == ["ac"]


@pytest.mark.parametrize(("noise", "verdict"), [(1, "artefact"), (100, "undecided")])
def test_an_artefact_needs_evidence_of_absence(noise, verdict):
    X, rng = neighbours(3000, 2)
    y = X.a + X.c + noise * rng.normal(size=len(X))
    found = sa.interactions(lambda X: X.a + X.c + 0.3 * X.a * X.c, X, y, max_rows=50)
    assert by_pair(found)["ac"] == verdict


def test_support_measures_the_outcome_against_the_model_under_exposure():
    X, rng = neighbours(20_000, 3)
    exposure = np.exp(-np.abs(X.a * X.b))  # Left out, this would pass for an interaction.
    y = rng.poisson(exposure * np.exp(0.2 * X.b + 0.4 * np.tanh(X.a) * np.tanh(X.c)))
    doubled = np.exp(0.2 * X.b + 0.8 * np.tanh(X.a) * np.tanh(X.c))
    model = boosted(X, doubled, objective="poisson", learning_rate=0.4)
    found = sa.interactions(model, X, y, exposure=exposure)
    assert [pair for pair, verdict in by_pair(found).items() if verdict == "real"] == ["ac"]
    assert by_pair(found, "support")["ac"] == pytest.approx(0.5, abs=0.12)


def test_a_pair_that_only_the_scale_creates_is_not_real():
    X, rng = neighbours(8000, 4)

    def chance(X):
        return expit(-2 + 1.5 * X.a + 1.5 * X.c)

    top = sa.interactions(chance, X, rng.random(len(X)) < chance(X), max_rows=50).table().iloc[0]
    assert top["verdict"] == "undecided"
    assert "on the identity scale but not on the logit scale" in top["reason"]


def test_repeated_customers_are_not_fresh_evidence():
    X, rng = neighbours(400, 5)
    y, customer = X.a + rng.normal(size=400), np.repeat(np.arange(400), 25)
    X, y = X.iloc[customer], y.iloc[customer]
    model = boosted(X, y)
    assert "real" in by_pair(sa.interactions(model, X, y)).values()
    assert "real" not in by_pair(sa.interactions(model, X, y, groups=customer)).values()


def test_levels_and_missing_values_are_tested_alike_at_any_thread_count():
    X, rng = neighbours(9000, 6)
    X["k"] = pd.Categorical(rng.choice(list("pqrstuvw"), len(X)))
    X["c"] = X.c.mask(rng.random(len(X)) < 0.3)
    y = X.c.isna() * X.k.isin(["p", "s", "t"]) + X.a + rng.normal(size=len(X))
    one, two = (sa.interactions(boosted(X, y), X, y, n_jobs=n) for n in (1, 2))
    assert_frame_equal(one.table(), two.table(), check_exact=True)
    assert [pair for pair, verdict in by_pair(one).items() if verdict == "real"] == ["ck"]


def test_too_few_rows_leave_pairs_undecided():
    X, _ = neighbours(40, 7)
    top = sa.interactions(lambda X: X.a * X.b * X.c, X, X.a * X.c).table().iloc[0]
    assert (top["verdict"], "too few rows" in top["reason"]) == ("undecided", True)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [("a", {}, "no pair"), ("ab", {"max_pairs": 99}, "0 to 50"), ("ab", {"max_rows": 0}, "least")],
)
def test_bad_requests_are_refused(columns, options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.interactions(lambda X: X.a, neighbours(50, 0)[0][list(columns)], **options)


def test_screening_out_pairs_that_never_meet_changes_nothing(monkeypatch):
    X = np.random.default_rng(0).normal(size=(400, 12))
    model = DecisionTreeRegressor(max_depth=3).fit(X, X[:, 0] * (1 + X[:, 1] + X[:, 2]))
    whole = sa.interactions(model, X).table()
    monkeypatch.setattr(interactions_size, "_MOST_PAIRS_UNSCREENED", 0)
    assert 0 < (whole["strength"] > 0).sum() < 20
    pd.testing.assert_frame_equal(sa.interactions(model, X).table(), whole)
