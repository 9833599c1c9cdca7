"""How well a model predicts: deviance, Gini, actual against expected, and lift."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.bins import Bands, Choices
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.errors import InputError, ModelError
from shapaudit.inference.estimates import (
    UNBOUNDED,
    Estimate,
    difference,
    interval,
    mean_of,
    quotient,
)
from shapaudit.plots import pricing as plots
from shapaudit.pricing.experience import Experience
from shapaudit.pricing.prices import for_scoring, impossible, prices
from shapaudit.pricing.ranking import Ranking, area_under_curve
from shapaudit.pricing.tables import rows_of, stacked
from shapaudit.regression.families import Family
from shapaudit.regression.solver import Likelihood
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Basis = Literal["in-sample", "held out", "out-of-fold"]

_RANGES = {
    "deviance": (0.0, np.inf),
    "deviance explained": (-np.inf, 1.0),
    "gini": (-1.0, 1.0),
    "normalised gini": (-1.0, 1.0),
    "auc": (0.0, 1.0),
}
_BASES = {
    "in-sample": "The rows were not declared held out, so the figures may flatter the model.",
    "held out": "The rows were declared held out from training.",
    "out-of-fold": "Each row was predicted by a model fitted without it.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Performance(Result):
    """Measures of fit with intervals. Means are per unit of exposure and weighted by it."""

    basis: Basis
    family: str
    _metrics: pd.DataFrame
    _calibration: pd.DataFrame
    _factors: pd.DataFrame
    _double_lift: pd.DataFrame | None

    @property
    def title(self) -> str:
        return f"Performance, {self.basis} ({self.family} deviance)"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        return f"Rows and their outcomes vary; the predictions are fixed. {_BASES[self.basis]}"

    def table(self) -> pd.DataFrame:
        """Return one row per measure: metric, estimate, lower, upper, basis."""
        return self._metrics.assign(basis=self.basis)

    def calibration(self) -> pd.DataFrame:
        """Return actual against expected in bands of equal exposure, lowest prediction first."""
        return self._calibration.assign(basis=self.basis)

    def lift(self) -> pd.DataFrame:
        """Return the calibration table in multiples of the mean outcome."""
        table = self.calibration().drop(columns=["ratio", "lower", "upper"])
        if self._calibration["ratio"].isna().all():
            raise InputError("Lift needs an outcome that is never negative. Use calibration().")
        overall = np.average(table["actual"], weights=table["exposure"])
        table[["expected", "actual", "actual_lower", "actual_upper"]] /= overall
        return table

    def double_lift(self) -> pd.DataFrame:
        """Return outcomes and both models' predictions, in bands of the first over the second."""
        if self._double_lift is None:
            raise InputError("Double lift compares two models. Pass the second as `against`.")
        return self._double_lift.assign(basis=self.basis)

    def by_factor(self, feature: str | None = None) -> pd.DataFrame:
        """Return actual against expected in each band of `feature`, or of every feature."""
        return rows_of(self._factors, feature).assign(basis=self.basis)

    @with_notes
    def plot(
        self, ax: "Axes | None" = None, *, kind: str = "calibration", feature: str | None = None
    ) -> "Axes":
        """Draw "calibration", "lift" or "double_lift", or a feature's actual against expected."""
        if feature is not None:
            return plots.plot_experience(self.by_factor(feature), feature, "Mean outcome", ax=ax)
        if kind == "calibration":
            return plots.plot_calibration(self.calibration(), ax=ax)
        if kind == "lift":
            order = "Band of prediction, lowest first"
            return plots.plot_experience(self.lift(), order, "Multiple of the mean outcome", ax=ax)
        if kind == "double_lift":
            order = "Band of this model's prediction relative to the other's, lowest first"
            return plots.plot_experience(self.double_lift(), order, "Mean outcome", ax=ax)
        raise InputError(f"Unknown plot {kind!r}. Choose from calibration, lift and double_lift.")


def performance(
    model: Any,
    X: Table,
    y: PerRow,
    *,
    against: Any = None,
    held_out: bool = False,
    bands: Choices = None,
    quantiles: int = 10,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    output: str | int | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Performance:
    """Measure how well a model predicts the outcome.

    Parameters
    ----------
    model : fitted model or callable
        Predicts the outcome per unit of exposure.
    X : table
    y : array or column name
    against : fitted model or callable, optional
        A second model, for double lift and paired differences in deviance and Gini.
    held_out : bool, default=False
        Declare that no model was trained on these rows. Otherwise figures are labelled in-sample.
    bands : int or mapping, optional
        For actual against expected by factor, as in `relativities`.
    quantiles : int, default=10
        Bands of equal exposure for calibration and lift. Tied predictions are never split.
    weights, exposure, offset, groups : array or column name, optional
    family : str, optional
        Chooses the deviance. By default it is inferred from the model and `y`.
    output : str or int, optional
        Which output of a model that has several.
    level : float, default=0.95
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    Performance
    """
    if not isinstance(held_out, bool | np.bool_):
        raise InputError("held_out must be True or False. Pass only the held-out rows as X and y.")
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
        study = for_scoring(Study(sample, model, output, family, level=level, band_choices=bands))
        rival = None if against is None else prices(study.read(against).on(sample.table), sample)
        basis: Basis = "held out" if held_out else "in-sample"
        found = performance_of(study, prices(study.scored, sample), basis, rival, quantiles)
        return study.stating(found)


def performance_of(
    study: Study, mean: Floats, basis: Basis, rival: Floats | None = None, quantiles: int = 10
) -> Performance:
    """Score predicted means, and perhaps a rival's, against the sample's response."""
    sample, family, level = study.sample, study.family, study.level
    if quantiles < 2:
        raise InputError(f"quantiles is {quantiles}. Ask for at least 2.")
    for predicted in (mean, rival):
        if predicted is not None:
            _check_range(predicted, family)
    mass = sample.mass
    experience = Experience(sample, mean, family)
    ranking = Ranking.of(mean, mass)
    estimates = _measures(sample, family, mean, ranking, rival)
    metrics = pd.DataFrame(
        {"metric": name, **interval(found, sample, level, _RANGES.get(name, UNBOUNDED))}
        for name, found in estimates.items()
    )
    whole = experience.table(Bands.whole(len(sample)), level).iloc[0]
    if np.isfinite(whole["ratio"]):
        metrics.loc[len(metrics)] = ["actual / expected", *whole[["ratio", "lower", "upper"]]]
    else:
        gap = whole[["actual", "actual_lower", "actual_upper"]] - whole["expected"]
        metrics.loc[len(metrics)] = ["actual - expected", *gap]
    factors = {name: experience.table(cut, level) for name, cut in study.bands.items()}
    double_lift = None
    if rival is not None:
        positive = min(mean.min(), rival.min()) > 0
        # Rounding error alone must not rank the rows when one model is a multiple of the other.
        order = np.log(mean / rival).astype(np.float64).round(12) if positive else mean - rival
        cut = Ranking.of(order, mass).bands(quantiles)
        double_lift = experience.table(cut, level)
        double_lift.insert(4, "expected_other", cut.totals(mass * rival) / cut.totals(mass))
    calibration = experience.table(ranking.bands(quantiles), level)
    return Performance(basis, str(family), metrics, calibration, stacked(factors), double_lift)


def _check_range(mean: Floats, family: Family) -> None:
    outside = impossible(mean, family)
    if outside.any():
        raise ModelError(
            f"{outside.sum():,} predictions (the first is {mean[outside][0]:.4g}) are not possible "
            f"means of a {family.name} outcome, so its deviance is undefined. Pass a model that "
            "predicts the mean, or choose family='gaussian' for squared error."
        )


def _measures(
    sample: Sample, family: Family, mean: Floats, ranking: Ranking, rival: Floats | None
) -> dict[str, Estimate]:
    y, share = sample.response, ranking.share
    deviance = mean_of(family.deviance(y, mean), share)
    flat = Likelihood.flat(sample, family).mean
    null = mean_of(family.deviance(y, flat), share)
    if not null[0] > 0:
        raise InputError(
            f"Target column {sample.target!r} does not vary per unit of exposure among the rows "
            "that have weight, so there is nothing to predict. Choose a column that varies."
        )
    found = {"deviance": deviance, "deviance explained": quotient(difference(null, deviance), null)}
    amounts = Experience(sample, mean, family).positive
    ranked = ranking.concentration(y)
    perfect = Ranking.of(y, share).concentration(y)
    if amounts:
        found["gini"] = quotient(ranked, mean_of(y, share))
    if perfect[0] > 0:
        found["normalised gini"] = quotient(ranked, perfect)
    if family.name == "binomial":
        found["auc"] = area_under_curve(ranking, y)
    if rival is not None:
        saved = difference(mean_of(family.deviance(y, rival), share), deviance)
        found["deviance explained, gain on the other model"] = quotient(saved, null)
        gain = difference(ranked, Ranking.of(rival, share).concentration(y))
        if amounts:
            found["gini, gain on the other model"] = quotient(gain, mean_of(y, share))
        elif perfect[0] > 0:
            found["normalised gini, gain on the other model"] = quotient(gain, perfect)
    return found
