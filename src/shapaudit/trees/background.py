"""A background as the trees see it: coded rows, or the tallies of their keys."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.runtime.threads import parallel_map, spans
from shapaudit.trees.forest import Forest
from shapaudit.trees.passes import Tally, count_long, count_short
from shapaudit.trees.plan import KEY_BITS, Cut, Plan, make_plan

_SHORT_BITS = 12
_SUBTREE_BITS = 8
_FEWEST_ROWS_TALLIED = 1 << 16
_ROWS_WHEN_TALLIED = 1 << 20  # Keys are then fixed before the number of rows is known.
_KEPT_NODES = 1 << 16


class Piece(NamedTuple):
    """The groups of a run of nodes that have short keys, or those that have long ones."""

    first: int
    stop: int
    cut: Cut

    @property
    def short(self) -> bool:
        return self.cut.above == 0


@dataclass(frozen=True, eq=False)
class TreeBackground:
    """Background rows for one forest. Adding large ones keeps their tallies and drops the rows."""

    forest: Forest
    owner: Ints
    """The player of each coded column."""
    players: int
    codes: Array | None
    weights: Floats | None
    """Shape (1, rows), or (players, rows) if each player has its own."""
    tallies: dict[Piece, tuple[Plan, Tally]] = field(default_factory=dict)

    def pieces(self, rows: int) -> list[Piece]:
        """Cut the forest into tasks, with keys as long as `rows` explained rows can pay for."""
        if self.codes is None:
            return list(self.tallies)
        held, nodes = self.codes.shape[1], len(self.forest.end)
        return self._cut(rows + held, max(64, min(4096, (1 << 23) // held, nodes // 8)))

    def _cut(self, rows: int, long_nodes: int) -> list[Piece]:
        # A short key's table has every key, and in deep trees most never occur. It pays up to
        # about twice the root of the rows.
        bits = int(np.clip(rows.bit_length() // 2 + 1, 4, _SHORT_BITS))
        nodes = len(self.forest.end)
        short = Cut(0, bits, min(bits, _SUBTREE_BITS), bits)
        pieces = [Piece(*span, short) for span in spans(nodes, 1024)]
        longest = min(self.forest.depth, self.players, KEY_BITS)
        if longest > bits:
            merged = int(np.clip(rows.bit_length(), 8, 14))
            long = Cut(bits + 1, max(longest, merged), merged, merged)
            pieces += [Piece(*span, long) for span in spans(nodes, long_nodes)]
        return pieces

    def tally(self, piece: Piece) -> tuple[Plan, Tally]:
        """Return the groups of `piece` and the background keys that occur in each."""
        if piece in self.tallies:
            return self.tallies[piece]
        assert self.codes is not None and self.weights is not None
        plan = make_plan(self.forest, piece.first, piece.stop, self.owner, piece.cut)
        count = _tally_short if piece.short else _tally_long
        found = plan, count(plan, self.codes, self.forest.words, self.weights)
        if len(self.forest.end) <= _KEPT_NODES and len(found[1].keys) <= 256 * len(plan.bits) * 4:
            self.tallies[piece] = found  # Later calls against this background skip its rows.
        return found

    @property
    def has_overlong_paths(self) -> bool:
        """Whether a path may hold more players than a key has bits."""
        return min(self.forest.depth, self.players) > KEY_BITS

    def __add__(self, other: "TreeBackground") -> "TreeBackground":
        if self.codes is not None and other.codes is not None:
            assert self.weights is not None and other.weights is not None
            rows = self.codes.shape[1] + other.codes.shape[1]
            # A large forest's tallies would take more room than the rows do.
            if self.has_overlong_paths or rows < max(
                _FEWEST_ROWS_TALLIED, 4 * len(self.forest.end)
            ):
                codes = np.hstack([self.codes, other.codes])
                weights = np.hstack([self.weights, other.weights])
                return replace(self, codes=codes, weights=weights, tallies={})

        def merge(piece: Piece) -> tuple[Plan, Tally]:
            plan, mine = self.tally(piece)
            return plan, _merged(mine, other.tally(piece)[1])

        pieces = self._cut(_ROWS_WHEN_TALLIED, 256)
        tallies = dict(zip(pieces, parallel_map(merge, pieces), strict=True))
        return replace(self, codes=None, weights=None, tallies=tallies)


def _tally_short(plan: Plan, codes: Array, words: Array, weights: Floats) -> Tally:
    offsets = np.append(0, np.cumsum(1 << plan.bits))
    mass = count_short(plan, codes, words, weights, offsets)
    if len(weights) == 1:
        mass = (mass[:, 0] + mass[:, 1] + mass[:, 2] + mass[:, 3])[:, None]
    found = np.flatnonzero(mass if len(weights) == 1 else mass.any(axis=1))
    starts = np.searchsorted(found, offsets)
    return Tally(starts, found - np.repeat(offsets[:-1], np.diff(starts)), mass[found])


def _tally_long(plan: Plan, codes: Array, words: Array, weights: Floats) -> Tally:
    room = int(np.minimum(2.0**plan.bits, codes.shape[1]).sum()) + 1
    seats = 1 if len(weights) == 1 else plan.members.shape[1]
    starts = np.zeros(len(plan.bits) + 1, np.int64)
    tally = Tally(starts, np.zeros(room, np.int64), np.zeros((room, seats)))
    count_long(plan, codes, words, weights, tally)
    return Tally(starts, tally.keys[: starts[-1]].copy(), tally.mass[: starts[-1]].copy())


def _merged(first: Tally, second: Tally) -> Tally:
    groups = np.arange(len(first.starts))
    group = np.concatenate([np.repeat(groups[:-1], np.diff(t.starts)) for t in (first, second)])
    if len(group) == 0:
        return first
    keys = np.concatenate([first.keys, second.keys])
    order = np.lexsort((keys, group))
    group, keys = group[order], keys[order]
    new = np.flatnonzero(np.append(True, (group[1:] != group[:-1]) | (keys[1:] != keys[:-1])))
    mass = np.add.reduceat(np.concatenate([first.mass, second.mass])[order], new)
    return Tally(np.searchsorted(group[new], groups), keys[new], mass)
