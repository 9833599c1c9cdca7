"""The result of either kind of importance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, frozen
from shapaudit.data.frames import require_columns
from shapaudit.errors import InputError
from shapaudit.inference.intervals import Inference, adjust, critical_value
from shapaudit.inference.ranks import confirmed_orderings, difference_errors
from shapaudit.plots.importance import plot_importance
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scale = Literal["theta", "link"]

_MEASURES = {
    (1, "theta"): "Mean absolute SHAP value",
    (1, "link"): "Mean absolute SHAP value",
    (2, "theta"): "Mean squared SHAP value",
    (2, "link"): "Root mean squared SHAP value",
}
_UNITS = {"identity": "units of the outcome", "log": "log scale", "logit": "log-odds"}
_PREFIXES = {"theta": "theta", "link": "size"}


def check_options(p: float, level: float, adjustment: str) -> int:
    """Refuse bad options before any work is done, and return `p` as a whole number."""
    if p not in (1, 2):
        raise InputError(f"p is {p!r}. Choose 2 (mean squared SHAP) or 1 (mean absolute SHAP).")
    critical_value(level)
    adjust(np.ones(1), adjustment)
    return int(p)


def measure_label(p: int, link: str, scale: Scale = "theta") -> str:
    """Name what is measured, and its units."""
    return f"{_MEASURES[p, scale]} ({_UNITS.get(link, link)})"


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """Each feature's theta = E|SHAP|^p, with intervals, ranks and tests.

    Arrays are in the order of `features`.
    """

    features: tuple[str, ...]
    target: Literal["model", "population"]
    p: int
    level: float
    adjustment: str
    link: str
    rows: int
    raw: Floats
    """The estimates before those below zero are raised to it."""
    covariance: Floats
    lower: Floats
    upper: Floats
    p_values: Floats
    excess: Floats
    """The most that the estimate may be too high for reasons other than chance."""
    shortfall: Floats
    """The most that it may be too low."""
    identified: Bools
    """False if others fix part of it, most of its levels are rare, or `open_share` is over half."""
    open_share: Floats | float = 0.0
    """The share of the width of `size`'s interval that comes from unlike learners disagreeing."""
    dof: float = np.inf
    family: str | None = None
    refit: Floats | None = None
    """Two rows, a and b: a fit to a fresh sample of this size has variance a + b theta."""

    @property
    def title(self) -> str:
        family = "" if self.family is None else f", {self.family} family"
        return f"{measure_label(self.p, self.link)}{family}, {self.rows:,} rows"

    @property
    def about(self) -> About:
        return self.target

    @property
    def varies(self) -> str:
        what = "The rows vary; the model is fixed"
        if self.target == "population":
            what = "The rows, their outcomes and the fit all vary"
        return f"{what} ({100 * self.level:g}% intervals)."

    @cached_property
    def estimate(self) -> Floats:
        return frozen(np.maximum(self.raw, 0))

    @cached_property
    def se(self) -> Floats:
        return frozen(np.sqrt(np.diag(self.covariance)))

    @cached_property
    def above(self) -> Bools:
        """True at [a, b] if a is shown to be more important than b. All entries hold jointly."""
        least, most = self.estimate - self.excess, self.estimate + self.shortfall
        return frozen(confirmed_orderings(least, most, self.covariance, self.level, self.dof))

    @property
    def _order(self) -> list[int]:
        return np.argsort(-self.raw, kind="stable").tolist()

    def table(self) -> pd.DataFrame:
        """Return one row per feature, the most important first.

        `size` and its bounds are theta to the power 1 / p: a typical SHAP value on the link scale.
        The rank intervals hold for all features at once.
        """
        table = pd.DataFrame(
            {
                "feature": self.features,
                "theta_hat": self.estimate,
                "theta_lower": self.lower,
                "theta_upper": self.upper,
                "se": self.se,
                "rank": np.argsort(self._order) + 1,
                "rank_lower": 1 + self.above.sum(axis=0),
                "rank_upper": len(self.features) - self.above.sum(axis=1),
                "p_value_nonzero": self.p_values,
                "p_value_adjusted": adjust(self.p_values, self.adjustment),
                "size": self.estimate ** (1 / self.p),
                "size_lower": self.lower ** (1 / self.p),
                "size_upper": self.upper ** (1 / self.p),
                "identified": self.identified,
                "open_share": self.open_share,
            }
        )
        return table.take(self._order).reset_index(drop=True)

    def compare(self, a: str, b: str) -> dict[str, float]:
        """Test whether two features are equally important.

        Returns
        -------
        dict
            `diff` (theta of `a` less that of `b`), `se_diff`, `z_stat`, a two-sided `p_value`,
            `ci_lower` and `ci_upper`. These hold for one pair chosen before seeing the table;
            `orderings` allows for looking at all.
        """
        require_columns(self.features, (a, b), "Feature")
        if a == b:
            raise InputError(f"Both features to compare are {a!r}. Name two different ones.")
        pair = i, j = [self.features.index(a), self.features.index(b)]
        variance = difference_errors(self.covariance[np.ix_(pair, pair)])[0, 1:] ** 2
        found = biased_difference(
            Inference(self.estimate[[i]] - self.estimate[j], variance, self.level, self.dof),
            self.excess[i] + self.shortfall[j],
            self.shortfall[i] + self.excess[j],
        )
        return {name: value.item() for name, value in found.items()}

    def orderings(self) -> pd.DataFrame:
        """Return each feature and the next in rank, and whether that order is confirmed."""
        higher, lower = self._order[:-1], self._order[1:]
        return pd.DataFrame(
            {
                "higher": [self.features[a] for a in higher],
                "lower": [self.features[b] for b in lower],
                "diff": self.estimate[higher] - self.estimate[lower],
                "confirmed": self.above[higher, lower],
            }
        )

    def material(self, threshold: float, *, scale: Scale = "theta") -> pd.DataFrame:
        """Say of each feature whether it is `material`, `immaterial` or `undecided`.

        Parameters
        ----------
        threshold : float
            A feature is material if its whole interval is above this, and immaterial if below.
        scale : {"theta", "link"}, default="theta"
            The threshold's units: those of `theta_hat`, which for p = 2 are the link scale
            squared, or those of `size`. With a log link, a size of 0.05 is a typical effect of
            about 5%, and for p = 2 equals a theta of 0.0025.

        Returns
        -------
        DataFrame
            `feature`, the estimate and its bounds on that scale, and `verdict`.
        """
        if not 0 < threshold < np.inf:
            raise InputError(f"threshold is {threshold}. Give a number above zero.")
        table = self.table()[["feature", *_columns(scale)]]
        lower, upper = table.iloc[:, 2], table.iloc[:, 3]
        verdict = np.select(
            [lower > threshold, upper < threshold], ["material", "immaterial"], "undecided"
        )
        return table.assign(verdict=verdict)

    @with_notes
    def plot(
        self, ax: "Axes | None" = None, *, top_n: int | None = 20, scale: Scale = "link"
    ) -> "Axes":
        """Draw bars with intervals, and a line wherever all above it outrank all below it."""
        if top_n is not None and top_n < 1:
            raise InputError(f"top_n is {top_n}. Give a positive number, or None for all.")
        table = self.table()
        names = dict(zip(_columns(scale), ("estimate", "lower", "upper"), strict=True))
        above = self.above[np.ix_(self._order, self._order)]
        table["divides"] = [above[: k + 1, k + 1 :].all() for k in range(len(table))]
        table["shown_nonzero"] = table["p_value_adjusted"] < 1 - self.level
        return plot_importance(
            table.rename(columns=names),
            top_n=top_n,
            xlabel=f"{measure_label(self.p, self.link, scale)}, in the {self.target}",
            level=self.level,
            ax=ax,
        )


def _columns(scale: Scale) -> list[str]:
    if scale not in _PREFIXES:
        raise InputError(f"Unknown scale {scale!r}. Choose from theta and link.")
    prefix = _PREFIXES[scale]
    return ["theta_hat" if scale == "theta" else prefix, f"{prefix}_lower", f"{prefix}_upper"]


def biased_difference(
    diff: Inference, excess: Floats | float, shortfall: Floats | float
) -> dict[str, Floats]:
    """Test differences against zero, counting only the part that bias cannot explain."""
    least, most = diff.estimate - excess, diff.estimate + shortfall
    beyond, margin = replace(diff, estimate=np.clip(0, least, most)), diff.margin
    return {
        "diff": diff.estimate,
        "se_diff": diff.se,
        "z_stat": beyond.z,
        "p_value": beyond.p_value,
        "ci_lower": least - margin,
        "ci_upper": most + margin,
    }
