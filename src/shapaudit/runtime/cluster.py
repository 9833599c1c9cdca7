"""Running tasks on the Dask cluster that the user has connected to. Dask is optional."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from shapaudit.runtime.threads import parallel_stream, running, tracked

R = TypeVar("R")


def active_client() -> Any:
    """Return the current Dask client, or None if there is none or this is one of its workers."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None


def cluster_stream(
    function: Callable[[Any], R], items: Sequence[Any], label: str | None = None
) -> Iterator[R]:
    """Yield `function(item)` in order, computed on the cluster or, without one, on threads.

    Items may be Dask's delayed objects. A task that is lost with its worker is run again.
    """
    client = active_client()
    if client is None:
        return parallel_stream(lambda item: function(_computed(item)), items, label)
    return tracked(_on_workers(client, function, items), label, len(items))


def _is_delayed(item: Any) -> bool:
    return hasattr(item, "__dask_graph__")


def _computed(item: Any) -> Any:
    return item.compute(scheduler="synchronous") if _is_delayed(item) else item


def _on_workers(client: Any, function: Callable[[Any], R], items: Sequence[Any]) -> Iterator[R]:
    import cloudpickle

    # Sent as a task's result, which Dask can make again. Scattered data dies with its worker.
    shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)
    most_waiting = 2 * max(sum(client.nthreads().values()), 1)
    waiting: deque[Any] = deque()
    try:
        for item in items:
            argument = client.compute(item) if _is_delayed(item) else item
            waiting.append(client.submit(_on_one_thread, shared, argument, pure=False))
            if len(waiting) > most_waiting:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        waiting.clear()  # Dask drops the tasks whose results nobody holds.


def _on_one_thread(function: Callable[[Any], R], item: Any) -> R:
    with running(n_jobs=1):
        return function(item)
