"""Sums of products of columns: linear models, with or without interaction terms.

The worth of a coalition in one product is the row's part of the product times the background's
mean of the rest. So the background enters through its moments alone, and attributions are
themselves linear in the products and their sub-products. Cost is O(rows + background).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, groupby
from typing import Any

import numpy as np
from scipy import sparse

from shapaudit.arrays import Floats, Ints
from shapaudit.data.players import Players
from shapaudit.errors import ModelError
from shapaudit.models.games.coalitions import all_coalitions, multipliers, places
from shapaudit.models.parts import Attribution, Part
from shapaudit.runtime.threads import spans
from shapaudit.trees.rules import Rule

Product = tuple[int, ...]
"""Column positions in ascending order, repeated for powers. The empty product is the constant."""
Matrix = Any
"""A two-dimensional array, dense or sparse."""

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted background totals of each product, of shape (products, 1 or players)."""

    totals: Floats
    players: Players

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.totals + other.totals, self.players)


@dataclass(frozen=True, eq=False)
class Polynomial(Part):
    """A coefficient for each product of the columns of a matrix."""

    terms: Mapping[Product, float]

    @cached_property
    def _place(self) -> dict[Product, int]:
        """The column of the encoded rows that holds each product or sub-product, by degree."""
        needed: set[Product] = {()}
        for product in self.terms:
            for size in range(1, len(product) + 1):
                needed.update(combinations(product, size))
        return {product: k for k, product in enumerate(sorted(needed, key=lambda p: (len(p), p)))}

    def encode(self, inputs: Matrix) -> Matrix:
        is_sparse = sparse.issparse(inputs)
        inputs = sparse.csc_array(inputs, dtype=float) if is_sparse else np.asarray(inputs, float)
        rows = inputs.shape[0]
        blocks = [np.ones((rows, 1))]
        for degree, group in groupby(list(self._place)[1:], len):
            for start, stop in spans(len(products := list(group)), 64):
                factors = np.array(products[start:stop]).T
                block = inputs[:, factors[0]]
                for k in range(1, degree):
                    block = block * inputs[:, factors[k]]
                blocks.append(block)
        if is_sparse:
            found = sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc")
        else:
            found = np.hstack(blocks)
        if not np.isfinite(found.data if is_sparse else found).all():
            raise ModelError(
                "A term of the linear model is missing or infinite in some rows, so they have no "
                "prediction. Fill in missing values, or remove those rows."
            )
        return found

    def predict(self, rows: Matrix) -> Floats:
        coefficients = np.zeros(rows.shape[1])
        coefficients[[self._place[product] for product in self.terms]] = list(self.terms.values())
        return rows @ coefficients

    def change(self, rows: Matrix, moved: Ints, donors: Matrix, index: Ints) -> Floats:
        moving = set(moved.tolist())
        by_rest: dict[int, dict[int, float]] = {}
        for product, coefficient in self.terms.items():
            if taken := tuple(column for column in product if column in moving):
                rest = tuple(column for column in product if column not in moving)
                by_rest.setdefault(self._place[rest], {})[self._place[taken]] = coefficient
        found = np.zeros((len(index), rows.shape[0]))
        for kept, terms in by_rest.items():
            columns, coefficients = list(terms), np.array(list(terms.values()))
            step = (donors[:, columns] @ coefficients)[index] - rows[:, columns] @ coefficients
            found += step * _dense(rows[:, [kept]]).T if kept else step
        return found

    def summarise(self, rows: Matrix, weights: Floats, players: Players) -> Moments:
        return Moments(rows.T @ weights.reshape(len(weights), -1), players)

    def attribute(self, rows: Matrix, summary: Moments, rule: Rule, seed: int) -> Attribution:
        table = self._table(summary, rule)
        values = np.empty((rows.shape[0], table.shape[1]))
        rows = rows.tocsr() if sparse.issparse(rows) else rows
        for start, stop in spans(len(values), max(_BLOCK_CELLS // max(*table.shape), 1)):
            values[start:stop] = _dense(rows[start:stop] @ table)
        return Attribution(values)

    def _table(self, summary: Moments, rule: Rule) -> Matrix:
        """Return what one unit of each encoded column adds to each value."""
        owner, players = summary.players.owner.tolist(), len(summary.players)
        totals = summary.totals
        pieces = [(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))]
        by_players: dict[tuple[int, ...], list[Product]] = {}
        for product in self.terms:
            by_players.setdefault(tuple(sorted({owner[c] for c in product})), []).append(product)
        for playing, products in by_players.items():
            if len(playing) < rule.order:
                continue
            at = places(rule, playing, players)
            coefficients = np.array([self.terms[product] for product in products])
            for mask, factors in _coalitions(rule, len(playing)):
                present = {player for player, inside in zip(playing, mask, strict=True) if inside}
                own = [self._place[tuple(c for c in p if owner[c] in present)] for p in products]
                rest = [
                    self._place[tuple(c for c in p if owner[c] not in present)] for p in products
                ]
                means = totals[rest][:, at] if totals.shape[1] > 1 else totals[rest]
                cells = coefficients[:, None] * means * factors
                pieces.append((cells.ravel(), np.repeat(own, len(at)), np.tile(at, len(own))))
        cells, row, column = map(np.concatenate, zip(*pieces, strict=True))
        return sparse.csr_array((cells, (row, column)), shape=(len(totals), rule.width(players)))


@cache
def _coalitions(rule: Rule, players: int) -> list[tuple[list[bool], Floats]]:
    masks = all_coalitions(rule, players)
    return list(zip(masks.tolist(), multipliers(rule, masks), strict=True))


def _dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def linear_part(coefficients: Floats, intercept: float) -> Polynomial:
    """Return the part `matrix @ coefficients + intercept`."""
    terms: dict[Product, float] = {(j,): float(c) for j, c in enumerate(coefficients) if c != 0}
    return Polynomial({(): float(intercept), **terms})
