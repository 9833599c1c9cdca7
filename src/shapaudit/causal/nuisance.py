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
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.folds import Folds
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.learning.default import DefaultLearner, useful_threads
from shapaudit.learning.features import Features
from shapaudit.learning.users import fit_copy, weight_option
from shapaudit.regression.families import Family
from shapaudit.runtime.threads import running

T = TypeVar("T")

_FEWEST_ROWS = 10


def retarget(sample: Sample, name: str, values: Floats, mass: Floats) -> Sample:
    """Return the same rows with another response."""
    return replace(sample, y=values, target=name, weights=mass, exposure=None, offset=None)


@dataclass(frozen=True, eq=False)
class Nuisance:
    """Controls and folds. Each method predicts every fold from the others."""

    controls: pd.DataFrame
    features: Features
    """The controls or, if there are none, a constant."""
    folds: Folds
    seed: int
    curves_only: bool = False
    masses: Floats | None = None
    """Of shape (folds, rows): each fold's own weights for the rows, in place of the sample's."""

    def mean(
        self, sample: Sample, family: Family, learner: Any = None, among: Bools | None = None
    ) -> Floats:
        """Predict the mean of the sample's response, learning only from the rows `among`."""
        if learner is None or self.controls.shape[1] == 0:
            with running(useful_threads(self.features)):
                eta = self._by_fold(lambda *split: self._default(family, *split)[0], sample, among)
            return family.mean(sample.with_offset(eta))
        return self.learnt(sample, learner, self.controls, among)

    def pilots(self, sample: Sample, family: Family, free: Floats) -> tuple[Floats, Floats]:
        """Return each fold's link-scale predictions for all rows, and its slopes on `free`."""
        every = np.arange(len(sample))
        with running(useful_threads(self.features)):
            found = self._each_fold(
                lambda own, train, _: self._default(family, own, train, every, free), sample
            )
        return np.array([eta for eta, _ in found]), np.array([slopes for _, slopes in found])

    def _default(
        self, family: Family, sample: Sample, train: Ints, test: Ints, free: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Predict `test` on the link scale from the controls and straight lines in `free`."""
        free = np.zeros((0, len(sample))) if free is None else free.T
        # A weak confounder that is dropped adds bias, while one that is kept adds only noise. But
        # noise in log odds biases a slope by itself, so there the steadier fit is the better one.
        options = (self.seed, family.name == "binomial" and len(free) > 0, self.curves_only)
        model, slopes = DefaultLearner(self.features, sample, family, *options).fit_beside(
            train, free
        )
        return model.on(self.features.frame.take(test)).prediction + slopes @ free[:, test], slopes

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
        return self.folds.gather(self._each_fold(fit, sample, among))

    def _each_fold(
        self, fit: Callable[[Sample, Ints, Ints], T], sample: Sample, among: Bools | None = None
    ) -> list[T]:
        """Return `fit(sample, training rows, held-out rows)` for each fold."""
        usable = sample.mass > 0 if among is None else (sample.mass > 0) & among

        def run(train: Ints, test: Ints) -> T:
            train, fold = train[usable[train]], self.folds.of[test[0]]
            if len(train) < _FEWEST_ROWS:
                raise InputError(
                    f"A fold has only {len(train)} rows from which to learn {sample.target!r}. "
                    "Use more data; a treatment with two values needs rows at each."
                )
            own = sample if self.masses is None else replace(sample, weights=self.masses[fold])
            return fit(own, train, test)

        return self.folds.map(run)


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
    mass = mass[rows]
    if np.ptp(mass) > 0 and not has_fit_parameter(weight_option(learner)[0], "sample_weight"):
        # Drawing rows in proportion to their weight has the same target.
        rows = np.random.default_rng(seed).choice(rows, len(rows), p=mass / mass.sum())
        mass = np.ones(len(rows))
    target = y[rows].astype(np.int64) if is_classifier(learner) else y[rows]
    return fit_copy(learner, table.take(rows, axis=0), target, mass, seed)
