"""Who moves in price between two versions of a model, set against the noise of a mere refit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.bins import Bands, Choices
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.inference.estimates import UNBOUNDED, difference, interval, mean_of, quotient
from shapaudit.plots.pricing import plot_moves, plot_segments
from shapaudit.pricing.moves import Moves
from shapaudit.pricing.prices import for_scoring, known_family, prices
from shapaudit.pricing.tables import rows_of, stacked
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_SEGMENTS = 15


@dataclass(frozen=True, eq=False, repr=False)
class PriceChanges(Result):
    """The new model's prices against the old one's, on the same rows, weighted by exposure."""

    relative: bool
    """True if changes are shares of the old price, False if they are differences."""
    noise: str
    """Sentences on where the refit noise comes from."""
    _summary: pd.DataFrame
    _distribution: pd.DataFrame
    _segments: pd.DataFrame

    @property
    def title(self) -> str:
        return f"Price changes ({'shares of the old price' if self.relative else 'differences'})"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        return f"Rows vary; both models are fixed. {self.noise}"

    def table(self) -> pd.DataFrame:
        """Return measure, estimate, lower, upper, and the same measure of `refit_noise`."""
        return self._summary.copy()

    def distribution(self) -> pd.DataFrame:
        """Return the share of exposure in each band of change, and the same for `refit_noise`."""
        return self._distribution.copy()

    def segments(self, feature: str | None = None) -> pd.DataFrame:
        """Return the change in mean price in each band of `feature`, or of every feature.

        Two refits would differ by less than `refit_noise` at the given level. `beyond_noise` allows
        for the number of segments, by Holm's method, and is missing where the noise is unknown.
        """
        return rows_of(self._segments, feature)

    @with_notes
    def plot(
        self, ax: "Axes | None" = None, *, kind: str = "distribution", feature: str | None = None
    ) -> "Axes":
        """Draw the "distribution" of changes, or the "segments" that stand out most from noise."""
        if kind not in ("distribution", "segments"):
            raise InputError(f"Unknown plot {kind!r}. Choose from distribution and segments.")
        if kind == "distribution" and feature is None:
            return plot_moves(self._distribution, ax=ax)
        table = self.segments(feature)
        size = table["change"].abs() / table["refit_noise"].fillna(table["exposure"] ** -0.5)
        chosen = size.fillna(0).nlargest(_SHOWN_SEGMENTS).index
        shown = table.loc[chosen if feature is None else chosen.sort_values()]
        ax = plot_segments(shown, relative=self.relative, ax=ax)
        if len(shown) < len(table):
            ax.set_ylabel(f"Clearest {len(shown)} of {len(table):,}")
        return ax


def price_changes(
    old: Any,
    new: Any,
    X: Table,
    y: PerRow = None,
    *,
    refits: Sequence[Any] = (),
    learner: Any = None,
    bands: Choices = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> PriceChanges:
    """Find who moves in price between two models, and whether a refit alone would do as much.

    Parameters
    ----------
    old, new : fitted model or callable
    X : table
        Noise is that of models trained on as much exposure as this.
    y : array or column name, optional
        The outcome, from which refit noise is estimated.
    refits : sequence of fitted models, optional
        The old specification fitted again, as it would be in practice. Their differences from
        `old` are the noise in individual prices.
    learner : scikit-learn-style estimator, optional
        Without `refits`, this is fitted to two halves of the rows to find that noise. Pass `old`
        itself if it is such an estimator. The default is shapaudit's small, steady learner.
    bands : int or mapping, optional
        The segments, as in `relativities`.
    weights, exposure, offset, groups : array or column name, optional
    family : str, optional
        By default it is inferred from the old model and `y`.
    output : str or int, optional
        Which output of models that have several.
    level : float, default=0.95
    seed : int, default=0
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    PriceChanges
    """
    if not isinstance(refits, list | tuple):
        raise InputError("refits must be a list of fitted models. Put a single one in brackets.")
    if learner is not None and (y is None or refits):
        raise InputError("A learner is refitted to the outcome. Pass y, and no `refits`, with it.")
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
        options: dict[str, Any] = {"learner": learner, "band_choices": bands}
        study = Study(sample, old, output, family, level=level, seed=seed, **options)
        after, *again = (prices(study.read(m).on(sample.table), sample) for m in (new, *refits))
        study = study if y is None else for_scoring(study)
        return study.stating(price_changes_of(study, prices(study.scored, sample), after, again))


def price_changes_of(
    study: Study, old: Floats, new: Floats, refits: Sequence[Floats] = ()
) -> PriceChanges:
    """Compare two sets of predicted means on the sample's rows."""
    sample, level = study.sample, study.level
    moves = Moves(sample, old, new, known_family(study), tuple(refits), level)
    share = moves.share
    noise, words = moves.individual_noise(study.learner, study.seed)
    change = moves.change(old, new)

    total = difference(mean_of(new, share), mean_of(old, share))
    total = quotient(total, mean_of(old, share)) if moves.relative else total
    margin = moves.segment(Bands.whole(len(sample)))["refit_noise"].iloc[0]
    summary = [
        {
            "measure": "change in mean price",
            **interval(total, sample, level, (-1, np.inf) if moves.relative else UNBOUNDED),
            "refit_noise": margin,
        }
    ]
    for name, measure in moves.measures().items():
        within = (0, np.inf if measure is np.abs else 1)
        found = interval(mean_of(measure(change), share), sample, level, within)
        usual = np.mean([share @ measure(draw) for draw in noise]) if noise else np.nan
        summary.append({"measure": name, **found, "refit_noise": usual})

    segments = stacked({n: moves.segment(cut) for n, cut in study.bands.items()})
    return PriceChanges(
        moves.relative,
        f"{words} {moves.segment_words}",
        pd.DataFrame(summary),
        moves.distribution(noise),
        moves.judged(segments),
    )
