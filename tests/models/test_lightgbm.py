import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from games import assert_exact_in_every_way
from numpy.testing import assert_allclose
from tree_cases import NUMBERS, assert_exact, beside, portfolio, read, target

from shapaudit import ModelError, as_model

QUIET = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5, "min_data_per_group": 5}
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
CLASSES = {"objective": "multiclass", "num_class": 3}


def train(X, y, rounds=5, categorical="auto", **settings):
    return lgb.train(QUIET | settings, lgb.Dataset(X, y, categorical_feature=categorical), rounds)


def raw(model, divisor=1):
    return lambda X: model.predict(X, raw_score=True) / divisor


MODES = [
    ({}, "real", "identity"),
    ({"objective": "quantile"}, "real", "identity"),
    ({"reg_sqrt": True}, "real", "square root"),
    ({"objective": "poisson"}, "count", "log"),
    ({"objective": "gamma"}, "positive", "log"),
    ({"objective": "tweedie"}, "count", "log"),
    ({"objective": "binary"}, "binary", "logit"),
    ({"objective": "binary", "sigmoid": 0.4}, "binary", "logit / 0.4"),
    ({"objective": "cross_entropy"}, "binary", "logit"),
    ({"objective": "cross_entropy_lambda"}, "binary", "softplus"),
    (CLASSES, "classes", "softmax"),
    (CLASSES | {"objective": "multiclassova"}, "classes", "logit"),
    (CLASSES | FOREST, "classes", "softmax"),
    (FOREST, "real", "identity"),
    (FOREST | {"objective": "poisson"}, "count", "log"),
    ({"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}, "real", "identity"),
    ({"data_sample_strategy": "goss", "extra_trees": True}, "real", "identity"),
    ({"zero_as_missing": True}, "real", "identity"),
    ({"use_missing": False}, "real", "identity"),
    ({"max_cat_to_onehot": 100}, "real", "identity"),
    ({"num_leaves": 255, "min_data_in_leaf": 1}, "real", "identity"),
    ({"linear_tree": True, "objective": "poisson"}, "count", "log"),
    ({"min_gain_to_split": 1e9}, "real", "identity"),
]


@pytest.mark.parametrize(("settings", "kind", "link"), MODES, ids=str)
def test_every_mode_is_exact(settings, kind, link):
    X, y = portfolio(missing=0.1)
    model = train(X, target(kind, y), **settings)
    divisor = 5 if settings.get("boosting") == "rf" else 1
    found = assert_exact(model, raw(model, divisor), X, atol=1e-11)
    assert found.link.name == link
    if len(found.outputs) == 1:
        assert_allclose(found.mean(found.on(X).prediction), model.predict(X), atol=1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_random_models_are_exact(seed):
    rng = np.random.default_rng(seed)
    rows, levels = int(rng.integers(60, 500)), int(rng.integers(2, 70))
    X, y = portfolio(seed, rows, rng.choice([0, 0.2]), levels)
    if seed % 3 == 0:
        X["region"] = X.region.cat.as_ordered()
    model = train(
        X,
        y,
        rounds=int(rng.integers(1, 12)),
        num_leaves=int(rng.integers(2, 100)),
        min_data_in_leaf=int(rng.integers(1, 20)),
        zero_as_missing=bool(rng.integers(2)),
        cat_smooth=1,
        feature_fraction=0.8,
        seed=seed,
    )
    others = portfolio(seed + 100, 200, 0.1, 40)[0]
    assert_exact(as_model(model, new_levels=True), raw(model), others, atol=1e-11)


def test_every_rule_is_exact_with_zero_as_missing():
    X, y = portfolio(missing=0.1)
    model = train(X, y, zero_as_missing=True)
    assert_exact_in_every_way(model, raw(model), X)


def test_wrappers_name_their_outputs_by_class():
    X, y = portfolio()
    labels = np.array(["low", "mid", "high"])
    for kind, outputs in (("binary", ["mid"]), ("classes", ["high", "low", "mid"])):
        model = lgb.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
        model.fit(X, labels[target(kind, y)])
        assert list(assert_exact(model, raw(model), X).outputs) == outputs


def test_early_stopping_keeps_the_best_rounds():
    X, y = portfolio()
    data = lgb.Dataset(X[:300], y[:300])
    model = lgb.train(
        QUIET | {"learning_rate": 0.9, "early_stopping_round": 3},
        data,
        valid_sets=[data.create_valid(X[300:], y[300:])],
        keep_training_booster=True,
    )
    assert model.num_trees() > model.best_iteration
    assert_exact(model, raw(model), X)


def test_an_offset_is_not_part_of_the_model():
    X, y = portfolio()
    offset = np.log(np.linspace(0.1, 1, len(X)))
    model = lgb.LGBMRegressor(objective="poisson", n_estimators=3, verbose=-1, n_jobs=1)
    model.fit(X, target("count", y), init_score=offset)
    assert assert_exact(model, raw(model), X, offset=offset).family == "poisson"


def test_missing_values_that_training_never_saw():
    model = train(*portfolio())
    assert_exact(model, raw(model), portfolio(missing=0.3)[0])


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_values_on_and_beside_thresholds_and_zero(zero_as_missing):
    X, y = portfolio(missing=0.1)
    model = train(X[NUMBERS], y, rounds=2, zero_as_missing=zero_as_missing)
    splits = model.trees_to_dataframe()
    special = [0, float(np.float32(1e-35)), -float(np.float32(1e-35)), np.inf, -np.inf]
    cuts = {
        n: [*splits.threshold[splits.split_feature == n].clip(upper=1e30), *special]
        for n in NUMBERS
    }
    assert_exact(model, raw(model), beside(X[NUMBERS], cuts))


def test_integers_above_float32_precision_are_rounded_in_an_array_only():
    X = pd.DataFrame(np.random.default_rng(0).integers(2**24, 2**24 + 30, (300, 2)))
    model = train(X, X[0] % 2 + X[1] % 5)
    assert np.abs(model.predict(X) - model.predict(X.to_numpy())).max() > 0.01
    assert_exact(model, raw(model), X)
    assert_exact(model, raw(model), X.to_numpy())


def test_a_tree_with_over_32768_nodes():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    settings = {"num_leaves": 16_500, "min_data_in_leaf": 1, "max_bin": 127}
    model = train(X, 10 * X.sum(axis=1), rounds=1, **settings)
    assert "num_leaves=16500" in model.model_to_string()
    assert_exact(model, raw(model), X)


@pytest.mark.parametrize("ordered", [False, True])
def test_reordered_absent_and_unseen_levels_and_nullable_columns(ordered):
    X, y = portfolio(missing=0.1)
    X["region"] = X.region.cat.set_categories(X.region.cat.categories, ordered=ordered)
    model = train(X, y)
    region = X.region.cat.rename_categories({"r1": "new"})
    X["region"] = region.cat.set_categories(["r4", "new", "unused", "r0", "r2"])
    assert_exact(model, raw(model), X)
    nullable = X.astype({"region": "string", "power": "Int8", "age": "Float64"}).iloc[:, ::-1]
    assert_exact(model, raw(model), X, given=nullable)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("levels", [[70, 3, 500, 1, 9], ["70", "3", "500", "1", "9"]], ids=str)
def test_a_category_column_that_a_file_turned_into_numbers(levels, ordered):
    X, y = portfolio()
    X["region"] = pd.Categorical.from_codes(X.region.cat.codes, levels, ordered)
    model = train(X, y)
    assert_exact(model, raw(model), X, given=X.astype({"region": int}))


def test_codes_that_are_negative_fractional_or_out_of_range():
    X, y = portfolio(levels=40)
    X = X.assign(region=X.region.cat.codes * 3).to_numpy(copy=True)
    model = train(X, y, categorical=[1], cat_smooth=1)
    X[::2, 1] = np.resize([-1, -0.5, 3.5, 40, 128, 1e9, np.nan], len(X) // 2)
    assert_exact(model, raw(model), X)


def test_names_with_spaces():
    X, y = portfolio()
    X.columns = ["driver age", "région", "engine power", "miles_per year"]
    model = train(X, y)
    assert_exact(model, raw(model), X, given=X.iloc[:, ::-1])


def test_the_category_dtype_on_the_wrong_column_is_refused():
    X, y = portfolio()
    model = train(X, y)
    with pytest.raises(ModelError, match="category dtype"):
        read(model, X.assign(region=X.region.cat.codes, power=X.power.astype("category")))


def test_codes_in_place_of_labels_are_refused():
    X, y = portfolio()
    with pytest.raises(ValueError, match="'region' has levels that the model does not know"):
        read(train(X, y), X.assign(region=X.region.cat.codes))


def test_an_unfitted_model_is_refused():
    with pytest.raises(ModelError, match="not been fitted"):
        read(lgb.LGBMRegressor(), portfolio()[0])
