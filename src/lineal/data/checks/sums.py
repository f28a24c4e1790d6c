"""Running sums of a table's first number columns, kept at the rows where a total could stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.choice import suits_kernels

COLUMNS = 4  # any others would tell the same
RANKED_COLUMNS = 2

_FIRST_ROWS = 256
_LAST_ROWS = 64
_BLOCK_ROWS = 512
_LARGEST_ROWS = 64  # the sum of a group that is longer than the first rows is among these


class Measures(NamedTuple):
    """What is measured of a long column without gaps."""

    low: float
    high: float
    squares: float
    peaks: Floats  # the greatest size in each block

    @classmethod
    def of(cls, column: Floats) -> "Measures | None":
        """Reads the column once, unless it has a gap or does not suit the kernel."""
        if not (suits_kernels(len(column)) and column.flags.c_contiguous):
            return None
        from lineal.linalg.backends.numba.stretches import stretches

        lows, highs, squares = stretches(column, _BLOCK_ROWS)
        with np.errstate(over="ignore"):
            if not math.isfinite(total := float(squares.sum())):
                return None
        return cls(float(lows.min()), float(highs.max()), total, np.maximum(highs, -lows))


@dataclass(frozen=True)
class Sums:
    """The sums of some columns, with the rows that may be totals.

    Marks the first rows, the last rows and the largest, however the rows came in chunks. Each array
    has a row for each column.
    """

    rows: int
    marks: Ints
    values: Floats  # at the marks
    above: Floats  # the sums of the rows above each mark
    powers: Floats  # the count of values, their sum and the sum of their squares
    floors: Floats  # the size that a row must exceed to be among the largest

    @classmethod
    def of(
        cls,
        columns: Sequence[Floats],
        filled: Sequence[Floats],
        measures: Sequence[Measures | None],
    ) -> "Sums":
        """The `filled` columns have 0 for each missing value."""
        rows = len(columns[0])
        marks = [np.arange(min(rows, _FIRST_ROWS)), np.arange(max(rows - _LAST_ROWS, 0), rows)]
        floors, largest = zip(*map(_largest, filled[:RANKED_COLUMNS], measures), strict=True)
        at = np.unique(np.concatenate([*marks, *largest]))
        stretches = np.array([np.add.reduceat(column, at) for column in filled])
        running = np.hstack([np.zeros((len(filled), 1)), stretches.cumsum(axis=1)])
        pairs = zip(columns, filled, strict=True)
        counts = [
            rows if given is column else int(np.isfinite(given).sum()) for given, column in pairs
        ]
        squares = [
            known.squares if known else np.einsum("i,i", column, column)  # not on BLAS threads
            for column, known in zip(filled, measures, strict=True)
        ]
        powers = np.column_stack([counts, running[:, -1], squares])
        values = np.array([column[at] for column in columns])
        return cls(rows, at, values, running[:, :-1], powers, np.array(floors))

    def __add__(self, other: "Sums") -> "Sums":
        rows = self.rows + other.rows
        marks = np.concatenate([self.marks, self.rows + other.marks])
        values = np.hstack([self.values, other.values])
        sizes = np.abs(finite(values[:RANKED_COLUMNS]))
        floors = np.maximum(np.maximum(self.floors, other.floors), list(map(_floor, sizes)))
        kept = (marks < _FIRST_ROWS) | (marks >= rows - _LAST_ROWS)
        kept |= (sizes > floors[:, None]).any(axis=0)
        with np.errstate(all="ignore"):
            above = np.hstack([self.above, other.above + self.powers[:, 1:2]])
            powers = self.powers + other.powers
        return Sums(rows, marks[kept], values[:, kept], above[:, kept], powers, floors)

    def ending(self) -> Ints:
        """Returns the marks of the last rows, without those that have no number."""
        numbered = np.isfinite(self.values).any(axis=0)
        return np.flatnonzero(numbered & (self.marks >= self.rows - _LAST_ROWS))


def finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _floor(sizes: Floats) -> float:
    """The size of the first row that is not among the largest."""
    if len(sizes) <= _LARGEST_ROWS:
        return 0.0
    return float(np.partition(sizes, ~_LARGEST_ROWS)[~_LARGEST_ROWS])


def _largest(column: Floats, known: Measures | None) -> tuple[float, Ints]:
    """A column's floor, and the rows above it. Only the blocks that can hold one are ranked."""
    starts = np.arange(0, len(column), _BLOCK_ROWS)
    if known:
        peaks = known.peaks
    else:
        highs, lows = np.maximum.reduceat(column, starts), np.minimum.reduceat(column, starts)
        peaks = np.maximum(highs, -lows)
    floor = _floor(peaks)
    rows = (starts[peaks > floor, None] + np.arange(_BLOCK_ROWS)).ravel()
    rows = rows[rows < len(column)]
    sizes = np.abs(column[rows])
    floor = max(floor, _floor(sizes))
    return floor, rows[sizes > floor]
