"""Tables from CSV, TSV, Excel and Parquet files, as people save them."""

import csv
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shapaudit.data.frames import Table, as_frame, as_names, find_column, require_distinct
from shapaudit.data.written import attach, settle
from shapaudit.errors import InputError
from shapaudit.io.cells import Cells, Reading, Spelling, as_written, read_columns
from shapaudit.io.grids import sheet_grid, text_grid
from shapaudit.io.notation import matches
from shapaudit.io.parquet import ParquetTable
from shapaudit.limits import LIMITS

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".parq", ".pq"}
_TOTAL = r"(?i)^((grand |sub-? ?)?totals?|.* total|sum|summe|gesamt|totaal):?$"


@dataclass(frozen=True, eq=False)
class Loaded:
    """A table, and what was done to read it."""

    frame: pd.DataFrame
    readings: Mapping[str, Reading]
    """How each column of text is understood."""
    remarks: tuple[str, ...] = ()
    """Sentences about the file as a whole."""
    source: Table = None
    """The table as given, if it came with types of its own. `frame` then keeps those types."""


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    header_row: int | None = None,
    skip_footer: int | None = None,
    missing: Collection[str] = (),
    text: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file.

    Separators, decimal marks, title rows and date spellings are worked out from the file. Where it
    can be read in two ways, the error names the cell and the option that settles it.

    Parameters
    ----------
    path : str or path
        The extension marks a workbook or a Parquet file. Anything else is read as delimited text.
    sheet : str, optional
        The sheet to read, if more than one holds a table.
    encoding : str, optional
        The text encoding. By default UTF-8, with or without a byte-order mark.
    separator : str, optional
        The character between cells, or "tab".
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    header_row : int, optional
        The row that holds the column names, counted from 1.
    skip_footer : int, optional
        How many rows at the end are totals or notes. 0 declares that every row is data.
    missing : list of str, optional
        Cells that mean "missing" in any column, besides blank ones.
    text : list of str, optional
        Columns to keep as labels, exactly as written.

    Returns
    -------
    DataFrame
        Numbers, dates, booleans and categoricals. Parquet columns keep their stored types.
    """
    loaded = load_table(
        Path(path),
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        day_first=day_first,
        header_row=header_row,
        skip_footer=skip_footer,
        missing=missing,
        text=text,
    )
    for reading in loaded.readings.values():
        if reading.problem and loaded.source is None:
            raise InputError(reading.problem)
    return loaded.frame


def load_table(
    data: Table | str | os.PathLike[str],
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Collection[str] = (),
    text: Collection[str] = (),
    **layout: Any,
) -> Loaded:
    """Read a path or take a table. An unreadable column is an error only once it is used."""
    spelling = Spelling(decimal, day_first, as_names(missing))
    if not isinstance(data, str | os.PathLike):
        return _typed(data, spelling, text)
    path = Path(data)
    try:
        if path.suffix.lower() in _PARQUET or path.is_dir():
            return _typed(_parquet(path), spelling, text)
        return _untyped(path, spelling, text, **layout)
    except (InputError, OSError, pa.ArrowInvalid, csv.Error) as error:
        cause = (
            f"{os.strerror(error.errno)}." if isinstance(error, OSError) and error.errno else error
        )
        prefix = "" if str(cause).startswith("Cannot read") else f"Cannot read {str(path)!r}. "
        raise InputError(f"{prefix}{cause}") from None


def _parquet(path: Path) -> pd.DataFrame:
    path.stat()
    frame = ParquetTable.open(path).whole()
    return frame.reset_index(allow_duplicates=True) if all(frame.index.names) else frame


def _typed(table: Table, spelling: Spelling, text: Collection[str]) -> Loaded:
    frame = as_frame(table, "The table")
    columns = [
        Cells.of(str(name), pa.chunked_array(pa.array(column, pa.large_string(), from_pandas=True)))
        for name, column in frame.items()
        if pd.api.types.infer_dtype(column) == "string"
    ]
    return Loaded(frame, _read(columns, list(frame.columns), spelling, text), source=table)


def _untyped(
    path: Path,
    spelling: Spelling,
    text: Collection[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    skip_footer: int | None = None,
) -> Loaded:
    footer = skip_footer or 0
    if footer < 0:
        raise InputError(f"`skip_footer` is {footer}. Give a number of rows, 0 or more.")
    if path.suffix.lower() in _WORKBOOKS:
        path.stat()
        grid = sheet_grid(path, sheet, header_row, footer)
    else:
        grid = text_grid(path, encoding or "utf-8-sig", separator, header_row, footer)
    names = [cells.name for cells in grid.columns]
    require_distinct(names, "It")
    readings = _read(grid.columns, names, spelling, text)
    frame = as_frame({name: readings[name].values for name in names}, "It")
    if skip_footer != 0:
        _refuse_totals(grid.columns, frame)
    # Columns of many different cells hold no levels.
    few = (cells for cells in grid.columns if len(cells.text) <= LIMITS["levels"])
    attach(frame, {c.name: c.as_written(readings[c.name].values, spelling.missing) for c in few})
    settle(frame, (find_column(names, name, "Text column") for name in as_names(text)))
    skipped = [f"Rows at the end were skipped, as asked: {footer}."] if footer else []
    return Loaded(frame, readings, (*grid.remarks, *skipped))


def _read(
    columns: Sequence[Cells], names: Sequence[str], spelling: Spelling, text: Collection[str]
) -> dict[str, Reading]:
    verbatim = {find_column(names, name, "Text column") for name in as_names(text)}
    readings = {cells.name: as_written(cells) for cells in columns if cells.name in verbatim}
    return readings | read_columns([c for c in columns if c.name not in verbatim], spelling)


def _refuse_totals(columns: Sequence[Cells], frame: pd.DataFrame) -> None:
    """Refuse a row of totals or a footnote, which would otherwise pass for an unusual policy."""
    rows = len(frame)
    remedy = (
        "Remove the row, or set `skip_footer` to the number of rows to skip at the end "
        "(0 if every row is data)."
    )
    for cells in columns:
        if frame[cells.name].dtype.kind in "iufM":
            continue
        named = matches(cells.text, _TOTAL)[cells.codes]
        if 0 < named.sum() <= rows / 3:
            # A level called "Total" fills the same columns as other rows; a sum leaves some blank.
            blanks = (other.blank[other.codes] for other in columns)
            if any(blank[named].all() and blank[~named].mean() < 0.5 for blank in blanks):
                where = cells.point_at(matches(cells.text, _TOTAL))
                raise InputError(f"{where}, which looks like a row of totals. {remedy}")
    if rows < 4:
        return
    gaps = sum(c.blank[c.codes[-1]] and c.counts[c.blank].sum() < rows / 2 for c in columns)
    if len(columns) > 2 and gaps == len(columns) - 1:
        raise InputError(f"The last row has one cell filled, like a note or a total. {remedy}")
    sums = [
        name
        for name, column in frame.select_dtypes("number").items()
        if (column.iloc[:-1] > 0).sum() >= 3 and np.isclose(column.iloc[:-1].sum(), column.iloc[-1])
    ]
    if sums and (gaps or len(sums) > 1 or (rows > 30 and not _may_be_chance(frame[sums[0]]))):
        raise InputError(f"In column {sums[0]!r}, the last row is the sum of the others. {remedy}")


def _may_be_chance(column: pd.Series) -> bool:
    """Tell whether the last value is a usual whole number, which a sum of both signs can hit."""
    last, others = column.iloc[-1], column.iloc[:-1]
    return bool(last % 1 == 0 and others.min() <= last <= others.max())
