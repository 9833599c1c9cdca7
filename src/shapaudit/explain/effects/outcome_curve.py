"""The outcome's own curve: its de-biased mean SHAP value in each band of a feature.

A learner shrinks effects and lends them to correlated features. So the outcome is refitted, from
the out-of-fold predictions, on terms whose SHAP values are known, every band among them. The
correction's SHAP values are added to the learner's, and its covariance gives the intervals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapaudit.arrays import Floats
from shapaudit.data.bins import Bands, Choices
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.frames import Table, require_columns
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.inference.intervals import Inference
from shapaudit.inference.means import band_means, infer_mean
from shapaudit.learning.crossfit import CrossFit
from shapaudit.models.links import Link
from shapaudit.plots.pricing import plot_levels
from shapaudit.regression.bands import band_design, check_band_count, fit_bands
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import parallel_map, running
from shapaudit.study import Study
from shapaudit.trees.rules import FIRST, SHAPLEY, Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeCurve(Result):
    """Mean SHAP value of the true regression function in each band, on the family's link scale."""

    feature: str
    labels: tuple[str, ...]
    value: Floats
    """The feature's mean in each band; NaN for labels and for the missing band."""
    weight: Floats
    inference: Inference
    """Joint over the bands."""
    link: Link
    base: float
    """The mean link-scale prediction, from which SHAP values are measured."""
    overlap: float
    """How many times wider the intervals are than if no other feature overlapped this one."""

    @property
    def title(self) -> str:
        return f"The outcome's curve for {self.feature} ({self.link.name} scale)"

    @property
    def about(self) -> About:
        return "population"

    @property
    def varies(self) -> str:
        return "Rows, outcomes and the fit vary. Each interval is for one band."

    def table(self) -> pd.DataFrame:
        """Return one row per band: level, value, effect, lower, upper, weight."""
        found = self.inference
        return pd.DataFrame(
            {
                "level": self.labels,
                "value": self.value,
                "effect": found.estimate,
                "lower": found.lower,
                "upper": found.upper,
                "weight": self.weight,
            }
        )

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the effects with their intervals, over the weight in each band."""
        table = self.table().rename(columns={"weight": "exposure"})
        scale = f"Mean SHAP value ({self.link.name} scale)"
        return plot_levels(table, "effect", self.feature, scale, neutral=0.0, ax=ax)


def outcome_curve(
    X: Table,
    y: PerRow,
    feature: str,
    *,
    bands: Choices = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> OutcomeCurve:
    """Estimate how the outcome itself depends on a feature, given the others.

    Parameters
    ----------
    X : table
    y : array or column name
    feature : str
    bands : int or mapping, optional
        As in `relativities`.
    weights, exposure, offset, groups : array or column name, optional
    family : str, optional
        By default it is inferred from `y`.
    level : float, default=0.95
    seed : int, default=0
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    OutcomeCurve
        Comparable with a model's SHAP dependence or ALE on the same link scale. It is not causal.
    """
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
        require_columns(sample.features, [feature := str(feature)], "Feature")
        study = Study(sample, named_family=family, level=level, seed=seed, band_choices=bands)
        return study.stating(outcome_curves(study)[feature])


def outcome_curves(study: Study) -> dict[str, OutcomeCurve]:
    """Return every feature's curve, from one joint fit. Too many bands are refused first."""
    cuts, level = study.bands, study.level
    check_band_count(cuts.values())
    fit, sample, names = study.fit, study.sample, study.sample.features
    mass = sample.mass
    values = [_finite_numbers(sample.table[name]) for name in names]
    shapes = _shapes(fit, [cuts[name] for name in names], values)
    # What the learner found beyond main effects is one more term, with SHAP values `shap - alone`.
    beyond = fit.split.gather(
        [(f.attribution() - f.attribution(FIRST)).sum(axis=1) for f in fit.folds]
    )
    owners = np.array([owner for owner, _ in shapes], np.int64)
    dense = np.array([*(term for _, term in shapes), beyond / _unit(fit)])
    del shapes
    design = band_design([cuts[name] for name in names], dense)
    found = fit_bands(design, fit.likelihood)
    step = found.coefficients
    base = float(np.average(fit.prediction + design.times(step), weights=mass))
    shap_of, alone, unit = _columns(fit, SHAPLEY), _columns(fit, FIRST), _unit(fit)

    def curve(j: int) -> OutcomeCurve:
        cut, block, own = cuts[names[j]], design.blocks[j], np.flatnonzero(owners == j)
        weight = cut.totals(mass)
        shap = shap_of(j)
        joint = (shap - alone(j)) / unit
        shap += step[block][cut.index] + step[own] @ dense[own]
        means = band_means(shap + step[len(owners)] * joint, cut, mass, sample.groups, level)
        # Shapes average zero in every band, so their coefficients do not move the means.
        moves = sparse.eye_array(len(weight), len(step), k=block.start, format="lil")
        moves[:, [len(owners)]] = (cut.totals(mass * joint) / weight)[:, None]
        centred = means.plus(found.covariance(moves.tocsr(), means.dof)).centred(weight)
        # The centre moves with the mix of bands, and takes the whole curve with it.
        mix = infer_mean(centred.estimate[cut.index], mass, groups=sample.groups)
        inference = centred.plus(mix.covariance)
        value = _finite_means(values[j], cut, mass)
        link, overlap = fit.family.link, found.overlaps[j]
        return OutcomeCurve(names[j], cut.labels, value, weight, inference, link, base, overlap)

    return dict(zip(names, parallel_map(curve, range(len(names))), strict=True))


def _columns(fit: CrossFit, rule: Rule) -> Callable[[int], Floats]:
    """Return a function that gives one feature's out-of-fold attributions."""
    pieces = [fold.attribution(rule) for fold in fit.folds]
    return lambda feature: fit.split.gather([piece[:, feature] for piece in pieces])


def _unit(fit: CrossFit) -> float:
    """Return the size of a typical effect. A learnt term divided by it has no units."""
    return (float(np.std(fit.sample.response)) or 1.0) if fit.family.name == "gaussian" else 1.0


def _shapes(fit: CrossFit, cuts: list[Bands], values: list[Floats]) -> list[tuple[int, Floats]]:
    """Return each numeric feature's slope and learnt shape, less their means in each band.

    Without them, an error inside one feature's bands would be put down to a correlated feature.
    """
    mass, alone, shapes = fit.sample.mass, _columns(fit, FIRST), []
    for j, (cut, value) in enumerate(zip(cuts, values, strict=True)):
        slope = np.nan_to_num(value - _finite_means(value, cut, mass)[cut.index])
        if np.abs(slope).max() > 1e-9 * np.abs(np.nan_to_num(value)).max():
            learnt = alone(j) / _unit(fit)
            learnt -= _finite_means(learnt, cut, mass)[cut.index]
            shapes += [(j, slope / np.nanstd(value)), (j, learnt)]
    return shapes


def _finite_numbers(column: pd.Series) -> Floats:
    if is_categorical(column):
        return np.broadcast_to(np.nan, len(column))
    values = numbers(column)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def _finite_means(values: Floats, cut: Bands, mass: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return cut.totals(mass * np.nan_to_num(values)) / cut.totals(mass * ~np.isnan(values))
