"""A treatment as the columns of a curve, and the values at which the curve is read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from shapaudit.arrays import Floats, Ints
from shapaudit.data.bins import commonest, quantiles
from shapaudit.data.columns import OTHER, is_categorical, level_codes, numbers
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.regression.families import Family

_GRID = np.r_[1, 5:100:5, 99]
_KNOTS = np.array([1, 5, 15, 35, 65, 85, 95, 99])
_FEW_KNOTS = np.array([5, 35, 65, 95])
_ENOUGH_FOR_KNOTS = 1_000
_REACH = 5
_MOST_LEVELS = 12
_FEWEST_IN_LEVEL = 20

Grid = tuple[pd.Index, Floats, tuple[int, int]]
"""Values, the share of rows that each stands for, and the positions of the two usually compared."""


def grid_of(column: pd.Series, mass: Floats, shares: Floats) -> Grid:
    """Return the distinct quantiles of a numeric column; for a lopsided one, also its extremes."""
    values = numbers(column)
    grid, ends = quantiles(values, mass, shares), quantiles(values, mass, np.array([0.05, 0.95]))
    if len(ends) < 2:
        ends = grid if len(grid) > 1 else quantiles(values, mass, np.array([0.0, 1.0]))
        grid = np.union1d(grid, ends)
    known = np.isfinite(values)
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, values[known])
    weight = np.bincount(nearest, mass[known], len(grid)) / mass[known].sum()
    low, high = (int(np.abs(grid - end).argmin()) for end in (ends[0], ends[-1]))
    return pd.Index(grid.astype(int) if column.dtype.kind in "iu" else grid), weight, (low, high)


def common_levels(column: pd.Series, mass: Floats, count: int) -> Grid:
    """Return up to `count` of a column's commonest labels, in their own order."""
    codes, levels = level_codes(column)
    totals = np.bincount(codes + 1, mass)[1:].astype(np.float64)
    kept = np.sort(commonest(totals, count)[0])
    return levels[kept], totals[kept] / totals[kept].sum(), _two_largest(totals[kept])


def _two_largest(weight: Floats) -> tuple[int, int]:
    top = np.argsort(-weight, kind="stable")[:2]
    return int(top.min()), int(top.max())


@dataclass(frozen=True, eq=False)
class Dose:
    """Columns that, with a constant, span the curves that a treatment may have."""

    rows: Floats
    points: Floats
    """The same columns at each value of the grid."""
    grid: Grid
    primary: int
    """The number of leading columns that determine the others."""
    compared: Ints
    """The positions in the grid between which the curve is well enough known to compare."""


def as_dose(column: pd.Series, sample: Sample, family: Family) -> Dose:
    """Return indicators for labels, and for numbers a natural cubic spline."""
    # A ratio is learnt from the rarer kind of row: those with an event, or those without.
    informative = sample.mass > 0
    if family.name != "gaussian":
        flipped = family.name == "binomial" and sample.response.mean() > 0.5
        informative &= sample.response != (1 if flipped else 0)
    if is_categorical(column):
        return _indicators(column, sample.mass, informative.astype(np.float64))
    values, _, ends = grid = grid_of(column, sample.mass, _GRID / 100)
    treatment, points = numbers(column), values.to_numpy(np.float64)
    shares = (_KNOTS if informative.sum() >= _ENOUGH_FOR_KNOTS else _FEW_KNOTS) / 100
    knots = np.union1d(quantiles(treatment, sample.mass, shares), points[list(ends)])
    spline = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")

    def columns(at: Floats) -> Floats:
        # The curve runs straight past the outer knots, but no stray value may steer all of it.
        span = knots[-1] - knots[0]
        at = np.clip(at, knots[0] - _REACH * span, knots[-1] + _REACH * span)
        inside, line = np.clip(at, knots[0], knots[-1]), (at - knots[0]) / span
        if len(knots) == 2:
            return line[:, None]
        return np.column_stack([line, spline(inside) + spline(inside, 1) * (at - inside)[:, None]])

    places = np.flatnonzero(np.isin(points, knots))
    compared = places[(places >= ends[0]) & (places <= ends[1])]
    return Dose(columns(treatment), columns(points), grid, 1, compared)


def _indicators(column: pd.Series, mass: Floats, informative: Floats) -> Dose:
    """Give each level a column, pooling those with too little in them to have their own."""
    codes, levels = level_codes(column)
    support = np.bincount(codes, informative)
    kept = commonest(support, _MOST_LEVELS, support >= _FEWEST_IN_LEVEL)[0]
    if len(kept) < len(levels) and support.sum() - support[kept].sum() < _FEWEST_IN_LEVEL:
        kept = kept[:-1]
    if not (count := len(kept)):
        raise InputError(
            f"Too few levels of {column.name!r} have {_FEWEST_IN_LEVEL} rows or events to be "
            "compared. Merge its levels, or use more data."
        )
    kept = np.sort(kept)
    place = np.full(len(levels), count)
    place[kept] = np.arange(count)
    labels = pd.Index([*levels[kept], *([OTHER] if count < len(levels) else [])], dtype=object)
    weight = np.bincount(place[codes], mass) / mass.sum()
    points = np.delete(np.eye(len(labels)), weight.argmax(), axis=1)
    grid = (labels, weight, _two_largest(weight))
    return Dose(points[place[codes]], points, grid, points.shape[1], np.arange(len(labels)))
