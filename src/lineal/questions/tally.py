"""Counts of the rows that an answer leaves out or doubts."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lineal.linalg.arrays import Mask
from lineal.prediction.new_rows import NewRows


@dataclass(frozen=True)
class Tally:
    """Counts rows by kind, and keeps the note of the first of each kind."""

    rows: Counter[str] = field(default_factory=Counter)
    first: dict[str, str | None] = field(default_factory=dict)

    def add(self, kind: str, marked: Mask, rows: NewRows | None = None) -> None:
        """Counts the marked rows. With `rows`, the first one's note is kept."""
        if count := int(np.count_nonzero(marked)):
            self.rows[kind] += count
            self.first.setdefault(kind, rows.reason(marked) if rows else None)

    def merged(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, other.first | self.first)
