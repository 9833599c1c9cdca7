"""A rule written out as a weighted sum of the worths of coalitions."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from shapaudit.arrays import Bools, Floats, Ints, frozen
from shapaudit.trees.rules import Rule


def subjects(rule: Rule, count: int) -> Ints:
    """Return the players, or pairs, that `rule` gives a value to, as (values, order) positions."""
    if rule.order == 1:
        return np.arange(count)[:, None]
    return np.column_stack(np.triu_indices(count, 1))


def places(rule: Rule, playing: Sequence[int] | Ints, players: int) -> Ints:
    """Return where the values of the ascending `playing` go in a result for all `players`."""
    chosen = np.asarray(playing, dtype=np.int64)[subjects(rule, len(playing))]
    if rule.order == 1:
        return chosen[:, 0]
    first, second = chosen.T
    return first * (2 * players - first - 1) // 2 + second - first - 1


def coalitions(rule: Rule, count: int) -> Iterator[Bools]:
    """Yield, as masks over `count` players, the coalitions whose worth `rule` uses."""
    for size in range((count if rule.joins == "any" else rule.order) + 1):
        for members in combinations(range(count), size):
            mask = np.zeros(count, dtype=bool)
            mask[list(members)] = True
            yield ~mask if rule.joins == "last" else mask


@lru_cache(maxsize=64)
def all_coalitions(rule: Rule, count: int) -> Bools:
    """Return the masks of `coalitions` as one read-only matrix."""
    return frozen(np.array(list(coalitions(rule, count))))


def multipliers(rule: Rule, masks: Bools) -> Floats:
    """Return the (coalitions, values) matrix that turns the worths of `masks` into values."""
    count = masks.shape[1]
    inside = masks[:, subjects(rule, count)].sum(axis=2)
    present = masks.sum(axis=1, keepdims=True) - inside
    sign = (-1.0) ** (rule.order - inside)
    return sign * rule.weights(count)[present, count - rule.order - present]
