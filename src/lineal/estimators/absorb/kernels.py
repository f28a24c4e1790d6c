"""The loops over rows. Levels are numbered through all the factors, each from its `offsets`."""

from typing import Any

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    inlined,
    kernel,
    load,
    load_down,
    prefetch_near,
    splat,
    store,
)

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_FLUSHED_ROWS = 4096
_AHEAD = np.uint64(48)  # rows, for which the levels are fetched early
_ONE, _TWO = np.uint64(1), np.uint64(2)


def lanes(rows: int) -> Floats:
    """Returns a vector of zeros for each row, aligned to cache lines."""
    memory = np.zeros(rows * LANES + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * LANES].reshape(rows, LANES)


@inlined
def _mixed(bits: Any) -> Any:
    bits = (bits + _ODD) * _ODD
    return bits ^ (bits >> _HALF)


@kernel
def tally(codes: Ints, offsets: Ints, weight_bits: Ints, rows: Ints, marks: Ints) -> None:
    """Counts each level's rows, and hashes those of the first factor's levels, in any order."""
    for i in range(codes.shape[1]):
        mark = weight_bits[i] if len(weight_bits) else _ODD
        for k in range(1, len(codes)):
            rows[offsets[k] + codes[k, i]] += 1
            mark = _mixed(mark + codes[k, i])
        rows[codes[0, i]] += 1
        marks[codes[0, i]] += _mixed(_mixed(mark))


@kernel
def peel(codes: Ints, offsets: Ints, counts: Floats, rows: Ints, sums: Ints, kept: Array) -> None:
    """Unmarks rows that are alone in a level, until none is left. It uses up `rows`.

    The sum of a level's row numbers names its last row. The second half of `sums` is a stack.
    """
    for i in range(codes.shape[1]):
        for k in range(len(codes)):
            sums[offsets[k] + codes[k, i]] += i
    stack = len(rows)
    for first in range(len(rows)):
        sums[stack], top = first, stack + 1
        while top > stack:
            top -= 1
            level = sums[top]
            i = sums[level]
            if rows[level] != 1 or (len(counts) and counts[i] > 1):
                continue
            kept[i] = False
            for k in range(len(codes)):
                other = np.intp(offsets[k]) + np.intp(codes[k, i])
                rows[other] -= 1
                sums[other] -= i
                if rows[other] == 1:
                    sums[top], top = other, top + 1


@kernel
def arrange(
    codes: Ints,
    offsets: Ints,
    weights: Floats,
    rows: Ints,
    marks: Ints,
    table: Ints,
    patterns: Ints,
    places: Ints,
    leaders: Ints,
    starts: Ints,
    others: Ints,
    other_weights: Floats,
) -> float:
    """Finds each first level's pattern, and sorts the rows of one leader for each. Counts them."""
    count, mask = 0, len(table) - 1
    for level in range(len(marks)):
        slot = np.intp(marks[level] >> _HALF) & mask
        while table[slot] and marks[table[slot] - 1] != marks[level]:
            slot = (slot + 1) & mask
        if table[slot]:
            patterns[level], places[level] = patterns[table[slot] - 1], -1
        else:
            table[slot], patterns[level], places[level] = level + 1, count, starts[count]
            leaders[count], starts[count + 1] = level, starts[count] + rows[level]
            count += 1
    for i in range(codes.shape[1]):
        if places[codes[0, i]] >= 0:
            place = np.uintp(places[codes[0, i]])
            places[codes[0, i]] += 1
            for k in range(1, len(codes)):
                others[place, np.uintp(k - 1)] = offsets[k] - offsets[1] + codes[k, i]
            if len(weights):
                other_weights[place] = weights[i]
    return float(count)


@inlined
def _root(parents: Any, level: Any) -> Any:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@kernel
def link(starts: Ints, others: Ints, a: int, b: int, most: int, parents: Ints) -> None:
    """Gives each level the least one that rows connect it with, stopping after `most` joins.

    Rows join columns `a` and `b` of `others`. If those are the same, they join within a pattern.
    """
    for pattern in range(len(starts) - 1):
        for i in range(starts[pattern], starts[pattern + 1]):
            one = _root(parents, np.intp(others[starts[pattern] if a == b else i, a]))
            two = _root(parents, np.intp(others[i, b]))
            if one != two:
                parents[max(one, two)] = min(one, two)
                most -= 1
        if not most:
            break
    for level in range(len(parents)):
        parents[level] = parents[parents[level]]


@kernel
def sweep(
    column: Floats,
    codes: Ints,
    offsets: Ints,
    weights: Floats,
    shift: float,
    effects: Floats,
    sums: Floats,
    flushed: Floats,
) -> float:
    """Takes any `effects` off a column for good, or else a `shift` only while it sums.

    Adds what is left to the `sums` of each row's levels, and returns its sum of squares. The last
    levels have so many rows that their sums move on to `flushed`, before rounding builds up.
    """
    count, total, small = len(codes), 0.0, len(sums) - len(flushed)
    second, third = min(1, count - 1), min(2, count - 1)
    second_offset, third_offset = offsets[second], offsets[third]
    for start in range(0, len(column), _FLUSHED_ROWS):
        squares = 0.0
        for i in range(np.uintp(start), np.uintp(min(start + _FLUSHED_ROWS, len(column)))):
            a, b, c = codes[0, i], second_offset + codes[second, i], third_offset + codes[third, i]
            if len(effects):
                fit = effects[a]
                if count > 1:
                    fit += effects[b]
                if count > 2:
                    fit += effects[c]
                for k in range(3, count):
                    fit += effects[offsets[k] + codes[k, i]]
                column[i] = value = column[i] - fit
            else:
                value = column[i] - shift
            weighed = value * weights[i] if len(weights) else value
            squares += weighed * value
            sums[a] += weighed
            if count > 1:
                sums[b] += weighed
            if count > 2:
                sums[c] += weighed
            for k in range(3, count):
                sums[offsets[k] + codes[k, i]] += weighed
        total += squares
        for level in range(len(flushed)):
            flushed[level] += sums[small + level]
            sums[small + level] = 0.0
    return total


@inlined
def _of(vectors: Any, level: Any) -> Any:
    return load(vectors, 0, np.intp(level) * LANES)


@inlined
def _add(vectors: Any, level: Any, value: Any) -> None:
    store(vectors, 0, np.intp(level) * LANES, _of(vectors, level) + value)


@inlined
def _fit(effects: Any, others: Any, i: Any, a: Any, b: Any) -> Any:
    """Of row i, whose first two levels are given."""
    fit = _of(effects, a)
    if others.shape[1] > 1:
        fit = fit + _of(effects, b)
        k = 2
        while k < others.shape[1]:
            fit, k = fit + _of(effects, others[i, k]), k + 1
    return fit


@kernel
def schur_product(
    starts: Ints,
    others: Ints,
    weights: Floats,
    repeats: Floats,
    shares: Floats,
    first: int,
    last: int,
    effects: Floats,
    totals: Floats,
    out: Floats,
    only_means: bool,
) -> None:
    """For some patterns, adds to `out` the sums by level of the fit less each pattern's mean.

    Any `totals` are spread over their patterns' rows as well. Or `out` takes only those means.
    """
    if first == last:
        return
    second, end = np.uintp(min(1, others.shape[1] - 1)), np.uintp(len(others) - 1)
    read, written = np.intp(effects.ctypes.data), np.intp(out.ctypes.data)
    i = np.uintp(starts[first])
    a, b = others[i, 0], others[i, second]
    next_a, next_b = others[min(i + _ONE, end), 0], others[min(i + _ONE, end), second]
    for pattern in range(first, last):
        start, stop = np.uintp(starts[pattern]), np.uintp(starts[pattern + 1])
        mean, share, times = splat(0.0), splat(shares[pattern]), splat(repeats[pattern])
        coming = np.intp(others[min(start + _AHEAD, end), 0]) * (8 * LANES)
        prefetch_near(read + coming)
        prefetch_near(written + coming)
        i = start
        while i < stop:
            fit = _fit(effects, others, i, others[i, 0], others[i, second])
            mean, i = fma(fit, splat(weights[i]), mean) if len(weights) else mean + fit, i + _ONE
        mean = mean * share
        if only_means:
            store(out, pattern, 0, mean)
            continue
        spread = load_down(totals, 0, pattern) * share if len(totals) else splat(0.0)
        i = start
        while i < stop:
            # Levels are read two rows early, so that no load waits for a store's address.
            later_a, later_b = others[min(i + _TWO, end), 0], others[min(i + _TWO, end), second]
            value = fma(_fit(effects, others, i, a, b) - mean, times, spread)
            if len(weights):
                value = value * splat(weights[i])
            _add(out, a, value)
            if second:
                _add(out, b, value)
                k = 2
                while k < others.shape[1]:
                    _add(out, others[i, k], value)
                    k += 1
            a, b, next_a, next_b, i = next_a, next_b, later_a, later_b, i + _ONE


@kernel
def update(y: Floats, a: Floats, x: Floats, b: Floats, by_row: Floats, dots: Floats) -> None:
    """y = a·y + b·x in each lane, with x times any `by_row`. `dots` takes the sums of x·y."""
    of_y, of_x, total = load(a, 0, 0), load(b, 0, 0), splat(0.0)
    for i in range(len(y)):
        given = load(x, i, 0)
        scaled = given * splat(by_row[i]) if len(by_row) else given
        value = fma(of_y, load(y, i, 0), of_x * scaled)
        store(y, i, 0, value)
        total = fma(given, value, total)
    store(dots, 0, 0, total)
