"""A tile holds a few hundred rows, transposed: tile[column, row]."""

from lineal.linalg.arrays import Array, Floats
from lineal.linalg.backends.numba.simd import (
    LANES,
    inner,
    load,
    load_down,
    load_transposed,
    maximum,
    minimum,
    splat,
    store,
    two_sum,
)

PADDING = 8


@inner
def fill(source: Array, start: int, rows: int, shift: Floats, tile: Floats, first: int) -> None:
    """tile[first + j, r] = source[start + r, j] - shift[first + j], read in memory order."""
    width, whole = source.shape[1], rows - rows % (2 * LANES)
    if width >= LANES and source.strides[1] == source.itemsize:
        for r in range(0, whole, LANES):
            for column in range(0, width, LANES):
                j = min(column, width - LANES)  # the last square overlaps the one before
                square = load_transposed(source, start + r, j)
                for k in range(LANES):
                    store(tile, first + j + k, r, square[k] - splat(shift[first + j + k]))
    elif width > 4 and abs(source.strides[1]) < abs(source.strides[0]):
        for r in range(0, whole, 2 * LANES):
            for j in range(width):
                by = splat(shift[first + j])
                store(tile, first + j, r, load_down(source, start + r, j) - by)
                store(tile, first + j, r + LANES, load_down(source, start + r + LANES, j) - by)
    else:
        adjacent = source.strides[0] == source.itemsize == 8 and isinstance(source[0, 0], float)
        for j in range(width):
            by = splat(shift[first + j])
            if adjacent:
                for r in range(0, whole, LANES):
                    store(tile, first + j, r, load(source, start + r, j) - by)
            else:
                for r in range(0, whole, LANES):
                    store(tile, first + j, r, load_down(source, start + r, j) - by)
    for r in range(whole, rows):
        for j in range(width):
            tile[first + j, r] = source[start + r, j] - shift[first + j]


@inner
def clear(tile: Floats, rows: int) -> None:
    """Zero the end of a short last tile, which then adds nothing."""
    for j in range(len(tile)):
        for r in range(rows, tile.shape[1]):
            tile[j, r] = 0.0


@inner
def mirror(high: Floats, low: Floats) -> None:
    for i in range(len(high)):
        for j in range(i + 1):
            high[i, j], low[i, j] = high[j, i], low[j, i] = two_sum(high[i, j], low[i, j])


@inner
def widen(reach: Floats, tile: Floats, rows: int) -> None:
    """reach[j] holds a vector of column j's least shifted values, then one of its greatest."""
    whole = rows - rows % (2 * LANES)
    for j in range(len(reach)):
        a = b = load(reach, j, 0)
        c = d = load(reach, j, LANES)
        for r in range(0, whole, 2 * LANES):
            x, y = load(tile, j + 1, r), load(tile, j + 1, r + LANES)
            a, b, c, d = minimum(a, x), minimum(b, y), maximum(c, x), maximum(d, y)
        for r in range(whole, rows):
            a, c = minimum(a, splat(tile[j + 1, r])), maximum(c, splat(tile[j + 1, r]))
        store(reach, j, 0, minimum(a, b))
        store(reach, j, LANES, maximum(c, d))
