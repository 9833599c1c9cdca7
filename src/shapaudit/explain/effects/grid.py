"""The values at which a feature's curve is computed, and the steps that join them."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from shapaudit.arrays import Floats, Ints
from shapaudit.data.batches import Batches, Whole, tallies
from shapaudit.data.bins import quantiles
from shapaudit.data.columns import MISSING, OTHER, distinct_labels, is_categorical, numbers, recode
from shapaudit.data.frames import require_columns
from shapaudit.data.sample import Sample
from shapaudit.data.tally import Tally
from shapaudit.errors import InputError
from shapaudit.explain.effects.level_order import chain, join_by_likeness, level_profiles
from shapaudit.trees.search import count_below

Feature = str | int
"""A column's name or position."""
Bins = int | Sequence[float] | None
"""A number of bins, or their edges. None chooses from the number of rows."""
Kind = Literal["numeric", "discrete", "categorical"]
Matrix: TypeAlias = Floats | sparse.csr_array

MOST_BINS = 1_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Points of one feature, each joined by a step to its parent.

    Numbers form a chain. So do a categorical's common levels, while each rare level hangs from the
    common one most like it. The missing value, if there is one, is the last point.
    """

    feature: str
    kind: Kind
    points: pd.Series
    """In the column's own type, ready to be given to the model."""
    missing: bool
    parent: Ints
    """The first point of the chain is its own parent."""
    child: Ints
    """The next point of the chain, or the point itself if there is none."""
    rug: Floats
    """Evenly spaced quantiles of a feature that holds numbers."""

    def __len__(self) -> int:
        return len(self.points)

    @property
    def present(self) -> pd.Series:
        return self.points.iloc[: len(self) - self.missing]

    @property
    def values(self) -> pd.Series:
        """The points as a table shows them."""
        if self.kind != "categorical":
            return self.points.copy()
        levels = list(self.present)
        if {MISSING, OTHER} & set(levels):
            levels = distinct_labels(levels)
        return pd.Series([*levels, *[MISSING] * self.missing], dtype=object)

    @property
    def donors(self) -> pd.DataFrame:
        return self.points.to_frame(self.feature)

    def paths(self) -> Matrix:
        """Return the matrix that adds up the steps from the start of the chain to each point."""
        point = step = np.arange(len(self))
        pieces = []
        while len(step):
            moves = self.parent[step] != step
            point, step = point[moves], step[moves]
            pieces.append((point, step))
            step = self.parent[step]
        point, step = np.concatenate(pieces, axis=1)
        return as_matrix(np.ones(len(point)), point, step, (len(self), len(self)))

    def locate(self, column: pd.Series) -> tuple[Ints, Floats]:
        """Return the point that each row is at or leads up to, and how far along the step it is."""
        if self.kind == "categorical":
            slot = recode(column, pd.Index(self.present.to_numpy(object), dtype=object))
            return np.where(slot < 0, len(self) - 1, slot), np.ones(len(slot))
        values, edges = numbers(column), numbers(self.present)
        if self.kind == "discrete":
            slot, along = count_below(edges[:-1], values), np.ones(len(values))
        else:
            slot = count_below(edges[1:-1], values)
            along = np.clip((values - edges[slot]) / np.diff(edges)[slot], 0, 1)
            slot += 1
        absent = np.isnan(values)
        slot[absent], along[absent] = len(self) - 1, 1.0
        return slot, along


def as_matrix(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Matrix:
    """Add up `values` into a matrix, which is sparse only if that is worth its overhead."""
    if shape[0] > 128:
        return sparse.csr_array((values, (rows, columns)), shape)
    flat = np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1])
    return flat.reshape(shape).astype(np.float64, copy=False)


def as_list(features: Sequence[str], wanted: Feature | Sequence[Feature]) -> list[Feature]:
    """Return one feature, or several, as a list."""
    named = isinstance(wanted, str) or (isinstance(wanted, tuple) and str(wanted) in features)
    return [wanted] if named or not isinstance(wanted, Sized) else list(wanted)  # type: ignore


def feature_names(features: Sequence[str], wanted: Feature | Sequence[Feature]) -> list[str]:
    """Return the names of one feature or of a pair."""
    several = as_list(features, wanted)
    if len(several) not in (1, 2):
        raise InputError(f"{len(several)} features were given. Name one, or a pair.")
    return [feature_name(features, feature) for feature in several]


def feature_name(features: Sequence[str], feature: Feature) -> str:
    """Return the name of a feature given by name or by position."""
    if isinstance(feature, int | np.integer) and str(feature) not in features:
        if not 0 <= feature < len(features):
            raise InputError(
                f"There is no feature at position {feature}: the data have {len(features)}. "
                "Give a name, or a position counted from 0."
            )
        return features[feature]
    require_columns(features, [str(feature)], "Feature")
    return str(feature)


def grid_of(sample: Sample, feature: str, bins: Bins = None) -> Grid:
    """Choose the grid of one column of a table in memory."""
    return choose_grids(Whole(sample), [feature], bins)[feature]


def choose_grids(batches: Batches[Sample], features: Sequence[str], bins: Bins) -> dict[str, Grid]:
    """Choose each feature's grid. It depends on neither the order nor the batching of the rows."""
    counts = tallies(batches, features)
    grids = {name: grid_from(name, counts[name], bins) for name in features}
    unordered = [
        grid
        for grid in grids.values()
        if grid.kind == "categorical"
        and len(grid) > 2
        and not (getattr(grid.points.dtype, "ordered", False) and len(grid) <= MOST_BINS)
    ]
    if unordered:
        profiles = batches.total(
            lambda sample: [
                level_profiles(sample, g.feature, g.locate(sample.table[g.feature])[0], len(g))
                for g in unordered
            ],
            "Ordering levels",
        )
        for grid, sums in zip(unordered, profiles, strict=True):
            parent, child = join_by_likeness(*sums)
            grids[grid.feature] = replace(grid, parent=parent, child=child)
    return grids


def grid_from(feature: str, counted: Tally, bins: Bins) -> Grid:
    """Chain a column's points in order. A missing value hangs from the median."""
    absent = counted.values.isna().to_numpy()
    present, missing = (counted.mass > 0) & ~absent, counted.values[(counted.mass > 0) & absent]
    points, mass = counted.values[present], counted.mass[present]
    kind: Kind = "categorical"
    rug, middle = np.zeros(0), np.argmax(mass) if len(mass) else 0
    if not is_categorical(counted.values):
        values = numbers(points)
        edges, kind = _edges(values, mass, int(counted.rows[present].sum()), bins, feature)
        points = in_type_of(counted.values, edges)
        if (finite := np.isfinite(values)).any():
            reached = np.cumsum(mass[finite])
            rug = values[finite][np.searchsorted(reached, np.linspace(0, reached[-1], 401))]
            middle = np.searchsorted(edges, rug[len(rug) // 2])
    parent, child = chain(np.arange(len(points)), len(points) + len(missing))
    if len(missing):
        parent[-1] = middle
        points = pd.concat([points, missing])
    return Grid(feature, kind, points.reset_index(drop=True), len(missing) > 0, parent, child, rug)


def in_type_of(column: pd.Series, values: Floats) -> pd.Series:
    """Undo `numbers`, so that the model sees the type it was given. Fractions stay fractions."""
    found = pd.Series(values, name=column.name)
    if column.dtype.kind == "M":
        dates = pd.to_datetime(found, unit="D", utc=True).dt.round("ms")
        return dates.dt.tz_convert(column.dt.tz).astype(column.dtype)
    if column.dtype.kind == "m":
        return pd.to_timedelta(found, unit="D").dt.round("ms").astype(column.dtype)
    if column.dtype.kind == "f" or (column.dtype.kind in "iu" and (values % 1 == 0).all()):
        return found.astype(column.dtype)
    return found


def quantile_edges(values: Floats, mass: Floats, rows: int, count: int | None) -> Floats:
    """Return inner edges that leave similar mass between them; by default, finer in the tails."""
    bins = count or _default_count(rows)
    tails = np.array([share for share in (0.001, 0.003) if not count and share * rows >= 50])
    return quantiles(values, mass, np.concatenate([tails, np.arange(1, bins) / bins, 1 - tails]))


def bin_count(bins: Bins, feature: str) -> int | None:
    """Return `bins` if it is a count, after checking it."""
    if not isinstance(bins, int | np.integer):
        return None
    if not 1 <= bins <= MOST_BINS:
        raise InputError(f"{feature!r} is given {bins} bins. Ask for 1 to {MOST_BINS:,}.")
    return int(bins)


def _default_count(rows: int) -> int:
    return int(np.clip(rows // 50, 10, 100))


def _edges(
    values: Floats, mass: Floats, rows: int, bins: Bins, feature: str
) -> tuple[Floats, Kind]:
    """Return the points of a column whose distinct `values` are given in order."""
    count, finite = bin_count(bins, feature), values[np.isfinite(values)]
    if len(finite) < 2:
        return values, "discrete"
    if bins is not None and count is None:
        inner = numbers(pd.Series(bins, name=f"bin edges of {feature}").infer_objects())
        bin_count(len(inner) + 1, feature)
    elif len(values) == len(finite) <= (count or _default_count(rows)) + 1:
        return values, "discrete"
    else:
        inner = quantile_edges(values, mass, rows, count)
    low, high = finite[[0, -1]]
    return np.unique([low, *inner[(inner > low) & (inner < high)], high]), "numeric"
