"""What one chunk tells of cells and rows that are not data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lineal.data.batch import Batch
from lineal.data.checks.codes import Ends
from lineal.data.checks.sums import COLUMNS, Measures, Sums, finite
from lineal.linalg.arrays import Mask


class Condition(NamedTuple):
    """Chooses the rows of a fit. The others may be totals, and may hold codes."""

    columns: tuple[str, ...]
    meets: Callable[[Batch], Mask]


class Searched(NamedTuple):
    """The columns that a pass searches for totals and codes, and the rows that count."""

    columns: tuple[str, ...] = ()
    weights: str | None = None  # a column
    condition: Condition | None = None


@dataclass(frozen=True)
class Summary:
    """What the search for totals and codes keeps of some rows.

    Small and picklable. `a + b` stands for the rows of `a` and then those of `b`.
    """

    rows: int = 0
    ends: Mapping[str, Ends] = field(default_factory=dict)
    sums: Sums | None = None  # of the first columns in `ends`
    left_out: frozenset[int] = frozenset()  # the marked rows that do not meet the condition

    @classmethod
    def of(cls, batch: Batch, searched: Searched) -> "Summary":
        """Summarises the searched columns, and gives the batch the extremes of those without gaps.

        A row without weight is not fitted, so it may hold codes.
        """
        if not batch.rows or not searched.columns:
            return cls(batch.rows)
        weights, ends = batch.numbers.get(searched.weights or ""), {}
        used = None if weights is None or weights.min() > 0 else weights > 0
        met = searched.condition.meets(batch) if searched.condition else None
        if met is not None:
            used = met if used is None else used & met
        measures = [Measures.of(batch.numbers[name]) for name in searched.columns]
        for name, known in zip(searched.columns, measures, strict=True):
            values = batch.numbers[name]
            low, high = known[:2] if known else (float(values.min()), float(values.max()))
            if math.isfinite(high - low):
                batch.extremes[name] = low, high
            if name not in batch.extremes or used is not None:
                values = values[np.isfinite(values) & (True if used is None else used)]
                low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
            ends[name] = Ends.sampled(values, low, high) if len(values) else Ends()
        first = {name: batch.numbers[name] for name in searched.columns[:COLUMNS]}
        filled = [x if name in batch.extremes else finite(x) for name, x in first.items()]
        with np.errstate(all="ignore"):
            sums = Sums.of(list(first.values()), filled, measures[:COLUMNS])
        left_out = [] if met is None else sums.marks[~met[sums.marks]].tolist()
        return cls(batch.rows, ends, sums, frozenset(left_out))

    def __add__(self, other: "Summary") -> "Summary":
        if not self.sums or not other.sums:
            found = self if self.sums else other
            return Summary(self.rows + other.rows, found.ends, found.sums, found.left_out)
        ends = {name: ends + other.ends[name] for name, ends in self.ends.items()}
        sums, left_out = self.sums + other.sums, self.left_out
        if left_out := left_out.union(self.rows + row for row in other.left_out):
            left_out = left_out.intersection(sums.marks.tolist())
        return Summary(self.rows + other.rows, ends, sums, left_out)
