"""Second-order accumulated local effects: what a pair does beyond its members' main effects."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.explain.effects.grid import Bins, Grid, Matrix, grid_of
from shapaudit.explain.effects.surface import Surface, check_pair, surface_table
from shapaudit.inference.covariance import JACKKNIFE_PARTS, jackknife, jackknife_parts
from shapaudit.study import Study


@dataclass(frozen=True, eq=False)
class _Side:
    """One feature of the pair. Rows lie in slots, as `Grid.locate` finds them."""

    step: Ints
    """The step that each slot's rows take, named by the point that it leads to."""
    steps: sparse.csr_array
    """The same as a (steps, slots) matrix."""
    place: sparse.csr_array
    """(slots, points): a numeric bin lies midway between its edges."""
    paths: Matrix
    ordered: int
    """How many of the first steps follow one another along a number line."""

    @classmethod
    def of(cls, grid: Grid) -> "_Side":
        every, size = np.arange(len(grid)), len(grid)
        ordered = 0 if grid.kind == "categorical" else len(grid.present)
        step = every.copy()
        for root in np.flatnonzero(grid.parent == every):
            leading_off = np.flatnonzero((grid.parent == root) & (every != root))
            if len(leading_off):
                step[root] = grid.child[root] if grid.child[root] != root else leading_off[0]
        behind = np.where((every < ordered) & (grid.kind == "numeric"), grid.parent, every)
        same = sparse.eye_array(size, format="csr")
        return cls(step, same[step].T.tocsr(), (same + same[behind]) / 2, grid.paths(), ordered)


def accumulate_pair(study: Study, features: tuple[str, str], bins: Bins = None) -> Surface:
    """Return the pair's accumulated second differences, less all that is additive in them."""
    scored, sample, level, seed = study.scored, study.sample, study.level, study.seed
    if bins is None:
        bins = int(np.clip(np.sqrt(len(sample) / 50), 4, 20))
    a, b = (grid_of(sample, name, bins) for name in features)
    check_pair(a, b)
    side_a, side_b = _Side.of(a), _Side.of(b)
    slot_a, slot_b = (grid.locate(scored.frame[grid.feature])[0] for grid in (a, b))
    high_a, high_b = side_a.step[slot_a], side_b.step[slot_b]
    corners = [
        first * len(b) + second
        for first in (high_a, a.parent[high_a])
        for second in (high_b, b.parent[high_b])
    ]
    found = scored.change(features, np.stack(corners), a.donors.merge(b.donors, how="cross"))
    twist = found[0] - found[1] - found[2] + found[3]

    shape, cells = (len(a), len(b)), len(a) * len(b)
    cell = slot_a * len(b) + slot_b
    part, count = jackknife_parts(len(sample), sample.groups, JACKKNIFE_PARTS, seed)
    parts: Array = np.stack(
        [
            np.bincount(part * cells + cell, values, count * cells).reshape(count, *shape)
            for values in (sample.mass * twist, sample.mass)
        ],
        axis=1,
    )
    whole = parts.sum(axis=0)
    effect, *without = (_accumulate(side_a, side_b, *sums) for sums in (whole, *(whole - parts)))
    weight = side_a.place.T @ whole[1] @ side_b.place
    rows = np.bincount(cell[sample.mass > 0], minlength=cells).reshape(shape)
    table = surface_table(a, b, effect, jackknife(effect, without, level).margin, weight, rows)
    return Surface(features, "Second-order accumulated local effect", scored.model.link.name, table)


def _accumulate(a: _Side, b: _Side, twists: Floats, mass: Floats) -> Floats:
    from scipy import ndimage

    step_mass = a.steps @ mass @ b.steps.T
    filled = step_mass > 1e-12 * step_mass.max()
    mean = (a.steps @ twists @ b.steps.T) / np.where(filled, step_mass, np.inf)
    # An empty cell between numbers copies the nearest that has rows. Any other adds nothing.
    inner = np.s_[1 : a.ordered, 1 : b.ordered]
    if filled[inner].any():
        nearest = ndimage.distance_transform_edt(
            ~filled[inner], return_distances=False, return_indices=True
        )
        mean[inner] = mean[inner][tuple(nearest)]
    surface = a.paths @ mean @ b.paths.T
    surface -= _main_effect(a, b, mean, mass)[:, None] + _main_effect(b, a, mean.T, mass.T)
    return surface - np.average(a.place @ surface @ b.place.T, weights=mass)


def _main_effect(own: _Side, other: _Side, mean: Floats, mass: Floats) -> Floats:
    """Return the first-order accumulated local effect of the surface along `own`."""
    rises, weight = mean @ other.paths.T @ other.place.T, own.steps @ mass
    totals = weight.sum(axis=1)
    return own.paths @ ((rises * weight).sum(axis=1) / np.where(totals > 0, totals, np.inf))
