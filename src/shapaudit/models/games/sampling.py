"""Attributions for any function by paired permutation sampling, with standard errors.

A draw is one background row, picked by weight, and one order of the players, walked forwards and
backwards (Mitchell, Cooper, Frank and Holmes, 2022, "Sampling permutations for Shapley value
estimation"). Every explained row has its own draws, so errors are independent between rows.
"""

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.models.games.coalitions import all_coalitions, subjects
from shapaudit.models.games.mixing import Game
from shapaudit.models.parts import Attribution
from shapaudit.runtime.threads import parallel_stream, spans
from shapaudit.trees.rules import LAST, SHAPLEY, SHAPLEY_PAIRS, Rule

SAMPLING_BUDGET = 4_000_000
FEWEST_DRAWS = 32
MOST_DRAWS = 1024
# A few draws can miss a rare background row and look too alike. Each row's variance is therefore
# pulled towards that of the rows sampled with it, which counts as this many further draws.
_BORROWED_DRAWS = 4


def plan(game: Game, rule: Rule) -> tuple[int, int]:
    """Return the number of draws for each row, and the predictions that each draw takes."""
    players, width = game.players, rule.width(game.players)
    if rule.joins == "any":
        cost = 2 * players if rule.order == 1 else 8 * width
    else:
        cost = 1 + players + (width if rule.order == 2 else 0)
    return int(np.clip(SAMPLING_BUDGET // (game.rows * cost), FEWEST_DRAWS, MOST_DRAWS)), cost


def sample(game: Game, rule: Rule, seed: int) -> Attribution:
    """Estimate the values of `rule`. SHAP values add up exactly as exact ones do."""
    draws, cost = plan(game, rule)
    n, weights = game.rows, game.weights
    sizes = np.abs(weights).sum(axis=0)
    chance = np.abs(weights) @ (1 / np.where(sizes > 0, sizes, 1))
    chance /= chance.sum()
    steps = np.cumsum(chance)
    total = weights.sum(axis=0)

    guide = None
    if rule.order == 1 and len(game.pool) * game.players <= n * draws * cost:
        guide = _main_effects(game, n + np.random.default_rng(seed).choice(len(chance), p=chance))
        guide_base = (weights * guide[n:]).sum(axis=0)
    owed = None
    if rule == SHAPLEY and weights.shape[1] == 1:
        own = np.broadcast_to(np.arange(len(game.pool)), (game.players, len(game.pool)))
        scores = game.predict(own)
        owed = total * scores[:n] - scores[n:] @ weights

    def estimate(span: tuple[int, int]) -> tuple[Floats, Floats]:
        rows = np.arange(*span)
        # Batches of one table are explained with one seed, and must not share their draws.
        content = pd.util.hash_pandas_object(game.pool.iloc[rows], index=False).to_numpy().sum()
        rng = np.random.default_rng([seed, span[0], int(content)])
        drawn = np.searchsorted(steps[:-1], rng.random((len(rows), draws)), side="right")
        found = _in_calls(game, rule, np.repeat(rows, draws), n + drawn.ravel(), rng)
        found = found.reshape(len(rows), draws, -1)
        factor = weights[drawn] / chance[drawn, None]
        if guide is None:
            found *= factor
        else:
            # The guide's share is known exactly, so only what it misses is left to chance.
            guess = factor * (guide[rows, None] - guide[n + drawn])
            known = total * guide[rows, None] - guide_base
            found *= factor
            found -= _slope(found, guess) * (guess - known)
        if owed is not None:
            found += _settlement(found, owed[rows])
        variance = found.var(axis=1, ddof=1)
        variance += (variance.mean(axis=0) - variance) * _BORROWED_DRAWS / (draws + _BORROWED_DRAWS)
        return found.mean(axis=1), np.sqrt(variance / draws)

    values, se = np.empty((2, n, rule.width(game.players)))
    blocks = spans(n, max(4 * game.call_size // (draws * cost), 8))
    results = parallel_stream(estimate, blocks, "Sampling permutations")
    for (start, stop), result in zip(blocks, results, strict=True):
        values[start:stop], se[start:stop] = result
    return Attribution(values, se)


def _main_effects(game: Game, anchor: int) -> Floats:
    """Return what each pool row loses when one player is set to the anchor row's."""
    rows = np.arange(len(game.pool))
    return _in_calls(game, LAST, rows, np.full(len(rows), anchor), np.random.default_rng(0))


def _in_calls(game: Game, rule: Rule, own: Ints, other: Ints, rng: np.random.Generator) -> Floats:
    """Work through the draws a few at a time, since each needs a mask for every prediction."""
    found = np.empty((len(own), rule.width(game.players)))
    cost = 8 if rule == SHAPLEY_PAIRS else plan(game, rule)[1]
    for start, stop in spans(len(own), max(game.call_size // cost, 1)):
        found[start:stop] = _differences(game, rule, own[start:stop], other[start:stop], rng)
    return found


def _scores(game: Game, masks: Bools, own: Ints, other: Ints) -> Floats:
    """Predict (draws, coalitions) for masks of shape (draws or 1, coalitions, players)."""
    return game.predict(np.where(np.moveaxis(masks, 2, 0), own[:, None], other[:, None]))


def _differences(
    game: Game, rule: Rule, own: Ints, other: Ints, rng: np.random.Generator
) -> Floats:
    """Return (draws, values) unbiased estimates of each row's values against one other row."""
    count = game.players
    if rule.joins != "any":
        # The coalitions come in order: the empty or full one, then one step from it, then two.
        scores = _scores(game, all_coalitions(rule, count)[None], own, other)
        steps = scores[:, 1:] - scores[:, :1]
        if rule.order == 1:
            return steps if rule.joins == "first" else -steps
        first, second = subjects(rule, count).T
        return steps[:, count:] - steps[:, first] - steps[:, second]
    rank = rng.permuted(np.tile(np.arange(count), (len(own), 1)), axis=1)
    if rule.order == 2:
        return np.column_stack([_pair(game, p, rank, own, other) for p in subjects(rule, count)])
    before = rank[:, None, :] < np.arange(count)[:, None]
    # One loop: players join in order until all are in, then leave in the same order.
    scores = _scores(game, np.concatenate([before, ~before], axis=1), own, other)
    moves = np.roll(scores, -1, axis=1) - scores
    return np.take_along_axis(moves[:, :count] - moves[:, count:], rank, axis=1) / 2


def _pair(game: Game, pair: Ints, rank: Ints, own: Ints, other: Ints) -> Floats:
    """Return a pair's second difference, joining as one at its first member's turn."""
    before = rank < rank[:, pair[:1]]
    masks = np.repeat(np.stack([before, ~before], axis=1), 4, axis=1)
    masks[:, :, pair] = [[True, True], [True, False], [False, True], [False, False]] * 2
    scores = _scores(game, masks, own, other).reshape(-1, 2, 4)
    return ((scores[..., 0] - scores[..., 1]) - (scores[..., 2] - scores[..., 3])).mean(axis=1)


def _slope(found: Floats, control: Floats) -> Floats:
    """Regress each value's draws on a control's, within rows and pooled over them."""
    control = control - control.mean(axis=1, keepdims=True)
    found = found - found.mean(axis=1, keepdims=True)
    spread = (control**2).sum(axis=(0, 1))
    return (found * control).sum(axis=(0, 1)) / np.where(spread > 0, spread, 1)


def _settlement(found: Floats, owed: Floats) -> Floats:
    """Share out each draw's gap to the known total, which is zero on average, by least squares."""
    gap = owed[:, None, None] - found.sum(axis=2, keepdims=True)
    shares = -_slope(found, gap)
    if not np.isclose(shares.sum(), 1):  # The gap is constant, or nothing but rounding.
        shares = np.abs(found).sum(axis=(0, 1)) + np.finfo(float).tiny
    return gap * (shares / shares.sum())
