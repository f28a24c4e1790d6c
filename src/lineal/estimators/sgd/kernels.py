"""The hot loops of SGD, on packed rows. Each takes a `state` with a column for each parameter.

Kernels allocate nothing, so `psis` and `batch_psis` are scratch space for weighted residuals.
"""

import math

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    inlined,
    kernel,
    lane_sum,
    load,
    maximum,
    prefetch_near,
    splat,
    store,
)

CENTRE, THETA, SUM, GAIN, DRIFT, SHRINK, DECAY = range(STATE_ROWS := 7)
SQUARES, REACH = GAIN, DRIFT  # as `describe` uses those two
_LOOKAHEAD_BYTES = 16384

Four = tuple[int, int, int, int]


@inlined
def _fetch(array: Array, index: int) -> None:
    prefetch_near(int(np.intp(array.ctypes.data)) + index * array.itemsize)


@inlined
def _lookahead(width: int) -> int:
    return 4 * min(6, 1 + _LOOKAHEAD_BYTES // (32 * width + 32))


@inlined
def _dense_fits(numbers: Floats, rows: Four, coming: Four, state: Floats, fits: Floats) -> None:
    """Fits four rows, which share their loads of the state, and fetches the coming four."""
    width = numbers.shape[1]
    whole = width - width % LANES
    a = b = c = d = splat(0.0)
    for j in range(0, whole, LANES):
        if j % 8 == 0:
            for row in coming:
                _fetch(numbers, row * width + j)
        centre, theta = load(state, CENTRE, j), load(state, THETA, j)
        a = fma(load(numbers, rows[0], j) - centre, theta, a)
        b = fma(load(numbers, rows[1], j) - centre, theta, b)
        c = fma(load(numbers, rows[2], j) - centre, theta, c)
        d = fma(load(numbers, rows[3], j) - centre, theta, d)
    for row in coming:
        _fetch(numbers, row * width + max(0, width - 8))
        _fetch(numbers, row * width + width - 1)
    sums = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)
    for k in range(4):
        fit = sums[k] + state[THETA, state.shape[1] - 1]
        for j in range(whole, width):
            fit += (numbers[np.uintp(rows[k]), np.uintp(j)] - state[CENTRE, j]) * state[THETA, j]
        fits[k] = fit


@inlined
def _dense_add(numbers: Floats, rows: Four, psis: Floats, state: Floats) -> None:
    width = numbers.shape[1]
    whole = width - width % LANES
    a, b, c, d = splat(psis[0]), splat(psis[1]), splat(psis[2]), splat(psis[3])
    for j in range(0, whole, LANES):
        centre = load(state, CENTRE, j)
        ab = fma(load(numbers, rows[0], j) - centre, a, (load(numbers, rows[1], j) - centre) * b)
        cd = fma(load(numbers, rows[2], j) - centre, c, (load(numbers, rows[3], j) - centre) * d)
        store(state, SUM, j, load(state, SUM, j) + (ab + cd))
    for j in range(whole, width):
        total = 0.0
        for k in range(4):
            total += (numbers[np.uintp(rows[k]), np.uintp(j)] - state[CENTRE, j]) * psis[k]
        state[SUM, j] += total


@inlined
def _psi(residual: float, weight: float, limit: float) -> float:
    """Returns ψ, the derivative of Huber's loss in the fit. Squared loss has no limit."""
    if limit == math.inf:
        return weight * residual
    root = math.sqrt(weight)
    return root * min(max(root * residual, -limit), limit)


@inlined
def _four(first: int, stop: int) -> Four:
    """Returns four places in a row. Past the end, the last one stands in."""
    return (
        min(first, stop - 1),
        min(first + 1, stop - 1),
        min(first + 2, stop - 1),
        min(first + 3, stop - 1),
    )


@inlined
def _chosen(order: Ints, places: Four) -> Four:
    a, b, c, d = places
    return order[np.uintp(a)], order[np.uintp(b)], order[np.uintp(c)], order[np.uintp(d)]


@inlined
def _dense_lengths(numbers: Floats, rows: Four, state: Floats) -> tuple[float, float, float, float]:
    """Returns squared, scaled lengths, over the columns that fill whole vectors."""
    a = b = c = d = splat(0.0)
    for j in range(0, numbers.shape[1] - LANES + 1, LANES):
        centre, gain = load(state, CENTRE, j), load(state, GAIN, j)
        w, x = load(numbers, rows[0], j) - centre, load(numbers, rows[1], j) - centre
        y, z = load(numbers, rows[2], j) - centre, load(numbers, rows[3], j) - centre
        a, b = fma(w * gain, w, a), fma(x * gain, x, b)
        c, d = fma(y * gain, y, c), fma(z * gain, z, d)
    return lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)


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
    """Finds sums, squares and largest sizes about the centre. The target's come last."""
    width, last = numbers_in.shape[1], state.shape[1] - 1
    whole = width - width % LANES
    for row in range(first, stop):
        weight = weights_in[row] if len(weights_in) else 1.0
        by = splat(weight)
        for j in range(0, whole, LANES):
            _fetch(numbers_in, row * width + j + _LOOKAHEAD_BYTES // 32)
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


@inlined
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
    limit: float,
    residuals: Floats,
    psis: Floats,
    measure: bool,
) -> tuple[float, float]:
    """Adds up the gradient. Returns Σ weight · residual² and, to `measure`, the longest row."""
    width, last = numbers_in.shape[1], state.shape[1] - 1
    squares = longest = total = 0.0
    ahead = _lookahead(width)
    for start in range(first, stop, 4):
        rows = _four(start, stop)
        _dense_fits(numbers_in, rows, _four(start + ahead, stop), state, psis)
        lengths = _dense_lengths(numbers_in, rows, state) if measure else (0.0, 0.0, 0.0, 0.0)
        for k in range(4):
            row = np.uintp(rows[k])
            weight = (weights_in[row] if len(weights_in) else 1.0) * (start + k < stop)
            begin, end = (starts_in[row], starts_in[rows[k] + 1]) if len(starts_in) else (0, 0)
            residual = psis[k] - target_in[row]
            for at in range(begin, end):
                residual += values_in[at] * state[THETA, np.uintp(width + indices_in[at])]
            psis[k] = psi = _psi(residual, weight, limit)
            if len(residuals) and start + k < stop:
                residuals[row] = residual * math.sqrt(weight)
            squares, total = squares + psi * residual, total + psi
            for at in range(begin, end):
                state[SUM, np.uintp(width + indices_in[at])] += psi * values_in[at]
            if measure:
                length = lengths[k] + state[GAIN, last]
                for j in range(width - width % LANES, width):
                    length += state[GAIN, j] * (numbers_in[row, j] - state[CENTRE, j]) ** 2
                for at in range(begin, end):
                    length += state[GAIN, width + indices_in[at]] * values_in[at] ** 2
                longest = max(longest, weight * length)
        _dense_add(numbers_in, rows, psis, state)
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
    limit: float,
    psis: Floats,
    batch_psis: Floats,
) -> None:
    """θ ← θ − rate · (gain · mean gradient over the batch + drift), for each batch in `order`.

    An empty target is all zeros. Sparse parameters take their drift at the end, so that a step
    costs only the entries in its batch. A penalty adds a proximal step on every parameter.
    """
    width, last = numbers_in.shape[1], state.shape[1] - 1
    whole, sparse, travelled = width - width % LANES, len(starts_in) > 0, 0.0
    ahead = _lookahead(width)
    penalised = False
    for j in range(last):
        penalised |= state[SHRINK, j] + state[DECAY, j] > 0
    for step in range(len(rates)):
        first, stop = step * batch, min(len(order), (step + 1) * batch)
        total = 0.0
        for start in range(first, stop, 4):
            rows, coming = (
                _chosen(order, _four(start, stop)),
                _chosen(order, _four(start + ahead, len(order))),
            )
            _dense_fits(numbers_in, rows, coming, state, psis)
            for k in range(4):
                row, psi = np.uintp(rows[k]), psis[k]
                if len(target_in):
                    _fetch(target_in, coming[k])
                    psi -= target_in[row]
                if sparse:
                    _fetch(starts_in, order[min(start + k + 2 * ahead, len(order) - 1)])
                    _fetch(indices_in, starts_in[coming[k]])
                    _fetch(values_in, starts_in[coming[k]])
                    for at in range(starts_in[row], starts_in[rows[k] + 1]):
                        i = np.uintp(width + indices_in[at])
                        psi += values_in[at] * (state[THETA, i] - travelled * state[DRIFT, i])
                if len(weights_in):
                    _fetch(weights_in, coming[k])
                psi = _psi(psi, weights_in[row] if len(weights_in) else 1.0, limit)
                psis[k] = batch_psis[start + k - first] = psi = psi * (start + k < stop)
                total += psi
            _dense_add(numbers_in, rows, psis, state)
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
                i = np.uintp(width + indices_in[at])
                state[THETA, i] -= (
                    share * batch_psis[place - first] * values_in[at] * state[GAIN, i]
                )
        for j in range(last if penalised else 0):
            size = max(abs(state[THETA, j]) - rate * state[SHRINK, j], 0.0)
            state[THETA, j] = math.copysign(size, state[THETA, j]) / (1 + rate * state[DECAY, j])
        travelled += rate
        if not math.isfinite(total):
            return
    for j in range(width, last):
        state[THETA, j] -= travelled * state[DRIFT, j]
