"""The kernels against a plain tree walk and enumeration of coalitions, on random trees."""

import pickle
from dataclasses import replace
from functools import partial

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapaudit.data.players import Players
from shapaudit.errors import ModelError
from shapaudit.models.trees import TreePart
from shapaudit.runtime.threads import running
from shapaudit.trees import rules
from shapaudit.trees.ensemble import Ensemble
from shapaudit.trees.search import count_below

LEVELS = {0: 5, 3: 70}  # The categorical columns: one fits a word, the other does not.


def random_trees(rng, columns, trees, leaves, chain=False, levels=LEVELS):
    nodes, roots, sets = [], [], []

    def grow(count):
        at = len(nodes)
        nodes.append([-1, -1, 0, 0.0, False, rng.normal(), -1])
        if count > 1:
            column, members = (count % columns if chain else rng.integers(columns)), -1
            if column in levels:
                members = len(sets)
                sets.append(rng.integers(2**32, size=-(-levels[column] // 32), dtype=np.uint32))
            cut = 2.5 if chain else np.round(rng.normal(), 1)
            share = count - 1 if chain else rng.integers(1, count)
            missing_left = chain or rng.random() < 0.5
            nodes[at] = [grow(share), grow(count - share), column, cut, missing_left, 0.0, members]
        return at

    roots = [grow(leaves if chain else rng.integers(1, leaves + 1)) for _ in range(trees)]
    *fields, category_set = map(np.array, zip(*nodes, strict=True))
    starts = np.cumsum([0, *map(len, sets)])
    words = np.concatenate([np.zeros(0, np.uint32), *sets])
    return Ensemble(columns, np.array(roots), *fields, 0.5, category_set, starts, words)


def random_rows(rng, rows, columns, levels=LEVELS):
    X = np.round(rng.normal(size=(rows, columns)), 1)  # Many values lie on a threshold.
    for column, count in levels.items():
        if column < columns:
            X[:, column] = rng.integers(-2, count + 40, rows) // rng.integers(1, 9, rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def walk(trees, X):
    total = np.full(len(X), trees.intercept)

    def descend(node, rows):
        if trees.left[node] == -1 or len(rows) == 0:
            total[rows] += trees.value[node]
            return
        x, s = X[rows, trees.column[node]], trees.category_set[node]
        left = x <= trees.threshold[node]
        if s >= 0:
            words = trees.set_words[trees.set_starts[s] : trees.set_starts[s + 1]]
            left = np.isin(
                x, np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
            )
        left = np.where(np.isnan(x), trees.missing_left[node], left)
        descend(trees.left[node], rows[left])
        descend(trees.right[node], rows[~left])

    for root in trees.roots:
        descend(root, np.arange(len(X)))
    return total


def alone(count):
    return Players(tuple(map(str, range(count))), np.arange(count))


def engine(trees, X, Z, weights, rule=rules.SHAPLEY, players=None):
    part = TreePart(trees)
    summary = part.summarise(part.encode(Z.T), weights, players or alone(X.shape[1]))
    return part.attribute(part.encode(X.T), summary, rule, 0).values


def by_definition(trees, X, Z, weights, rule, players=None):
    predict = partial(walk, trees)
    if rule == rules.SHAPLEY:
        return naive.shapley(predict, X, Z, weights, players)
    if rule == rules.SHAPLEY_PAIRS:
        matrix = naive.shapley_interactions(predict, X, Z, weights, players)
        return 2 * matrix[:, *np.triu_indices(matrix.shape[1], 1)]
    worth, d = naive.worths(predict, X, Z, weights, players)
    none, everyone = frozenset(), frozenset(range(d))
    if rule == rules.FIRST:
        found = [worth[none | {a}] - worth[none] for a in range(d)]
    elif rule == rules.LAST:
        found = [worth[everyone] - worth[everyone - {a}] for a in range(d)]
    else:
        found = [
            worth[none | {a, b}] - worth[none | {a}] - worth[none | {b}] + worth[none]
            for a, b in zip(*np.triu_indices(d, 1), strict=True)
        ]
    return np.column_stack(found)


def leaf_by_leaf(trees, X, Z, weights, rule):
    """The pairwise closed form, for trees too wide to enumerate. Numeric splits only."""
    d = X.shape[1]
    w, out = np.pad(rule.weights(d), (2, 0)), np.zeros((len(X), d, d))

    def descend(node, own, other):
        if trees.left[node] != -1:
            j = trees.column[node]
            for child, side in ((trees.left[node], True), (trees.right[node], False)):
                failed = []
                for rows, before in ((X, own), (Z, other)):
                    x = rows[:, j]
                    left = np.where(
                        np.isnan(x), trees.missing_left[node], x <= trees.threshold[node]
                    )
                    failed.append(before | np.outer(left != side, np.arange(d) == j))
                descend(child, *failed)
            return
        for i, k in np.argwhere(~(own @ other.T)):
            sign, scale = 1.0 * other[k] - own[i], trees.value[node] * weights[k]
            a, b = other[k].sum() + 2 - other[k], own[i].sum() + 2 - own[i]
            if rule.order == 1:
                out[i, 0] += scale * sign * w[a, b]
            else:
                out[i] += (
                    scale * np.outer(sign, sign) * w[a - other[k][:, None], b - own[i][:, None]]
                )

    for root in trees.roots:
        descend(root, np.zeros(X.shape, bool), np.zeros(Z.shape, bool))
    return out[:, 0] if rule.order == 1 else out[:, *np.triu_indices(d, 1)]


RULES = [rules.SHAPLEY, rules.FIRST, rules.LAST, rules.SHAPLEY_PAIRS, rules.FIRST_PAIRS]


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize(("seed", "copies"), [(0, 1), (1, 1), (2, 30), (3, 900)])
def test_every_rule_equals_enumeration_of_coalitions(rule, seed, copies):
    rng = np.random.default_rng(seed)
    trees = random_trees(rng, 7, 4, 90)
    X, Z, weights = random_rows(rng, 6, 7), random_rows(rng, 9, 7), rng.dirichlet(np.ones(9))
    expected = by_definition(trees, X, Z, weights, rule)
    # The number of rows decides the length of the keys, and so which kernels run.
    actual = engine(trees, np.tile(X, (copies, 1)), Z, weights, rule)
    assert_allclose(actual, np.tile(expected, (copies, 1)), rtol=0, atol=1e-11)


@pytest.mark.parametrize("rule", [rules.SHAPLEY, rules.LAST, rules.SHAPLEY_PAIRS], ids=str)
@pytest.mark.parametrize(
    ("columns", "leaves", "chain"), [(20, 300, False), (40, 120, False), (80, 100, True)]
)
def test_wide_and_deep_trees_equal_the_pairwise_formula(rule, columns, leaves, chain):
    rng = np.random.default_rng(columns)
    trees = random_trees(rng, columns, 1 if chain else 3, leaves, chain, levels={})
    X, Z = (random_rows(rng, rows, columns, {}) * 1.2 for rows in (11, 70))
    weights = rng.dirichlet(np.ones(70))
    actual = engine(trees, X, Z, weights, rule)
    assert_allclose(actual, leaf_by_leaf(trees, X, Z, weights, rule), rtol=0, atol=1e-11)
    assert np.abs(actual).max() > 0.01


@pytest.mark.parametrize(("columns", "leaves", "chain"), [(6, 60, False), (70, 80, True)])
@pytest.mark.parametrize("rows", [10, 3000])
def test_each_player_can_have_its_own_signed_weights(columns, leaves, chain, rows):
    rng = np.random.default_rng(5)
    trees = random_trees(rng, columns, 2, leaves, chain, levels={})
    X, Z = random_rows(rng, rows, columns, {}), random_rows(rng, 40, columns, {})
    weights = rng.normal(size=(40, columns))
    actual = engine(trees, X, Z, weights)
    for a in (0, 3, 5):
        assert_allclose(actual[:, a], engine(trees, X, Z, weights[:, a])[:, a], atol=1e-11)


@pytest.mark.parametrize("count", [0, 1, 2, 5, 32, 33, 37, 64, 255, 257, 70_000])
def test_values_are_placed_among_cuts_as_numpy_places_them(count):
    rng = np.random.default_rng(count)
    cuts = np.sort(rng.normal(size=count))
    values = np.concatenate([rng.normal(size=1300), cuts[:50], [-np.inf, np.inf]])
    assert_array_equal(count_below(cuts, values), np.searchsorted(cuts, values))
    assert count_below(cuts, np.array([np.nan])) == -1


def test_grouped_columns_play_as_one():
    rng = np.random.default_rng(6)
    trees = random_trees(rng, 6, 5, 40)
    X, Z, weights = random_rows(rng, 5, 6), random_rows(rng, 8, 6), np.full(8, 1 / 8)
    players = Players(("a", "b", "c"), np.array([0, 1, 0, 2, 2, 0]))
    expected = by_definition(trees, X, Z, weights, rules.SHAPLEY, [[0, 2, 5], [1], [3, 4]])
    assert_allclose(engine(trees, X, Z, weights, players=players), expected, atol=1e-12)


@pytest.mark.parametrize("levels", [LEVELS, {}])
@pytest.mark.parametrize("leaves", [1, 20, 64, 256, 900])
def test_predictions_and_their_changes_equal_a_plain_walk(leaves, levels):
    rng = np.random.default_rng(leaves)
    trees = random_trees(rng, 6, 12, leaves, levels=levels)
    X, donors = random_rows(rng, 1500, 6, levels), random_rows(rng, 30, 6, levels)
    part = TreePart(trees)
    rows, given = part.encode(X.T), part.encode(donors.T)
    assert_allclose(part.predict(rows), walk(trees, X), atol=1e-12)
    for moved, width in (([1], 1500), ([3], 1500), ([1, 2], 1500), ([0, 3, 4], 1)):
        index = rng.integers(30, size=(3, width))
        for variant, actual in zip(index, part.change(rows, moved, given, index), strict=True):
            mixed = X.copy()
            mixed[:, moved] = donors[variant][:, moved]
            assert_allclose(actual, walk(trees, mixed) - walk(trees, X), atol=1e-12)


@pytest.mark.parametrize("batch", [50, 30_000])
def test_backgrounds_of_batches_add_up_to_that_of_the_whole(batch):
    rng = np.random.default_rng(7)
    trees = random_trees(rng, 14, 3, 150)
    X, Z, weights = random_rows(rng, 20, 14), random_rows(rng, 4 * batch, 14), rng.random(4 * batch)
    part = TreePart(trees)
    first, *rest = (
        pickle.loads(pickle.dumps(part.summarise(part.encode(z.T), w / batch, alone(14))))
        for z, w in zip(np.split(Z, 4), np.split(weights, 4), strict=True)
    )
    whole = sum(rest, first)
    assert (whole.codes is None) == (batch > 50)
    actual = part.attribute(part.encode(X.T), whole, rules.SHAPLEY, 0).values
    assert_allclose(actual, engine(trees, X, Z, weights / batch), atol=1e-10)


def test_values_are_the_same_to_the_last_bit_at_any_thread_count():
    rng = np.random.default_rng(8)
    trees = random_trees(rng, 16, 30, 200)
    X, weights = random_rows(rng, 3000, 16), rng.dirichlet(np.ones(3000))
    found = []
    for threads in (1, 3):
        with running(threads):
            found.append(engine(trees, X, X, weights))
    assert_array_equal(*found)
    prediction = walk(trees, X)
    assert_allclose(found[0].sum(axis=1), prediction - weights @ prediction, atol=1e-10)


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", 0), ("left", 10**6), ("right", -1), ("column", 9), ("category_set", 999)],
)
def test_a_malformed_tree_is_refused_before_any_kernel_reads_it(field, value):
    trees = random_trees(np.random.default_rng(9), 4, 1, 20, chain=True)
    broken = getattr(trees, field).copy()
    broken[0] = value
    with pytest.raises(ModelError, match="malformed"):
        TreePart(replace(trees, **{field: broken}))
