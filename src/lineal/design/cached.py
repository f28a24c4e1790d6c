"""A dataset that is read once, and then revisited with new weights and targets."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from lineal.data.batch import Result
from lineal.design.dataset import Dataset
from lineal.design.layout import Layout
from lineal.execution.spool import Spool
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Ints
from lineal.linalg.block import Block

_MOST_HELD_BYTES = 64 << 20


class CachedDataset(Dataset):
    """Holds a dataset's blocks. `target` and `weights` may be replaced between passes.

    A large file's other numbers go to a temporary file, which goes with `cleanup`.
    """

    def __init__(self, dataset: Dataset, cleanup: ExitStack) -> None:
        self.cells_in_memory, self.intercept = dataset.cells_in_memory, dataset.intercept
        self.rounding, self._spool = dataset.rounding, Spool(cleanup)
        self._parts: list[tuple[Block, int | None, slice]] = []
        targets, weights, counts, size, count = [], [], [], 0, 0
        for block in dataset.scan(lambda block: replace(block, where=None)):
            targets.append(block.target)
            weights.append(np.ones(len(block)) if block.weights is None else block.weights)
            if block.counts is not None:
                counts.append(block.counts)
                block.counts = None
            size += 8 * (block.numbers.size + block.slopes.size + len(block.codes) * len(block))
            rows, piece = slice(count, count := count + len(block)), None
            if size > _MOST_HELD_BYTES and not dataset.cells_in_memory:
                piece = self._spool.add([block.numbers, block.slopes, *block.codes])
                block = block.take(np.empty(0, np.intp))
            self._parts.append((block, piece, rows))
        self.target, self.weights = np.concatenate(targets), np.concatenate(weights)
        self.counts = np.concatenate(counts) if counts else None  # blocks come without them
        self._layout = dataset.layout

    @property
    def layout(self) -> Layout:
        return self._layout

    def _block(self, part: tuple[Block, int | None, slice]) -> Block:
        held, piece, rows = part
        block = replace(held, target=self.target[rows], weights=self.weights[rows])
        if piece is not None:
            block.numbers, block.slopes, *codes = self._spool.read(piece)
            block.codes = tuple(codes)
        return block

    def sample(self) -> Block:
        block = self._block(self._parts[0])
        return block.take(slice(None, None, len(block) // 4096 + 1)).densified()

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        return ordered_map(lambda part: function(self._block(part)), self._parts)

    def scan_with_spans(self, function: Callable[[Block, slice], Result]) -> Iterator[Result]:
        """As `scan`, but the function is also told which of all the rows its block holds."""
        return ordered_map(lambda part: function(self._block(part), part[2]), self._parts)

    def take(self, rows: Ints) -> Block:
        """Returns the numbers and targets of some rows, which must ascend, as one dense block."""
        blocks = list[Block]()
        for part in self._parts:
            first, last = rows.searchsorted([part[2].start, part[2].stop])
            if first < last or not (blocks or len(rows)):
                whole = replace(self._block(part), keys={}, index=None, offset=None)
                blocks.append(whole.take(rows[first:last] - part[2].start).densified())
        return replace(
            blocks[0],
            numbers=np.concatenate([block.numbers for block in blocks], dtype=np.float64),
            target=self.target[rows],
            weights=None,
            codes=tuple(map(np.concatenate, zip(*(block.codes for block in blocks), strict=True))),
            slopes=np.concatenate([block.slopes for block in blocks]),
        )
