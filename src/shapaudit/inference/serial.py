"""Whether scores depend on their neighbours in a sequence, and over how many rows.

Both come from the products of adjacent blocks' totals, at block lengths of 1, 2, 4 and so on. Those
products are just what a variance clustered by such blocks leaves out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from shapaudit.arrays import Floats, ratio
from shapaudit.inference.constants import (
    BLOCK_SHORTFALL,
    FEWEST_BLOCKS,
    SERIAL_INFLATION,
    SERIAL_LEVEL,
    SERIAL_REACH_Z,
)


@dataclass(frozen=True, eq=False)
class Serial:
    """Sums at each block length that leaves enough blocks."""

    lengths: Floats
    within: Floats
    """The sum of the squares of the blocks' totals."""
    between: Floats
    """Twice the sum of the products of adjacent totals."""
    spread: Floats
    """The standard error of `between` from its own terms, so a few large scores prove nothing."""

    @classmethod
    def of(cls, scores: Floats) -> "Serial":
        totals, sums = scores - scores.mean(), []
        while len(totals) >= FEWEST_BLOCKS:
            products = totals[:-1] * totals[1:]
            sums.append([totals @ totals, products.sum(), np.sqrt(products @ products)])
            totals = totals[:-1:2] + totals[1::2]
        within, between, spread = np.reshape(sums, (-1, 3)).T
        return cls(np.exp2(np.arange(len(sums), dtype=np.float64)), within, 2 * between, 2 * spread)

    def beyond(self, other: "Serial") -> "Serial":
        """Return the dependence that is left once that of `other` is allowed for."""
        within = self.within - other.within + np.max(other.within + other.between, initial=0.0)
        between, spread = self.between - other.between, np.hypot(self.spread, other.spread)
        return Serial(self.lengths, within, between, spread)

    @property
    def z(self) -> Floats:
        return ratio(self.between, self.spread)

    @property
    def dependent(self) -> bool:
        """Whether the variance of the scores' total is clearly, and notably, raised."""
        clear = special.ndtr(-self.z) * len(self.z) < SERIAL_LEVEL
        raised = self.within + self.between > SERIAL_INFLATION * self.within[:1]
        return bool(clear.any() and (raised & (self.z > SERIAL_REACH_Z)).any())

    @property
    def block_length(self) -> float:
        """The rows that a block needs. The share that blocks leave out falls as 1 / length."""
        missed = self.lengths * ratio(self.between, self.within + self.between)
        return float(missed[self.z > SERIAL_REACH_Z].max(initial=0.0) / BLOCK_SHORTFALL)
