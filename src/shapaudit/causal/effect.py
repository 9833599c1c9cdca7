"""One causal effect, by cross-fitted double machine learning."""

from collections.abc import Iterable
from typing import Any

from shapaudit.causal import estimators
from shapaudit.causal.effect_result import CausalEffect, Estimator
from shapaudit.causal.graph import Graph
from shapaudit.causal.question import Learners, Question, coded, pose, splits
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.runtime.threads import running
from shapaudit.study import Study


def causal_effect(
    data: Table,
    treatment: str,
    outcome: str,
    *,
    controls: Iterable[str] | None = None,
    graph: Graph = None,
    hidden: Iterable[str] = (),
    instrument: str | None = None,
    method: str | None = None,
    family: str | None = None,
    positive: Any = None,
    learner: Any = None,
    treatment_learner: Any = None,
    instrument_learner: Any = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    n_folds: int = 5,
    folds: Any = None,
    repeats: int = 1,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> CausalEffect:
    """Estimate what changing `treatment` would do to `outcome`.

    Parameters
    ----------
    data : table
    treatment, outcome : str
        Column names. The treatment is a number, or has two values.
    controls : list of str, optional
        The confounders. Empty for a randomised treatment. With `graph`, they are checked.
    graph : list of pairs, networkx.DiGraph, text or path, optional
        What causes what. The controls are then chosen from it.
    hidden : list of str, optional
        Nodes of the graph that were not measured.
    instrument : str, optional
        A column that moves the treatment and reaches the outcome in no other way.
    method : {"doubly_robust", "partially_linear"}, optional
        By default, doubly robust if the treatment (and any instrument) has two values, and no
        control needs fixed effects.
    family : str, optional
        Sets the scale: a difference ("gaussian"), a log odds ratio ("binomial") or a log ratio
        ("poisson", "gamma", "tweedie"). Inferred from the outcome; with an instrument, "gaussian".
    learner, treatment_learner, instrument_learner : scikit-learn estimators, optional
        They predict the outcome, the treatment and the instrument from the controls. Each defaults
        to a smooth regression finished by LightGBM.
    folds : splitter, list of (train, test) pairs, or a fold per row, optional
        In place of `n_folds` random folds.
    repeats : int, default=1
        The number of random splits, over which the median is taken.
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    CausalEffect
        With `estimate`, `se`, `lower`, `upper`, `overlap`, `adjustment` and `sensitivity()`.

    Raises
    ------
    NotIdentifiedError
        If the graph has a confounding path that no observed columns close.
    """
    with running(n_jobs, progress):
        sample = as_sample(
            data,
            outcome,
            name="data",
            weights=weights,
            exposure=exposure,
            offset=offset,
            groups=groups,
            positive=positive,
        )
        family = family or (None if instrument is None else "gaussian")
        study = Study(sample, named_family=family, level=level, seed=seed, n_folds=n_folds)
        learners = Learners(learner, treatment_learner, instrument_learner)
        question = pose(study, treatment, controls, graph, hidden, learners, instrument)
        estimator = _estimator(question, method)
        split = tuple(splits(study, folds, repeats))
        found = tuple(estimator(question, question.nuisance(fold_of)) for fold_of in split)
    return study.stating(CausalEffect(question, estimator, split, found, level))


def _estimator(question: Question, method: str | None) -> Estimator:
    binary = coded(question.treatment, "Treatment")[1] is not None
    if question.instrument is not None:
        binary &= coded(question.instrument, "Instrument")[1] is not None
        if question.family.name != "gaussian":
            raise InputError(
                "An instrument identifies a difference, not a ratio. Leave out `family`."
            )
    if method not in (None, "partially_linear", *(["doubly_robust"] if binary else [])):
        raise InputError(
            f"method is {method!r}. Choose 'partially_linear' or, if the treatment and any "
            "instrument have two values, 'doubly_robust'."
        )
    if question.fixed and method == "doubly_robust":
        raise InputError(
            f"Control {question.fixed[0]!r} has too many levels, or is too like `groups`, to learn "
            "each level's chance of treatment. Leave out `method` to compare rows within levels."
        )
    arms = binary and method != "partially_linear" and not question.fixed
    if question.instrument is None:
        return estimators.doubly_robust if arms else estimators.partially_linear
    return estimators.local_effect if arms else estimators.instrumental
