"""Accumulated local effects: the public functions."""

from collections.abc import Sequence
from typing import Any

from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import ALE, accumulate
from shapaudit.explain.effects.ale_pairs import accumulate_pair
from shapaudit.explain.effects.ale_residual import residualized
from shapaudit.explain.effects.grid import Bins, Feature, as_list, feature_name, feature_names
from shapaudit.explain.effects.surface import Surface
from shapaudit.io.streams import as_batches, is_streamed
from shapaudit.runtime.threads import running
from shapaudit.study import Study


def ale(
    model: Any,
    X: Table,
    feature: Feature | Sequence[Feature],
    *,
    residualize: bool = False,
    bins: Bins = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    groups: PerRow = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> ALE | Surface:
    """Show how a model's prediction moves with a feature, without leaving the data.

    Each row is moved across its own bin of the feature. The changes are averaged in each bin,
    accumulated and centred.

    Parameters
    ----------
    model : fitted model or callable
    X : table of shape (n_rows, n_features)
        For one feature, not residualized, also a Parquet path or a Dask DataFrame.
    feature : str or int, or a pair of them
        A pair gives what the two do together beyond their main effects.
    residualize : bool, default=False
        Bin what is left of a numeric feature after predicting it from the others.
    bins : int or sequence of float, optional
        A number of bins of equal weight, or their edges. By default 10 to 100, depending on the
        number of rows (4 to 20 in a pair). With no more values than edges, each value is a point.
    weights, exposure : str or array, optional
        A row counts in proportion to their product.
    groups : str or array, optional
        Clusters of rows that are not independent.
    output : str or int, optional
        Which output of a model that has several.
    level : float, default=0.95
        Coverage of each interval.
    seed, n_jobs, progress
        The seed is used for residuals and for the intervals of a pair.

    Returns
    -------
    ALE, or Surface for a pair
        On the model's link scale.

    Notes
    -----
    This describes the model. If the model uses a proxy, the curve shows it, residualized or not.
    """
    with running(n_jobs, progress):
        batches = as_batches(X, weights=weights, exposure=exposure, groups=groups)
        study = Study(batches, model, output, level=level, seed=seed)
        names = feature_names(study.model.features, feature)
        if not residualize and len(names) == 1:
            return study.stating(accumulate(study, names, bins)[names[0]])
        if is_streamed(X) or (residualize and len(names) > 1):
            raise InputError(
                "Pairs and residuals need a table in memory, and cannot be combined. Ask for one "
                "feature with residualize=False, or load the table."
            )
        if residualize:
            return study.stating(residualized(study, names[0], bins))
        return study.stating(accumulate_pair(study, (names[0], names[1]), bins))


def ale_curves(
    model: Any,
    X: Table,
    features: Feature | Sequence[Feature] | None = None,
    *,
    bins: Bins = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    groups: PerRow = None,
    output: str | int | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = False,
) -> dict[str, ALE]:
    """Do as `ale` does for each of many features, reading the model and the rows only once.

    Parameters
    ----------
    features : sequence of str or int, optional
        By default, all. The other parameters are those of `ale`.

    Returns
    -------
    dict of str to ALE
    """
    with running(n_jobs, progress):
        batches = as_batches(X, weights=weights, exposure=exposure, groups=groups)
        study = Study(batches, model, output, level=level)
        known = study.model.features
        names = [
            feature_name(known, f)
            for f in (known if features is None else as_list(known, features))
        ]
        return {
            name: study.stating(curve) for name, curve in accumulate(study, names, bins).items()
        }
