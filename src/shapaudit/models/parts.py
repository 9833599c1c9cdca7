"""The operations that every method is built from, and the pieces that provide them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapaudit.arrays import Bools, Floats, Ints
from shapaudit.data.players import Players
from shapaudit.trees.rules import Rule

Rows = Any
"""Rows in whatever form a part's `encode` returns."""
Summary = Any
"""What a part keeps of a background. Summaries of batches add up with `+`, and can be pickled."""


@dataclass(frozen=True, eq=False)
class Attribution:
    """Values of shape (rows, players) or (rows, pairs), with standard errors if sampled."""

    values: Floats
    se: Floats | None = None

    def of(self, chosen: Bools | slice) -> "Attribution":
        """Keep some of the players or pairs."""
        return Attribution(self.values[:, chosen], None if self.se is None else self.se[:, chosen])


class Part(ABC):
    """An additive piece of one model output, on the link scale. Parts can be pickled."""

    @abstractmethod
    def encode(self, inputs: Any) -> Rows:
        """Prepare rows once for the other methods."""

    @abstractmethod
    def predict(self, rows: Rows) -> Floats:
        """Return one value per row."""

    @abstractmethod
    def change(self, rows: Rows, moved: Ints, donors: Rows, index: Ints) -> Floats:
        """Return (variants, rows) changes in the prediction when some inputs are replaced.

        In variant v, row i takes the inputs at positions `moved` from donor `index[v, i]`. An
        index of shape (variants, 1) gives every row the same donor.
        """

    def steps(self, rows: Rows, moved: Ints, donors: Rows, route: Ints, slot: Ints) -> Floats:
        """Return (steps, rows) changes as row i goes from donor `route[s, slot[i]]` to the next."""
        index = route if route.shape[1] == 1 else route[:, slot]
        return np.diff(self.change(rows, moved, donors, index), axis=0)

    @abstractmethod
    def summarise(self, rows: Rows, weights: Floats, players: Players) -> Summary:
        """Reduce background rows to what `attribute` needs.

        Attributions are linear in `weights`, which are not normalised here and may be negative.
        Weights of shape (rows, players) give each player its own weighting (order 1 rules only).
        """

    @abstractmethod
    def attribute(self, rows: Rows, summary: Summary, rule: Rule, seed: int) -> Attribution:
        """Share out each row's prediction among the summary's players."""


@dataclass(frozen=True, eq=False)
class Prepared(Part):
    """A part behind a preparation step in which each output depends on just one input."""

    part: Part
    prepare: Callable[[Any], Any]
    source: Ints
    """For each input of `part`, the position of the input it is made from."""

    def encode(self, inputs: Any) -> Rows:
        return self.part.encode(self.prepare(inputs))

    def predict(self, rows: Rows) -> Floats:
        return self.part.predict(rows)

    def change(self, rows: Rows, moved: Ints, donors: Rows, index: Ints) -> Floats:
        return self.part.change(rows, self._made_from(moved), donors, index)

    def steps(self, rows: Rows, moved: Ints, donors: Rows, route: Ints, slot: Ints) -> Floats:
        return self.part.steps(rows, self._made_from(moved), donors, route, slot)

    def _made_from(self, inputs: Ints) -> Ints:
        return np.flatnonzero(np.isin(self.source, inputs))

    def summarise(self, rows: Rows, weights: Floats, players: Players) -> Summary:
        inner = Players(players.names, players.owner[self.source])
        return self.part.summarise(rows, weights, inner)

    def attribute(self, rows: Rows, summary: Summary, rule: Rule, seed: int) -> Attribution:
        return self.part.attribute(rows, summary, rule, seed)


@dataclass(frozen=True, eq=False)
class Scaled(Part):
    """A part times `slope`, plus `shift`."""

    part: Part
    slope: float
    shift: float = 0.0

    def encode(self, inputs: Any) -> Rows:
        return self.part.encode(inputs)

    def predict(self, rows: Rows) -> Floats:
        return self.slope * self.part.predict(rows) + self.shift

    def change(self, rows: Rows, moved: Ints, donors: Rows, index: Ints) -> Floats:
        return self.slope * self.part.change(rows, moved, donors, index)

    def steps(self, rows: Rows, moved: Ints, donors: Rows, route: Ints, slot: Ints) -> Floats:
        return self.slope * self.part.steps(rows, moved, donors, route, slot)

    def summarise(self, rows: Rows, weights: Floats, players: Players) -> Summary:
        return self.part.summarise(rows, weights, players)

    def attribute(self, rows: Rows, summary: Summary, rule: Rule, seed: int) -> Attribution:
        found = self.part.attribute(rows, summary, rule, seed)
        se = None if found.se is None else abs(self.slope) * found.se
        return Attribution(self.slope * found.values, se)
