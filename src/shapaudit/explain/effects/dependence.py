"""Partial dependence (Friedman, 2001) and individual curves (Goldstein et al., 2015)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import numbers
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import thin
from shapaudit.explain.effects.grid import (
    Bins,
    Feature,
    Grid,
    Kind,
    bin_count,
    feature_names,
    grid_of,
    in_type_of,
)
from shapaudit.explain.effects.surface import Surface, check_pair, surface_table
from shapaudit.explain.rows import drawn_by_mass
from shapaudit.inference.covariance import ScoreSums, cluster_sizes, cluster_totals
from shapaudit.inference.estimates import UNBOUNDED
from shapaudit.limits import check_limit
from shapaudit.models.model import Scored
from shapaudit.plots.curves import plot_curve
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running, spans, tracked
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCK_CELLS = 8_000_000


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Result):
    """The mean prediction when every row is given the same value of one feature."""

    feature: str
    kind: Kind
    link: str
    """The name of the scale that effects are on."""
    centered: bool
    rug: Floats
    ice: Floats
    """(rows, points): the individual curves of `ice_rows`."""
    ice_rows: Ints
    _table: pd.DataFrame

    @property
    def title(self) -> str:
        return f"Partial dependence on {self.feature}"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        return "Intervals allow for which rows were sampled; the model is fixed."

    def table(self) -> pd.DataFrame:
        """Return one row per point: value, effect, lower, upper, weight, rows and sparse."""
        return self._table.copy()

    def ice_table(self) -> pd.DataFrame:
        """Return the individual curves: row (its position in the data), value and effect."""
        row, point = np.indices(self.ice.shape).reshape(2, -1)
        values = self._table["value"].array[point]
        return pd.DataFrame(
            {"row": self.ice_rows[row], "value": values, "effect": self.ice.ravel()}
        )

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve and its band over the individual curves."""
        what = "Change in prediction" if self.centered else "Prediction"
        return plot_curve(
            self._table,
            kind=self.kind,
            rug=self.rug,
            xlabel=self.feature,
            ylabel=f"{what} ({self.link} scale)",
            ice=self.ice,
            ax=ax,
        )


def partial_dependence(
    model: Any,
    X: Table,
    feature: Feature | Sequence[Feature],
    *,
    grid: Bins = None,
    ice: int | bool = 50,
    centered: bool = False,
    weights: PerRow = None,
    exposure: PerRow = None,
    groups: PerRow = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> PartialDependence | Surface:
    """Average the prediction over all rows with a feature, or a pair, set to each grid value.

    Parameters
    ----------
    model : fitted model or callable
    X : table of shape (n_rows, n_features)
    feature : str or int, or a pair of them
    grid : int or sequence of float, optional
        For numeric features, a number of quantiles (by default 50, or 12 in a pair) or the values
        themselves. Every level of a categorical is used, and so is the missing value.
    ice : int or bool, default=50
        How many rows, drawn by weight, keep their individual curves. True keeps all.
    centered : bool, default=False
        Measure every curve from its first point.
    weights, exposure : str or array, optional
        A row counts in proportion to their product.
    groups : str or array, optional
        Clusters of rows that are not independent.
    output : str or int, optional
        Which output of a model that has several.
    level : float, default=0.95
        Coverage of each interval.
    seed, n_jobs, progress
        The seed chooses the individual curves only.

    Returns
    -------
    PartialDependence, or Surface for a pair
        On the model's link scale, without any offset.

    Notes
    -----
    With correlated features this asks the model about rows that could not occur; `ale` does not.
    """
    with running(n_jobs, progress):
        sample = as_sample(X, weights=weights, exposure=exposure, groups=groups)
        study = Study(sample.with_lists(), model, output, level=level, seed=seed)
        names = feature_names(study.model.features, feature)
        if len(names) == 2:
            return study.stating(_over_pair(study, names, grid, centered))
        return study.stating(_over_one(study, names[0], grid, ice, centered))


def _over_one(
    study: Study, feature: str, grid: Bins, ice: int | bool, centered: bool
) -> PartialDependence:
    scored, sample = study.scored, study.sample
    points, mass = _points(sample, feature, 50 if grid is None else grid), sample.mass
    if ice < 0:
        raise InputError(f"ice is {ice}. Give a number of curves, or True for every row.")
    kept = drawn_by_mass(mass, len(mass) if ice is True else int(ice), study.seed)
    check_limit("result cells", len(kept) * len(points), "The set of ICE curves", "Lower `ice`.")
    ordered = points.kind != "categorical"
    predictions = _along(scored, points) if ordered else _at_each(scored, points.donors)
    effect, margin, curves = _averages(predictions, study, kept, centered)
    probability = scored.model.classes and scored.model.link.name == "identity"
    low, high = (-1.0 * centered, 1.0) if probability else UNBOUNDED
    slot, along = points.locate(scored.frame[feature])
    in_slot, ahead, rows = (
        np.bincount(slot, values, len(points)) for values in (mass, mass * along, mass > 0)
    )
    table = pd.DataFrame(
        {
            "value": points.values,
            "effect": effect,
            "lower": np.maximum(effect - margin, low),
            "upper": np.minimum(effect + margin, high),
            "weight": ahead + np.bincount(points.parent, in_slot - ahead, len(points)),
            "rows": rows.astype(np.int64),
            "sparse": thin(points, in_slot.astype(np.float64), rows.astype(np.int64)),
        }
    )
    link = scored.model.link.name
    return PartialDependence(feature, points.kind, link, centered, points.rug, curves, kept, table)


def _over_pair(study: Study, names: list[str], grid: Bins, centered: bool) -> Surface:
    scored, sample = study.scored, study.sample
    a, b = (_points(sample, name, 12 if grid is None else grid) for name in names)
    check_pair(a, b)
    donors, shape = a.donors.merge(b.donors, how="cross"), (len(a), len(b))
    effect, margin, _ = _averages(_at_each(scored, donors), study, np.arange(0), centered)
    cell = a.locate(scored.frame[a.feature])[0] * len(b) + b.locate(scored.frame[b.feature])[0]
    weight = np.bincount(cell, sample.mass, len(donors)).astype(np.float64).reshape(shape)
    rows = np.bincount(cell[sample.mass > 0], minlength=len(donors)).reshape(shape)
    table = surface_table(a, b, effect.reshape(shape), margin.reshape(shape), weight, rows)
    return Surface((a.feature, b.feature), "Partial dependence", scored.model.link.name, table)


def _points(sample: Sample, feature: str, grid: Bins) -> Grid:
    if count := bin_count(grid, feature):
        return grid_of(sample, feature, max(count - 1, 1))
    found = grid_of(sample, feature)
    if found.kind == "categorical":
        return found
    values = np.unique(numbers(pd.Series(grid, name=f"grid of {feature}").infer_objects()))
    if len(values) == 0 or not np.isfinite(values).all():
        raise InputError(f"The grid of {feature!r} is {grid}. Give finite numbers, or a count.")
    points = in_type_of(sample.table[feature], values)
    if found.missing:
        points = pd.concat([points, found.points.iloc[-1:]], ignore_index=True)
    every = np.arange(len(points))
    kind: Kind = "numeric" if len(values) > 1 else "discrete"
    return replace(found, kind=kind, points=points, parent=np.maximum(every - 1, 0), child=every)


def _blocks(points: int, rows: int) -> Iterator[tuple[int, int]]:
    blocks = spans(points, max(_BLOCK_CELLS // rows, 1))
    return tracked(blocks, "Partial dependence", len(blocks))


def _at_each(scored: Scored, donors: pd.DataFrame) -> Iterator[Floats]:
    """Yield every row's prediction under each donor in turn."""
    for span in _blocks(len(donors), len(scored)):
        for change in scored.change(list(donors.columns), np.arange(*span)[:, None], donors):
            yield scored.prediction + change


def _along(scored: Scored, grid: Grid) -> Iterator[Floats]:
    """Do as `_at_each` does, stepping from each number to the next."""
    together, start = np.zeros(len(scored), np.int64), scored.frame.copy(deep=False)
    start[grid.feature] = grid.points.array.take(together)
    yield (values := scored.model.on(start).prediction)
    donors = scored.donors([grid.points])
    for first, last in _blocks(len(grid) - 1, len(scored)):
        route = np.arange(first, last + 1)[:, None]
        for change in scored.steps(grid.feature, donors, route, together):
            yield (values := values + change)


def _averages(
    predictions: Iterator[Floats], study: Study, kept: Ints, centered: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the mean of each array of predictions, its margin of error, and the `kept` rows'."""
    sample = study.sample
    share, sizes = sample.mass / sample.mass.sum(), cluster_sizes(sample.mass, sample.groups)
    means, variances, curves, origin = [], [], [], None
    for values in predictions:
        if centered:
            origin = values if origin is None else origin
            values = values - origin
        curves.append(values[kept])
        means.append(np.einsum("i,i", values, share))
        scores = cluster_totals((values - means[-1]) * share, sample.groups)
        variances.append(np.einsum("i,i", scores, scores))
    found = ScoreSums(np.array(variances), sizes).inference(np.array(means), study.level)
    return found.estimate, found.margin, np.column_stack(curves)
