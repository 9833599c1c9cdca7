"""A causal question, checked at the boundary: treatment, outcome, controls and folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.causal.adjustment import Adjustment, adjust
from shapaudit.causal.graph import Graph, as_graph
from shapaudit.causal.nuisance import Nuisance
from shapaudit.data.columns import is_categorical, label, level_codes, numbers
from shapaudit.data.folds import Folds, assign_folds
from shapaudit.data.frames import as_name, as_names, require_columns
from shapaudit.data.sample import Sample, per_row, two_labels
from shapaudit.errors import InputError
from shapaudit.inference.constants import LEVELS_PER_ROOT_ROW
from shapaudit.learning.features import Features
from shapaudit.learning.users import check_learner
from shapaudit.regression.families import Family
from shapaudit.study import Study

_LARGEST = 1e30


@dataclass(frozen=True, eq=False)
class Learners:
    """The user's scikit-learn learners. None stands for the default."""

    outcome: Any = None
    treatment: Any = None
    instrument: Any = None

    def __post_init__(self) -> None:
        for role, learner in vars(self).items():
            if learner is not None:
                check_learner(learner, f"{role} learner")


@dataclass(frozen=True, eq=False)
class Question:
    """What is to be estimated. The sample's table holds the controls and nothing else."""

    sample: Sample
    family: Family
    treatment: pd.Series
    instrument: pd.Series | None
    adjustment: Adjustment
    learners: Learners
    seed: int
    fixed: tuple[str, ...] = ()
    """The controls whose levels are too many to learn, and each get an effect of their own."""

    @property
    def labels(self) -> list[Ints]:
        """The level codes of the `fixed` controls."""
        table = self.sample.table
        return [pd.factorize(table[n], use_na_sentinel=False)[0] for n in self.fixed if n in table]

    def nuisance(self, fold_of: Ints) -> Nuisance:
        controls, seed = (
            self.sample.table.drop(columns=list(self.fixed), errors="ignore"),
            self.seed,
        )
        # A level's means stand in for its effect, which the controls would otherwise take up and
        # carry into comparisons within the level (Mundlak, 1978).
        numeric = {n: numbers(c) for n, c in controls.items() if not is_categorical(c)}
        for k, codes in enumerate(self.labels if numeric else ()):
            means = pd.DataFrame(numeric).groupby(codes).transform("mean")
            controls = controls.join(means.add_suffix(f" (level mean {k})"))
        inputs = controls if controls.shape[1] else controls.assign(constant=0.0)
        return Nuisance(controls, Features(inputs, {"seed": seed}), Folds(fold_of), seed)

    def without(self, control: str) -> "Question":
        """Return the same question with one control fewer."""
        return replace(self, sample=_holding(self.sample, self.sample.table.drop(columns=control)))


def _holding(sample: Sample, controls: pd.DataFrame) -> Sample:
    return replace(sample, table=controls, features=tuple(controls.columns))


def pose(
    study: Study,
    treatment: str,
    controls: Iterable[str] | None,
    graph: Graph,
    hidden: Iterable[str],
    learners: Learners,
    instrument: str | None = None,
) -> Question:
    """Check the roles of the columns, and settle the controls."""
    sample, family, table = study.sample, study.family, study.sample.table
    treatment, instrument = str(treatment), None if instrument is None else str(instrument)
    require_columns(table.columns, [treatment], "Treatment")
    require_columns(table.columns, [] if instrument is None else [instrument], "Instrument")
    named = None
    if controls is not None:
        named = list(dict.fromkeys(as_names(as_name(controls, table.columns))))
        require_columns(table.columns, named, "Control")
    roles = pd.Series([treatment, sample.target, instrument, *(named or [])]).dropna()
    if roles.duplicated().any():
        raise InputError(
            f"Column {roles[roles.duplicated()].iloc[0]!r} has two roles among treatment, outcome, "
            "instrument and controls. Give it one."
        )
    if graph is not None:
        graph = as_graph(graph, hidden)
        graph.require([*table.columns, sample.target])
        # A needless control would change what a conditional odds ratio means, for little gain.
        adjustment = adjust(
            graph,
            list(table.columns),
            treatment,
            sample.target,
            instrument=instrument,
            controls=named,
            predictors=family.name != "binomial",
        )
    elif named is None or hidden:
        raise InputError(
            "An effect cannot be told from a correlation without knowing what confounds it. Pass "
            "`graph` (which `hidden` needs), or `controls` (an empty list for a randomised trial)."
        )
    else:
        adjustment = Adjustment(tuple(named), tuple((n, "It was asked for.") for n in named))
    inputs = table[list(adjustment.controls)].copy(deep=False)
    if sample.offset is not None:
        # The offset moves the outcome, so it confounds the effect if it tracks the treatment.
        inputs["(offset)"] = sample.offset
    return Question(
        _holding(sample, inputs),
        family,
        varying(table[treatment], sample, "Treatment"),
        None if instrument is None else varying(table[instrument], sample, "Instrument"),
        adjustment,
        learners,
        study.seed,
        tuple(name for name in adjustment.controls if _needs_fixed_effects(table[name], sample)),
    )


def _needs_fixed_effects(column: pd.Series, sample: Sample) -> bool:
    """Tell whether a label's levels are too thin to learn, or lie in one group and so one fold."""
    if not is_categorical(column) and column.name in sample.features:
        return False
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    if sample.groups is not None:
        pairs = len(pd.unique(codes * (sample.groups.max() + 1) + sample.groups))
        if pairs == len(levels) and (is_categorical(column) or pairs == sample.groups.max() + 1):
            return True
    return is_categorical(column) and len(levels) > LEVELS_PER_ROOT_ROW * len(codes) ** 0.5


def varying(column: pd.Series, sample: Sample, role: str) -> pd.Series:
    absent = column.isna().to_numpy() if is_categorical(column) else ~np.isfinite(numbers(column))
    if absent.any():
        raise InputError(
            f"{role} column {column.name!r} is missing or infinite in {absent.sum():,} rows (the "
            f"first is data row {absent.argmax() + 1}). Fill in or remove those rows."
        )
    if not is_categorical(column) and np.abs(numbers(column)).max() > _LARGEST:
        raise InputError(
            f"{role} column {column.name!r} has values beyond {_LARGEST:g}, whose squares cannot "
            "be added up. Give it in larger units."
        )
    if column[sample.mass > 0].nunique() < 2:
        raise InputError(
            f"{role} column {column.name!r} has one value, so no effect can be seen. "
            "Choose a column that varies."
        )
    return column


def coded(column: pd.Series, role: str) -> tuple[Floats, str | None]:
    """Return a column as numbers. Two values become 0 and 1, with words that say which is which."""
    if column.nunique() > 2:
        if is_categorical(column):
            raise InputError(
                f"{role} column {column.name!r} has {column.nunique():,} labels, so no single "
                "effect. Set one label against the rest, or use dose_response for every level."
            )
        return numbers(column), None
    if is_categorical(column):
        values = two_labels(column, role)[0]
    else:
        values = level_codes(column)[0].astype(np.float64)
    high, low = column.iloc[values.argmax()], column.iloc[values.argmin()]
    return values, f"{label(high)} against {label(low)}"


def splits(study: Study, folds: Any = None, repeats: int = 1) -> list[Ints]:
    """Return each row's fold, for each repeat."""
    if not isinstance(repeats, int | np.integer) or repeats < 1:
        raise InputError(f"repeats is {repeats!r}. Give a whole number, at least 1.")
    sample, seed = study.sample, study.seed
    rows, groups = len(sample), sample.groups
    if folds is None or isinstance(folds, int | np.integer):
        count = study.n_folds if folds is None else int(folds)
        return [assign_folds(rows, count, groups=groups, seed=seed + k) for k in range(repeats)]
    if hasattr(folds, "split") and not isinstance(folds, str):
        folds = list(folds.split(sample.table, sample.y, *([] if groups is None else [groups])))
    folds = folds if hasattr(folds, "__len__") else list(folds)
    if isinstance(folds, list | tuple) and folds and isinstance(folds[0], list | tuple):
        found = _from_pairs(folds, rows)
    else:
        found = [pd.factorize(per_row(sample.table, folds, "Folds", sample.index))[0]]
    if repeats not in (1, len(found)):
        raise InputError(f"`folds` holds {len(found)} splits, not {repeats}. Leave out `repeats`.")
    for fold_of in found:
        if fold_of.min() < 0 or fold_of.max() < 1:
            raise InputError("`folds` must give every row one of at least two folds.")
        if groups is not None and pd.Series(fold_of).groupby(groups).nunique().max() > 1:
            raise InputError(
                "`folds` splits the rows of one group, so a fit would see the group it predicts. "
                "Keep each group in one fold, or leave out `folds`."
            )
    return found


def _from_pairs(pairs: Sequence[Any], rows: int) -> list[Ints]:
    """Read (train, test) pairs. A new split starts once the test sets have covered every row."""
    found, fold_of = [], np.full(rows, -1)
    for pair in pairs:
        whole = len(pair) == 2 and np.array_equal(np.sort(np.hstack(pair)), np.arange(rows))
        if not whole or (fold_of[pair[1]] >= 0).any():
            raise InputError(
                "`folds` is not a list of (train, test) row positions in which each row is tested "
                "once and trains every other fold. Use a splitter such as KFold."
            )
        fold_of[pair[1]] = fold_of.max() + 1
        if fold_of.min() >= 0:
            found.append(fold_of)
            fold_of = np.full(rows, -1)
    return found if fold_of.max() < 0 else [*found, fold_of]
