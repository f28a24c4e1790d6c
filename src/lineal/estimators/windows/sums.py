"""The cross-products of moving windows, to which rows are only ever added.

A window is a suffix of the rows before some point, plus a prefix of those after it. When the suffix
runs out, the point moves to the window's end. Sums are taken about the row just before the point,
the anchor, which is therefore in every window that uses it.

Suffix sums are kept for one block of rows, with a checkpoint for each other block, so that memory
is small and no float64 sum is longer than a block. A row of `sums` holds the lower triangle in
strips of `LANES` columns: first the high parts, and then the low ones.
"""

from typing import Any

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.numba.extended import exact_product, plus_product
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    inlined,
    inner,
    load,
    load_transposed,
    splat,
    store,
    two_sum,
)

BLOCK = 64
# The rows of `sums`. The prefix is _OLDER, of whole blocks, plus _RECENT.
_ZERO, _RECENT, _OLDER, _TOTAL, _SUFFIXES = range(5)
CHECKPOINTS = _SUFFIXES + BLOCK
# The rows of `tile`: a block of the suffix, then one of the prefix, and the anchor.
_BEHIND, _AHEAD, ANCHOR_ROW = 0, BLOCK, 2 * BLOCK
MARKS = 7  # the numbers that one call of `gather` leaves for the next


@inner
def _fetch(data: Any, start: int, stop: int, tile: Floats, at: int) -> None:
    """Copies rows, scaled: the terms, the target and the weight. An intercept's 1 is there."""
    numbers, target, weights, rows, scales = data
    size = len(scales) - 1
    first = size - 1 - numbers.shape[1]
    taken, out = rows[start:stop], tile[at:]
    # The rows are the inner loops, since a short loop costs more than its work.
    for j in range(numbers.shape[1]):
        column, scale = np.uintp(first + j), scales[first + j]
        for r in range(len(taken)):
            out[r, column] = numbers[np.uintp(taken[r]), j] * scale
    for j in range(size - 1, size + 1 if len(weights) else size):
        values, scale = weights if j == size else target, scales[j]
        for r in range(len(taken)):
            out[r, np.uintp(j)] = values[np.uintp(taken[r])] * scale


@inner
def _add(sums: Floats, to: int, a: int, b: int) -> None:
    low = sums.shape[1] // 2
    for at in range(0, low, LANES):
        total, error = two_sum(load(sums, a, at), load(sums, b, at))
        total, error = two_sum(total, error + (load(sums, a, low + at) + load(sums, b, low + at)))
        store(sums, to, at, total)
        store(sums, to, low + at, error)


@inlined
def _shifted(tile: Floats, row: int, j: int) -> Any:
    return splat(tile[np.uintp(row), np.uintp(j)] - tile[ANCHOR_ROW, np.uintp(j)])


@inlined
def _add_row(
    sums: Floats, to: int, source: int, tile: Floats, row: int, size: int, precise: bool
) -> None:
    r, at, low, zero = np.uintp(row), 0, sums.shape[1] // 2, splat(0.0)
    weight = splat(tile[r, np.uintp(size)])
    for strip in range(0, size, LANES):
        values, anchor = load(tile, row, strip), load(tile, ANCHOR_ROW, strip)
        if not precise:
            values = (values - anchor) * weight
            for j in range(strip, size):
                store(sums, to, at, fma(_shifted(tile, row, j), values, load(sums, source, at)))
                at += LANES
            continue
        values, rest = two_sum(values, zero - anchor)
        values, rest = exact_product(values, rest, weight, zero)
        for j in range(strip, size):
            by, by_low = two_sum(splat(tile[r, j]), splat(-tile[ANCHOR_ROW, j]))
            total, error = plus_product(
                load(sums, source, at), load(sums, source, low + at), by, by_low, values, rest
            )
            store(sums, to, at, total)
            store(sums, to, low + at, error)
            at += LANES


@inner
def _suffixes(data: Any, start: int, stop: int, tile: Floats, sums: Floats, precise: bool) -> None:
    """Sums a block from its last row back to each of the others."""
    _fetch(data, start, stop, tile, int(_BEHIND))
    source, size, at = int(_ZERO), len(data[4]) - 1, 0
    if precise:
        for row in range(stop - start - 1, -1, -1):
            _add_row(sums, _SUFFIXES + row, source, tile, row, size, precise)
            source = _SUFFIXES + row
        return
    for strip in range(0, size, LANES):
        anchor = load(tile, ANCHOR_ROW, strip)
        for i in range(strip, size, 4):  # four sums stay in registers; the last may repeat
            j, k, m = min(i + 1, size - 1), min(i + 2, size - 1), min(i + 3, size - 1)
            a = b = c = d = splat(0.0)
            for row in range(stop - start - 1, -1, -1):
                weight = splat(tile[np.uintp(row), np.uintp(size)])
                values, to = (load(tile, row, strip) - anchor) * weight, _SUFFIXES + row
                a, b = (
                    fma(_shifted(tile, row, i), values, a),
                    fma(_shifted(tile, row, j), values, b),
                )
                c, d = (
                    fma(_shifted(tile, row, k), values, c),
                    fma(_shifted(tile, row, m), values, d),
                )
                store(sums, to, at, a)
                store(sums, to, at + (j - i) * LANES, b)
                store(sums, to, at + (k - i) * LANES, c)
                store(sums, to, at + (m - i) * LANES, d)
            at += (m + 1 - i) * LANES


@inner
def gather(
    data: Any,
    starts: Ints,
    stops: Ints,
    chosen: Ints,
    marks: Ints,
    tile: Floats,
    sums: Floats,
    batch: Floats,
    precise: bool,
) -> None:
    """Gives each row of `batch` the sums and the anchor of one of the first `chosen` windows.

    From call to call, neither end of a window may move back.
    """
    base, point, end, block, recent = marks[0], marks[1], marks[2], marks[3], marks[4]
    fetched, fetched_end = marks[5], marks[6]
    size, low = len(data[4]) - 1, sums.shape[1] // 2
    # As plain integers, since Numba would compile a function anew for each constant.
    zero, newer, older = int(_ZERO), int(_RECENT), int(_OLDER)
    total = int(_TOTAL)
    for lane in range(LANES):
        window = chosen[min(lane, len(chosen) - 1)]
        start, stop = starts[window], stops[window]
        if start >= point:
            base, point, end, block, recent = start, stop, stop, -1, 0
            if data[0].shape[1] < size - 1:  # only an intercept can take up a shift
                _fetch(data, stop - 1, stop, tile, int(ANCHOR_ROW))
            for each in range(_RECENT, _SUFFIXES):
                _add(sums, each, zero, zero)
            for each in range((stop - start - 1) // BLOCK, -1, -1):
                if CHECKPOINTS + each < len(sums):
                    _add(sums, CHECKPOINTS + each, total, zero)
                if each:
                    first = base + each * BLOCK
                    _suffixes(data, first, min(first + BLOCK, point), tile, sums, precise)
                    _add(sums, total, total, int(_SUFFIXES))
        if (start - base) // BLOCK != block:
            block = (start - base) // BLOCK
            first = base + block * BLOCK
            _suffixes(data, first, min(first + BLOCK, point), tile, sums, precise)
        suffix, checkpoint = _SUFFIXES + (start - base) % BLOCK, CHECKPOINTS + block
        for at in range(0, size, LANES):
            store(batch, lane, 2 * low + at, load(tile, ANCHOR_ROW, at))
        if not precise and end + 1 == stop <= fetched_end and recent + 1 < BLOCK:
            # The usual step, by one row, in one loop.
            row, at = _AHEAD + end - fetched, 0
            weight = splat(tile[np.uintp(row), np.uintp(size)])
            for strip in range(0, size, LANES):
                values = (load(tile, row, strip) - load(tile, ANCHOR_ROW, strip)) * weight
                for j in range(strip, size):
                    new = fma(_shifted(tile, row, j), values, load(sums, newer, at))
                    store(sums, newer, at, new)
                    before = load(sums, suffix, at) + load(sums, checkpoint, at)
                    store(batch, lane, at, before + (load(sums, older, at) + new))
                    at += LANES
            end, recent = stop, recent + 1
            continue
        while end < stop:
            if end >= fetched_end:
                fetched, fetched_end = end, min(end + BLOCK, len(data[3]))
                _fetch(data, fetched, fetched_end, tile, int(_AHEAD))
            _add_row(sums, newer, newer, tile, _AHEAD + end - fetched, size, precise)
            end, recent = end + 1, recent + 1
            if recent == BLOCK:
                _add(sums, older, older, newer)
                _add(sums, newer, zero, zero)
                recent = 0
        if precise:
            _add(sums, total, suffix, checkpoint)
            _add(sums, total, total, older)
            _add(sums, total, total, newer)
            for at in range(0, 2 * low, LANES):
                store(batch, lane, at, load(sums, total, at))
        else:
            for at in range(0, low, LANES):
                before = load(sums, suffix, at) + load(sums, checkpoint, at)
                store(batch, lane, at, before + (load(sums, older, at) + load(sums, newer, at)))
    marks[0], marks[1], marks[2], marks[3], marks[4] = base, point, end, block, recent
    marks[5], marks[6] = fetched, fetched_end


@inlined
def into_lanes(batch: Floats, first: int, places: Ints, out: Floats, row: int) -> None:
    """Writes the columns of `batch` from `first` as vectors, each at its place in out[row]."""
    for at in range(0, len(places), LANES):
        columns = load_transposed(batch, 0, first + at)
        for i in range(LANES):
            store(out, row, places[np.uintp(at + i)], columns[i])
