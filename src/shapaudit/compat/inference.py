"""`SHAPInference`: importance intervals under their familiar names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import special

from shapaudit.arrays import Floats
from shapaudit.compat.relativities import Source
from shapaudit.data.sample import PerRow, Sample, as_sample, in_row_order
from shapaudit.errors import InputError
from shapaudit.explain.importance.model import as_importance
from shapaudit.explain.importance.population import population_importance_of
from shapaudit.explain.importance.result import Importance, check_options
from shapaudit.inference.covariance import score_sums
from shapaudit.inference.means import infer_mean
from shapaudit.regression.design import Design
from shapaudit.regression.families import Family, choose_family
from shapaudit.regression.solver import Likelihood, fit_glm, influence
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SHAPInference:
    """Intervals for each feature's mean |SHAP|^p.

    Parameters
    ----------
    shap_values : array of shape (rows, features)
        Straight from `SHAPRelativities.shap_values`, it carries its rows, and the target is the
        population. Any other array gives the model target, with the background held fixed, and
        `p_value_nonzero` then asks whether the column helps to predict `y` beside the others.
    y : array
        The outcome on the same rows.
    feature_names : list of str, optional
    p : {2, 1}, default=2
    n_folds : int, default=5
    nuisance_estimator : scikit-learn-style estimator, optional
        Cross-fitted in place of the default learner.
    ci_level : float, default=0.95
    n_jobs, random_state : int, optional
    exposure : array, optional
        By default, the one given with the rows to `SHAPRelativities`.
    family : str, optional
        By default, the one that suits `y` and the model's link.
    """

    def __init__(
        self,
        shap_values: Any,
        y: PerRow,
        feature_names: Sequence[str] | None = None,
        p: float = 2,
        n_folds: int = 5,
        nuisance_estimator: Any = "gradient_boosting",
        *,
        ci_level: float = 0.95,
        n_jobs: int | None = None,
        random_state: int | None = None,
        exposure: PerRow = None,
        family: str | None = None,
    ) -> None:
        self._p, self._level = check_options(p, ci_level, "holm"), ci_level
        self._source: Source | None = getattr(shap_values, "source", None)
        self._values = np.asarray(shap_values, dtype=np.float64)
        if self._values.ndim != 2 or not np.isfinite(self._values).all():
            raise InputError("shap_values must be finite numbers, one column for each feature.")
        if self._source is None:
            self._sample = as_sample(self._values, y, exposure=exposure)
        else:
            rows, features = self._source.sample, list(self._source.model.features)
            y, exposure = (
                in_row_order(y, rows.index, "Target"),
                in_row_order(exposure, rows.index, "Exposure"),
            )
            exposure = rows.exposure if exposure is None else exposure
            self._sample = as_sample(rows.table[features], y, exposure=exposure)
        own = self._sample.features
        self._names = own if feature_names is None else tuple(map(str, feature_names))
        if not len(own) == len(self._names) == len(set(self._names)):
            raise InputError(
                f"feature_names must be {len(own)} different names, one for each column of values."
            )
        if self._source is not None and self._names != own and set(self._names) == set(own):
            raise InputError(f"feature_names are out of order. The columns are {', '.join(own)}.")
        default = isinstance(nuisance_estimator, str) and nuisance_estimator == "gradient_boosting"
        self._learner = None if default else nuisance_estimator
        self._family, self._n_folds = family, n_folds
        self._seed, self._n_jobs = random_state or 0, n_jobs

    @cached_property
    def result(self) -> Importance:
        """The whole result, with `material`, `orderings` and a note of its target."""
        sample = self._sample
        with running(self._n_jobs):
            if self._source is None:
                return self._from_bare_values(choose_family(sample, self._family))
            family = choose_family(sample, self._family, self._source.model)
            options: dict[str, Any] = {
                "seed": self._seed,
                "n_folds": self._n_folds,
                "learner": self._learner,
            }
            study = Study(sample, named_family=family, level=self._level, **options)
            return study.stating(
                replace(population_importance_of(study, self._p), features=self._names)
            )

    def _from_bare_values(self, family: Family) -> Importance:
        theta = infer_mean(np.abs(self._values) ** self._p, self._sample.mass, level=self._level)
        found = as_importance(
            self._names, theta, self._p, "holm", "model's scale", len(self._sample)
        )
        return replace(found, p_values=_predictive(self._values, self._sample, family))

    def fit(self) -> Self:
        """Compute the result. Other methods do so if this has not been called."""
        _ = self.result
        return self

    def importance_table(self) -> pd.DataFrame:
        """Return `Importance.table()`, with `sigma_hat` and the `target` that it is about."""
        table, result = self.result.table(), self.result
        table.insert(4, "sigma_hat", table["se"] * np.sqrt(result.rows))
        return table.assign(target=result.target)

    def ranking_ci(self, feature_a: str, feature_b: str) -> dict[str, float]:
        """Return `Importance.compare`, with a one-sided `p_value` for a being above b."""
        found = self.result.compare(feature_a, feature_b)
        return found | {"p_value": float(special.ndtr(-found["z_stat"]))}

    def plot_importance(self, top_n: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw `theta_hat` with its intervals, largest first."""
        return self.result.plot(ax, top_n=top_n, scale="theta")


def _predictive(values: Floats, sample: Sample, family: Family) -> Floats:
    """Return one-sided p-values for each column's slope in a GLM of the outcome on them all."""
    spread = values.std(axis=0)
    standard = (values - values.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    columns = np.vstack([np.ones(len(values)), standard.T])
    slopes, fit = fit_glm(Design(dense=columns), Likelihood.flat(sample, family))
    found = score_sums(influence(columns, fit)[0], None, sample.mass).inference(slopes, 0.95)
    return np.where(spread > 0, found.p_positive[1:], 1.0)
