"""Changes in a forest's prediction over small steps of some columns.

A step changes a row's prediction only if the row reaches a test that the step's two ends answer
differently. Rows that take the same step go down a tree together, and are dropped as soon as no
such test lies below them. Between neighbouring quantiles that skips most trees altogether.
"""

from itertools import product

import numpy as np

from shapaudit.arrays import Array, Bools, Floats, Ints, narrow
from shapaudit.runtime.jit import helper, kernel
from shapaudit.runtime.threads import parallel_map, spans, thread_count
from shapaudit.trees.forest import COLUMN, HIGH, LOW, RIGHT, Forest, goes_left
from shapaudit.trees.simd import borrowed, wide

_STEP_ROWS = 4096  # About this many rows take a step together.
_TASK_ROWS = 1 << 16  # Rows of a task are numbered in 16 bits.
_TASK_CELLS = 1 << 24


def steps(
    forest: Forest, codes: Array, moved: Bools, donors: Array, route: Ints, slot: Ints
) -> Floats:
    """Return (steps, rows) changes from donor `route[s, slot[i]]` to `route[s + 1, slot[i]]`."""
    out = np.zeros((len(route) - 1, len(slot)))
    moved, slots = np.append(moved, False), route.shape[1]
    tests = np.flatnonzero(moved[forest.nodes[:, COLUMN]])
    if len(tests) == 0:
        return out
    route = np.array(route, np.int64, order="C")

    def run(task: tuple[tuple[int, int], int]) -> None:
        span, part = task
        own = slot[span[0] : span[1]]
        order = np.argsort(narrow(own), kind="stable").astype(np.uint16)
        # Threads that share a span each take a run of the sorted rows, which keeps groups large.
        ends = np.append(0, np.cumsum(np.bincount(own, minlength=slots)))
        ends = ends.clip(len(own) * part // parts, len(own) * (part + 1) // parts)
        lists = np.empty(np.diff(ends).max() * (forest.depth + 2), np.uint16)
        trees = (forest.nodes, forest.end, forest.value, forest.roots, forest.sets, forest.depth)
        _take_steps(*trees, tests, moved, donors, route, codes, span[0], order, ends, lists, out)

    most = min(_STEP_ROWS * slots, _TASK_ROWS, _TASK_CELLS // (forest.depth + 2))
    pieces = spans(len(slot), max(most, 1))
    worth_sharing = len(slot) * len(out) > _STEP_ROWS and len(pieces) < 4 * thread_count()
    parts = thread_count() if worth_sharing else 1
    parallel_map(run, product(pieces, range(parts)))
    return out


@kernel
def _take_steps(
    nodes: Ints,
    end: Ints,
    value: Floats,
    roots: Ints,
    words: Array | None,
    depth: int,
    tests: Ints,
    moved: Bools,
    donors: Array,
    route: Ints,
    codes: Array,
    first_row: int,
    order: Array,
    ends: Ints,
    lists: Array,
    out: Floats,
) -> None:
    nodes, donors, codes, lists, out = borrowed((nodes, donors, codes, lists, out))
    crossed = np.empty(len(tests) + 1, np.int64)
    stack = np.empty((depth + 2, 5), np.int64)
    for slot in range(route.shape[1]):
        size = ends[slot + 1] - ends[slot]
        for i in range(size):
            lists[i] = order[ends[slot] + i]
        for step in range(len(out) if size else 0):
            before, after, count = route[step, slot], route[step + 1, slot], 0
            for node in tests:
                crossed[count] = node
                count += _left(nodes, words, donors, node, before) != _left(
                    nodes, words, donors, node, after
                )
            crossed[count], ahead = len(nodes), 0
            found = out[step][first_row:]
            for root in roots:
                # An entry is a node, its rows `lists[start:stop]`, where free space begins, and a
                # sign: 0 until a crossed test, then -1 before the step and 1 after it. Entries of
                # sign 0 come off the stack in preorder, so `ahead` only ever moves forwards.
                top = _push(stack, wide(0), root, wide(0), size, size, wide(0))
                while top:
                    top -= 1
                    node, start, stop = stack[top, 0], stack[top, 1], stack[top, 2]
                    free, sign = stack[top, 3], stack[top, 4]
                    while sign == 0 and crossed[ahead] < node:
                        ahead += 1
                    if start == stop or (sign == 0 and crossed[ahead] >= end[node]):
                        continue
                    right, rows = nodes[node, RIGHT], lists[start:stop]
                    if right < 0:
                        for row in rows:
                            found[row] += sign * value[node]
                    elif moved[nodes[node, COLUMN]]:
                        left = _left(nodes, words, donors, node, before if sign < 0 else after)
                        if sign == 0 and crossed[ahead] == node:
                            other, sign = right if left else node + 1, 1
                            top = _push(stack, top, other, start, stop, free, wide(-1))
                        top = _push(
                            stack, top, node + 1 if left else right, start, stop, free, sign
                        )
                    else:
                        column, full = codes[nodes[node, COLUMN]][first_row:], free + len(rows)
                        middle = free + _split(nodes, words, node, column, rows, lists[free:full])
                        top = _push(stack, top, right, middle, full, full, sign)
                        top = _push(stack, top, node + 1, free, middle, full, sign)


@helper
def _push(stack: Ints, top: int, node: int, start: int, stop: int, free: int, sign: int) -> int:
    stack[top, 0], stack[top, 1], stack[top, 2] = node, start, stop
    stack[top, 3], stack[top, 4] = free, sign
    return top + 1


@helper
def _left(nodes: Ints, words: Array | None, donors: Array, node: int, donor: int) -> bool:
    code = wide(donors[nodes[node, COLUMN], donor])
    return goes_left(code, wide(nodes[node, LOW]), wide(nodes[node, HIGH]), words)


@helper
def _split(
    nodes: Ints, words: Array | None, node: int, column: Array, rows: Array, into: Array
) -> int:
    """Put the rows that go left at the front of `into`, the rest at the back; count the former."""
    low, high = wide(nodes[node, LOW]), wide(nodes[node, HIGH])
    front, last = 0, len(rows) - 1
    for i in range(len(rows)):
        row = rows[i]
        # Both ends are written, so that there is no branch. The wrong one is overwritten later.
        into[np.uintp(front)] = row
        into[np.uintp(last - i + front)] = row
        front += goes_left(wide(column[row]), low, high, words)
    return front
