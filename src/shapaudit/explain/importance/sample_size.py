"""Whether the data are enough: how the intervals narrow as rows are added."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table
from shapaudit.data.players import FeatureGroups
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.importance.population import population_importance_of
from shapaudit.explain.importance.result import Importance, check_options
from shapaudit.plots.importance import plot_widths
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
_LEADING = 3


@dataclass(frozen=True, eq=False, repr=False)
class SampleSizeCheck(Result):
    """Population importance on nested subsamples, the whole sample last."""

    results: tuple[Importance, ...]
    precision: float
    """The widest interval that is good enough, as a share of the largest size."""

    @property
    def title(self) -> str:
        return "Width of the importance intervals against the number of rows"

    @property
    def about(self) -> About:
        return "population"

    @property
    def varies(self) -> str:
        return f"{self.results[-1].varies} {self.statement}"

    def _leading(self) -> pd.DataFrame:
        table = self.results[-1].table()
        return table[table["identified"] | (table["open_share"] >= 0.5)].head(_LEADING)

    @property
    def relative_width(self) -> float:
        """The median width of the three leading sizes' intervals, over the largest size."""
        leading = self._leading()
        if not (leading["p_value_adjusted"] < 1 - self.results[-1].level).any():
            return np.inf
        largest = leading["size"].max()
        width = (leading["size_upper"] - leading["size_lower"]).median()
        return float(width / largest) if largest > 0 else np.inf

    @property
    def enough(self) -> bool:
        return self.relative_width <= self.precision

    @property
    def statement(self) -> str:
        """Whether the data are enough, in plain words."""
        rows, width = self.results[-1].rows, self.relative_width
        if np.isinf(width):
            return (
                f"The data are too few to size any feature, or the features tell little: in "
                f"{rows:,} rows no leading feature's importance is shown to be above zero."
            )
        found = f"the leading features' intervals span {width:.0%} of the largest effect"
        if self.enough:
            return f"The data are enough to size the leading features: with {rows:,} rows, {found}."
        needed = float(f"{rows * (width / self.precision) ** 2:.1e}")
        return (
            f"The data are too few to size the leading features: with {rows:,} rows, {found}. "
            f"Bringing that down to {self.precision:.0%} would take roughly {needed:,.0f} rows."
        )

    def table(self) -> pd.DataFrame:
        """Return `feature`, `rows`, `size` and its bounds, `width` and `ideal_width`.

        Widths are on the link scale. The ideal is the whole sample's, scaled by 1 / sqrt(rows).
        """
        whole = self.results[-1]
        order = whole.table()["feature"]
        pieces = []
        for result in self.results:
            table = result.table().set_index("feature").loc[order]
            sizes = table[["size", "size_lower", "size_upper"]]
            pieces.append(sizes.assign(width=table["size_upper"] - table["size_lower"]))
        for result, piece in zip(self.results, pieces, strict=True):
            piece.insert(0, "rows", result.rows)
            piece["ideal_width"] = pieces[-1]["width"] * np.sqrt(whole.rows / result.rows)
        return pd.concat(pieces).reset_index()

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top_n: int = 5) -> "Axes":
        """Draw the widths of the leading features' intervals beside the 1 / sqrt(rows) line."""
        table = self.table()
        leading = table["feature"].isin(self.results[-1].table()["feature"][:top_n])
        return plot_widths(table[leading], ax=ax)


def sample_size_check(
    X: Table,
    y: PerRow,
    *,
    shares: Sequence[float] = _SHARES,
    precision: float = 0.3,
    exposure: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    p: int = 2,
    weights: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    feature_groups: FeatureGroups | None = None,
    learner: Any = None,
    n_folds: int = 5,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> SampleSizeCheck:
    """Repeat `population_importance` on subsamples, and say whether the data are enough.

    Parameters
    ----------
    shares : sequence of float, default=(1/16, 1/8, 1/4, 1/2)
        The subsamples' sizes. One that is too small to analyse is left out.
    precision : float, default=0.3
        The data are enough if the three leading features' intervals, at the median, span at most
        this share of the largest effect.
    X, y, exposure, family, p, weights, offset, groups, feature_groups, learner, n_folds, level, \
seed, n_jobs, progress
        As in `population_importance`.
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    SampleSizeCheck
        With `statement`, `enough`, `table()` and `plot()`.
    """
    p = check_options(p, level, "holm")
    if not (precision > 0 and all(0 < share < 1 for share in shares)):
        raise InputError("Give shares between 0 and 1, and a precision above zero.")
    with running(n_jobs, progress):
        sample = as_sample(
            X,
            y,
            weights=weights,
            exposure=exposure,
            offset=offset,
            groups=groups,
            positive=positive,
        )
        options: dict[str, Any] = {"learner": learner, "feature_groups": feature_groups}
        study = Study(
            sample, named_family=family, level=level, seed=seed, n_folds=n_folds, **options
        )
        full = population_importance_of(study, p)
        return study.stating(sample_size_of(study, full, shares, precision))


def sample_size_of(
    study: Study,
    full: Importance,
    shares: Sequence[float] = (1 / 16, 1 / 4),
    precision: float = 0.3,
) -> SampleSizeCheck:
    """Add subsamples to `full`, the study's population importance."""
    sample = study.sample
    unit = np.arange(len(sample)) if sample.groups is None else sample.groups
    units = int(unit.max()) + 1
    # Folds come from the plain seed, and must not depend on which rows are kept.
    place: Floats = np.random.default_rng([study.seed, 1]).permutation(units)[unit] / units
    results = []
    for share in sorted(shares):
        part = sample.take(place < share)
        if len(np.unique(part.response[part.mass > 0])) < 2:
            continue
        try:
            results.append(population_importance_of(study.on(part), full.p))
        except InputError:
            continue  # The whole sample passed the same checks, so this one is just too small.
    return SampleSizeCheck((*results, full), precision)
