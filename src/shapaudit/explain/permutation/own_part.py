"""A feature's own part: what it says about the outcome that the other features do not.

The target is the root mean square of `eta(x) - E[eta(x) | other features]`, where `eta` is the true
mean on the link scale. The cross-fitted model, with the feature shuffled among similar rows, leaves
a residual. That is regressed on curves of the feature, cleared of what the other features predict.
A false finding then needs two errors to coincide, one in the model and one in the clearing; and a
model that underfits the feature hides nothing, since the curves are fitted afresh.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from shapaudit.arrays import Floats, Ints
from shapaudit.explain.permutation.shuffles import (
    Scheme,
    affordable_repeats,
    predicted_blocks,
    shuffle,
)
from shapaudit.inference.constants import FOLDS_UNDER_NULL
from shapaudit.inference.covariance import score_sums
from shapaudit.inference.squares import Squares
from shapaudit.learning.conditional import Conditionals
from shapaudit.regression.design import Design
from shapaudit.regression.scores import Residuals, ScoreRegression
from shapaudit.regression.solver import least_squares, solve
from shapaudit.regression.terms import MOST_LEVELS, Term, product_z
from shapaudit.study import Study

_SEARCHED_CELLS = 2_000_000
_MOST_CURVES = 40  # Of a larger group, the rest are seen only through the learner.
_CELLS = 4  # Per feature, in the search for an interaction.


@dataclass(frozen=True)
class OwnPart:
    """A root mean square effect on the link scale, with its interval and test against zero."""

    estimate: float
    lower: float
    upper: float
    p_value: float
    unique: float
    """The share of the feature's variation that the other features do not predict."""
    squares: Squares
    """The square of the effect, as estimated. Those of unrelated features add up."""


def own_part(study: Study, features: Sequence[str], shap: Floats) -> OwnPart:
    """Measure the own part of one feature, or of several together.

    `shap` is the audited model's credit to them. That model may have seen the outcomes, so it only
    says where to look. Rows count by their Fisher information. A feature that the study's fit
    lacks is measured beyond those that the fit has.
    """
    fit, conditionals, level = _Regression(study, features), study.conditionals, study.level
    step = fit.regression.step(fit.basis, fit.design.totals(fit.scores + fit.weights * fit.typical))
    found, squares = step.estimate, Squares.of(step)
    # Shuffling under the learner finds what curves cannot: interactions and sharp steps.
    shuffled = fit.residuals.along(fit.typical, fit.gain(fit.lost))
    shuffled = replace(shuffled, covariance=FOLDS_UNDER_NULL * shuffled.covariance)
    p_values, known = [squares.p_value], study.fit.sample.features
    if fitted := features[0] in known:
        p_values.append(float(shuffled.p_positive))
    extra, first = fit.beyond_curves(fit.lost), fit.own.terms[0]
    if len(features) == 1 and len(first.knots) > 2:
        # Most effects rise or fall throughout, which one degree of freedom finds soonest.
        slope = np.arange(len(first.knots)) - len(first.knots) / 2
        trend = fit.basis.T @ fit.regression.gram[:, : len(slope)] @ slope
        p_values.append(step.combine(trend[None]).p_value[0])
    # The learner may have overlooked an interaction. One beyond doubt raises the estimate.
    for differences, freedom in _interactions(fit, conditionals, features, known, shap):
        overlooked = fit.beyond_curves(differences)
        if not fitted:  # No learner looked for its interactions, so the best product is tested.
            tried = sum(len(_lines(conditionals, name)) for name in known)
            p_values.append(overlooked.p_value * tried * len(_lines(conditionals, features[0])))
        bound = special.chdtri(freedom, 0.01 / len(known))
        if overlooked.total > max(bound * overlooked.chance, extra.total):
            extra = overlooked

    squares += extra
    estimate, lower, upper = squares.root(level, fit.sampling_variance(found))
    p_value = min(len(p_values) * min(p_values), 1.0)
    unique = fit.share_left(shap)
    # The most predictable scoring of many labels is no guide: one level may repeat a column.
    if len(features) == 1 and (len(first.knots) > 1 or first.width == 2):
        unique = min(unique, 1 - conditionals.of(features).r2)
    lower, upper = lower * (p_value <= 1 - level), upper if fit.complete else np.inf
    return OwnPart(estimate, lower, upper, p_value, unique, squares)


class _Regression:
    """Some features' curves, cleared of the other features, and their shuffles."""

    def __init__(self, study: Study, features: Sequence[str]) -> None:
        sample, crossfit, conditionals = study.sample, study.fit, study.conditionals
        scheme = Scheme(
            partial(predicted_blocks, conditionals.of(features)),
            affordable_repeats(len(sample)),
            np.random.default_rng([study.seed, sample.features.index(features[0])]),
        )
        (moved,) = shuffle(crossfit.pieces, features, sample.mass, scheme)
        self.donors, likelihood = moved.donors, crossfit.likelihood
        # A row with none like it cannot be shuffled, and so cannot be judged.
        paired, information = (np.bincount(moved.block) > 1)[moved.block], likelihood.weights
        self.residuals = Residuals.of(likelihood, paired)
        self.weights, self.scores = self.residuals.weights, self.residuals.scores
        self.own = Design([conditionals.terms[name] for name in features[:_MOST_CURVES]])
        pooled = [self.weights @ (term.index == MOST_LEVELS - 1) for term in self.own.terms]
        self.complete = information @ paired > information.sum() / 2 and max(pooled) < 0.1
        """False if an effect could hide in unpaired rows or among levels too rare to keep apart."""
        controls = conditionals.controls(features)
        self.design = Design([*self.own.terms, *controls.terms])
        self.regression = ScoreRegression(self.design, self.residuals)
        gram, q = self.regression.gram, self.own.width
        self.lost = moved.explained(controls, self.weights, gram[q:, q:])[0] - moved.changes
        """What each shuffle takes from each row's prediction."""
        self.typical = self.lost.mean(axis=0)

        self.basis = self.regression.contrasts(np.arange(q))
        """Combinations of the design's functions: orthonormal, and clear of the controls."""

    def coefficients(self, weighted: Floats) -> Floats:
        return self.basis.T @ self.design.totals(weighted)

    def curve(self, coefficients: Floats) -> Floats:
        return self.design.times(self.basis @ coefficients)

    def gain(self, differences: Floats) -> float:
        """Return the product of differences between rows and their donors with the residual.

        The residual is taken halfway between the two. For features that add nothing, the product
        then changes sign when row and donor swap values, so its mean is zero.
        """
        halfway = self.scores + self.weights * self.lost / 2
        return float(np.sum(differences * halfway) / len(differences))

    def beyond_curves(self, differences: Floats) -> Squares:
        """Return what differences between rows and donors explain that the curves do not."""
        curve = self.curve(self.coefficients(self.weights * differences.mean(axis=0)))
        rest = differences - (curve - curve[self.donors])
        size = self.weights @ np.mean(rest**2, axis=0) / 2
        if size <= 1e-8 * self.weights @ differences[0] ** 2:
            return Squares()
        direction, estimate = rest.mean(axis=0), max(self.gain(rest), 0.0)
        return Squares.of(self.residuals.along(direction / size**0.5, estimate / size**0.5))

    def sampling_variance(self, coefficients: Floats) -> float:
        """Return the variance that the draw of rows and of donors gives the curve's mean square."""
        curve = self.curve(coefficients)
        scores = self.weights * (curve**2 - coefficients @ coefficients)
        rows = score_sums(scores, self.residuals.groups, self.weights).covariance
        donors = np.mean((self.weights * curve * self.lost) ** 2, axis=0).sum()
        return float(rows + 2 * donors / len(self.lost))

    def share_left(self, credit: Floats) -> float:
        """Return the share of the curve through `credit` that the controls do not predict."""
        gram = self.regression.gram[:, : self.own.width]
        own = gram[: self.own.width]
        curve = solve(own, self.own.totals(self.weights * (credit - self.weights @ credit)))
        whole, left = curve @ own @ curve, np.sum((self.basis.T @ gram @ curve) ** 2)
        return float(np.clip(left / whole, 0, 1)) if whole > 0 else 1.0


def _interactions(
    fit: _Regression,
    conditionals: Conditionals,
    features: Sequence[str],
    known: Sequence[str],
    shap: Floats,
) -> Iterator[tuple[Floats, int]]:
    """Yield candidate interactions as differences between rows and donors, with their freedom.

    The degrees of freedom bound what a search, or a model that memorised the outcomes, could gain.
    """
    if len(features) > 1 or len(conditionals.terms) == 1:
        return
    if shap.any() and (pair := _credited_table(conditionals, features[0], shap)):
        table, mine, theirs = pair
        yield table[mine, theirs] - table[mine[fit.donors], theirs], (_CELLS - 1) ** 2

    # Both models may have missed a plain product, which the residual itself then shows.
    terms, (feature,) = conditionals.terms, features
    rows = slice(None, None, -(-len(shap) * len(terms) // _SEARCHED_CELLS))
    residual = fit.scores + fit.weights * fit.typical
    owns = [terms[feature].times(line) for line in _lines(conditionals, feature)]
    moved = np.array([(own - own[fit.donors].mean(axis=0))[rows] for own in owns])
    partners = [(n, line) for n in known if n != feature for line in _lines(conditionals, n)]
    others = np.array([terms[name].take(rows).times(line) for name, line in partners])
    z = product_z(moved, others, residual[rows]).T
    k, j = np.unravel_index(np.abs(z).argmax(), z.shape)
    name, line = partners[k]
    yield np.sign(z[k, j]) * (owns[j] - owns[j][fit.donors]) * terms[name].times(line), 1


def _lines(conditionals: Conditionals, feature: str) -> list[Floats]:
    """Return centred heights: a number's straight line, or marks of the commonest labels."""
    term, rows = conditionals.terms[feature], conditionals.some_rows
    if len(term.knots) or term.width <= 2:
        return [conditionals.straight[feature]]
    levels, seen = np.arange(term.width), term.index[rows]
    return [(levels == level) - np.mean(seen == level) for level in levels[:_CELLS]]


def _credited_table(
    conditionals: Conditionals, feature: str, shap: Floats
) -> tuple[Floats, Ints, Ints] | None:
    """Return a coarse table of the strongest interaction in `shap`, and each row's place in it."""
    rows, terms = conditionals.some_rows, conditionals.terms
    mass, values, mine = conditionals.sample.mass[rows], shap[rows], terms[feature].take(rows)
    best, most = None, 1e-6 * mass @ values**2
    weighted = mass * (values - mine.times(least_squares(Design([mine]), values, mass)))
    start = _CELLS * _cells(mine)
    for partner in (name for name in terms if name != feature):
        cell = start + _cells(terms[partner], rows)
        size = np.bincount(cell, mass, _CELLS**2)
        means = np.bincount(cell, weighted, _CELLS**2) / np.where(size > 0, size, 1)
        if (strength := size @ means**2) > most:
            best, most = (means.reshape(_CELLS, _CELLS), partner), strength
    return best and (best[0], _cells(terms[feature]), _cells(terms[best[1]]))


def _cells(term: Term, rows: Ints | None = None) -> Ints:
    """Cut numbers into a few ranges, and keep the commonest labels apart."""
    index = (term.index if rows is None else term.index[rows]).astype(np.int32)
    if len(term.knots) == 0:
        return np.minimum(index, _CELLS - 1)
    return np.minimum(index * _CELLS // max(term.width - 1, _CELLS), _CELLS - 1)
