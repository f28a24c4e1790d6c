"""Cross-products in NumPy alone, for jobs that would be over before Numba had loaded."""

import functools
import math
import operator
import threading
from collections.abc import Sequence

import numpy as np

from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block
from lineal.linalg.double_double import Double, row_products, sums_by_cell, two_sum
from lineal.linalg.origin import Origin
from lineal.linalg.pairings import Pairing

TILE_ROWS = 4096  # float64 sums run over no more rows than this
_TILE_CELLS = 1 << 17
_BY_ROW_FROM_WIDTH = 40
_MOST_PAIRWISE_WIDTH = 6  # BLAS takes longer to pack so few columns than to multiply them


class _Scratch(threading.local):
    """A buffer for each thread.

    Dask's workers map fresh pages for each large array, which costs more than filling it.
    """

    held = np.empty(0)

    def take(self, cells: int) -> Floats:
        if cells > 4 * _TILE_CELLS:
            return np.empty(cells)
        if len(self.held) < cells:
            self.held = np.empty(cells)
        return self.held[:cells]


_SCRATCH = _Scratch()


@np.errstate(all="ignore")  # the caller looks at the sums instead
def products(
    block: Block, origin: Origin, pairings: Sequence[Pairing]
) -> tuple[Double, list[Double]]:
    """Returns the products of the dense columns, and a table for each pairing."""
    width = len(origin.shift) + 1
    if len(block) <= TILE_ROWS and not pairings and not origin.extended:  # where calls count
        return Double(_plain_products(_tile(block, origin))), []
    # Sums by cell have a cost for each cell, which longer pieces spread.
    step = TILE_ROWS * (4 if pairings else max(1, _TILE_CELLS // (TILE_ROWS * width)))
    dense, tables = [], list[Double]()
    for start in range(0, len(block), step):
        piece = block.take(slice(start, start + step))
        tile: Floats | Double
        cuts = [np.s_[:width, at : at + TILE_ROWS] for at in range(0, len(piece), TILE_ROWS)]
        if origin.scale is None:
            tile = _tile(piece, origin)
            dense += [Double(_plain_products(tile[cut])) for cut in cuts]
        else:
            tile = _extended_tile(piece, origin.shift, origin.scale)
            dense += [row_products(part := tile[cut], part) for cut in cuts]
        if len(dense) * width**2 > _TILE_CELLS:
            dense = [_total(dense)]
        found = [_table(piece, tile, pairing) for pairing in pairings]
        tables = list(map(operator.add, tables, found)) if tables else found
    return _total(dense), tables


def _plain_products(tile: Floats) -> Floats:
    if len(tile) <= _MOST_PAIRWISE_WIDTH and tile.shape[1] > 512:
        return np.asarray(np.vecdot(tile[:, None], tile))
    return tile @ tile.T


def _total(sums: list[Double]) -> Double:
    if len(sums) < 4:
        return functools.reduce(operator.add, sums)
    return Double(np.array([s.high for s in sums]), np.array([s.low for s in sums])).folded()


def _shifted(block: Block, shift: Floats) -> Floats:
    dense = len(shift)
    # Transposing long rows would miss the cache, and NumPy is slow along short ones.
    by_row = dense > _BY_ROW_FROM_WIDTH and block.numbers.strides[0] > block.numbers.strides[1]
    shape = 1 + dense + block.slopes.shape[1], len(block)
    tile = _SCRATCH.take(math.prod(shape)).reshape(shape, order="F" if by_row else "C")
    tile[0] = 1.0
    np.subtract(block.numbers.T, shift[:-1, None], out=tile[1:dense])
    np.subtract(block.target, shift[-1], out=tile[dense])
    if block.slopes.size:
        tile[dense + 1 :] = block.slopes.T
    return tile


def _tile(block: Block, origin: Origin) -> Floats:
    tile = _shifted(block, origin.shift)
    if origin.guess is not None:
        tile[len(origin.shift)] -= origin.guess @ tile[1 : len(origin.shift)]
    if block.weights is not None:
        tile *= np.sqrt(block.weights)
    return tile


def _extended_tile(block: Block, shift: Floats, scale: Floats) -> Double:
    offsets = np.zeros(len(scale))
    offsets[1 : len(shift) + 1] = -shift
    raw = _shifted(block, np.zeros(len(shift))) * scale[:, None]
    tile = Double(*two_sum(raw, (offsets * scale)[:, None]))
    return tile if block.weights is None else tile * Double(block.weights).sqrt()


def _table(block: Block, tile: Floats | Double, pairing: Pairing) -> Double:
    shape = pairing.shape(block.sizes)
    size = math.prod(shape[2:])
    cells = block.cells(pairing.factors, block.sizes).astype(np.intp)
    table = Double(np.empty((*shape[:2], size)))
    for i, left in enumerate(pairing.left):
        plain = left == 0 and block.weights is None  # the indicator is a constant
        for j, right in enumerate(pairing.right):
            if not isinstance(tile, Double):
                values = tile[right] if plain else tile[left] * tile[right]
                table[i, j] = sums_by_cell(cells, size, values)
            else:
                exact = tile[left] * tile[right]
                table[i, j] = sums_by_cell(cells, size, exact.high, exact.low)
    return table.map(lambda part: part.reshape(shape))
