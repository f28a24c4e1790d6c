"""What one chunk tells of cells and rows that are not data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lineal.data.checks.codes import Ends
from lineal.data.checks.sums import COLUMNS, Sums, finite
from lineal.linalg.arrays import Floats


class Searched(NamedTuple):
    columns: tuple[str, ...] = ()
    weights: str | None = None  # a column


@dataclass(frozen=True)
class Summary:
    """Small and picklable. `a + b` stands for the rows of `a` and then those of `b`."""

    rows: int = 0
    ends: Mapping[str, Ends] = field(default_factory=dict)
    sums: Sums | None = None  # of the first columns in `ends`
    gappy: frozenset[str] = frozenset()  # columns with a missing or infinite value
    last_fields: tuple[str, ...] = ()  # of a text file's last row with a number

    @classmethod
    def of(
        cls, rows: int, columns: Mapping[str, Floats], weights: Floats | None = None
    ) -> "Summary":
        """A row without weight is not fitted, so it may hold codes."""
        if not rows or not columns:
            return cls(rows)
        ends, gappy = {}, set()
        used = None if weights is None or weights.min() > 0 else weights > 0
        for name, values in columns.items():
            low, high = float(values.min()), float(values.max())
            if not math.isfinite(high - low):
                gappy.add(name)
            if name in gappy or used is not None:
                values = values[np.isfinite(values) & (True if used is None else used)]
                low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
            ends[name] = Ends.sampled(values, low, high) if len(values) else Ends()
        names = list(columns)[:COLUMNS]
        filled = [finite(columns[name]) if name in gappy else columns[name] for name in names]
        with np.errstate(all="ignore"):
            sums = Sums.of([columns[name] for name in names], filled)
        return cls(rows, ends, sums, frozenset(gappy))

    def __add__(self, other: "Summary") -> "Summary":
        if not self.sums or not other.sums:
            found = self if self.sums else other
            return Summary(
                self.rows + other.rows, found.ends, found.sums, found.gappy, found.last_fields
            )
        return Summary(
            self.rows + other.rows,
            {name: ends + other.ends[name] for name, ends in self.ends.items()},
            self.sums + other.sums,
            self.gappy | other.gappy,
            other.last_fields or self.last_fields,
        )
