"""What the other features say about each feature: cross-fitted, computed once and shared.

The prediction is a sum of curves of the feature's nearest neighbours and of a few of their
products, which follows the tails where trees would flatten them. Boosted trees are tried if the
residuals show a pattern, and added if held-out rows show that they help.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints, frozen
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.folds import assign_folds
from shapaudit.data.sample import Sample
from shapaudit.inference.constants import PATTERN_LEVEL
from shapaudit.learning.association import association, pattern_p_value
from shapaudit.learning.boosting import boost
from shapaudit.learning.features import Features
from shapaudit.models.parts import Prepared
from shapaudit.regression.design import Design
from shapaudit.regression.families import GAUSSIAN
from shapaudit.regression.solver import Likelihood, solve
from shapaudit.regression.terms import as_term, product_z
from shapaudit.runtime.threads import parallel_map

TRAINING_ROWS = 20_000
"""Each of the two folds' fits trains on at most this many rows. Every row is predicted."""
NEIGHBOURS = 10
"""How many of the other features enter as curves. The rest enter as straight lines."""

_MOST_FUNCTIONS = 1500
_MOST_PRODUCTS = 3
_CHECK_ROWS = 5000
_FEWEST_FOR_TREES = 300
_TREES: dict[str, Any] = {
    "learning_rate": 0.3,
    "num_leaves": 16,
    "max_depth": 6,
    "min_data_in_leaf": 20,
    "bin_construct_sample_cnt": 2000,
    "num_iterations": 50,
    "early_stopping_round": 3,
}

Trees = Literal["none", "added", "alone"]
Predictor = Callable[[Ints], Floats]


@dataclass(frozen=True, eq=False)
class Conditional:
    """A feature, or a group of them, as predicted from all the others."""

    value: Floats
    """A number as it is, NaN if missing. For labels and groups, their most predictable scoring."""
    prediction: Floats
    r2: float
    neighbours: tuple[str, ...]

    @property
    def residual(self) -> Floats:
        return self.value - self.prediction


class Conditionals:
    """Predicts any of a sample's features from the rest, fitting each on first use.

    With `predictors`, only those features predict.
    """

    def __init__(
        self, sample: Sample, seed: int = 0, predictors: Collection[str] | None = None
    ) -> None:
        self.sample, self.seed = sample, seed
        self.predicts = np.array([predictors is None or f in predictors for f in sample.features])
        self.knots = int(np.clip(len(sample) ** (1 / 3) / 2, 2, 10))
        columns = [sample.frame[name] for name in sample.features]
        found = parallel_map(lambda column: as_term(column, sample.mass, self.knots), columns)
        self.terms = dict(zip(sample.features, found, strict=True))
        self._fold = assign_folds(len(sample), 2, groups=sample.groups, seed=seed)
        order = np.random.default_rng([seed, 1]).permutation(np.flatnonzero(sample.mass > 0))
        self._training = [order[self._fold[order] != k][:TRAINING_ROWS] for k in (0, 1)]
        self.some_rows = some = np.sort(order[:TRAINING_ROWS])
        """A random choice of rows, enough to find out which features go together."""
        self.straight = {name: term.line(some, bounded=True) for name, term in self.terms.items()}
        """For each feature, the heights at which its term makes a standardised straight line."""
        self.unbounded = {name: term.line(some) for name, term in self.terms.items()}
        """The same, with the line carried on through the tails."""
        mass = sample.mass[some]
        cells = parallel_map(lambda c: as_term(c.take(some), mass, 4 * self.knots), columns)
        self.association = frozen(association(cells, mass))
        """Squared correlation ratios between features."""
        self._closeness = self.association
        self.lines: _Lines | None = None
        if len(columns) > NEIGHBOURS + 1:
            self.lines = _Lines(self, self._training)
            self._closeness = np.maximum(self.association, self.lines.partial_correlation**2)
        self._found: dict[tuple[str, ...], Conditional] = {}

    def of(self, features: str | Sequence[str]) -> Conditional:
        """Return the prediction of one feature, or of a group from the features outside it."""
        key = (features,) if isinstance(features, str) else tuple(features)
        if key not in self._found:  # Threads that race compute the same numbers.
            self._found[key] = self._fit(key)
        return self._found[key]

    def controls(self, features: Sequence[str]) -> Design:
        """Return curves of the other features that take in what they say about `features`."""
        found = self.of(features)
        index = as_term(pd.Series(found.prediction), self.sample.mass, 3 * self.knots)
        return Design([index, *(self.terms[name] for name in found.neighbours)])

    def _neighbours(self, places: list[int]) -> tuple[str, ...]:
        closeness = self._closeness[places].max(axis=0)
        ranked = np.argsort(-closeness, kind="stable")
        ranked = ranked[self.predicts[ranked] & ~np.isin(ranked, places)]
        # A column with a level for every few rows would explain anything.
        most = max(np.count_nonzero(self.sample.mass) / 4, 8)
        names = [self.sample.features[j] for j in ranked]
        names = [name for name in names if self.terms[name].width <= most][:NEIGHBOURS]
        widths = np.cumsum([self.terms[name].width for name in names])
        return tuple(names[: np.searchsorted(widths, _MOST_FUNCTIONS, side="right")])

    def _fit(self, features: tuple[str, ...]) -> Conditional:
        places = [self.sample.features.index(name) for name in features]
        neighbours = self._neighbours(places)
        column, mass = self.sample.frame[features[0]], self.sample.mass
        if len(features) == 1 and not is_categorical(column):
            value = numbers(column)
            if np.isinf(value).any():
                value = np.where(np.isinf(value), np.nan, value)
        else:
            value = self._scoring(features, neighbours)
        known = ~np.isnan(value) & (mass > 0)
        centre = np.average(value[known], weights=mass[known]) if known.any() else 0.0
        target = value - centre
        spread = mass[known] @ target[known] ** 2
        prediction = np.zeros(len(value))
        training = [rows[known[rows]] for rows in self._training]
        if not neighbours or spread == 0 or min(map(len, training)) == 0:
            return Conditional(frozen(value), frozen(prediction + centre), 0.0, neighbours)
        fit = _Fit(self, target, places, neighbours)
        trees, first = fit.choose(training[0], training[1][:_CHECK_ROWS])
        for fold, predict in enumerate([first, fit.train(1, training[1], trees)]):
            rows = np.flatnonzero(self._fold == fold)
            prediction[rows] = predict(rows)
        r2 = max(1 - float(mass[known] @ (target - prediction)[known] ** 2 / spread), 0.0)
        return Conditional(frozen(value), frozen(prediction + centre), r2, neighbours)

    def _scoring(self, features: tuple[str, ...], neighbours: tuple[str, ...]) -> Floats:
        """Return the first canonical variate of `features` against their neighbours."""
        own = Design([self.terms[name] for name in features])
        both = Design([*own.terms, *(self.terms[name] for name in neighbours)])
        mass = self.sample.mass[self.some_rows]
        both = both.take(self.some_rows)
        mean = both.totals(mass / mass.sum())
        covariance = both.gram(mass / mass.sum()) - np.outer(mean, mean)
        # The ridge, of ten rows, keeps rare levels that happen to coincide from taking over.
        covariance += 10 / len(mass) * np.eye(len(mean))
        q = sum(term.width for term in own.terms)
        scores = np.cos(np.arange(q) ** 2)
        if neighbours:
            between = covariance[q:, :q]
            step = solve(covariance[:q, :q], between.T @ solve(covariance[q:, q:], between))
            for _ in range(30):
                scores = step @ scores
                scores /= np.abs(scores).max() or 1.0
        return own.times(scores)


class _Lines:
    """Ridge regression on every feature, for tables too wide to give each a curve."""

    def __init__(self, shared: Conditionals, training: list[Ints]) -> None:
        self.mass = shared.sample.mass
        self.values = np.zeros((len(self.mass), len(shared.terms)), np.float32, order="F")
        for j, (name, term) in enumerate(shared.terms.items()):
            self.values[:, j] = term.times(shared.straight[name]) * shared.predicts[j]
        grams = [self._gram(rows) for rows in training]
        self.inverses = [np.linalg.inv(gram) for gram in grams]
        precision = np.linalg.inv(grams[0] + grams[1])
        scale = np.sqrt(precision.diagonal())
        self.partial_correlation = -precision / np.outer(scale, scale)

    def _gram(self, rows: Ints) -> Floats:
        scaled = self.values[rows] * np.sqrt(self.mass[rows] / self.mass.mean())[:, None]
        return scaled.T @ scaled + scaled.shape[1] * np.eye(scaled.shape[1])

    def predict(self, fold: int, rows: Ints, target: Floats, places: list[int]) -> Floats:
        """Fit `target` on a fold's training `rows`, leaving out `places`, and predict all rows."""
        weighted = np.zeros(len(target), np.float32)
        scale = np.abs(target[rows]).max() or 1.0
        weighted[rows] = self.mass[rows] / self.mass.mean() * target[rows] / scale
        inverse = self.inverses[fold]
        slopes = inverse @ np.einsum("i,ij->j", weighted, self.values)
        # Holding some slopes at zero adjusts the fit on every feature, without a new inverse.
        slopes -= np.linalg.solve(inverse[np.ix_(places, places)], slopes[places]) @ inverse[places]
        return scale * np.einsum("ij,j->i", self.values, slopes.astype(np.float32)).astype(float)


@dataclass(frozen=True, eq=False)
class _Fit:
    """The fits of one centred target on its neighbours."""

    shared: Conditionals
    target: Floats
    places: list[int]
    neighbours: tuple[str, ...]

    def choose(self, rows: Ints, check: Ints) -> tuple[Trees, Predictor]:
        """Fit the first fold in the simplest way that no other clearly beats on `check`."""
        mass, target = self.shared.sample.mass[check], self.target[check]
        additive, seen, residual = self._additive(0, rows)
        if len(rows) < _FEWEST_FOR_TREES:
            return "none", additive
        scores = residual * self.shared.sample.mass[rows]
        if pattern_p_value(seen.terms, scores, scores**2) >= PATTERN_LEVEL:
            return "none", additive
        found: dict[Trees, Predictor] = {"none": additive}
        errors = {"none": mass @ (target - additive(check)) ** 2}
        found["added"] = self._boosted(rows, additive)
        # A banded copy of a neighbour is a step, which trees alone fit exactly.
        if errors["none"] < 0.3 * mass @ target**2 and len(np.unique(target)) <= 50:
            found["alone"] = self._boosted(rows, None)
        for name in list(found)[1:]:
            errors[name] = 1.01 * mass @ (target - found[name](check)) ** 2
        best = min(found, key=errors.__getitem__)
        return best, found[best]

    def train(self, fold: int, rows: Ints, trees: Trees) -> Predictor:
        if trees == "alone":
            return self._boosted(rows, None)
        additive = self._additive(fold, rows)[0]
        return additive if trees == "none" else self._boosted(rows, additive)

    def _additive(self, fold: int, rows: Ints) -> tuple[Predictor, Design, Floats]:
        """Return the fit, with the neighbours and the residuals on the training rows."""
        shared, start = self.shared, np.zeros(len(self.target))
        if shared.lines is not None:
            start = shared.lines.predict(fold, rows, self.target, self.places)
        design = Design([shared.terms[name] for name in self.neighbours])
        seen, mass = design.take(rows), shared.sample.mass[rows]
        target, gram, ridge = (self.target - start)[rows], seen.gram(mass), 0.5 * mass.mean()
        heights = solve(gram, seen.totals(mass * target), ridge)
        residual = target - seen.times(heights)

        # Products of neighbours join one at a time, each cleared of the curves.
        numeric = [j for j, term in enumerate(design.terms) if len(term.knots) > 1]
        lines = [shared.unbounded[name] for name in self.neighbours]
        seen_lines = np.array([seen.terms[j].times(lines[j]) for j in numeric])
        products = []
        for _ in range(_MOST_PRODUCTS * (len(numeric) > 1)):
            scores = mass * residual
            z2 = product_z(seen_lines, seen_lines, scores) ** 2
            a, b = np.unravel_index(np.triu(z2, 1).argmax(), z2.shape)
            if a == b or z2[a, b] < 25:
                break
            product = seen_lines[a] * seen_lines[b]
            curves = solve(gram, seen.totals(mass * product), ridge)
            product -= seen.times(curves)
            slope = scores @ product / (mass @ product**2)
            heights, residual = heights - slope * curves, residual - slope * product
            products.append((slope, numeric[a], numeric[b]))

        def predict(wanted: Ints) -> Floats:
            found = start[wanted] + design.take(wanted).times(heights)
            for slope, *pair in products:
                left, right = (design.terms[j].take(wanted).times(lines[j]) for j in pair)
                found += slope * left * right
            return found

        return predict, seen, residual

    def _boosted(self, rows: Ints, start: Predictor | None) -> Predictor:
        sample, seed = self.shared.sample, self.shared.seed
        table = sample.table[list(self.neighbours)]
        base = start or (lambda wanted: np.full(len(wanted), self.target[rows].mean()))
        features = Features(table.take(rows), {"seed": seed} | _TREES)
        left = Sample(features.frame, self.neighbours, True, sample.restore, sample.mass[rows])
        left = replace(left, y=self.target[rows] - base(rows))
        trees = boost(
            features,
            Likelihood(left, GAUSSIAN, np.zeros(len(rows))),
            np.arange(len(rows)),
            seed,
            **_TREES,
        )
        part = Prepared(trees, features.encoder, np.arange(len(self.neighbours)))
        return lambda wanted: base(wanted) + part.predict(part.encode(table.take(wanted)))
