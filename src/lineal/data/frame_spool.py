"""Polars frames kept in a temporary file."""

from contextlib import ExitStack

import numpy as np
import polars as pl

from lineal.data.formats.packing import keeping
from lineal.execution.spool import Spool


class FrameSpool:
    """Numbered frames from the source with this `name`. The file goes with `cleanup`."""

    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self._name, self._spool = name, Spool(cleanup)

    def __len__(self) -> int:
        return len(self._spool)

    def add(self, frame: pl.DataFrame) -> int:
        """Writes a frame, and returns its number."""
        with keeping(self._name):
            return self._spool.add([np.frombuffer(frame.write_ipc(None).getbuffer(), np.uint8)])

    def read(self, number: int) -> pl.DataFrame:
        return pl.read_ipc(self._spool.read(number)[0].tobytes())
