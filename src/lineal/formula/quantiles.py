"""Exact quantiles in bounded memory: a sketch brackets each one, and another pass looks inside."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lineal.errors import data_changed
from lineal.linalg.arrays import Floats, Ints, Mask

CAPACITY = 1 << 18
_MOST_PIECES = 256


@dataclass(frozen=True)
class Sketch:
    """Finite values, of which one on level k stands for 2^k. Two sketches add.

    A level beyond the capacity is sorted and hands up the larger of each pair. So the sketch
    undercounts the values up to any bound, by `slack` at most.
    """

    levels: tuple[tuple[Floats, ...], ...]
    capacity: int
    count: int
    low: float
    high: float
    slack: int = 0

    @classmethod
    def of(cls, values: Floats, capacity: int) -> "Sketch":
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(((values,),), capacity, len(values), low, high)

    def __add__(self, other: "Sketch") -> "Sketch":
        levels: list[tuple[Floats, ...]] = []
        rising: tuple[Floats, ...] = ()
        slack = self.slack + other.slack
        while (k := len(levels)) < max(len(self.levels), len(other.levels)) or rising:
            pieces = sum((*self.levels[k : k + 1], *other.levels[k : k + 1]), rising)
            pieces, rising = tuple(filter(len, pieces)), ()
            if sum(map(len, pieces)) > self.capacity:
                (values := np.concatenate(pieces)).sort()
                pieces, rising = (values[len(values) // 2 * 2 :].copy(),), (values[1::2].copy(),)
                slack += 1 << k
            levels.append(pieces if len(pieces) < _MOST_PIECES else (np.concatenate(pieces),))
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Sketch(tuple(levels), self.capacity, self.count + other.count, low, high, slack)

    def brackets(self, ranks: Ints) -> tuple[Floats, Floats]:
        """Bounds on the values that would stand at these places, were all of them sorted."""
        values = np.concatenate([piece for level in self.levels for piece in level])
        if not self.slack:
            values.sort()
            return values[ranks], values[ranks]
        sizes = [sum(map(len, level)) for level in self.levels]
        order = values.argsort()
        ends = np.repeat(1 << np.arange(len(sizes)), sizes)[order].cumsum()
        lower, upper = values[order[ends.searchsorted([ranks - self.slack, ranks], "right")]]
        lower[ranks < self.slack], upper[ranks == 0] = self.low, self.low
        lower[ranks == self.count - 1] = self.high
        return lower, upper


@dataclass(frozen=True)
class Sifted:
    counts: Ints  # in each cell of a sieve
    kept: Sketch

    def __add__(self, other: "Sifted") -> "Sifted":
        return Sifted(self.counts + other.counts, self.kept + other.kept)


@dataclass(frozen=True)
class Sieve:
    """Its cells are the gaps between the edges and, in turn, the edges: ties need only a count."""

    edges: Floats
    keeps: Mask
    capacity: int

    @classmethod
    def within(cls, lower: Floats, upper: Floats, capacity: int) -> "Sieve":
        edges = np.union1d(lower, upper)
        keeps = np.zeros(2 * len(edges) + 1, bool)
        keeps[2::2] = ((lower[:, None] <= edges) & (edges < upper[:, None])).any(axis=0)
        return cls(edges, keeps, capacity)

    def __call__(self, values: Floats) -> Sifted:
        values = np.sort(values)
        ends = np.column_stack([values.searchsorted(self.edges, s) for s in ("left", "right")])
        counts = np.diff(ends.ravel(), prepend=0, append=len(values))
        return Sifted(counts, Sketch.of(values[self.keeps.repeat(counts)], self.capacity))


def quantiles(seen: Sketch, count: int, again: Callable[[Sieve], Sifted]) -> Floats:
    """The extremes, with `count` evenly spaced quantiles (R's type 7) between them.

    `again` passes all the values through a sieve, and is called only if the sketch leaves doubt.
    """
    places = np.linspace(0, 1, count + 2) * (seen.count - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(np.int64)
    below, above = _selected(seen, ranks, again, seen.count).reshape(2, -1)
    knots: Floats = below + (places - np.floor(places)) * (above - below)
    return knots


def _selected(
    seen: Sketch, ranks: Ints, again: Callable[[Sieve], Sifted], total: int, skipped: Ints | int = 0
) -> Floats:
    """The values at these ranks among all. `seen` leaves out the `skipped` that are below each."""
    found, upper = seen.brackets(ranks - skipped)
    if not (doubt := found < upper).any():
        return found
    sieve, ranks = Sieve.within(found[doubt], upper[doubt], seen.capacity), ranks[doubt]
    sifted = again(sieve)
    cells = sifted.counts.cumsum().searchsorted(ranks, "right")
    if sifted.counts.sum() != total or not (cells % 2 | sieve.keeps[cells]).all():
        raise data_changed()
    values, inside = sieve.edges[cells // 2], sieve.keeps[cells]
    if inside.any():
        below = np.where(sieve.keeps, 0, sifted.counts).cumsum()[cells[inside]]
        values[inside] = _selected(sifted.kept, ranks[inside], again, total, below)
    found[doubt] = values
    return found
