"""Cross-products of tensors, on their own device. The host waits once, for the block's sums."""

import math
from typing import Any

import numpy as np

from lineal.linalg.block import Block
from lineal.linalg.double_double import Double, row_products, two_sum
from lineal.linalg.origin import Origin
from lineal.linalg.tensors import PIECE_CELLS, beside, library, on_host, pieces

# A GPU may add a product's terms one after another, where a CPU's BLAS adds them in runs. The
# error estimate counts on such runs, so they are made here.
_RUN_ROWS = 256
_TILE_RUNS = 16  # float64 sums cover no more runs than this
_EXTENDED_TILE_ROWS = 4096
_EXTENDED_COPIES = 8  # the extended pass holds this much more for each cell


def products(block: Block, origin: Origin) -> tuple[Double, float]:
    """The products of the tile's columns, and the sum of the weights' logarithms."""
    target: Any = block.target
    weights: Any = block.weights
    width = len(origin.shift) + 1
    shift, guess, scale = (None if part is None else beside(target, part) for part in origin)
    if scale is None:
        runs = PIECE_CELLS // (width * (_RUN_ROWS + width))
        step = _RUN_ROWS * max(1, runs - runs % _TILE_RUNS if runs > _TILE_RUNS else runs)
    else:
        tiles = PIECE_CELLS // (_EXTENDED_COPIES * width * (_EXTENDED_TILE_ROWS + width))
        step = _EXTENDED_TILE_ROWS * max(1, tiles)
    stack = None
    for rows in pieces(len(block), 1, step):
        piece = block.take(rows)
        sums = _plain(piece, shift, guess) if scale is None else _extended(piece, shift, scale)
        if stack is None:
            stack = sums
        else:  # the last piece may have fewer tiles
            stack[: len(sums.high)] = stack[: len(sums.high)] + sums
    assert stack
    total = stack.folded()
    log_weights = target.new_zeros(()) if weights is None else weights.log().sum()
    found = on_host(library(target).cat([total.high.ravel(), total.low.ravel(), log_weights[None]]))
    return Double(*np.reshape(found[:-1], (2, width, width))), float(found[-1])


def _padded(piece: Block, multiple: int, offsets: Any) -> Any:
    """[1, X, y] + offsets, then rows of zeros up to a multiple, since those add nothing."""
    target: Any = piece.target
    count = len(piece)
    tile = target.new_empty((math.ceil(count / multiple) * multiple, piece.numbers.shape[1] + 2))
    tile[:count, 0].fill_(1.0)
    library(target).add(piece.numbers, offsets[:-1], out=tile[:count, 1:-1])
    library(target).add(target, offsets[-1], out=tile[:count, -1])
    tile[count:].zero_()
    return tile


def _plain(piece: Block, shift: Any, guess: Any) -> Double:
    weights: Any = piece.weights
    runs = min(_TILE_RUNS, math.ceil(len(piece) / _RUN_ROWS))
    tile = _padded(piece, runs * _RUN_ROWS, -shift)
    used = tile[: len(piece)]
    if guess is not None:
        used[:, -1].sub_(used[:, 1:-1] @ guess)
    if weights is not None:
        used.mul_(weights.sqrt()[:, None])
    stack = tile.view(-1, runs, _RUN_ROWS, tile.shape[1])
    return Double((stack.mT @ stack).sum(dim=1))


def _extended(piece: Block, shift: Any, scale: Any) -> Double:
    length = min(len(piece), _EXTENDED_TILE_ROWS)
    high = _padded(piece, length, shift.new_zeros(len(shift))).mul_(scale)
    tile, used = Double(high), slice(len(piece))
    offsets = library(shift).cat([shift.new_zeros(1), -shift]) * scale
    tile[used] = Double(*two_sum(high[used], offsets))
    if piece.weights is not None:
        tile[used] = tile[used] * Double(piece.weights[:, None]).sqrt()
    stack = tile.map(lambda part: part.reshape(-1, length, len(scale)).mT)
    return row_products(stack, stack)
