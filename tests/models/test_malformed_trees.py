"""A damaged model is refused or explained, and never crashes.

To check the kernels' indexing too, run with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR.
SHAPAUDIT_FUZZ_ROUNDS sets the number of damaged copies of each model.
"""

import copy
import os
import re
from types import SimpleNamespace

import catboost
import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn import ensemble
from tree_cases import NUMBERS, portfolio, target

from shapaudit import InputError
from shapaudit.data.sample import as_sample
from shapaudit.models.readers.catboost import reader as catboost_reader
from shapaudit.models.readers.lightgbm import reader as lightgbm_reader
from shapaudit.models.readers.sklearn import trees as sklearn_trees
from shapaudit.models.readers.xgboost import reader as xgboost_reader
from shapaudit.models.readers.xgboost import ubjson
from shapaudit.trees.rules import SHAPLEY_PAIRS

ROUNDS = int(os.environ.get("SHAPAUDIT_FUZZ_ROUNDS", 60))
INTEGERS = [-2, -1, 0, 1, 2, 3, 5, 9, 31, 32, 255, 70_000, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
X, y = portfolio(missing=0.1, levels=8)


def pick(rng, options):
    return options[rng.integers(len(options))]


@np.errstate(over="ignore", invalid="ignore")  # Damage can make a leaf as large as any float.
def assert_survives(damage_and_read, rows=X):
    """Read and use many damaged copies. Both outcomes must occur, or the damage tests nothing."""
    sample, refused = as_sample(rows[:40]), 0
    for seed in range(ROUNDS):
        try:
            model = damage_and_read(np.random.default_rng(seed), sample)
            for name in model.outputs:
                scored = model.select(name).on(sample.table)
                background = scored.as_background(np.full(40, 1 / 40))
                values = scored.attribute(background).values
                scored.attribute(background, SHAPLEY_PAIRS)
                scored.change(model.features[:2], np.arange(2)[:, None])
                centred = scored.prediction - scored.prediction.mean()
                scale = 1 + model.tolerance * 1e16 + np.abs(scored.prediction).max()
                assert not (np.abs(values.sum(axis=1) - centred) > 1e-12 * scale).any()
        except InputError:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < refused < ROUNDS


def places(node):
    """Yield (container, key) for everything inside a JSON value."""
    if isinstance(node, dict | list | np.ndarray):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damage_json(stored, rng):
    stored = copy.deepcopy(stored)
    for _ in range(rng.integers(1, 3)):
        container, key = pick(rng, list(places(stored)))
        number, action = pick(rng, INTEGERS), rng.integers(6)
        if isinstance(container, np.ndarray):
            container[key] = np.array(number).astype(container.dtype)
        elif action == 0:
            del container[key]
        elif action == 1:
            container[key] = pick(rng, [None, "x", [], {}, 1e308, -0.5, [[1]], True])
        elif action == 2 and isinstance(container[key], np.ndarray):
            container[key] = container[key][1:]
        elif action == 2 and isinstance(container, list):
            container.append(container[key])
        else:
            container[key] = str(number) if isinstance(container[key], str) else number
    return stored


@pytest.mark.parametrize("settings", [{}, {"zero_as_missing": True, "boosting": "dart"}], ids=str)
def test_lightgbm_text(settings, monkeypatch):
    quiet = {"verbose": -1, "num_threads": 1, "num_leaves": 6, "min_data_per_group": 5}
    model = lgb.train(quiet | settings, lgb.Dataset(X, y), 3)
    text = re.sub(r"\n\[.*", "", model.model_to_string())

    def damage_and_read(rng, sample):
        pieces = re.split(r"([ =\n])", text)
        for at in rng.integers(len(pieces) // 2, size=rng.integers(1, 4)):
            pieces[2 * at] = str(pick(rng, [*INTEGERS, "", "nan", "inf", "1e308", "0.5", "1 1"]))
        damaged = "".join(pieces[: rng.integers(len(pieces)) if rng.random() < 0.1 else None])
        monkeypatch.setattr(model, "model_to_string", lambda: damaged)
        return lightgbm_reader.read(model, sample, None)

    assert_survives(damage_and_read)


@pytest.mark.filterwarnings("ignore:(?s).*deprecated")
@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"booster": "dart"}, X),
        ({"multi_strategy": "multi_output_tree"}, X[NUMBERS]),
        ({"booster": "gblinear"}, X[NUMBERS]),
    ],
    ids=["categories", "vector leaves", "linear"],
)
def test_xgboost_json(settings, rows):
    data = xgb.DMatrix(rows, target("pair", y), enable_categorical=True)
    depth = {} if "gblinear" in settings.values() else {"max_depth": 2}
    stored = ubjson.loads(xgb.train({"nthread": 1} | depth | settings, data, 2).save_raw("ubj"))

    def damage_and_read(rng, sample):
        damaged = damage_json(stored, rng)
        return xgboost_reader.parse(damaged, sample, rounds=int(rng.integers(2)))

    assert_survives(damage_and_read, rows)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_catboost_json(policy):
    rows = X.assign(region=X.region.cat.codes, power=X.power.fillna(0).astype(int).clip(0, 1))
    model = catboost.CatBoostRegressor(
        6,
        depth=3,
        grow_policy=policy,
        max_ctr_complexity=3,
        verbose=0,
        thread_count=1,
        allow_writing_files=False,
    )
    outcome = y + 9 * (X.age > 0) * (rows.region % 2)
    stored = catboost_reader.export(model.fit(rows, outcome, cat_features=["region", "power"]))
    del stored["model_info"]
    combines = any(len(ctr["elements"]) > 1 for ctr in stored["features_info"]["ctrs"])
    assert combines == (policy == "SymmetricTree")
    assert_survives(
        lambda rng, sample: catboost_reader.parse(damage_json(stored, rng), sample), rows
    )


def damage_nodes(nodes, rng):
    nodes = nodes.copy()
    for _ in range(rng.integers(1, 4)):
        field = nodes[pick(rng, nodes.dtype.names)]
        special = [np.nan, np.inf, -1e308] if field.dtype.kind == "f" else []
        field[rng.integers(len(nodes))] = np.array(pick(rng, INTEGERS + special)).astype(
            field.dtype
        )
    return nodes[: rng.integers(len(nodes)) if rng.random() < 0.1 else None]


def test_forest_arrays():
    fitted = ensemble.ExtraTreesRegressor(2, max_depth=3, random_state=0)
    rows = X[NUMBERS]
    if "categorical_features" in fitted.get_params():
        fitted, rows = fitted.set_params(categorical_features="from_dtype"), X
    fitted.fit(rows, y)

    class Damaged(SimpleNamespace):
        def __getstate__(self):
            return self.state

    def damage_and_read(rng, sample):
        model = copy.deepcopy(fitted)
        member = pick(rng, model.estimators_)
        state = member.tree_.__getstate__()
        state["nodes"] = damage_nodes(state["nodes"], rng)
        member.tree_ = Damaged(state=state, n_features=rows.shape[1])
        return sklearn_trees.read(model, sample, None)

    assert_survives(damage_and_read, rows)


def test_histogram_booster_arrays():
    fitted = ensemble.HistGradientBoostingRegressor(max_iter=2, max_depth=3).fit(X, y)

    def damage_and_read(rng, sample):
        model = copy.deepcopy(fitted)
        (member,) = pick(rng, model._predictors)
        member.nodes = damage_nodes(member.nodes, rng)
        return sklearn_trees.read(model, sample, None)

    assert_survives(damage_and_read)
