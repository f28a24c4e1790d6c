"""Cross-products in NumPy alone, for jobs that would be over before Numba had loaded."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineal.blocks import Block
from lineal.moments.origin import Origin
from lineal.numerics.arrays import Floats
from lineal.numerics.double import Double, row_products, sums_by_cell, two_sum

if TYPE_CHECKING:
    from lineal.moments.summary import Pairing

TILE_ROWS = 4096  # float64 sums run over no more rows than this
_TILE_CELLS = 1 << 17
_BY_ROW_FROM_WIDTH = 40


@np.errstate(all="ignore")  # the caller looks at the sums instead
def products(
    block: Block, origin: Origin, pairings: Sequence["Pairing"]
) -> tuple[Double, list[Double]]:
    width = len(origin.shift) + 1
    if len(block) <= TILE_ROWS and not pairings and not origin.extended:  # where calls count
        tile = _tile(block, origin)
        return Double(tile.dot(tile.T)), []
    # Sums by cell have a cost for each cell, which longer pieces spread.
    step = TILE_ROWS * (4 if pairings else max(1, _TILE_CELLS // (TILE_ROWS * width)))
    if len(block) <= step:
        return _piece_products(block, origin, pairings)
    dense, tables = _piece_products(block.take(slice(step)), origin, pairings)
    for start in range(step, len(block), step):
        more, others = _piece_products(block.take(slice(start, start + step)), origin, pairings)
        dense, tables = dense + more, list(map(operator.add, tables, others))
    return dense, tables


def _piece_products(
    block: Block, origin: Origin, pairings: Sequence["Pairing"]
) -> tuple[Double, list[Double]]:
    width = len(origin.shift) + 1
    tile: Floats | Double
    if origin.scale is None:
        tile = _tile(block, origin)
        parts = [tile[:width, at : at + TILE_ROWS] for at in range(0, len(block), TILE_ROWS)]
        sums = [Double(part @ part.T) for part in parts]
    else:
        tile = _extended_tile(block, origin.shift, origin.scale)
        cuts = (tile[:width, at : at + TILE_ROWS] for at in range(0, len(block), TILE_ROWS))
        sums = [row_products(cut, cut) for cut in cuts]
    return functools.reduce(operator.add, sums), [_table(block, tile, p) for p in pairings]


def _shifted(block: Block, shift: Floats) -> Floats:
    dense = len(shift)
    # Transposing long rows would miss the cache, and NumPy is slow along short ones.
    by_row = dense > _BY_ROW_FROM_WIDTH and block.numbers.strides[0] > block.numbers.strides[1]
    tile = np.empty((1 + dense + block.slopes.shape[1], len(block)), order="F" if by_row else "C")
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


def _table(block: Block, tile: Floats | Double, pairing: "Pairing") -> Double:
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
