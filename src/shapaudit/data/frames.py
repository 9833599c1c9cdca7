"""Tables of any library become pandas frames here, and go back the same way."""

import difflib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from shapaudit.arrays import Array
from shapaudit.data.written import remember_rows
from shapaudit.errors import InputError
from shapaudit.limits import check_limit

Table = Any
"""A pandas, polars or Arrow table, a two-dimensional array, or a mapping of names to columns."""


def has_names(table: Table) -> bool:
    """Tell whether the columns of `table` have names, as opposed to positions only."""
    if isinstance(table, pd.DataFrame):
        return not pd.api.types.is_integer_dtype(table.columns)
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None
    return isinstance(table, Mapping) or nw.dependencies.is_into_dataframe(table)


def as_frame(table: Table, name: str = "X") -> pd.DataFrame:
    """Return `table` as a pandas frame with text column names and a plain row index.

    The columns of an array are called x0, x1 and so on. The input is never changed.
    """
    if isinstance(table, pd.DataFrame):
        frame = table
    elif isinstance(table, Mapping):
        frame = _from_mapping(table, name)
    elif nw.dependencies.is_into_dataframe(table):
        frame = nw.from_native(table, eager_only=True).to_pandas()
    else:
        frame = _from_array(table, name)
    rows, columns = frame.shape
    if rows == 0 or columns == 0:
        raise InputError(
            f"{name} is empty ({rows} rows, {columns} columns). Give a table with data in it."
        )
    check_limit("rows", rows, name, "Pass the path of a Parquet data set to stream it instead.")
    check_limit("columns", columns, name, "Drop the columns that are not features.")
    names = pd.Index([str(column) for column in frame.columns], dtype=object)
    require_distinct(names, name)
    frame = frame.copy(deep=False)
    remember_rows(frame)
    frame.columns, frame.index = names, pd.RangeIndex(rows)
    return frame


def _from_mapping(table: Mapping[Any, Any], name: str) -> pd.DataFrame:
    try:
        return pd.DataFrame(table, copy=False)
    except ValueError as error:
        raise InputError(
            f"{name} is not a table ({error}). Map each name to a column of the same length."
        ) from None


def as_array(values: Any) -> Array:
    """Return `values` as an array, with masked entries missing and numbers never turned to text."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if values.dtype.kind in "iuf" else object), np.nan)
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def _from_array(table: Table, name: str) -> pd.DataFrame:
    if isinstance(table, str | os.PathLike):
        raise InputError(f"{name} is a path, not a table. Read it with shapaudit.read_table first.")
    if hasattr(table, "toarray"):
        raise InputError(
            f"{name} is a sparse matrix, whose absent entries some libraries read as zero and "
            f"others as missing. Pass {name}.toarray(), with NaN wherever missing is meant."
        )
    array = as_array(table)
    if array.ndim == 1 and array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise InputError(
            f"{name} is a {type(table).__name__} with {array.ndim} dimensions, not a table. Pass a "
            "pandas, polars or Arrow table, or an array of shape (rows, columns)."
        )
    frame = pd.DataFrame(array, columns=[f"x{j}" for j in range(array.shape[1])], copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def restorer(table: Table) -> Callable[[pd.DataFrame], Any]:
    """Return a function that turns a frame back into the kind of table that the user gave."""
    if isinstance(table, pd.DataFrame):
        return partial(pd.DataFrame.rename, columns={str(c): c for c in table.columns})
    if isinstance(table, Mapping):
        return pd.DataFrame
    if isinstance(table, np.ndarray) and table.dtype.names:
        return partial(pd.DataFrame.to_records, index=False)
    if nw.dependencies.is_into_dataframe(table):
        given = nw.from_native(table, eager_only=True)
        dates = [name for name, kind in given.schema.items() if kind == nw.Date]
        return partial(_to_library, given.implementation, dates)
    return pd.DataFrame.to_numpy


def _to_library(library: nw.Implementation, dates: list[str], frame: pd.DataFrame) -> Any:
    arrow = nw.from_native(frame, eager_only=True).to_arrow()
    table = nw.from_arrow(arrow, backend=library)  # type: ignore[arg-type]
    days = (nw.col(name).cast(nw.Date) for name in dates if _is_dated(frame.get(name)))
    return table.with_columns(*days).to_native()


def _is_dated(column: pd.Series | None) -> bool:
    return column is not None and column.dtype.kind == "M"


def require_columns(known: Iterable[str], wanted: Iterable[str], role: str) -> None:
    """Refuse any `wanted` name that is not `known`, suggesting the nearest spelling."""
    names = list(known)
    present = set(names)
    for name in wanted:
        if name in present:
            continue
        by_spelling = {column.casefold(): column for column in names}
        near = difflib.get_close_matches(str(name).casefold(), by_spelling, n=1)
        listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        remedy = f"Did you mean {by_spelling[near[0]]!r}?" if near else f"Choose from {listed}."
        raise InputError(f"{role} {name!r} is not a column of the data. {remedy}")


def require_distinct(names: Iterable[str], subject: str) -> None:
    """Refuse a table in which two columns have the same name."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{subject} has more than one column called {name!r}, so columns cannot be matched "
                "by name. Rename or drop the repeats."
            )


def find_column(known: Iterable[str], name: str, role: str) -> str:
    """Return the column that `name` means, whatever its letter case and stray spaces."""
    names, name = list(known), str(name)
    alike = [column for column in names if _spelling(column) == _spelling(str(name))]
    if len(alike) == 1:
        return alike[0]
    if alike and name not in alike:
        raise InputError(
            f"{role} {name!r} could mean {' or '.join(map(repr, alike))}. Give the exact name."
        )
    require_columns(names, [name], role)
    return name


def _spelling(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def as_names(names: str | int | Iterable[Any]) -> tuple[str, ...]:
    """Return an option that takes one name or several as a tuple."""
    return (str(names),) if isinstance(names, str | int | np.integer) else tuple(map(str, names))


def as_name(option: Any, known: Iterable[str] = ()) -> Any:
    """Return as text an option that names a column by a whole number, or by a `known` tuple."""
    whole = isinstance(option, int | np.integer) and not isinstance(option, bool)
    named = whole or (isinstance(option, tuple) and len(option) < 9 and str(option) in known)
    return str(option) if named else option
