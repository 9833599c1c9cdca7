"""Does the outcome show an interaction between two features?

The cross-fitted learner, with the pair's interaction taken out, is the null model. Its residual is
regressed on the pair's surface, after a curve for each feature and the surfaces of rival pairs have
taken all they can. The learner's errors then reach the test only through what those leave over.
The surfaces are fixed in advance, so no fold's outcomes steer the test of another's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, spread
from shapaudit.data.players import Players
from shapaudit.data.sample import Sample
from shapaudit.explain.interactions.basis import Basis, Pair, restates
from shapaudit.explain.interactions.size import affordable_rows
from shapaudit.explain.rows import drawn_evenly
from shapaudit.inference.constants import CURVE_MISFIT, RIVAL_MISFIT
from shapaudit.inference.intervals import Inference
from shapaudit.inference.squares import Squares
from shapaudit.learning.crossfit import Fold
from shapaudit.models.model import Background, Scored
from shapaudit.regression.scores import Residuals, ScoreRegression
from shapaudit.runtime.threads import spans
from shapaudit.study import Study
from shapaudit.trees.rules import FIRST, FIRST_PAIRS, Rule

_LAST_PAIRS = Rule("last", 2)
"""All that involves both members: without it, no term of the model depends on the two at once."""

_RIVALS = 5
_CURVES = 30
_SURVEY_ROWS = 2_000
_BLOCK_CELLS = 4_000_000
_ROWS_PER_COLUMN = 3


@dataclass(frozen=True, eq=False)
class PairEvidence:
    """What the outcome says about one pair."""

    p_value: float
    share: float
    """The multiple of the model's interaction that fits the outcome best."""
    margin: float
    """Half the width of its interval."""
    twins: tuple[Pair, ...]
    """Pairs that restate this one, and so are tested together with it."""


def pair_evidence(study: Study, pairs: Sequence[Pair]) -> list[PairEvidence] | None:
    """Test each pair on the family's link scale; None if there are too few rows."""
    fit, sample, level, seed = study.fit, study.sample, study.level, study.seed
    # The model's interactions can be compared with the outcome's only on the same scale.
    scored = study.scored if study.matched is study else None
    features, rivals = _survey(fit.folds[0], seed)
    basis = Basis.of(sample.table, sample.mass, features, _distinct([*pairs, *rivals]))
    design = basis.design
    if np.count_nonzero(sample.mass) < _ROWS_PER_COLUMN * (design.width - len(design.terms)):
        return None
    same = cache(partial(restates, sample.table, sample.mass))
    twins = [[q for q in basis.pairs if q != p and _restated(p, q, same)] for p in pairs]
    tested = np.array(
        [[q in (p, *t) for q in basis.pairs] for p, t in zip(pairs, twins, strict=True)]
    )
    regression = ScoreRegression(design, residuals := Residuals.of(fit.likelihood))
    weight = residuals.weights
    learnt = fit.split.gather(
        [_excess(f.scored, f.sample.mass, basis.pairs, _LAST_PAIRS, seed) for f in fit.folds]
    )
    rival_sizes = ~tested @ np.array([spread(column, weight) ** 2 for column in learnt.T])
    misfit = CURVE_MISFIT**2 * spread(fit.prediction, weight) ** 2 + RIVAL_MISFIT**2 * rival_sizes
    # Each pair, with its twins, is taken back out of the learner.
    totals = design.totals(residuals.scores + weight * (tested @ learnt.T))
    del learnt
    shapes, evidence = _shapes(scored, sample, basis, len(pairs), seed), []
    for p, shape in enumerate(shapes):
        own = np.concatenate([basis.columns(q) for q in np.flatnonzero(tested[p]).tolist()])
        contrasts = regression.contrasts(own)
        step = regression.step(contrasts, totals[p])
        expected = contrasts.T @ regression.gram[:, basis.columns(p)]
        test = _Test(replace(step, level=level), expected, residuals.noise, misfit[p])
        lines = test.along(basis.product_of_lines(p)).p_value
        p_value, support = min(2 * float(np.fmin(test.anywhere(), lines)), 1.0), test.along(shape)
        evidence.append(
            PairEvidence(p_value, float(support.estimate), float(support.margin), tuple(twins[p]))
        )
    return evidence


@dataclass(frozen=True, eq=False)
class _Test:
    """The step along a pair's contrasts, under two variances of which the larger counts.

    The sandwich allows for clusters and unequal noise, but is too small in a corner with few
    events. The family's own variance fails in just the opposite cases.
    """

    step: Inference
    expected: Floats
    """Gives the expected step from the coefficients of the pair's true surface."""
    noise: float
    misfit: float

    def anywhere(self) -> float:
        """Return the p-value against any surface."""
        same = np.eye(len(self.expected))
        plain = replace(self.step, covariance=self.noise * same)
        return max(Squares.of(each.plus(self.misfit * same)).p_value for each in (self.step, plain))

    def along(self, surface: Floats | None) -> Inference:
        """Infer the best multiple of `surface`."""
        if surface is None or not (direction := self.expected @ surface).any():
            return Inference(np.array(np.nan), np.array(np.nan))
        size = direction @ direction
        variance = np.maximum(direction @ self.step.covariance @ direction / size, self.noise)
        multiple = direction @ self.step.estimate / size
        return replace(self.step, estimate=multiple, covariance=(variance + self.misfit) / size)


def _distinct(pairs: Sequence[Pair]) -> list[Pair]:
    return [pair for k, pair in enumerate(pairs) if set(pair) not in map(set, pairs[:k])]


def _restated(pair: Pair, other: Pair, same: Callable[[str, str], bool]) -> bool:
    return any(
        all(x == y or same(*sorted((x, y))) for x, y in zip(pair, order, strict=True))
        for order in (other, other[::-1])
    )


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
