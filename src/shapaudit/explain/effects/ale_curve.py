"""Accumulated local effects of one feature (Apley and Zhu, 2020), from totals that add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.data.columns import MISSING, OTHER, label, numbers
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.explain.effects.grid import Bins, Grid, Kind, Matrix, as_matrix, choose_grids
from shapaudit.inference.constants import FEW_ROWS
from shapaudit.inference.means import BandTotals, band_totals, one_more_row
from shapaudit.models.model import Scored
from shapaudit.plots.curves import plot_curve
from shapaudit.plots.feature_axis import stretched
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import parallel_map
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_THINNER = 10  # A stretch is sparse if the data lie this many times more thinly than is typical.


@dataclass(frozen=True, eq=False, repr=False)
class ALE(Result):
    """How the prediction moves with one feature, averaged over rows that are nearby."""

    feature: str
    kind: Kind
    link: str
    """The name of the scale that effects are on."""
    rug: Floats
    """Evenly spaced quantiles of the feature, or of its residual."""
    _table: pd.DataFrame
    residualized: bool = False

    @property
    def title(self) -> str:
        name = "Residualized accumulated" if self.residualized else "Accumulated"
        return f"{name} local effects of {self.feature}"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        fixed = "the model and the residuals are" if self.residualized else "the model is"
        return f"Intervals allow for which rows were sampled; {fixed} fixed."

    def table(self) -> pd.DataFrame:
        """Return one row per point: value, effect, lower, upper, weight, rows and sparse.

        Effects average to zero by `weight`. For a numeric feature, `rows` and `sparse` describe
        the bin that ends at the point. A missing value comes last.
        """
        return self._table.copy()

    def pooled(self, least_rows: int) -> "ALE":
        """Return the curve with the levels of fewer rows averaged into one."""
        table = self._table
        rare = (table["rows"] < least_rows) & (table["value"] != MISSING)
        if not rare.any():
            return self
        rest, bounds = table[rare], ["effect", "lower", "upper"]
        row = {"value": OTHER, "weight": rest["weight"].sum(), "rows": rest["rows"].sum()}
        row |= dict(zip(bounds, np.average(rest[bounds], 0, rest["weight"]), strict=True))
        table = pd.concat([table[~rare], pd.DataFrame([row | {"sparse": True}])])
        last = np.argsort((table["value"] == MISSING).to_numpy(), kind="stable")
        return replace(self, _table=table.take(last).reset_index(drop=True))

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve and its band above a rug, with sparse regions shaded."""
        residual = ", less its prediction from the other features" if self.residualized else ""
        return plot_curve(
            self._table,
            kind=self.kind,
            rug=self.rug,
            xlabel=self.feature + residual,
            ylabel=f"Accumulated local effect ({self.link} scale)",
            ax=ax,
        )


def accumulate(study: Study, features: Sequence[str], bins: Bins = None) -> dict[str, ALE]:
    """Return several features' curves, from one pass of the model over the batches."""
    grids, link = choose_grids(study.batches, features, bins), study.model.link.name

    def add_up(batch: tuple[Sample, Scored]) -> list[BandTotals]:
        sample, rows = batch
        donors = rows.donors([grid.points for grid in grids.values()])
        return parallel_map(partial(local_effects, rows, donors, sample), grids.values())

    found = study.pairs.total(add_up, "Local effects")
    return {
        name: ALE(name, grid.kind, link, grid.rug, curve(grid, totals, study.level))
        for (name, grid), totals in zip(grids.items(), found, strict=True)
    }


def local_effects(scored: Scored, donors: Scored, sample: Sample, grid: Grid) -> BandTotals:
    """Total each row's changes in prediction over the steps next to it.

    A numeric row gives the change across its bin, and its place in the bin. Any other row gives the
    changes from its parent point and to its child point.
    """
    slot, along = grid.locate(scored.frame[grid.feature])
    route = np.array([grid.parent, np.arange(len(grid)), grid.child])
    if grid.kind == "numeric":
        first, second = scored.steps(grid.feature, donors, route[:2], slot)[0], along
    else:
        first, second = scored.steps(grid.feature, donors, route, slot)
    return band_totals(slot, len(grid), sample.mass, first, second, sample.groups)


def curve(grid: Grid, totals: BandTotals, level: float) -> pd.DataFrame:
    """Average, accumulate and centre the local effects, with errors by the delta method."""
    rise, mass, place, rows = _maps(grid, totals.rows)
    sums = totals.sums.ravel()
    _require_rows(grid, rows)
    scale = 1 / np.where(rows > 0, mass @ sums, np.inf)
    steps = scale * (rise @ sums)
    step_slopes = rise * scale[:, None] - mass * (scale * steps)[:, None]
    paths, weight = grid.paths(), place @ sums
    share = weight / weight.sum()
    effect = paths @ steps
    effect -= share @ effect

    # The Jacobian is `paths @ step_slopes` less `centre` in each row. Apart, they stay sparse.
    centre = (share @ paths) @ step_slopes + (effect / weight.sum()) @ place
    covariance = totals.scores.through(step_slopes).products
    with_centre = totals.scores.products @ centre
    variance = (
        ((paths @ covariance) * paths).sum(axis=1)
        - 2 * (paths @ (step_slopes @ with_centre))
        + centre @ with_centre
    )
    extra = one_more_row(covariance.diagonal(), rows)
    passing = share @ paths
    variance += paths @ (extra * (1 - 2 * passing)) + extra @ passing**2
    margin = replace(totals.scores, products=variance).inference(effect, level).margin
    return pd.DataFrame(
        {
            "value": grid.values,
            "effect": effect,
            "lower": effect - margin,
            "upper": effect + margin,
            "weight": weight,
            "rows": totals.rows,
            "sparse": thin(grid, totals.sums[:, 0], totals.rows),
        }
    )


def thin(grid: Grid, mass: Floats, rows: Ints) -> Bools:
    """Mark points with few rows, and numeric bins over which the rows are spread thinly."""
    found = rows < FEW_ROWS
    if grid.kind == "numeric":
        bins = slice(1, len(grid.present))
        found[bins] = rows[bins] < min(FEW_ROWS, np.median(rows[bins]) / 2)
        density = mass[bins] / np.diff(stretched(numbers(grid.present), grid.rug))
        found[bins] |= density * _THINNER < np.median(density)
        found[0] = found[1]
    return found


def _maps(grid: Grid, rows: Ints) -> tuple[Matrix, Matrix, Matrix, Ints]:
    """Map the totals to each step's rise, each step's mass and each point's mass; count rows."""
    size = len(grid)

    def pick(*terms: tuple[Ints, Ints, int, float]) -> Matrix:
        """Each term adds to `targets` a multiple of one of the totals of `slots`."""
        targets = np.concatenate([term[0] for term in terms])
        sources = np.concatenate([3 * slots + column for _, slots, column, _ in terms])
        values = np.concatenate([np.full(len(term[0]), term[3]) for term in terms])
        return as_matrix(values, targets, sources, (size, 3 * size))

    every = np.arange(size)
    down = np.flatnonzero(grid.parent != every)
    up = every[:0] if grid.kind == "numeric" else np.flatnonzero(grid.child != every)
    rise = pick((down, down, 1, 1), (grid.child[up], up, 2, 1))
    mass = pick((down, down, 0, 1), (grid.child[up], up, 0, 1))
    if grid.kind == "numeric":
        place = pick((every, every, 2, 1), (grid.parent, every, 0, 1), (grid.parent, every, 2, -1))
    else:
        place = pick((every, every, 0, 1))
    return rise, mass, place, (mass @ np.repeat(rows, 3)).astype(np.int64)


def _require_rows(grid: Grid, rows: Ints) -> None:
    empty = np.flatnonzero((rows == 0) & (grid.parent != np.arange(len(grid))))
    if len(empty):
        low, high = (label(grid.points[k]) for k in (grid.parent[empty[0]], empty[0]))
        raise InputError(
            f"No row has {grid.feature!r} above {low} and up to {high}, so its effect there cannot "
            "be measured. Remove one of those bin edges."
        )
