"""An ordered map on threads. NumPy, Numba and Polars all release the interpreter lock."""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from lineal.execution.resources import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADED_FROM_TERMS = 1000  # where one factorisation takes tens of milliseconds
_FEW_TERMS, _FEW_CELLS = 32, 100_000  # below both, BLAS starts no thread of its own accord
_AS_IT_IS = nullcontext()


class _SingleThreadedBlas:
    """A context that holds BLAS to one thread.

    The limit is process-wide, so the first map to start sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: set[object] = set()
        self._limit: Any = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._start_afresh,
            )

    def _start_afresh(self) -> None:
        """Lifts the limit in a forked child, where the threads that would have are gone."""
        self._lock.release()
        if self._users:
            self._users.clear()
            self._limit.restore_original_limits()

    @functools.cached_property
    def _controller(self) -> Any:
        import threadpoolctl

        return threadpoolctl.ThreadpoolController()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users.add(user := object())
        try:
            yield
        finally:
            with self._lock:
                if self._users == {user}:
                    self._limit.restore_original_limits()
                self._users.discard(user)


single_threaded_blas = _SingleThreadedBlas()


def blas_for(cells: int, terms: int) -> AbstractContextManager[None]:
    """Holds BLAS to one thread, unless a job has so many terms that its calls are long.

    BLAS threads spin while they wait for each other. In short calls they gain little, take cores
    from the next pass, and stall whenever another process has one of the cores.
    """
    tiny = terms < _FEW_TERMS and cells < _FEW_CELLS
    return _AS_IT_IS if tiny or terms >= _THREADED_FROM_TERMS else single_threaded_blas()


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Makes the next item on another thread while the caller uses this one. None ends it."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


_idle_pools: dict[int, list[Any]] = {}  # by size: starting threads takes as long as a small pass
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_pools.clear)  # a fork leaves their threads behind


@contextmanager
def _idle_pool(threads: int) -> Iterator[Any]:
    """Lends a pool to one map, so that maps within maps cannot wait for each other."""
    from concurrent.futures import ThreadPoolExecutor

    idle = _idle_pools.setdefault(threads, [])
    try:
        pool = idle.pop()
    except IndexError:
        pool = ThreadPoolExecutor(threads, "lineal")
    yield pool
    idle.append(pool)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Maps on threads, in order, with only a few items in flight, so that memory stays bounded."""
    items = iter(items)
    head = list(itertools.islice(items, 2))
    if len(head) < 2:
        yield from map(function, head)
        return
    from concurrent.futures import Future, wait

    threads = thread_count()
    items = itertools.chain((head.pop(0) for _ in range(2)), items)
    pending: deque[Future[Result]] = deque()
    with single_threaded_blas(), _idle_pool(threads) as pool:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


def map_if(
    threaded: bool, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Maps on threads if the work repays them, and otherwise on this one."""
    return ordered_map(function, items) if threaded else map(function, items)
