"""XGBoost's trees, laid out as one ensemble per output."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.errors import ModelError
from shapaudit.models.readers.tree_arrays import category_sets, children, first_nodes, pack_sets
from shapaudit.trees.ensemble import Ensemble


def float32s(values: Any) -> Floats:
    """Read numbers or their decimals as the float32 values that the model holds."""
    return np.asarray(values, np.float64).astype(np.float32).astype(np.float64)


def ensembles_of(
    body: dict[str, Any], scales: Any, starts: Floats, rounds: int, columns: int
) -> list[Ensemble]:
    """Return each output's trees from the first `rounds` rounds (0: all), times dart's `scales`."""
    trees = body["trees"][: body["iteration_indptr"][rounds]] if rounds else body["trees"]
    if not trees:
        raise ModelError("This XGBoost model has no trees. Train it for at least one round.")
    weights = float32s(scales)[: len(trees)] if scales is not None else np.ones(len(trees))
    owners = np.array(body["tree_info"][: len(trees)])
    vector = np.array([int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees])
    ensembles = []
    for output, start in enumerate(starts):
        chosen = np.flatnonzero(vector | (owners == output))
        joined = _join([trees[i] for i in chosen], weights[chosen], columns, output, len(starts))
        ensembles.append(replace(joined, intercept=float(start)))
    return ensembles


def _join(
    trees: list[dict[str, Any]], weights: Floats, columns: int, output: int, outputs: int
) -> Ensemble:
    def lengths(name: str) -> Ints:
        return np.array([len(tree[name]) for tree in trees], np.int64)

    def field(name: str, counts: Ints, dtype: type = np.int64) -> Array:
        if (lengths(name) != counts).any():
            raise ValueError(f"{name} has the wrong length")
        joined: Array = np.concatenate(
            [tree[name] for tree in trees], dtype=dtype, casting="unsafe"
        )
        return joined.reshape(counts.sum())

    sizes = lengths("left_children")
    roots = first_nodes(sizes)
    low, high = field("left_children", sizes), field("right_children", sizes)
    leaf = low == -1
    condition = field("split_conditions", sizes, np.float32)
    value = condition.astype(np.float64)
    for tree, root, size in zip(trees, roots, sizes, strict=True):
        if "leaf_weights" in tree:  # A leaf's right child is then its row of output values.
            nodes = root + np.flatnonzero(leaf[root : root + size])
            value[nodes] = float32s(tree["leaf_weights"]).reshape(-1, outputs)[high[nodes], output]
        elif int(tree["tree_param"]["size_leaf_vector"]) > 1:  # Before version 3.2.
            value[root : root + size] = float32s(tree["base_weights"]).reshape(-1, outputs)[
                :, output
            ]
    low, high = children(low, leaf, sizes), children(high, leaf, sizes)
    missing_left = field("default_left", sizes, np.bool_)
    sets = {}
    if (splits := lengths("categories_nodes")).any():
        nodes = field("categories_nodes", splits) + np.repeat(roots, splits)
        counts, codes = (
            field("categories_sizes", splits),
            field("categories", lengths("categories")),
        )
        if counts.min() < 0 or counts.sum() != len(codes):
            raise ValueError("the category sets do not add up")
        if codes.max(initial=0) >= 2**24:
            raise ValueError("a category code is past XGBoost's limit")
        owner = np.repeat(np.arange(len(nodes)), counts)
        sets = category_sets(len(leaf), nodes, pack_sets(len(nodes), owner, codes))
        sets["category_set"][leaf] = -1
        # XGBoost's sets hold the codes that go right.
        nodes = nodes[~leaf[nodes]]
        low[nodes], high[nodes], missing_left[nodes] = high[nodes], low[nodes], ~missing_left[nodes]
    return Ensemble(
        n_columns=columns,
        roots=roots,
        left=low,
        right=high,
        column=field("split_indices", sizes),
        # Among float32 numbers, x < t means x <= the one just below t.
        threshold=np.nextafter(condition, np.float32(-np.inf)).astype(np.float64),
        missing_left=missing_left,
        value=np.where(leaf, value * np.repeat(weights, sizes), 0.0),
        **sets,
    )
