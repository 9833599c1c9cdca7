"""The passes over rows: tally the background's keys, then add up table rows for explained rows.

Short keys index whole histograms and tables, over blocks of rows that stay in cache. Long keys are
first reduced to the distinct ones that occur, so nothing grows with two to the power of the depth.
"""

from typing import NamedTuple

import numpy as np

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.runtime.jit import helper, kernel
from shapaudit.trees.plan import GROUP, LEVELS, TARGET, Plan, run_step
from shapaudit.trees.simd import (
    LANES,
    add,
    borrowed,
    load,
    store,
    transposed,
    wide,
)
from shapaudit.trees.solve import Weights, solve_group

_BLOCK = 2048
_AT_ONCE = 4


class Tally(NamedTuple):
    """The background keys that occur in each group, with their total weight."""

    starts: Ints
    keys: Ints
    mass: Floats
    """One column, or one per seat if each player has its own weights."""


class Layout(NamedTuple):
    """Where each group's values go."""

    order: int
    width: Ints
    """The number of columns in each group's table, padded with zeros to whole vectors."""
    output: Ints
    """Shape (groups, columns): the row of the result that each table column adds to."""
    vectors: int
    """If not 0, every table has a column for every player, in this many vectors."""


@kernel
def count_short(plan: Plan, codes: Array, words: Array, weights: Floats, offsets: Ints) -> Floats:
    """Return the weight of every possible key, as (keys, 4 partial sums) or (keys, seats)."""
    plan, codes, words, weights = borrowed((plan, codes, words, weights))
    shared = len(weights) == 1
    counts = np.zeros((offsets[-1], 4 if shared else plan.members.shape[1]))
    flat = counts.reshape(-1)
    levels = np.zeros((LEVELS, 2 * _BLOCK), np.uint16)
    for start in range(0, codes.shape[1], 2 * _BLOCK):
        stop = min(start + 2 * _BLOCK, codes.shape[1])
        for step in plan.steps:
            keys, group = run_step(step, levels, codes, start, stop, words), step[GROUP]
            if group < 0:
                continue
            if shared:  # Neighbouring rows add to different sums, so that none waits for the last.
                mass, sums = weights[0][start:stop], flat[4 * offsets[group] :]
                for i in range(len(keys)):
                    sums[np.uintp(4 * wide(keys[i]) + (i & 3))] += mass[i]
            else:
                _count_by_seat(plan.members[group], keys, weights, start, counts[offsets[group] :])
    return counts


@helper
def _count_by_seat(members: Ints, index: Array, weights: Floats, start: int, sums: Floats) -> None:
    # Neighbouring rows often share a key. Four seats at a time keep four such chains in flight.
    seats = 0
    while seats < sums.shape[1] and members[seats] >= 0:
        seats += 1
    for seat in range(0, seats - 3, 4):
        a, b = weights[members[seat]][start:], weights[members[seat + 1]][start:]
        c, d = weights[members[seat + 2]][start:], weights[members[seat + 3]][start:]
        for i in range(len(index)):
            key = index[i]
            sums[key, seat] += a[i]
            sums[key, seat + 1] += b[i]
            sums[key, seat + 2] += c[i]
            sums[key, seat + 3] += d[i]
    for seat in range(seats - seats % 4, seats):
        mass = weights[members[seat] if len(weights) > 1 else 0][start:]
        for i in range(len(index)):
            sums[index[i], seat] += mass[i]


@kernel
def count_long(plan: Plan, codes: Array, words: Array, weights: Floats, tally: Tally) -> None:
    """Fill in `tally`, whose arrays are zero and have room for every key that may occur."""
    plan, codes, words, weights, tally = borrowed((plan, codes, words, weights, tally))
    rows = codes.shape[1]
    levels = np.zeros((_levels_used(plan), rows), np.int64)
    index = np.empty(rows, np.uint32)
    for step in plan.steps:
        keys, group = run_step(step, levels, codes, wide(0), rows, words), step[GROUP]
        if group >= 0:
            at = tally.starts[group]
            tally.starts[group + 1] = at + _distinct(keys, plan.bits[group], index, tally.keys[at:])
            _count_by_seat(plan.members[group], index, weights, wide(0), tally.mass[at:])


@helper
def _levels_used(plan: Plan) -> int:
    deepest = 0
    for step in plan.steps:
        deepest = max(deepest, step[TARGET])
    return deepest + 1


@helper
def _distinct(keys: Ints, bits: int, index: Array, found: Ints) -> int:
    """List the distinct `keys` in `found`, note each key's place there, and return their number."""
    size = 1
    while size < bits and 1 << size < 4 * len(keys):
        size += 1
    places = np.zeros(1 << size, np.uint32)  # One more than the place; a hash table if need be.
    scatter, shift = (1, 0) if size >= bits else (-0x61C8864680B583EB, 64 - size)
    count, last = 0, (1 << size) - 1
    for i in range(len(keys)):
        at = (keys[i] * scatter) >> shift & last
        while shift and places[at] and found[places[at] - 1] != keys[i]:
            at = (at + 1) & last
        place = np.int64(places[np.uintp(at)])
        new = place == 0
        found[np.uintp(count)] = keys[i]
        count += new
        place += count * new
        places[np.uintp(at)], index[i] = place, place - 1
    return count


@helper
def _solve(
    plan: Plan, group: int, keys: Ints, tally: Tally, weights: Weights, layout: Layout, out: Floats
) -> None:
    members = plan.members[group]
    place, seats = np.empty((plan.bits[group], plan.bits[group]), np.int64), plan.bits[group]
    for s in range(seats):
        place[s, s] = members[s] if layout.vectors else s
        for t in range(s if layout.order == 2 else 0):
            place[s, t] = place[t, s] = s * (s - 1) // 2 + t
    first, stop = tally.starts[group], tally.starts[group + 1]
    table = out[: len(keys) * layout.width[group]].reshape(len(keys), layout.width[group])
    seen, mass = tally.keys[first:stop], tally.mass[first:stop]
    solve_group(plan, group, keys, seen, mass, weights, place, table)


@kernel
def tabulate(
    plan: Plan, tally: Tally, weights: Weights, layout: Layout, starts: Ints, tables: Floats
) -> None:
    """Fill the zeroed `tables` with a row for every possible key. Group g's is at `starts[g]`."""
    plan, tally, weights, layout, tables = borrowed((plan, tally, weights, layout, tables))
    every = np.empty(1 << plan.members.shape[1], np.int64)
    for key in range(len(every)):
        every[key] = key
    for g in range(len(plan.bits)):
        _solve(plan, g, every[: 1 << plan.bits[g]], tally, weights, layout, tables[starts[g] :])


@kernel
def explain_short(
    plan: Plan,
    layout: Layout,
    starts: Ints,
    tables: Floats,
    codes: Array,
    words: Array,
    first: int,
    last: int,
    out: Floats,
) -> None:
    """Add the groups' contributions for the rows from `first` up to `last` to `out`."""
    plan, layout, tables, codes, words, out = borrowed((plan, layout, tables, codes, words, out))
    width = layout.vectors * LANES
    levels = np.zeros((LEVELS, _BLOCK), np.uint16)
    sums = _aligned(_BLOCK * width)
    # Several groups' rows are added in one sweep. Idle places read the zeros that start `tables`.
    held = np.zeros((_AT_ONCE, _BLOCK), np.uint32)
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        for step in plan.steps:
            keys, group = run_step(step, levels, codes, start, stop, words), step[GROUP]
            if group < 0:
                continue
            if width == 0:
                _add_columns(layout, group, tables[starts[group] :], keys, out, start)
                continue
            at, base, stride = held[group % _AT_ONCE], np.uint32(starts[group]), np.uint32(width)
            for i in range(len(keys)):
                at[i] = base + stride * keys[i]
            if group == len(plan.bits) - 1:
                for idle in range(group % _AT_ONCE + 1, _AT_ONCE):
                    for i in range(len(keys)):
                        held[idle, i] = 0
            elif group % _AT_ONCE < _AT_ONCE - 1:
                continue
            for i in range(len(keys)):
                for lane in range(0, width, LANES):
                    one = add(load(tables, held[0, i] + lane), load(tables, held[1, i] + lane))
                    two = add(load(tables, held[2, i] + lane), load(tables, held[3, i] + lane))
                    store(sums, i * width + lane, add(load(sums, i * width + lane), add(one, two)))
        if width:
            _flush(sums, width, out, start, stop)


@kernel
def explain_long(
    plan: Plan,
    tally: Tally,
    weights: Weights,
    layout: Layout,
    codes: Array,
    words: Array,
    first: int,
    out: Floats,
) -> None:
    """Add the groups' contributions for as many rows from `first` as `out` has columns."""
    plan, tally, weights, layout = borrowed((plan, tally, weights, layout))
    codes, words, out = borrowed((codes, words, out))
    rows, width, zero = out.shape[1], layout.vectors * LANES, wide(0)
    levels = np.zeros((_levels_used(plan), rows), np.int64)
    index, found = np.empty(rows, np.uint32), np.empty(rows + 1, np.int64)
    sums, table = _aligned(rows * width), _aligned(zero)
    for step in plan.steps:
        keys, group = run_step(step, levels, codes, first, first + rows, words), step[GROUP]
        if group < 0:
            continue
        count = _distinct(keys, plan.bits[group], index, found)
        if len(table) < count * layout.width[group]:
            table = _aligned(2 * count * layout.width[group])
        for at in range(count * layout.width[group]):
            table[at] = 0
        _solve(plan, group, found[:count], tally, weights, layout, table)
        if width == 0:
            _add_columns(layout, group, table, index, out, zero)
        for i in range(rows if width else 0):
            for lane in range(0, width, LANES):
                row = load(table, index[i] * width + lane)
                store(sums, i * width + lane, add(load(sums, i * width + lane), row))
    if width:
        _flush(sums, width, out, zero, rows)


@helper
def _aligned(size: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + LANES)
    skip = -wide(room.ctypes.data) // 8 % LANES
    return room[skip : skip + size]


@helper
def _add_columns(
    layout: Layout, group: int, table: Floats, index: Array, out: Floats, start: int
) -> None:
    width, whole, rows = layout.width[group], len(index) - len(index) % LANES, out.shape[1]
    for lane in range(0, width, LANES):
        to = layout.output[group][lane:]
        a, b, c, d = to[0] * rows, to[1] * rows, to[2] * rows, to[3] * rows
        e, f, g, h = to[4] * rows, to[5] * rows, to[6] * rows, to[7] * rows
        for i in range(0, whole, LANES):
            columns, places = transposed(table, index, i, width, lane), (a, b, c, d, e, f, g, h)
            for k in range(LANES):
                at = places[k] + start + i
                store(out, at, add(load(out, at), columns[k]))
        for i in range(whole, len(index)):
            for k in range(LANES):
                out[to[k], start + i] += table[index[i] * width + lane + k]


@helper
def _flush(sums: Floats, width: int, out: Floats, start: int, stop: int) -> None:
    """Move row-by-row `sums` into the player-by-player `out`."""
    for player in range(len(out)):
        target = out[player][start:stop]
        for i in range(len(target)):
            target[i] += sums[np.uintp(i * width + player)]
    for at in range(len(sums)):
        sums[at] = 0
