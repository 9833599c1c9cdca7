"""Giving a model a file's cells in the spelling that it was trained on.

A file does not say whether `01` is a label or the number 1, nor whether `NA` is missing, and the
model's training code decided. The evidence is the levels that the model records or, failing that,
the spelling under which it tells the most cells apart.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Ints
from shapaudit.data.columns import is_categorical
from shapaudit.data.written import written_of
from shapaudit.errors import InputError, ModelError
from shapaudit.models.levels import Vocabulary
from shapaudit.models.model import Model

_PROBE_CELLS = 200
_PROBE_ROWS = 32
_NO_LEVEL = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True, eq=False)
class Spellings:
    """One column's distinct cells under each way of reading them, the likeliest way first."""

    name: str
    ways: dict[str, pd.Series]
    codes: Ints
    """Each row's cell."""
    unplaced: Bools
    """Cells that were read as one value, in a table that no longer says which row had which."""
    cleaned_last: bool
    """Whether the reader's cleaned labels serve only if the file's own do not."""

    def column(self, way: str) -> pd.Series:
        """Return the rows as read in one way."""
        cells = self.ways[way]
        if way != "read" and is_categorical(cells) and not _is_boolean(cells):
            cells = cells.infer_objects().astype("category")
        return cells.take(self.codes).reset_index(drop=True).rename(self.name)

    def differing(self) -> list[str]:
        """Return the ways that matter to a model that records no levels, one of each kind."""
        if self.ways["read"].dtype.kind in "iuf" and self.ways["pandas"].dtype.kind in "iuf":
            return ["read"]
        found: list[str] = []
        for way in (way for way in self.ways if way in ("read", "pandas", "written")):
            if not any(_same(self.ways[way], self.ways[other]) for other in found):
                found.append(way)
        return found


def _is_boolean(cells: pd.Series) -> bool:
    return pd.api.types.infer_dtype(cells) == "boolean"


def _same(left: pd.Series, right: pd.Series) -> bool:
    left, right = (each.astype(object).where(each.notna(), None) for each in (left, right))
    return left.tolist() == right.tolist()


def spellings_of(table: pd.DataFrame, name: str, as_file: bool) -> Spellings | None:
    """Return the ways to read a column, if it is as it came from a file.

    `as_file` says that the user named the file itself, and so never saw what we read from it.
    """
    written = written_of(table)
    if written is None or name not in written.columns or name in written.settled:
        return None
    placed = written.cell_codes(table[name])
    if placed is None:
        return None
    ways = written.columns[name].spellings()
    read, parsed = ways["read"], ways["pandas"]
    labelled = isinstance(read.dtype, pd.CategoricalDtype)
    differs = labelled and not _same(read, parsed)
    first = "pandas" if differs and (as_file or parsed.dtype.kind in "iuf") else "read"
    return Spellings(name, {first: ways[first]} | ways, *placed, as_file and differs)


def starting_points(columns: dict[str, Spellings]) -> Iterator[dict[str, str]]:
    """Yield a way for each column: the likeliest, and then one way for all, as in training code."""
    offered = {name: each.differing() for name, each in columns.items()}
    tried = []
    for way in (None, "pandas", "written", "read"):
        ways = {
            name: next(
                (w for w in offered[name] if way and _same(each.ways[w], each.ways[way])),
                offered[name][0],
            )
            for name, each in columns.items()
        }
        if ways not in tried:
            tried.append(ways)
            yield ways


def respelled(
    table: pd.DataFrame, columns: dict[str, Spellings], ways: dict[str, str]
) -> pd.DataFrame:
    """Return a copy of `table` with each column read in its way."""
    table = table.copy(deep=False)
    for name, way in ways.items():
        if way != "read":
            table[name] = columns[name].column(way)
    return table


def best_ways(
    model: Model, table: pd.DataFrame, columns: dict[str, Spellings], ways: dict[str, str]
) -> dict[str, str]:
    """Return the way that suits `model` for each of its inputs. `table` is read in `ways`."""
    ways = {name: way for name, way in ways.items() if name in model.features}
    recorded = [name for name in ways if name in model.levels and model.levels[name].complete]
    ways |= {name: _best_known(columns[name], model.levels[name]) for name in recorded}
    spread = np.linspace(0, len(table) - 1, min(len(table), _PROBE_ROWS)).astype(np.int64)
    rows = model.inputs(table).take(spread)
    for name in recorded:
        rows[name] = columns[name].column(ways[name]).take(spread)
    for name in ways:
        if name not in recorded and len(offered := columns[name].differing()) > 1:
            told_apart = {way: _told_apart(model, rows, columns[name], way) for way in offered}
            ways[name] = max([ways[name], *offered], key=told_apart.__getitem__)
    return ways


def _best_known(column: Spellings, known: Vocabulary) -> str:
    """Choose the way with the fewest unknown rows, then the most known rows and levels."""
    rows = np.bincount(column.codes, minlength=len(column.unplaced))

    def fit(way: str) -> tuple[int, int, int]:
        cells = column.ways[way].rename(column.name)
        unknown = known.unknown(cells)
        found = cells.notna().to_numpy() & ~unknown
        return -rows[unknown].sum(), rows[found].sum(), cells[found].nunique()

    best = max((way for way in column.ways if way != "read" or not column.cleaned_last), key=fit)
    if column.cleaned_last and known.mismatch(column.column(best)):
        best = max(best, "read", key=fit)
    chosen, read = (column.ways[way][column.unplaced] for way in (best, "read"))
    if chosen.nunique(dropna=False) > read.nunique(dropna=False):
        raise ModelError(
            f"The model tells apart cells of column {column.name!r} that read_table read as one, "
            f"among {', '.join(map(repr, chosen[:4]))}. Read the file with "
            f"text=[{column.name!r}], or keep the rows' index."
        )
    return best


def _told_apart(model: Model, rows: pd.DataFrame, column: Spellings, way: str) -> int:
    """Count the different effects that the commonest cells have; none if the model fails."""
    commonest = np.argsort(-np.bincount(column.codes), kind="stable")[:_PROBE_CELLS]
    cells = column.ways[way].take(commonest)
    trials = [cells]
    if is_categorical(cells) and not _is_boolean(cells):
        # With a level that cannot be known, a spelling gains nothing by having one such itself.
        more = pd.concat([cells.astype(object), pd.Series([_NO_LEVEL])]).infer_objects()
        trials = [more.astype("category"), cells.astype("category")]
    one = model.select(next(iter(model.outputs)))
    for values in trials:
        frame = rows.take(np.tile(np.arange(len(rows)), len(values))).reset_index(drop=True)
        frame[column.name] = values.array.take(np.repeat(np.arange(len(values)), len(rows)))
        with suppress(InputError):
            return len(np.unique(one.on(frame).prediction.reshape(len(values), -1), axis=0))
    return 0
