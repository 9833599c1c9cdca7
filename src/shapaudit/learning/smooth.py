"""The default learner's first stage: a generalised additive model, with jumps and a few pairs.

Trees approach a trend in steps and go flat where a row holds little information, as in the safe
tail of a strong score. A smooth fit follows both. Each group of its columns has a ridge, set by
MacKay's (1992) evidence updates, so that a feature gets only the detail that the data bear out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints, ratio
from shapaudit.inference.constants import (
    EXTRA_EVIDENCE,
    FIRST_PENALTY,
    LEAST_PENALTY,
    MOST_PENALTY,
    WIDEST_PRIOR,
)
from shapaudit.inference.covariance import cluster_totals
from shapaudit.learning.details import Detail, jumps, pairs
from shapaudit.learning.splines import Piecewise, Spline, Splines
from shapaudit.models.parts import Part, Prepared
from shapaudit.models.polynomial import Polynomial, Product
from shapaudit.regression.design import Design
from shapaudit.regression.solver import Likelihood, fit_glm, invert

_MOST_CURVES = 20
_FEW_CURVES = 8
_MOST_WIDTH = 1200
_ROUNDS = 4
_DEAD = 100.0  # A ridge, in multiples of a column's information.
_LONGEST_STEP = 2.0
_LINE = 99  # The group of a straight line. Splines number theirs below it, and details above.
_TOLERANCE = 0.2  # In standard errors.


@dataclass(frozen=True, eq=False)
class Smooth:
    """A fitted sum of curves of single features, and of products of two."""

    constant: float
    curves: Sequence[Piecewise]
    pairs: Sequence[tuple[Piecewise, Piecewise]]
    slopes: Floats
    """Of the free columns, which the part leaves out."""

    def __call__(self, columns: Sequence[Floats]) -> Floats:
        found = np.full(len(columns[0]), self.constant)
        for curve in self.curves:
            found += curve(columns)
        for left, right in self.pairs:
            found += left(columns) * right(columns)
        return found

    def part(self) -> Part:
        """Return it as a function of the encoded columns."""
        count, inputs = len(self.curves), [*self.curves, *(c for pair in self.pairs for c in pair)]
        terms: dict[Product, float] = {(): self.constant} | {(j,): 1.0 for j in range(count)}
        terms |= {(j, j + 1): 1.0 for j in range(count, len(inputs), 2)}
        source = np.array([curve.column for curve in inputs], np.int64)
        return Prepared(Polynomial(terms), partial(_evaluate, inputs), source)


def _evaluate(curves: Sequence[Piecewise], columns: Sequence[Floats]) -> Floats:
    return np.reshape([curve(columns) for curve in curves], (-1, len(columns[0]))).T


@dataclass(frozen=True, eq=False)
class _Shaped:
    """A design whose terms are restricted to their splines' shapes."""

    design: Design
    splines: Sequence[Spline]

    def _by_shape(self, sums: Floats) -> Floats:
        shaped = (s.totals(sums[b]) for s, b in zip(self.splines, self.design.blocks, strict=True))
        return np.concatenate([sums[: len(self.design.dense)], *shaped])

    def gram(self, weights: Floats) -> Floats:
        return self._by_shape(self._by_shape(self.design.gram(weights)).T)

    def totals(self, values: Floats) -> Floats:
        return self._by_shape(self.design.totals(values))

    def times(self, coefficients: Floats) -> Floats:
        heights = [coefficients[: (at := len(self.design.dense))]]
        for spline in self.splines:
            heights.append(spline.heights(coefficients[at : (at := at + len(spline.group))]))
        return self.design.times(np.concatenate(heights))


def fit_smooth(
    splines: Splines,
    columns: Sequence[Floats],
    start: Likelihood,
    free: Floats,
    *,
    prune: bool = True,
    search: bool = True,
) -> tuple[Smooth, Likelihood]:
    """Fit the rows of `splines` from a constant `start`. Only rows with mass count.

    The (columns, rows) `free` get slopes that are not shrunk. Only with `prune` may a slow curve be
    shrunk to nothing, and only with `search` are many curves, jumps and pairs looked for.
    """
    centre, unit = free.mean(axis=1), free.std(axis=1)
    plain = np.vstack([np.ones(len(start.eta)), (free - centre[:, None]) / unit[:, None]])
    search_fit = _Search(splines, start, plain, prune)
    search_fit.refit()
    search_fit.add_curves(_MOST_CURVES if search else _FEW_CURVES)
    if search:
        search_fit.add_details([column[splines.rows] for column in columns])
    curves, paired, found = search_fit.result()
    slopes = found[1:] / unit
    constant = float(start.eta[0] + found[0] - centre @ slopes)
    return Smooth(constant, curves, paired, slopes), search_fit.fit


class _Search:
    """The fit so far. Its columns are the plain ones, lines, details, and then curves' shapes."""

    def __init__(self, splines: Splines, start: Likelihood, plain: Floats, prune: bool) -> None:
        self.splines, self.start, self.fit, self.prune = splines, start, start, prune
        self.plain, self.rows = len(plain), np.count_nonzero(start.sample.mass)
        wide = len(splines.lines) > _MOST_CURVES * 2
        self.dense = np.vstack([plain, splines.lines], dtype=np.float32 if wide else np.float64)
        self.curved: list[Spline] = []
        self.details: list[Detail] = []
        # For each column: its feature, its group within that, its coefficient and ridge in rows.
        self.owner = np.array([-1] * self.plain + [spline.column for spline in splines.numeric])
        self.group = np.full(len(self.owner), _LINE)
        self.coefficients = np.zeros(len(self.owner))
        self.penalty = np.full(len(self.owner), FIRST_PENALTY)
        self.alone = self.penalty
        """The ridges of the lines before any curve was added."""
        self.fitted, self.effects = float(self.plain), np.ones(len(splines.each) + 1)

    def _insert(self, at: int, owner: int, group: Ints) -> None:
        """Make room for columns of one feature, which start from zero."""
        places = [at] * len(group)
        self.owner, self.group = (
            np.insert(self.owner, places, owner),
            np.insert(self.group, at, group),
        )
        self.coefficients = np.insert(self.coefficients, places, 0.0)
        self.penalty = np.insert(self.penalty, places, FIRST_PENALTY)

    @property
    def dispersion(self) -> float:
        # A binary outcome's is fixed. Its residuals would vanish wherever it can be separated.
        if self.fit.family.name == "binomial":
            return self.start.dispersion
        return self.fit.dispersion / max(1 - self.fitted / self.rows, 0.1)

    def refit(self) -> None:
        """Choose the ridges, and fit under them."""
        design = _Shaped(Design([spline.term for spline in self.curved], self.dense), self.curved)
        if not self.details:
            self.effects[:-1] = [_design_effect(spline, self.fit) for spline in self.splines.each]
        gram = design.gram(self.fit.weights)
        ridge, step = self._ridge(gram, design.totals(self.fit.scores))
        guess = self.coefficients + step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        self.coefficients, self.fit = fit_glm(
            design, self.start, ridge, gram=gram, guess=guess, tolerance=_TOLERANCE
        )

    def _ridge(self, gram: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """Return the ridges that the quadratic likelihood favours, and its step under them."""
        fit, shrunk = self.fit, self.owner >= 0
        row, gaussian = fit.weights.sum() / self.rows, fit.family.name == "gaussian"
        noise = self.dispersion * self.effects[self.owner]
        least = np.where(shrunk, 1, 0.1) * noise / WIDEST_PRIOR**2
        least = shrunk * 1e-9 * row if gaussian else least
        most = row * np.where(self.prune | (self.group < 0), 1e6 * self.rows, MOST_PENALTY)
        if self.curved:
            # A line that stood out alone stays free, lest curves that fit as well where the
            # information lies take its place, and bend back where there is none.
            most[self.group == _LINE] = np.minimum(most[self.group == _LINE], self.alone * row)
        if self.prune:
            least = np.maximum(least, shrunk * (self.group != 0) * LEAST_PENALTY * self.rows * row)
        ridge = np.maximum(shrunk * self.penalty * row, least)
        group = pd.factorize(self.owner * 1000 + self.group)[0]
        strictness = 1 + self.prune * EXTRA_EVIDENCE / np.bincount(group)
        totals = slope + gram @ self.coefficients
        squares = fit.scores @ ratio(fit.scores, fit.weights) or 1.0
        for _ in range(_ROUNDS if self.prune else _ROUNDS // 2):
            # Most groups are soon shrunk so far that they can be left out of the inverse.
            live = np.flatnonzero(ridge < _DEAD * gram.diagonal())
            found, used = np.zeros((2, len(gram)))
            inverse = invert(gram[live][:, live], ridge[live])
            found[live], used[live] = inverse @ totals[live], 1 - ridge[live] * inverse.diagonal()
            step, left = found - self.coefficients, 1.0
            if gaussian:  # Whose dispersion falls with the step.
                left = max(float(1 - (2 * slope - gram @ step) @ step / squares), 1e-12)
                left *= max(self.rows - self.fitted, 1) / max(self.rows - used.sum(), 1)
            wanted = strictness * np.bincount(group, left * noise * used.clip(0))
            size = np.bincount(group, found**2)
            wanted = np.divide(wanted, size, out=np.full(len(size), np.inf), where=size > 0)
            ridge = np.where(shrunk, np.maximum(np.minimum(wanted[group], most), least), ridge)
        self.penalty, self.fitted = ridge / row, float(used.sum())
        return ridge, step

    def add_curves(self, most: int) -> None:
        """Give a curve to every feature or, in a wide table, to those that most need one."""
        self.alone = self.penalty
        wanted = [spline for spline in self.splines.each if len(spline.group)]
        if len(wanted) > most or sum(s.term.width for s in wanted) > _MOST_WIDTH:
            wanted = sorted(wanted, key=self._misfit, reverse=True)[:most]
        widths = np.cumsum([spline.term.width for spline in wanted])
        self.curved = wanted[: np.searchsorted(widths, _MOST_WIDTH, side="right")]
        for spline in self.curved:
            self._insert(len(self.owner), spline.column, spline.group)
        if self.curved:
            self.penalty = np.minimum(self.penalty, FIRST_PENALTY)  # Each line gets another chance.
            self.refit()

    def _misfit(self, spline: Spline) -> float:
        scores, weights = map(spline.term.totals, (self.fit.scores, self.fit.weights))
        statistic = np.sum(ratio(scores**2, weights)) / self.dispersion
        return float(statistic - np.count_nonzero(weights))

    def add_details(self, columns: Sequence[Floats]) -> None:
        """Add the jumps and the pairs that the residuals show."""
        fit, dispersion = self.fit, self.dispersion
        groups = [j for s in self.curved for j in jumps(s, fit, dispersion, self.effects[s.column])]
        groups += pairs(self.splines, fit, self.effects)
        for number, details in enumerate(groups, _LINE + 1):
            at, owner = len(self.dense) + len(self.details), details[0][0].column
            self._insert(at, owner, np.full(len(details), number))
            self.details += details
        if groups:
            curves = {c: c(columns) for c in {c for factors in self.details for c in factors}}
            values = [np.prod([curves[c] for c in factors], axis=0) for factors in self.details]
            self.dense = np.vstack([self.dense, *values], dtype=self.dense.dtype)
            self.refit()

    def result(self) -> tuple[list[Piecewise], list[tuple[Piecewise, Piecewise]], Floats]:
        """Return one curve for each feature, the pairs, and the plain columns' coefficients."""
        sizes = [self.plain, len(self.splines.numeric), len(self.details)]
        ends = np.cumsum([*sizes, *(len(spline.group) for spline in self.curved)])
        plain, slopes, details, *shapes = np.split(self.coefficients, ends[:-1])
        heights = [s.line * slope for s, slope in zip(self.splines.numeric, slopes, strict=True)]
        heights += map(Spline.heights, self.curved, shapes)
        curves = map(Spline.curve, [*self.splines.numeric, *self.curved], heights)
        # Curves of one column add up, whether they stand alone or multiply the same other curve.
        merged: dict[tuple[Detail, int], Piecewise] = {}
        pieces = [((curve,), 1.0) for curve in curves], zip(self.details, details, strict=True)
        for (*first, last), slope in chain(*pieces):
            key, scaled = (tuple(first), last.column), last * slope
            merged[key] = merged[key] + scaled if key in merged else scaled
        alone = [curve for (first, _), curve in merged.items() if not first]
        return alone, [(first[0], curve) for (first, _), curve in merged.items() if first], plain


def _design_effect(spline: Spline, fit: Likelihood) -> float:
    """Return how many times noisier a feature's columns are than the family's variance implies.

    That is for the clusters that share its values, or the large claims in its thin levels.
    """
    groups, effect = fit.sample.groups, 1.0
    if fit.family.name not in ("gaussian", "binomial"):
        squares, weights = map(spline.term.totals, (fit.scores**2, fit.weights))
        effect = max(ratio(squares, weights).sum() / np.count_nonzero(weights) / fit.dispersion, 1)
    if groups is not None:
        scores = spline.term.times(spline.line) * fit.scores
        effect *= max(np.sum(cluster_totals(scores, groups) ** 2) / (scores @ scores or np.inf), 1)
    return effect
