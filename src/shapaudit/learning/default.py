"""The default learner: a smooth fit, which boosted trees then finish."""

from dataclasses import dataclass, replace

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.data.sample import Sample
from shapaudit.inference.constants import TREES_LEVEL
from shapaudit.learning.association import pattern_p_value
from shapaudit.learning.boosting import FEWEST_UNITS, boost
from shapaudit.learning.features import Features
from shapaudit.learning.smooth import fit_smooth
from shapaudit.learning.splines import Splines
from shapaudit.models.model import Model
from shapaudit.models.parts import Prepared
from shapaudit.regression.families import Family
from shapaudit.regression.solver import Likelihood

_FEWEST_ROWS_FOR_TREES = 150
_MOST_TESTED_CELLS = 5_000_000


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

    def fit_beside(self, rows: Ints, free: Floats) -> tuple[Model, Floats]:
        """Fit beside straight lines in the (columns, rows) `free`. Return it, and their slopes."""
        features, family, counted = self.features, self.family, np.zeros(len(self.sample))
        counted[rows] = self.sample.weights[rows]
        sample, splines = replace(self.sample, weights=counted), features.splines
        some = sample
        if splines.rows.step > 1:
            bare = replace(sample, table=sample.table.iloc[:, :0], features=())
            some = bare.take(np.arange(len(sample))[splines.rows])
        options = {"prune": self.prune, "search": not self.curves_only}
        start = Likelihood.flat(some, family)
        smooth, fit = fit_smooth(splines, features.columns, start, free[:, splines.rows], **options)
        parts, description = [smooth.part()], "Smooth curves"
        rows = np.flatnonzero(sample.mass)
        units = len(rows if sample.groups is None else np.unique(sample.groups[rows]))
        enough = len(rows) >= _FEWEST_ROWS_FOR_TREES and units >= FEWEST_UNITS
        if enough and not self.curves_only and np.ptp(sample.response[rows]) > 0:
            if some is not sample:
                fit = Likelihood(sample, family, smooth(features.columns) + smooth.slopes @ free)
            if _worth_trees(splines, fit):
                parts.append(boost(features, fit, rows, self.seed))
                description += " and LightGBM trees"
        names = tuple(features.frame.columns)
        encoded = tuple(Prepared(part, features.encoder, np.arange(len(names))) for part in parts)
        description += f", {family}, fitted by shapaudit"
        return Model(names, {sample.target: encoded}, family.link, description), smooth.slopes


def _worth_trees(splines: Splines, fit: Likelihood) -> bool:
    """Tell whether residuals show a pattern. In a large table, trees are the quicker test."""
    if splines.rows.step > 1 or len(fit.eta) * len(splines.each) ** 2 > _MOST_TESTED_CELLS:
        return True
    # Squares alone would be too small in a cell without events.
    variances = (fit.scores**2 + fit.dispersion * fit.weights) / 2
    return pattern_p_value([s.term for s in splines.each], fit.scores, variances) < TREES_LEVEL
