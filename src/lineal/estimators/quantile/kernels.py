"""The pivots of `Simplex`, for rows that are held as dense columns."""

import math

from lineal.estimators.quantile.programme import TINY
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.numba.simd import inlined, inner, kernel


@inlined
def _dual(side: float, quantile: float) -> float:
    return quantile if side > 0 else quantile - 1 if side < 0 else 0.0


@inlined
def _push(times: Floats, heap: Ints, size: int, time: float, row: int) -> None:
    at = size
    while at > 0 and times[(at - 1) // 2] < time:
        times[at], heap[at] = times[(at - 1) // 2], heap[(at - 1) // 2]
        at = (at - 1) // 2
    times[at], heap[at] = time, row


@inlined
def _replace_top(times: Floats, heap: Ints, size: int) -> None:
    """Sinks the entry that lies just past the heap's end, from the top."""
    at, child = 0, 1
    while child < size:
        if child + 1 < size and times[child + 1] > times[child]:
            child += 1
        if times[child] <= times[size]:
            break
        times[at], heap[at] = times[child], heap[child]
        at = child
        child = 2 * child + 1
    times[at], heap[at] = times[size], heap[size]


@inner
def _met(
    gaps: Floats, rates: Floats, counts: Floats, fall: float, times: Floats, heap: Ints
) -> int:
    """Leaves the rows that the fit meets in a heap, the last on top, and returns their number."""
    size, total, limit = 0, 0.0, math.inf
    for i in range(len(gaps)):
        if not gaps[i] < limit * rates[i]:
            continue
        _push(times, heap, size, gaps[i] / rates[i], i)
        size, total = size + 1, total + counts[i] * rates[i]
        while size > 1 and total - counts[heap[0]] * rates[heap[0]] >= fall:
            total -= counts[heap[0]] * rates[heap[0]]
            size -= 1
            _replace_top(times, heap, size)
        if total >= fall:
            limit = times[0]
    return size if limit < math.inf else 0


@inlined
def _turn(
    by_column: Floats,
    counts: Floats,
    sides: Floats,
    gradient: Floats,
    quantile: float,
    row: int,
    side: float,
) -> None:
    change = counts[row] * (_dual(side, quantile) - _dual(sides[row], quantile))
    sides[row] = side
    for k in range(len(gradient)):
        gradient[k] += change * by_column[k, row]


@inner
def _steepest(
    counts: Floats, basis: Ints, edges: Floats, gradient: Floats, quantile: float, tolerance: float
) -> tuple[int, float, float, float]:
    """Returns the edge's place, or −1 if none falls, with its side, its slope and its length."""
    place, side, slope, length = -1, 0.0, -tolerance, 0.0
    for j in range(len(basis)):
        dual = square = 0.0
        for k in range(len(basis)):
            dual -= gradient[k] * edges[k, j]
            square += edges[k, j] * edges[k, j]
        upper = counts[basis[j]] * quantile - dual
        lower, norm = dual - counts[basis[j]] * (quantile - 1), math.sqrt(square)
        if min(upper, lower) < slope * norm:
            place, slope, length = j, min(upper, lower) / norm, norm
            side = 1.0 if upper < lower else -1.0
    return place, side, slope, length


@kernel
def pivots(
    by_column: Floats,
    counts: Floats,
    sides: Floats,
    gaps: Floats,
    basis: Ints,
    edges: Floats,
    gradient: Floats,
    rates: Floats,
    times: Floats,
    heap: Ints,
    quantile: float,
    tolerance: float,
    rounding: float,
    most: int,
) -> float:
    """Returns how many pivots it took, up to `most`, or −1 if the loss falls without end."""
    size, count = by_column.shape
    for done in range(most):
        place, side, slope, length = _steepest(counts, basis, edges, gradient, quantile, tolerance)
        if place < 0:
            return float(done)
        for i in range(count):
            rates[i] = 0.0
        for k in range(size):
            by = -side * edges[k, place] / length
            for i in range(count):
                rates[i] += by * by_column[k, i]
        for i in range(count):
            rates[i] *= sides[i]
        met = _met(gaps, rates, counts, -slope - rounding / 2, times, heap)
        if met == 0:
            return -1.0
        leaving, entering, step = basis[place], heap[0], times[0]
        for i in range(count):
            gaps[i] = abs(gaps[i] - step * rates[i]) + TINY
        gaps[leaving], basis[place] = step / length + TINY, entering
        _turn(by_column, counts, sides, gradient, quantile, entering, 0.0)
        _turn(by_column, counts, sides, gradient, quantile, leaving, side)
        for i in range(1, met):
            _turn(by_column, counts, sides, gradient, quantile, heap[i], -sides[heap[i]])
        shares = times  # which the heap has done with
        for j in range(size):
            shares[j] = 0.0
            for k in range(size):
                shares[j] += by_column[k, entering] * edges[k, j]
        for k in range(size):
            part = edges[k, place] / shares[place]
            for j in range(size):
                edges[k, j] -= part * shares[j]
            edges[k, place] = part
    return float(most)
