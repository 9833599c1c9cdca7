"""Kernels for symmetric trees whose splits may depend on several columns.

A tree sees a row as a pattern: one integer per element. A split's key is linear in the elements,
so for a row mixed from two others it is the sum of a part from each. What one side contributes to
the mixture, its signature, is the answers of the splits that it decides alone, then its part of
the key of each split that straddles the two sides. Many patterns share a signature.
"""

from typing import NamedTuple

import numpy as np

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.runtime.jit import helper, kernel

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Tables(NamedTuple):
    """The keys of all statistics. Those with the same leading bits lie between two `bounds`."""

    keys: Array
    bounds: Ints
    answers: Bools


class Tree(NamedTuple):
    """A symmetric tree, in which split d gives bit d of the leaf's position."""

    multipliers: Array
    """(splits, elements): a split's key is this row times the pattern, modulo 2^64."""
    places: Ints
    """(splits, 3): how far to shift a key, where its bounds start, and the offset of its answers.

    A split with shift 0 has no table: its key is its answer. A key not in a table answers no.
    """
    leaves: Floats


@kernel
def add_lookup(keys: Array, codes: Ints, table: Array) -> None:
    """Add each code's entry in `table` to its row's key."""
    for i in range(len(keys)):
        keys[i] += table[codes[i]]


@kernel
def add_rows(out: Floats, columns: Ints, table: Floats, index: Ints) -> None:
    """Add `table[index]` to the given columns of `out`."""
    for i in range(len(index)):
        for j in range(len(columns)):
            out[i, columns[j]] += table[index[i], j]


@kernel
def distinct(keys: Array, most: int) -> tuple[Ints, Ints]:
    """Number the distinct columns of `keys`, at most `most`, and give the first of each."""
    words, count = keys.shape
    bits = 2
    while 1 << bits < 3 * most:
        bits += 1
    slots = np.full(1 << bits, -1, np.int32)
    index, first, found = np.empty(count, np.int64), np.empty(most, np.int64), 0
    for i in range(count):
        mixed = np.uint64(0)
        for word in range(words):
            mixed = (mixed ^ keys[word, i]) * _SCRAMBLE
        slot = np.int64(mixed >> np.uint64(64 - bits))
        while slots[slot] >= 0:
            same, other = True, first[slots[slot]]
            for word in range(words):
                same &= keys[word, other] == keys[word, i]
            if same:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], first[found] = found, i
            found += 1
        index[i] = slots[slot]
    return index, first[:found]


@helper
def _add_answers(
    bits: Ints, keys: Array, other: np.uint64, split: int, tree: Tree, tables: Tables
) -> None:
    """Set the bit of `split` wherever it answers yes to the sum of a key and `other`."""
    shift, start, offset = tree.places[split, 0], tree.places[split, 1], tree.places[split, 2]
    known, bounds, answers = tables
    for i in range(len(keys)):
        key = keys[i] + other
        if shift == 0:
            bits[i] |= np.int64(key) << split
            continue
        bucket = start + np.int64(key >> np.uint64(shift))
        for row in range(bounds[bucket], bounds[bucket + 1]):
            bits[i] |= np.int64((known[row] == key) & answers[offset + row]) << split


@helper
def _add_terms(keys: Array, patterns: Ints, multipliers: Array, taken: Bools) -> None:
    for element in range(len(multipliers)):
        factor = multipliers[element]
        if taken[element] and factor != 0:
            for i in range(len(keys)):
                keys[i] += np.uint64(np.int64(patterns[element, i])) * factor


@kernel
def find_leaves(patterns: Ints, tree: Tree, tables: Tables) -> Ints:
    """Return the leaf that each column of `patterns` reaches."""
    elements, count = patterns.shape
    leaves = np.zeros(count, np.int64)
    for split in range(len(tree.places)):
        keys = np.zeros(count, np.uint64)
        _add_terms(keys, patterns, tree.multipliers[split], np.ones(elements, np.bool_))
        _add_answers(leaves, keys, np.uint64(0), split, tree, tables)
    return leaves


@kernel
def side(patterns: Ints, leaves: Ints, taken: Bools, tree: Tree) -> tuple[Ints, Array, Ints]:
    """Return each pattern's signature number, the signatures, and the straddling splits."""
    straddling, count, decided = np.empty(len(tree.places), np.int64), 0, 0
    for split in range(len(tree.places)):
        inside = outside = False
        for element in range(len(taken)):
            if tree.multipliers[split, element] != 0:
                inside |= taken[element]
                outside |= not taken[element]
        if inside and outside:
            straddling[count] = split
            count += 1
        elif inside:
            decided |= 1 << split
    signatures = np.zeros((count + 1, len(leaves)), np.uint64)
    for i in range(len(leaves)):
        signatures[0, i] = leaves[i] & decided
    for s in range(count):
        _add_terms(signatures[s + 1], patterns, tree.multipliers[straddling[s]], taken)
    index, first = distinct(signatures, len(leaves))
    kept = np.empty((count + 1, len(first)), np.uint64)
    for s in range(count + 1):
        for i in range(len(first)):
            kept[s, i] = signatures[s, first[i]]
    return index, kept, straddling[:count]


@helper
def _mix(
    leaves: Ints, own: Array, a: int, others: Array, straddling: Ints, tree: Tree, tables: Tables
) -> None:
    """Fill `leaves` with where signature `a` of `own` ends up with each of `others`."""
    for b in range(len(leaves)):
        leaves[b] = own[0, a] | others[0, b]
    for s in range(len(straddling)):
        _add_answers(leaves, others[s + 1], own[s + 1, a], straddling[s], tree, tables)


@kernel
def mixed_values(own: Array, others: Array, straddling: Ints, tree: Tree, tables: Tables) -> Floats:
    """Return the tree's value for every pair of signatures."""
    values = np.empty((own.shape[1], others.shape[1]))
    leaves = np.empty(others.shape[1], np.int64)
    for a in range(len(values)):
        _mix(leaves, own, a, others, straddling, tree, tables)
        for b in range(len(leaves)):
            values[a, b] = tree.leaves[leaves[b]]
    return values


@kernel
def add_changes(
    out: Floats, values: Floats, own: Ints, other: Ints, index: Ints, old: Floats
) -> None:
    """Add to each (variant, row) its mixture's value less the row's `old` one."""
    step = 1 if index.shape[1] > 1 else 0
    for variant in range(len(out)):
        for i in range(len(own)):
            out[variant, i] += values[own[i], other[index[variant, i * step]]] - old[i]


@kernel
def coalition_sums(
    rows: Ints,
    background: Ints,
    weights: Floats,
    owner: Ints,
    coefficients: Floats,
    tree: Tree,
    tables: Tables,
) -> Floats:
    """Return (patterns, results): each coalition's worth times its coefficients, added up.

    Bit p of a coalition is player p. `weights` has one row, or one for each result.
    """
    results, step = coefficients.shape[1], 1 if len(weights) > 1 else 0
    sums = np.zeros((results, rows.shape[1]))
    row_leaves, other_leaves = (
        find_leaves(rows, tree, tables),
        find_leaves(background, tree, tables),
    )
    taken, left = np.empty(len(owner), np.bool_), np.empty(len(owner), np.bool_)
    for coalition in range(len(coefficients)):
        if not coefficients[coalition].any():
            continue
        for element in range(len(owner)):
            taken[element] = coalition >> owner[element] & 1
            left[element] = not taken[element]
        own_index, own, straddling = side(rows, row_leaves, taken, tree)
        other_index, others, _ = side(background, other_leaves, left, tree)
        mass = np.zeros((len(weights), others.shape[1]))
        for w in range(len(weights)):
            for i in range(len(other_index)):
                mass[w, other_index[i]] += weights[w, i]
        worth = np.zeros((len(weights), own.shape[1]))
        leaves = np.empty(others.shape[1], np.int64)
        for a in range(own.shape[1]):
            _mix(leaves, own, a, others, straddling, tree, tables)
            for w in range(len(weights)):
                total = 0.0
                for b in range(len(leaves)):
                    total += mass[w, b] * tree.leaves[leaves[b]]
                worth[w, a] = total
        for r in range(results):
            for i in range(len(own_index)):
                sums[r, i] += coefficients[coalition, r] * worth[r * step, own_index[i]]
    return sums.T
