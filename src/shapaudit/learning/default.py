"""The default learner: a smooth fit, which boosted trees then finish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.data.sample import Sample
from shapaudit.inference.constants import TREES_LEVEL
from shapaudit.learning.association import pattern_p_value
from shapaudit.learning.boosting import FEWEST_UNITS, boost
from shapaudit.learning.features import Features
from shapaudit.learning.smooth import Smooth, fit_smooth
from shapaudit.learning.splines import Splines
from shapaudit.models.model import Model
from shapaudit.models.parts import Part, Prepared
from shapaudit.regression.families import Family
from shapaudit.regression.solver import Likelihood

_FEWEST_ROWS_FOR_TREES = 150
_FEWEST_CELLS_FOR_THREADS = 45_000
_MOST_TESTED_CELLS = 5_000_000
_PLAIN_TREES: dict[str, Any] = {"learning_rate": 0.25, "num_leaves": 12, "max_depth": -1}


@dataclass(frozen=True, eq=False)
class DefaultLearner:
    """Fits a sample's response, on the family's link scale, to any of its rows."""

    features: Features
    """Of the same rows as the sample."""
    sample: Sample
    family: Family
    seed: int
    prune: bool = True
    """Whether weak curves may be dropped, for steadier predictions."""
    curves_only: bool = False

    @classmethod
    def of(cls, sample: Sample, family: Family, seed: int) -> "DefaultLearner":
        return cls(Features(sample.frame, {"seed": seed}), sample, family, seed)

    def fit(self, rows: Ints) -> Model:
        """Fit on the given rows, in ascending order."""
        return self.fit_beside(rows, np.zeros((0, len(self.sample))))[0]

    def _on(self, rows: Ints) -> Sample:
        """Return the sample with no weight on the other rows."""
        counted = np.zeros(len(self.sample))
        counted[rows] = self.sample.weights[rows]
        return replace(self.sample, weights=counted)

    def _model(self, parts: Sequence[Part], description: str) -> Model:
        encoder, names = self.features.encoder, tuple(self.features.frame.columns)
        encoded = tuple(Prepared(part, encoder, np.arange(len(names))) for part in parts)
        description += f", {self.family}, fitted by shapaudit"
        return Model(names, {self.sample.target: encoded}, self.family.link, description)

    def can_boost(self, rows: Ints) -> bool:
        """Tell whether the rows are enough to fit trees and to stop them."""
        sample, rows = self.sample, rows[self.sample.mass[rows] > 0]
        units = len(rows if sample.groups is None else np.unique(sample.groups[rows]))
        enough = len(rows) >= _FEWEST_ROWS_FOR_TREES and units >= FEWEST_UNITS
        return enough and bool(np.ptp(sample.response[rows]) > 0)

    def fit_trees(self, rows: Ints) -> Model:
        """Fit plain trees alone: about as accurate, but with other habits where rows are scarce."""
        start, count = Likelihood.flat(self._on(rows), self.family), self.features.frame.shape[1]
        rows = np.flatnonzero(start.sample.mass)
        trees = boost(
            self.features, start, rows, self.seed, **_PLAIN_TREES, feature_contri=[1] * count
        )
        constant = Smooth(float(start.eta[0]), (), (), np.zeros(0)).part()
        return self._model([constant, trees], "LightGBM trees")

    def fit_beside(self, rows: Ints, free: Floats) -> tuple[Model, Floats]:
        """Fit beside straight lines in the (columns, rows) `free`. Return it, and their slopes."""
        features, family, sample = self.features, self.family, self._on(rows)
        splines = features.splines
        some = sample
        if splines.rows.step > 1:
            bare = replace(sample, table=sample.table.iloc[:, :0], features=())
            some = bare.take(np.arange(len(sample))[splines.rows])
        options = {"prune": self.prune, "search": not self.curves_only}
        start = Likelihood.flat(some, family)
        smooth, fit = fit_smooth(splines, features.columns, start, free[:, splines.rows], **options)
        parts, description = [smooth.part()], "Smooth curves"
        if not self.curves_only and self.can_boost(rows := np.flatnonzero(sample.mass)):
            if some is not sample:
                fit = Likelihood(sample, family, smooth(features.columns) + smooth.slopes @ free)
            if _worth_trees(splines, fit):
                parts.append(boost(features, fit, rows, self.seed))
                description += " and LightGBM trees"
        return self._model(parts, description), smooth.slopes


def _worth_trees(splines: Splines, fit: Likelihood) -> bool:
    """Tell whether residuals show a pattern. In a large table, trees are the quicker test."""
    if splines.rows.step > 1 or len(fit.eta) * len(splines.each) ** 2 > _MOST_TESTED_CELLS:
        return True
    # Squares alone would be too small in a cell without events.
    variances = (fit.scores**2 + fit.dispersion * fit.weights) / 2
    return pattern_p_value([s.term for s in splines.each], fit.scores, variances) < TREES_LEVEL


def useful_threads(features: Features) -> int | None:
    """Return 1 if the fits are so short that threads would only contend for the interpreter."""
    return 1 if features.frame.size < _FEWEST_CELLS_FOR_THREADS else None


def has_pairs(model: Model) -> bool:
    """Tell whether the smooth part of a model of the default learner has an interaction."""
    (parts,) = model.outputs.values()
    smooth: Any = parts[0]
    return max(map(len, smooth.part.part.terms)) > 1


def has_trees(model: Model) -> bool:
    return any(len(parts) > 1 for parts in model.outputs.values())


def without_trees(model: Model) -> Model:
    return replace(model, outputs={name: parts[:1] for name, parts in model.outputs.items()})
