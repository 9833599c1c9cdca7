"""The audit, from a user's table and options to the finished result."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from shapaudit.auditing import provenance
from shapaudit.auditing.result import Audit
from shapaudit.auditing.run import Run
from shapaudit.auditing.subject import prepare
from shapaudit.causal.graph import as_graph
from shapaudit.data.batches import Whole
from shapaudit.data.bins import Banding
from shapaudit.data.sample import PerRow, in_row_order, row_labels
from shapaudit.inference.intervals import critical_value
from shapaudit.learning.crossfit import cross_fit
from shapaudit.pricing.prices import known_dispersion
from shapaudit.regression.families import choose_family
from shapaudit.runtime.threads import running, stage
from shapaudit.stats.bandfit import check_band_count


def audit(
    data: Any,
    target: PerRow,
    *,
    exposure: PerRow = None,
    model: Any = None,
    features: Collection[str] | None = None,
    weights: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    drop: Collection[str] = (),
    categorical: Collection[str] = (),
    protected: Collection[str] = (),
    compare_model: Any = None,
    output: str | int | None = None,
    held_out: PerRow = None,
    graph: Any = None,
    threshold: float | None = None,
    base_levels: Mapping[str, Any] | None = None,
    level: float = 0.95,
    seed: int = 0,
    title: str | None = None,
    allow_pickle: bool = False,
    read_options: Mapping[str, Any] | None = None,
    command: str | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Audit:
    """Run every method on shared fits, and give each feature a verdict with its reasons.

    Parameters
    ----------
    data : table, or path of a CSV, TSV, Excel or Parquet file
    target : column name or array
    exposure, weights, offset, groups : column name or array, optional
    model : fitted model, callable or path, optional
        It predicts the target per unit of exposure. By default LightGBM is fitted to the data.
    features : list of str, optional
        By default, every column with no other role, except identifiers, free text, constants and
        columns that give the target away.
    family : str, optional
        gaussian, binomial, poisson, gamma or tweedie. By default it is inferred from the target.
    drop, categorical, protected : list of str
        Columns to leave out; columns whose numbers are codes; and columns that are never features
        but are checked for proxies.
    compare_model : fitted model, callable or path, optional
        An earlier version of `model`.
    output : label or position, optional
        Which output of a model that has several.
    held_out : True, column name or mask, optional
        The rows that `model` never saw. Otherwise its performance is labelled in-sample.
    graph : edge list, networkx graph, text or path, optional
        A causal graph. Without one the audit makes no causal claim.
    threshold : float, optional
        The least typical effect that matters, on the link scale: 0.02 is about 2% under a log
        link. By default, a tenth of the standard deviation of the predictions.
    base_levels : mapping of features to levels, optional
        For relativities. By default, the level with the most exposure.
    level : float, default=0.95
    seed : int, default=0
    title : str, optional
    allow_pickle : bool, default=False
        Load a model from a pickle or joblib file, which can run any code.
    read_options : mapping, optional
        Options of `read_table`.
    command : str, optional
        The command to record in the pack as the way to run it again.
    n_jobs : int, optional
    progress : bool, default=False

    Returns
    -------
    Audit
        With `verdicts()`, `save(path)` and each method's own result.
    """
    given = dict(locals())
    critical_value(level)
    roles = ("target", "exposure", "weights", "offset", "groups", "held_out", "features", "drop")
    for name in roles[:6]:
        given[name] = in_row_order(given[name], row_labels(data), name.capitalize())
    with running(n_jobs, progress):
        with stage("Reading the data"):
            subject = prepare(
                data,
                {name: given[name] for name in (*roles, "categorical", "protected", "seed")},
                model=model,
                compare_model=compare_model,
                output=output,
                allow_pickle=allow_pickle,
                read_options=read_options or {},
            )
        sample = subject.roles.sample
        causes = None if graph is None else as_graph(graph)
        if causes is not None:
            causes.require([*sample.table.columns, sample.target])
        bases = {
            subject.roles.resolve(k, "Base level for"): v for k, v in (base_levels or {}).items()
        }
        banding = Banding.of(Whole(sample), sample.features, base_levels=bases)
        chosen = choose_family(sample, family)
        if known_dispersion(chosen, None):  # Its relativities need a fit on all the bands.
            check_band_count(banding.cuts.values())
        fit = cross_fit(sample, chosen, seed=seed, whole=subject.model is None)
        scored = subject.model or fit.whole
        assert scored is not None
        run = Run(subject, fit, scored, banding, level, seed)
        return Audit(
            heading=title or f"Audit of {sample.target}",
            roles=subject.roles,
            family=fit.family.name,
            family_inferred=family is None,
            model=scored.model.description,
            model_given=subject.model is not None,
            **run.results(threshold, causes),
            omitted=run.omitted,
            provenance=provenance.record(_changed(given), command, sample, scored.prediction),
        )


def _changed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that can change the results and are not at their defaults."""
    defaults = {name: p.default for name, p in inspect.signature(audit).parameters.items()}
    return {
        name: value
        for name, value in given.items()
        if name not in ("command", "n_jobs", "progress") and value is not defaults[name]
    }
