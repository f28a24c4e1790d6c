"""Rows that are read once and then revisited with new weights and targets."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from lineal.blocks import Block, Columns, Combine, Result, Rows
from lineal.execution.threads import ordered_map
from lineal.numerics.arrays import Floats

_MOST_HELD_BYTES = 64 << 20


class HeldRows:
    """Targets and weights stay in memory. A large file's other numbers go to temporary files."""

    def __init__(self, rows: Rows, cleanup: ExitStack) -> None:
        self.cells_in_memory, self.intercept = rows.cells_in_memory, rows.intercept
        self.rounding, self._columns = rows.rounding, rows.columns()
        self._parts: list[tuple[Callable[[], Block], slice]] = []
        targets, weights, size, count, folder = [], [], 0, 0, ""
        for block in rows.map(lambda block: block):
            targets.append(block.target)
            weights.append(np.ones(len(block)) if block.weights is None else block.weights)
            size += 8 * (block.numbers.size + block.slopes.size + len(block.codes) * len(block))
            load = _in_memory(block)
            if size > _MOST_HELD_BYTES and not rows.cells_in_memory:
                folder = folder or cleanup.enter_context(
                    tempfile.TemporaryDirectory(prefix="lineal-")
                )
                load = _spooled(block, Path(folder, f"{count}.npz"))
            self._parts.append((load, slice(count, count := count + len(block))))
        self.target, self.weights = np.concatenate(targets), np.concatenate(weights)

    def columns(self) -> Columns:
        return self._columns

    def _block(self, part: tuple[Callable[[], Block], slice]) -> Block:
        return replace(part[0](), target=self.target[part[1]], weights=self.weights[part[1]])

    def first(self) -> Block:
        block = self._block(self._parts[0])
        return block.take(slice(None, None, len(block) // 4096 + 1)).densified()

    def map(
        self,
        function: Callable[[Block], Result],
        trust: bool = False,
        combine: Combine[Result] = None,
    ) -> Iterator[Result]:
        return ordered_map(lambda part: function(self._block(part)), self._parts)


def _in_memory(block: Block) -> Callable[[], Block]:
    held = replace(block, where=None)  # which would keep a file's text too
    return lambda: held


def _spooled(block: Block, path: Path) -> Callable[[], Block]:
    np.savez(path, block.numbers, block.slopes, *block.codes)
    groups, sizes = block.groups, block.sizes

    def load() -> Block:
        with np.load(path, allow_pickle=False) as saved:
            numbers, slopes, *codes = saved.values()
        nothing: Floats = np.empty(0)
        return Block(numbers, nothing, None, groups, tuple(codes), sizes, slopes)

    return load
