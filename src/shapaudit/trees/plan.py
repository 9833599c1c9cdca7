"""Cutting trees into groups: a small subtree whose effect on a row is decided by one short key.

A key's low bits belong to the players tested above the subtree, and say whether the row fails any
of that player's tests on the way down. Each further bit says whether the row goes left at one
distinct test inside the subtree. A plan lists the steps that compute every group's keys.
"""

from typing import NamedTuple

import numpy as np

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.runtime.jit import helper, kernel
from shapaudit.trees.forest import COLUMN, HIGH, LOW, RIGHT, Forest, mark
from shapaudit.trees.simd import wide

KEY_BITS = 63

# A step copies the keys at level SOURCE to level TARGET, then turns BIT on in rows that go the
# way SIDE (1 for left) at a test. If GROUP is not -1, the result is that group's keys. Its first
# three fields are the test's, as in `Forest.nodes`. Level 0 is never written and holds zeros.
SIDE, BIT, SOURCE, TARGET, GROUP = range(3, 8)
LEVELS = 32


class Plan(NamedTuple):
    """The groups of a run of nodes."""

    steps: Ints
    bits: Ints
    """The length of each group's key."""
    seat: Ints
    """Shape (groups, bits): the position in `members` of the player that each key bit is about."""
    members: Ints
    """Shape (groups, bits): each group's distinct players, padded with -1."""
    first_leaf: Ints
    """Group g has the leaves from `first_leaf[g]` up to `first_leaf[g + 1]`."""
    needs: Ints
    """Shape (leaves, 2): the key bits that must be off, and on, for a row to reach each leaf."""
    value: Floats


class Cut(NamedTuple):
    """Which leaves a plan covers, by the number of players on their path, and their grouping."""

    above: int
    up_to: int
    subtree_bits: int
    """The longest key for which a whole subtree is one group."""
    twig_bits: int
    """The longest key for which two sibling leaves are one group."""


def make_plan(forest: Forest, first: int, stop: int, owner: Ints, cut: Cut) -> Plan:
    """Plan the groups whose top node is from `first` up to `stop`, given each column's `owner`."""
    trees = np.searchsorted(forest.roots, (first + 1, stop))
    roots = forest.roots[trees[0] - 1 : trees[1]]
    # A group's subtree may run past `stop`, and the way down to `first` may start before it.
    largest = 4 << cut.subtree_bits
    room = stop - first + largest
    plan = Plan(
        np.empty((room + 2 * forest.depth, 8), np.int64),
        np.empty(room, np.int64),
        np.empty((stop - first, cut.up_to), np.int64),
        np.empty((stop - first, cut.up_to), np.int64),
        np.zeros(room, np.int64),
        np.empty((room, 2), np.int64),
        np.empty(room),
    )
    steps, groups = _fill(
        plan, forest.nodes, forest.end, forest.value, roots, first, stop, owner, cut, largest
    )
    leaves = plan.first_leaf[groups]
    sizes = (steps, groups, groups, groups, groups + 1, leaves, leaves)
    return Plan._make((array[:size].copy() for array, size in zip(plan, sizes, strict=True)))


@kernel
def _fill(
    plan: Plan,
    nodes: Ints,
    end: Ints,
    value: Floats,
    roots: Ints,
    first: int,
    stop: int,
    owner: Ints,
    cut: Cut,
    largest: int,
) -> tuple[int, int]:
    """Walk the trees and fill in `plan`. Returns the numbers of steps and groups."""
    path = np.empty(KEY_BITS + 1, np.int64)  # The player of each key bit.
    tests = np.empty(KEY_BITS + 1, np.int64)
    inner = np.empty((largest, 3), np.int64)  # Per subtree node: its test's bit, and its needs.
    # Node, parent, players above, the parent's bit, and the key levels to read and write. The
    # smaller child goes first and the larger reuses its parent's level, so few levels are needed.
    stack = np.empty((LEVELS + 2, 6), np.int64)
    steps, groups = wide(0), wide(0)
    for root in roots:
        top = _push(stack, wide(0), root, root, wide(0), root, wide(0), wide(0))
        while top:
            top -= 1
            node, parent, above, bit, source, level = stack[top]
            if end[node] <= first or node >= stop or above > cut.up_to:
                continue
            if node != root:  # A row fails here by going to the other child.
                _step(plan.steps[steps], nodes[parent], node != parent + 1, bit, source, level)
                steps += 1
            size = end[node] - node
            limit = cut.twig_bits if size == 3 else cut.subtree_bits
            count = -1
            if size == 1 or (above >= cut.above and size <= largest):
                count = _distinct_tests(nodes, node, size, limit - above, tests, inner)
            if count < 0:
                bit = 0
                path[above] = owner[nodes[node, COLUMN]]
                while path[bit] != path[above]:
                    bit += 1
                above += bit == above
                small, large = node + 1, wide(nodes[node, RIGHT])
                if large - small > end[node] - large:
                    small, large = large, small
                top = _push(stack, top, large, node, above, bit, level, max(level, 1))
                top = _push(stack, top, small, node, above, bit, level, level + 1)
            elif node >= first and above >= cut.above and above + count > 0:
                for t in range(count):
                    path[above + t] = owner[nodes[tests[t], COLUMN]]
                    _step(
                        plan.steps[steps], nodes[tests[t]], t >= 0, above + t, level, max(level, 1)
                    )
                    steps, level = steps + 1, max(level, 1)
                plan.steps[steps - 1, GROUP] = groups
                _seat_players(plan, groups, path, above + count)
                _list_leaves(plan, groups, nodes, value, node, size, above, inner)
                groups += 1
    return _drop_unused(plan.steps, steps), groups


@helper
def _push(
    stack: Ints, top: int, node: int, parent: int, above: int, bit: int, source: int, level: int
) -> int:
    for field, item in enumerate((node, parent, above, bit, source, level)):
        stack[top, field] = item
    return top + 1


@helper
def _step(step: Ints, test: Ints, left: bool, bit: int, source: int, target: int) -> None:
    step[COLUMN], step[LOW], step[HIGH] = test[COLUMN], test[LOW], test[HIGH]
    step[SIDE], step[BIT], step[SOURCE], step[TARGET], step[GROUP] = left, bit, source, target, -1


@helper
def _distinct_tests(nodes: Ints, top: int, size: int, most: int, tests: Ints, inner: Ints) -> int:
    """List a subtree's distinct tests and count them, or return -1 if there are too many."""
    count = 0
    for node in range(top, top + size):
        if nodes[node, RIGHT] < 0:
            continue
        t, tests[count] = 0, node
        while (
            nodes[tests[t], COLUMN] != nodes[node, COLUMN]
            or nodes[tests[t], LOW] != nodes[node, LOW]
            or nodes[tests[t], HIGH] != nodes[node, HIGH]
        ):
            t += 1
        inner[node - top, 0] = t
        count += t == count
        if count > most:
            return -1
    return count


@helper
def _seat_players(plan: Plan, group: int, path: Ints, bits: int) -> None:
    members, seated = plan.members[group], 0
    for bit in range(len(members)):
        members[bit] = -1
    for bit in range(bits):
        seat = 0
        while seat < seated and members[seat] != path[bit]:
            seat += 1
        members[seat], plan.seat[group, bit] = path[bit], seat
        seated += seat == seated
    plan.bits[group] = bits


@helper
def _list_leaves(
    plan: Plan, group: int, nodes: Ints, value: Floats, top: int, size: int, above: int, inner: Ints
) -> None:
    leaf = plan.first_leaf[group]
    inner[0, 1], inner[0, 2] = (1 << above) - 1, 0
    for at in range(size):
        off, on, right = inner[at, 1], inner[at, 2], nodes[top + at, RIGHT]
        if right < 0:
            plan.needs[leaf, 0], plan.needs[leaf, 1], plan.value[leaf] = off, on, value[top + at]
            leaf += 1
        else:
            bit = 1 << (above + inner[at, 0])
            inner[at + 1, 1], inner[at + 1, 2] = off, on | bit
            inner[right - top, 1], inner[right - top, 2] = off | bit, on
    plan.first_leaf[group + 1] = leaf


@helper
def _drop_unused(steps: Ints, count: int) -> int:
    """Remove the steps that lead to no group, and return how many are left."""
    wanted = 0  # One bit per level whose keys a later step reads.
    for s in range(count - 1, -1, -1):
        if steps[s, GROUP] >= 0 or wanted >> steps[s, TARGET] & 1:
            wanted = wanted & ~(1 << steps[s, TARGET]) | 1 << steps[s, SOURCE]
        else:
            steps[s, TARGET] = -1
    kept = 0
    for s in range(count):
        if steps[s, TARGET] >= 0:
            for field in range(8):
                steps[kept, field] = steps[s, field]
            kept += 1
    return kept


@helper
def run_step(step: Ints, keys: Array, codes: Array, start: int, stop: int, words: Array) -> Array:
    """Carry out one step for the rows from `start` to `stop`, and return the keys it wrote."""
    target, source = keys[step[TARGET]][: stop - start], keys[step[SOURCE]]
    if step[SOURCE] != step[TARGET]:
        for i in range(len(target)):
            target[i] = source[i]
    column = codes[step[COLUMN]][start:stop]
    mark(target, column, step[LOW], step[HIGH], words, step[SIDE] == 1, 1 << step[BIT])
    return target
