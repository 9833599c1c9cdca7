"""Threads and progress bars.

A public function opens `running(n_jobs, progress)`; code beneath it calls `parallel_map`. Work is
always cut into the same tasks and combined in the same order, so results do not depend on the
number of threads.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib import import_module
from itertools import chain, repeat
from threading import Lock
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

from shapaudit.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

_TASK_CELLS = 1_000_000

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


class cached(Generic[R]):
    """Like `cached_property`, which before Python 3.12 makes all instances' threads take turns."""

    def __init__(self, function: Callable[[Any], R]) -> None:
        self.function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> R:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.function.__name__, self.function(instance))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """Return the number of threads that the current call may use."""
    return _threads.get() or _cores()


class _SerialBlas:
    """Holds BLAS to one thread while any call runs, and then restores the user's setting.

    Its own threads would compete with our tasks, and would make sums depend on the machine.
    """

    def __init__(self) -> None:
        self._lock, self._calls, self._limit = Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        import_module("scipy.linalg")  # It brings a second BLAS.
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if self._calls == 0:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls == 0:
                self._limit.close()


_serial_blas = _SerialBlas()


@contextmanager
def running(n_jobs: int | None = None, progress: bool = False) -> Iterator[None]:
    """Set the thread count (None or -1: every core) and show progress bars on a terminal.

    The defaults keep whatever an enclosing call has set.
    """
    if n_jobs is not None and n_jobs < 1 and n_jobs != -1:
        raise InputError(f"n_jobs is {n_jobs}. Give a positive number, or -1 for every core.")
    with _serial_blas, ExitStack() as stack:
        if n_jobs is not None:
            stack.callback(_threads.reset, _threads.set(_cores() if n_jobs == -1 else n_jobs))
        if progress and _bars.get() is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            bars = Progress(console=console, transient=True, disable=not console.is_interactive)
            stack.callback(_bars.reset, _bars.set(stack.enter_context(bars)))
        yield


def tracked(
    items: Iterable[T], label: str | None, total: int | None = None
) -> Generator[T, None, None]:
    """Yield `items`, advancing a progress bar called `label` if bars are on."""
    bars = _bars.get()
    if bars is None or label is None:
        yield from items
        return
    from rich.markup import escape

    task = bars.add_task(escape(label), total=total)
    try:
        yield from bars.track(items, total=total, task_id=task)
    finally:
        bars.remove_task(task)


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Show `label`, with a bar of unknown length, while the block runs."""
    with closing(tracked(repeat(None), label)) as steps:
        next(steps)
        yield


def _in_order(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    # Tasks run their own maps serially, and only a few results wait in memory at a time.
    pool = ThreadPoolExecutor(threads, initializer=_threads.set, initargs=(1,))
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_stream(
    function: Callable[[T], R], items: Iterable[T], label: str | None = None
) -> Iterator[R]:
    """Yield `function(item)` for each item, in order, computed on threads."""
    tasks = list(items)
    threads = min(thread_count(), len(tasks))
    results = _in_order(function, tasks, threads) if threads > 1 else map(function, tasks)
    return tracked(results, label, len(tasks))


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], label: str | None = None
) -> list[R]:
    """Return `function(item)` for each item, in order, computed on threads."""
    return list(parallel_stream(function, items, label))


def parallel_columns(function: Callable[[T], R], columns: Sequence[T], rows: int) -> list[R]:
    """Do as `parallel_map` does, with enough short columns to a task to pay for its thread."""
    runs = [columns[a:b] for a, b in spans(len(columns), -(-_TASK_CELLS // max(rows, 1)))]
    return list(chain.from_iterable(parallel_map(lambda run: list(map(function, run)), runs)))


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into (start, stop) pairs of at most `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]
