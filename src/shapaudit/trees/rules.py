"""Ways to share out a prediction. All are weighted averages of differences between coalitions.

A coalition's worth is the mean prediction with its players taken from the explained row and the
rest from the background.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapaudit.arrays import Floats, Ints


@dataclass(frozen=True)
class Rule:
    """Which coalitions a player (order 1) or a pair of players (order 2) is added to."""

    joins: Literal["any", "first", "last"]
    order: Literal[1, 2] = 1

    def weights(self, size: int) -> Floats:
        """Return w[p, q], the chance that p given players are present and q others absent."""
        p, q = np.indices((size + 1, size + 1))
        if self.joins != "any":
            return ((p if self.joins == "first" else q) == 0).astype(np.float64)
        # p! q! / (p + q + 1)!, by a product that cannot overflow.
        steps = np.where(p == 0, 1.0, p) / (p + q + 1)
        return np.cumprod(steps, axis=0, dtype=np.float64)

    def width(self, players: int) -> int:
        """Return the number of values per row. Pairs are in the order of `np.triu_indices`."""
        return players if self.order == 1 else players * (players - 1) // 2


def pair_position(first: Ints, second: Ints | int, players: int) -> Ints:
    """Return where each pair of different players stands among all pairs."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    return low * (2 * players - low - 1) // 2 + high - low - 1


SHAPLEY = Rule("any")
"""Interventional SHAP values."""
FIRST = Rule("first")
"""Centred partial dependence at the row's own value: E f(x_a, X_-a) - E f(X)."""
LAST = Rule("last")
"""What is lost by averaging the player out: f(x) - E f(X_a, x_-a)."""
SHAPLEY_PAIRS = Rule("any", 2)
"""The Shapley interaction index. A matrix of SHAP interaction values holds half on each side."""
FIRST_PAIRS = Rule("first", 2)
"""The pair's centred partial dependence less each member's own: the numerator of Friedman's H."""
