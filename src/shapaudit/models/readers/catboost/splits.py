"""CatBoost's splits, as functions of binned numbers and hashed levels.

A level is known by its signed 32-bit hash. A target statistic (CTR) looks up a key made from one
or more elements, each a level's hash or the yes/no answer of a test on one column.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shapaudit.arrays import Array, Bools, Floats, Ints

_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_SLOT = 2**64 - 1
CTR_TYPES = ("Borders", "Buckets", "Counter", "BinarizedTargetMeanValue")


def multipliers(count: int) -> Array:
    """Return m such that the key of elements v is the sum of m * v, modulo 2^64.

    CatBoost folds them in by h = M (h + M v), which is linear in each.
    """
    return np.array([pow(_MULTIPLIER, count + 1 - i, 2**64) for i in range(count)], np.uint64)


def level_keys(hashes: Any) -> Array:
    """Return the key under which a statistic of one column files each level."""
    return np.asarray(hashes, np.int64).astype(np.uint64) * multipliers(1)


def positions(ordered: Array, keys: Array) -> Ints:
    """Return each key's position in `ordered`, and `len(ordered)` for one that is not there."""
    found = np.searchsorted(ordered, keys)
    return np.where(np.searchsorted(ordered, keys, side="right") > found, found, len(ordered))


@dataclass(frozen=True, eq=False)
class Test:
    """A yes/no question on one column, with its answer for each of the column's codes."""

    column: int
    answers: Bools


@dataclass(frozen=True, eq=False)
class Combination:
    """A split on a statistic of several columns."""

    elements: tuple[Test | int, ...]
    """A test, or the position of a column whose level enters as it is."""
    keys: Array
    """The sorted keys seen in training. Splits on one table of counts share the array."""
    answers: Bools
    """The answer for each key, and last for any other key."""


class Splits:
    """All of a model's splits, numbered as its trees refer to them.

    A number's code is how many of its column's borders it exceeds. A level's code is its position
    among the levels that the model's one-column splits know, with one more code for all others.
    """

    def __init__(self, stored: dict[str, Any]) -> None:
        info = stored["features_info"]
        self._numeric = info.get("float_features") or []
        self._categorical = info.get("categorical_features") or []
        self._ctrs = info.get("ctrs") or []
        self._stored_counts = stored.get("ctr_data") or {}
        self.borders: dict[int, Floats] = {
            _column(f): np.array(f.get("borders") or [], np.float32).astype(np.float64)
            for f in self._numeric
        }
        self.missing_high = {
            _column(f): f["nan_value_treatment"] == "AsTrue" for f in self._numeric
        }
        self._one_hot = {_column(f): f.get("values") or [] for f in self._categorical}
        self.known = self._known_levels()
        self.n_columns = len(self._numeric) + len(self._categorical)
        if sorted([*self.borders, *self.known]) != list(range(self.n_columns)):
            raise ValueError("the columns are not numbered in order")
        listed = sorted(self._numeric + self._categorical, key=_column)
        self.names = [str(feature.get("feature_id", "")) for feature in listed]
        if not all((np.diff(borders) >= 0).all() for borders in self.borders.values()):
            raise ValueError("the borders are not in order")

    @cached_property
    def _counts(self) -> dict[str, tuple[Array, Floats]]:
        """For each table, its sorted keys and their counts, then a row of zeros for other keys."""
        tables = {}
        for name, table in self._stored_counts.items():
            records, stride = table["hash_map"], table["hash_stride"]
            keys = np.array([int(key) for key in records[::stride]], np.uint64)
            counts = np.array(records, object).reshape(len(keys), stride)[:, 1:].astype(np.float64)
            order = np.argsort(keys)
            order = order[keys[order] != _EMPTY_SLOT]
            tables[name] = keys[order], np.vstack([counts[order], np.zeros(stride - 1)])
        return tables

    def _known_levels(self) -> dict[int, Array]:
        keys = {column: [level_keys(levels)] for column, levels in self._one_hot.items()}
        for ctr in self._ctrs:
            if len(ctr["elements"]) == 1:
                keys[self._level_column(ctr["elements"][0])].append(
                    self._counts[ctr["identifier"]][0]
                )
        return {column: np.unique(np.concatenate(found)) for column, found in keys.items()}

    @cached_property
    def counted(self) -> set[int]:
        """The columns with a statistic of their own, which lists every level of training."""
        alone = (ctr["elements"][0] for ctr in self._ctrs if len(ctr["elements"]) == 1)
        return set(map(self._level_column, alone))

    def _level_column(self, element: dict[str, Any]) -> int:
        return _column(self._categorical[element["cat_feature_index"]])

    @cached_property
    def _one_column(self) -> dict[int, list[Test]]:
        answers = {j: ~np.tri(len(b), len(b) + 1, dtype=bool) for j, b in self.borders.items()}
        for j, levels in self._one_hot.items():
            codes = positions(self.known[j], level_keys(levels))
            answers[j] = codes[:, None] == np.arange(len(self.known[j]) + 1)
        return {j: [Test(j, row) for row in rows] for j, rows in answers.items()}

    @cached_property
    def numbered(self) -> list[Test | Combination]:
        """The splits on borders, then on one-hot levels, then on statistics."""
        found: list[Test | Combination] = [t for tests in self._one_column.values() for t in tests]
        for ctr in self._ctrs:
            found += self._on_statistic(ctr)
        return found

    def _above(self, column: int, border: float) -> Test:
        borders = self.borders[column]
        (position,) = np.flatnonzero(borders == np.float32(border))
        return self._one_column[column][position]

    def _equal(self, column: int, value: int) -> Test:
        return self._one_column[column][self._one_hot[column].index(value)]

    def _on_statistic(self, ctr: dict[str, Any]) -> list[Test | Combination]:
        keys, counts = self._counts[ctr["identifier"]]
        denominator = self._stored_counts[ctr["identifier"]]["counter_denominator"]
        values = _statistic(ctr, counts, denominator)
        answers = [values > np.float32(border) for border in ctr["borders"]]
        if len(ctr["elements"]) == 1:
            column = self._level_column(ctr["elements"][0])
            rows = np.append(positions(keys, self.known[column]), len(keys))
            return [Test(column, answer[rows]) for answer in answers]
        elements = tuple(map(self._element, ctr["elements"]))
        return [Combination(elements, keys, answer) for answer in answers]

    def _element(self, element: dict[str, Any]) -> Test | int:
        kind = element["combination_element"]
        if kind == "float_feature":
            feature = self._numeric[element["float_feature_index"]]
            return self._above(_column(feature), element["border"])
        column = self._level_column(element)
        return column if kind == "cat_feature_value" else self._equal(column, element["value"])


def _column(feature: dict[str, Any]) -> int:
    return int(feature["flat_feature_index"])


def _statistic(ctr: dict[str, Any], counts: Floats, denominator: int) -> Array:
    """Return the statistic for each row of counts, in float32 as the library computes it."""
    kind, target = ctr["ctr_type"], ctr["target_border_idx"]
    if kind == "Borders":
        good, total = counts[:, target + 1 :].sum(axis=1), counts.sum(axis=1)
    elif kind == "Buckets":
        good, total = counts[:, target], counts.sum(axis=1)
    elif kind == "Counter":
        good, total = counts[:, 0], np.full(len(counts), denominator)
    else:
        good, total = counts[:, 0], counts[:, 1]
    names = ("prior_numerator", "prior_denomerator", "shift", "scale")
    numerator, weight, shift, scale = (np.float32(ctr[name]) for name in names)
    ratio = (good.astype(np.float32) + numerator) / (total.astype(np.float32) + weight)
    return (ratio + shift) * scale
