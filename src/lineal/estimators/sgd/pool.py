"""The training rows, in memory or spooled to disk, and their order in each epoch."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np

from lineal.estimators.sgd.packing import Packed, joined
from lineal.execution.spool import Spool
from lineal.execution.threads import Item, one_ahead
from lineal.linalg.arrays import Ints
from lineal.linalg.tensors import is_tensor

BUFFER_BYTES = 48 << 20
_PIECES_IN_BUFFER = 96
_OVERLAP_FROM_ROWS = 100_000

Buffers = Iterator[tuple[Packed, Ints]]


class Pool:
    """Holds the rows. Those of a file that outgrows the buffer go to disk in small pieces."""

    def __init__(self, in_memory: bool, cleanup: ExitStack) -> None:
        self.rows = 0
        self._in_memory, self._cleanup = in_memory, cleanup
        self._held: list[Packed] = []
        self._spool = Spool(cleanup)

    def add(self, packed: Packed) -> None:
        self.rows += packed.rows
        self._held.append(packed)
        if not self._in_memory and (self._spool or sum(p.size for p in self._held) > BUFFER_BYTES):
            while self._held:
                self._write(self._held.pop(0))

    def _write(self, packed: Packed) -> None:
        count = min(packed.rows, packed.size * _PIECES_IN_BUFFER // BUFFER_BYTES + 1)
        for rows in np.array_split(np.arange(packed.rows), count):
            self._spool.add(packed.take(rows))

    def _read(self, piece: int) -> Packed:
        return Packed(*self._spool.read(piece))

    def pieces(self) -> Iterator[Packed]:
        if self._spool:
            return map(self._read, range(len(self._spool)))
        self._held = [joined(self._held)]
        return iter(self._held)

    def epochs(self, rng: np.random.Generator, batch: int, count: int) -> Iterator[Buffers]:
        """Gives each epoch's buffers and their rows' order. Only the last batch is short."""
        if self._spool:
            return (self._buffers(rng, batch) for _ in range(count))
        (whole,) = self.pieces()
        orders = map(rng.permutation, itertools.repeat(self.rows, count))
        return (iter([(whole, order)]) for order in orders)

    @property
    def large(self) -> bool:
        """Whether the rows are in one piece, and many enough for a second thread."""
        return not self._spool and self.rows >= _OVERLAP_FROM_ROWS

    @property
    def overlaps(self) -> bool:
        """Whether work is also safe on one. A device's stream is not."""
        return self.large and not is_tensor(self._held[0].numbers)

    def ahead(self, items: Iterator[Item]) -> Iterator[Item]:
        return self._cleanup.enter_context(closing(one_ahead(items))) if self.overlaps else items

    def _buffers(self, rng: np.random.Generator, batch: int) -> Buffers:
        count = -(-len(self._spool) // _PIECES_IN_BUFFER)
        left_over: list[Packed] = []
        for number, chosen in enumerate(
            np.array_split(rng.permutation(len(self._spool)), count), 1
        ):
            buffer = joined([*left_over, *map(self._read, chosen)])
            order = rng.permutation(buffer.rows)
            used = buffer.rows - (buffer.rows % batch if number < count else 0)
            left_over = [buffer.take(order[used:])]
            yield buffer, order[:used]
