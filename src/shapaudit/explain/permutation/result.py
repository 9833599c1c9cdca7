"""The result of permutation importance."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.plots.permutation import plot_permutation
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class PermutationImportance(Result):
    """The rise in a loss when each feature is shuffled. Arrays follow the order of `features`."""

    features: tuple[str, ...]
    importance: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    """One-sided, against no rise, and not adjusted for the number of features."""
    shuffles: Floats
    """The rise under each shuffle, of shape (features, repeats)."""
    loss: str
    baseline: float
    """The loss with nothing shuffled."""
    within: str | None
    """What the blocks hold fixed; None for a naive shuffle."""
    cross_fitted: bool
    """True if the models are shapaudit's own, each scored on the fold it did not see."""
    level: float
    naive: "PermutationImportance | None" = None
    """The naive result that goes with a blocked one."""

    @property
    def title(self) -> str:
        among = "all rows" if self.within is None else f"blocks of {self.within}"
        return f"Rise in {self.loss} (from {self.baseline:.4g}) when shuffled within {among}"

    @property
    def about(self) -> About:
        return "model" if self.within is None else "population"

    @property
    def varies(self) -> str:
        fixed = "cross-fitted models are" if self.cross_fitted else "model is"
        varying = f"{100 * self.level:g}% intervals let the rows and the shuffles vary"
        return f"{varying}; the {fixed} fixed."

    def table(self) -> pd.DataFrame:
        """Return feature, importance, lower, upper and p_value, the most important first.

        A blocked result adds the naive figures as naive, naive_lower and naive_upper.
        """
        names = ("importance", "lower", "upper", "p_value")
        table = pd.DataFrame({"feature": self.features} | {n: getattr(self, n) for n in names})
        if naive := self.naive:
            table = table.assign(
                naive=naive.importance, naive_lower=naive.lower, naive_upper=naive.upper
            )
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top: int = 20) -> "Axes":
        """Draw the `top` features' bars with intervals, naive beside blocked."""
        return plot_permutation(self.table(), self.loss, top=top, ax=ax)
