"""Kernels over the rows of each group, whose columns are 1, the terms and the target.

Column j begins at `memory_in[0, offsets[j]]`, and the weights stand in the place of the 1.
A group has `sizes[g]` rows from `starts[g]`. Products are packed as lower triangles.
"""

import math
from typing import Any

import numpy as np

from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.backends.numba.extended import exact_product, plus_product
from lineal.linalg.backends.numba.simd import (
    LANES,
    add_lane_sums,
    fma,
    inlined,
    kernel,
    load,
    maximum,
    minimum,
    prefetch_near,
    splat,
    store,
    two_sum,
)

TILE_ROWS = 256
_AHEAD = 32  # rows, whose places are asked for early
_RUN_ROWS = 64  # of double-double additions, after which their errors would begin to show


@kernel
def count_runs(codes: Ints, starts: Ints, sizes: Ints) -> float:
    """Counts each group's rows, and returns the number of runs."""
    runs, last = 0, -1
    for row in range(len(codes)):
        code = codes[row]
        if code != last:
            runs, last, starts[np.uintp(code)] = runs + 1, code, row
        sizes[np.uintp(code)] += 1
    return float(runs)


@kernel
def scatter(values_in: Floats, codes: Ints, cursors: Ints, out: Floats) -> None:
    """Sorts values by their groups' codes.

    `cursors` are where each group starts, and are used up.
    """
    address, last = np.intp(out.ctypes.data), len(codes) - 1
    for row in range(len(codes)):
        prefetch_near(address + 8 * cursors[np.uintp(codes[np.uintp(min(row + _AHEAD, last))])])
        code = np.uintp(codes[row])
        out[np.uintp(cursors[code])] = values_in[row]
        cursors[code] += 1


@inlined
def _ends_and_sum(memory: Floats, at: int, rows: int, tile: Floats) -> tuple[float, float, float]:
    """Returns a column's ends, which pass over NaN, and its weighted sum about its first value."""
    first, whole, spare = memory[0, np.uintp(at)], rows - rows % LANES, len(tile) - 1
    low, high, total = math.inf, -math.inf, 0.0
    if whole:
        lows, highs, totals = splat(low), splat(high), splat(total)
        for r in range(0, whole, LANES):
            values = load(memory, 0, at + r)
            lows, highs = minimum(values, lows), maximum(values, highs)
            totals = fma(values - splat(first), load(tile, spare - 1, r), totals)
        store(tile, spare, 0, lows)
        store(tile, spare, LANES, highs)
        store(tile, spare, 2 * LANES, totals)
        for lane in range(LANES):
            low, high = min(low, tile[spare, lane]), max(high, tile[spare, LANES + lane])
            total += tile[spare, 2 * LANES + lane]
    for r in range(whole, rows):
        value = memory[0, np.uintp(at + r)]
        low, high = value if value < low else low, value if value > high else high
        total += (value - first) * tile[spare - 1, np.uintp(r)]
    return low, high, total


@kernel
def plain_sums(
    memory_in: Floats,
    offsets: Ints,
    starts: Ints,
    sizes: Ints,
    weighted: bool,
    centred: Mask,
    tile: Floats,
    high: Floats,
    low: Floats,
    shifts: Floats,
    ends: Floats,
    products: Floats,
) -> None:
    """Sums about the mean of each group's first tile. The tile starts as ones."""
    width, weights, zero = len(centred), len(tile) - 2, splat(0.0)
    for g in range(len(starts)):
        for i in range(width):
            for j in range(0, i + 1, LANES):
                store(high, i, j, zero)
                store(low, i, j, zero)
        for j in range(len(offsets)):
            ends[g, 0, j], ends[g, 1, j] = math.inf, -math.inf
        for done in range(0, sizes[g], TILE_ROWS):
            start, rows = starts[g] + done, min(TILE_ROWS, sizes[g] - done)
            whole, weight = rows - rows % LANES, float(rows)
            store(tile, 0, whole, zero)
            if weighted:
                weight = 0.0
                for r in range(rows):
                    value = tile[weights, r] = memory_in[0, np.uintp(offsets[0] + start + r)]
                    tile[0, r], weight = math.sqrt(value), weight + value
            else:
                for r in range(rows):
                    tile[0, r] = 1.0
            for j in range(0 if weighted else 1, len(offsets)):
                at = offsets[j] + start
                least, most, total = _ends_and_sum(memory_in, at, rows, tile)
                ends[g, 0, j], ends[g, 1, j] = min(ends[g, 0, j], least), max(ends[g, 1, j], most)
                if not 0 < j < width:
                    continue
                if centred[j] and not done:
                    shifts[g, j] = memory_in[0, np.uintp(at)] + total / weight
                shift = shifts[g, j]
                for r in range(0, whole, LANES):
                    moved = load(memory_in, 0, at + r) - splat(shift)
                    store(tile, j, r, moved * load(tile, 0, r))
                store(tile, j, whole, zero)
                for r in range(whole, rows):
                    place = np.uintp(r)
                    tile[j, place] = (memory_in[0, np.uintp(at + r)] - shift) * tile[0, place]
            for i in range(width):
                for j in range(0, i + 1, 4):
                    a = b = c = d = zero
                    for r in range(0, rows, LANES):
                        x = load(tile, i, r)
                        a, b = fma(x, load(tile, j, r), a), fma(x, load(tile, j + 1, r), b)
                        c, d = fma(x, load(tile, j + 2, r), c), fma(x, load(tile, j + 3, r), d)
                    add_lane_sums(high, low, i, j, a, b, c, d)
        for i in range(width):
            for j in range(i + 1):
                products[g, np.uintp(i * (i + 1) // 2 + j)] = high[i, j] + low[i, j]


@kernel
def merge_products(
    places: Ints,
    ends: Floats,
    shifts: Floats,
    noise: Floats,
    products: Floats,
    new_ends: Floats,
    new_shifts: Floats,
    new_noise: Floats,
    new: Floats,
) -> None:
    """Moves a part's sums to the totals' shifts. `noise` gains the squares that were rounded."""
    for k in range(len(places)):
        g, weight = np.uintp(places[k]), new[k, 0]
        fresh = products[g, 0] == 0
        for i in range(ends.shape[2]):
            least, most = new_ends[k, 0, i], new_ends[k, 1, i]
            ends[g, 0, i] = least if fresh else min(ends[g, 0, i], least)
            ends[g, 1, i] = most if fresh else max(ends[g, 1, i], most)
        for i in range(shifts.shape[1]):
            if fresh:
                shifts[g, i] = new_shifts[k, i]
            row, step = i * (i + 1) // 2, new_shifts[k, i] - shifts[g, i]
            for j in range(i + 1):
                other = new_shifts[k, j] - shifts[g, j]
                moved = step * (new[k, j * (j + 1) // 2] + weight * other) + other * new[k, row]
                products[g, row + j] += new[k, row + j] + moved
            noise[g, i] += new_noise[k, i]
            if not fresh:
                noise[g, i] += new[k, row + i] + weight * step * step


@inlined
def _load_row(columns: Any, g: int, r: int, row: Floats) -> float:
    """Fills `row` with row r, shifted and scaled as group g is. Returns its scaled weight."""
    memory, offsets, weighted, shifts, scales = columns
    for j in range(1, shifts.shape[1]):
        value, rest = two_sum(memory[0, np.uintp(offsets[j] + r)], -shifts[g, j])
        row[0, j], row[1, j] = value * scales[g, j], rest * scales[g, j]
    return float(memory[0, np.uintp(offsets[0] + r)] * scales[g, 0]) if weighted else 1.0


@kernel
def precise_sums(
    memory_in: Floats,
    offsets: Ints,
    starts: Ints,
    sizes: Ints,
    weighted: bool,
    shifts: Floats,
    scales: Floats,
    row: Floats,
    high: Floats,
    low: Floats,
    products: Floats,
) -> None:
    """Adds products in double-double. `scales[g, 0]` is that of the weights."""
    width, zero = shifts.shape[1], splat(0.0)
    row[0, 0] = 1.0
    for g in range(len(starts)):
        for done in range(0, sizes[g], _RUN_ROWS):
            for i in range(width):
                for j in range(0, i + 1, LANES):
                    store(high, i, j, zero)
                    store(low, i, j, zero)
            for r in range(starts[g] + done, starts[g] + min(done + _RUN_ROWS, sizes[g])):
                weight = _load_row((memory_in, offsets, weighted, shifts, scales), g, r, row)
                for i in range(width):
                    a, b = exact_product(row[0, i], row[1, i], weight, 0.0)
                    for j in range(0, i + 1, LANES):
                        old, old_low = load(high, i, j), load(low, i, j)
                        new, new_low = plus_product(
                            old, old_low, splat(a), splat(b), load(row, 0, j), load(row, 1, j)
                        )
                        store(high, i, j, new)
                        store(low, i, j, new_low)
            for i in range(width):
                for j in range(i + 1):
                    at = i * (i + 1) // 2 + j
                    total, error = two_sum(products[g, 0, at], high[i, j])
                    error += products[g, 1, at] + low[i, j]
                    products[g, 0, at], products[g, 1, at] = two_sum(total, error)


@kernel
def row_scores(
    memory_in: Floats,
    offsets: Ints,
    starts: Ints,
    sizes: Ints,
    weighted: bool,
    shifts: Floats,
    scales: Floats,
    maps: Floats,
    row: Floats,
    scores: Floats,
) -> None:
    """Writes each row's whitened terms, its residual, its weight and 1 − its leverage.

    Row i of a group's `maps`, in double-double, takes a row to the ith of those.
    """
    width, size = shifts.shape[1], maps.shape[2] - 1
    first, row[0, 0] = width - size - 1, 1.0
    for g in range(len(starts)):
        for r in range(starts[g], starts[g] + sizes[g]):
            weight = _load_row((memory_in, offsets, weighted, shifts, scales), g, r, row)
            free, free_low = 1.0, 0.0
            for i in range(size + 1):
                z = z_low = 0.0
                for j in range(i + 1):
                    a, a_low = row[0, first + j], row[1, first + j]
                    z, z_low = plus_product(z, z_low, a, a_low, maps[g, 0, i, j], maps[g, 1, i, j])
                scores[i, r] = z
                if i < size:
                    a, a_low = exact_product(z, z_low, -weight, 0.0)
                    free, free_low = plus_product(free, free_low, a, a_low, z, z_low)
            scores[size + 1, r], scores[size + 2, r] = weight, free
