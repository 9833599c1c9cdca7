import catboost
import games
import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tree_cases import NUMBERS, assert_exact, beside, portfolio, read, target

from shapaudit import InputError, ModelError, as_model
from shapaudit.models.readers.catboost import reader
from shapaudit.models.readers.catboost.combinations import CombinationPart
from shapaudit.models.readers.catboost.splits import Combination, multipliers
from shapaudit.runtime.threads import running

QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def mixed(seed=0, n=400, missing=0.0, levels=5):
    """A portfolio with three categorical columns, whose effects only combinations can express."""
    X, y = portfolio(seed, n, missing, levels)
    rng = np.random.default_rng([seed, 1])
    brand, diesel = rng.integers(4, size=n), rng.random(n) < 0.5
    region = X.region.cat.codes.to_numpy() + 1
    y = y + rng.normal(size=(levels + 1, 4))[region, brand] + (diesel - 0.5) * (brand % 2 * 6 - 1)
    y += 2 * (X.age > 0).to_numpy() * np.where(region % 2, 1, -1) + 3 * (X.age > 0).to_numpy()
    X = X.assign(region=[f"r{code}" for code in region], brand=brand * 10, diesel=diesel)
    return X.drop(columns="mileage"), y


def train(X, y, **settings):
    labels = [name for name in ("region", "brand", "diesel") if name in list(X)]
    defaults = {"iterations": 12, "depth": 4, "max_ctr_complexity": 4, "border_count": 16}
    return catboost.CatBoost(QUIET | defaults | settings).fit(X, y, cat_features=labels)


def raw(model):
    return lambda X: model.predict(X, prediction_type="RawFormulaVal", thread_count=1)


def combines(found):
    return any(
        isinstance(p.part, CombinationPart) for parts in found.outputs.values() for p in parts
    )


EVERY_CTR = ["Buckets:TargetBorderCount=2", "BinarizedTargetMeanValue:TargetBorderCount=3"]
EVERY_CTR += ["Borders:TargetBorderCount=3:Prior=0.3", "Counter:Prior=0.7"]
MODES = [
    ({}, "real", "identity"),
    ({"loss_function": "Poisson"}, "count", "log"),
    ({"loss_function": "Tweedie:variance_power=1.5"}, "count", "log"),
    ({"loss_function": "Logloss"}, "binary", "logit"),
    ({"loss_function": "MultiClass"}, "classes", "softmax"),
    ({"loss_function": "MultiClassOneVsAll"}, "classes", "logit"),
    ({"loss_function": "MultiQuantile:alpha=0.2,0.8"}, "real", "identity"),
    ({"loss_function": "RMSEWithUncertainty"}, "real", "identity"),
    ({"loss_function": "MultiRMSE", "one_hot_max_size": 10}, "pair", "identity"),
    ({"grow_policy": "Depthwise"}, "real", "identity"),
    ({"grow_policy": "Lossguide", "loss_function": "MultiClass"}, "classes", "softmax"),
    ({"nan_mode": "Max"}, "real", "identity"),
    ({"nan_mode": "Max", "grow_policy": "Depthwise"}, "real", "identity"),
    ({"one_hot_max_size": 4}, "real", "identity"),
    ({"max_ctr_complexity": 1}, "real", "identity"),
    ({"boosting_type": "Ordered", "model_shrink_rate": 0.01}, "real", "identity"),
    ({"ctr_leaf_count_limit": 4}, "real", "identity"),
    ({"ignored_features": [1, 2]}, "real", "identity"),
    ({"depth": 0}, "real", "identity"),
    ({"depth": 10, "iterations": 3}, "real", "identity"),
    *(({"simple_ctr": [c], "combinations_ctr": [c]}, "real", "identity") for c in EVERY_CTR),
]


@pytest.mark.parametrize(("settings", "kind", "link"), MODES, ids=str)
def test_every_mode_is_exact(settings, kind, link):
    X, y = mixed(missing=0.1)
    model = train(X, target(kind, y / 3), **settings)
    X.loc[::7, "region"], X.loc[::5, "brand"] = "new", 77
    assert assert_exact(model, raw(model), X, atol=1e-11).link.name == link


@pytest.mark.parametrize("seed", range(10))
def test_random_models_are_exact(seed):
    rng = np.random.default_rng(seed)
    X, y = mixed(seed, int(rng.integers(100, 500)), rng.choice([0, 0.2]), int(rng.integers(2, 50)))
    settings = {
        "depth": int(rng.integers(2, 8)),
        "grow_policy": ["SymmetricTree", "SymmetricTree", "Depthwise"][seed % 3],
        "nan_mode": str(rng.choice(["Min", "Max"])),
        "one_hot_max_size": int(rng.choice([0, 2, 4])),
        "max_ctr_complexity": int(rng.integers(2, 5)),
        "random_seed": seed,
    }
    model = train(X, y, **settings)
    assert_exact(
        as_model(model, new_levels=True), raw(model), mixed(seed + 100, 100, 0.1, 30)[0], atol=1e-11
    )


@pytest.fixture(scope="module")
def combining():
    X, y = mixed(n=1000, missing=0.1)
    model = train(X, y, iterations=40, depth=5, learning_rate=0.1)
    kinds = {
        element["combination_element"]
        for ctr in reader.export(model)["features_info"]["ctrs"]
        for element in ctr["elements"]
    }
    assert kinds == {"cat_feature_value", "float_feature", "cat_feature_exact_value"}
    return model, X


def test_combinations_are_exact_under_every_rule(combining):
    model, X = combining
    assert combines(read(model, X))
    games.assert_exact_in_every_way(model, raw(model), X)


def test_changes_on_many_rows_equal_predicting_again(combining):
    model, X = combining
    scored = read(model, X).on(X)
    index = np.random.default_rng(0).integers(len(X), size=(2, len(X)))
    for change, donors in zip(scored.change(["brand", "age"], index), index, strict=True):
        moved = X.assign(brand=X.brand.array[donors], age=X.age.array[donors])
        assert_allclose(change, raw(model)(moved) - raw(model)(X), atol=1e-11)


def test_levels_that_first_appear_in_later_frames(combining):
    model, X = combining
    rows = X[(X.region == "r1") & (X.brand == 10)][:4].reset_index(drop=True)
    later = X[:12].assign(region=["new", *X.region[1:12]])
    found = read(model, rows)
    first, second = (
        found.on(half).as_background(np.full(6, 1 / 12)) for half in (later[:6], later[6:])
    )
    scored = found.on(rows)
    expected = naive.shapley(raw(model), rows, later)
    assert_allclose(scored.attribute(first + second).values, expected, atol=1e-11)
    changes = scored.change(["region"], np.arange(12)[:, None], later[["region"]])
    expected = [raw(model)(rows.assign(region=level)) - raw(model)(rows) for level in later.region]
    assert_allclose(changes, expected, atol=1e-11)


def test_a_tree_over_more_patterns_than_fit_in_64_bits():
    levels = np.random.default_rng(0).permuted(np.tile(np.arange(2**13), (6, 1)), axis=1)
    levels = np.hstack([levels, levels[:, ::-1]])
    levels[5, 2**13 :] = levels[5, : 2**13]  # These rows differ from earlier ones in one column.
    keys = multipliers(6) @ levels.astype(np.uint64)
    seen = np.unique(keys[::3])
    split = Combination(tuple(range(6)), seen, np.append(np.ones(len(seen), bool), False))
    nothing = np.zeros(0, np.uint64)
    part = CombinationPart([([split], np.array([0.0, 1.0]))], {}, dict.fromkeys(range(6), nothing))
    assert_array_equal(part.predict(part.encode(levels.astype(float))), np.isin(keys, seen))


def test_the_thread_count_changes_no_digit(combining):
    model, X = combining
    results = []
    for threads in (1, 3):
        with running(threads):
            results.append(games.attribute(model, X, X).values)
    assert_array_equal(*results)


def test_column_types_and_order_do_not_matter(combining):
    model, X = combining
    types = {"region": "category", "brand": float, "diesel": "boolean", "power": "Int8"}
    assert_exact(model, raw(model), X, given=X.astype(types).iloc[:, ::-1])


def test_values_on_and_beside_borders_and_missing_values_never_seen():
    X, y = mixed()
    model = train(X, y)
    borders = model.get_borders()
    rows = beside(X, {"age": [*borders[0], np.nan], "power": borders[2]})
    assert_exact(model, raw(model), rows)


def test_an_array_with_integers_above_float32_precision():
    X = np.random.default_rng(0).integers(2**24, 2**24 + 30, (300, 2))
    model = catboost.CatBoostRegressor(5, **QUIET).fit(X, X[:, 0] % 4 + X[:, 1] % 5)
    assert_exact(model, raw(model), X)


def test_early_stopping_scale_and_baseline():
    X, y = portfolio()
    X = X[NUMBERS]
    offset = np.linspace(-1, 1, len(X))
    pool = catboost.Pool(X, y + offset, baseline=offset)
    model = catboost.CatBoostRegressor(learning_rate=0.9, early_stopping_rounds=3, **QUIET)
    model.fit(pool.slice(np.arange(300)), eval_set=pool.slice(np.arange(300, 400)))
    model.set_scale_and_bias(0.5, 2.0)
    found = assert_exact(model, raw(model), X, offset=offset)
    assert_allclose(found.on(X).prediction + offset, raw(model)(pool), atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "outputs"),
    [
        (["no", "yes"], ["yes"]),
        ([3, 8], ["8"]),
        (["c", "a", "b"], ["a", "b", "c"]),
        ([7, 0, 4], None),
    ],
)
def test_outputs_are_named_by_class(labels, outputs):
    X, _ = portfolio()
    model = catboost.CatBoostClassifier(2, **QUIET).fit(X[NUMBERS], np.resize(labels, len(X)))
    assert list(read(model, X).outputs) == (outputs or list(map(str, model.classes_)))


def test_several_targets_with_target_statistics_go_through_the_librarys_predict():
    X, y = mixed(n=100)
    model = train(X, target("pair", y), loss_function="MultiRMSE")
    assert not reader.is_faithful(reader.export(model))
    assert_exact(model, raw(model), X)


def test_text_features_go_through_the_librarys_predict():
    X, y = portfolio(n=200)
    X = X[NUMBERS].assign(note=np.where(y > 0, "late night claim", "small glass claim"))
    model = catboost.CatBoostClassifier(3, text_features=["note"], **QUIET).fit(X, y > 0.2)
    found = assert_exact(model, raw(model), X)
    assert (list(found.outputs), found.link.name) == (["True"], "logit")


def test_a_missing_level_is_refused(combining):
    model, X = combining
    with pytest.raises(InputError, match="'region' is missing in 1 of"):
        read(model, X.assign(region=pd.Series([None, *X.region[1:]])))


def test_an_unfitted_model_is_refused():
    with pytest.raises(ModelError, match="not been fitted"):
        read(catboost.CatBoostRegressor(), portfolio()[0])
