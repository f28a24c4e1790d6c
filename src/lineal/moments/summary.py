"""The summary of a block, and the sum of two summaries."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from lineal.blocks import ONES, Block, Group, NotFinite
from lineal.moments import portable
from lineal.moments.origin import Origin
from lineal.numerics.arrays import is_sparse
from lineal.numerics.double import Double
from lineal.numerics.tensors import is_tensor

COMPILED_FROM_CELLS = 1_000_000
_PLAIN_PATIENCE = 8  # NumPy is that much nearer to Numba on plain sums of dense columns
BLAS_FROM_WIDTH = 250
_SPARSE_SHARE = 0.2  # of a row: a fuller one is quicker in dense tiles


class Pairing(NamedTuple):
    """A table of products: some tile columns by others, summed within each cell of `factors`."""

    groups: tuple[int, int | None]  # None stands for the dense columns
    factors: tuple[int, ...]
    left: list[int]
    right: list[int]

    def shape(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return (len(self.left), len(self.right), *(sizes[factor] for factor in self.factors))


def pairings(groups: Sequence[Group], dense_width: int) -> list[Pairing]:
    """Each group with the dense columns, with itself, and with each later group."""
    values = [[0 if v == ONES else dense_width + v for v in group.values] for group in groups]
    found = []
    for first, group in enumerate(groups):
        found.append(Pairing((first, None), group.factors, values[first], [*range(dense_width)]))
        for second in range(first, len(groups)):
            factors = tuple(sorted({*group.factors, *groups[second].factors}))
            found.append(Pairing((first, second), factors, values[first], values[second]))
    return found


@dataclass(frozen=True, slots=True)
class Moments:
    """Cross-products of the tile's columns. Summaries from one origin add."""

    rows: int
    log_weights: float
    dense: Double
    tables: tuple[Double, ...] = ()  # one for each pairing

    def __add__(self, other: "Moments") -> "Moments":
        tables = []
        for ours, theirs in zip(self.tables, other.tables, strict=True):
            shape = np.maximum(ours.high.shape, theirs.high.shape).tolist()
            tables.append(widened(ours, shape) + widened(theirs, shape))
        return Moments(
            self.rows + other.rows,
            self.log_weights + other.log_weights,
            self.dense + other.dense,
            tuple(tables),
        )


def widened(table: Double, shape: Sequence[int]) -> Double:
    """A table with empty cells for the levels that were found after it was made."""
    if table.high.shape == tuple(shape):
        return table
    wide = Double(np.zeros(shape))
    wide[tuple(map(slice, table.high.shape))] = table
    return wide


def summarise(block: Block, origin: Origin, job_cells: int = 0) -> Moments:
    """The sums over one block of a job with so many cells in memory."""
    tables: list[Double] = []
    log_weights = 0.0
    if is_tensor(block.numbers):
        from lineal.moments import on_device

        dense, log_weights = on_device.products(block, origin)
    else:
        dense, tables = _products(block, origin, job_cells)
        if block.weights is not None:
            log_weights = float(np.log(block.weights).sum())
    if not math.isfinite(sum([*dense.high.diagonal().tolist(), *(t.high.sum() for t in tables)])):
        raise NotFinite
    return Moments(len(block), log_weights, dense, tuple(tables))


def _products(block: Block, origin: Origin, job_cells: int) -> tuple[Double, list[Double]]:
    """By Numba where the job repays the time that it takes to load, and by NumPy otherwise."""
    width, matrix = len(origin.shift) + 1, cast(Any, block.numbers)
    wanted = pairings(block.groups, width) if block.groups else []
    if is_sparse(matrix):
        entries = matrix.nnz / len(block) + np.count_nonzero(origin.shift)
        if job_cells >= COMPILED_FROM_CELLS and entries < _SPARSE_SHARE * width:
            from lineal.moments import compiled

            return compiled.sparse_products(block, origin), []
        tiles = block.tiles(width, least=portable.TILE_ROWS)
        sums = (_products(tile, origin, job_cells)[0] for tile in tiles)
        return functools.reduce(operator.add, sums), []
    if wanted or origin.extended:
        repays = job_cells >= COMPILED_FROM_CELLS
    else:
        repays = job_cells >= _PLAIN_PATIENCE * COMPILED_FROM_CELLS and width < BLAS_FROM_WIDTH
    if repays:
        from lineal.moments import compiled

        return compiled.products(block, origin, wanted)
    return portable.products(block, origin, wanted)
