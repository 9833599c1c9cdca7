"""Leaves with more players on their path than a key has bits, as in trees on one-hot text.

The same sums as in `solve`, over the distinct sets of failed players, with sets as boolean rows.
"""

from collections.abc import Iterator

import numpy as np

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.runtime.jit import kernel
from shapaudit.runtime.threads import spans
from shapaudit.trees.background import TreeBackground
from shapaudit.trees.forest import COLUMN, RIGHT, Forest, mark
from shapaudit.trees.plan import KEY_BITS
from shapaudit.trees.rules import Rule, pair_position
from shapaudit.trees.simd import wide

_BLOCK_CELLS = 1 << 21


def add_overlong_leaves(codes: Array, background: TreeBackground, rule: Rule, out: Floats) -> None:
    """Add those leaves' contributions to `out`, of shape (players or pairs, rows)."""
    assert background.codes is not None and background.weights is not None
    forest, shared = background.forest, len(background.weights) == 1
    weights = np.pad(rule.weights(min(forest.depth, background.players)), (2, 0))
    for leaf, path in _paths(forest):
        players, slots = np.unique(
            background.owner[forest.nodes[path, COLUMN]], return_inverse=True
        )
        if len(players) <= KEY_BITS:
            continue
        route = (np.append(path, leaf), slots, len(players))
        fails, index = _distinct_failures(forest, codes, *route)
        other, other_index = _distinct_failures(forest, background.codes, *route)
        mass = np.zeros((len(other), 1 if shared else len(players)))
        np.add.at(mass, other_index, (background.weights[[0] if shared else players]).T)
        size = max(1, _BLOCK_CELLS // max(len(other), len(players) ** rule.order))
        first, second = np.triu_indices(len(players), 1)
        outputs = players
        if rule.order == 2:
            outputs = pair_position(players[first], players[second], background.players)
        for start, stop in spans(len(fails), size):
            table = _solve(fails[start:stop], other, mass, weights, rule.order)
            table = table[:, first, second] if rule.order == 2 else table
            rows = np.flatnonzero((index >= start) & (index < stop))
            out[np.ix_(outputs, rows)] += forest.value[leaf] * table[index[rows] - start].T


def _paths(forest: Forest) -> Iterator[tuple[int, Ints]]:
    """Yield each leaf that is deep enough to be overlong, with its ancestors."""
    path: list[int] = []
    end = forest.end.tolist()
    for node, right in enumerate(forest.nodes[:, RIGHT].tolist()):
        while path and end[path[-1]] <= node:
            path.pop()
        if right >= 0:
            path.append(node)
        elif len(path) > KEY_BITS:
            yield node, np.array(path)


def _distinct_failures(
    forest: Forest, codes: Array, route: Ints, slots: Ints, players: int
) -> tuple[Bools, Ints]:
    packed = np.zeros((-(-players // 64), codes.shape[1]), np.int64)
    _fail(forest.nodes, forest.words, codes, route, slots, packed)
    distinct, index = np.unique(packed.T, axis=0, return_inverse=True)
    slot = np.arange(players)
    return (distinct[:, slot >> 6] >> (slot & 63) & 1).astype(bool), index.ravel()


@kernel
def _fail(nodes: Ints, words: Array, codes: Array, route: Ints, slots: Ints, packed: Ints) -> None:
    for step in range(len(slots)):
        column, low, high, right = nodes[route[step]]
        word, bit, turns_right = slots[step] >> 6, 1 << (slots[step] & 63), route[step + 1] == right
        mark(packed[word], codes[column], wide(low), wide(high), words, turns_right, bit)


def _solve(fails: Bools, other: Bools, mass: Floats, weights: Floats, order: int) -> Floats:
    own, theirs = fails.astype(np.float64), other.astype(np.float64)
    apart = own @ theirs.T == 0
    a, b = other.sum(axis=1) + 2, fails.sum(axis=1)[:, None] + 2

    def weight(present: int, absent: int) -> Floats:
        return apart * weights[a - present, b - absent]

    if order == 1:
        return weight(1, 0) @ (theirs * mass) - own * (weight(0, 1) @ mass)
    both_present = np.einsum("uv,vs,vt->ust", weight(2, 0), theirs * mass, theirs, optimize=True)
    mixed = own[:, :, None] * (weight(1, 1) @ (theirs * mass))[:, None, :]
    both_absent = own[:, :, None] * (own * (weight(0, 2) @ mass))[:, None, :]
    return both_present - mixed - mixed.transpose(0, 2, 1) + both_absent
