"""Tables seen one batch at a time: in memory (one batch), in Parquet files, or in Dask.

A method is written once, as functions of a batch whose results add up. It gets the same answer,
to rounding, however the rows are cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Generic, TypeVar

from shapaudit.data.columns import map_columns
from shapaudit.data.sample import Sample
from shapaudit.data.tally import Tally, tally
from shapaudit.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

EMPTY = "The table is empty (0 rows). Give a table with data in it."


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
        raise InputError(EMPTY)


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
