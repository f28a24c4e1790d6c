"""The loops over rows. Levels are numbered through all the factors, each from its `offsets`.

A busy loop is inlined once for each usual number of factors, so that its inner loops unroll.
"""

from typing import Any

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints, aligned_zeros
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
_ONE, _LOW = np.uint64(1), np.uint64(2**32 - 1)
_FLUSHED_ROWS = 4096
_STRIPS = np.uint64(2)  # which must divide _FLUSHED_ROWS
_AHEAD = np.uint64(24)  # rows, for which a large factor's entries are fetched early


def lanes(rows: int) -> Floats:
    """Returns a vector of zeros for each row, aligned to cache lines."""
    return aligned_zeros(rows, LANES)


@inlined
def _mixed(bits: Any) -> Any:
    bits = (bits + _ODD) * _ODD
    return bits ^ (bits >> _HALF)


@inlined
def _address(array: Any) -> Any:
    return np.intp(array.ctypes.data)


@inlined
def _coming(codes: Any, i: Any) -> Any:
    """The first factor's level a little after row i."""
    return np.intp(codes[0, min(np.uintp(i) + _AHEAD, np.uintp(codes.shape[1] - 1))])


@inlined
def _count_levels(
    count: int, codes: Any, offsets: Any, weight_bits: Any, rows: Any, marks: Any
) -> None:
    for i in range(codes.shape[1]):
        prefetch_near(_address(marks) + 16 * _coming(codes, i))
        mark, first = weight_bits[i] if len(weight_bits) else _ODD, codes[0, i]
        for k in range(1, count):
            rows[offsets[k] + codes[k, i]] += 1
            mark = _mixed(mark + codes[k, i])
        second = np.uint64(codes[min(1, count - 1), i])
        marks[first, 0] += _mixed(_mixed(mark))
        marks[first, 1] = (second << _HALF) | ((marks[first, 1] & _LOW) + _ONE)


@kernel
def count_levels(codes: Ints, offsets: Ints, weight_bits: Ints, rows: Ints, marks: Ints) -> None:
    """Counts each level's rows, and hashes those of the first factor's levels, in any order.

    Beside each hash, it leaves a level of the second factor that one of those rows has.
    """
    if len(codes) == 2:
        _count_levels(2, codes, offsets, weight_bits, rows, marks)
    elif len(codes) == 3:
        _count_levels(3, codes, offsets, weight_bits, rows, marks)
    else:
        _count_levels(len(codes), codes, offsets, weight_bits, rows, marks)
    for level in range(len(marks)):
        rows[level], marks[level, 1] = marks[level, 1] & _LOW, marks[level, 1] >> _HALF


@kernel
def drop_singletons(
    codes: Ints, offsets: Ints, counts: Floats, rows: Ints, sums: Ints, kept: Array
) -> None:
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
def find_patterns(
    codes: Ints,
    offsets: Ints,
    weights: Floats,
    rows: Ints,
    marks: Ints,
    order: Ints,
    table: Ints,
    patterns: Ints,
    places: Ints,
    leaders: Ints,
    starts: Ints,
    others: Ints,
    other_weights: Floats,
) -> float:
    """Finds each first level's pattern, and sorts the rows of one leader for each. Counts them.

    All other rows go to a spare last place, since a branch would be hard to predict.
    """
    count, mask, last, spare = 0, len(table) - 1, len(order) - 1, len(others) - 1
    for at in range(len(order)):
        level, soon, later = order[at], order[min(at + 8, last)], order[min(at + 24, last)]
        prefetch_near(_address(marks) + 16 * later)
        prefetch_near(_address(table) + 4 * (np.intp(marks[soon, 0] >> _HALF) & mask))
        slot = np.intp(marks[level, 0] >> _HALF) & mask
        while table[slot] and marks[table[slot] - 1, 0] != marks[level, 0]:
            slot = (slot + 1) & mask
        if table[slot]:
            patterns[level], places[level] = patterns[table[slot] - 1], spare
        else:
            table[slot], patterns[level], places[level] = level + 1, count, starts[count]
            leaders[count], starts[count + 1] = level, starts[count] + rows[level]
            count += 1
    for i in range(codes.shape[1]):
        prefetch_near(_address(places) + 8 * _coming(codes, i))
        place = np.uintp(places[codes[0, i]])
        places[codes[0, i]] = min(places[codes[0, i]] + 1, spare)
        others[place, 0] = codes[1, i]
        if len(codes) > 2:
            others[place, 1] = offsets[2] - offsets[1] + codes[2, i]
            for k in range(3, len(codes)):
                others[place, k - 1] = offsets[k] - offsets[1] + codes[k, i]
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
def join_components(starts: Ints, others: Ints, a: int, b: int, most: int, parents: Ints) -> None:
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


@inlined
def _sweep(count: int, taking: bool, start: int, arrays: Any, shift: float) -> Any:
    column, codes, offsets, weights, effects, sums = arrays
    second, third, squares = min(1, count - 1), min(2, count - 1), 0.0
    second_offset, third_offset = offsets[second], offsets[third]
    # Rows come from each strip in turn. In a sorted table, a row would wait for the last one's sum.
    stop = np.uintp(len(column))
    strip = (stop + _STRIPS - _ONE) // _STRIPS
    for step in range(np.uintp(start), min(np.uintp(start + _FLUSHED_ROWS), strip * _STRIPS)):
        i = np.uintp(step) // _STRIPS + np.uintp(step) % _STRIPS * strip
        if i >= stop:
            continue
        a, b, c = codes[0, i], second_offset + codes[second, i], third_offset + codes[third, i]
        prefetch_near(_address(sums) + 8 * _coming(codes, i))
        if taking:
            prefetch_near(_address(effects) + 8 * _coming(codes, i))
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
    return squares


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
    total, small = 0.0, len(sums) - len(flushed)
    arrays, taking = (column, codes, offsets, weights, effects, sums), len(effects) > 0
    for start in range(0, len(column), _FLUSHED_ROWS):
        if len(codes) == 1:
            total += _sweep(1, taking, start, arrays, shift)
        elif len(codes) == 2:
            total += _sweep(2, taking, start, arrays, shift)
        elif len(codes) == 3:
            total += _sweep(3, taking, start, arrays, shift)
        else:
            total += _sweep(len(codes), taking, start, arrays, shift)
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
def _fit(width: int, effects: Any, others: Any, i: Any) -> Any:
    fit = _of(effects, others[np.uintp(i * width)])
    for k in range(1, width):
        fit = fit + _of(effects, others[np.uintp(i * width + k)])
    return fit


@inlined
def _product(width: int, weighted: bool, first: int, last: int, means: bool, arrays: Any) -> None:
    starts, others, weights, repeats, shares, effects, totals, out = arrays
    end = np.uintp(len(others) - 1)
    for pattern in range(np.uintp(first), np.uintp(last)):
        start, stop = starts[pattern], starts[pattern + _ONE]
        mean, share, times = splat(0.0), splat(shares[pattern]), splat(repeats[pattern])
        for i in range(start, stop):
            coming = np.intp(others[min(np.uintp(i * width) + _AHEAD * np.uintp(width), end)])
            prefetch_near(_address(effects) + 8 * LANES * coming)
            prefetch_near(_address(out) + 8 * LANES * coming)
            fit = _fit(width, effects, others, i)
            mean = fma(fit, splat(weights[np.uintp(i)]), mean) if weighted else mean + fit
        mean = mean * share
        if means:
            store(out, pattern, 0, mean)
            continue
        spread = load_down(totals, 0, pattern) * share if len(totals) else splat(0.0)
        for i in range(start, stop):
            value = fma(_fit(width, effects, others, i) - mean, times, spread)
            if weighted:
                value = value * splat(weights[np.uintp(i)])
            for k in range(width):
                _add(out, others[np.uintp(i * width + k)], value)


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
    """Adds to `out` the sums by level of the fit less each pattern's mean, for some patterns.

    Any `totals` are spread over their patterns' rows as well. Or `out` takes only those means.
    """
    width, weighted = len(others) // starts[-1], len(weights) > 0
    arrays = starts, others, weights, repeats, shares, effects, totals, out
    if width == 1:
        _product(1, weighted, first, last, only_means, arrays)
    elif width == 2 and not weighted:
        _product(2, False, first, last, only_means, arrays)
    elif width == 2:
        _product(2, True, first, last, only_means, arrays)
    else:
        _product(width, weighted, first, last, only_means, arrays)


@kernel
def update(y: Floats, a: Floats, x: Floats, b: Floats, by_row: Floats, dots: Floats) -> None:
    """Sets y = a·y + b·x in each lane, with x times any `by_row`. `dots` takes the sums of x·y."""
    of_y, of_x, total = load(a, 0, 0), load(b, 0, 0), splat(0.0)
    for i in range(len(y)):
        given = load(x, i, 0)
        scaled = given * splat(by_row[i]) if len(by_row) else given
        value = fma(of_y, load(y, i, 0), of_x * scaled)
        store(y, i, 0, value)
        total = fma(given, value, total)
    store(dots, 0, 0, total)
