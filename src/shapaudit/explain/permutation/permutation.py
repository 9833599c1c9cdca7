"""Permutation importance. Naive and blocked differ only in which rows may swap values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.frames import Table, as_name, as_names, require_columns
from shapaudit.data.players import FeatureGroups, as_players
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.permutation.losses import LossOption, choose_loss
from shapaudit.explain.permutation.result import PermutationImportance
from shapaudit.explain.permutation.shuffles import (
    Scheme,
    Shuffles,
    named_blocks,
    predicted_blocks,
    shuffle,
)
from shapaudit.inference.constants import FOLDS_UNDER_NULL
from shapaudit.inference.intervals import Inference
from shapaudit.learning.conditional import Conditionals
from shapaudit.limits import check_limit
from shapaudit.regression.design import Design
from shapaudit.regression.terms import as_term
from shapaudit.runtime.threads import parallel_map, running
from shapaudit.study import Study

Within = str | Sequence[str] | None

_KNOTS = 16
_NAIVE_ROWS = 10_000  # The naive result beside a blocked one is repeated until it has moved these.


def permutation_importance(
    model: Any,
    X: Table,
    y: PerRow,
    *,
    within: Within = "auto",
    repeats: int = 5,
    loss: LossOption = None,
    feature_groups: FeatureGroups | None = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> PermutationImportance:
    """Measure how much worse a model predicts when a feature is shuffled.

    A naive shuffle also destroys what the feature shares with others, so a mere proxy looks
    important. A blocked shuffle swaps values only between similar rows, and so measures what the
    feature adds. Pass rows that the model was not trained on: on its training rows, whatever it
    memorised counts as importance.

    Parameters
    ----------
    model : fitted model or callable
    X : table
    y : array or column name
    within : "auto", None, or column names, default="auto"
        "auto" shuffles among rows in which the other features predict the same value. None
        shuffles among all rows. Names shuffle among rows that agree in those columns, which need
        not be inputs of the model; each named column is itself shuffled within the others.
    repeats : int, default=5
        Shuffles per feature.
    loss : "rmse", "deviance" or callable, optional
        By default RMSE for a model that predicts the mean directly, and the family's deviance for
        one with a link. A callable takes the outcome (per unit of exposure) and the predicted
        mean, and returns one loss per row or, like scikit-learn's metrics, one number. A score
        that rises with accuracy, such as AUC, has its sign turned.
    feature_groups : mapping of names to lists of features, optional
        Features that move together and are reported as one.
    weights, exposure, offset, groups : array or column name, optional
        `groups` names clusters of rows, such as customers, by which errors are clustered.
    family : str, optional
        Inferred from the outcome by default.
    output : str or int, optional
        Which output of a model with several.
    level : float, default=0.95
    seed : int, default=0
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    PermutationImportance
        The rise in loss per feature, with intervals and one-sided p-values. A blocked result
        holds a naive one as `naive` (from one shuffle, given 10,000 rows or more), and plots the
        two side by side.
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
        study = Study(
            sample, model, output, family, level=level, seed=seed, feature_groups=feature_groups
        )
        return study.stating(permute(study, within, repeats, loss))


def permute(
    study: Study, within: Within = "auto", repeats: int = 5, loss: LossOption = None
) -> PermutationImportance:
    """Shuffle features under the study's model or, if it has none, under its cross-fitted ones."""
    sample, family, level, seed = study.sample, study.family, study.level, study.seed
    if not isinstance(repeats, int | np.integer) or repeats < 1:
        raise InputError(f"repeats is {repeats!r}. Give a whole number of at least 1.")
    check_limit("result cells", repeats * len(sample), "Each feature's shuffle", "Repeat less.")
    players = as_players(sample.features, study.feature_groups)
    names = () if within is None else as_names(as_name(within, sample.table.columns))
    automatic = isinstance(within, str) and within == "auto"
    if not automatic:
        require_columns(sample.table.columns, names, "The column to block by,")
    pieces = study.fit.pieces if study.given is None else [(np.arange(len(sample)), study.scored)]
    prediction = np.empty(len(sample))
    for rows, scored in pieces:
        prediction[rows] = scored.prediction
    measure = choose_loss(loss, family, pieces[0][1].model, sample, prediction)

    blockings = [_Blocking(sample, (), None, repeats)]
    if names:
        given = study.conditionals if automatic else None
        few = min(repeats, -(-_NAIVE_ROWS // len(sample)))
        blocked = _Blocking(sample, () if automatic else names, given, repeats)
        blockings = [blocked, _Blocking(sample, (), None, few)]

    def rise(features: list[str], blocking: _Blocking, found: Shuffles) -> tuple[Floats, Inference]:
        changes, kept = found.changes, 1.0
        if controls := blocking.controls(features):
            leak, chance = found.explained(controls, sample.mass)
            changes, kept = measure.corrected(changes, -leak), max(1 - chance, 0.5)
        rises, mean = measure.rise(changes, found.donors, found.block, seed)
        return rises / kept, replace(mean, covariance=mean.covariance / kept**2)

    def one(player: int) -> list[tuple[Floats, Inference]]:
        features = [sample.features[j] for j in players.members(player)]
        schemes = [
            Scheme(partial(b.blocks, features), b.repeats, np.random.default_rng([seed, player]))
            for b in blockings
        ]
        found = shuffle(pieces, features, sample.mass, *schemes)
        return list(map(partial(rise, features), blockings, found))

    def result(
        blocking: _Blocking, found: Sequence[tuple[Floats, Inference]]
    ) -> PermutationImportance:
        rises, means = zip(*found, strict=True)
        variance = np.array([mean.variance for mean in means])
        variance *= 1 if len(pieces) == 1 else FOLDS_UNDER_NULL
        inference = Inference(np.mean(rises, axis=1), variance, level, means[0].dof)
        return PermutationImportance(
            features=players.names,
            importance=measure.reported(inference.estimate),
            lower=measure.reported(inference.lower),
            upper=measure.reported(inference.upper),
            p_value=inference.p_positive,
            shuffles=measure.reported(np.array(rises)),
            loss=measure.name,
            baseline=measure.baseline,
            within=blocking.description,
            cross_fitted=len(pieces) > 1,
            level=level,
        )

    by_player = parallel_map(one, range(len(players)), "Shuffling")
    asked, *naive = map(result, blockings, zip(*by_player, strict=True))
    return replace(asked, naive=naive[0]) if naive else asked


@dataclass(frozen=True, eq=False)
class _Blocking:
    """What a shuffle holds fixed: named columns, all other features, or nothing."""

    sample: Sample
    names: Sequence[str]
    conditionals: Conditionals | None
    repeats: int

    @property
    def description(self) -> str | None:
        if self.conditionals is not None:
            return "rows alike in the other features"
        return ", ".join(self.names) or None

    def blocks(self, features: Sequence[str], rows: Ints) -> Ints:
        if self.conditionals is not None:
            return predicted_blocks(self.conditionals.of(features), rows)
        if not self.names:
            return np.zeros(len(rows), np.int64)
        columns = self._columns(features).take(rows)
        block = named_blocks(columns)
        if (alone := np.mean(np.bincount(block)[block] == 1)) > 0.5:
            raise InputError(
                f"Blocks of {', '.join(map(repr, columns))} leave {alone:.0%} of the rows with "
                "none to swap with. Block by fewer or coarser columns, or use within='auto'."
            )
        return block

    def controls(self, features: Sequence[str]) -> Design | None:
        if self.conditionals is not None:
            return self.conditionals.controls(features)
        columns = self._columns(features)
        terms = [as_term(column, self.sample.mass, _KNOTS) for _, column in columns.items()]
        return Design(terms) if terms else None

    def _columns(self, features: Sequence[str]) -> pd.DataFrame:
        return self.sample.table[[n for n in dict.fromkeys(self.names) if n not in features]]
