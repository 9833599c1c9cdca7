"""Factor tables from mean SHAP values by band."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from shapaudit.data.batches import Whole
from shapaudit.data.bins import Choices
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.effects.outcome_curve import outcome_curves
from shapaudit.io.streams import as_batches, is_streamed
from shapaudit.models.read import read_model
from shapaudit.models.scales import for_ratios
from shapaudit.pricing.factor_plan import check_scale, relativities_of
from shapaudit.pricing.factor_table import Relativities
from shapaudit.pricing.prices import for_scoring
from shapaudit.runtime.threads import running
from shapaudit.study import Study


def relativities(
    model: Any,
    X: Table,
    exposure: PerRow = None,
    base_levels: Mapping[str, Any] | None = None,
    *,
    y: PerRow = None,
    bands: Choices = None,
    scale: str | None = None,
    weights: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    dispersion: float | None = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Relativities:
    """Turn a model into a factor table, with intervals.

    Parameters
    ----------
    model : fitted model or callable
        Predicts the outcome per unit of exposure.
    X : table, path of Parquet data, or Dask DataFrame
        Without `y`, pass the training rows: the intervals are those of a fit to this much exposure.
    exposure : array or column name, optional
    base_levels : mapping, optional
        A level for any feature; for a numeric one, a band's label or a number within it. The
        default is the level with most exposure.
    y : array or column name, optional
        The outcome. With it, `relativity` is estimated from the outcome, free of the model's
        shrinkage, and the model's own stands beside it. The table must then be in memory.
    bands : int or mapping, optional
        About how many bands to cut numeric features into or, by feature, that number or the values
        at which bands start. For labels, a number keeps that many levels, the rarest sharing one.
    scale : {"ratio", "odds ratio", "difference"}, optional
        By default, odds ratios for a probability, ratios for a model that is never negative, and
        otherwise differences.
    weights, offset, groups : array or column name, optional
    family : str, optional
        By default it is inferred from the model and `y`.
    dispersion : float, optional
        Used without `y`: the variance of a row of unit exposure over the family's variance
        function. It is taken as 1 for binary outcomes and small counts, and is otherwise unknown.
    output : str or int, optional
        Which output of a model that has several.
    level : float, default=0.95
    seed : int, default=0
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    Relativities
        Its `varies` says what the intervals cover, and `distance()` how far it is from the model.
    """
    options = {"weights": weights, "exposure": exposure, "offset": offset, "groups": groups}
    if y is not None and is_streamed(X):
        raise InputError("Relativities from the outcome need X in memory. Load it, or leave out y.")
    with running(n_jobs, progress):
        samples = (
            as_batches(X, **options)
            if y is None
            else Whole(as_sample(X, y, positive=positive, **options))
        )
        read = read_model(model, samples.first).select(output)
        if scale in (None, "ratio"):
            read = for_ratios(read, samples.first.table)
        study = Study(
            samples.derive(partial(replace, features=read.features)),
            read,
            named_family=family,
            level=level,
            seed=seed,
            band_choices=bands,
            base_levels=base_levels,
        )
        if y is None:
            return study.stating(relativities_of(study, None, scale, dispersion))
        check_scale(scale)
        study = for_scoring(study)
        return study.stating(relativities_of(study, outcome_curves(study), scale, dispersion))
