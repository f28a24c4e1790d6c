"""Repeats a step of PyTorch work. A GPU takes less time for a step than Python does to ask."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from lineal.errors import import_extra

torch = import_extra("torch", "torch")

_FEWEST_REPLAYS = 16  # recording costs about as much as a few steps


class _Recorder:
    """Records and replays CUDA graphs. A GPU has one, since each new stream keeps megabytes."""

    def __init__(self, device: Any) -> None:
        self._stream, self._lock = torch.cuda.Stream(device), threading.Lock()
        self._graph: Any = None

    def repeat(self, step: Callable[[], None], count: int) -> None:
        caller = torch.cuda.current_stream(self._stream.device)
        with self._lock, torch.cuda.stream(self._stream):
            self._stream.wait_stream(caller)
            step()  # libraries set themselves up in the first, which cannot be recorded
            graph = torch.cuda.CUDAGraph()
            pool = self._graph.pool() if self._graph else None
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
            self._graph = graph
            for _ in range(count - 1):
                graph.replay()
            caller.wait_stream(self._stream)


_recorder = functools.cache(_Recorder)


def replay(step: Callable[[], None], count: int, device: Any) -> int:
    """Takes all the steps where recording repays, or else none. Returns how many it took.

    `step` must keep all that changes in tensors, and update them in place.
    """
    if device.type != "cuda" or count < _FEWEST_REPLAYS:
        return 0
    _recorder(device).repeat(step, count)
    return count
