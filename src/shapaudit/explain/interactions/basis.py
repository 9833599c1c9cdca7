"""The regression in which pairs are tested: a curve for each feature, a surface for each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.bins import quantiles
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.regression.design import Design
from shapaudit.regression.terms import Surfaces, Term, as_term, products

Pair = tuple[str, str]

_CURVE_LEVELS = 100
_LIKENESS_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Basis:
    """Each pair's products of coarse curves, and then every feature's curve.

    Nothing here looks at the outcome, so no choice of shape can favour a pair.
    """

    curves: tuple[Term, ...]
    coarse: dict[str, Term]
    pairs: tuple[Pair, ...]

    @classmethod
    def of(
        cls, frame: pd.DataFrame, mass: Floats, features: Sequence[str], pairs: Sequence[Pair]
    ) -> "Basis":
        rows = np.count_nonzero(mass)
        knots = int(np.clip(rows ** (1 / 3), 4, 20))
        few = 3 if rows < 3_000 else 4 if rows < 30_000 else 5
        paired = dict.fromkeys(name for pair in pairs for name in pair)
        coarse = {name: _coarse(frame[name], mass, few) for name in paired}
        levels = int(np.clip(rows // 50, few + 1, _CURVE_LEVELS))
        curves = [
            as_term(frame[name], mass, knots if name in paired else knots // 2).pooled(levels)
            for name in dict.fromkeys([*paired, *features])
        ]
        return cls(tuple(curves), coarse, tuple(pairs))

    @cached_property
    def design(self) -> Design:
        surfaces = Surfaces([(self.coarse[a], self.coarse[b]) for a, b in self.pairs])
        return Design([*self.curves, *self.coarse.values()], surfaces)

    def columns(self, pair: int) -> Ints:
        widths = [(self.coarse[a].width - 1) * (self.coarse[b].width - 1) for a, b in self.pairs]
        return sum(widths[:pair]) + np.arange(widths[pair])

    def shape(self, pair: int, first: Ints, second: Ints, values: Floats) -> Floats:
        """Fit a pair's surface to `values`, found at the members' values in two lists of rows."""
        a, b = self.pairs[pair]
        left, right = (
            self.coarse[a].take(first).contrasts(),
            self.coarse[b].take(second).contrasts(),
        )
        design = np.concatenate([np.ones((1, len(values))), left, right, products(left, right)])
        fitted = np.linalg.lstsq(design.T, values, rcond=1e-4)[0]
        return fitted[1 + len(left) + len(right) :]

    def product_of_lines(self, pair: int) -> Floats:
        """Return the surface that is a straight line in each numeric member."""
        a, b = (self.coarse[name] for name in self.pairs[pair])
        return np.outer(_line(a), _line(b)).ravel()


def _coarse(column: pd.Series, mass: Floats, knots: int) -> Term:
    """Give numbers a few knots, flat in the far tails so that no row has great leverage."""
    if is_categorical(column):
        return as_term(column, mass, knots).pooled(2 * knots - 2)
    values = numbers(column)
    ends = quantiles(values, mass, np.array([0.02, 0.98]))
    return as_term(pd.Series(np.clip(values, *ends) if len(ends) == 2 else values), mass, knots)


def _line(term: Term) -> Floats:
    """Return heights along the knots, midway for missing values. Labels mark the commonest."""
    if len(term.knots) < 2:
        return np.ones(term.width - 1)
    heights = np.append(term.knots, np.median(term.knots))[: term.width]
    return (heights[1:] - heights[0]) / np.ptp(term.knots)


def restates(frame: pd.DataFrame, mass: Floats, a: str, b: str) -> bool:
    """Tell whether one feature is a function of the other, as an age band is of age."""
    rows = np.flatnonzero(mass)
    rows = rows[:: -(-len(rows) // _LIKENESS_ROWS)]
    rows = np.random.default_rng(0).permutation(rows)  # Ties must not keep the file's order.
    return any(_follows(frame[x].take(rows), frame[y].take(rows)) for x, y in ((a, b), (b, a)))


def _follows(source: pd.Series, column: pd.Series) -> bool:
    """Sorted by `source`, a function of it changes band far less often than by chance."""
    band = as_term(column, np.ones(len(column)), 12).index
    key = pd.factorize(source)[0] if is_categorical(source) else numbers(source)
    changes = np.count_nonzero(np.diff(band[np.argsort(key, kind="stable")]))
    return bool(changes < 0.02 * np.count_nonzero(np.diff(band)))
