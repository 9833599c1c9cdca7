"""A user's table as batches, whether it is in memory, in Parquet files or in Dask."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import narwhals as nw
import pandas as pd

from shapaudit.data.batches import EMPTY, Batches, Whole
from shapaudit.data.frames import Table, as_name
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.errors import InputError
from shapaudit.io.parquet import ParquetTable
from shapaudit.runtime.cluster import cluster_stream
from shapaudit.runtime.threads import tracked

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class _Files(Batches[pd.DataFrame]):
    table: ParquetTable

    def map(self, function: Callable[[pd.DataFrame], R], label: str | None = None) -> Iterator[R]:
        return tracked(map(function, self.table.frames()), label, self.table.batch_count)

    @property
    def first(self) -> pd.DataFrame:
        return _first(self.table.frames())


@dataclass(frozen=True, eq=False)
class _Partitions(Batches[pd.DataFrame]):
    partitions: Sequence[Any]

    def map(self, function: Callable[[pd.DataFrame], R], label: str | None = None) -> Iterator[R]:
        task = partial(_unless_empty, function)
        for found in cluster_stream(task, self.partitions, label):
            yield from found

    @property
    def first(self) -> pd.DataFrame:
        return _first(partition.compute() for partition in self.partitions)


def _unless_empty(function: Callable[[pd.DataFrame], R], frame: pd.DataFrame) -> list[R]:
    return [function(frame)] if len(frame) else []


def _first(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    for frame in frames:
        if len(frame):
            return frame
    raise InputError(EMPTY)


def is_streamed(table: Table) -> bool:
    """Tell whether `table` is a path or a Dask DataFrame, and so is read in batches."""
    return isinstance(table, str | os.PathLike) or nw.dependencies.is_dask_dataframe(table)


def as_batches(
    X: Table,
    *,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    name: str = "X",
) -> Batches[Sample]:
    """Do as `as_sample` does, for a table, the path of Parquet data or a Dask DataFrame."""
    options = {"weights": weights, "exposure": exposure, "offset": offset}
    if not is_streamed(X):
        return Whole(as_sample(X, groups=groups, name=name, **options))
    if groups is not None:
        raise InputError(
            f"{name} is read in batches, across which clusters cannot be followed. Leave out "
            "`groups`, or load the table into memory."
        )
    options = {option: as_name(value) for option, value in options.items()}
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise InputError(
                f"{name} is read in batches, so `{option}` must be the name of one of its columns."
            )
    if not isinstance(X, str | os.PathLike):
        return _Partitions(X.to_delayed()).derive(partial(_as_batch, name, options, True))
    table = ParquetTable.open(X)
    return _Files(table).derive(partial(_as_batch, name, options, bool(table.index)))


def _as_batch(name: str, options: dict[str, Any], labelled: bool, frame: pd.DataFrame) -> Sample:
    try:
        sample = as_sample(frame, name=name, partial=True, **options)
    except InputError as error:
        raise InputError(f"In one batch of {name}: {error}") from None
    return sample if labelled else replace(sample, index=None)
