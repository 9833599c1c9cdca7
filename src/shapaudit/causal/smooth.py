"""A smooth first fit, for boosted trees to finish.

Double ML's bias is the product of two fits' errors. Trees alone approach a smooth trend in steps,
and what they leave of it is shared by the treatment and the outcome, so it reads as an effect.
"""

import numpy as np
from scipy import linalg

from shapaudit.arrays import Floats, Ints
from shapaudit.causal.terms import Terms
from shapaudit.data.sample import Sample
from shapaudit.regression.families import Family
from shapaudit.runtime.threads import spans

_BLOCK = 2_048
_SHRINKAGE_ROUNDS = 5
_NEWTON_ROUNDS = 8
_LONGEST_STEP = 1.5
_MOST_PENALTY = 150
"""In rows. A weak term dropped from both fits adds bias, while one kept adds only noise."""


def fit_smooth(
    terms: Terms,
    sample: Sample,
    family: Family,
    rows: Ints,
    free: Floats | None = None,
    *,
    prune: bool = False,
) -> tuple[Floats, Floats]:
    """Fit the response on `rows`, shrinking `terms` but not the columns of `free`.

    Only with `prune` may a term be shrunk to nothing. Returns link-scale predictions for all rows,
    without the offset, and the slopes of `free`.
    """
    free = np.empty((len(sample), 0)) if free is None else free
    units = free.std(axis=0)
    plain = np.column_stack([np.ones(len(sample)), (free - free.mean(axis=0)) / units])
    y, mass = sample.response[rows], sample.mass[rows]
    offset = 0.0 if sample.offset is None else sample.offset[rows]

    # Noise in log odds biases a slope by itself, so there the steadier fit is the better one.
    prune = prune or family.name == "binomial"

    def scoring(columns: Floats, eta: Floats) -> tuple[Floats, Floats]:
        for _ in range(_NEWTON_ROUNDS):
            mean = family.inside(family.mean(eta + offset))
            information = family.information(mean)
            working = eta + family.score(y, mean) / information
            slopes, shrunk = _regress(plain, columns, rows, working, mass * information, prune)
            fitted = plain @ slopes + columns @ shrunk
            if family.name == "gaussian":
                return fitted, slopes[1:] / units
            step = np.clip(fitted[rows] - eta, -_LONGEST_STEP, _LONGEST_STEP)
            eta = eta + step
            if np.average(step**2, weights=mass * information) < 0.01:
                break
        return np.clip(fitted, eta.min() - 1, eta.max() + 1), slopes[1:] / units

    level = family.to_link(np.asarray(np.average(y, weights=mass))) - np.mean(offset)
    eta, columns = np.full(len(rows), level), terms.single
    if terms.lines.size:
        eta = scoring(terms.lines, eta)[0][rows]
        mean = family.inside(family.mean(eta + offset))
        information = family.information(mean)
        steps = terms.steps(rows, family.score(y, mean) / information, mass * information)
        columns = np.column_stack([columns, steps])
    fitted, slopes = scoring(columns, eta)
    pairs = terms.pairs(rows, mass * family.score(y, family.mean(fitted[rows] + offset)))
    if pairs.size:
        return scoring(np.column_stack([columns, pairs]), fitted[rows])
    return fitted, slopes


def _regress(
    plain: Floats, terms: Floats, rows: Ints, target: Floats, weights: Floats, prune: bool
) -> tuple[Floats, Floats]:
    """Ridge regression with a penalty per term, set by MacKay's evidence updates."""
    free, width = plain.shape[1], plain.shape[1] + terms.shape[1] + 1
    centre = np.average(target, weights=weights)
    root = np.sqrt(weights / weights.sum())
    gram = np.zeros((width, width))
    for start, stop in spans(len(rows), _BLOCK):
        part = rows[start:stop]
        block = np.column_stack([plain[part], terms[part], target[start:stop] - centre])
        block *= root[start:stop, None]
        gram += block.T @ block
    on_plain = linalg.pinvh(gram[:free, :free]) @ gram[:free, free:]
    left = gram[free:, free:] - gram[free:, :free] @ on_plain
    square, cross, total = left[:-1, :-1], left[:-1, -1], left[-1, -1]
    count = np.count_nonzero(weights)
    penalty, shrunk = np.full(len(cross), 10.0 / count), np.zeros(len(cross))
    for _ in range(_SHRINKAGE_ROUNDS if total > 0 and len(cross) else 0):
        inverse = np.linalg.inv(square + np.diag(penalty))
        shrunk = inverse @ cross
        used = np.clip(1 - penalty * np.diag(inverse), 1e-9, 1)
        error = max(total - 2 * shrunk @ cross + shrunk @ square @ shrunk, 1e-12 * total)
        noise = error / max(count - free - used.sum(), 1)
        wanted = used * noise / np.maximum(shrunk**2, 1e-20 * total)
        penalty = np.clip(wanted, 1e-9, None if prune else _MOST_PENALTY / count)
    slopes = on_plain[:, -1] - on_plain[:, :-1] @ shrunk
    slopes[0] += centre
    return slopes, shrunk
