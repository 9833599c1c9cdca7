"""Exact attributions for any function, by trying every coalition."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.models.games.coalitions import coalitions, multipliers
from shapaudit.models.games.mixing import Game, distinct, distinct_rows
from shapaudit.runtime.threads import parallel_stream, spans
from shapaudit.trees.rules import Rule

MOST_COALITIONS = 4096


def enumerate_within(game: Game, rule: Rule, budget: int) -> Floats | None:
    """Return exact values, or None if they need predictions for more than `budget` rows.

    A coalition's worth depends only on the row's values inside it and the background's values
    outside it, so each distinct pair of those is predicted once.
    """
    masks = np.array(list(islice(coalitions(rule, game.players), MOST_COALITIONS + 1)))
    if len(masks) > MOST_COALITIONS:
        return None
    codes = [distinct_rows(game.pool.loc[:, game.owner == a])[0] for a in range(game.players)]
    row_kind, own = distinct([column[: game.rows] for column in codes], game.rows)
    kind, other = distinct([column[game.rows :] for column in codes], len(game.weights))
    kept = np.r_[own, other + game.rows]
    game = replace(game, pool=game.pool.take(kept), weights=_totals(kind, game.weights))
    codes = [column[kept] for column in codes]
    costs = np.zeros(len(masks), np.int64)
    # Balanced coalitions cost most, so counting them first gives up soonest.
    for k in np.argsort(np.abs(2 * masks.sum(axis=1) - game.players), kind="stable"):
        (_, own), (_, other) = _sides(game, codes, masks[k])
        costs[k] = len(own) * len(other)
        if costs.sum() > budget:
            return None

    def share(chosen: list[int]) -> Floats:
        worths = _worths(game, codes, masks[chosen])
        factors = multipliers(rule, masks[chosen])
        if game.weights.shape[1] == 1:
            return worths[:, :, 0].T @ factors
        return np.einsum("cra,ca->ra", worths, factors)

    values = np.zeros((game.rows, rule.width(game.players)))
    packs = _packs(costs + game.rows, game.call_size)
    for piece in parallel_stream(share, packs, "Enumerating coalitions"):
        values += piece
    return values[row_kind]


def _sides(game: Game, codes: list[Ints], mask: Bools) -> tuple[tuple[Ints, Ints], ...]:
    """Find the distinct rows inside a coalition, and the distinct background rows outside it."""
    inside = [codes[a][: game.rows] for a in np.flatnonzero(mask)]
    outside = [codes[a][game.rows :] for a in np.flatnonzero(~mask)]
    return distinct(inside, game.rows), distinct(outside, len(game.weights))


def _totals(kind: Ints, weights: Floats) -> Floats:
    return np.column_stack([np.bincount(kind, column) for column in weights.T]).astype(np.float64)


def _packs(costs: Ints, size: int) -> Iterator[list[int]]:
    """Put cheap coalitions together, so that the model is called seldom."""
    pack: list[int] = []
    total = 0
    for k, cost in enumerate(costs):
        if pack and total + cost > size:
            yield pack
            pack, total = [], 0
        pack.append(k)
        total += cost
    yield pack


def _worths(game: Game, codes: list[Ints], masks: Bools) -> Floats:
    """Return the worths of one pack, of shape (coalitions, rows, columns of weights)."""
    sides = [_sides(game, codes, mask) for mask in masks]
    # A pack is either one coalition, which may take many calls, or several that fit in one.
    together = None
    if len(masks) > 1:
        indices = [
            _crossed(mask, own, other + game.rows)
            for mask, ((_, own), (_, other)) in zip(masks, sides, strict=True)
        ]
        ends = np.cumsum([index.shape[1] for index in indices])
        together = np.split(game.predict(np.hstack(indices)), ends[:-1])
    worths = np.empty((len(masks), game.rows, game.weights.shape[1]))
    for k, ((row_kind, own), (kind, other)) in enumerate(sides):
        weights = _totals(kind, game.weights)
        if together is None:
            worths[k] = _averaged(game, masks[k], own, other + game.rows, weights)[row_kind]
        else:
            worths[k] = (together[k].reshape(len(own), -1) @ weights)[row_kind]
    return worths


def _averaged(game: Game, mask: Bools, own: Ints, other: Ints, weights: Floats) -> Floats:
    found = np.zeros((len(own), weights.shape[1]))
    for low, high in spans(len(other), game.call_size):
        for start, stop in spans(len(own), game.call_size // (high - low)):
            scores = game.predict(_crossed(mask, own[start:stop], other[low:high]))
            found[start:stop] += scores.reshape(stop - start, -1) @ weights[low:high]
    return found


def _crossed(mask: Bools, own: Ints, other: Ints) -> Ints:
    return np.where(mask[:, None, None], own[:, None], other).reshape(len(mask), -1)
