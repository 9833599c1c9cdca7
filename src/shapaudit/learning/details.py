"""What a sum of smooth curves leaves in the residuals: jumps, and products of two features."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from shapaudit.arrays import Array, Floats, ratio
from shapaudit.inference.constants import FALSE_PAIRS, JUMP_EVIDENCE
from shapaudit.learning.splines import Piecewise, Spline, Splines
from shapaudit.regression.solver import Likelihood, invert
from shapaudit.regression.terms import Term, product_z

Detail = tuple[Piecewise, ...]
"""One more column for the fit: a curve, or the product of two."""

_JUMPS_EACH = 3
_MOST_PAIRS = 5
_PAIR_WAVES = 3
_MOST_PAIRED_CELLS = 1_000_000
"""With more, trees find the interactions well enough by themselves."""


def jumps(
    spline: Spline, fit: Likelihood, dispersion: float, effect: float
) -> Iterator[list[Detail]]:
    """Yield steps that the spline cannot follow. Later trees could not undo its ripples.

    `effect` is the feature's design effect.
    """
    if spline.fine is None or spline.cuts is None:
        return
    cuts, knots = spline.cuts, spline.term.knots
    scores, weights, squares = (
        np.bincount(spline.fine, values, len(cuts) + 2)[1:]
        for values in (fit.scores, fit.weights, fit.scores**2)
    )
    known = Term.spline(np.append(cuts, knots[-1]), knots).contrasts()
    known = np.vstack([np.ones(len(scores)), known])
    # One large claim must not pass for a jump, so the noise is that nearby if it is larger.
    near = (np.convolve(values, np.ones(9))[5:-4] for values in (squares, weights))
    noise, row = effect * np.maximum(ratio(*near), dispersion), fit.weights.mean()
    whole, found = _above(weights), _above(scores)
    for _ in range(_JUMPS_EACH):
        shared = _above(known * weights)
        solved = invert(known * weights @ known.T, 1e-6 * row) @ shared
        left = whole - np.sum(shared * solved, axis=0) + row
        evidence = ratio((found - known @ scores @ solved) ** 2, left * noise)
        if evidence[best := evidence.argmax()] < JUMP_EVIDENCE:
            return
        known = np.vstack([known, np.arange(len(scores)) > best])
        ends = np.array([cuts[best], cuts[best] + 1e-9 * (knots[-1] - knots[0])])
        yield [(Piecewise(spline.column, ends, np.array([-1.0, 1.0])),)]


def _above(values: Array) -> Floats:
    """Add up the bins above each cut."""
    return np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]


def pairs(splines: Splines, fit: Likelihood, effects: Floats) -> Iterator[list[Detail]]:
    """Yield groups of products, for the pairs of numbers that best explain the residuals."""
    numeric, count = splines.numeric, len(splines.numeric)
    if count < 2 or splines.lines.size > _MOST_PAIRED_CELLS:
        return
    squares = product_z(splines.slow, splines.slow, fit.scores).reshape(count, 2, count, 2) ** 2
    (first, second), own = np.triu_indices(count, 1), effects[[s.column for s in numeric]]
    evidence = (squares.sum(axis=(1, 3)) / np.minimum.outer(own, own))[first, second]
    best = np.argsort(-evidence, kind="stable")[:_MOST_PAIRS]
    for k in best[special.chdtrc(4, evidence[best]) * len(evidence) < FALSE_PAIRS]:
        left, right = (
            [spline.curve(heights) for heights in spline.waves(_PAIR_WAVES)]
            for spline in (numeric[first[k]], numeric[second[k]])
        )
        lines, *rest = ((a, b) for a in left for b in right)
        yield [lines]
        if rest:
            yield [*rest]
