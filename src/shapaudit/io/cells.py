"""A column of text cells becomes numbers, dates or labels, or says why it cannot."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shapaudit.arrays import Array, Bools, Ints
from shapaudit.data.written import WrittenColumn
from shapaudit.errors import InputError
from shapaudit.io.notation import (
    DATE_LIKE,
    NUMBER_LIKE,
    SHORT_DATE,
    all_plain,
    matches,
    parse_dates,
    parse_numbers,
)
from shapaudit.limits import LIMITS
from shapaudit.runtime.threads import parallel_map

# These mean "missing" among numbers and dates only; among labels, "NA" may be North America.
_MISSING = r"(?i)^(na|n/a|nan|nat|null|<na>|\?|\.|\\n|#[a-z/0]+[!?]?)$"
_CODE = r"^(0\d+|\d{16,})$"
_FEW_LEVELS = 12


@dataclass(frozen=True)
class Spelling:
    """The options that settle how cells are read."""

    decimal: str | None = None
    day_first: bool | None = None
    missing: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` is {self.decimal!r}. Give '.' or ','.")


@dataclass(frozen=True, eq=False)
class Reading:
    """A column as it was understood. With a `problem`, `values` holds the cells as labels."""

    values: pd.Series
    notes: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    """A column of text, held as its distinct cells where many repeat, so that each is read once."""

    name: str
    text: pa.Array
    """The cells, without the spaces around them."""
    codes: Ints
    """Each row's position in `text`."""
    raw: pa.Array
    """The same cells, exactly as written."""
    stored: Collection[str] = ()
    """Cells that a workbook holds as numbers, whose decimal mark is therefore not in doubt."""

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray, stored: Collection[str] = ()) -> "Cells":
        text = column.cast(pa.large_string()).fill_null("").combine_chunks()
        start = text[: 2 * LIMITS["levels"]]
        if len(start.unique()) > LIMITS["levels"]:  # Too few repeats to be worth finding.
            rows = np.arange(len(text), dtype=np.int32)
            return cls(name, pc.utf8_trim_whitespace(text), rows, text, stored)
        encoded = text.dictionary_encode()
        return cls(
            name,
            pc.utf8_trim_whitespace(encoded.dictionary),
            encoded.indices.to_numpy(),
            encoded.dictionary,
            stored,
        )

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.text))

    @cached_property
    def blank(self) -> Bools:
        return np.asarray(pc.equal(self.text, ""))

    def among(self, values: Collection[str]) -> Bools:
        """Tell which distinct cells are among `values`."""
        if not values:
            return np.zeros(len(self.text), bool)
        return np.asarray(pc.is_in(self.text, pa.array(list(values), self.text.type)))

    def take(self, rows: Bools) -> "Cells":
        """Keep the chosen rows."""
        codes, used = pd.factorize(self.codes[rows])
        return replace(self, text=self.text.take(used), codes=codes, raw=self.raw.take(used))

    def point_at(self, which: Bools) -> str:
        """Say where the first of the chosen distinct cells is."""
        row = int(np.argmax(which[self.codes]))
        cell = self.text[self.codes[row]].as_py()
        return f"Column {self.name!r} has {cell[:60]!r} in data row {row + 1}"

    def as_written(self, values: pd.Series, missing: Collection[str]) -> WrittenColumn:
        """Pair the cells with the `values` read from them."""
        codes = self.codes.astype(np.min_scalar_type(len(self.raw)))
        example = np.zeros(len(self.raw), np.int64)
        example[codes] = np.arange(len(codes))
        read = values.take(example).reset_index(drop=True)
        return WrittenColumn(pc.if_else(self.among(missing), None, self.raw), codes, read)

    def spread(self, values: Array) -> pd.Series:
        """Give each row the value of its distinct cell."""
        return pd.Series(values[self.codes], name=self.name, copy=False)


def read_columns(columns: Collection[Cells], spelling: Spelling) -> dict[str, Reading]:
    """Read each column. One whose decimal mark is in doubt follows the others, if they agree."""
    readers = parallel_map(lambda cells: _Column(cells, spelling), columns)
    shown = set(parallel_map(lambda reader: reader.shown_mark, readers)) - {None}
    mark = shown.pop() if len(shown) == 1 else None
    return dict(parallel_map(lambda reader: (reader.cells.name, reader.read(mark)), readers))


def as_written(cells: Cells) -> Reading:
    """Read the cells as labels, whatever they look like."""
    return Reading(_levels(cells, cells.raw, cells.blank), ("read as text",))


class _Column:
    """The decision between numbers, dates and labels for one column."""

    def __init__(self, cells: Cells, spelling: Spelling) -> None:
        self.cells, self.spelling = cells, spelling
        self.absent = cells.blank | cells.among(spelling.missing)
        self.plain = plain = all_plain(cells.text, ~self.absent)
        self.markers = ~self.absent & (not plain and matches(cells.text, _MISSING))
        self.filled = ~(self.absent | self.markers)
        self.dated = not plain and self._meant_as(DATE_LIKE)
        self.numeric = plain or (not self.dated and self._meant_as(NUMBER_LIKE))
        digits = self.filled & (self.numeric and np.asarray(pc.ascii_is_decimal(cells.text)))
        self.coded = digits.copy()
        self.coded[digits] = matches(cells.text.filter(digits), _CODE)

    def _meant_as(self, pattern: str) -> bool:
        """Tell numbers or dates with a few stray cells from labels such as 0, 1, 2 and "3+"."""
        if not matches(self.cells.text.filter(self.filled)[:1000], pattern).any():
            return False
        fits = matches(self.cells.text, pattern) & self.filled
        stray = self.filled & ~fits
        if not stray.any():
            return bool(fits.any())
        rows = self.cells.counts
        rare = rows[stray].sum() <= max(1, rows[fits].sum() / 100) and rows[fits].sum() > 2
        return bool(rare or (fits.sum() > _FEW_LEVELS and fits.sum() > stray.sum()))

    @cached_property
    def candidates(self) -> dict[str, Array]:
        """The distinct cells as numbers under each decimal mark allowed; NaN where unreadable."""
        stored = self.cells.among(self.cells.stored)
        found = parse_numbers(self.cells.text, self.filled, stored)
        return {mark: found[mark] for mark in self.spelling.decimal or ".,"}

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        return [
            m for m, values in self.candidates.items() if not np.isnan(values[self.filled]).any()
        ]

    @property
    def shown_mark(self) -> str | None:
        """The decimal mark that this column proves, if it does."""
        if self.numeric and not self.coded.any() and len(self.marks) == 1:
            return self.marks[0]
        return None

    def read(self, file_mark: str | None) -> Reading:
        if self.coded.any():
            return self._codes()
        if self.numeric:
            return self._numbers(file_mark)
        if self.dated:
            return self._dates()
        labels = self._labels(self.absent)
        numeric = matches(self.cells.text, NUMBER_LIKE) & self.filled
        if 2 * self.cells.counts[numeric].sum() > len(self.cells.codes):
            note = f"read as labels, not numbers, because of {self._quote(self.filled & ~numeric)}"
            return replace(labels, notes=(note, *labels.notes))
        return labels

    def _codes(self) -> Reading:
        lone = self.cells.counts[self.coded].sum() == 1 and len(self.cells.codes) > 100
        if lone or self._contains(".") or self._contains(","):
            return self._refuse(
                f"{self.cells.point_at(self.coded)}, which looks like a code among quantities. "
                "Correct it, or list the column under `text`."
            )
        labels = self._labels(self.absent | self.markers)
        note = "read as labels, to keep leading zeros and every digit"
        return replace(labels, notes=(note, *labels.notes, *self._marker_notes()))

    def _numbers(self, file_mark: str | None) -> Reading:
        if not self.marks:
            failures = (np.isnan(values) & self.filled for values in self.candidates.values())
            return self._stray(
                min(failures, key=lambda bad: self.cells.counts[bad].sum()), "number"
            )
        mark, notes = self.marks[0], self._marker_notes()
        if len(self.marks) == 2:
            differs = (self.candidates["."] != self.candidates[","]) & self.filled
            if differs.any() and file_mark is None:
                return self._refuse(
                    f"{self.cells.point_at(differs)}, where the mark may set off decimals or "
                    "thousands. Set `decimal` to '.' or ','."
                )
            if differs.any() and file_mark:
                mark = file_mark
                notes.append(f"decimal mark {mark!r} taken from the other columns")
        elif mark == "," and self._contains(","):
            notes.append("read with a decimal comma")
        if not self.plain and self._contains("%"):
            notes.append("percentages read as fractions")
        values = self.candidates[mark]
        del self.candidates  # Each reading is as large as the column.
        whole = (values == np.floor(values)).all() and (np.abs(values) < 2**53).all()
        return Reading(
            self.cells.spread(values.astype(np.int64) if whole else values), tuple(notes)
        )

    def _dates(self) -> Reading:
        found = parse_dates(self.cells.text, self.filled, self.spelling.day_first)
        unread = {order: np.isnat(values) & self.filled for order, values in found.items()}
        orders = [order for order in found if not unread[order].any()]
        if not orders:
            bad = min(unread.values(), key=np.sum, default=self.filled)
            return self._stray(bad, "date", " (write dates as 2024-01-31)")
        differs = (found[orders[0]] != found[orders[-1]]) & self.filled
        if self.spelling.day_first is None:
            differs |= matches(self.cells.text, SHORT_DATE) & self.filled
        if differs.any():
            return self._refuse(
                f"{self.cells.point_at(differs)}, where the order of day and month is in doubt. "
                "Set `day_first` to true or false."
            )
        notes = (f"read as dates, {orders[0]}", *self._marker_notes())
        return Reading(self.cells.spread(found[orders[0]]), notes)

    def _labels(self, absent: Bools) -> Reading:
        cells = self.cells
        if len(cells.text) > LIMITS["levels"]:
            return Reading(_levels(cells, cells.text, absent))
        words = [unicodedata.normalize("NFC", word) for word in cells.text.to_pylist()]
        rows = pd.Series(cells.counts, words)[~absent].groupby(level=0).sum()
        usual, notes = _usual_spellings(rows.sort_values(ascending=False, kind="stable").to_dict())
        values = _levels(cells, pa.array([usual.get(word, word) for word in words]), absent)
        truth = {level: level.casefold() == "true" for level in values.cat.categories}
        if truth and all(level.casefold() in ("true", "false") for level in truth):
            return Reading(values.map(truth).astype("boolean" if absent.any() else bool))
        if (kept := self.markers & ~absent).any():
            notes.append(f"{self._quote(kept)} kept as a level, not read as missing")
        return Reading(values, tuple(notes))

    def _contains(self, symbol: str) -> bool:
        return bool((np.asarray(pc.match_substring(self.cells.text, symbol)) & self.filled).any())

    def _quote(self, which: Bools) -> str:
        return ", ".join(map(repr, dict.fromkeys(self.cells.text.filter(which)[:5].to_pylist())))

    def _marker_notes(self) -> list[str]:
        return [f"{self._quote(self.markers)} read as missing"] if self.markers.any() else []

    def _stray(self, bad: Bools, kind: str, advice: str = "") -> Reading:
        above = ", remove the row if it holds units or names" if bad[self.cells.codes[0]] else ""
        return self._refuse(
            f"{self.cells.point_at(bad)}, which cannot be read as a {kind} like the others. "
            f"Correct it{advice}{above}, list it under `missing`, or list the column under `text`."
        )

    def _refuse(self, problem: str) -> Reading:
        return replace(self._labels(self.absent), problem=problem)


def _levels(cells: Cells, words: pa.Array, absent: Bools) -> pd.Series:
    codes, levels = pd.factorize(words.to_pandas().mask(absent), sort=True)
    return pd.Series(pd.Categorical.from_codes(codes[cells.codes], levels), name=cells.name)


def _usual_spellings(rows: Mapping[str, int]) -> tuple[dict[str, str], list[str]]:
    """Map each label, given from commonest to rarest, to the commonest spelling of its word."""
    spellings: dict[str, list[str]] = {}
    for label in rows:
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        spellings.setdefault(key, []).append(label)
    usual: dict[str, str] = {}
    merged, apart = [], []
    for key, (first, *others) in spellings.items():
        # In codes such as "aB" or "x7Q", letter case may be all that tells two levels apart.
        is_word = len(key) > 2 and not re.search(r"\d", key) and len(spellings) <= 1000
        if is_word or len(spellings) <= 3:
            usual |= dict.fromkeys(others, first)
            merged += [f"{other!r} read as {first!r}" for other in others]
        else:
            apart += [f"{other!r} kept apart from {first!r}" for other in others]
    return usual, [_some(notes) for notes in (merged, apart) if notes]


def _some(notes: list[str]) -> str:
    return ", ".join(notes[:3]) + (f" and {len(notes) - 3} more like it" if len(notes) > 3 else "")
