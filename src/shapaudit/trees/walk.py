"""Scoring trees that have too many leaves to keep a bit for each.

A tree is walked once for each row as it is. A variant of the row is walked only if it may end in
another leaf, and then only from the first test on a moved column.
"""

from typing import NamedTuple

import numpy as np

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.runtime.jit import helper, kernel
from shapaudit.trees.forest import COLUMN, HIGH, LOW, RIGHT, Forest, goes_left
from shapaudit.trees.simd import borrowed, either, wide

_BLOCK = 512
_STEPS = 3  # Rows that have reached a leaf are dropped after this many.
_NO_CODE = 2**31 - 1
_FIRST, _LEAST, _MOST = range(3)


class Walks(NamedTuple):
    """Some of a forest's trees, ready to be walked."""

    roots: Ints
    links: Ints
    """The forest's nodes, flat, with RIGHT a place in this array. A leaf leads to itself."""
    exits: Ints
    """For each node, the first test on a moved column above it (or -1), and the least and the most
    that the column's code can be without leaving the path. Laid out as `links` is."""


def make_walks(forest: Forest, roots: Ints) -> Walks:
    """Prepare the trees that start at `roots`, with no column moved."""
    links = forest.nodes[: len(forest.nodes) if len(roots) else 0].copy()
    leaves = np.flatnonzero(links[:, RIGHT] < 0)
    links[leaves] = [0, _NO_CODE, _NO_CODE, 0]
    links[leaves, RIGHT] = leaves
    links[:, RIGHT] *= 4
    return Walks(roots, links.reshape(-1), np.zeros((0, 4), np.int32))


def with_moved(walks: Walks, forest: Forest, moved: Bools) -> Walks:
    """Prepare the same trees for variants in which the `moved` columns differ."""
    if len(walks.roots) == 0:
        return walks
    exits = np.empty((len(forest.nodes), 4), np.int32)
    _find_exits(walks.roots, forest.nodes, forest.end, moved, moved.sum() == 1, exits)
    return walks._replace(exits=exits)


@kernel
def _find_exits(
    roots: Ints, nodes: Ints, end: Ints, moved: Bools, alone: bool, exits: Ints
) -> None:
    for root in roots:
        exits[root, _FIRST], exits[root, _LEAST], exits[root, _MOST] = -1, 1, _NO_CODE
        for node in range(root, end[root]):
            left, right, high = node + 1, nodes[node, RIGHT], nodes[node, HIGH]
            if right < 0:
                continue
            for field in range(3):
                exits[left, field] = exits[right, field] = exits[node, field]
            if not moved[nodes[node, COLUMN]]:
                continue
            if exits[node, _FIRST] < 0:
                exits[left, _FIRST] = exits[right, _FIRST] = node
            if alone and high >= 0:
                exits[left, _MOST] = min(exits[node, _MOST], high)
                exits[right, _LEAST] = max(exits[node, _LEAST], high + 1)
            else:  # No range of one column describes this test, so no variant is known to stay.
                exits[left, _MOST] = exits[right, _MOST] = 0


@kernel
def add_walks(
    walks: Walks,
    value: Floats,
    words: Array | None,
    codes: Array,
    places: Ints,
    moved: int,
    sums: Floats,
) -> None:
    """Add the trees' predictions to `sums` or, if there are variants, their changes.

    Variant v has column c at `places[v, c]` of the flat `codes`. `moved` is a moved column.
    """
    walks, codes, places, sums = borrowed((walks, codes, places, sums))
    links, exits, variants = walks.links, walks.exits.reshape(-1), len(sums) - 1
    room = np.empty((8, _BLOCK + 16), np.uint32)
    at, rows, leaves, started = room[0], room[1], room[2], room[3]
    exposed_rows, first, least, most = room[4], room[5], room[6], room[7]
    reached = np.empty(_BLOCK)
    for root in walks.roots:
        for start in range(0, sums.shape[1], _BLOCK):
            size, block, exposed = min(_BLOCK, sums.shape[1] - start), codes[start:], wide(0)
            for row in range(size):
                at[row], rows[row] = 4 * root, row
            _walk(links, words, block, places[0], size, at, rows, leaves)
            for row in range(size):
                reached[row] = value[leaves[row] >> 2]
            for row in range(0 if variants else size):
                sums[0, start + row] += reached[row]
            for row in range(size if variants else 0):
                leaf, k = np.uintp(leaves[row]), np.uintp(exposed)
                exposed_rows[k], first[k] = row, 4 * exits[leaf]
                least[k], most[k] = exits[leaf + np.uintp(_LEAST)], exits[leaf + np.uintp(_MOST)]
                exposed += exits[leaf] >= 0
            for v in range(1, variants + 1):
                count, column, out = wide(0), block[places[v, moved] :], sums[v][start:]
                for j in range(exposed):
                    k, code = np.uintp(count), column[exposed_rows[j]]
                    at[k] = first[j]
                    rows[k] = started[k] = exposed_rows[j]
                    count += (code < least[j]) | (code > most[j])
                _walk(links, words, block, places[v], count, at, rows, leaves)
                for j in range(count):
                    out[started[j]] += value[leaves[started[j]] >> 2] - reached[started[j]]


@helper
def _walk(
    links: Ints,
    words: Array | None,
    codes: Array,
    place: Ints,
    count: int,
    at: Array,
    rows: Array,
    leaves: Array,
) -> None:
    """Take the first `count` of `rows` down from the nodes `at`, and note each row's leaf."""
    # All take one step at a time, so that their loads overlap, and nothing here branches on a row.
    while count:
        for _ in range(_STEPS):
            for k in range(count):
                node = wide(at[k])
                code = codes[np.uintp(place[np.uint32(links[np.uintp(node)])] + rows[k])]
                low, high = wide(links[np.uintp(node + LOW)]), wide(links[np.uintp(node + HIGH)])
                right = wide(links[np.uintp(node + RIGHT)])
                at[k] = either(goes_left(wide(code), low, high, words), node + 4, right)
        walking, count = count, 0
        for k in range(walking):
            node, row = at[k], rows[k]
            at[np.uintp(count)], rows[np.uintp(count)], leaves[row] = node, row, node
            count += links[np.uintp(node + RIGHT)] != node
