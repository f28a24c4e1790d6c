"""A lock for objects that threads share and that Dask also sends to its workers."""

import threading


class Lock:
    """Re-entrant. A copy is a new lock, since no thread of its process holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["Lock"], tuple[()]]:
        return Lock, ()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
