"""The result of `relativities`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pandas as pd

from shapaudit.plots.pricing import plot_levels, plot_ranges
from shapaudit.pricing.tables import rows_of
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Source = Literal["outcome", "information", "rows"]

_MUCH_OVERLAP = 5.0
_TITLES = {
    "ratio": "Relativities",
    "odds ratio": "Relativities as odds ratios",
    "difference": "Differences from the base level, which add up and do not multiply",
}
_VARIES = {
    "outcome": (
        "Rows, outcomes and the fit vary. The relativities are estimated from the outcome, and the "
        "model's own stand beside them."
    ),
    "information": (
        "Rows and the fit vary. The fit's variance is that of a GLM on these bands, trained on "
        "these rows, with independent outcomes of the family's variance. The model's shrinkage is "
        "not corrected: that needs the outcome."
    ),
    "rows": (
        "Only the rows vary: the intervals leave out the fit's uncertainty, and a refit would "
        "usually fall outside them. Including it needs the outcome, or the family and dispersion."
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Relativities(Result):
    """A factor table. A row's price is `base_rate` combined with one relativity per feature."""

    scale: str
    """How they combine: a "ratio" multiplies the rate, an "odds ratio" multiplies its odds, and a
    "difference" is added to it."""
    base_rate: float
    """The mean outcome per unit of exposure at every base level, set so that totals balance."""
    model_base_rate: float
    """The same for the `model_relativity` column."""
    source: Source
    """Where the intervals come from: the "outcome", the model's "information", or "rows" alone."""
    _table: pd.DataFrame
    _distance: pd.DataFrame

    @property
    def title(self) -> str:
        rates = f"{self.base_rate:.4g}"
        if self.source == "outcome":
            rates += f" for relativity, {self.model_base_rate:.4g} for model_relativity"
        return f"{_TITLES[self.scale]} (base rate {rates})"

    @property
    def about(self) -> About:
        return "population" if self.source == "outcome" else "model"

    @property
    def varies(self) -> str:
        names = self._table["feature"][self._table["overlap"] > _MUCH_OVERLAP].unique()
        if len(names) == 0:
            return _VARIES[self.source]
        listed = ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
        return (
            f"{_VARIES[self.source]} Intervals are wide for {listed}, whose effects the data can "
            "hardly tell from those of overlapping features."
        )

    def table(self, feature: str | None = None) -> pd.DataFrame:
        """Return one row per level of `feature`, or of every feature.

        The columns are feature, level, relativity, lower, upper, exposure, rows and is_base, then
        the model's own model_relativity, mean_shap and shap_std. `overlap` is how many times wider
        a feature's intervals are than if no other overlapped it, and `interval` says what varies.
        """
        return rows_of(self._table, feature)

    def distance(self) -> pd.DataFrame:
        """Return how far each column of relativities, used as a tariff, is from the model."""
        return self._distance.copy()

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, feature: str | None = None) -> "Axes":
        """Draw one feature's relativities with intervals, or the range of every feature's."""
        neutral = float(self.scale != "difference")
        name = "Relativity" if self.scale == "ratio" else self.scale.capitalize()
        if feature is None:
            return plot_ranges(self._table, name, neutral=neutral, ax=ax)
        checked = self.source == "outcome"
        return plot_levels(
            self.table(feature),
            "relativity",
            feature,
            name,
            neutral=neutral,
            source={"outcome": "Outcome", "rows": "Model (fit held fixed)"}.get(
                self.source, "Model"
            ),
            beside="model_relativity" if checked else None,
            ax=ax,
        )
