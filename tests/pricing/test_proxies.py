import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import PoissonRegressor

import shapaudit as sa
from shapaudit.data.sample import as_sample
from shapaudit.pricing.proxy_split import split_prices
from shapaudit.regression.families import FAMILIES


def world(direct, own, n=8000, seed=0):
    """`hobby` reveals sex. Risk depends on sex by `direct`, and on hobby itself by `own`."""
    rng = np.random.default_rng(seed)
    hobby, power = rng.normal(size=n), rng.normal(size=n)
    female = rng.random(n) < special.expit(1.5 * hobby - 0.5)
    y = rng.poisson(np.exp(direct * female + own * hobby + 0.3 * power))
    data = pd.DataFrame({"hobby": hobby, "power": power, "sex": np.where(female, "F", "M")})
    return data, y, PoissonRegressor(alpha=0).fit(data[["hobby", "power"]], y)


def measures(result):
    return result.table().set_index("measure")


@pytest.mark.parametrize(
    ("direct", "own", "carrier", "idle"),
    [(0.5, 0, "through proxies", "own risk"), (0, 0.15, "own risk", "through proxies")],
)
def test_like_gaps_are_traced_to_their_different_causes(direct, own, carrier, idle):
    data, y, model = world(direct, own)
    result = sa.proxy_evidence(model, data, "sex", y)
    found = measures(result)
    assert found.loc[carrier, "lower"] > 0.1
    assert found.loc[idle, "lower"] < 0 < found.loc[idle, "upper"]
    assert found.loc["direct effect", "lower"] < direct < found.loc["direct effect", "upper"]
    price = pd.Series(model.predict(data[["hobby", "power"]])).groupby(data["sex"]).mean()
    parts = found.loc[["own risk", "through proxies", "model error"], "estimate"]
    assert parts.sum() == pytest.approx(price["F"] / price["M"] - 1)
    assert found.loc["auc", "lower"] > 0.75
    assert list(result.features()["feature"]) == ["hobby", "power"]
    assert len(result.plot().get_yticks()) == 4


def test_a_loading_that_outcomes_do_not_support_is_model_error():
    data, y, _ = world(0, 0, n=3000)
    found = measures(sa.proxy_evidence(lambda X: np.exp(0.2 * X["hobby"]), data, "sex", y))
    assert found.loc["model error", "lower"] > 0.1


def test_a_column_that_the_model_ignores_is_no_proxy():
    data, y, _ = world(0.5, 0, n=3000)
    result = sa.proxy_evidence(lambda X: np.exp(0.3 * X["power"]), data, "sex", y)
    assert list(result.features()["feature"]) == ["power"]
    assert measures(result).loc["auc", "lower"] < 0.5
    assert abs(measures(result).loc["through proxies", "estimate"]) < 0.01


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson"])
def test_the_split_is_unbiased_and_its_errors_are_right(name):
    family, rng, n, z = FAMILIES[name], np.random.default_rng(0), 3000, []
    for _ in range(100):
        x = rng.normal(size=n)
        chance = special.softmax(np.outer([0, 1, -1], x), axis=0)
        member = np.eye(3)[(rng.random(n) > chance.cumsum(axis=0)).sum(axis=0)].T
        means = family.mean(0.4 * x + np.array([[0], [0.8], [-0.5]]))
        mean, unaware = (member * means).sum(axis=0), (chance * means).sum(axis=0)
        y = {"gaussian": rng.normal, "poisson": rng.poisson}.get(
            name, lambda p: rng.binomial(1, p)
        )(mean)
        split = split_prices(
            as_sample(x[:, None], y), family, unaware, member, chance, np.arange(3) > 0
        )
        z.append(
            [
                (value, np.linalg.norm(scores))
                for value, scores in (split.shift[1], split.free[2], split.unaware[1])
            ]
        )
    values, errors = np.array(z).T
    assert values[0].mean() == pytest.approx(0.8, abs=0.3 * errors[0].mean())
    assert values.std(axis=1) == pytest.approx(errors.mean(axis=1), rel=0.2)


def test_numbers_labels_and_missing_values_form_groups():
    data, y, model = world(0, 0, n=2000)
    rng = np.random.default_rng(1)
    data["age"] = np.where(
        np.arange(2000) < 3, np.nan, np.round(45 + 10 * data["hobby"] + 10 * rng.normal(size=2000))
    )
    data["origin"] = rng.choice(np.array(["a", "b", None]), 2000)
    result = sa.proxy_evidence(model, data.drop(columns="sex"), ["age", "origin"], y)
    assert list(result.predictability("origin")["group"]) == ["a", "b", "(missing)"]
    age = result.predictability("age")
    assert len(age) == 5 and age["auc"].iloc[0] > 0.75
    tiny = result.table("age").query("group == '(missing)'")
    assert tiny["lower"].isna().all() and tiny["note"].str.contains("only 3 rows").all()


def test_a_group_that_the_features_give_away_is_not_split():
    data, y, model = world(0, 0, n=2000)
    data["sex"] = data["hobby"] > 0.3
    found = measures(sa.proxy_evidence(model, data, "sex", y))
    assert found.loc["auc", "estimate"] > 0.99 and np.isnan(
        found.loc["through proxies", "estimate"]
    )
    assert "given away" in found.loc["through proxies", "note"]


def test_without_the_outcome_there_is_no_split():
    data, _, model = world(0, 0, n=500)
    assert list(measures(sa.proxy_evidence(model, data, "sex")).index) == ["auc", "price gap"]


def test_a_model_that_takes_the_protected_column_is_refused():
    data, _, model = world(0, 0, n=500)
    with pytest.raises(sa.ModelError, match="protected column 'hobby' as an input"):
        sa.proxy_evidence(model, data, ["sex", "hobby"])
    with pytest.raises(sa.InputError, match="Did you mean 'sex'"):
        sa.proxy_evidence(model, data, "Sex")


def test_a_coin_toss_has_no_proxies_whatever_it_does_to_the_cost():
    rng, n = np.random.default_rng(0), 20_000
    X, female = pd.DataFrame({"age": rng.integers(18, 76, n)}), rng.random(n) < 0.4
    claims = rng.poisson(0.1 * np.exp((X.age < 28) * (1.6 - 0.8 * female)))
    cost = rng.gamma(claims, 700)

    def tariff(rows):
        return 70.0 + 200 * (rows.age < 28)

    found = sa.proxy_evidence(tariff, X.assign(sex=female), "sex", cost, family="tweedie").table()
    row = found.set_index("measure").loc["through proxies"]
    assert -0.02 < row["lower"] < 0 < row["upper"] < 0.02


def test_a_group_that_nothing_predicts_is_not_said_to_have_proxies_in_small_samples():
    said = []
    for rng in map(np.random.default_rng, range(30)):
        X = pd.DataFrame({"age": rng.normal(size=500), "coin": rng.random(500) < 0.5})
        y = 5 + 0.5 * X.age + 2 * X.coin + rng.normal(size=500)
        row = measures(sa.proxy_evidence(lambda rows: 6 + 0.5 * rows.age, X, "coin", y))
        said.append(row.loc["through proxies", ["lower", "upper"]].prod() > 0)
    assert sum(said) <= 1
