"""Turning a frame's columns into the numbers that a library's trees compare."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import numbers
from shapaudit.errors import InputError
from shapaudit.models.levels import GAP, Labels, level_text
from shapaudit.models.parts import Part, Prepared

Coder = Callable[[pd.Series], Floats]
"""Reads one column. Coders can be pickled."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Reads each column of a frame with its own coder."""

    coders: Sequence[Coder]

    def __call__(self, frame: pd.DataFrame) -> list[Floats]:
        columns = (column for _, column in frame.items())
        return [coder(column) for coder, column in zip(self.coders, columns, strict=True)]

    def feeding(self, part: Part) -> Part:
        """Return `part` as a function of the frame."""
        return Prepared(part, self, np.arange(len(self.coders)))

    def for_library(self, frame: pd.DataFrame, names: Iterable[str] | None) -> Any:
        """Return `frame` in the types of training, leaving rounding and coding to the library.

        Without names or levels that is an array, which every library predicts on fastest.
        """
        columns = [
            coder.as_trained(column) if isinstance(coder, Levels) else double(column)
            for coder, (_, column) in zip(self.coders, frame.items(), strict=True)
        ]
        if names is None and not self.has_levels:
            return np.column_stack(columns)
        keys = range(len(columns)) if names is None else names
        return pd.DataFrame(dict(zip(keys, columns, strict=True)))

    def levels(self, features: Sequence[str]) -> dict[str, Any]:
        """Return the levels of each feature that has some."""
        pairs = zip(features, self.coders, strict=True)
        return {name: coder for name, coder in pairs if isinstance(coder, Levels)}

    @property
    def has_levels(self) -> bool:
        return any(isinstance(coder, Levels) for coder in self.coders)


class DatesError(InputError):
    """Dates or durations for an input that the model takes as a number."""

    column = ""


def double(column: pd.Series) -> Floats:
    """Return the numbers of a model's input. Dates have none that training must have shared."""
    if column.dtype.kind in "Mm" and column.notna().any():
        error = DatesError(
            f"Column {column.name!r} holds dates or durations, but the model takes it as a number "
            "in a unit that it does not record. Convert the column as was done for training."
        )
        error.column = str(column.name)
        raise error
    try:
        return numbers(column)
    except InputError as unreadable:
        raise InputError(
            f"{unreadable} For a model trained on codes, list the labels in their order with "
            "shapaudit.as_model(model, levels=...) (--levels)."
        ) from None


def single(column: pd.Series) -> Floats:
    """Return the column's numbers, rounded to float32."""
    with np.errstate(over="ignore"):
        return double(column).astype(np.float32).astype(np.float64)


class Levels(Labels):
    """Codes a column by the levels of training, matched by label. Others count as missing.

    A file does not keep the difference between the text "1" and the number 1, so those match.
    So do a missing value and the level "nan".
    """

    def __call__(self, column: pd.Series) -> Floats:
        codes = self.codes(column)
        return np.where(codes < 0, np.nan, codes)

    def codes(self, column: pd.Series) -> Ints:
        rows, levels = self._spelled(column)
        return np.append(self.known.get_indexer(levels), -1)[rows]

    def as_trained(self, column: pd.Series) -> Any:
        """Return the column's own labels as categories, for the library to look up itself."""
        rows, levels = self._spelled(column)
        return pd.Categorical(levels.tolist()).take(rows, allow_fill=True)

    def _spelled(self, column: pd.Series) -> tuple[Ints, pd.Index]:
        """Return each row's position among the column's levels, and those in the model's type."""
        rows, seen = pd.factorize(column)
        levels = np.array(seen, object)
        places = self.known.get_indexer(pd.Index(levels, dtype=object))
        for k in np.flatnonzero(places < 0):
            level, text = levels[k], isinstance(levels[k], str)
            twins = self._by_number.get((_number(level), not text), [])
            exact = [twin for twin in twins if level_text(twin) == level_text(level)]
            if len(exact or twins) == 1:
                levels[k] = (exact or twins)[0]
        if len(levels) and not isinstance(levels[0], str):  # True is 1, and so is 1.0.
            levels[places >= 0] = self.known.to_numpy()[places[places >= 0]]
        if GAP in self.known and rows.min(initial=0) < 0:
            rows, levels = np.where(rows < 0, len(levels), rows), np.append(levels, GAP)
        return rows, pd.Index(levels, dtype=object)

    @cached_property
    def _by_number(self) -> dict[tuple[Any, bool], list[Any]]:
        found: dict[tuple[Any, bool], list[Any]] = {}
        for level in self.known:
            found.setdefault((_number(level), isinstance(level, str)), []).append(level)
        return found


def _number(level: Any) -> Any:
    """Return the number that a level spells, or else its text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(str(level))
    return str(level)
