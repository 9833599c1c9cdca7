"""Does the outcome show an interaction between two features?

The cross-fitted learner, with the pair's interaction taken out, is the null model. Its residual is
regressed on the pair's surface, after a curve for each feature and the surfaces of rival pairs have
taken all they can. The learner's errors then reach the test only through what those leave over.
The surfaces are fixed in advance, so no fold's outcomes steer the test of another's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce

import numpy as np
import pandas as pd
from scipy import special

from shapaudit.arrays import Floats, Ints
from shapaudit.data.players import Players
from shapaudit.data.sample import Sample
from shapaudit.explain.interactions.basis import Basis, Pair, restates
from shapaudit.explain.interactions.size import affordable_rows
from shapaudit.explain.rows import drawn_evenly
from shapaudit.inference.intervals import cluster_totals
from shapaudit.learning.crossfit import CrossFit, Fold
from shapaudit.models.model import Background, Scored
from shapaudit.runtime.threads import parallel_stream, spans
from shapaudit.stats.hats import solve
from shapaudit.trees.rules import FIRST, FIRST_PAIRS, Rule

_LAST_PAIRS = Rule("last", 2)
"""All that involves both members: without it, no term of the model depends on the two at once."""

_RIVALS = 5
_CURVES = 30
_SURVEY_ROWS = 2_000
_BLOCK_ROWS = 4_096
_BLOCK_CELLS = 4_000_000
_ROWS_PER_COLUMN = 3
# Curves and surfaces never fit exactly, and with little noise their misfit would pass for evidence.
# So these shares of the prediction's spread, and of rival pairs', are added to the standard error.
_CURVE_MISFIT = 0.002
_RIVAL_MISFIT = 0.01


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the outcome says about one pair."""

    p_value: float
    share: float
    """The multiple of the model's interaction that fits the outcome best."""
    share_se: float
    twins: tuple[Pair, ...]
    """Pairs that restate this one, and so are tested together with it."""


def weigh(
    fit: CrossFit, pairs: Sequence[Pair], scored: Scored | None, seed: int
) -> list[Evidence] | None:
    """Test each pair on the fit's link scale; None if there are too few rows.

    `scored` is the model whose interactions are compared with the outcome's, if on the same scale.
    """
    sample, family = fit.sample, fit.family
    features, rivals = _survey(fit.folds[0], seed)
    basis = Basis.of(sample.table, sample.mass, features, _distinct([*pairs, *rivals]))
    rows, width = np.count_nonzero(sample.mass), basis.ends[-1]
    if rows < _ROWS_PER_COLUMN * width:
        return None
    same = cache(partial(restates, sample.table, sample.mass))
    twins = [[q for q in basis.pairs if q != p and _restated(p, q, same)] for p in pairs]
    tested = np.array(
        [[q in (p, *t) for q in basis.pairs] for p, t in zip(pairs, twins, strict=True)]
    )
    weight = sample.mass * family.information(fit.mean)
    learnt = fit.gather(
        [_excess(f.scored, f.sample.mass, basis.pairs, _LAST_PAIRS, seed) for f in fit.folds]
    )
    rival_sizes = ~tested @ np.array([_squares(column, weight) for column in learnt.T])
    residuals = tested @ learnt.T
    residuals *= weight
    # Variances come from out-of-fold residuals. Those of the regression itself are too small,
    # above all with clusters, where it can fit much of each cluster's noise.
    noise = sample.mass * family.score(sample.response, fit.mean)
    residuals += noise
    del learnt
    blocks = _blocks(sample)

    def products(block: Ints) -> Floats:
        design = basis.matrix(block)
        totals = residuals[:, block] @ design.T
        design *= np.sqrt(weight[block])
        return np.concatenate([design @ design.T, totals])

    found = reduce(np.add, parallel_stream(products, blocks, "Testing pairs"))
    gram, totals = found[:width], found[width:]
    contrasts = [
        _contrast(basis, gram, totals[p], p, twins[p], weight.sum() / rows)
        for p in range(len(pairs))
    ]
    stacked = np.concatenate([contrast.matrix for contrast in contrasts])
    ends = np.cumsum([0, *(len(contrast.matrix) for contrast in contrasts)])

    def spreads(block: Ints) -> Floats:
        groups = sample.groups
        clusters = None if groups is None else groups[block] - groups[block[0]]
        scores = cluster_totals((stacked @ basis.matrix(block) * noise[block]).T, clusters)
        return scores.T @ scores

    sandwich = reduce(np.add, parallel_stream(spreads, blocks, "Testing pairs"))
    shapes = _shapes(scored, sample, basis, len(pairs), seed)
    spread, dispersion = _squares(fit.prediction, weight), float(noise @ noise / weight.sum())
    evidence = []
    for p, own in enumerate(map(slice, ends[:-1], ends[1:])):
        floor = _CURVE_MISFIT**2 * spread + _RIVAL_MISFIT**2 * rival_sizes[p]
        score = _Score(contrasts[p], sandwich[own, own], dispersion, floor)
        p_value = min(2 * min(score.test(), score.test_along(basis.product_of_lines(p))), 1.0)
        evidence.append(Evidence(p_value, *score.along(shapes[p]), tuple(twins[p])))
    return evidence


@dataclass(frozen=True, eq=False)
class _Contrast:
    """The directions in a pair's surface that the null model cannot copy, of unit information."""

    matrix: Floats
    """Gives from the design each direction's value."""
    score: Floats
    expected: Floats
    """Gives the expected `score` from the coefficients of the pair's true surface."""


def _contrast(
    basis: Basis, gram: Floats, totals: Floats, pair: int, twins: list[Pair], one_row: float
) -> _Contrast:
    own = np.concatenate([basis.columns(p) for p in (pair, *map(basis.pairs.index, twins))])
    null = np.setdiff1d(np.arange(len(gram)), own)
    matrix = np.zeros((len(own), len(gram)))
    matrix[np.arange(len(own)), own] = 1
    matrix[:, null] = -solve(gram[np.ix_(null, null)], gram[np.ix_(null, own)]).T
    information, directions = np.linalg.eigh(matrix @ gram @ matrix.T)
    seen = information > 0.1 * one_row
    directions, root = directions[:, seen].T, np.sqrt(information[seen])[:, None]
    unit = directions / root @ matrix
    expected = (root * directions)[:, : len(basis.columns(pair))]
    return _Contrast(unit, unit @ totals, expected)


@dataclass(frozen=True, eq=False)
class _Score:
    """A contrast's score under two estimates of its variance, of which the larger counts.

    The sandwich allows for clusters and unequal noise, but is too small in a corner with few
    events. The family's own variance fails in just the opposite cases.
    """

    contrast: _Contrast
    sandwich: Floats
    dispersion: float
    floor: float

    def test(self) -> float:
        """Return the p-value against any surface."""
        score = self.contrast.score
        if len(score) == 0:
            return 1.0
        robust = score @ solve(self.sandwich, score, ridge=self.floor)
        plain = score @ score / (self.dispersion + self.floor)
        return float(special.chdtrc(len(score), min(robust, plain)))

    def along(self, surface: Floats | None) -> tuple[float, float]:
        """Return the best multiple of `surface`, and its standard error."""
        if surface is None or not (direction := self.contrast.expected @ surface).any():
            return np.nan, np.nan
        size = float(direction @ direction)
        variance = max(float(direction @ self.sandwich @ direction) / size, self.dispersion)
        return float(direction @ self.contrast.score) / size, np.sqrt(
            (variance + self.floor) / size
        )

    def test_along(self, surface: Floats) -> float:
        multiple, se = self.along(surface)
        return float(2 * special.ndtr(-abs(multiple) / se)) if se > 0 else 1.0


def _squares(values: Floats, weight: Floats) -> float:
    return float(weight @ (values - np.average(values, weights=weight)) ** 2)


def _distinct(pairs: Sequence[Pair]) -> list[Pair]:
    return [pair for k, pair in enumerate(pairs) if set(pair) not in map(set, pairs[:k])]


def _restated(pair: Pair, other: Pair, same: Callable[[str, str], bool]) -> bool:
    return any(
        all(x == y or same(*sorted((x, y))) for x, y in zip(pair, order, strict=True))
        for order in (other, other[::-1])
    )


def _blocks(sample: Sample) -> list[Ints]:
    """Cut the rows into blocks that keep clusters whole, with clusters in ascending order."""
    if sample.groups is None:
        return [np.arange(*span) for span in spans(len(sample), _BLOCK_ROWS)]
    order = np.argsort(sample.groups, kind="stable")
    groups = sample.groups[order]
    return np.split(order, np.unique(np.searchsorted(groups, groups[::_BLOCK_ROWS]))[1:])


def _background(scored: Scored, mass: Floats, players: Players | None, seed: int) -> Background:
    rows = drawn_evenly(mass, _SURVEY_ROWS, seed)
    return scored.take(rows).as_background(mass[rows] / mass[rows].sum(), players)


def _survey(fold: Fold, seed: int) -> tuple[list[str], list[Pair]]:
    """Return the features and the pairs that matter most to the learner."""
    names, mass = fold.scored.model.features, fold.sample.mass
    background = _background(fold.scored, mass, None, seed)
    count = min(_SURVEY_ROWS, max(_BLOCK_CELLS // FIRST_PAIRS.width(len(names)), 20))
    some = fold.scored.take(drawn_evenly(mass, count, seed))
    alone, joint = (some.attribute(background, r).values.std(axis=0) for r in (FIRST, FIRST_PAIRS))
    a, b = np.triu_indices(len(names), 1)
    strongest = [p for p in np.argsort(-joint, kind="stable")[:_RIVALS] if joint[p] > 0]
    features = [names[j] for j in np.argsort(-alone, kind="stable")[:_CURVES]]
    return features, [(names[a[p]], names[b[p]]) for p in strongest]


def _excess(scored: Scored, mass: Floats, pairs: Sequence[Pair], rule: Rule, seed: int) -> Floats:
    """Return (rows, pairs): each pair's values under `rule`."""
    paired = list(dict.fromkeys(name for pair in pairs for name in pair))
    # The other features play as one, which changes nothing here and saves most of the pairs.
    owner = [paired.index(x) if x in paired else len(paired) for x in scored.model.features]
    players = Players((*paired, ""), np.array(owner))
    place = np.zeros((len(players),) * 2, np.int64)
    place[np.triu_indices(len(players), 1)] = np.arange(FIRST_PAIRS.width(len(players)))
    wanted = [(place + place.T)[paired.index(a), paired.index(b)] for a, b in pairs]
    background = _background(scored, mass, players, seed)
    blocks = spans(len(scored), max(_BLOCK_CELLS // FIRST_PAIRS.width(len(players)), 1))
    pieces = (scored if len(blocks) == 1 else scored.take(np.arange(*span)) for span in blocks)
    return np.concatenate(
        [piece.attribute(background, rule, seed).values[:, wanted] for piece in pieces]
    )


def _shapes(
    scored: Scored | None, sample: Sample, basis: Basis, count: int, seed: int
) -> Sequence[Floats | None]:
    """Return the model's interactions as surfaces.

    Each is fitted over all combinations of the two features. An invented interaction lies mostly
    where there are no rows, and would be missed by a fit on the rows themselves.
    """
    if scored is None:
        return [None] * count
    rng, share = np.random.default_rng(seed), sample.mass / sample.mass.sum()
    size = min(_SURVEY_ROWS, affordable_rows(scored))
    names = scored.model.features
    drawn = dict(zip(names, rng.choice(len(sample), (len(names), size), p=share), strict=True))
    mixed = pd.DataFrame({name: sample.table[name].array[rows] for name, rows in drawn.items()})
    found = _excess(scored.model.on(mixed), np.ones(size), basis.pairs[:count], FIRST_PAIRS, seed)
    return [
        basis.shape(p, drawn[a], drawn[b], found[:, p])
        for p, (a, b) in enumerate(basis.pairs[:count])
    ]
