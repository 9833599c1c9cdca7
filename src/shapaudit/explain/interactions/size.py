"""How much each pair of features interacts in a model."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.explain.rows import drawn_evenly
from shapaudit.inference.covariance import JACKKNIFE_PARTS, jackknife, jackknife_parts
from shapaudit.models.games.blackbox import BlackBox
from shapaudit.models.model import Scored
from shapaudit.models.parts import Attribution, Part, Prepared
from shapaudit.runtime.threads import spans, tracked
from shapaudit.study import Study
from shapaudit.trees.rules import FIRST, FIRST_PAIRS, SHAPLEY_PAIRS

_BLOCK_CELLS = 4_000_000
_MOST_ROWS = 50_000
_MOST_CELLS = 100_000_000
_MOST_CALLED_CELLS = 50_000
_MOST_PAIRS_UNSCREENED = 20_000
_ROUNDING = 1e-9  # Of the predictions' size. Anything smaller is no interaction.


@dataclass(frozen=True, eq=False)
class Sizes:
    """Every pair's size, in the order of `np.triu_indices`, and how many rows it was taken on."""

    table: pd.DataFrame
    rows: int


def affordable_rows(scored: Scored) -> int:
    """Return how many rows' values, for all pairs, are worth computing."""
    pairs = SHAPLEY_PAIRS.width(len(scored.model.features))
    if any(map(_is_called, scored.parts)):
        return max(_MOST_CALLED_CELLS // pairs, 200)
    return int(np.clip(_MOST_CELLS // pairs, 200, _MOST_ROWS))


def _is_called(part: Part) -> bool:
    return _is_called(part.part) if isinstance(part, Prepared) else isinstance(part, BlackBox)


def measure(study: Study, most_rows: int) -> Sizes:
    """Return each pair's root-mean-square Shapley interaction index, and Friedman's H²."""
    scored, sample, level, seed = study.scored, study.sample, study.level, study.seed
    background = scored.as_background(sample.mass / sample.mass.sum())
    rows = drawn_evenly(sample.mass, most_rows, seed)
    groups = None if sample.groups is None else pd.factorize(sample.groups[rows])[0]
    part, count = jackknife_parts(len(rows), groups, JACKKNIFE_PARTS, seed)
    order = np.argsort(part, kind="stable")
    rows, part = rows[order], part[order]
    a, b = np.triu_indices(len(scored.model.features), 1)
    blocks = spans(len(rows), max(_BLOCK_CELLS // len(a), 1))
    kept: Bools | slice = slice(None)
    if len(a) > _MOST_PAIRS_UNSCREENED:  # Most never meet in the model, and need no sums.
        pieces = (scored.take(rows[start:stop]) for start, stop in blocks)
        values = (piece.attribute(background, SHAPLEY_PAIRS, seed).values for piece in pieces)
        kept = reduce(np.logical_or, (np.any(each, axis=0) for each in values))
    pairs = a[kept], b[kept]
    sums, size = np.zeros((count, 6, len(pairs[0]))), 0.0
    for start, stop in tracked(blocks, "Interactions", len(blocks)):
        block = scored.take(rows[start:stop])
        size = max(size, np.abs(block.prediction).max())
        index, excess = (
            block.attribute(background, rule, seed + k).of(kept)
            for k, rule in enumerate((SHAPLEY_PAIRS, FIRST_PAIRS))
        )
        alone = block.attribute(background, FIRST, seed + 2)
        for k in np.unique(part[start:stop]):
            inside = slice(*np.searchsorted(part[start:stop], [k, k + 1]))
            mass = sample.mass[rows[start:stop]][inside]
            sums[k] += _moments(index, excess, alone, inside, mass, pairs)

    def estimate(sums: Floats) -> Floats:
        square, excess, excess_square, joint, joint_square = sums[1:] / sums[0]
        top, bottom = excess_square - excess**2, joint_square - joint**2
        floor = (_ROUNDING * size) ** 2
        h2 = np.where(top > floor, top, 0.0) / np.where(bottom > floor, bottom, np.inf)
        return np.array([np.sqrt(np.where(square > floor, square, 0.0)), h2])

    whole, (found, margin) = sums.sum(axis=0), np.zeros((2, 2, len(a)))
    sizes = jackknife(estimate(whole), [estimate(whole - part) for part in sums], level)
    found[:, kept], margin[:, kept] = sizes.estimate, sizes.margin
    lower, upper = np.maximum(found - margin, 0), found + margin
    names = np.array(scored.model.features, dtype=object)
    columns = {"feature_a": names[a], "feature_b": names[b]}
    for k, name in enumerate(("strength", "h2")):
        columns |= {name: found[k], f"{name}_lower": lower[k], f"{name}_upper": upper[k]}
    return Sizes(pd.DataFrame(columns), len(rows))


def _moments(
    index: Attribution,
    excess: Attribution,
    alone: Attribution,
    rows: slice,
    mass: Floats,
    pairs: tuple[Ints, Ints],
) -> list[Floats]:
    """Total the mass, the squared index, and two moments each of excess and joint dependence."""
    a, b = pairs
    own = alone.values[rows]
    joint = excess.values[rows] + own[:, a] + own[:, b]

    def square(values: Floats) -> Floats:
        return np.einsum("i,ij,ij->j", mass, values, values)

    def noise(found: Attribution) -> Floats:
        """What sampling coalitions adds to a total of squares."""
        return np.zeros(found.values.shape[1]) if found.se is None else square(found.se[rows])

    return [
        np.full(len(a), mass.sum()),
        square(index.values[rows]) - noise(index),
        np.einsum("i,ij->j", mass, excess.values[rows]),
        square(excess.values[rows]) - noise(excess),
        np.einsum("i,ij->j", mass, joint),
        square(joint) - noise(excess) - noise(alone)[a] - noise(alone)[b],
    ]
