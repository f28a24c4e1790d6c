"""The hot loops of SGD, on packed rows. Each takes a `state` with a column for each parameter."""

import math

import numpy as np

from lineal.numerics.arrays import Floats, Ints
from lineal.numerics.simd import (
    LANES,
    fma,
    inner,
    kernel,
    lane_sum,
    load,
    maximum,
    prefetch,
    splat,
    store,
)

CENTRE, THETA, SUM, GAIN, DRIFT = range(5)  # rows of the state
SQUARES, REACH = GAIN, DRIFT  # as `describe` uses the last two
_LOOKAHEAD_BYTES = 2048


@inner
def _dense_dot(numbers: Floats, row: int, state: Floats) -> float:
    width = numbers.shape[1]
    pairs, whole = width - width % (2 * LANES), width - width % LANES
    a = b = splat(0.0)
    for j in range(0, pairs, 2 * LANES):
        k = j + LANES
        a = fma(load(numbers, row, j) - load(state, CENTRE, j), load(state, THETA, j), a)
        b = fma(load(numbers, row, k) - load(state, CENTRE, k), load(state, THETA, k), b)
    if pairs < whole:
        a = fma(
            load(numbers, row, pairs) - load(state, CENTRE, pairs), load(state, THETA, pairs), a
        )
    total: float = lane_sum(a + b)
    for j in range(whole, width):
        total += (numbers[row, j] - state[CENTRE, j]) * state[THETA, j]
    return total


@inner
def _dense_add(numbers: Floats, row: int, factor: float, state: Floats) -> None:
    width, by = numbers.shape[1], splat(factor)
    whole = width - width % LANES
    for j in range(0, whole, LANES):
        centred = load(numbers, row, j) - load(state, CENTRE, j)
        store(state, SUM, j, fma(centred, by, load(state, SUM, j)))
    for j in range(whole, width):
        state[SUM, j] += (numbers[row, j] - state[CENTRE, j]) * factor


@kernel
def describe(
    numbers_in: Floats,
    target_in: Floats,
    weights_in: Floats,
    starts_in: Ints,
    indices_in: Ints,
    values_in: Floats,
    first: int,
    stop: int,
    state: Floats,
) -> None:
    """Sums, squares and largest sizes about the centre. The target takes the intercept's column."""
    width, last = numbers_in.shape[1], state.shape[1] - 1
    whole = width - width % LANES
    for row in range(first, stop):
        weight = weights_in[row] if len(weights_in) else 1.0
        by = splat(weight)
        for j in range(0, whole, LANES):
            x = load(numbers_in, row, j) - load(state, CENTRE, j)
            store(state, SUM, j, fma(x, by, load(state, SUM, j)))
            store(state, SQUARES, j, fma(x * by, x, load(state, SQUARES, j)))
            store(state, REACH, j, maximum(maximum(x, splat(0.0) - x), load(state, REACH, j)))
        for j in range(whole, width):
            _describe_one(numbers_in[row, j], weight, state, j)
        _describe_one(target_in[row], weight, state, last)
        if len(starts_in):
            for at in range(starts_in[row], starts_in[row + 1]):
                _describe_one(values_in[at], weight, state, width + indices_in[at])


@inner
def _describe_one(value: float, weight: float, state: Floats, column: int) -> None:
    j = np.uintp(column)
    x = value - state[CENTRE, j]
    state[SUM, j] += weight * x
    state[SQUARES, j] += weight * x * x
    state[REACH, j] = max(state[REACH, j], abs(x))


@kernel
def gradient(
    numbers_in: Floats,
    target_in: Floats,
    weights_in: Floats,
    starts_in: Ints,
    indices_in: Ints,
    values_in: Floats,
    first: int,
    stop: int,
    state: Floats,
    measure: bool,
) -> tuple[float, float]:
    """Adds up the gradient. Returns Σ weight · residual² and, to `measure`, the longest row."""
    width, last = numbers_in.shape[1], state.shape[1] - 1
    squares = longest = total = 0.0
    for row in range(first, stop):
        weight = weights_in[row] if len(weights_in) else 1.0
        begin, end = (starts_in[row], starts_in[row + 1]) if len(starts_in) else (0, 0)
        residual = _dense_dot(numbers_in, row, state) + (state[THETA, last] - target_in[row])
        for at in range(begin, end):
            residual += values_in[at] * state[THETA, np.uintp(width + indices_in[at])]
        pull = weight * residual
        squares, total = squares + pull * residual, total + pull
        _dense_add(numbers_in, row, pull, state)
        for at in range(begin, end):
            state[SUM, np.uintp(width + indices_in[at])] += pull * values_in[at]
        if measure:
            length = state[GAIN, last]
            for j in range(width):
                length += state[GAIN, j] * (numbers_in[row, j] - state[CENTRE, j]) ** 2
            for at in range(begin, end):
                length += state[GAIN, width + indices_in[at]] * values_in[at] ** 2
            longest = max(longest, weight * length)
    state[SUM, last] += total
    return squares, longest


@kernel
def steps(
    numbers_in: Floats,
    target_in: Floats,
    weights_in: Floats,
    starts_in: Ints,
    indices_in: Ints,
    values_in: Floats,
    order: Ints,
    batch: int,
    rates: Floats,
    state: Floats,
    pulls: Floats,
) -> None:
    """θ ← θ − rate · (gain · mean gradient over the batch + drift), for each batch in `order`.

    An empty target is all zeros. Sparse parameters take their drift at the end, so that a step
    costs only the entries in its batch.
    """
    width, last = numbers_in.shape[1], state.shape[1] - 1
    whole, sparse, travelled = width - width % LANES, len(starts_in) > 0, 0.0
    ahead = min(16, 2 + _LOOKAHEAD_BYTES // (8 * width + 64))
    for step in range(len(rates)):
        first, stop = step * batch, min(len(order), (step + 1) * batch)
        total = 0.0
        for place in range(first, stop):
            if place + 2 * ahead < len(order):
                coming = order[place + ahead]
                address = int(np.intp(numbers_in.ctypes.data)) + 8 * width * coming
                for line in range(address & -64, address + 8 * width, 64):
                    prefetch(line)
                if len(target_in):
                    prefetch(int(np.intp(target_in.ctypes.data)) + 8 * coming)
                if len(weights_in):
                    prefetch(int(np.intp(weights_in.ctypes.data)) + 8 * coming)
                if sparse:
                    prefetch(int(np.intp(starts_in.ctypes.data)) + 8 * order[place + 2 * ahead])
                    prefetch(int(np.intp(indices_in.ctypes.data)) + 4 * starts_in[coming])
                    prefetch(int(np.intp(values_in.ctypes.data)) + 8 * starts_in[coming])
            row = order[place]
            pull = _dense_dot(numbers_in, row, state) + state[THETA, last]
            if len(target_in):
                pull -= target_in[row]
            if sparse:
                for at in range(starts_in[row], starts_in[row + 1]):
                    k = np.uintp(width + indices_in[at])
                    pull += values_in[at] * (state[THETA, k] - travelled * state[DRIFT, k])
            if len(weights_in):
                pull *= weights_in[row]
            pulls[place - first], total = pull, total + pull
            _dense_add(numbers_in, row, pull, state)
        rate, share = rates[step], rates[step] / (stop - first)
        for j in range(0, whole, LANES):
            move = splat(share) * load(state, GAIN, j) * load(state, SUM, j)
            store(
                state,
                THETA,
                j,
                load(state, THETA, j) - fma(splat(rate), load(state, DRIFT, j), move),
            )
            store(state, SUM, j, splat(0.0))
        for j in range(whole, width):
            state[THETA, j] -= share * state[GAIN, j] * state[SUM, j] + rate * state[DRIFT, j]
            state[SUM, j] = 0.0
        state[THETA, last] -= share * state[GAIN, last] * total + rate * state[DRIFT, last]
        for place in range(first, stop if sparse else first):
            for at in range(starts_in[order[place]], starts_in[order[place] + 1]):
                k = np.uintp(width + indices_in[at])
                state[THETA, k] -= share * pulls[place - first] * values_in[at] * state[GAIN, k]
        travelled += rate
        if not math.isfinite(total):
            return
    for j in range(width, last):
        state[THETA, j] -= travelled * state[DRIFT, j]
