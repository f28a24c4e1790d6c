"""Recognises rows of totals, which would be enormous outliers if they were fitted."""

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
from lineal.sources.subtotals import EXACT, ROUNDING, Subtotals, is_telling, texts_of

_LEAST_ROWS = 5  # with fewer, a row may well equal the others' sum by chance
_MOST_NOTES = 50


class _Ending(NamedTuple):
    """A chunk's last row with a number in it, which closing notes may follow."""

    row: int
    values: dict[str, float]


def _ending(numbers: Mapping[str, Floats], rows: int) -> _Ending | None:
    for row in range(rows - 1, max(rows - _MOST_NOTES, 0) - 1, -1):
        values = {name: float(column[row]) for name, column in numbers.items()}
        if not all(map(math.isnan, values.values())) or not values:
            return _Ending(row, values)
    return None


class Step(NamedTuple):
    """What a thread hands on of one chunk."""

    chunk: Chunk
    numbers: Mapping[str, Floats]
    sums: Mapping[str, float]  # of the number columns, without their missing values


class Totals:
    def __init__(self, reader: Reader) -> None:
        self.rows = 0
        self._reader = reader
        self.sums: Counter[str] = Counter()
        self._last: tuple[Chunk, _Ending, int] | None = None
        self._subtotals = Subtotals(reader.store)

    def add(self, step: Step, searching: bool) -> None:
        chunk, numbers, sums = step
        if searching and self._reader.options.footer != 0:
            self._subtotals.add(chunk, numbers, sums)
            if last := _ending({name: numbers[name] for name in sums}, chunk.rows):
                self._last = chunk, last, self.rows + last.row
        self.rows += chunk.rows
        self.sums.update(sums)

    def add_above(self, rows: int, sums: Mapping[str, float]) -> None:
        """Rows of the same file that came before, and were read elsewhere."""
        self.rows += rows
        self.sums.update(sums)
        if self._last:
            self._last = *self._last[:2], self._last[2] + rows

    def check_subtotals(self) -> None:
        """Unlike a final total, these show in a file's first share alone."""
        escape = f", or give {option('footer', 0)} if they are data"
        remedy = f"Delete every row of totals{escape * (not self._reader.store.typed)}."
        self._subtotals.check(self._last[2] if self._last else 0, remedy)

    def check(self) -> None:
        self.check_subtotals()
        if self._last is None:
            return
        store, footer = self._reader.store, self._reader.options.footer
        chunk, (row, last), above = self._last
        if above < 2:
            return
        others = {name: self.sums[name] - value for name, value in last.items() if value}
        near = [name for name in others if math.isclose(last[name], others[name], rel_tol=ROUNDING)]
        if not near and store.typed:
            return
        fields = texts_of(chunk, row)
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
            if math.isclose(last[name], others[name], rel_tol=EXACT)
            and is_telling(last[name], self.rows)
        ]
        gaps = len(fields) < len(store.header) or "" in fields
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
