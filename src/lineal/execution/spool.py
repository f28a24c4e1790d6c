"""Arrays kept in a temporary file, for rows that are revisited and do not fit in memory."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

from lineal.linalg.arrays import Array


class Spool:
    """Numbered pieces of a few arrays each. One thread adds them, and any may read them.

    The file is made when the first piece comes, and goes with `cleanup`.
    """

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._pieces: list[tuple[int, int]] = []  # the offset and the number of arrays of each

    def __len__(self) -> int:
        return len(self._pieces)

    @cached_property
    def _path(self) -> Path:
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lineal-"))
        return Path(folder, "spool")

    def add(self, arrays: Iterable[Array]) -> int:
        """Writes a piece, and returns its number."""
        with self._path.open("ab") as file:
            self._pieces.append((file.tell(), len(parts := list(arrays))))
            for part in parts:
                np.save(file, part, allow_pickle=False)
        return len(self._pieces) - 1

    def read(self, piece: int) -> list[Array]:
        offset, count = self._pieces[piece]
        with self._path.open("rb") as file:
            file.seek(offset)
            return [np.load(file, allow_pickle=False) for _ in range(count)]
