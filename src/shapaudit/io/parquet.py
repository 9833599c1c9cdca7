"""Reading a Parquet file, or a folder of them, in batches of bounded size."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shapaudit.data.sample import counts_rows
from shapaudit.errors import InputError

BATCH_CELLS = 1 << 22

_PLAIN_INDEX = "__index_level_0__"
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")  # As pandas and Dask store one.
_ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)


@dataclass(frozen=True, eq=False)
class _File:
    """One file, and the columns that stand in its path or its metadata."""

    name: str
    fragment: Any
    rows: int
    types: dict[str, pa.DataType]
    """Of the columns that it stores."""
    pandas: dict[str, Any]
    """What pandas recorded, if it wrote the file."""
    keys: dict[str, str | None]
    """The Hive keys, as its folders spell them."""

    @property
    def labels(self) -> pd.RangeIndex:
        """The rows' index, if it is not a stored column."""
        for index in self.pandas.get("index_columns", ()):
            if isinstance(index, dict):
                labels = pd.RangeIndex(*(index[k] for k in ("start", "stop", "step")))
                if len(labels) == self.rows:  # Otherwise it is that of a table that was split.
                    return labels.rename(index["name"])
        return pd.RangeIndex(self.rows)

    @property
    def index(self) -> tuple[str, ...]:
        """The columns that label the rows. A range is given a name, unless it just counts them."""
        if not counts_rows(self.labels):
            name = self.labels.name
            return (_PLAIN_INDEX if name is None or name in self.types else str(name),)
        recorded = self.pandas.get("index_columns", ())
        return tuple(name for name in recorded if isinstance(name, str) and name in self.types)

    def recorded(self, name: str) -> dict[str, Any]:
        """Return what pandas recorded of a column."""
        return self._recorded.get(name, {})

    @cached_property
    def _recorded(self) -> dict[str, dict[str, Any]]:
        return {each.get("field_name"): each for each in self.pandas.get("columns", ())}

    def is_empty(self, name: str) -> bool:
        pieces = self.fragment.to_batches(columns=[name], use_threads=False)
        return all(piece[0].null_count == len(piece) for piece in pieces)


@dataclass(frozen=True, eq=False)
class ParquetTable:
    """Files with the same columns, in natural order: part.2 comes before part.10."""

    path: Path
    files: tuple[_File, ...]
    schema: pa.Schema
    index: tuple[str, ...]
    """The fields of the schema that label the rows."""
    keys: Mapping[str, pa.Array]
    """The value of each Hive key in each file."""

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "ParquetTable":
        path = Path(path)
        if not path.exists():
            raise InputError(f"There is no file or folder at {str(path)!r}. Check the path.")
        with _reading(path):
            found = _files(path)
            files = tuple(file for file in found if file.rows) or tuple(found[:1])
            index = next((file.index for file in files if file.index), ())
            _require_same_columns(files, index)
            names = dict.fromkeys(name for file in files for name in file.types)
            types = {name: _common_type(files, name) for name in names}
            keys = {n: _key_values(files, n) for f in files[:1] for n in f.keys if n not in types}
            types |= {name: values.type for name, values in keys.items()}
            types |= {name: pa.int64() for name in index if name not in types}
            return cls(path, files, pa.schema(types, _pandas_metadata(files, types)), index, keys)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def batch_rows(self) -> int:
        return max(BATCH_CELLS // max(len(self.schema), 8), 1)

    @property
    def batch_count(self) -> int:
        return -(-self.rows // self.batch_rows)

    def whole(self) -> pd.DataFrame:
        """Return every row."""
        with _reading(self.path):
            return self._frame(pa.Table.from_batches(self._pieces(), self.schema), {})

    def frames(self) -> Iterator[pd.DataFrame]:
        """Yield `batch_rows` rows at a time, whatever the sizes of the files and row groups."""
        size, held = self.batch_rows, pa.Table.from_batches([], self.schema)
        levels: dict[Any, pd.Index] = {}
        with _reading(self.path):
            for piece in self._pieces():
                held = pa.Table.from_batches([*held.to_batches(), piece], self.schema)
                if len(held) >= size:
                    yield self._frame(held.slice(0, size), levels)
                    held = held.slice(size)
            if len(held):
                yield self._frame(held, levels)

    def _pieces(self) -> Iterator[pa.RecordBatch]:
        for k, file in enumerate(self.files):
            labels = file.labels
            # One scan for each row group, since a scan reads ahead without bound.
            for group in file.fragment.split_by_row_group():
                for piece in group.to_batches(batch_size=self.batch_rows, use_threads=False):
                    own, labels = labels[: len(piece)], labels[len(piece) :]
                    columns = [
                        piece[name] if name in file.types
                        else self.keys[name].take(np.full(len(piece), k)) if name in self.keys
                        else pa.array(own.to_numpy())
                        for name in self.schema.names
                    ]  # fmt: skip
                    yield pa.record_batch(list(map(_cast, columns, self.schema.types)), self.schema)

    def _frame(self, table: pa.Table, levels: dict[Any, pd.Index]) -> pd.DataFrame:
        """Convert a batch. `levels` gathers categories, so that each keeps its code throughout."""
        frame = table.drop_columns(list(self.index)).to_pandas(types_mapper=_kept_in_arrow)
        for name, column in frame.select_dtypes("category").items():
            own = column.cat.categories
            levels[name] = levels[name].union(own, sort=False) if name in levels else own
            frame[name] = column.cat.set_categories(levels[name])
        if self.index:
            labels = table.select(self.index).to_pandas(ignore_metadata=True)
            names = [self.files[0].recorded(field).get("name", field) for field in self.index]
            names = [None if _UNNAMED.fullmatch(str(name)) else name for name in names]
            frame.index = labels.set_index(list(self.index)).index.set_names(names)
        return frame


def _kept_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None


def _files(path: Path) -> list[_File]:
    from pyarrow import dataset, fs

    root, hive = path.absolute().as_posix(), dataset.HivePartitioning
    scan = dataset.ParquetFragmentScanOptions(pre_buffer=False)
    layout = dataset.ParquetFileFormat(default_fragment_scan_options=scan)
    found, files = dataset.dataset(root, format=layout, filesystem=fs.LocalFileSystem()), []
    for fragment in found.get_fragments():
        name = fragment.path.removeprefix(root).lstrip("/") or path.name
        named = [part.partition("=")[0] for part in name.split("/")[:-1] if "=" in part]
        spelt = hive(pa.schema([(key, pa.string()) for key in named])).parse(f"/{name}")
        keys = dict.fromkeys(named) | dataset.get_partition_keys(spelt)
        schema = fragment.physical_schema
        types = dict(zip(schema.names, schema.types, strict=True))
        rows = fragment.count_rows()
        files.append(_File(name, fragment, rows, types, schema.pandas_metadata or {}, keys))
    return sorted(files, key=lambda file: [_natural(part) for part in file.name.split("/")])


def _natural(name: str) -> list[Any]:
    return [int(run) if k % 2 else run for k, run in enumerate(re.split("([0-9]+)", name))]


def _require_same_columns(files: Sequence[_File], index: Sequence[str]) -> None:
    # Any file's rows can be counted, so each has a plain index that is a number.
    counted = index if index == (_PLAIN_INDEX,) else ()
    columns = [{*file.types, *file.keys, *file.index, *counted} for file in files]
    for file, own in zip(files, columns, strict=True):
        if differing := sorted(columns[0] ^ own, key=lambda name: (name in own, name)):
            has, lacks = (file, files[0]) if differing[0] in own else (files[0], file)
            raise InputError(
                f"Column {differing[0]!r} is in {has.name!r} but not in {lacks.name!r}. Give every "
                "Parquet file of the folder the same columns, under the same names."
            )


def _common_type(files: Sequence[_File], name: str) -> pa.DataType:
    """Return a type that holds the column's values in every file."""
    holders = [file for file in files if name in file.types]
    if len({file.types[name] for file in holders}) > 1:
        # A writer has to guess the type of a column with nothing in it.
        holders = [file for file in holders if not file.is_empty(name)] or holders[:1]
    kinds = {file.types[name]: file.name for file in reversed(holders)}
    if len(kinds) == 1:
        return next(iter(kinds))
    values = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        schemas = [pa.schema({name: kind}) for kind in values]
        common = pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except _ARROW_ERRORS:
        found = " but ".join(f"{kind} in {file!r}" for kind, file in kinds.items())
        raise InputError(
            f"Column {name!r} is {found}. Give it one type in every Parquet file of the folder."
        ) from None
    return pa.dictionary(pa.int32(), common) if any(map(pa.types.is_dictionary, kinds)) else common


def _key_values(files: Sequence[_File], name: str) -> pa.Array:
    """Return a Hive key's value in each file, with the type that it had before it named folders."""
    spelt = [file.keys[name] for file in files]
    values, was = pa.array(spelt, pa.string()), files[0].recorded(name).get("pandas_type")
    kinds = {"date": [pa.date32()], "datetime": [pa.timestamp("us")], "unicode": [], "object": []}
    padded = any(re.match("0[0-9]", text or "") for text in spelt)
    for kind in kinds.get(str(was), [] if padded else [pa.int64(), pa.float64(), pa.bool_()]):
        with suppress(*_ARROW_ERRORS):
            values = values.cast(kind)
            break
    labelled = was == "categorical" or values.type == pa.string()
    return values.dictionary_encode() if labelled else values


def _pandas_metadata(files: Sequence[_File], types: Mapping[str, pa.DataType]) -> dict[str, str]:
    """Keep pandas' record of each column's dtype, from a file that stores it as it is read."""
    if not files or not files[0].pandas:
        return {}
    columns = [
        next((file.recorded(name) for file in files if file.types.get(name) == kind), {})
        for name, kind in types.items()
    ]
    record = files[0].pandas | {"index_columns": [], "columns": list(filter(None, columns))}
    return {"pandas": json.dumps(record)}


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    return column.cast(kind)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_ARROW_ERRORS, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot read {str(path)!r} as Parquet ({cause}). Give a Parquet file or a folder of "
            "them with the same columns, or load the table first."
        ) from error
