"""Cross-products of dense rows in double-double."""

import math
from typing import Any

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    inlined,
    inner,
    kernel,
    lane_sum,
    load,
    splat,
    store,
    two_sum,
)
from lineal.linalg.backends.numba.tiles import PADDING, clear, fill, mirror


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
    """Adds a·b to a cell's sum.

    The sum has three words, since a cell may take so many additions that their errors matter.
    """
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
    """Adds a block's cross-products in double-double.

    `tail` holds what rounding takes from each value in `tile`.
    """
    count, dense = numbers_in.shape
    step, unshifted, norms = tile.shape[1] - PADDING, spare[0], spare[1]
    for start in range(0, count, step):
        rows = min(step, count - start)
        if rows < step:
            clear(tile, rows)
            clear(tail, rows)
        fill(numbers_in, start, rows, unshifted, tile, 1)
        fill(target_in, start, rows, unshifted, tile, dense + 1)
        if slopes_in.shape[1]:
            fill(slopes_in, start, rows, unshifted, tile, dense + 2)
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
    mirror(high, low)


@inlined
def plus_product(a: Any, a_low: Any, b: Any, b_low: Any, c: Any, c_low: Any) -> tuple[Any, Any]:
    """a + b·c in double-double."""
    product, rest = exact_product(b, b_low, c, c_low)
    total, error = two_sum(a, product)
    return two_sum(total, error + (a_low + rest))
