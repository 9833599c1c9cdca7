"""Tables seen one batch at a time: in memory (one batch), in Parquet files, or in Dask.

A method is written once, as functions of a batch whose results add up. It gets the same answer,
to rounding, however the rows are cut.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Generic, TypeVar

import narwhals as nw
import pandas as pd

from shapaudit.data.columns import map_columns
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.data.tally import Tally, tally
from shapaudit.errors import InputError
from shapaudit.io.parquet import ParquetTable
from shapaudit.runtime.cluster import cluster_stream
from shapaudit.runtime.threads import tracked

T = TypeVar("T")
R = TypeVar("R")

_EMPTY = "The table is empty (0 rows). Give a table with data in it."


class Batches(ABC, Generic[T]):
    """The batches of one table, each as a `T`. None is empty.

    Functions given to the methods may run in another process, so they return what they find and
    change nothing. They may be closures.
    """

    @abstractmethod
    def map(self, function: Callable[[T], R], label: str | None = None) -> Iterator[R]:
        """Yield `function(batch)` for each batch, in row order. This is one pass over the table."""

    @property
    @abstractmethod
    def first(self) -> T:
        """The first batch, for reading column names and checking the model."""

    def derive(self, function: Callable[[T], R]) -> "Batches[R]":
        """Turn each batch into `function(batch)`: once if in memory, else again in every pass."""
        return _Derived(self, function)

    def total(self, function: Callable[[T], R], label: str | None = None) -> R:
        """Add up `function(batch)` with `+`. Tuples, lists and dicts add up entry by entry."""
        found = self.map(function, label)
        for first in found:
            return reduce(_add, found, first)
        raise InputError(_EMPTY)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, dict):
        return {key: _add(left[key], right[key]) for key in left}
    if isinstance(left, tuple | list):
        entries = [_add(*pair) for pair in zip(left, right, strict=True)]
        return getattr(left, "_make", type(left))(entries)
    return None if left is None and right is None else left + right


@dataclass(frozen=True, eq=False)
class Whole(Batches[T]):
    """A table in memory: the case of one batch."""

    batch: T

    def map(self, function: Callable[[T], R], label: str | None = None) -> Iterator[R]:
        yield function(self.batch)

    @property
    def first(self) -> T:
        return self.batch

    def derive(self, function: Callable[[T], R]) -> Batches[R]:
        return Whole(function(self.batch))


@dataclass(frozen=True, eq=False)
class _Derived(Batches[T]):
    source: Batches[Any]
    step: Callable[[Any], T]

    def map(self, function: Callable[[T], R], label: str | None = None) -> Iterator[R]:
        step = self.step  # The task must not carry `self`, and with it the first batch.
        return self.source.map(lambda batch: function(step(batch)), label)

    @cached_property
    def first(self) -> T:
        return self.step(self.source.first)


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
    raise InputError(_EMPTY)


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
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise InputError(
                f"{name} is read in batches, so `{option}` must be the name of one of its columns."
            )
    on_disk = isinstance(X, str | os.PathLike)
    frames = _Files(ParquetTable.open(X)) if on_disk else _Partitions(X.to_delayed())
    return frames.derive(partial(_as_batch, name, options))


def _as_batch(name: str, options: dict[str, Any], frame: pd.DataFrame) -> Sample:
    try:
        return as_sample(frame, name=name, partial=True, **options)
    except InputError as error:
        raise InputError(f"In one batch of {name}: {error}") from None


def total_mass(batches: Batches[Sample]) -> tuple[float, int]:
    """Return the table's mass, which must not be zero, and its number of rows."""
    mass, rows = batches.total(lambda sample: (sample.mass.sum(), len(sample)), "Counting rows")
    _require_mass(mass)
    return float(mass), rows


def tallies(batches: Batches[Sample], names: Sequence[str]) -> dict[str, Tally]:
    """Return the distribution of each named column, from which to make grids and bands."""
    found = batches.total(
        lambda sample: map_columns(partial(tally, mass=sample.mass), sample.table, names),
        "Counting values",
    )
    for counted in found.values():
        _require_mass(counted.mass.sum())
    return found


def _require_mass(mass: float) -> None:
    if mass == 0:
        raise InputError("The weights or exposures are all zero. Give some rows more.")
