"""How well predictions put rows in order. Tied predictions share one rank and one band."""

from dataclasses import dataclass

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.data.bins import Bands
from shapaudit.inference.estimates import Estimate, mean_of, quotient


@dataclass(frozen=True, eq=False)
class Ranking:
    """Weighted rows in ascending order of a score."""

    tie: Ints
    """Each row's position among the distinct scores."""
    share: Floats
    """Each row's share of the mass."""

    @classmethod
    def of(cls, score: Floats, mass: Floats) -> "Ranking":
        return cls(np.unique(score, return_inverse=True)[1], mass / mass.sum())

    def below(self, amounts: Floats) -> Floats:
        """Return, for each row, the total of `amounts` ranked below it, counting ties as half."""
        totals = np.bincount(self.tie, amounts)
        return (np.cumsum(totals) - totals / 2)[self.tie]

    def concentration(self, y: Floats) -> Estimate:
        """Return twice the covariance of `y` with the rank, and each row's score for it.

        Divided by the mean of `y`, that is the Gini index of the Lorenz curve in this order.
        """
        centred = y - self.share @ y
        own = centred * (self.below(self.share) - 0.5)
        covariance = float(self.share @ own)
        # A row also moves the rank of every row above it.
        on_others = -self.below(self.share * centred)
        return 2 * covariance, 2 * self.share * (own + on_others - 2 * covariance)

    def bands(self, count: int) -> Bands:
        """Cut the rows into at most `count` bands of similar mass, numbered from the lowest."""
        band = np.minimum((self.below(self.share) * count).astype(np.int64), count - 1)
        filled = np.bincount(band, self.share, count) > 0
        index = np.maximum(np.cumsum(filled) - 1, 0)[band]
        return Bands(index, tuple(str(k + 1) for k in range(filled.sum())))


def area_under_curve(ranking: Ranking, event: Floats) -> Estimate:
    """Estimate the chance that a row with the event outranks one without."""
    rate, rate_scores = mean_of(event, ranking.share)
    variance = (rate * (1 - rate), (1 - 2 * rate) * rate_scores)
    gini, scores = quotient(ranking.concentration(event), variance)
    return (1 + gini) / 2, scores / 2
