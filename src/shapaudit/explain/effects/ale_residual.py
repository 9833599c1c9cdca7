"""Accumulated local effects along the part of a feature that the others do not predict."""

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.sample import Sample
from shapaudit.data.tally import tally
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import ALE, curve
from shapaudit.explain.effects.grid import (
    MOST_BINS,
    Bins,
    bin_count,
    grid_from,
    grid_of,
    quantile_edges,
)
from shapaudit.inference.means import band_totals
from shapaudit.models.model import Scored
from shapaudit.study import Study


def residualized(study: Study, feature: str, bins: Bins = None) -> ALE:
    """Bin the feature's cross-fitted residual, move each row across its bin, and accumulate."""
    scored, sample, level = study.scored, study.sample, study.level
    if is_categorical(scored.frame[feature]) or feature not in sample.features:
        raise InputError(
            f"Column {feature!r} is not a feature that holds numbers, so it has no residual. "
            "Use residualize=False."
        )
    fit = study.conditionals.of(feature)
    residual = pd.Series(fit.residual, name=feature)
    count = bin_count(bins, feature)
    if bins is None or count:  # As edges, so that even a few distinct residuals are binned.
        bins = list(quantile_edges(fit.residual, sample.mass, len(sample), count))
    grid = grid_from(feature, tally(residual, sample.mass), bins)
    slot, along = grid.locate(residual)
    rise = np.zeros(len(sample))
    if len(grid) > 1:
        edges, absent = numbers(grid.points), np.isnan(fit.residual)
        start = edges[grid.parent[slot]]
        width = np.where(absent, 0.0, edges[slot] - start)
        rise = _rise(scored, sample, feature, fit.prediction + start, width, absent)
    second = along if grid.kind == "numeric" else np.zeros(len(sample))
    totals = band_totals(slot, len(grid), sample.mass, rise, second, sample.groups)
    link = scored.model.link.name
    return ALE(feature, grid.kind, link, grid.rug, curve(grid, totals, level), residualized=True)


def _rise(
    scored: Scored, sample: Sample, feature: str, start: Floats, width: Floats, absent: Bools
) -> Floats:
    """Return each row's change from `start` over `width` or, if `absent`, to its own prediction.

    The model is asked only about values that occur, and joined by straight lines between them.
    Otherwise a narrow bin of a count would never reach the next whole number, and show no effect.
    """
    seen = grid_of(sample, feature, MOST_BINS)
    knots = numbers(seen.present)
    reach = np.minimum(width, knots[-1] - knots[0])
    low = np.clip(start, knots[0], knots[-1] - reach)
    ends = np.interp([low, low + reach], knots, np.arange(len(knots)))
    below = ends.astype(np.int64)
    index = np.concatenate([below, np.minimum(below + 1, len(knots) - 1)])
    found = scored.change([feature], index, seen.donors)
    at_low, at_high = found[:2] + (ends - below) * (found[2:] - found[:2])
    return np.where(absent, -at_low, (at_high - at_low) * width / np.where(reach > 0, reach, 1))
