"""The processors and the memory that this process may use, within a container's limits."""

import functools
import os
from contextlib import suppress

from lineal.errors import LinealError, quoted

_DEFAULT_MOST_THREADS = 16  # each holds a block, and more gain little
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def thread_count() -> int:
    """Returns the number that LINEAL_THREADS sets, or else one for each usable core."""
    setting = os.environ.get("LINEAL_THREADS")
    if not setting:
        return min(_usable_cores(), _DEFAULT_MOST_THREADS)
    if not setting.isdecimal() or int(setting) < 1:
        raise LinealError(f"LINEAL_THREADS is {quoted(setting)}; set it to a whole number from 1.")
    return int(setting)


@functools.cache
def _usable_cores() -> int:
    # A second thread does no harm under any quota, and asking takes 25 ms.
    if (cores := os.cpu_count() or 1) <= 2:
        return cores
    import loky

    return int(loky.cpu_count())


@functools.cache
def memory_bytes() -> int:
    """Returns the machine's memory, or its container's limit if that is less."""
    from pathlib import Path

    try:
        sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    except (AttributeError, ValueError):  # Windows
        sizes = [16 << 30]
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # "max" stands for no limit
            sizes.append(int(Path(path).read_text()))
    return min(sizes)
