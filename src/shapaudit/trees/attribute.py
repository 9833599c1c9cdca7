"""Exact attributions for a forest, in time and memory linear in explained and background rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.runtime.threads import parallel_map, parallel_stream, spans, thread_count
from shapaudit.trees.background import Piece, TreeBackground
from shapaudit.trees.overlong import add_overlong_leaves
from shapaudit.trees.passes import Layout, explain_long, explain_short, tabulate
from shapaudit.trees.plan import Plan
from shapaudit.trees.rules import Rule, pair_position
from shapaudit.trees.simd import LANES, aligned, padded
from shapaudit.trees.solve import weights_of

_VECTOR_PLAYERS = 3 * LANES  # Past this, tables keep only the players that their group touches.
_TABLE_CELLS = 1 << 22
_TASK_CELLS = 1 << 23
_TASK_ROWS = 1 << 14

_Tables = tuple[Plan, Layout, Ints, Floats]


def attribute(codes: Array, background: TreeBackground, rule: Rule) -> Floats:
    """Return the (rows, players) or (rows, pairs) values of `rule` for coded rows."""
    rows, words = codes.shape[1], background.forest.words
    out = np.zeros((rule.width(background.players), rows))
    if out.size == 0:
        return out.T
    pieces = background.pieces(rows)

    def add_rows(wave: list[_Tables], span: tuple[int, int]) -> None:
        for tables in wave:
            explain_short(*tables, codes, words, *span, out)

    blocks = spans(rows, min(_TASK_ROWS, -(-rows // thread_count())))
    for wave in _waves([piece for piece in pieces if piece.short], background, rule):
        parallel_map(partial(add_rows, wave), blocks, "Explaining rows")
    long = [piece for piece in pieces if not piece.short]
    for first, stop in spans(rows, max(_TASK_ROWS, _TASK_CELLS // len(out))) if long else ():
        explain = partial(_explain_long, codes, first, stop, background, rule)
        for outputs, values in parallel_stream(explain, long, "Explaining deep leaves"):
            out[outputs, first:stop] += values
    if background.has_overlong_paths:
        add_overlong_leaves(codes, background, rule, out)
    return out.T


def _waves(pieces: list[Piece], background: TreeBackground, rule: Rule) -> Iterator[list[_Tables]]:
    """Yield the pieces' tables, as many at a time as fit in a fixed amount of memory."""
    wave: list[_Tables] = []
    label = "Tabulating trees"
    for tables in parallel_stream(partial(_tabulate, background, rule), pieces, label):
        wave += [tables] if len(tables[0].bits) else []
        if sum(held[-1].size for held in wave) > _TABLE_CELLS:
            yield wave
            wave = []
    yield wave


def _tabulate(background: TreeBackground, rule: Rule, piece: Piece) -> _Tables:
    plan, tally = background.tally(piece)
    layout = _layout(plan, background.players, rule)
    starts = np.cumsum(np.append(_VECTOR_PLAYERS, layout.width << plan.bits))
    tables = aligned((int(starts[-1]),))
    tabulate(plan, tally, weights_of(rule), layout, starts, tables)
    return plan, layout, starts, tables


def _explain_long(
    codes: Array, first: int, stop: int, background: TreeBackground, rule: Rule, piece: Piece
) -> tuple[Ints, Floats]:
    plan, tally = background.tally(piece)
    layout = _layout(plan, background.players, rule)
    if len(plan.bits) == 0:
        return plan.bits, np.zeros((0, stop - first))
    outputs = np.arange(background.players)
    if not layout.vectors:
        outputs = np.unique(
            layout.output[np.arange(layout.output.shape[1]) < layout.width[:, None]]
        )
        layout = layout._replace(output=np.searchsorted(outputs, layout.output))
    values = np.zeros((len(outputs), stop - first))
    words = background.forest.words
    explain_long(plan, tally, weights_of(rule), layout, codes, words, first, values)
    return outputs, values


def _layout(plan: Plan, players: int, rule: Rule) -> Layout:
    seats = np.count_nonzero(plan.members >= 0, axis=1)
    if rule.order == 2:
        later, earlier = np.tril_indices(plan.members.shape[1], -1)
        pairs = pair_position(plan.members[:, later], plan.members[:, earlier], players)
        return _by_columns(2, seats * (seats - 1) // 2, pairs)
    if players > _VECTOR_PLAYERS:
        return _by_columns(1, seats, plan.members)
    return Layout(1, np.full_like(seats, padded(players)), plan.members, padded(players) // LANES)


def _by_columns(order: int, used: Ints, outputs: Ints) -> Layout:
    """Give each group only the columns that it uses. Its padding adds zeros to those same ones."""
    columns = np.arange(padded(outputs.shape[1])) % np.maximum(used, 1)[:, None]
    return Layout(order, padded(used), np.take_along_axis(outputs, columns, axis=1), 0)
