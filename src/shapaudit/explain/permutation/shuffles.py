"""Blocks of similar rows, and shuffles within them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints, narrow
from shapaudit.data.columns import is_categorical, level_codes, numbers
from shapaudit.inference.constants import BLOCK_ROWS, BLOCK_WIDTH
from shapaudit.learning.conditional import Conditional
from shapaudit.models.model import Scored
from shapaudit.regression.design import Design
from shapaudit.regression.solver import solve

Pieces = Sequence[tuple[Ints, Scored]]
"""Rows of a sample, each set with the model scored on it. Together they hold each row once, and
a single piece holds them in order."""


@dataclass(frozen=True, eq=False)
class Shuffles:
    """What swapping features between the rows of each block does to link-scale predictions."""

    block: Ints
    donors: Ints
    """Of shape (repeats, rows), like `changes`."""
    changes: Floats

    def explained(
        self, curves: Design, mass: Floats, gram: Floats | None = None
    ) -> tuple[Floats, float]:
        """Return the part of each change that is a difference in `curves` between the two rows.

        Rows of a block still differ, so a shuffle also moves a little of what the other columns
        know. Taking off what their curves explain puts that back. The second result is the share
        of the changes' variance that the curves would explain by chance.
        """
        if not self.changes.any():
            return self.changes, 0.0
        size = np.bincount(self.block, mass)
        size[size == 0] = 1.0
        # A row is never its own donor, which sets it further from them than from the block's mean.
        others = 1 - np.bincount(self.block, mass**2) / size**2
        moved = mass * others[self.block] * self.changes.mean(axis=0)
        moved -= mass * (np.bincount(self.block, moved) / size)[self.block]
        gram = curves.gram(mass) if gram is None else gram
        # A little is left of each sum, so that rounding cannot take a difference below zero.
        gram = gram + 1e-7 * np.diag(gram.diagonal()) - curves.between(self.block, mass)
        solved = solve(gram, np.column_stack([gram, curves.totals(moved)]), mass.mean() / 1000)
        known = curves.times(solved[:, -1])
        return known - known[self.donors], np.trace(solved) / max(len(mass) - len(size), 1)


class Scheme(NamedTuple):
    """One way to shuffle."""

    blocks: Callable[[Ints], Ints]
    """Gives the block of each of a piece's rows."""
    repeats: int
    rng: np.random.Generator


def shuffle(
    pieces: Pieces, features: Sequence[str], mass: Floats, *schemes: Scheme
) -> list[Shuffles]:
    """Shuffle `features` together under each scheme. The model goes over the rows only once."""
    ends = np.cumsum([scheme.repeats for scheme in schemes])
    block = np.empty((len(schemes), len(mass)), np.int64)
    donors, changes = np.empty((ends[-1], len(mass)), np.int64), np.empty((ends[-1], len(mass)))
    blocks_so_far = np.zeros((len(schemes), 1), np.int64)
    for rows, scored in pieces:
        local = np.array([scheme.blocks(rows) for scheme in schemes])
        pairs = zip(local, schemes, strict=True)
        index = np.vstack([draw_donors(own, mass[rows], s.repeats, s.rng) for own, s in pairs])
        place = slice(None) if len(pieces) == 1 else rows
        block[:, place], donors[:, place] = blocks_so_far + local, rows.take(index)
        read = [name for name in features if name in scored.model.features]
        changes[:, place] = scored.change(read, index) if read else 0.0
        blocks_so_far += local.max(axis=1, keepdims=True) + 1
    return list(map(Shuffles, block, np.split(donors, ends[:-1]), np.split(changes, ends[:-1])))


def affordable_repeats(rows: int) -> int:
    """Return up to five: more shuffles add little once they have moved a million rows."""
    return int(np.clip(1_000_000 // rows, 1, 5))


def predicted_blocks(found: Conditional, rows: Ints) -> Ints:
    """Put together those of `rows` in which the other features predict nearly the same value."""
    prediction, residual = found.prediction[rows], found.residual[rows]
    residual = residual[~np.isnan(residual)]
    width = BLOCK_WIDTH * np.sqrt(np.mean(residual**2)) if len(residual) else 0.0
    cell = np.floor(prediction / width) if width > 0 else prediction
    return _split(pd.factorize(cell)[0], prediction, BLOCK_ROWS)


def named_blocks(columns: pd.DataFrame) -> Ints:
    """Put together rows that agree in all `columns`: exactly in labels, nearly in numbers."""
    block: Ints = np.zeros(len(columns), np.int64)
    measured = []
    for _, column in columns.items():
        if is_categorical(column) or column.nunique() <= BLOCK_ROWS:
            block = _crossed(block, level_codes(column)[0] + 1)
        else:
            measured.append(numbers(column))
            block = _crossed(block, np.isnan(measured[-1]))
    for done, values in enumerate(measured):
        # Each column cuts a block into equally many pieces, and the last leaves BLOCK_ROWS rows.
        size = np.bincount(block)[block]
        pieces = np.maximum(size / BLOCK_ROWS, 1) ** (1 / (len(measured) - done))
        block = _split(block, np.nan_to_num(values), size / pieces)
    return block


def _crossed(first: Ints, second: Ints | Bools) -> Ints:
    return pd.factorize(first * (int(second.max()) + 1) + second)[0]


def _split(block: Ints, values: Floats, rows: Floats | int) -> Ints:
    """Cut each block into runs of about `rows` neighbouring values. Ties stay together."""
    order = np.argsort(values)
    order = order[np.argsort(narrow(block)[order], kind="stable")]
    block, values = block[order], values[order]
    sizes = np.bincount(block)
    place = np.arange(len(block))
    is_new = np.append(True, (block[1:] != block[:-1]) | (values[1:] != values[:-1]))
    rank = np.maximum.accumulate(place * is_new) - (np.cumsum(sizes) - sizes)[block]
    pieces = np.maximum(np.round(sizes[block] / np.broadcast_to(rows, len(order))[order]), 1)
    piece = (rank * pieces / sizes[block]).astype(np.int64)
    found = np.empty(len(order), np.int64)
    found[order] = np.cumsum(np.append(False, (np.diff(block) != 0) | (np.diff(piece) != 0)))
    return found


def draw_donors(block: Ints, mass: Floats, repeats: int, rng: np.random.Generator) -> Ints:
    """Return (repeats, rows) donors from each row's own block, drawn in proportion to mass.

    A block's rows lie around a circle in random order, each as long as its mass, and the circle is
    turned. With equal masses that is a permutation in which no row keeps its own value. With any
    masses, two rows are as likely to be paired one way round as the other, which is what makes the
    expected change in loss zero for a feature that adds nothing.
    """
    order = rng.permutation(len(block))
    order = order[np.argsort(narrow(block)[order], kind="stable")]
    block, length = block[order], mass[order] / mass.mean()
    sizes, around = np.bincount(block), np.bincount(block, length)
    least_turn = around / np.maximum(np.bincount(block, length > 0), 2)
    ends = np.cumsum(length)
    last = (np.cumsum(sizes) - 1)[block]
    equal = mass.min() == mass.max()
    circle, circle_end = around[block], ends[last]
    donors = np.empty((repeats, len(block)), np.int64)
    for shuffle in donors:
        turn = least_turn + rng.random(len(sizes)) * (around - 2 * least_turn)
        point = ends - rng.random() * length + turn[block]
        point -= circle * (point >= circle_end)
        place = point.astype(np.int64) if equal else np.searchsorted(ends, point, side="right")
        shuffle[order] = order[np.clip(place, last + 1 - sizes[block], last)]
    return donors
