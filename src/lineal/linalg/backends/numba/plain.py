"""Cross-products of dense rows in float64."""

import math

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.simd import (
    LANES,
    add_lane_sums,
    fma,
    inner,
    kernel,
    load,
    prefetch,
    prefetch_near,
    splat,
    store,
    two_sum,
)
from lineal.linalg.backends.numba.tiles import PADDING, clear, fill, mirror, widen

_STRIP = 48  # columns that stay in the second-level cache while the others pass by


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
def _plain_products(
    tile: Floats, rows: int, high: Floats, low: Floats, ahead: int, stop: int, target_ahead: int
) -> None:
    """Add the lower triangle, in patches that fill 16 registers, and fetch the next rows."""
    width, zero = len(high) - 4, splat(0.0)
    for i in range(0, width, 4):
        aa = ab = ac = ad = bb = bc = bd = cc = cd = dd = zero
        for r in range(0, rows, LANES):
            prefetch_near(target_ahead + 8 * r)
            if ahead < stop:
                prefetch_near(ahead)
                ahead += 64
            a, b = load(tile, i, r), load(tile, i + 1, r)
            c, d = load(tile, i + 2, r), load(tile, i + 3, r)
            aa, ab, ac, ad = fma(a, a, aa), fma(a, b, ab), fma(a, c, ac), fma(a, d, ad)
            bb, bc, bd = fma(b, b, bb), fma(b, c, bc), fma(b, d, bd)
            cc, cd, dd = fma(c, c, cc), fma(c, d, cd), fma(d, d, dd)
        add_lane_sums(high, low, i, i, aa, zero, zero, zero)
        add_lane_sums(high, low, i + 1, i, ab, bb, zero, zero)
        add_lane_sums(high, low, i + 2, i, ac, bc, cc, zero)
        add_lane_sums(high, low, i + 3, i, ad, bd, cd, dd)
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
                add_lane_sums(high, low, j, i, ax, bx, cx, dx)
                add_lane_sums(high, low, j + 1, i, ay, by, cy, dy)
                add_lane_sums(high, low, j + 2, i, az, bz, cz, dz)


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
    reach: Floats,
) -> None:
    """Adds a block's cross-products.

    They are float64 within a tile, and their sums across tiles and within cells are double-double.
    """
    count, dense = numbers_in.shape
    step = tile.shape[1] - PADDING
    address, stride = np.intp(numbers_in.ctypes.data), numbers_in.strides[0]
    for r in range(step):
        tile[0, r] = 1.0
    for start in range(0, count, step):
        rows = min(step, count - start)
        if rows < step:
            clear(tile, rows)
        fill(numbers_in, start, rows, shift, tile, 1)
        widen(reach, tile, rows)
        fill(target_in, start, rows, shift, tile, dense + 1)
        if slopes_in.shape[1]:
            fill(slopes_in, start, rows, shift, tile, dense + 2)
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
    mirror(high, low)
