"""Finding the table in a text file or a workbook: its header, its rows and where they end."""

import csv
import datetime
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shapaudit.errors import InputError
from shapaudit.io.cells import Cells
from shapaudit.io.notation import DATE_LIKE, NUMBER_LIKE, matches
from shapaudit.limits import check_limit
from shapaudit.runtime.threads import parallel_map

_TOP_ROWS = 60


@dataclass(frozen=True, eq=False)
class Grid:
    """The named columns of a file, still as text, and what was done to find them."""

    columns: list[Cells]
    remarks: list[str]


def text_grid(
    path: Path, encoding: str, separator: str | None, header_row: int | None, skip_footer: int
) -> Grid:
    """Read a delimited text file."""
    text = _decode(path, encoding)
    if skip_footer:
        text = text.rstrip().rsplit("\n" if "\n" in text else "\r", skip_footer)[0]
    start = io.StringIO(text[:1_000_000], newline="")
    lines = list(islice(start, _TOP_ROWS + (header_row or 0)))
    separator = {"tab": "\t", r"\t": "\t"}.get(separator or "", separator) or _sniff(lines)
    if len(separator) != 1 or not separator.isascii():
        raise InputError(f"`separator` is {separator!r}. Give one character, or 'tab'.")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    top, ends = [], []
    for record in reader:
        top.append([cell.strip() for cell in record])
        ends.append(reader.line_num)
    header = _find_header(top, header_row)
    names, above = top[header], "".join(lines[: ends[header]])
    quoted = text.find('"', len(above)) >= 0
    body = memoryview(text.encode())[len(above.encode()) :]
    # Each form of the file is as large as the last, which is dropped as soon as it can be.
    del text
    pieces = _split(body, separator, names, ends[header])
    del body
    columns = parallel_map(lambda j: Cells.of(names[j], pieces.pop(j)), range(len(names)))
    if quoted:
        columns = [_check_quotes(cells, separator, len(names)) for cells in columns]
    return _finish(columns, top[:header])


def _decode(path: Path, encoding: str) -> str:
    try:
        text = path.read_bytes().decode(encoding)
    except LookupError:
        raise InputError(f"`encoding` {encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
    except UnicodeError as error:
        raise InputError(
            f"It is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, or set "
            "`encoding`: Excel on Windows writes 'cp1252' or 'utf-16'."
        ) from None
    if "\0" in text:
        raise InputError(
            "It holds NUL characters. Remove them, or set `encoding` to the right one."
        )
    return text


def _sniff(lines: Sequence[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect("".join(lines), delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


def _split(
    body: memoryview, separator: str, names: Sequence[str], lines_above: int
) -> dict[int, pa.ChunkedArray]:
    check_limit("columns", len(names), "It", "Remove the columns that are not features.")
    ragged = []

    def on_ragged(row: pa.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    positions = [str(position) for position in range(len(names))]
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(body or b"\n"),
            pa.csv.ReadOptions(column_names=positions, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise InputError(
                "A quotation mark opens a cell and is never closed. Close it."
            ) from None
        row = ragged[0]
        raise InputError(
            f"Row {lines_above + row.number} ({row.text[:60]!r}) has {row.actual_columns} cells "
            f"separated by {separator!r}, but the header has {len(names)}. Correct the row, or set "
            "`separator`, `header_row` or, for notes below the table, `skip_footer`."
        ) from None
    return dict(enumerate(table.columns))


def _check_quotes(cells: Cells, separator: str, width: int) -> Cells:
    # A stray quotation mark swallows whole rows without making any row ragged.
    held = np.asarray(pc.count_substring(cells.text, separator)) >= max(width - 1, 1)
    if held.any() and (swallowed := held & matches(cells.text, r"[\r\n]")).any():
        raise InputError(
            f"{cells.point_at(swallowed)}, which seems to hold whole rows. Close or remove the "
            "quotation mark that opens it."
        )
    # The reader leaves the marks on a quoted cell that follows a space.
    return replace(cells, text=pc.replace_substring_regex(cells.text, '^"([^"]*)"$', r"\1"))


def sheet_grid(path: Path, sheet: str | None, header_row: int | None, skip_footer: int) -> Grid:
    """Read one sheet of a workbook: the one named, or else the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    mergeable = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=mergeable)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise InputError(f"It is not a readable workbook ({error}). Save it again.") from None
    if sheet is None:
        chosen = [name for name, cells in sheets.items() if min(cells.width, cells.height) > 1]
    else:
        chosen = [name for name in sheets if name.strip().casefold() == sheet.strip().casefold()]
    if len(chosen) != 1 and (sheet is not None or len(sheets) > 1):
        raise InputError(f"It has the sheets {', '.join(map(repr, sheets))}. Set `sheet` to one.")
    name = next(iter(chosen or sheets))
    rows = sheets[name].to_python(skip_empty_area=False)
    for (first, left), (last, right) in sheets[name].merged_cell_ranges if mergeable else ():
        # A cell merged down a column stands for each of its rows, but is stored in the first.
        for row in rows[first + 1 : last + 1] if left == right else ():
            row[left : left + 1] = rows[first][left : left + 1]
    while rows and not any(map(_cell_text, rows[-1])):
        rows.pop()
    rows = rows[: max(len(rows) - skip_footer, 0)]
    top = [list(map(_cell_text, row)) for row in rows[: _TOP_ROWS + (header_row or 0)]]
    header = _find_header(top, header_row)
    columns = []
    for title, *values in zip(*rows[header:], strict=True):
        text = pa.chunked_array(
            [[v if isinstance(v, str) else _cell_text(v) for v in values]], pa.large_string()
        )
        stored = {_cell_text(value) for value in set(values) if isinstance(value, float)}
        columns.append(Cells.of(_cell_text(title), text, stored))
    grid = _finish(columns, top[:header])
    if len(sheets) > 1:
        grid.remarks.insert(0, f"Sheet {name!r} was read, out of {len(sheets)}.")
    return grid


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.date):
        return value.isoformat()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _find_header(top: Sequence[Sequence[str]], header_row: int | None) -> int:
    """Return the position of the first row that names every column in use."""
    used = [{position for position, cell in enumerate(row) if cell} for row in top]
    if not any(used):
        raise InputError("It is empty. Give a table with data in it.")
    if header_row is not None:
        if not 1 <= header_row <= len(top) or not used[header_row - 1]:
            raise InputError(f"`header_row` is {header_row}, but that row has no column names.")
        return header_row - 1
    # Half the rows decide, so that one long line does not turn the header into a title. The first
    # column may go unnamed, as when pandas or R write row labels.
    filled = [columns for columns in used if columns]
    common = {c for c in set().union(*filled) if 2 * sum(c in row for row in filled) > len(filled)}
    needed = common - {0} if len(common) > 2 else common
    header = next((k for k, row in enumerate(used) if row and needed <= row), None)
    if header is None:
        raise InputError("No row names every column. Set `header_row` to the row with the names.")
    names = top[header]
    cells = pa.array(names)
    values = matches(cells, r"\d") & (matches(cells, NUMBER_LIKE) | matches(cells, DATE_LIKE))
    below = {cell for row in top[header + 1 :] if row != names for cell in enumerate(row)}
    recurs = np.array([name != "" and (k, name) in below for k, name in enumerate(names)])
    # A column called "smoker" may hold "smoker", so one such name is not enough.
    if (data := values | (recurs & (recurs.sum() > 1))).any():
        raise InputError(
            f"Row {header + 1} is the first to fill every column, but {names[data.argmax()]!r} in "
            "it looks like data. Name every column, or set `header_row` to the row with the names."
        )
    return header


def _finish(columns: list[Cells], above: Sequence[Sequence[str]]) -> Grid:
    """Name unnamed columns, and remove the rows and unnamed columns that hold nothing."""
    remarks = []
    if titles := sum(map(any, above)):
        remarks.append(f"Rows above the header were skipped: {titles}.")
    empty = np.logical_and.reduce([cells.blank[cells.codes] for cells in columns])
    if empty.all():
        raise InputError("It has column names but no data rows. Give a table with data in it.")
    if empty.any():
        remarks.append(f"Empty rows were skipped: {empty.sum():,}.")
    kept = []
    for position, cells in enumerate(columns, 1):
        if cells.name or not cells.blank.all():
            name = re.sub(r"\s*[\r\n]\s*", " ", cells.name).lstrip("\ufeff")
            cells = replace(cells, name=name or f"unnamed {position}")
            kept.append(cells.take(~empty) if empty.any() else cells)
    return Grid(kept, remarks)
