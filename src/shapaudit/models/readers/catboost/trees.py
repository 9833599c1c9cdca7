"""CatBoost trees whose splits each depend on one column, laid out as an ordinary ensemble."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.models.readers.catboost.splits import Splits, Test
from shapaudit.models.readers.tree_arrays import category_sets, first_nodes, pack_sets
from shapaudit.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Nodes:
    """Binary trees in which a split's no goes left, and its yes to the node after that."""

    roots: Ints
    left: Ints
    split: Ints
    values: Floats
    """(nodes, outputs)."""

    def ensembles(self, splits: Splits, scale: float, starts: Floats) -> list[Ensemble]:
        """Return one ensemble per output, over numbers and level codes that are never missing."""
        inner = self.left >= 0
        if self.split[inner].min(initial=0) < 0:
            raise ValueError("a split has a negative number")
        used = np.flatnonzero(np.bincount(self.split[inner].clip(max=len(splits.numbered))))
        # The extra entry of each array stands for a leaf.
        count = len(splits.numbered) + 1
        column, threshold = np.zeros(count, np.int64), np.zeros(count)
        with_sets, left_codes = [], []
        for number in used:
            test = splits.numbered[number]
            if not isinstance(test, Test):
                raise ValueError("only symmetric trees can split on combinations")
            column[number] = test.column
            if test.column in splits.borders:
                threshold[number] = splits.borders[test.column][test.answers.argmax() - 1]
            else:
                with_sets.append(number)
                left_codes.append(np.flatnonzero(~test.answers))
        split = np.where(inner, self.split, -1)
        sets = {}
        if with_sets:
            owner = np.repeat(np.arange(len(with_sets)), [len(codes) for codes in left_codes])
            words = pack_sets(len(with_sets), owner, np.concatenate(left_codes))
            sets = category_sets(count, np.array(with_sets), words)
            sets["category_set"] = sets["category_set"][split]
        shape = Ensemble(
            n_columns=splits.n_columns,
            roots=self.roots,
            left=self.left,
            right=np.where(inner, self.left + 1, -1),
            column=column[split],
            threshold=threshold[split],
            missing_left=inner,
            value=np.zeros(len(inner)),
            **sets,
        )
        pairs = zip(self.values.T, starts, strict=True)
        return [replace(shape, value=scale * v, intercept=float(start)) for v, start in pairs]


def leaf_table(tree: dict[str, Any], splits: int, outputs: int) -> tuple[Ints, Floats]:
    """Return a symmetric tree's split numbers and its (leaves, outputs) values."""
    used = [split["split_index"] for split in tree["splits"] or []]
    if not all(0 <= number < splits for number in used):
        raise ValueError("a tree refers to a split that is not listed")
    leaves = np.array(tree["leaf_values"], np.float64).reshape(1 << len(used), outputs)
    return np.array(used, np.int64), leaves


def symmetric_nodes(tables: list[tuple[Ints, Floats]], outputs: int) -> Nodes:
    """Expand symmetric trees into full binary trees, each stored level by level."""
    tables = tables or [(np.zeros(0, np.int64), np.zeros((1, outputs)))]
    depths = np.array([len(used) for used, _ in tables])
    sizes = (2 << depths) - 1
    roots = first_nodes(sizes)
    left, split = np.full(sizes.sum(), -1), np.zeros(sizes.sum(), np.int64)
    values = np.zeros((sizes.sum(), outputs))
    for depth in np.unique(depths):
        chosen = np.flatnonzero(depths == depth)
        starts, inner = roots[chosen, None], np.arange((1 << depth) - 1)
        # The last split gives the highest bit of a leaf's position, so it is the root.
        used = np.array([tables[t][0][::-1] for t in chosen])
        left[starts + inner] = starts + 2 * inner + 1
        split[starts + inner] = np.repeat(used, 1 << np.arange(depth), axis=1)
        values[starts + len(inner) + np.arange(1 << depth)] = [tables[t][1] for t in chosen]
    return Nodes(roots, left, split, values)


def nested_nodes(trees: list[dict[str, Any]], outputs: int) -> Nodes:
    """Flatten the nested trees of the depthwise and lossguide policies."""
    nodes: list[dict[str, Any]] = []
    roots: list[int] = []
    left: list[int] = []
    for tree in trees:
        roots.append(len(nodes))
        nodes.append(tree)
        while len(left) < len(nodes):
            node = nodes[len(left)]
            left.append(len(nodes) if "split" in node else -1)
            nodes += (node["left"], node["right"]) if "split" in node else ()
    split = [node["split"]["split_index"] if "split" in node else 0 for node in nodes]
    leaves = np.array([node["value"] for node in nodes if "split" not in node], np.float64)
    values = np.zeros((len(nodes), outputs))
    values[np.array(left) < 0] = leaves.reshape(len(leaves), outputs)
    return Nodes(np.array(roots), np.array(left), np.array(split, np.int64), values)
