"""One feature seen three ways: rows' SHAP values, the model's ALE and the outcome's own curve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import MISSING, OTHER, is_categorical, label, numbers
from shapaudit.data.frames import Table, require_columns
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import ALE, accumulate
from shapaudit.explain.effects.grid import Bins, Feature, feature_name
from shapaudit.explain.effects.outcome_curve import OutcomeCurve, outcome_curves
from shapaudit.explain.rows import drawn_by_mass
from shapaudit.plots.curves import plot_feature_effect
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DOTS = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class FeatureEffect(Result):
    """Three curves of one feature, all centred and on the model's link scale."""

    ale: ALE
    outcome: OutcomeCurve | None
    _shap: pd.DataFrame

    @property
    def title(self) -> str:
        methods = "SHAP and ALE" if self.outcome is None else "SHAP, ALE and the outcome's curve"
        return f"{methods} for {self.ale.feature} (SHAP of {len(self._shap):,} rows)"

    @property
    def about(self) -> About:
        return "model" if self.outcome is None else "population"

    @property
    def varies(self) -> str:
        outcome = " The outcome's intervals also allow for its noise and for the fit."
        model = "SHAP and ALE describe the fixed model; the ALE band allows for the rows sampled."
        return model + outcome * (self.outcome is not None)

    def table(self) -> pd.DataFrame:
        """Return every plotted number: method (ale, outcome or shap), level, value, effect, lower,
        upper and weight. `value` is NaN for labels and for missing values."""
        ale = self.ale.table()
        found = {"ale": _places(ale["value"]).join(ale[["effect", "lower", "upper", "weight"]])}
        if self.outcome is not None:
            found["outcome"] = self.outcome.table()
        whole = pd.concat(found | {"shap": self._shap}, names=["method"])
        return whole.reset_index("method").reset_index(drop=True)

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw SHAP as dots, ALE as a line or round points, and the outcome as diamonds."""
        return plot_feature_effect(
            self.ale.table(),
            self._shap,
            None if self.outcome is None else self.outcome.table(),
            kind=self.ale.kind,
            rug=self.ale.rug,
            xlabel=self.ale.feature,
            ylabel=f"Effect ({self.ale.link} scale)",
            ax=ax,
        )


def feature_effect(
    model: Any,
    X: Table,
    feature: Feature,
    y: PerRow = None,
    *,
    bins: Bins = None,
    family: str | None = None,
    positive: Any = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> FeatureEffect:
    """Set a feature's SHAP dependence and ALE beside the outcome's own de-biased curve.

    Parameters
    ----------
    model : fitted model or callable
    X : table of shape (n_rows, n_features)
    feature : str or int
    y : str or array, optional
        The outcome. Without it, only the model's two views are shown.
    bins : int or sequence of float, optional
        As in `ale`.
    family : str, optional
        Inferred from `y` if not given. If its link is not the model's, the outcome is fitted by a
        family whose link is.
    weights, exposure, offset, groups : str or array, optional
    output : str or int, optional
    level : float, default=0.95
    seed, n_jobs, progress
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    FeatureEffect
        The dots are up to 2,000 rows drawn by weight, explained against all of `X`.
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
        study = Study(sample, model, output, family, level=level, seed=seed)
        scored, name, outcome = study.scored, feature_name(study.model.features, feature), None
        ale = accumulate(study, [name], bins)[name]
        if y is not None:
            require_columns(sample.features, [name], "Feature")
            if study.matched is None:
                raise InputError(
                    f"Target {sample.target!r} cannot be fitted on the model's scale "
                    f"({ale.link}), so the two cannot be compared. Leave out y, or choose a family "
                    "with the model's link."
                )
            outcome = outcome_curves(study.matched)[name]
        rows = drawn_by_mass(sample.mass, DOTS, seed)
        background = scored.as_background(sample.mass / sample.mass.sum())
        shap = scored.take(rows).attribute(background, seed=seed).values
        column = shap[:, scored.model.features.index(name)]
        return combine(study, rows, column, ale, outcome)


def combine(
    study: Study, rows: Ints, shap: Floats, ale: ALE, outcome: OutcomeCurve | None
) -> FeatureEffect:
    """Join a feature's curves, on one scale, and the SHAP values of some `rows`."""
    sample = study.sample
    dots = _places(sample.table[ale.feature].take(rows)).assign(
        effect=shap, weight=sample.mass[rows]
    )
    if ale.kind == "categorical":
        ale = ale.pooled(study.least_rows)
        dots["level"] = dots["level"].where(
            dots["level"].isin(_places(ale.table()["value"])["level"]), OTHER
        )
    return study.stating(
        FeatureEffect(study.stating(ale), outcome and study.stating(outcome), dots)
    )


def _places(column: pd.Series) -> pd.DataFrame:
    level = [MISSING if pd.isna(value) else label(value) for value in column]
    value = np.nan if is_categorical(column) else numbers(column)
    return pd.DataFrame({"level": level, "value": value})
