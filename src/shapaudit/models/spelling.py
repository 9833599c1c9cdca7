"""Giving a model a file's cells in the spelling that it was trained on.

A file does not say whether `01` is a label or the number 1, nor whether `NA` is missing, and the
model's training code decided. The evidence is the levels that the model records or, failing that,
the spelling under which it tells the most cells apart.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints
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
    as_file: bool
    """Whether the user named the file itself, and so never saw what was read from it."""
    plain: bool = False
    """Whether labels stay text, and are not made categories."""

    def column(self, way: str) -> pd.Series:
        """Return the rows as read in one way."""
        cells = self.ways[way]
        if way != "read" and not self.plain and is_categorical(cells) and not _is_boolean(cells):
            cells = cells.infer_objects().astype("category")
        return cells.take(self.codes).reset_index(drop=True).rename(self.name)

    def differing(self) -> list[str]:
        """Return the ways that matter to a model that records no levels, one of each kind."""
        if self.ways["read"].dtype.kind in "iuf" and self.ways["pandas"].dtype.kind in "iuf":
            return ["read"]
        found: list[str] = []
        for way in (way for way in self.ways if way in ("read", "pandas", "written", "per cent")):
            if not any(_same(self.ways[way], self.ways[other]) for other in found):
                found.append(way)
        return found


def _is_boolean(cells: pd.Series) -> bool:
    return pd.api.types.infer_dtype(cells) == "boolean"


def _same(left: pd.Series, right: pd.Series) -> bool:
    left, right = (each.astype(object).where(each.notna(), None) for each in (left, right))
    return left.tolist() == right.tolist()


def spellings_of(table: pd.DataFrame, name: str, as_file: bool) -> Spellings | None:
    """Return the ways to read a column, if it is as it came from a file."""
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
    return Spellings(name, {first: ways[first]} | ways, *placed, as_file)


def starting_points(
    columns: dict[str, Spellings],
) -> Iterator[tuple[dict[str, Spellings], dict[str, str]]]:
    """Yield a way for each column: the likeliest, and then one way for all, as in training code."""
    offered = {name: each.differing() for name, each in columns.items()}

    def standing_for(way: str | None, name: str) -> str:
        ways = columns[name].ways
        return next(
            (w for w in offered[name] if way and _same(ways[w], ways[way])), offered[name][0]
        )

    tried = []
    for way in (None, "pandas", "written", "read"):
        ways = {name: standing_for(way, name) for name in columns}
        if ways not in tried:
            tried.append(ways)
            yield columns, ways
    # Some code fails on categories, which pandas does not make when it reads a file.
    labelled = (pair for pair in columns.items() if is_categorical(pair[1].ways["read"]))
    plain = {
        name: replace(each, ways={"pandas": each.ways["pandas"]} | each.ways, plain=True)
        for name, each in labelled
    }
    yield columns | plain, tried[0] | dict.fromkeys(plain, "pandas")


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
            tried = dict.fromkeys([ways[name], *offered])
            ways[name] = _most_telling(
                columns[name], {w: _effects(model, rows, columns[name], w) for w in tried}
            )
    return ways


def _most_telling(column: Spellings, effects: dict[str, Floats]) -> str:
    """Choose the way under which the most cells have different effects."""
    best = max(effects, key=lambda way: len(effects[way]))
    if column.as_file and best == "read" and "per cent" in effects:
        fractions, points = effects["read"], effects["per cent"]
        if fractions.shape == points.shape and not np.allclose(fractions, points):
            raise ModelError(
                f"Column {column.name!r} holds percentages, and the model does not show whether it "
                "takes 5% as 5 or as 0.05. Write the column as the numbers used in training."
            )
    return best


def _best_known(column: Spellings, known: Vocabulary) -> str:
    """Choose the way with the fewest unknown rows, then the most known rows and levels."""
    rows = np.bincount(column.codes, minlength=len(column.unplaced))

    def fit(way: str) -> tuple[int, int, int]:
        cells = column.ways[way].rename(column.name)
        unknown = known.unknown(cells)
        found = cells.notna().to_numpy() & ~unknown
        return -rows[unknown].sum(), rows[found].sum(), cells[found].nunique()

    # The labels as cleaned here serve only if the file's own do not.
    last = column.as_file and next(iter(column.ways)) != "read"
    best = max((way for way in column.ways if way != "read" or not last), key=fit)
    if last and known.mismatch(column.column(best)):
        best = max(best, "read", key=fit)
    chosen, read = (column.ways[way][column.unplaced] for way in (best, "read"))
    if chosen.nunique(dropna=False) > read.nunique(dropna=False):
        raise ModelError(
            f"The model tells apart cells of column {column.name!r} that read_table read as one, "
            f"among {', '.join(map(repr, chosen[:4]))}. Read the file with "
            f"text=[{column.name!r}], or keep the rows' index."
        )
    return best


def _effects(model: Model, rows: pd.DataFrame, column: Spellings, way: str) -> Floats:
    """Return the different predictions for `rows` that the commonest cells give, if any."""
    commonest = np.argsort(-np.bincount(column.codes), kind="stable")[:_PROBE_CELLS]
    cells = column.ways[way].take(commonest)
    trials = [cells]
    if is_categorical(cells) and not _is_boolean(cells):
        # With a level that cannot be known, a spelling gains nothing by having one such itself.
        more = pd.concat([cells.astype(object), pd.Series([_NO_LEVEL])]).infer_objects()
        trials = [each if column.plain else each.astype("category") for each in (more, cells)]
    one = model.select(next(iter(model.outputs)))
    for values in trials:
        frame = rows.take(np.tile(np.arange(len(rows)), len(values))).reset_index(drop=True)
        frame[column.name] = values.array.take(np.repeat(np.arange(len(values)), len(rows)))
        with suppress(InputError):
            return np.unique(one.on(frame).prediction.reshape(len(values), -1), axis=0)
    return np.empty(0)
