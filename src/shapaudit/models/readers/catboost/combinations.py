"""The part for CatBoost trees with a split that depends on several columns at once.

No path through such a tree is a list of one-column tests, so each tree's coalitions are
enumerated. CatBoost adds at most one column per split, so there are no more coalitions than
leaves. Rows enter only as the distinct patterns that the tree can tell apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.players import Players
from shapaudit.errors import ModelError
from shapaudit.models.parts import Attribution, Part
from shapaudit.models.readers.catboost import kernels
from shapaudit.models.readers.catboost.splits import (
    Combination,
    Test,
    level_keys,
    multipliers,
    positions,
)
from shapaudit.runtime.threads import parallel_map, parallel_stream
from shapaudit.trees.rules import Rule

_MOST_COLUMNS = 16
_MOST_PAIRS = 1 << 22


@dataclass(frozen=True, eq=False)
class _Column:
    codes: Ints
    """For each row, a position in the arrays below."""
    tested: Ints
    """The code by which a `Test` answers."""
    hashes: Ints | None = None


@dataclass(frozen=True, eq=False)
class _Tree:
    elements: tuple[Test | int, ...]
    columns: Ints
    """The column of each element."""
    arrays: kernels.Tree

    def patterns(self, rows: dict[int, _Column]) -> tuple[Ints, Ints]:
        """Return each row's pattern number, and the patterns as (elements, patterns)."""
        values = [
            e.answers[rows[e.column].tested] if isinstance(e, Test) else rows[e].hashes
            for e in self.elements
        ]
        count = len(rows[self.columns[0]].codes)
        words, stride = [np.zeros(count, np.uint64)], 1
        for column in dict.fromkeys(self.columns.tolist()):
            if column in self.elements:
                classes = np.arange(len(rows[column].tested))
            else:
                answers = [values[e] for e in np.flatnonzero(self.columns == column)]
                classes = pd.factorize((1 << np.arange(len(answers))) @ np.array(answers))[0]
            size = int(classes.max()) + 1
            if stride * size >= 2**63:
                words.append(np.zeros(count, np.uint64))
                stride = 1
            kernels.add_lookup(words[-1], rows[column].codes, (classes * stride).astype(np.uint64))
            stride *= size
        if len(words) == 1:
            index, first = kernels.distinct(words[0][None], min(stride, count))
        else:
            index, first = kernels.distinct(np.array(words), count)
        pairs = zip(values, self.columns, strict=True)
        return index, np.array([v[rows[c].codes[first]] for v, c in pairs], np.int32)  # type: ignore[index]


@dataclass(frozen=True, eq=False)
class _Summary:
    players: Players
    trees: list[tuple[Ints, Floats]]
    """For each tree, its patterns and their (weightings, patterns) total weights."""

    def __add__(self, other: "_Summary") -> "_Summary":
        merged = []
        for mine, theirs in zip(self.trees, other.trees, strict=True):
            patterns, weights = np.hstack([mine[0], theirs[0]]), np.hstack([mine[1], theirs[1]])
            index, first = kernels.distinct(patterns.astype(np.uint64), patterns.shape[1])
            merged.append((patterns.take(first, axis=1), _totals(index, weights)))
        return _Summary(self.players, merged)


def _totals(index: Ints, weights: Sequence[Floats] | Floats) -> Floats:
    return np.array([np.bincount(index, row) for row in weights])


class CombinationPart(Part):
    """A sum of symmetric trees. Its inputs are float32 numbers and the hashes of levels.

    Missing numbers must already be replaced by minus or plus infinity.
    """

    def __init__(
        self,
        trees: Sequence[tuple[Sequence[Test | Combination], Floats]],
        borders: dict[int, Floats],
        known: dict[int, Array],
    ) -> None:
        self.borders, self.known = borders, known
        found = (s for splits, _ in trees for s in splits if isinstance(s, Combination))
        self.tables, places = _tabulate(list(dict.fromkeys(found)))
        self.trees = [_compile(splits, leaves, places) for splits, leaves in trees]
        self.used = np.unique(np.concatenate([tree.columns for tree in self.trees])).tolist()

    def encode(self, inputs: Sequence[Floats]) -> dict[int, _Column]:
        return {column: self._encode(column, inputs[column]) for column in self.used}

    def _encode(self, column: int, values: Floats) -> _Column:
        if column in self.borders:
            codes = np.searchsorted(self.borders[column], values)
            return _Column(codes.astype(np.uint32), np.arange(len(self.borders[column]) + 1))
        codes, hashes = pd.factorize(values.astype(np.int32))
        tested = positions(self.known[column], level_keys(hashes))
        return _Column(codes.astype(np.uint32), tested, hashes)

    def _count(self, rows: dict[int, _Column]) -> int:
        return len(rows[self.used[0]].codes)

    def predict(self, rows: dict[int, _Column]) -> Floats:
        def values(tree: _Tree) -> Floats:
            index, patterns = tree.patterns(rows)
            return tree.arrays.leaves[kernels.find_leaves(patterns, tree.arrays, self.tables)][
                index
            ]

        return sum(parallel_stream(values, self.trees), np.zeros(self._count(rows)))

    def change(
        self, rows: dict[int, _Column], moved: Ints, donors: dict[int, _Column], index: Ints
    ) -> Floats:
        out = np.zeros((len(index), self._count(rows)))
        if index.shape[1] not in (1, out.shape[1]):
            raise ValueError("The index needs one donor per row, or one for all rows.")
        index = np.ascontiguousarray(np.arange(self._count(donors))[index])  # Checks its range.

        def sides(tree: _Tree) -> tuple:
            given, arrays = np.isin(tree.columns, moved), tree.arrays
            row_index, patterns = tree.patterns(rows)
            leaves = kernels.find_leaves(patterns, arrays, self.tables)
            own_index, own, straddling = kernels.side(patterns, leaves, ~given, arrays)
            old, donor_index = arrays.leaves[leaves][row_index], row_index
            if donors is not rows:
                donor_index, patterns = tree.patterns(donors)
                leaves = kernels.find_leaves(patterns, arrays, self.tables)
            other_index, others, _ = kernels.side(patterns, leaves, given, arrays)
            return (
                arrays,
                own,
                own_index[row_index],
                others,
                other_index[donor_index],
                straddling,
                old,
            )

        touched = [tree for tree in self.trees if np.isin(tree.columns, moved).any()]
        for arrays, own, a, others, b, straddling, old in parallel_stream(sides, touched):
            if own.shape[1] * others.shape[1] <= min(out.size, _MOST_PAIRS):
                values = kernels.mixed_values(own, others, straddling, arrays, self.tables)
                kernels.add_changes(out, values, a, b, index, old)
                continue
            # Most pairs never occur. A sum of two signatures is one to which nothing is added.
            nothing = np.zeros((len(own), 1), np.uint64)
            for variant, chosen in zip(out, index, strict=True):
                both = own.take(a, axis=1) + others.take(b[chosen], axis=1)
                variant += (
                    kernels.mixed_values(nothing, both, straddling, arrays, self.tables)[0] - old
                )
        return out

    def summarise(self, rows: dict[int, _Column], weights: Floats, players: Players) -> _Summary:
        weightings = np.ascontiguousarray(weights.T, np.float64)

        def reduce(tree: _Tree) -> tuple[Ints, Floats]:
            index, patterns = tree.patterns(rows)
            if weights.ndim == 1:
                return patterns, _totals(index, [weightings])
            own = np.unique(players.owner[tree.columns])
            return patterns, _totals(index, [weightings[player] for player in own])

        return _Summary(players, parallel_map(reduce, self.trees))

    def attribute(
        self, rows: dict[int, _Column], summary: _Summary, rule: Rule, seed: int
    ) -> Attribution:
        count = len(summary.players)

        def share_out(position: int) -> tuple[Ints, Floats, Ints] | None:
            tree, (background, weights) = self.trees[position], summary.trees[position]
            players, owner = np.unique(summary.players.owner[tree.columns], return_inverse=True)
            if len(players) < rule.order:
                return None
            if rule.order == 2:
                if len(weights) > 1:
                    raise ValueError("Pairs of players cannot have a weighting for each player.")
                a, b = (players[member] for member in np.triu_indices(len(players), 1))
            index, patterns = tree.patterns(rows)
            coefficients = _coefficients(rule, len(players))
            table = kernels.coalition_sums(
                patterns, background, weights, owner, coefficients, tree.arrays, self.tables
            )
            columns = players if rule.order == 1 else a * (2 * count - a - 3) // 2 + b - 1
            return columns, np.ascontiguousarray(table), index

        out = np.zeros((self._count(rows), rule.width(count)))
        for found in parallel_stream(share_out, range(len(self.trees)), "CatBoost combinations"):
            if found is not None:
                kernels.add_rows(out, *found)
        return Attribution(out)


@cache
def _coefficients(rule: Rule, players: int) -> Floats:
    """Return (coalitions, results): how much each coalition's worth adds to each player or pair."""
    present = (np.arange(1 << players)[:, None] >> np.arange(players)) & 1
    members = present
    if rule.order == 2:
        a, b = np.triu_indices(players, 1)
        members = present[:, a] + present[:, b]
    others = present.sum(axis=1, keepdims=True) - members
    chance = rule.weights(players)[others, players - rule.order - others]
    return np.ascontiguousarray(chance * (-1.0) ** (rule.order - members))


def _tabulate(splits: list[Combination]) -> tuple[kernels.Tables, dict[Combination, tuple]]:
    """Lay the splits' keys and answers end to end, and say where each split finds its own."""
    keys, bounds, answers, places, tables = [], [], [], {}, {}
    key_count = bound_count = answer_count = 0
    for split in splits:
        if id(split.keys) not in tables:
            shift = 63 - len(split.keys).bit_length()
            buckets = (split.keys >> np.uint64(shift)).astype(np.int64)
            tables[id(split.keys)] = shift, bound_count, key_count
            keys.append(split.keys)
            bounds.append(key_count + np.searchsorted(buckets, np.arange(2 ** (64 - shift) + 1)))
            key_count, bound_count = key_count + len(keys[-1]), bound_count + len(bounds[-1])
        shift, start, first_key = tables[id(split.keys)]
        places[split] = shift, start, answer_count - first_key
        # The leaves are reordered to match, so that a key not in the table can answer no.
        answers.append(split.answers[:-1] != split.answers[-1])
        answer_count += len(split.keys)
    return kernels.Tables(*map(np.concatenate, (keys, bounds, answers))), places


def _compile(
    splits: Sequence[Test | Combination], leaves: Floats, places: dict[Combination, tuple]
) -> _Tree:
    def members(split: Test | Combination) -> tuple[Test | int, ...]:
        return (split,) if isinstance(split, Test) else split.elements

    elements = tuple(dict.fromkeys(element for split in splits for element in members(split)))
    columns = np.array([e.column if isinstance(e, Test) else e for e in elements])
    if len(set(columns.tolist())) > _MOST_COLUMNS or len(elements) > 62:
        raise ModelError(
            "A tree of this CatBoost model combines more columns than CatBoost allows."
        )
    factors = np.zeros((len(splits), len(elements)), np.uint64)
    where, flipped = np.zeros((len(splits), 3), np.int64), 0
    for depth, split in enumerate(splits):
        chosen = [elements.index(element) for element in members(split)]
        if isinstance(split, Test):
            factors[depth, chosen] = 1
        else:
            np.add.at(factors[depth], chosen, multipliers(len(chosen)))
            where[depth] = places[split]
            flipped |= int(split.answers[-1]) << depth
    return _Tree(
        elements, columns, kernels.Tree(factors, where, leaves[np.arange(len(leaves)) ^ flipped])
    )
