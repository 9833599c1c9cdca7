"""Predictions for rows that take some players from one row and the rest from another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints

_CELLS_PER_CALL = 1 << 21


def rows_per_call(columns: int) -> int:
    """Return how many rows to give the model at a time."""
    return max(_CELLS_PER_CALL // max(columns, 16), 1)


def distinct(codes: Sequence[Ints], rows: int) -> tuple[Ints, Ints]:
    """Return each row's combination of the non-negative `codes`, and a row with each of those."""
    joint, count = np.zeros(rows, np.int64), 1
    for column in codes:
        size = int(column.max()) + 1
        if count * size >= 1 << 62:
            joint, count = pd.factorize(joint)[0], rows
        joint, count = joint * size + column, count * size
    joint, seen = pd.factorize(joint)
    example = np.empty(len(seen), np.int64)
    example[joint] = np.arange(rows)
    return joint, example


def distinct_rows(frame: pd.DataFrame) -> tuple[Ints, Ints]:
    """Return which distinct row each row of `frame` is, and the position of one of each."""
    return distinct([pd.factorize(column)[0] + 1 for _, column in frame.items()], len(frame))


@dataclass(frozen=True, eq=False)
class Game:
    """A function, the rows to explain and a weighted background. Every player owns a column."""

    function: Callable[[pd.DataFrame], Floats]
    pool: pd.DataFrame
    """The rows to explain, then the background."""
    owner: Ints
    weights: Floats
    """Of shape (background rows, 1), or (background rows, players)."""

    @property
    def rows(self) -> int:
        """The number of rows to explain."""
        return len(self.pool) - len(self.weights)

    @property
    def players(self) -> int:
        return int(self.owner.max()) + 1

    @property
    def call_size(self) -> int:
        return rows_per_call(len(self.owner))

    def predict(self, index: Ints) -> Floats:
        """Predict for rows in which player a comes from row `index[a, ...]` of the pool."""
        flat = index.reshape(len(index), -1)
        found = np.empty(flat.shape[1])
        for start in range(0, len(found), self.call_size):
            chosen = flat[:, start : start + self.call_size]
            pairs = zip(self.pool.items(), self.owner, strict=True)
            columns = {name: picked(column, chosen[player]) for (name, column), player in pairs}
            found[start : start + self.call_size] = self.function(pd.DataFrame(columns, copy=False))
        return found.reshape(index.shape[1:])


def picked(column: pd.Series, rows: Ints) -> pd.Series:
    """Return the given rows of `column`, numbered from 0 and with its type unchanged."""
    return pd.Series(column.array.take(rows), dtype=column.dtype, copy=False)
