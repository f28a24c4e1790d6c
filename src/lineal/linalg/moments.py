"""The summary of a block, and the sum of two summaries."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from lineal.linalg.arrays import is_sparse
from lineal.linalg.backends import numpy_sums
from lineal.linalg.backends.choice import suits_kernels, suits_product_kernel
from lineal.linalg.block import Block, Group, NotFinite
from lineal.linalg.double_double import Double
from lineal.linalg.origin import Origin
from lineal.linalg.pairings import pairings
from lineal.linalg.tensors import is_tensor

_SPARSE_SHARE = 0.2  # of a row: a fuller one is quicker in dense tiles


@dataclass(frozen=True, slots=True)
class Moments:
    """Cross-products of the tile's columns. Those of one origin and one set of levels add."""

    rows: int
    log_weights: float
    dense: Double
    tables: tuple[Double, ...] = ()  # one for each pairing
    groups: tuple[Group, ...] = ()

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.rows + other.rows,
            self.log_weights + other.log_weights,
            self.dense + other.dense,
            tuple(map(operator.add, self.tables, other.tables)),
            self.groups,
        )


def summarise(block: Block, origin: Origin, job_cells: int = 0) -> Moments:
    """The sums over one block of a job with so many cells in memory."""
    tables: list[Double] = []
    log_weights = 0.0
    if is_tensor(block.numbers):
        from lineal.linalg.backends import torch_sums

        dense, log_weights = torch_sums.products(block, origin)
    else:
        dense, tables = _products(block, origin, job_cells)
        if block.weights is not None:
            log_weights = float(np.log(block.weights).sum())
    if not math.isfinite(sum([*dense.high.diagonal().tolist(), *(t.high.sum() for t in tables)])):
        raise NotFinite
    return Moments(len(block), log_weights, dense, tuple(tables), block.groups)


def _products(block: Block, origin: Origin, job_cells: int) -> tuple[Double, list[Double]]:
    """Sums by Numba where the job repays the time that it takes to load, and else by NumPy."""
    width, matrix = len(origin.shift) + 1, cast(Any, block.numbers)
    cells = job_cells or len(block) * (width + 4 * len(block.codes))  # a file goes block by block
    wanted = pairings(block.groups, width) if block.groups else []
    if is_sparse(matrix):
        entries = matrix.nnz / len(block) + np.count_nonzero(origin.shift)
        if suits_kernels(cells) and entries < _SPARSE_SHARE * width:
            from lineal.linalg.backends.numba import passes

            return passes.sparse_products(block, origin), []
        tiles = block.tiles(width, least=numpy_sums.TILE_ROWS)
        sums = (_products(tile, origin, job_cells)[0] for tile in tiles)
        return functools.reduce(operator.add, sums), []
    if suits_product_kernel(cells, 0 if wanted or origin.extended else width):
        from lineal.linalg.backends.numba import passes

        return passes.products(block, origin, wanted)
    return numpy_sums.products(block, origin, wanted)
