"""The levels that a model knows for a column, and the rows that have another."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Ints
from shapaudit.data.columns import recode

GAP = "nan"
"""The level that training code makes of missing values when it turns a column into text."""

_FEW_ROWS = 10
_MOST_UNKNOWN = 0.5
_MOST_RENAMED = 1 / 3


class Vocabulary(ABC):
    """The levels that one input had in training."""

    complete = True
    """False if the model records only some of them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def knows(self, levels: pd.Series) -> Bools:
        """Tell which of these distinct values, none of them missing, the model knows."""

    def listed(self) -> list[Any]:
        """Return the levels, unless the model keeps only their hashes."""
        return []

    def as_trained(self, column: pd.Series) -> Any:
        """Return the column in the type that the model's library expects."""
        return column

    def unknown(self, column: pd.Series) -> Bools:
        """Mark the rows that are filled in with a level that the model does not know."""
        codes, seen = pd.factorize(column)
        return np.append(~self.knows(pd.Series(seen, name=column.name)), False)[codes]

    def mismatch(self, column: pd.Series) -> str | None:
        """Say why the unknown levels are not just a few new ones, if they are not."""
        codes, seen = pd.factorize(column)
        levels = pd.Series(seen, name=column.name)
        known = self.knows(levels)
        if known.all():
            return None
        rows = np.bincount(codes + 1)[1:]
        counts = np.where(known, 0, rows)
        new = levels.iloc[np.argsort(-counts, kind="stable")[: np.sum(~known)]].tolist()
        present, trained = set(levels.tolist()), self.listed()
        absent = [level for level in trained if level not in present]
        found = (
            f"Column {column.name!r} has levels that the model does not know in {counts.sum():,} "
            f"of {len(column):,} rows: {_some(new)}."
        )
        twins = {_plain(level): level for level in absent if isinstance(level, str)}
        for level in new:
            if isinstance(level, str) and _plain(level) in twins:
                return f"{found} It knows {level!r} as {twins[_plain(level)]!r}."
        other_type = trained and not known.any() and _is_text(new[0]) != _is_text(trained[0])
        most = counts.sum() >= _FEW_ROWS and counts.sum() > _MOST_UNKNOWN * rows.sum()
        renamed = counts.max() >= max(_FEW_ROWS, _MOST_RENAMED * rows.sum()) and known.sum() < len(
            self
        )
        if not (other_type or most or renamed):
            return None
        return found + (f" It was trained on levels such as {_some(absent)}." if absent else "")


def _some(levels: list[Any]) -> str:
    return ", ".join(map(repr, levels[:3])) + (", ..." if len(levels) > 3 else "")


def _plain(level: str) -> str:
    """Drop what readers of files change: spaces, leading zeros and, in words, letter case."""
    text = " ".join(level.split()).lstrip("0")
    return text.casefold() if len(text) > 2 and not any(map(str.isdigit, text)) else text


def _is_text(level: Any) -> bool:
    return isinstance(level, str)


def level_text(level: object) -> str:
    """Write a level as text. Whole numbers read the same whether held as integers or floats."""
    whole = isinstance(level, float | np.floating) and float(level).is_integer()
    return str(int(level) if whole else level)  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Labels(Vocabulary):
    """Levels that match only values equal to them."""

    known: pd.Index

    @classmethod
    def of(cls, levels: Iterable[Any]) -> Self:
        known = pd.Index(list(levels), dtype=object)
        if known.has_duplicates:
            raise ValueError("a level is listed twice")
        return cls(known)

    def __len__(self) -> int:
        return len(self.listed())

    def listed(self) -> list[Any]:
        return self.known.dropna().tolist()

    def knows(self, levels: pd.Series) -> Bools:
        return self.codes(levels) >= 0

    def codes(self, column: pd.Series) -> Ints:
        """Return each row's position among the levels, or -1."""
        return recode(column, self.known)
