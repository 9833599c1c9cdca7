"""The audit, from a user's table and options to the finished result."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from shapaudit.auditing import provenance
from shapaudit.auditing.dependence import allow_for_time
from shapaudit.auditing.result import Audit
from shapaudit.auditing.roles import Roles
from shapaudit.auditing.steps import Steps
from shapaudit.auditing.subject import prepare
from shapaudit.causal.graph import as_graph
from shapaudit.data.bins import LEAST_SHOWN_ROWS, Choices
from shapaudit.data.frames import as_name, as_names, find_column
from shapaudit.data.players import FeatureGroups, as_players
from shapaudit.data.sample import PerRow, in_row_order, row_labels
from shapaudit.errors import InputError
from shapaudit.inference.intervals import critical_value
from shapaudit.io.output import existing_paths
from shapaudit.models.model import Scored
from shapaudit.pricing.factor_plan import check_bands
from shapaudit.regression.families import family_remarks
from shapaudit.runtime.threads import running, stage
from shapaudit.study import Study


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
    time: PerRow = None,
    independent: bool = False,
    counts: PerRow = None,
    positive: Any = None,
    family: str | None = None,
    drop: Collection[str] = (),
    categorical: Collection[str] = (),
    protected: Collection[str] = (),
    compare_model: Any = None,
    output: str | int | None = None,
    held_out: PerRow = None,
    graph: Any = None,
    treatments: Collection[str] | None = None,
    threshold: float | None = None,
    learner: Any = None,
    feature_groups: FeatureGroups | None = None,
    bands: Choices = None,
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
    exposure, weights, offset : column name or array, optional
    groups : column name or array, optional
        Marks rows that depend on each other. By default, an identifier that repeats.
    time : column name or array, optional
        Dates or numbers along which rows depend on each other. Blocks of time are then the groups.
        By default the residuals are tested along each date and along the order of the rows.
    independent : bool, default=False
        Declare each row one independent observation, so that no groups or blocks are looked for.
    counts : column name or array, optional
        How many identical rows each row stands for. The table is expanded to that many.
    model : fitted model, callable or path, optional
        It predicts the target per unit of exposure. By default `learner` is fitted to the data.
    features : list of str, optional
        By default, every column with no other role, except identifiers, free text, constants and
        columns that give the target away.
    positive : label, optional
        Of a target with two values, the one to code 1. By default it is the one that does not mean
        "no" or "control", or else the later in alphabetical order.
    family : str, optional
        gaussian, binomial, poisson, gamma or tweedie, or "tweedie:1.3" to set the power. By default
        it is inferred from the model and the target.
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
    treatments : list of str, optional
        The features to check against `graph`. By default, all.
    threshold : float, optional
        The least typical effect that matters, on the link scale: 0.02 is about 2% under a log
        link. By default, a tenth of the standard deviation of the predictions.
    learner : scikit-learn-style estimator, optional
        Cross-fitted in place of shapaudit's own, to check the model against the outcome.
    feature_groups : mapping of names to lists of features, optional
        Each group gets one verdict and one importance, in place of its members'.
    bands : int or mapping, optional
        How to cut features into bands, as in `relativities`.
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
    critical_value(level)
    per_row = {"target": target, "exposure": exposure, "weights": weights, "offset": offset}
    per_row |= {"groups": groups, "held_out": held_out, "time": time, "counts": counts}
    index = row_labels(data)
    columns = {name: in_row_order(given, index, f"`{name}`") for name, given in per_row.items()}
    columns |= {"features": features, "drop": drop, "categorical": categorical}
    columns |= {
        "protected": protected,
        "positive": positive,
        "seed": seed,
        "independent": independent,
    }
    models = {"model": model, "compare_model": compare_model, "output": output}
    models |= {"allow_pickle": allow_pickle}
    analysis = {"family": family, "graph": graph, "threshold": threshold, "level": level}
    analysis |= {"base_levels": base_levels, "title": title, "read_options": read_options}
    analysis |= {"treatments": treatments, "learner": learner}
    analysis |= {"feature_groups": feature_groups, "bands": bands}
    if treatments is not None and graph is None:
        raise InputError("`treatments` are checked against a causal graph. Give `graph` too.")
    arguments = _changed({"data": data, **columns, **models, **analysis})
    with running(n_jobs, progress):
        with stage("Reading the data"):
            subject = prepare(data, columns, **models, read_options=read_options or {})
        sample = subject.roles.sample
        causes = None if graph is None else as_graph(graph)
        if causes is not None:
            causes.require([*sample.table.columns, sample.target])
        bases = {
            subject.roles.resolve(k, "Base level for"): v for k, v in (base_levels or {}).items()
        }
        named = _feature_groups(subject.roles, feature_groups or {})
        treated = None if treatments is None else _features(subject.roles, treatments, "Treatment")
        if isinstance(bands, Mapping):
            bands = {subject.roles.resolve(k, "The banded feature"): v for k, v in bands.items()}
        study = Study(
            sample,
            subject.model,
            output,
            family,
            level=level,
            seed=seed,
            learner=learner,
            band_choices=bands,
            fit_own=subject.model is None,
            base_levels=bases,
            least_rows=LEAST_SHOWN_ROWS,
        )
        check_bands(study)
        with stage("Dependence between rows"):
            study, said = allow_for_time(study, subject.roles)
        roles = replace(subject.roles, sample=study.sample, dependence=said)
        steps = Steps(study, replace(subject, roles=roles), threshold, causes, named, treated)
        chosen = study.family
        results, scored = steps.results(), study.scored
        remarks = (*roles.remarks, *family_remarks(sample, chosen))
        return Audit(
            heading=title or f"Audit of {sample.outcome}",
            roles=replace(roles, remarks=remarks),
            family=chosen.name,
            power=chosen.power if chosen.name == "tweedie" else None,
            family_inferred=family is None,
            model=scored.model.description,
            model_given=subject.model is not None,
            positive=sample.positive,
            unknown_share=_unknown_share(subject.model),
            other_unknown_share=_unknown_share(subject.other),
            **results,
            omitted=steps.omitted,
            provenance=provenance.record(arguments, command, sample, scored.prediction),
            inputs=existing_paths(*provenance.files(arguments).values()),
        )


def _features(roles: Roles, names: Collection[str], role: str) -> list[str]:
    features = roles.sample.features
    return [find_column(features, name, role) for name in as_names(as_name(names, features))]


def _feature_groups(roles: Roles, groups: FeatureGroups) -> FeatureGroups:
    found = {
        name: _features(roles, members, f"In feature group {name!r}, the feature")
        for name, members in groups.items()
    }
    as_players(roles.sample.features, found)
    return found


def _changed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that are not at their defaults, in the order of the signature."""
    parameters = inspect.signature(audit).parameters.items()
    return {n: given[n] for n, p in parameters if given.get(n, p.default) is not p.default}


def _unknown_share(scored: Scored | None) -> float | None:
    return None if scored is None else float(scored.unknown.mean())
