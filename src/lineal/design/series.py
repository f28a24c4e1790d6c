"""Places each row by its time and panel, and finds the row some periods before it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Labels
from lineal.linalg.arrays import Floats, Ints, Mask

NO_ROW = -1
_RARE = 2  # times fewer rows than both its neighbours have
_LONG_STEP, _LONGEST_HOLIDAY = 1.5, 7  # in usual steps, and in days
_TABLE_SPREAD = 8  # cells that are no sparser than this are looked up in a table, with no sort


class Gap(NamedTuple):
    """Whole-number times that no row of the table has, and the rows that needed one."""

    after: float  # the times on both sides of the first such gap
    before: float
    rows: int


class Stray(NamedTuple):
    """A time that few series have, which is a period all the same."""

    time: float
    rows: int
    lost: int  # the rows of the following time, less its own


def ranked(values: Floats) -> tuple[Ints, Floats]:
    """Returns each value's rank, or -1 if it is not finite, and the distinct values in order."""
    if not (finite := np.isfinite(values)).all():
        ranks = np.full(len(values), -1, np.int32)
        ranks[finite], found = ranked(values[finite])
        return ranks, found
    codes, unsorted = distinct.numbered(values)
    found = np.asarray(unsorted)
    if (found[1:] > found[:-1]).all():
        return codes, found
    order, ranks = found.argsort(), np.empty(len(found), np.int32)
    ranks[order] = np.arange(len(found))
    return distinct.recoded(codes, ranks), found[order]


class Series:
    """The rows of a table, indexed by their time and panel.

    `panels` holds whole numbers from 0, or -1. A row without a time or a panel has no place.
    Whole-number times step by 1. Dates and fractions step to the previous time in any row.
    """

    def __init__(self, times: Floats, panels: Ints | None, dated: bool) -> None:
        self._ranks, self.times = ranked(times)
        self.is_whole = not dated and bool((self.times == np.floor(self.times)).all())
        self.placed: Mask = self._ranks >= 0
        size = len(self.times) * (1 if panels is None else int(panels.max(initial=0)) + 1)
        whole = np.int32 if max(size, len(times)) < 2**31 - 2 else np.int64
        cells: Ints = np.add(self._ranks, 1, dtype=whole)  # cell 0 stays empty
        if panels is not None:
            self.placed &= panels >= 0
            cells += np.multiply(panels, len(self.times), dtype=whole)
        rows: Ints = np.arange(len(cells), dtype=whole)
        if not self.placed.all():
            cells, rows, self._ranks = (each[self.placed] for each in (cells, rows, self._ranks))
        self._size = size
        self._table: Ints | None = None
        if size <= _TABLE_SPREAD * len(cells):
            self._table = np.full(size + 1, NO_ROW, whole)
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
        return np.where(times - times[found] == periods, found, NO_ROW)

    def earlier(self, periods: int) -> Ints:
        """Returns for each row the one so many periods before it in its panel, or `NO_ROW`."""
        ranks = self._earlier_ranks(periods)
        steps = np.where(ranks == NO_ROW, self._size, np.arange(len(ranks)) - ranks)
        wanted = self._cells - steps.astype(self._cells.dtype).take(self._ranks)
        if self._table is not None:
            found: Ints = self._table.take(wanted, mode="clip")
            if len(found) == len(self.placed):
                return found
        else:
            places = self._cells.searchsorted(wanted)
            found = np.where(self._cells[places] == wanted, self._rows[places], NO_ROW)
        earlier = np.full(len(self.placed), NO_ROW)
        earlier[self._rows] = found
        return earlier

    def gap(self, periods: int) -> Gap | None:
        """Returns what a step of so many periods loses to times that the whole table lacks."""
        if not len(self.times):
            return None
        wanted = self.times - periods
        lost = (self._earlier_ranks(periods) == NO_ROW) & (wanted > self.times[0])
        if not lost.any():
            return None
        end = int(self.times.searchsorted(wanted[lost.argmax()]))
        return Gap(self.times[end - 1], self.times[end], int(lost[self._ranks].sum()))

    def stray(self) -> Stray | None:
        """Returns the inner time that leaves most rows without the one before, if any is rare."""
        counts = np.bincount(self._ranks, minlength=len(self.times))
        neighbours = np.minimum(counts[:-2], counts[2:])
        rare = np.flatnonzero((counts[1:-1] > 0) & (_RARE * counts[1:-1] < neighbours)) + 1
        if not len(rare):
            return None
        worst = rare[(lost := counts[rare + 1] - counts[rare]).argmax()]
        return Stray(self.times[worst], int(counts[worst]), int(lost.max()))

    def leap(self) -> tuple[float, float, float] | None:
        """Returns the dates around the longest step, and the usual step, if periods are absent."""
        if len(steps := np.diff(self.times)) < 2:
            return None
        usual, longest = float(np.sort(steps)[(len(steps) - 1) // 2]), int(steps.argmax())
        if steps[longest] <= max(_LONG_STEP * usual, _LONGEST_HOLIDAY):
            return None
        return self.times[longest], self.times[longest + 1], usual


def joined_ids(parts: Sequence[Any]) -> tuple[Ints, Sequence[str] | Floats]:
    """Numbers ids that were read in parts. Returns each row's code or -1, and the ids."""
    if isinstance(parts[0], Labels):
        return distinct.joined_labels(parts)
    return ranked(np.concatenate(parts))
