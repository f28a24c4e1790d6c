"""The summary of a block, and the sum of two summaries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.blocks import ONES, Block, Group, NotFinite
from lineal.moments.origin import Origin
from lineal.numerics.double import Double
from lineal.numerics.tensors import is_tensor


class Pairing(NamedTuple):
    """A table of products: some tile columns by others, summed within each cell of `factors`."""

    groups: tuple[int, int | None]  # None stands for the dense columns
    factors: tuple[int, ...]
    left: list[int]
    right: list[int]

    def shape(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return (len(self.left), len(self.right), *(sizes[factor] for factor in self.factors))


def pairings(groups: Sequence[Group], dense_width: int) -> list[Pairing]:
    """Each group with the dense columns, with itself, and with each later group."""
    values = [[0 if v == ONES else dense_width + v for v in group.values] for group in groups]
    found = []
    for first, group in enumerate(groups):
        found.append(Pairing((first, None), group.factors, values[first], [*range(dense_width)]))
        for second in range(first, len(groups)):
            factors = tuple(sorted({*group.factors, *groups[second].factors}))
            found.append(Pairing((first, second), factors, values[first], values[second]))
    return found


@dataclass(frozen=True, slots=True)
class Moments:
    """Cross-products of the tile's columns. Summaries from one origin add."""

    rows: int
    log_weights: float
    dense: Double
    tables: tuple[Double, ...] = ()  # one for each pairing

    def __add__(self, other: "Moments") -> "Moments":
        tables = []
        for ours, theirs in zip(self.tables, other.tables, strict=True):
            shape = np.maximum(ours.high.shape, theirs.high.shape).tolist()
            tables.append(widened(ours, shape) + widened(theirs, shape))
        return Moments(
            self.rows + other.rows,
            self.log_weights + other.log_weights,
            self.dense + other.dense,
            tuple(tables),
        )


def widened(table: Double, shape: Sequence[int]) -> Double:
    """A table with empty cells for the levels that were found after it was made."""
    if table.high.shape == tuple(shape):
        return table
    wide = Double(np.zeros(shape))
    wide[tuple(map(slice, table.high.shape))] = table
    return wide


def summarise(block: Block, origin: Origin, compiled: bool = False) -> Moments:
    """The sums over one block. `compiled` suits jobs that repay the time Numba takes to load."""
    if is_tensor(block.numbers):
        from lineal.moments import on_device

        dense, log_weights = on_device.products(block, origin)
        if not np.isfinite(dense.high).all():
            raise NotFinite
        return Moments(len(block), log_weights, dense)
    if compiled:
        from lineal.moments.compiled import products
    else:
        from lineal.moments.portable import products
    wanted = pairings(block.groups, len(origin.shift) + 1) if block.groups else []
    dense, tables = products(block, origin, wanted)
    if not math.isfinite(sum([*dense.high.diagonal().tolist(), *(t.high.sum() for t in tables)])):
        raise NotFinite
    log_weights = 0.0 if block.weights is None else float(np.log(block.weights).sum())
    return Moments(len(block), log_weights, dense, tuple(tables))
