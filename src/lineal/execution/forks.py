"""Whether this process was forked from one that had started Polars' threads.

Those threads do not survive a fork, Polars starts no others, and a call that needs them waits for
ever. Arrow and OpenBLAS restart theirs.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from lineal.errors import LinealError

_THREADS = Path("/proc/self/task")
_WORKER = re.compile(r"polars-[0-9]|async-executor")


def _thread_names() -> dict[str, str]:
    names = {}
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # it has just ended
            names[thread.name] = (thread / "comm").read_text(errors="replace")
    return names


def _pool_is_running() -> bool:
    """Whether Polars has started its threads.

    Only Linux shows threads' names, so elsewhere it is enough that Polars is loaded.
    """
    if "polars" not in sys.modules:
        return False
    return not _THREADS.is_dir() or any(map(_WORKER.match, _thread_names().values()))


def _lost_before_import() -> bool:
    """Whether Polars' threads were lost in a fork before this module could watch for one."""
    if not hasattr(sys.modules.get("polars"), "thread_pool_size") or not _THREADS.is_dir():
        return False
    before = _thread_names()
    if any(name.startswith("polars-") for name in before.values()):  # its import starts one
        return False
    sys.modules["polars"].thread_pool_size()  # starts the pool, unless an ancestor did
    return _thread_names().keys() <= before.keys()


class _Watch:
    def __init__(self) -> None:
        self.lost, self._running = _lost_before_import(), False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before, after_in_child=self._in_child)

    def _before(self) -> None:
        self._running = _pool_is_running()

    def _in_child(self) -> None:
        self.lost |= self._running


_watch = _Watch()


def polars_is_lost() -> bool:
    return _watch.lost


def needs_polars(what: str, remedy: str) -> LinealError:
    return LinealError(
        f"{what} needs Polars' threads, which this process lost when it was forked. {remedy}, or "
        'start workers without forking, as multiprocessing.get_context("spawn") does.'
    )
