"""An ensemble checked and rewritten for the kernels, and the coding of columns against it.

Each column is coded once against the ensemble's own cut points, so that every split, whatever it
began as, is a yes/no test on a small unsigned integer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats, Ints, frozen, narrow
from shapaudit.errors import ModelError
from shapaudit.limits import check_limit
from shapaudit.runtime.jit import helper, kernel
from shapaudit.runtime.threads import parallel_columns
from shapaudit.trees.ensemble import Ensemble
from shapaudit.trees.search import code_by_rank
from shapaudit.trees.simd import wide

# The fields of a row of `Forest.nodes`. A numeric test passes codes from LOW to HIGH. A set test
# has its first word in LOW and minus its number of words in HIGH.
COLUMN, LOW, HIGH, RIGHT = range(4)


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in preorder: a left child follows its parent, and a subtree is a run of nodes.

    Kernels rely on what `build_forest` has checked, and check nothing themselves.
    """

    nodes: Ints
    """Shape (nodes, 4). At a leaf, COLUMN is one past the last column."""
    end: Ints
    """One past the last node of each node's subtree."""
    value: Floats
    roots: Ints
    words: Array
    depth: int
    intercept: float
    columns: Ints
    """The ensemble's columns that some split uses. Codes have one row for each."""
    cuts: tuple[Floats | int, ...]
    """Per column, its sorted thresholds or, if categorical, the first code that no set holds."""

    @property
    def sets(self) -> Array | None:
        """`words`, or None if no test is on a set. Kernels are quicker without that branch."""
        return self.words if len(self.words) > 1 else None

    def encode(self, columns: Sequence[Floats] | Array, rows: int) -> Array:
        """Return codes of shape (used columns, rows)."""
        largest = max((c if isinstance(c, int) else len(c) for c in self.cuts), default=0) + 1
        codes = np.empty((len(self.cuts), rows), np.uint16 if largest < 2**16 else np.uint32)

        def fill(j: int) -> None:
            values = np.ascontiguousarray(columns[int(self.columns[j])], np.float64)
            if values.shape != (rows,):
                raise ModelError("The model's input columns differ in length.")
            cuts = self.cuts[j]
            if isinstance(cuts, int):
                known = np.where((values > -1) & (values < cuts), values, cuts)
                codes[j] = known + np.isnan(values)
            else:
                code_by_rank(frozen(values), frozen(cuts), codes[j])

        parallel_columns(fill, range(len(self.cuts)), rows)
        return codes


def build_forest(trees: Ensemble) -> Forest:
    """Check the structure of `trees` and rewrite them for the kernels."""
    count = len(trees.left)
    check_limit("tree nodes", count, "The model", "Fit fewer or smaller trees.")
    per_node = (trees.right, trees.column, trees.threshold, trees.missing_left, trees.value)
    sets = np.full(count, -1) if trees.category_set is None else trees.category_set
    _require(all(np.shape(a) == (count,) for a in (*per_node, sets)), "node arrays differ in size")
    links = (np.array(a, np.int64) for a in (trees.roots, trees.left, trees.right))
    order, right, end, roots, depth = _preorder(*links)
    _require(depth >= 0, "a node has two parents, or a child that does not exist")

    splits = np.flatnonzero(right >= 0)
    source = order[splits]
    column = np.asarray(trees.column)[source].astype(np.int64)
    _require(((column >= 0) & (column < trees.n_columns)).all(), "a split names no column")
    column, columns = pd.factorize(column, sort=True)
    value = np.where(right >= 0, 0.0, np.asarray(trees.value, np.float64)[order])
    _require(np.isfinite(value).all() and np.isfinite(trees.intercept), "a leaf is not finite")

    nodes = np.zeros((len(order), 4), np.int32)
    nodes[:, COLUMN], nodes[:, RIGHT] = len(columns), right
    nodes[splits, COLUMN] = column
    missing_left = np.asarray(trees.missing_left, bool)[source]
    sets = np.asarray(sets, np.int64)[source]
    by_set, by_cut = sets >= 0, sets < 0

    threshold = np.asarray(trees.threshold, np.float64)[source[by_cut]]
    rank, cuts = _rank_thresholds(column[by_cut], threshold, len(columns))
    nodes[splits[by_cut], LOW] = ~missing_left[by_cut]  # Missing values have code 0.
    nodes[splits[by_cut], HIGH] = rank + 1

    words, coding = np.zeros(1, np.uint32), list[Floats | int](cuts)
    if by_set.any():
        words, first, size = _pack_sets(trees, sets[by_set], column[by_set], missing_left[by_set])
        nodes[splits[by_set], LOW], nodes[splits[by_set], HIGH] = first, -size[column[by_set]]
        for j in np.flatnonzero(size):
            _require(len(cuts[j]) == 0, "a column is split both as a number and as a category")
            coding[j] = 32 * int(size[j] - 1)
    intercept = float(trees.intercept)
    return Forest(nodes, end, value, roots, words, depth, intercept, columns, tuple(coding))


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ModelError(f"The model is malformed: {fault}. Save it again from its library.")


def _rank_thresholds(column: Ints, threshold: Floats, columns: int) -> tuple[Ints, list[Floats]]:
    _require(not np.isnan(threshold).any(), "a threshold is not a number")
    order = np.argsort(threshold)
    order = order[np.argsort(narrow(column[order]), kind="stable")]
    column, threshold = column[order], threshold[order]
    new = np.ones(len(order), bool)
    new[1:] = (column[1:] != column[:-1]) | (threshold[1:] != threshold[:-1])
    starts = np.searchsorted(column[new], np.arange(columns + 1))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.cumsum(new) - 1 - starts[column]
    return rank, np.split(threshold[new], starts[1:-1])[:columns]


def _pack_sets(
    trees: Ensemble, sets: Ints, column: Ints, missing_left: Array
) -> tuple[Array, Ints, Ints]:
    """Pad each set to its column's size, plus a word for other codes (bit 0) and missing (bit 1).

    Returns the words, each split's first word, and each column's number of words.
    """
    starts = np.asarray(trees.set_starts, np.int64)
    lengths = np.diff(starts)
    inside = (lengths >= 0).all() and ((starts >= 0) & (starts <= len(trees.set_words))).all()
    _require(inside and sets.max() < len(lengths), "a category set does not exist")
    size = np.zeros(column.max() + 1, np.int64)
    np.maximum.at(size, column, lengths[sets] + 1)
    identity = (sets * len(size) + column) * 2 + missing_left
    _, pick, shared = np.unique(identity, return_index=True, return_inverse=True)
    sets, sizes = sets[pick], size[column[pick]]
    check_limit("tree nodes", int(sizes.sum()) // 4, "With its sets, the model", "Merge levels.")
    first = np.cumsum(sizes) - sizes
    words = np.zeros(sizes.sum(), np.uint32)
    owner = np.repeat(np.arange(len(sets)), lengths[sets])
    within = np.arange(len(owner)) - np.searchsorted(owner, owner)
    words[first[owner] + within] = np.asarray(trees.set_words)[starts[sets][owner] + within]
    words[first + sizes - 1] = 2 * missing_left[pick]
    return words, first[shared], size


@kernel
def _preorder(roots: Ints, left: Ints, right: Ints) -> tuple[Ints, Ints, Ints, Ints, int]:
    """Return the nodes in preorder, their right children, subtree ends, roots, and the depth.

    The depth is -1 if the links do not form separate trees.
    """
    count = len(left)
    order, child, end = np.empty(count, np.int64), np.empty(count, np.int64), np.empty_like(left)
    seen, new_roots = np.zeros_like(left), np.empty_like(roots)
    waiting, waiting_depth = np.empty_like(left), np.empty_like(left)
    placed, deepest = 0, 0
    for tree in range(len(roots)):
        new_roots[tree] = placed
        node, depth, top = roots[tree], 0, 0
        while True:
            if node < 0 or node >= count or seen[node]:
                return order[:0], child[:0], end[:0], new_roots, -1
            seen[node], order[placed], child[placed] = 1, node, -1
            placed += 1
            if left[node] != -1:
                depth += 1
                waiting[top], waiting_depth[top] = placed - 1, depth
                deepest = max(deepest, depth)
                node, top = left[node], top + 1
            elif top:
                top -= 1
                child[waiting[top]] = placed
                node, depth = right[order[waiting[top]]], waiting_depth[top]
            else:
                break
    for node in range(placed - 1, -1, -1):
        end[node] = node + 1 if child[node] < 0 else end[child[node]]
    return order[:placed], child[:placed], end[:placed], new_roots, deepest


@helper
def goes_left(code: int, low: int, high: int, words: Array | None) -> bool:
    """Apply one test to one code. Without `words`, the branch for sets is not even compiled."""
    if words is None:
        return bool(np.uint64(code - low) <= np.uint64(high - low))
    if high >= 0:
        return (code >= low) & (code <= high)
    return (words[np.uintp(low + (code >> 5))] >> (code & 31)) & 1 == 1


@helper
def mark(
    keys: Array, codes: Array, low: int, high: int, words: Array, left: bool, bits: int
) -> None:
    """Turn `bits` on in the key of each row that goes left or, if not `left`, right."""
    on, off = keys.dtype.type(bits * left), keys.dtype.type(bits * (not left))
    if high >= 0:
        first, last = codes.dtype.type(low), codes.dtype.type(high)
        for i in range(len(codes)):
            keys[i] |= on if (codes[i] >= first) & (codes[i] <= last) else off
    elif high == -2:  # The whole set fits in a register, so this loop is vectorised too.
        members = np.int64(words[low]) | np.int64(words[low + 1]) << 32
        for i in range(len(codes)):
            keys[i] |= on if (members >> codes[i]) & 1 else off
    else:
        for i in range(len(codes)):
            keys[i] |= off ^ (on ^ off) * goes_left(wide(codes[i]), low, high, words)
