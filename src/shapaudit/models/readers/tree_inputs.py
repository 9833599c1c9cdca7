"""Turning a frame's columns into the numbers that a library's trees compare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import numbers, recode
from shapaudit.errors import InputError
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
            coder.labels(column) if isinstance(coder, Levels) else numbers(column)
            for coder, (_, column) in zip(self.coders, frame.items(), strict=True)
        ]
        if names is None and not self.has_levels:
            return np.column_stack(columns)
        keys = range(len(columns)) if names is None else names
        return pd.DataFrame(dict(zip(keys, columns, strict=True)))

    @property
    def has_levels(self) -> bool:
        return any(isinstance(coder, Levels) for coder in self.coders)


def single(column: pd.Series) -> Floats:
    """Return the column's numbers, rounded to float32."""
    with np.errstate(over="ignore"):
        return numbers(column).astype(np.float32).astype(np.float64)


def level_text(level: object) -> str:
    """Write a level as text. Whole numbers read the same whether held as integers or floats."""
    whole = isinstance(level, float | np.floating) and float(level).is_integer()
    return str(int(level) if whole else level)  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Levels:
    """Codes a column by the levels of training, matched by label. Others count as missing."""

    known: pd.Index

    @classmethod
    def of(cls, levels: Iterable[Any]) -> "Levels":
        known = pd.Index(list(levels), dtype=object)
        if known.has_duplicates:
            raise ValueError("a level is listed twice")
        return cls(known)

    def __call__(self, column: pd.Series) -> Floats:
        codes = self.codes(column)
        return np.where(codes < 0, np.nan, codes)

    def codes(self, column: pd.Series) -> Ints:
        """Return each row's code, or -1."""
        codes = recode(column, self.known)
        if codes.max() >= 0 or self.known.empty:
            return codes
        # A text file does not keep the difference between the level "1" and the number 1.
        rows, seen = pd.factorize(column)
        if len(seen) == 0 or isinstance(seen[0], str) == isinstance(self.known[0], str):
            return codes
        by_text = {level_text(level): code for code, level in enumerate(self.known)}
        codes = np.array([*(by_text.get(level_text(level), -1) for level in seen), -1])
        if codes.max() < 0:
            raise InputError(
                f"Column {column.name!r} holds values such as {level_text(seen[0])!r}, but the "
                f"model was trained on levels such as {self.known[0]!r}. Give the column the "
                "labels that it had in training."
            )
        return codes[rows]

    def labels(self, column: pd.Series) -> Any:
        """Return the column as the library was given it in training."""
        return pd.Categorical.from_codes(self.codes(column), pd.Index(list(self.known)))
