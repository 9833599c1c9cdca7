"""Predictions, and their changes when some columns are replaced. Only tests on those are redone.

A small tree keeps one bit per leaf: going right at a test rules out the leaves to its left, and the
row ends in the first leaf left (Lucchese et al., QuickScorer, SIGIR 2015). A large tree is walked.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.runtime.jit import helper, kernel
from shapaudit.runtime.threads import parallel_map, spans, thread_count
from shapaudit.trees.forest import COLUMN, HIGH, LOW, RIGHT, Forest, mark
from shapaudit.trees.simd import aligned, borrowed, lowest_bit, wide
from shapaudit.trees.walk import Walks, add_walks, make_walks, with_moved

_MASK_LEAVES = 256
_WORD = 16  # Leaves to a word. Short words put many rows in a vector.
_TASK_ROWS = 4096
_TASK_CELLS = 1 << 20
_PLACE, _TREE, _RULED_OUT = 3, 4, 5


class Scorer(NamedTuple):
    """A forest's trees, split into the small and the large."""

    tests: Ints
    """By small tree, each test with each word that it affects: COLUMN, LOW, HIGH, the word's
    place, the tree, and the word's leaves that going right rules out."""
    first_leaf: Ints
    """Where each tree's leaves start in `leaves`, and where the last tree's end."""
    leaves: Floats
    """Followed by a tree's worth of zeros."""
    large: Walks
    constant: float


def make_scorer(forest: Forest) -> Scorer:
    """Prepare `forest` for scoring."""
    right, roots = forest.nodes[:, RIGHT], forest.roots
    sizes = forest.end[roots] - roots
    before = np.append(0, np.cumsum(right < 0))  # The number of leaves before each node.
    tree = np.repeat(np.arange(len(roots)), sizes)
    splits = np.flatnonzero((right >= 0) & (sizes < 2 * _MASK_LEAVES)[tree])
    start = before[roots][tree[splits]]
    first, stop = before[splits] - start, before[right[splits]] - start
    words = (stop - 1) // _WORD - first // _WORD + 1
    each = np.repeat(np.arange(len(splits)), words)
    place = np.arange(len(each)) - (np.cumsum(words) - words - first // _WORD)[each]
    low, high = (np.clip(end[each] - _WORD * place, 0, _WORD) for end in (first, stop))
    splits = splits[each]
    fields = [
        forest.nodes.take(splits, axis=0)[:, :RIGHT],
        place,
        tree[splits],
        (1 << high) - (1 << low),
    ]
    tests = np.column_stack(fields)
    if len(tests):  # A symmetric tree repeats each test across a level.
        tests = _merge_repeats(tests)
    constant = forest.intercept + float(forest.value[roots[sizes == 1]].sum())
    large = make_walks(forest, roots[sizes >= 2 * _MASK_LEAVES])
    leaves = np.append(forest.value[right < 0], np.zeros(_MASK_LEAVES))
    return Scorer(tests, before[np.append(roots, -1)], leaves, large, constant)


def _merge_repeats(tests: Ints) -> Ints:
    """Sort tests by tree and word, and join those that ask the same there."""
    # A set is known by its first word, and a range by its top and whether it takes missing values.
    low, high = tests[:, LOW], tests[:, HIGH]
    question, _ = pd.factorize(tests[:, COLUMN] << 32 | np.where(high < 0, low, 2 * high + low))
    keys = (tests[:, _TREE] * (_MASK_LEAVES // _WORD) + tests[:, _PLACE]) * len(tests) + question
    order = np.argsort(keys)
    new = np.flatnonzero(np.diff(keys[order], prepend=-1))
    merged = tests.take(order[new], axis=0)
    merged[:, _RULED_OUT] = np.bitwise_or.reduceat(tests[:, _RULED_OUT][order], new)
    return merged


def predict(forest: Forest, scorer: Scorer, codes: Array) -> Floats:
    """Return the forest's prediction for coded rows."""
    nothing = np.zeros(len(codes), bool)
    own = _score(forest, scorer, codes, nothing, codes, np.zeros((0, 1), np.int64))
    return own[0] + scorer.constant


def change(
    forest: Forest, scorer: Scorer, codes: Array, moved: Bools, donors: Array, index: Ints
) -> Floats:
    """Return (variants, rows) changes when row i takes the `moved` columns of donor index[v, i]."""
    if not moved.any():
        return np.zeros((len(index), codes.shape[1]))
    touched = np.zeros(len(scorer.first_leaf), bool)
    touched[scorer.tests[moved[scorer.tests[:, COLUMN]], _TREE]] = True
    tests = scorer.tests.compress(touched[scorer.tests[:, _TREE]], axis=0)
    scorer = scorer._replace(tests=tests, large=with_moved(scorer.large, forest, moved))
    return _score(forest, scorer, codes, moved, donors, index)


def _score(
    forest: Forest, scorer: Scorer, codes: Array, moved: Bools, donors: Array, index: Ints
) -> Floats:
    (columns, rows), variants = codes.shape, len(index)
    index = np.broadcast_to(index, (variants, rows))
    given = donors[moved]
    # A task's codes are the rows' own, then each moved column in each variant. Variant 0 is the
    # row as it is, and variant v reads column c from line `line[v, c]`.
    line = np.tile(np.arange(columns), (variants + 1, 1))
    extra = np.arange(len(given) * variants).reshape(len(given), variants)
    line[1:, np.flatnonzero(moved)] = columns + extra.T
    out = np.empty((max(variants, 1), rows))

    def score(span: tuple[int, int]) -> None:
        block = slice(*span)
        count = span[1] - span[0]
        # An odd number of cache lines to a column keeps the columns from evicting each other.
        local = aligned((columns + extra.size, count + -count % 64 + 32), codes.dtype)
        local[:columns, :count] = codes[:, block]
        local[columns:, :count] = given.take(index[:, block], axis=1).reshape(-1, count)
        sums = np.zeros((variants + 1, count))
        if len(scorer.tests):
            gone = aligned((2, _MASK_LEAVES // _WORD, local.shape[1]), np.uint16)
            found = aligned((variants + 1, 5, local.shape[1]), np.uint16)
            _by_masks(scorer, forest.words, local, line, moved, gone, found, sums)
        if len(scorer.large.roots):
            trees, places = (scorer.large, forest.value, forest.sets), line * local.shape[1]
            add_walks(*trees, local.reshape(-1), places, int(moved.argmax()), sums)
        out[:, block] = sums[1:] - sums[0] if variants else sums

    size = min(_TASK_ROWS, max(256, _TASK_CELLS // (variants + 1)), -(-rows // thread_count()))
    parallel_map(score, spans(rows, size))
    return out


@kernel
def _by_masks(
    scorer: Scorer,
    words: Array,
    codes: Array,
    line: Ints,
    moved: Bools,
    gone: Array,
    found: Array,
    sums: Floats,
) -> None:
    """Add the small trees to `sums`.

    `gone` is room for the leaves ruled out by the tests on other columns, and by all tests. `found`
    is room for each variant's leaves in four trees, which are then added in one sweep.
    """
    scorer, words, codes, gone, found, sums = borrowed((scorer, words, codes, gone, found, sums))
    tests, rows, starts = scorer.tests, sums.shape[1], np.empty(4, np.int64)
    first = held = 0
    shared = found[0, 4][:rows]  # The first leaf left in words that no variant alters.
    while first < len(tests):
        tree, last, altered = tests[first, _TREE], first, 0
        while last < len(tests) and tests[last, _TREE] == tree:
            altered |= moved[tests[last, COLUMN]] << tests[last, _PLACE]
            last += 1
        starts[held] = scorer.first_leaf[tree]
        places = (scorer.first_leaf[tree + 1] - starts[held] + _WORD - 1) // _WORD
        for variant in range(-1, len(sums)):
            varied, t = wide(variant >= 0), first
            leaf = found[variant, held][:rows] if varied else shared
            _reset(leaf, shared, varied, wide(_MASK_LEAVES - 1))
            for place in range(places):
                word, alters = gone[varied, place][:rows], altered >> place & 1
                if alters or not varied:
                    _reset(word, gone[0, place], varied, wide(0))
                while t < last and tests[t, _PLACE] == place:
                    if moved[tests[t, COLUMN]] == varied:
                        column = codes[line[max(variant, 0), tests[t, COLUMN]]][:rows]
                        test = (tests[t, LOW], tests[t, HIGH], words, varied < 0)
                        mark(word, column, *test, tests[t, _RULED_OUT])
                    t += 1
                if alters == varied:
                    _keep_first(word, np.uint16(place * _WORD), leaf)
        first, held = last, held + 1
        if held == 4 or first == len(tests):
            for idle in range(held, 4):
                starts[idle] = len(scorer.leaves) - _MASK_LEAVES
            for variant in range(len(sums)):
                _add_leaves(scorer.leaves, starts, found[variant], sums[variant])
            held = 0


@helper
def _reset(target: Array, source: Array, copy: int, blank: int) -> None:
    for i in range(len(target) if copy else 0):
        target[i] = source[i]
    for i in range(0 if copy else len(target)):
        target[i] = blank


@helper
def _keep_first(word: Array, base: np.uint16, leaf: Array) -> None:
    for i in range(len(leaf)):
        bit = lowest_bit(np.uint16(~word[i]))  # The word's length if no leaf is left in it.
        leaf[i] = min(leaf[i], np.uint16((base + bit) | (bit & _WORD) << 10))


@helper
def _add_leaves(leaves: Floats, starts: Ints, found: Array, out: Floats) -> None:
    a, b, c, d = leaves[starts[0] :], leaves[starts[1] :], leaves[starts[2] :], leaves[starts[3] :]
    for i in range(len(out)):
        out[i] += (a[found[0, i]] + b[found[1, i]]) + (c[found[2, i]] + d[found[3, i]])
