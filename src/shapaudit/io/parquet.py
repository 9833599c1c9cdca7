"""Reading a Parquet file, or a folder of them, in batches of bounded size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from shapaudit.errors import InputError

BATCH_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class ParquetTable:
    """Files with one schema. Rows come in the order that `pandas.read_parquet` gives."""

    path: Path
    dataset: Any
    rows: int

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "ParquetTable":
        from pyarrow import fs, parquet

        path = Path(path)
        if not path.exists():
            raise InputError(f"There is no file or folder at {str(path)!r}. Check the path.")
        with _reading(path):
            dataset = parquet.ParquetDataset(
                path.absolute().as_posix(), filesystem=fs.LocalFileSystem(), pre_buffer=False
            )
            return cls(path, dataset, sum(file.count_rows() for file in dataset.fragments))

    @property
    def batch_rows(self) -> int:
        return max(BATCH_CELLS // max(len(self.dataset.schema), 8), 1)

    @property
    def batch_count(self) -> int:
        return -(-self.rows // self.batch_rows)

    def frames(self) -> Iterator[pd.DataFrame]:
        """Yield `batch_rows` rows at a time, whatever the sizes of the files and row groups."""
        schema, size = self.dataset.schema, self.batch_rows
        held = pa.Table.from_batches([], schema)
        with _reading(self.path):
            for file in self.dataset.fragments:
                # One scan for each row group, since a scan reads ahead without bound.
                for group in file.split_by_row_group():
                    for piece in group.to_batches(schema, batch_size=size, use_threads=False):
                        held = pa.Table.from_batches([*held.to_batches(), piece], schema)
                        if len(held) >= size:
                            yield held.slice(0, size).to_pandas()
                            held = held.slice(size)
            if len(held):
                yield held.to_pandas()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot read {str(path)!r} as Parquet ({cause}). Give a Parquet file or a folder of "
            "them with the same columns, or load the table first."
        ) from error
