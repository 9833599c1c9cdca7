"""Out-of-fold predictions from the controls, by the default learner or the user's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import has_fit_parameter

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.causal.smooth import fit_smooth
from shapaudit.causal.terms import Terms
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.learning.default import DefaultLearner
from shapaudit.learning.features import Binned
from shapaudit.learning.users import seeded, weight_option
from shapaudit.regression.families import Family
from shapaudit.runtime.cluster import cluster_stream

T = TypeVar("T")

_FEWEST_ROWS = 10
_FEWEST_TO_BOOST = 150
_FEWEST_GROUPS_TO_BOOST = 14


def retarget(sample: Sample, name: str, values: Floats, mass: Floats) -> Sample:
    """Return the same rows with another response."""
    return replace(sample, y=values, target=name, weights=mass, exposure=None, offset=None)


@dataclass(frozen=True, eq=False)
class Nuisance:
    """Controls and folds. Each method predicts every fold from the others."""

    binned: Binned
    """The controls."""
    terms: Terms
    fold_of: Ints
    seed: int
    prune: bool = False
    """Whether the default learner drops weak terms, for steadier predictions."""
    masses: Floats | None = None
    """Of shape (folds, rows): each fold's own weights for the rows, in place of the sample's."""

    @property
    def controls(self) -> pd.DataFrame:
        return self.binned.frame

    def mean(
        self, sample: Sample, family: Family, learner: Any = None, among: Bools | None = None
    ) -> Floats:
        """Predict the mean of the sample's response, learning only from the rows `among`."""
        if learner is None or self.controls.shape[1] == 0:
            eta = self._by_fold(
                lambda own, a, b: self._default(own, family, a, b)[0], sample, among
            )
            return family.mean(sample.with_offset(eta))
        return self.learnt(sample, learner, self.controls, among)

    def pilots(self, sample: Sample, family: Family, free: Floats) -> tuple[Floats, Floats]:
        """Return each fold's link-scale predictions for all rows, and its slopes on `free`."""
        every = np.arange(len(sample))
        found = self._each_fold(
            lambda own, train, _: self._default(own, family, train, every, free), sample
        )
        return np.array([eta for eta, _ in found]), np.array([slopes for _, slopes in found])

    def _default(
        self, sample: Sample, family: Family, train: Ints, test: Ints, free: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Fit a smooth model, linear in `free`, and boost trees of the controls on what is left."""
        eta, slopes = fit_smooth(self.terms, sample, family, train, free, prune=self.prune)
        units = len(train if sample.groups is None else np.unique(sample.groups[train]))
        enough = len(train) >= _FEWEST_TO_BOOST and units >= _FEWEST_GROUPS_TO_BOOST
        if not (self.terms.single.size and enough and np.ptp(sample.response[train]) > 0):
            return eta[test], slopes
        rest = replace(sample, offset=sample.with_offset(eta)).take(train)
        learner = DefaultLearner(rest, family, self.seed, (self.binned, train))
        model = learner.fit(np.arange(len(train)))
        return eta[test] + model.on(self.controls.take(test)).prediction, slopes

    def smooth(self, sample: Sample, family: Family, terms: Terms) -> Floats:
        """Predict on the link scale from the given terms alone."""
        return self._by_fold(lambda own, a, b: fit_smooth(terms, own, family, a)[0][b], sample)

    def learnt(
        self, sample: Sample, learner: Any, inputs: pd.DataFrame, among: Bools | None = None
    ) -> Floats:
        """Predict the mean of the response from `inputs` with a scikit-learn learner."""
        y = sample.response
        if is_classifier(learner) and not np.isin(y, (0, 1)).all():
            raise InputError(
                f"{type(learner).__name__} is a classifier, but {sample.target!r} does not have "
                "just two values. Pass a regressor for it."
            )
        table = _inputs_for(learner, inputs)

        def fit(own: Sample, train: Ints, test: Ints) -> Floats:
            if np.ptp(y[train]) == 0:
                return np.full(len(test), y[train[0]])
            try:
                fitted = _fit(learner, table, y, own.mass, train, self.seed)
                held_out = table.take(test, axis=0)
                if is_classifier(learner):
                    return fitted.predict_proba(held_out)[:, 1]
                return np.ravel(fitted.predict(held_out))
            except (ValueError, AttributeError) as error:
                raise InputError(
                    f"{type(learner).__name__} cannot predict {sample.target!r}: {error} "
                    "Choose another learner, or leave it out to use the default."
                ) from error

        return self._by_fold(fit, sample, among)

    def _by_fold(
        self,
        fit: Callable[[Sample, Ints, Ints], Floats],
        sample: Sample,
        among: Bools | None = None,
    ) -> Floats:
        """Put each fold's predictions of its held-out rows in row order."""
        whole = np.empty(len(sample))
        for fold, piece in enumerate(self._each_fold(fit, sample, among)):
            whole[self.fold_of == fold] = piece
        return whole

    def _each_fold(
        self, fit: Callable[[Sample, Ints, Ints], T], sample: Sample, among: Bools | None = None
    ) -> list[T]:
        """Return `fit(sample, training rows, held-out rows)` for each fold."""
        usable = sample.mass > 0 if among is None else (sample.mass > 0) & among

        def run(fold: int) -> T:
            train = np.flatnonzero((self.fold_of != fold) & usable)
            if len(train) < _FEWEST_ROWS:
                raise InputError(
                    f"A fold has only {len(train)} rows from which to learn {sample.target!r}. "
                    "Use more data; a treatment with two values needs rows at each."
                )
            own = sample if self.masses is None else replace(sample, weights=self.masses[fold])
            return fit(own, train, np.flatnonzero(self.fold_of == fold))

        return list(cluster_stream(run, range(self.fold_of.max() + 1), "Fitting"))


def _inputs_for(learner: Any, frame: pd.DataFrame) -> Any:
    """Return the frame to a learner that picks columns itself, and numbers to any other."""
    if any(isinstance(step, ColumnTransformer) for step in learner.get_params().values()):
        return frame
    blocks: list[Array] = [
        pd.get_dummies(column).to_numpy(np.float64) if is_categorical(column) else numbers(column)
        for _, column in frame.items()
    ]
    return np.column_stack(blocks)


def _fit(learner: Any, table: Any, y: Floats, mass: Floats, rows: Ints, seed: int) -> Any:
    model = seeded(learner, seed)
    weights, options = mass[rows] / mass[rows].mean(), {}
    if np.ptp(weights) > 0:
        last, keyword = weight_option(model)
        if has_fit_parameter(last, "sample_weight"):
            options[keyword] = weights
        else:
            # Drawing rows in proportion to their weight has the same target.
            rows = np.random.default_rng(seed).choice(rows, len(rows), p=weights / weights.sum())
    target = y[rows].astype(np.int64) if is_classifier(model) else y[rows]
    model.fit(table.take(rows, axis=0), target, **options)
    return model
