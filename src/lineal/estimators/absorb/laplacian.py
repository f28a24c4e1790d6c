"""An approximate Cholesky factor of a graph's Laplacian, as Kyng and Sachdeva make one.

Eliminating a vertex joins all its neighbours to each other. A random tree with the same expected
weights stands in for those edges, so the graph never grows. Chains are eliminated exactly.
"""

from typing import Any

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.numba.simd import fma, inlined, inner, kernel, load, splat, store

_MODULUS, _MULTIPLIER = 2147483647, 48271  # of Lehmer's random numbers


def edges_within(
    starts: Ints, levels: Ints, weights: Floats, repeats: Floats, size: int
) -> tuple[Ints, Floats]:
    """Returns the edges that eliminating each run of rows leaves between their levels.

    A run whose rows all have one level leaves none. `weights` may be empty.
    """
    ends, found = np.empty((len(levels), 2), np.int32), np.empty(len(levels))
    lists, parts = np.full((2, size), -1, np.intp), np.empty((2, size + 1))
    count = int(_eliminate_runs(starts, levels, weights, repeats, lists, parts, ends, found))
    return ends[:count], found[:count]


class Laplacian:
    """The approximate factor for the edges between `ends`, among `size` vertices."""

    def __init__(self, ends: Ints, weights: Floats, size: int, negated: int) -> None:
        """The vertices from `negated` on have the opposite sign, as a second factor's do."""
        self._negated, room = negated, 8 * len(weights)
        while True:
            pivots, inverses = np.zeros((size + 1, 2), np.intp), np.empty(size)
            neighbours, shares = np.empty(room, np.uint32), np.empty(room)
            graph = ends.astype(np.int32).ravel(), weights.copy(), np.empty(ends.size, np.int32)
            lists, parts = np.zeros((5, size), np.intp), np.empty((2, size + 1))
            count = int(_factorise(*graph, lists, parts, pivots, inverses, neighbours, shares))
            if count >= 0:
                break
            room *= 2
        self._factor = pivots[: count + 1], inverses, neighbours, shares

    def add_solution(self, right: Floats, work: Floats, out: Floats) -> None:
        """Adds to `out` the solution in which each component's last vertex is 0."""
        _solve(*self._factor, self._negated, right, work, out)


@inner
def _sort(halves: Any, weights: Any, count: Any) -> None:
    """Shell's sort, by rising weight."""
    gap = count
    while gap > 1:
        gap = max(1, gap * 2 // 5)
        for i in range(gap, count):
            half, weight, j = halves[i], weights[i], i
            while j >= gap and weights[j - gap] > weight:
                halves[j], weights[j] = halves[j - gap], weights[j - gap]
                j -= gap
            halves[j], weights[j] = half, weight


@inlined
def _drawn(tails: Any, i: Any, count: Any, random: Any) -> Any:
    """A neighbour after the i-th, drawn by weight. `tails` sums the weights from each one on."""
    drawn, low, high = tails[i + 1] * (random / _MODULUS), i + 1, count
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if tails[middle] > drawn else (low, middle)
    return low


@kernel
def _eliminate_runs(
    starts: Ints,
    levels_in: Ints,
    weights: Floats,
    repeats: Floats,
    lists: Ints,
    parts: Floats,
    ends: Ints,
    found: Floats,
) -> float:
    """Returns the number of edges."""
    seen, own, merged, tails, edges, random = lists[0], lists[1], parts[0], parts[1], 0, 1
    for run in range(len(repeats)):
        count = 0
        for row in range(starts[run], starts[run + 1]):
            level = levels_in[row]
            if seen[level] < 0:
                seen[level], own[count], merged[count] = count, level, 0.0
                count += 1
            merged[seen[level]] += weights[row] if len(weights) else 1.0
        _sort(own, merged, count)
        tails[count] = 0.0
        for i in range(count - 1, -1, -1):
            tails[i], seen[own[i]] = tails[i + 1] + merged[i], -1
        for i in range(count - 1):
            random = random * _MULTIPLIER % _MODULUS
            ends[edges, 0], ends[edges, 1] = own[i], own[_drawn(tails, i, count, random)]
            found[edges], edges = repeats[run] * merged[i] * (tails[i + 1] / tails[0]), edges + 1
    return float(edges)


@kernel
def _factorise(
    ends: Ints,
    weights: Floats,
    following: Ints,
    lists: Ints,
    parts: Floats,
    pivots: Ints,
    inverses: Floats,
    neighbours: Ints,
    shares: Floats,
) -> float:
    """Returns the number of pivots, or -1 if `shares` is too short.

    Edge e has the halves 2e and 2e + 1. Each leads to its entry of `ends`, and is in the list of
    the other end. A pivot is a vertex with the start of its neighbours.
    """
    heads, degrees, seen, halves, waiting = lists[0], lists[1], lists[2], lists[3], lists[4]
    merged, tails, left = parts[0], parts[1], 0
    for vertex in range(len(heads)):
        heads[vertex] = seen[vertex] = -1
    for half in range(len(ends)):
        vertex = ends[half ^ 1]
        following[half], heads[vertex] = heads[vertex], half
        degrees[vertex] += 1
    for vertex in range(len(heads) - 1, -1, -1):
        if degrees[vertex]:
            waiting[left], left = vertex, left + 1
    most, done, used, random = 2, 0, 0, 1
    while left:  # each round takes the vertices of low degree
        before, left = left, 0
        for place in range(before):
            vertex = waiting[place]
            if degrees[vertex] > most:
                waiting[left], left = vertex, left + 1
                continue
            half, count = heads[vertex], 0
            while half >= 0:
                other, weight = ends[half], weights[half >> 1]
                if weight > 0:
                    weights[half >> 1] = 0.0
                    degrees[other] -= 1
                    if seen[other] < 0:
                        seen[other], halves[count], merged[count] = count, half, 0.0
                        count += 1
                    merged[seen[other]] += weight
                half = following[half]
            _sort(halves, merged, count)
            tails[count] = 0.0
            for i in range(count - 1, -1, -1):
                tails[i], seen[ends[halves[i]]] = tails[i + 1] + merged[i], -1
            if used + count > len(shares):
                return -1.0
            for i in range(count):
                neighbours[used + i], shares[used + i] = ends[halves[i]], merged[i] / tails[0]
            pivots[done, 0], inverses[done] = vertex, 1 / tails[0] if count else 0.0
            done, used = done + 1, used + count
            pivots[done, 1] = used
            for i in range(count - 1):  # its edge now leads to a later neighbour
                random = random * _MULTIPLIER % _MODULUS
                half, other = halves[i], ends[halves[_drawn(tails, i, count, random)]]
                weights[half >> 1] = merged[i] * (tails[i + 1] / tails[0])
                ends[half ^ 1], following[half], heads[other] = other, heads[other], half
                degrees[other] += 1
                degrees[ends[half]] += 1
        if 8 * left > 7 * before:
            most += 1 + most // 4
    return float(done)


@kernel
def _solve(
    pivots: Ints,
    inverses: Floats,
    neighbours: Ints,
    shares: Floats,
    negated: int,
    right: Floats,
    work: Floats,
    out: Floats,
) -> None:
    count = len(pivots) - 1
    for pivot in range(count):
        vertex = pivots[pivot, 0]
        store(work, vertex, 0, load(right, vertex, 0) * splat(1.0 if vertex < negated else -1.0))
    for pivot in range(count):
        value = load(work, pivots[pivot, 0], 0)
        for i in range(np.uintp(pivots[pivot, 1]), np.uintp(pivots[pivot + 1, 1])):
            other = neighbours[i]
            store(work, other, 0, fma(splat(shares[i]), value, load(work, other, 0)))
    for pivot in range(count - 1, -1, -1):
        vertex = pivots[pivot, 0]
        value = load(work, vertex, 0) * splat(inverses[pivot])
        for i in range(np.uintp(pivots[pivot, 1]), np.uintp(pivots[pivot + 1, 1])):
            value = fma(splat(shares[i]), load(work, neighbours[i], 0), value)
        store(work, vertex, 0, value)
        sign = splat(1.0 if vertex < negated else -1.0)
        store(out, vertex, 0, fma(sign, value, load(out, vertex, 0)))
