"""A file's cells as they were written, kept beside the values that were read from them.

A model knows its levels as its training code read them, which need not be as `read_table` does. So
the cells travel in a frame's `attrs`, which pandas keeps when rows and columns are selected.
"""

import io
import uuid
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from shapaudit.arrays import Array, Bools, Ints

_KEY = "shapaudit"


@dataclass(frozen=True, eq=False)
class WrittenColumn:
    """One column of a file."""

    cells: pa.Array
    """The distinct cells, spaces included. Those that the user declared missing are null."""
    codes: Array
    """Each row's position in `cells`."""
    read: pd.Series
    """What each of the cells was read as."""

    def spellings(self) -> dict[str, pd.Series]:
        """Return the distinct cells as each usual way of reading a file gives them."""
        written = pd.Series(self.cells.to_pylist(), dtype=object)
        text = written.to_frame().to_csv(index=False, header=False, lineterminator="\r\n")
        parsed = pd.read_csv(io.StringIO(text), header=None, skip_blank_lines=False)[0]
        percent = self.read.dtype.kind in "if" and "%" in text
        return {
            "read": self.read,
            "pandas": parsed,
            "written": written.mask(written == ""),
            "written, blanks too": written,
            "pandas, then text": parsed.astype(object).map(str),
        } | ({"per cent": (100 * self.read).round(10)} if percent else {})


class Written(str):
    """The columns of one file.

    pandas copies `attrs` at every step and stores it in Parquet files. As a string, this is a mere
    token there, so that no cell of a column that was dropped is saved with the others.
    """

    columns: Mapping[str, WrittenColumn]
    rows: Ints | None = None
    """The file's row for each of the table's, unless the table's index gives it."""
    settled: frozenset[str] = frozenset()
    """Columns that a model already reads in some spelling, which must then stay."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __copy__(self) -> "Written":
        other = Written(str(self))
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def cell_codes(self, column: pd.Series) -> tuple[Ints, Bools] | None:
        """Find each row's cell, or return None if the column has been changed since it was read.

        Also marks the cells that cannot be placed: once rows are renumbered, only their values are
        left to go by, and several cells may have been read as one value.
        """
        source = self.columns[str(column.name)]
        rows = np.arange(len(column)) if self.rows is None else self.rows
        inside = len(rows) == len(column) and 0 <= rows.min() <= rows.max() < len(source.codes)
        if inside and source.read.array.take(source.codes[rows].astype(np.intp)).equals(
            column.array
        ):
            return source.codes[rows], np.zeros(len(source.cells), bool)
        read = source.read.astype(object)
        commonest = read.iloc[np.argsort(-np.bincount(source.codes), kind="stable")]
        firsts = commonest[~commonest.duplicated()]
        places = pd.Index(firsts, dtype=object).get_indexer(pd.Index(column.astype(object)))
        if (places < 0).any():
            return None
        shared = read.duplicated(keep=False) & read.isin(firsts.iloc[np.unique(places)])
        return firsts.index.to_numpy()[places], shared.to_numpy()


def attach(frame: pd.DataFrame, columns: Mapping[str, WrittenColumn]) -> None:
    """Keep a file's cells with the frame that was read from it."""
    written = Written(uuid.uuid4().hex)
    written.columns = columns
    frame.attrs[_KEY] = written


def written_of(frame: pd.DataFrame) -> Written | None:
    """Return the cells that `frame` was read from, if it came from a file."""
    found = frame.attrs.get(_KEY)
    return found if isinstance(found, Written) else None


def remember_rows(frame: pd.DataFrame) -> None:
    """Note which of the file's rows `frame` holds, before its index is replaced."""
    index = frame.index
    if (
        written_of(frame)
        and index.dtype.kind == "i"
        and not index.equals(pd.RangeIndex(len(frame)))
    ):
        _change(frame, rows=index.to_numpy())


def settle(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Note that a model reads these columns as they now are."""
    if written := written_of(frame):
        _change(frame, settled=written.settled | set(names))


def _change(frame: pd.DataFrame, **changes: Any) -> None:
    frame.attrs[_KEY] = copy(frame.attrs[_KEY])
    vars(frame.attrs[_KEY]).update(changes)
