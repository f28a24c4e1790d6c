"""Places each row by its time and panel, and finds the row some periods before it."""

from typing import NamedTuple

import numpy as np

from lineal.data.batch import codes_of_numbers
from lineal.linalg.arrays import Floats, Ints, Mask

NO_ROW = -1
_TABLE_SPREAD = 8  # cells that are no sparser than this are looked up in a table, with no sort


class Gap(NamedTuple):
    """Whole-number times that no row of the table has, and the rows that needed one."""

    after: float  # the times on both sides of the first such gap
    before: float
    rows: int


class Series:
    """`panels` holds whole numbers from 0, or -1. A row without a time or a panel has no place.

    Whole-number times step by 1. Dates and fractions step to the previous time in any row.
    """

    def __init__(self, times: Floats, panels: Ints | None, dated: bool) -> None:
        self._ranks, self.times = codes_of_numbers(times)
        self.is_whole = not dated and bool((self.times == np.floor(self.times)).all())
        self.placed: Mask = self._ranks >= 0
        cells, size = self._ranks, len(self.times)
        if panels is not None:
            self.placed &= panels >= 0
            cells = np.multiply(panels, size, dtype=np.int64) + cells
            size *= int(panels.max(initial=0)) + 1
        rows = np.flatnonzero(self.placed)
        if len(rows) < len(cells):
            cells, self._ranks = cells[rows], self._ranks[rows]
        self._table: Ints | None = None
        if size <= _TABLE_SPREAD * len(cells):
            narrow = np.min_scalar_type(-len(times) - 1)
            self._table = np.full(size + 1, NO_ROW, narrow)  # its last cell stays empty
            self._table[cells] = rows
        else:
            order = cells.argsort()
            cells, rows, self._ranks = cells[order], rows[order], self._ranks[order]
        self._cells, self._rows = cells, rows

    def first_repeat(self) -> Ints | None:
        """Returns the first two rows that share a time and a panel, if any do."""
        cells, rows = self._cells, self._rows
        if self._table is None:
            repeated = cells[1:][cells[1:] == cells[:-1]]
        elif np.count_nonzero(self._table != NO_ROW) == len(cells):
            return None
        else:
            repeated = cells[self._table[cells] != rows]
        if not len(repeated):
            return None
        among = np.flatnonzero(np.isin(cells, repeated))
        return np.sort(rows[cells == cells[among[rows[among].argmin()]]])[:2]

    def _earlier_ranks(self, periods: int) -> Ints:
        """For each distinct time, the rank of the one so many periods before, or `NO_ROW`."""
        times = self.times if self.is_whole else np.arange(len(self.times), dtype=np.float64)
        found = times.searchsorted(times - periods)
        return np.where(times - times.take(found, mode="clip") == periods, found, NO_ROW)

    def earlier(self, periods: int) -> Ints:
        """Returns for each row the one so many periods before it in its panel, or `NO_ROW`."""
        ranks = self._earlier_ranks(periods)[self._ranks]
        wanted = self._cells + (ranks - self._ranks)
        wanted[ranks == NO_ROW] = -1
        if self._table is not None:
            found = self._table[wanted]
            if len(found) == len(self.placed):
                return found
        else:
            places = self._cells.searchsorted(wanted).clip(max=len(wanted) - 1)
            found = np.where(self._cells[places] == wanted, self._rows[places], NO_ROW)
        earlier = np.full(len(self.placed), NO_ROW)
        earlier[self._rows] = found
        return earlier

    def gap(self, periods: int) -> Gap | None:
        """Returns what a step of so many periods loses to times that the whole table lacks."""
        if not self.is_whole or not len(self.times):
            return None
        wanted = self.times - periods
        lost = (self._earlier_ranks(periods) == NO_ROW) & (wanted > self.times[0])
        if not (lost := lost & (wanted < self.times[-1])).any():
            return None
        end = int(self.times.searchsorted(wanted[lost.argmax()]))
        return Gap(self.times[end - 1], self.times[end], int(lost[self._ranks].sum()))
