"""One group's table: from a row's key to what the group's leaves give each player or pair.

For one leaf, a row matters only through the set of players whose tests it fails. Let the explained
row fail on S (size b) and a background row on A (size a). If the two overlap, no mixture of them
reaches the leaf. Otherwise a mixture reaches it when A is present and S absent, so with a rule's
weights w, each player in A gains w[a - 1, b] of the leaf and each in S loses w[a, b - 1].

Two methods sum this over the background, and each leaf takes the cheaper: listing the compatible
background keys of each explained key, or a subset-sum transform over all sets of its players.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.runtime.jit import helper
from shapaudit.trees.plan import KEY_BITS, Plan
from shapaudit.trees.rules import Rule
from shapaudit.trees.simd import (
    LANES,
    add,
    bit_count,
    load,
    lowest_bit,
    only,
    spread,
    store,
    times,
    total,
    wide,
)

_TRANSFORM_PLAYERS = 2 * LANES  # Gauss quadrature on eight points is exact up to this many.


class Weights(NamedTuple):
    """A rule as the kernels use it."""

    order: int
    direct: Floats
    """w[p, q] at [p + 2, q + 2], so that indices of -1 and -2 read zero."""
    lift: Floats
    drop: Floats
    """Factors of w: `lift[a] @ drop[i, j, b]` is w[a - i, b - j] wherever that is defined."""


@cache
def weights_of(rule: Rule) -> Weights:
    """Tabulate `rule`."""
    shifts, sizes = (3, 3), _TRANSFORM_PLAYERS + 1
    i, j, size, lane = np.indices((*shifts, sizes, LANES))
    if rule.joins == "any":  # w[p, q] is the integral of t^p (1 - t)^q from 0 to 1.
        points, mass = np.polynomial.legendre.leggauss(LANES)
        t = (points + 1) / 2
        lift, drop = t**size, mass / 2 * t**-i * (1 - t) ** (size - j)
    elif rule.joins == "first":
        lift, drop = size == lane, lane == i
    else:
        lift, drop = lane == 0, size == j
    direct = np.pad(rule.weights(KEY_BITS), (2, 0))
    return Weights(rule.order, direct, lift[0, 0].astype(float), drop.astype(float))


@helper
def solve_group(
    plan: Plan,
    group: int,
    keys: Ints,
    seen: Ints,
    mass: Floats,
    weights: Weights,
    place: Ints,
    table: Floats,
) -> None:
    """Add the group's contributions to `table`, which has one row for each of `keys`.

    The background's keys are `seen`, and `mass` has one column, or one per seat. The value for the
    players in seats s and t goes to column `place[s, t]`; that for one player, to `place[s, s]`.
    """
    seats, slot_of = np.empty(KEY_BITS, np.int64), np.empty(KEY_BITS, np.int64)
    fails, other = np.empty(len(keys), np.int64), np.empty(len(seen), np.int64)
    for leaf in range(plan.first_leaf[group], plan.first_leaf[group + 1]):
        off, on = plan.needs[leaf, 0], plan.needs[leaf, 1]
        players = 0
        for bit in range(plan.bits[group]):
            if (off | on) >> bit & 1:
                slot, seats[players] = 0, plan.seat[group, bit]
                while seats[slot] != seats[players]:
                    slot += 1
                slot_of[bit] = slot
                players += slot == players
        if players < weights.order or plan.value[leaf] == 0:
            continue
        _failures(keys, off, on, slot_of, fails)
        _failures(seen, off, on, slot_of, other)
        repeats = 1 if mass.shape[1] == 1 else players
        listing = len(keys) * (players + 8 + len(seen) * 0.75**players) * 4
        job = (plan.value[leaf], seats[:players], fails, other, mass, weights, place, table)
        if players <= _TRANSFORM_PLAYERS and repeats * (players + 16) << players < 2 * listing:
            _by_transform(*job)
        else:
            _by_listing(*job)


@helper
def _failures(keys: Ints, off: int, on: int, slot_of: Ints, fails: Ints) -> None:
    """Turn keys into sets of failed players, numbered as on this leaf's path."""
    # The leading bits that must be off and already have their player's number are copied whole.
    ready = 0
    while (off & ~on) >> ready & 1 and slot_of[ready] == ready:
        ready += 1
    whole = ~(-1 << ready)
    for u in range(len(keys)):
        fails[u] = keys[u] & whole
    rest = (off | on) & ~whole
    while rest:
        bit = lowest_bit(rest)
        rest &= rest - 1
        slot = slot_of[bit]
        for u in range(len(keys)):
            fails[u] |= (((keys[u] & off) | (~keys[u] & on)) >> bit & 1) << slot


@helper
def _by_listing(
    value: float,
    seats: Ints,
    fails: Ints,
    other: Ints,
    mass: Floats,
    weights: Weights,
    place: Ints,
    table: Floats,
) -> None:
    players, count = len(seats), len(other)
    width, words = -(-players // LANES) * LANES, (count + 63) >> 6
    # Row s of `passes` is a bit set of the background keys that do not fail player s.
    passes, share = np.zeros((players + 1, words), np.int64), np.zeros((count, width))
    for v in range(count):
        for s in range(players + 1):
            passes[s, v >> 6] |= (~other[v] >> s & 1) << (v & 63)
        for s in range(players):
            share[v, s] = value * mass[v, seats[s] if mass.shape[1] > 1 else 0]
    common, listed, sums = np.empty(words, np.int64), np.empty(count, np.int64), np.empty(width)
    for u in range(len(fails)):
        failed = rest = fails[u]
        for w in range(words):
            common[w] = passes[players, w]
        while rest:
            s = lowest_bit(rest)
            rest &= rest - 1
            for w in range(words):
                common[w] &= passes[s, w]
        found = 0
        for w in range(words):
            rest = common[w]
            while rest:
                listed[found] = w << 6 | lowest_bit(rest)
                rest &= rest - 1
                found += 1
        if found == 0:
            continue
        # A pair's value is one member's value with the other member's sign and weight shift.
        for partner in range(players - 1 if weights.order == 2 else 1):
            absent = failed >> partner & 1 if weights.order == 2 else 0
            present = 1 - absent if weights.order == 2 else 0
            b = bit_count(failed) - absent + 2
            for lane in range(0, width, LANES):
                gain = loss = spread(0.0)
                for k in range(found):
                    key = other[np.uintp(listed[k])]
                    if present and not key >> partner & 1:
                        continue
                    a = np.uintp(bit_count(key) - present + 1)
                    row = load(share, listed[k] * width + lane)
                    gained = times(row, spread(weights.direct[a, b]))
                    gain = add(gain, only(gained, key >> lane))
                    loss = add(loss, times(row, spread(-weights.direct[a + np.uintp(1), b - 1])))
                store(sums, lane, add(gain, only(loss, failed >> lane)))
            for s in range(partner + 1 if weights.order == 2 else 0, players):
                column = place[seats[partner if weights.order == 2 else s], seats[s]]
                table[u, column] += (1 - 2 * absent) * sums[s]


@helper
def _by_transform(
    value: float,
    seats: Ints,
    fails: Ints,
    other: Ints,
    mass: Floats,
    weights: Weights,
    place: Ints,
    table: Floats,
) -> None:
    players, order = len(seats), weights.order
    sets = 1 << players
    # sums[i, j, U] adds up mass * w[a - i, |U| - j] over the background keys that avoid U.
    avoiding, sums = np.empty(sets * LANES), np.empty((order + 1, order + 1, sets))
    for s in range(players):
        if s == 0 or mass.shape[1] > 1:
            column = seats[s] if mass.shape[1] > 1 else 0
            _sum_avoiding(value, players, other, mass, column, weights, avoiding, sums)
        if order == 1:
            out, bit = np.uintp(place[seats[s], seats[s]]), 1 << s
            for u in range(len(fails)):
                table[u, out] += _gain(sums, fails[u], bit, wide(0), wide(0))
            continue
        for partner in range(s):
            out, bit, mate = np.uintp(place[seats[partner], seats[s]]), 1 << s, 1 << partner
            for u in range(len(fails)):
                failed, zero, one = fails[u], wide(0), wide(1)
                if failed & mate:
                    table[u, out] -= _gain(sums, failed, bit, zero, one)
                else:
                    with_mate = _gain(sums, failed | mate, bit, one, one)
                    table[u, out] += _gain(sums, failed, bit, one, zero) - with_mate


@helper
def _sum_avoiding(
    value: float,
    players: int,
    other: Ints,
    mass: Floats,
    column: int,
    weights: Weights,
    avoiding: Floats,
    sums: Floats,
) -> None:
    sets, order = 1 << players, weights.order
    for at in range(0, sets * LANES, LANES):
        store(avoiding, at, spread(0.0))
    for v in range(len(other)):
        at = (other[v] ^ (sets - 1)) * LANES
        lifted = times(load(weights.lift, bit_count(other[v]) * LANES), spread(mass[v, column]))
        store(avoiding, at, add(load(avoiding, at), lifted))
    for s in range(players):
        below = (1 << s) - 1
        for half in range(sets >> 1):
            at = ((half & ~below) << 1 | half & below) * LANES
            store(avoiding, at, add(load(avoiding, at), load(avoiding, at + (LANES << s))))
    for i in range(order + 1):
        for j in range(order - i, order + 1):
            drop, out = weights.drop[i, j], sums[i, j]
            for avoided in range(sets):
                factors = load(drop, bit_count(avoided) * LANES)
                out[avoided] = value * total(times(load(avoiding, avoided * LANES), factors))


@helper
def _gain(sums: Floats, failed: int, bit: int, i: int, j: int) -> float:
    # Keys that hold the player and avoid S are those that avoid S, less those that avoid both.
    gained = sums[i + 1, j, np.uintp(failed)] - sums[i + 1, j + 1, np.uintp(failed | bit)]
    lost = sums[i, j + 1, np.uintp(failed)]
    return -lost if failed & bit else gained
