"""Recognises a final row of totals, which would be an enormous outlier if it were fitted."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from lineal.errors import LinealError, listed, quoted
from lineal.numerics.arrays import Floats
from lineal.sources.options import option
from lineal.sources.reader import Reader
from lineal.sources.spelling import is_total
from lineal.sources.store import Chunk

_LEAST_ROWS = 5  # with fewer, a row may well equal the others' sum by chance
_MOST_NOTES = 50
_EMPTY = {"", "None", "nan", "NaT", "<NA>"}


class Ending(NamedTuple):
    """A chunk's last row with a number in it, which closing notes may follow."""

    row: int
    values: dict[str, float]


def ending(numbers: Mapping[str, Floats], rows: int) -> Ending | None:
    for row in range(rows - 1, max(rows - _MOST_NOTES, 0) - 1, -1):
        values = {name: float(column[row]) for name, column in numbers.items()}
        if not all(map(math.isnan, values.values())) or not values:
            return Ending(row, values)
    return None


class Totals:
    def __init__(self, reader: Reader) -> None:
        self.rows = 0
        self._reader = reader
        self.sums: Counter[str] = Counter()
        self._last: tuple[Chunk, Ending, int] | None = None

    def add(self, chunk: Chunk, sums: dict[str, float], last: Ending | None) -> None:
        if last:
            self._last = chunk, last, self.rows + last.row
        self.rows += chunk.rows
        self.sums.update(sums)

    def add_above(self, rows: int, sums: Mapping[str, float]) -> None:
        """Rows of the same file that came before, and were read elsewhere."""
        self.rows += rows
        self.sums.update(sums)
        if self._last:
            self._last = *self._last[:2], self._last[2] + rows

    def check(self) -> None:
        store, footer = self._reader.store, self._reader.options.footer
        if self._last is None or footer == 0:
            return
        chunk, (row, last), above = self._last
        if above < 2:
            return
        others = {name: self.sums[name] - value for name, value in last.items() if value}
        # Shown values are rounded, so their total may be a little off.
        near = [name for name in others if math.isclose(last[name], others[name], rel_tol=5e-3)]
        if not near and store.typed:
            return
        fields = [str(field).strip() for field in chunk.fields(row)]
        words = [
            field
            for column, field in enumerate(fields[: len(store.header)])
            if is_total(field)
            and (near or (field == next(filter(None, fields)) and len(field) < 13))
            and (near or field not in store.sample(column)[:above])
        ]
        exact = [
            name
            for name in near
            if math.isclose(last[name], others[name], rel_tol=1e-9)
            and (abs(last[name]) >= 2 * self.rows or float(f"{last[name]:.3g}") != last[name])
        ]
        gaps = len(fields) < len(store.header) or not _EMPTY.isdisjoint(fields)
        if not words and not (above >= _LEAST_ROWS and len(exact) + gaps >= 2):
            return
        signs = [f"it says {quoted(word)}" for word in words[:1]]
        signs += [
            f"{last[n]:.15g} in column {quoted(n)} is the sum of the rows above" for n in near[:1]
        ]
        remedy = "Delete it."
        if not store.typed:
            skipped = (footer or 0) + self.rows - above
            remedy = f"Skip it with {option('footer', skipped)}, or give 0 there if it is data."
        raise LinealError(f"{chunk.where(row)} is a row of totals: {listed(signs)}. {remedy}")
