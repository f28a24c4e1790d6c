"""The hot loops. A tile holds a few hundred rows, transposed: tile[column, row]."""

import math
from typing import Any

import numpy as np

from lineal.numerics.arrays import Array, Floats, Ints
from lineal.numerics.simd import (
    LANES,
    fma,
    inlined,
    inner,
    kernel,
    lane_sum,
    load,
    load_down,
    prefetch,
    splat,
    store,
    two_sum,
)

PADDING = 8
_STRIP = 48  # columns that stay in the second-level cache while the others pass by


@inner
def _fill(source: Array, start: int, rows: int, shift: Floats, tile: Floats, first: int) -> None:
    """tile[first + j, r] = source[start + r, j] - shift[first + j], read in memory order."""
    width, whole = source.shape[1], rows - rows % (2 * LANES)
    if width > 4 and abs(source.strides[1]) < abs(source.strides[0]):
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
def _subtract_guess(tile: Floats, rows: int, guess: Floats) -> None:
    y = len(guess) + 1
    for r in range(0, rows, 4 * LANES):
        s, t, u = r + LANES, r + 2 * LANES, r + 3 * LANES
        a, b, c, d = load(tile, y, r), load(tile, y, s), load(tile, y, t), load(tile, y, u)
        for j in range(1, y):
            by = splat(-guess[j - 1])
            a, b = fma(by, load(tile, j, r), a), fma(by, load(tile, j, s), b)
            c, d = fma(by, load(tile, j, t), c), fma(by, load(tile, j, u), d)
        store(tile, y, r, a)
        store(tile, y, s, b)
        store(tile, y, t, c)
        store(tile, y, u, d)


@inner
def _add(high: Floats, low: Floats, i: int, j: int, value: float) -> None:
    high[i, j], error = two_sum(high[i, j], value)
    low[i, j] += error


@inner
def _add_column(high: Floats, low: Floats, i: int, j: int, a: Any, b: Any, c: Any, d: Any) -> None:
    _add(high, low, j, i, lane_sum(a))
    _add(high, low, j, i + 1, lane_sum(b))
    _add(high, low, j, i + 2, lane_sum(c))
    _add(high, low, j, i + 3, lane_sum(d))


@inner
def _plain_products(
    tile: Floats, rows: int, high: Floats, low: Floats, ahead: int, stop: int, target_ahead: int
) -> None:
    """Add the lower triangle, in patches that fill 16 registers, and fetch the next rows."""
    width, zero = len(high) - 4, splat(0.0)
    for i in range(0, width, 4):
        aa = ab = ac = ad = bb = bc = bd = cc = cd = dd = zero
        for r in range(0, rows, LANES):
            prefetch(target_ahead + 8 * r)
            if ahead < stop:
                prefetch(ahead)
                ahead += 64
            a, b = load(tile, i, r), load(tile, i + 1, r)
            c, d = load(tile, i + 2, r), load(tile, i + 3, r)
            aa, ab, ac, ad = fma(a, a, aa), fma(a, b, ab), fma(a, c, ac), fma(a, d, ad)
            bb, bc, bd = fma(b, b, bb), fma(b, c, bc), fma(b, d, bd)
            cc, cd, dd = fma(c, c, cc), fma(c, d, cd), fma(d, d, dd)
        _add_column(high, low, i, i, aa, zero, zero, zero)
        _add_column(high, low, i, i + 1, ab, bb, zero, zero)
        _add_column(high, low, i, i + 2, ac, bc, cc, zero)
        _add_column(high, low, i, i + 3, ad, bd, cd, dd)
    for strip in range(0, width, _STRIP):
        for i in range(0, min(width, strip + _STRIP), 4):
            first = i + 4 + max(0, (strip - i - 2) // 3 * 3)
            for j in range(first, min(width, strip + _STRIP), 3):
                if width > 2 * _STRIP:  # the sums are too many to stay in cache
                    for k in range(j, j + 3):
                        prefetch(int(np.intp(high.ctypes.data)) + k * high.strides[0] + 8 * i)
                        prefetch(int(np.intp(low.ctypes.data)) + k * low.strides[0] + 8 * i)
                ax = bx = cx = dx = ay = by = cy = dy = az = bz = cz = dz = zero
                for r in range(0, rows, LANES):
                    prefetch(ahead + 8 * r)
                    x, y, z = load(tile, j, r), load(tile, j + 1, r), load(tile, j + 2, r)
                    a = load(tile, i, r)
                    ax, ay, az = fma(a, x, ax), fma(a, y, ay), fma(a, z, az)
                    a = load(tile, i + 1, r)
                    bx, by, bz = fma(a, x, bx), fma(a, y, by), fma(a, z, bz)
                    a = load(tile, i + 2, r)
                    cx, cy, cz = fma(a, x, cx), fma(a, y, cy), fma(a, z, cz)
                    a = load(tile, i + 3, r)
                    dx, dy, dz = fma(a, x, dx), fma(a, y, dy), fma(a, z, dz)
                if ahead < stop:
                    ahead += 8 * rows
                _add_column(high, low, i, j, ax, bx, cx, dx)
                _add_column(high, low, i, j + 1, ay, by, cy, dy)
                _add_column(high, low, i, j + 2, az, bz, cz, dz)


@inner
def _mirror(high: Floats, low: Floats) -> None:
    for i in range(len(high)):
        for j in range(i + 1):
            high[i, j], low[i, j] = high[j, i], low[j, i] = two_sum(high[i, j], low[i, j])


@inner
def _clear(tile: Floats, rows: int) -> None:
    """Zero the end of a short last tile, which then adds nothing."""
    for j in range(len(tile)):
        for r in range(rows, tile.shape[1]):
            tile[j, r] = 0.0


@kernel
def plain_pass(
    numbers_in: Array,
    target_in: Floats,
    weights_in: Floats,
    slopes_in: Floats,
    cells: Ints,
    jobs: Ints,
    by_cell: Floats,
    shift: Floats,
    guess: Floats,
    tile: Floats,
    high: Floats,
    low: Floats,
) -> None:
    """float64 products within a tile, double-double sums across tiles and within cells."""
    count, dense = numbers_in.shape
    step = tile.shape[1] - PADDING
    address, stride = np.intp(numbers_in.ctypes.data), numbers_in.strides[0]
    for r in range(step):
        tile[0, r] = 1.0
    for start in range(0, count, step):
        rows = min(step, count - start)
        if rows < step:
            _clear(tile, rows)
        _fill(numbers_in, start, rows, shift, tile, 1)
        _fill(target_in, start, rows, shift, tile, dense + 1)
        if slopes_in.shape[1]:
            _fill(slopes_in, start, rows, shift, tile, dense + 2)
        if len(guess):
            _subtract_guess(tile, rows, guess)
        if len(weights_in):
            for r in range(rows):
                tile[0, r] = math.sqrt(weights_in[start + r])
            for j in range(1, len(tile)):
                for r in range(0, rows, LANES):
                    store(tile, j, r, load(tile, j, r) * load(tile, 0, r))
        ahead = address + (start + step) * stride
        stop = ahead + step * min(stride, 8 * dense)
        target_ahead = np.intp(target_in.ctypes.data) + 8 * (start + step)
        _plain_products(tile, rows, high, low, ahead, stop, int(target_ahead))
        for job in range(len(jobs)):
            table, left, right, offset = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3]
            for r in range(rows):
                at = np.uintp(offset + cells[table, np.uintp(start + r)])
                by_cell[at, 0], error = two_sum(by_cell[at, 0], tile[left, r] * tile[right, r])
                by_cell[at, 1] += error
    _mirror(high, low)


@inner
def _exact_step(total: Any, error: Any, a: Any, a_low: Any, b: Any, b_low: Any) -> tuple[Any, Any]:
    """Add a * b to a total far larger than it, so that the change in the total is exact."""
    moved = fma(a, b, total)
    return moved, error + fma(a_low, b, fma(a, b_low, fma(a, b, total - moved)))


@inner
def _add_exact(high: Floats, low: Floats, i: int, j: int, total: Any, error: Any) -> None:
    # The lanes lie on the lever's grid and their sum is below it, so that sum is exact too.
    value, rest = two_sum(high[i, j], lane_sum(total))
    high[i, j], low[i, j] = two_sum(value, rest + low[i, j] + lane_sum(error))


@inner
def _extended_products(
    tile: Floats, tail: Floats, rows: int, norms: Floats, high: Floats, low: Floats
) -> None:
    width, zero = len(high) - 4, splat(0.0)
    for i in range(width):
        squares = zero
        for r in range(0, rows, LANES):
            squares = fma(load(tile, i, r), load(tile, i, r), squares)
        norms[i] = math.sqrt(lane_sum(squares))
    for i in range(0, width, 2):
        for j in range(0, i + 1, 2):
            # By Cauchy-Schwarz no partial sum comes near these levers.
            lax, lay = splat(4 * norms[i] * norms[j]), splat(4 * norms[i] * norms[j + 1])
            lbx, lby = splat(4 * norms[i + 1] * norms[j]), splat(4 * norms[i + 1] * norms[j + 1])
            ax, ay, bx, by = lax, lay, lbx, lby
            eax = eay = ebx = eby = zero
            for r in range(0, rows, LANES):
                a, a_low = load(tile, i, r), load(tail, i, r)
                b, b_low = load(tile, i + 1, r), load(tail, i + 1, r)
                x, x_low = load(tile, j, r), load(tail, j, r)
                ax, eax = _exact_step(ax, eax, a, a_low, x, x_low)
                bx, ebx = _exact_step(bx, ebx, b, b_low, x, x_low)
                x, x_low = load(tile, j + 1, r), load(tail, j + 1, r)
                ay, eay = _exact_step(ay, eay, a, a_low, x, x_low)
                by, eby = _exact_step(by, eby, b, b_low, x, x_low)
            _add_exact(high, low, i, j, ax - lax, eax)
            _add_exact(high, low, i, j + 1, ay - lay, eay)
            _add_exact(high, low, i + 1, j, bx - lbx, ebx)
            _add_exact(high, low, i + 1, j + 1, by - lby, eby)


@inner
def exact_product(a: Any, a_low: Any, b: Any, b_low: Any) -> tuple[Any, Any]:
    product = a * b
    return product, fma(a_low, b, fma(a, b_low, fma(a, b, (a - a) - product)))


@inlined
def add_product(sums: Floats, at: Any, a: float, a_low: float, b: float, b_low: float) -> None:
    """In three words, since a cell may take so many additions that their errors matter."""
    value, rest = exact_product(a, a_low, b, b_low)
    value, error = two_sum(sums[at, 0], value)
    middle, error = two_sum(sums[at, 1], rest + error)
    sums[at, 0], sums[at, 1] = two_sum(value, middle)
    sums[at, 2] += error


@kernel
def extended_pass(
    numbers_in: Array,
    target_in: Floats,
    weights_in: Floats,
    slopes_in: Floats,
    cells: Ints,
    jobs: Ints,
    by_cell: Floats,
    shift: Floats,
    scale: Floats,
    tile: Floats,
    tail: Floats,
    spare: Floats,
    high: Floats,
    low: Floats,
) -> None:
    """Double-double throughout: `tail` holds what rounding takes from each value in `tile`."""
    count, dense = numbers_in.shape
    step, unshifted, norms = tile.shape[1] - PADDING, spare[0], spare[1]
    for start in range(0, count, step):
        rows = min(step, count - start)
        if rows < step:
            _clear(tile, rows)
            _clear(tail, rows)
        _fill(numbers_in, start, rows, unshifted, tile, 1)
        _fill(target_in, start, rows, unshifted, tile, dense + 1)
        if slopes_in.shape[1]:
            _fill(slopes_in, start, rows, unshifted, tile, dense + 2)
        for j in range(1, len(scale)):
            by, offset = scale[j], -shift[j] * scale[j]
            for r in range(rows):
                tile[j, r], tail[j, r] = two_sum(tile[j, r] * by, offset)
        for r in range(rows):
            weight = weights_in[start + r] if len(weights_in) else 1.0
            root = math.sqrt(weight)
            tile[0, r], tail[0, r] = root, fma(-root, root, weight) / (2 * root)
        for j in range(1, len(scale) if len(weights_in) else 0):
            for r in range(0, rows, LANES):
                value, rest = exact_product(
                    load(tile, j, r), load(tail, j, r), load(tile, 0, r), load(tail, 0, r)
                )
                store(tile, j, r, value)
                store(tail, j, r, rest)
        _extended_products(tile, tail, rows, norms, high, low)
        for job in range(len(jobs)):
            table, a, b, first = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3]
            for r in range(rows):
                at = np.uintp(first + cells[table, np.uintp(start + r)])
                add_product(by_cell, at, tile[a, r], tail[a, r], tile[b, r], tail[b, r])
    _mirror(high, low)


@kernel
def lengths_pass(
    numbers_in: Array, shift: Floats, lower: Floats, tile: Floats, out: Floats
) -> None:
    """out[0, r] = ‖lower @ ([1, row r] − shift)‖². `lower` is triangular, and has an even size."""
    count, step, zero = len(numbers_in), tile.shape[1] - PADDING, splat(0.0)
    address, stride = np.intp(numbers_in.ctypes.data), numbers_in.strides[0]
    for r in range(step):
        tile[0, r] = 1.0
    for start in range(0, count, step):
        _fill(numbers_in, start, min(step, count - start), shift, tile, 1)
        ahead = address + (start + step) * stride
        for r in range(0, step, 4 * LANES):
            s, t, u = r + LANES, r + 2 * LANES, r + 3 * LANES
            a = b = c = d = zero
            for i in range(0, len(lower), 2):
                for _ in range(LANES):
                    prefetch(ahead)
                    ahead += 64
                ax = bx = cx = dx = ay = by = cy = dy = zero
                for j in range(i + 2):
                    x, y = splat(lower[i, j]), splat(lower[i + 1, j])
                    ax, ay = fma(x, load(tile, j, r), ax), fma(y, load(tile, j, r), ay)
                    bx, by = fma(x, load(tile, j, s), bx), fma(y, load(tile, j, s), by)
                    cx, cy = fma(x, load(tile, j, t), cx), fma(y, load(tile, j, t), cy)
                    dx, dy = fma(x, load(tile, j, u), dx), fma(y, load(tile, j, u), dy)
                a, b = fma(ax, ax, fma(ay, ay, a)), fma(bx, bx, fma(by, by, b))
                c, d = fma(cx, cx, fma(cy, cy, c)), fma(dx, dx, fma(dy, dy, d))
            store(out, 0, start + r, a)
            store(out, 0, start + s, b)
            store(out, 0, start + t, c)
            store(out, 0, start + u, d)
