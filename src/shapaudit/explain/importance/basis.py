"""Functions of the features whose SHAP values are known in closed form.

A function of one player has itself, centred, as its SHAP value. A product of centred functions of
two gives each of them half of that. For player a, the fitted model and the part of it that
averaging a out removes both have the model's own SHAP value. Nothing here looks at the fold's
outcomes.
"""

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.data.bins import commonest
from shapaudit.data.columns import is_categorical, level_codes, numbers
from shapaudit.data.players import Players
from shapaudit.explain.importance.copies import banded_copies
from shapaudit.inference.constants import CLEAR_PAIR, MOST_PAIR_CORRELATION
from shapaudit.learning.crossfit import Fold
from shapaudit.regression.design import Design
from shapaudit.regression.terms import Term, outward_shares
from shapaudit.trees.rules import FIRST, LAST, SHAPLEY

MODEL = 1
"""The column that holds the fitted model. Column 0 is the constant."""

_ROWS_PER_COLUMN = 8
_MOST_COLUMNS = 1_000
_MOST_DENSE_LEVELS = 12
_ROWS_PER_LEVEL = 3
_ROUNDING = 1e-7
_ROWS_PER_PRODUCT = 30
_MOST_PAIR_KNOTS = 8


class Basis:
    """The design of one fold's Newton step, and each player's SHAP values of its columns.

    `noise` is the variance of a coefficient fitted to the fold, for a column of unit variance.
    """

    def __init__(self, fold: Fold, players: Players, noise: float) -> None:
        self.share = fold.sample.mass / fold.sample.mass.sum()
        self.shap = fold.attribution(SHAPLEY, players)
        self.pooled = np.zeros(len(players))
        """For each player, the share of the mass in levels too rare to have their own column."""
        self._dense: list[Array] = [np.ones(len(self.share), np.float32)]
        self._owners = [-1, -1]
        self._levels: dict[int, list[Term]] = {}
        eta = fold.scored.prediction
        self._negligible = _ROUNDING * max(float(np.std(eta)), _ROUNDING * np.abs(eta).max())
        self._dense.append(self._centred(eta))

        first, last = fold.attribution(FIRST, players), fold.attribution(LAST, players)
        frame = fold.scored.frame
        knots = _knot_counts(self.share @ self.shap**2 / noise, *frame.shape)
        for name, player in zip(frame.columns, players.owner, strict=True):
            self._add_feature(player, frame[name], knots[player])
        # A band of a number is a function of that number too. Giving both players its columns
        # shows the step that no outcome can say whose effect it is.
        for number, band in banded_copies(frame):
            codes = pd.factorize(frame.iloc[:, band], use_na_sentinel=False)[0]
            for player in players.owner[[number, band]]:
                self._add_levels(player, codes)
        start = len(self._dense)
        for player, dependence in enumerate(first.T):
            if np.std(dependence) > self._negligible:
                self._add(player, dependence[None])
        learnt = [MODEL, *range(start, len(self._dense))]

        def axis(player: int) -> Floats:
            members = players.members(player)
            column = frame.iloc[:, members[0]]
            plain = len(members) == 1 and not is_categorical(column)
            if plain:
                return _filled(numbers(column))
            # Rounding errors depend on the other features, and a knot must not fall among them.
            return np.round(first[:, player] / self._negligible)

        self.pairs: dict[tuple[int, int], Ints] = {}
        """The columns that hold each pair's products."""
        ridges = {}
        for pair, strength in _strongest_pairs(self.shap, last, self._negligible, noise).items():
            left, right = map(axis, pair)
            if _cross(left, right):
                start = len(self._dense)
                self._add_products(left, right, _pair_knots(strength / noise, len(frame)))
                self.pairs[pair] = np.arange(start, len(self._dense))
                ridges[pair] = min(1, CLEAR_PAIR * noise / strength) / len(frame)

        self.borders = len(self._dense) + np.arange(len(players))
        """Each player's column that only its own step uses: what averaging it out removes."""
        self._dense.extend(map(self._centred, last.T))
        self._join()
        self.learnt = np.isin(np.arange(self.design.width), [*learnt, *self.borders])
        """Marks the columns that are parts of the model. The others rise by about 1."""
        self.ridge = np.zeros(self.design.width)
        """At most one row's worth, for the corners that correlated players leave empty."""
        for pair, columns in self.pairs.items():
            self.ridge[columns[1:]] = ridges[pair]

    def _centred(self, values: Floats) -> Array:
        values = values - self.share @ values
        return (values * (np.std(values) > self._negligible)).astype(np.float32)

    def _add(self, player: int, columns: Floats) -> None:
        self._dense.extend((columns - (columns @ self.share)[:, None]).astype(np.float32))
        self._owners.extend([player] * len(columns))

    def _add_products(self, left: Floats, right: Floats, knots: int) -> None:
        """Add the product of two straight lines, and then those of two broken lines' pieces."""
        lines = _line(left), _line(right)
        pieces = _ramps(left, _knots(left, knots)), _ramps(right, _knots(right, knots))
        for factors in (lines, pieces):
            f, g = (rows - (rows @ self.share)[:, None] for rows in factors)
            for row in f:
                self._add(-1, row * g)

    def _add_feature(self, player: int, column: pd.Series, knots: int) -> None:
        if is_categorical(column):
            self._add_levels(player, level_codes(column)[0] + 1)
            return
        values = numbers(column)
        absent = np.isnan(values)
        if 0 < absent.sum() < len(values):
            self._add(player, absent[None].astype(np.float64))
        self._add(player, _curve(_filled(values), knots))

    def _add_levels(self, player: int, codes: Ints) -> None:
        counts = np.bincount(codes, self.share > 0)
        common, place = commonest(counts, _MOST_COLUMNS, counts >= _ROWS_PER_LEVEL)
        codes = place[codes]
        self.pooled[player] = max(self.pooled[player], self.share @ (codes == len(common)))
        term = Term.levels(codes, int(codes.max()) + 1)
        if term.width <= _MOST_DENSE_LEVELS + 1:
            self._add(player, term.contrasts())
        else:
            self._levels.setdefault(player, []).append(term)

    def _join(self) -> None:
        self._owners.extend([-1] * len(self.borders))
        for player, terms in self._levels.items():
            self._owners.extend([player] * sum(term.width for term in terms))
        terms = [term for own in self._levels.values() for term in own]
        self.design = Design(terms, np.stack(self._dense))
        self._dense.clear()

    def own_columns(self, player: int) -> Ints:
        """Return the columns that are functions of `player` alone."""
        return np.flatnonzero(np.array(self._owners) == player)

    def shap_of(self, player: int) -> tuple[Ints, Design]:
        """Return the columns that give `player` any SHAP value, and those values, uncentred.

        The first column is `MODEL`.
        """
        own = self.own_columns(player)
        dense = own < len(self.design.dense)
        columns = [np.array([MODEL]), own[dense]]
        values = [self.shap[None, :, player], self.design.dense[own[dense], :]]
        for pair, places in self.pairs.items():
            if player in pair:
                columns.append(places)
                values.append(self.design.dense[places, :] / 2)
        design = Design(self._levels.get(player, ()), np.concatenate(values))
        return np.concatenate([*columns, own[~dense]]), design


def _knot_counts(strength: Floats, rows: int, features: int) -> Ints:
    """More knots leave less bias and add variance, which a strong effect can afford."""
    room = min(rows // _ROWS_PER_COLUMN, _MOST_COLUMNS) - 2 * features
    wanted = np.clip(strength ** (1 / 3) + 3, 4, 20)
    return (wanted * min(room / (wanted.mean() * features), 1)).astype(np.int64)


def _pair_knots(strength: float, rows: int) -> int:
    wanted = min(strength**0.25 + 2.5, np.sqrt(rows / _ROWS_PER_PRODUCT))
    return int(np.clip(wanted, 3, _MOST_PAIR_KNOTS))


def _filled(values: Floats) -> Floats:
    finite = values[np.isfinite(values)]
    if len(finite) == len(values):
        return values
    if len(finite) == 0:
        return np.zeros(len(values))
    return np.nan_to_num(values, nan=np.median(finite), neginf=finite.min(), posinf=finite.max())


def _knots(values: Floats, count: int) -> Floats:
    shares = outward_shares(count)
    return np.unique(np.quantile(values[:: len(values) // 10_000 + 1], shares, method="nearest"))


def _ramps(values: Floats, at: Floats) -> Floats:
    """Return functions that rise from one knot to the next. They span a linear spline."""
    return np.clip((values - at[:-1, None]) / np.diff(at)[:, None], 0, 1)


def _line(values: Floats) -> Floats:
    return (values - values.min())[None] / (2 * values.std() or 1.0)


def _curve(values: Floats, knots: int) -> Floats:
    """Return a broken line's pieces. Each tail has its own, as a mean square is sensitive there."""
    if knots <= 2:
        return _line(values)
    return _ramps(values, np.union1d(_knots(values, knots), [values.min(), values.max()]))


def _cross(left: Floats, right: Floats) -> bool:
    """Tell whether two axes span a plane. Along a line, a product repeats the main effects."""
    left, right = left - left.mean(), right - right.mean()
    return bool((left @ right) ** 2 < MOST_PAIR_CORRELATION**2 * (left @ left) * (right @ right))


def _strongest_pairs(
    shap: Floats, last: Floats, negligible: float, noise: float
) -> dict[tuple[int, int], float]:
    """Find the largest interactions and their variances. Each player has half in `last - shap`."""
    rows = len(shap)
    step = rows // 10_000 + 1
    joint, spread = last[::step] - shap[::step], shap[::step].var(axis=0)
    strength = np.triu(np.abs(joint.T @ joint), 1) / len(joint)
    floor = max(0.03 * strength.max(), negligible**2)
    strength[(strength <= floor) | (strength < 0.02 * np.minimum.outer(spread, spread))] = 0
    usual, clear = int(np.log10(rows)), np.count_nonzero(4 * strength > CLEAR_PAIR * noise)
    count = min(np.count_nonzero(strength), max(usual, min(clear, 2 * usual)), rows // 100)
    order = np.argsort(-strength, axis=None, kind="stable")[:count]
    return {divmod(int(place), len(spread)): 4 * strength.flat[place] for place in order}
