"""Recognises rows of subtotals: their numbers are the sums of the rows since the last one.

Each of the first rows is compared with the sums above it. A group that is longer than those has a
sum far larger than any of them, so further down only the rows that stand out are compared.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from lineal.errors import LinealError, listed, quoted
from lineal.numerics.arrays import Floats, Ints
from lineal.sources.spelling import mentions_total
from lineal.sources.store import Chunk, Store

ROUNDING = 5e-3  # shown values are rounded, so their total may be a little off
EXACT = 1e-9

_HEAD_ROWS = 1024
_COLUMNS = 4  # that are compared; any others would tell the same
_WATCHED_COLUMNS = 2
_MOST_STANDING_OUT = 8
_MOST_MATCHES = 16
_PROOF = 6  # points, for a match and those that lead to it
_BEARERS = 8  # of a label, that show whether ordinary rows have it too
_EMPTY = {"NaN", "", "None", "nan", "NaT", "<NA>"}


def is_telling(total: float, rows: int) -> bool:
    """Whether a sum has too many digits to be met by chance, unlike a count of dummies."""
    return abs(total) >= 2 * rows or float(f"{total:.3g}") != total


def texts_of(chunk: Chunk, row: int) -> list[str]:
    """All the fields of a row, with "" for an empty one."""
    return list(map(_text, chunk.fields(row)))


def _text(field: object) -> str:
    return "" if (text := str(field).strip()) in _EMPTY else text


@dataclass
class _Match:
    """A row whose numbers are the sums of the rows since the `previous` match, or the top."""

    chunk: Chunk
    row: int  # in the chunk
    number: int  # in the file
    previous: "_Match | None"
    values: dict[str, float]  # those that agree
    surprise: int
    everywhere: bool  # whether no value disagrees
    exact: bool
    sums_after: Floats

    @property
    def group(self) -> int:
        return self.number - (self.previous.number + 1 if self.previous else 0)

    def evidence(self, is_ordinary: Callable[[int, str], bool]) -> tuple[float, list[str]]:
        """Numbers can agree by chance, so a label that sets the row apart counts most."""
        if not self.surprise and self.group > 1:  # reading a row can be slow
            return 0, []
        beside = self.row - 1 if self.row else min(1, self.chunk.rows - 1)
        pairs = zip(texts_of(self.chunk, self.row), texts_of(self.chunk, beside), strict=False)
        own = [
            field
            for column, (field, other) in enumerate(pairs)
            if field != other
            and (not field or mentions_total(field))
            and not is_ordinary(column, field)
        ]
        points = self.surprise * (1 if self.everywhere else 0.75)
        if word := next(filter(None, own), None):
            return 3 * (points if self.group > 1 else 1), [f"it says {quoted(word)}"]
        if own:
            return 2 * points, ["it has an empty cell"]
        return min(points, _PROOF / 2) * (self.everywhere and self.exact and self.group > 2), []


def _surprise(totals: Floats, rows: int, groups: Floats) -> int:
    """How hard it is to meet these sums by chance. `groups` are those of the `rows` at hand."""
    points: dict[object, int] = {}
    for column, (total, parts) in enumerate(zip(totals.tolist(), groups, strict=True)):
        if np.count_nonzero(parts) + rows - len(parts) >= 2 and is_telling(total, rows):
            stands_out = abs(total) > 1.2 * abs(parts).max(initial=0)
            # Proportional columns, such as a price and its tax, tell the same and count once.
            shape = tuple(f"{part / total:.2g}" for part in parts[parts != 0][-3:]) or column
            found = 1 + bool(stands_out and float(f"{total:.2g}") != total)
            points[shape] = max(found, points.get(shape, 0))
    return sum(points.values())


class Subtotals:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = 0
        self._sums = np.zeros(0)
        self._largest = np.zeros(_WATCHED_COLUMNS)  # in the first rows
        self._matches: list[_Match] = []

    def add(self, chunk: Chunk, numbers: Mapping[str, Floats], sums: Mapping[str, float]) -> None:
        names = list(itertools.islice(sums, _COLUMNS))
        if names and chunk.rows:
            if not self._rows:
                self._sums = np.zeros(len(names))
            if len(self._matches) < _MOST_MATCHES and self._rows + chunk.rows > 2:
                with np.errstate(all="ignore"):
                    self._compare(chunk, names, [numbers[name] for name in names])
            self._sums = self._sums + [sums[name] for name in names]
            self._rows += chunk.rows

    def _standing_out(self, columns: list[Floats], start: int) -> Ints:
        since = self._sums - (self._matches[-1].sums_after if self._matches else 0)
        rows = []
        for column, largest, total in zip(columns, self._largest, since, strict=False):
            limit, rest = max(2 * largest, abs(total) / 4), column[start:]
            if len(rest) and not -limit <= rest.min() <= rest.max() <= limit:  # or NaN
                rows += (start + np.flatnonzero(abs(rest) > limit)[:_MOST_STANDING_OUT]).tolist()
        return np.array(sorted(set(rows)), np.intp)

    def _compare(self, chunk: Chunk, names: list[str], columns: list[Floats]) -> None:
        head = min(max(_HEAD_ROWS - self._rows, 0), chunk.rows)
        for i, column in enumerate(columns[:_WATCHED_COLUMNS] if head else ()):
            self._largest[i] = np.fmax.reduce(abs(column[:head]), initial=self._largest[i])
        rows = np.concatenate([np.arange(head), self._standing_out(columns, head)])
        if not len(rows):
            return
        filled = np.array([column[: rows[-1] + 1] for column in columns])
        filled[np.isnan(filled)] = 0
        values = filled[:, rows]
        # Each stretch runs from one of the rows up to the next.
        stretches = np.add.reduceat(filled, rows, axis=1)
        start = self._sums + filled[:, : rows[0]].sum(axis=1)
        above = start[:, None] + stretches.cumsum(axis=1) - stretches
        sizes, numbers = abs(values), self._rows + rows
        for previous in itertools.chain([None], self._matches):  # which grows meanwhile
            first = previous.number + 1 if previous else 0
            gaps = abs(above - values - (previous.sums_after[:, None] if previous else 0))
            near, exact = gaps < ROUNDING * sizes, gaps < EXACT * sizes
            everywhere = near.any(axis=0) & (near | (sizes == 0)).all(axis=0)
            # Other columns may hold averages, or repeat a year.
            partly = (exact & (sizes >= 2)).any(axis=0) & (numbers > first + 1)
            found = np.flatnonzero((everywhere & (numbers > first)) | partly)
            if len(found) > 2 and numbers[found[2]] == numbers[found[0]] + 2:
                continue  # in a series that doubles, row after row is the sum of those above
            for i in found[: min(3, _MOST_MATCHES - len(self._matches))].tolist():
                agreeing = np.flatnonzero((near if everywhere[i] else exact)[:, i]).tolist()
                group = filled[agreeing, max(first - self._rows, 0) : rows[i]]
                match = _Match(
                    chunk,
                    int(rows[i]),
                    int(numbers[i]),
                    previous,
                    {names[column]: float(values[column, i]) for column in agreeing},
                    _surprise(values[agreeing, i], numbers[i] - first, group),
                    bool(everywhere[i]),
                    bool((near == exact)[:, i].all()),
                    above[:, i] + values[:, i],
                )
                self._matches.append(match)

    def _is_ordinary(self, column: int, field: str) -> bool:
        """Whether rows that are no sums mostly have it, as with gaps, or a firm called Total."""
        try:
            sample = self._store.sample(column) if column < len(self._store.header) else []
        except (LinealError, pl.exceptions.PolarsError):  # a column of lists, which is not in use
            return True
        bearers = [row for row, cell in enumerate(sample) if _text(cell) == field][:_BEARERS]
        sums = len({match.number for match in self._matches}.intersection(bearers))
        return len(bearers) > 4 * max(sums, 1)

    def check(self, last_row: int, remedy: str) -> None:
        """A total in the `last_row` that stands alone has another remedy, and is left out."""
        chains: dict[int, tuple[float, _Match, list[str]]] = {}
        for match in self._matches:
            points, signs = match.evidence(self._is_ordinary)
            earlier, first, its_signs = chains.get(id(match.previous), (0, match, signs))
            if points:
                chains[id(match)] = earlier + points, first, its_signs
            if earlier + points >= _PROOF and first.number < last_row:
                name, value = next(iter(first.values.items()))
                rows = "the row" if first.group == 1 else f"the {first.group:,} rows"
                sign = f"{value:.15g} in column {quoted(name)} is the sum of {rows} above"
                raise LinealError(
                    f"{first.chunk.where(first.row)} is a row of subtotals: "
                    f"{listed([*its_signs, sign])}. {remedy}"
                )
