"""Accumulated local effects: the public functions."""

from collections.abc import Sequence
from typing import Any

from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import ALE, accumulate_over
from shapaudit.explain.effects.grid import Bins, Feature, as_list, feature_name, feature_names
from shapaudit.explain.effects.surface import Surface
from shapaudit.io.streams import as_batches, is_streamed
from shapaudit.models.read import read_model
from shapaudit.runtime.threads import running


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
    options = {"weights": weights, "exposure": exposure, "groups": groups}
    single = len(as_list(feature)) == 1
    with running(n_jobs, progress):
        if not residualize and single:
            found = ale_curves(model, X, feature, bins=bins, output=output, level=level, **options)
            return next(iter(found.values()))
        if is_streamed(X) or (residualize and not single):
            raise InputError(
                "Pairs and residuals need a table in memory, and cannot be combined. Ask for one "
                "feature with residualize=False, or load the table."
            )
        sample = as_sample(X, **options)
        scored = read_model(model, sample).select(output).on(sample.table)
        names = feature_names(scored.model.features, feature)
        # Imported here so that a plain curve does not wait for the learner's libraries.
        if residualize:
            from shapaudit.explain.effects.ale_residual import residualized

            return residualized(scored, sample, names[0], bins=bins, level=level, seed=seed)
        from shapaudit.explain.effects.ale_pairs import accumulate_pair

        pair = (names[0], names[1])
        return accumulate_pair(scored, sample, pair, bins=bins, level=level, seed=seed)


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
        read = read_model(model, batches.first).select(output)
        wanted = read.features if features is None else as_list(features)
        names = [feature_name(read.features, feature) for feature in wanted]
        scored = batches.derive(lambda sample: (sample, read.on(sample.table)))
        return accumulate_over(batches, scored, names, bins, level)
