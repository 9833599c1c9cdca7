"""Importance with intervals: of a model, or of the population behind the data."""

from typing import Any

from shapaudit.data.frames import Table
from shapaudit.data.players import FeatureGroups
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.importance.model import model_importance_of
from shapaudit.explain.importance.result import Importance, check_options
from shapaudit.io.streams import as_batches
from shapaudit.runtime.threads import running
from shapaudit.study import Study


def model_importance(
    model: Any,
    X: Table,
    *,
    p: int = 2,
    weights: PerRow = None,
    exposure: PerRow = None,
    groups: PerRow = None,
    feature_groups: FeatureGroups | None = None,
    output: str | int | None = None,
    level: float = 0.95,
    adjust: str = "holm",
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Importance:
    """Measure how much a fitted model uses each feature: the mean of |SHAP|^p.

    Parameters
    ----------
    model : fitted model or callable
    X : table, path of Parquet data, or Dask DataFrame
        The rows to average over. They are also the background.
    p : {2, 1}, default=2
        Mean squared or mean absolute SHAP value.
    weights, exposure : array or column name, optional
        A row counts in proportion to their product.
    groups : array or column name, optional
        Clusters of rows that are not independent, such as one customer's.
    feature_groups : mapping of name to features, optional
        Features to treat as one.
    output : str or int, optional
        Which output to explain, if the model has several.
    level : float, default=0.95
        Coverage of each interval, and of all rank intervals together.
    adjust : {"holm", "bonferroni", "bh"}, default="holm"
        How `p_value_adjusted` allows for testing every feature.
    seed : int, default=0
        Used only if the model's SHAP values have to be sampled.
    n_jobs : int, optional
        Threads; by default, every core.
    progress : bool, default=False
        Show progress bars on a terminal.

    Returns
    -------
    Importance

    Notes
    -----
    The model is fixed and only the rows vary. Any feature that the model touches is above zero,
    noise included; `population_importance` says whether a feature matters.
    """
    p = check_options(p, level, adjust)
    with running(n_jobs, progress):
        batches = as_batches(X, weights=weights, exposure=exposure, groups=groups)
        batches = batches.derive(Sample.with_lists)
        study = Study(batches, model, output, level=level, seed=seed, feature_groups=feature_groups)
        return study.stating(model_importance_of(study, p, adjust))


def population_importance(
    X: Table,
    y: PerRow,
    *,
    exposure: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    p: int = 2,
    weights: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    feature_groups: FeatureGroups | None = None,
    learner: Any = None,
    model: Any = None,
    output: str | int | None = None,
    n_folds: int = 5,
    level: float = 0.95,
    adjust: str = "holm",
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Importance:
    """Estimate how much each feature matters to the true link(E[y | x]): the mean of |SHAP|^p.

    Parameters
    ----------
    X : table
    y : array or column name
        The outcome.
    exposure : array or column name, optional
        The outcome is modelled per unit of exposure, and a row counts in proportion to it.
    family : {"gaussian", "binomial", "poisson", "gamma", "tweedie"}, optional
        Sets the link. By default it is inferred from `y`, and the result states it.
    offset : array or column name, optional
        A known term on the link scale. It gets no share of the importance.
    learner : scikit-learn-style estimator, optional
        Cross-fitted in place of the default, a smooth fit finished by LightGBM.
    model : fitted model or callable, optional
        Used in place of cross-fitting. It must not have been trained on any row of `X`.
    n_folds : int, default=5
    seed : int, default=0
        Sets the folds.
    p, weights, groups, feature_groups, output, level, adjust, n_jobs, progress
        As in `model_importance`. The rows of one of `groups` stay in one fold.
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    Importance

    Notes
    -----
    The learner's error is removed to first order by a Newton step on held-out rows, so the
    intervals allow the rows, their outcomes and the fit to vary. They are no causal claim.
    """
    # Imported here so that explaining a model does not wait for the learner's library.
    from shapaudit.explain.importance.population import population_importance_of
    from shapaudit.learning.crossfit import held_out_fit

    p = check_options(p, level, adjust)
    if learner is not None and model is not None:
        raise InputError(
            "Both learner and model are given. Pass an unfitted learner to cross-fit, or a fitted "
            "model with rows that it never saw."
        )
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
        options: dict[str, Any] = {"learner": learner, "feature_groups": feature_groups}
        study = Study(
            sample, model, output, family, level=level, seed=seed, n_folds=n_folds, **options
        )
        if model is not None:
            study.knowing(fit=held_out_fit(study.model, sample, study.family, seed))
        return study.stating(population_importance_of(study, p, adjust))
