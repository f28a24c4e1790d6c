"""Finds rows whose numbers are the sums of other rows, or their statistics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lineal.data.checks.sums import RANKED_COLUMNS, Sums, finite
from lineal.linalg.arrays import Floats, Ints, Mask

MOST_CLOSING_ROWS = 8

_ROUNDING = 5e-3  # shown values are rounded, so their total may be a little off
_EXACT = 1e-9
_FAR = 3  # ranges from zero, past which the values of a column share their first digits
_MOST_GROUPS = 12
_LARGEST_ROWS = 4


@dataclass(eq=False)
class Match:
    """A row whose numbers agree with a statistic of other rows."""

    row: int
    kind: str  # "total", "above" or "below" its group, or the name of a statistic
    group: int  # how many rows it stands for
    values: dict[int, float]  # those that agree, by column
    digits: float  # that agree, and would not by chance; proportional columns count once
    exact_digits: float
    exact_columns: int
    everywhere: bool  # whether no value disagrees
    previous: "Match | None" = None  # the subtotal of the group before
    block: int = 0  # the first of the closing rows that a statistic leaves out


class Search:
    """Looks for rows that are totals, subtotals or statistics of the others.

    Works on the marked rows, between an empty row above the table and one below it.
    """

    def __init__(self, sums: Sums) -> None:
        self.sums, edge = sums, np.zeros((len(sums.values), 1))
        self.rows = np.concatenate([[-1], sums.marks, [sums.rows]])
        self.values = np.hstack([edge, finite(sums.values), edge])
        self.above = np.hstack([edge, sums.above, sums.powers[:, 1:2]])

    def totals(self) -> Iterator[Match]:
        """Yields the rows that may be the sum of all the others.

        A total is half of its column's sum, or a third of it if there are subtotals too.
        """
        everything = np.arange(len(self.rows))
        for copies in (1, 2):
            others = (self.above[:, -1:] - self.values) / copies
            found = np.flatnonzero(_agreement(self.values, others)[0].any(axis=0)).tolist()
            for at in sorted(found, key=lambda at: -abs(self.values[:, at]).sum())[:3]:
                parts = everything[everything != at]
                yield self._match(at, "total", self.sums.rows - 1, others[:, at], parts)

    def subtotals(self, totals: list[Match]) -> Iterator[Match]:
        """Groups are followed from the top, or from a total. Others must add up exactly."""
        after = [int(np.searchsorted(self.rows, m.row)) for m in totals if m.everywhere]
        starts: list[tuple[int, Match | None]] = [
            (at, None) for at in sorted({0, 1, *after, *(at + 1 for at in after)})
        ]
        count, seen = len(self.rows), set[tuple[int, str]]()
        for start, previous in starts:  # which grows meanwhile
            stops = np.arange(start + 1, count)
            for stop, match in self._groups(np.full(len(stops), start), stops, exactly=False):
                if len(seen) < _MOST_GROUPS and (match.row, match.kind) not in seen:
                    seen.add((match.row, match.kind))
                    match.previous = previous if previous and previous.kind == match.kind else None
                    starts.append((stop, match))
                    yield match
        ranked = np.argsort(-abs(self.values[:RANKED_COLUMNS]), kind="stable")
        largest = np.unique(ranked[:, :_LARGEST_ROWS])
        pairs = np.nonzero(largest[:, None] < largest)
        neighbours = np.flatnonzero(np.diff(self.rows) > 2)
        first, last = (
            np.concatenate([largest[side], neighbours + i]) for i, side in enumerate(pairs)
        )
        for _, match in self._groups(first, last, exactly=True):
            if (match.row, match.kind) not in seen:
                yield match

    def _groups(self, starts: Ints, stops: Ints, exactly: bool) -> Iterator[tuple[int, Match]]:
        """The rows between a start and its stop are a group if either of these is their sum."""
        between = self.above[:, stops] - self.above[:, starts] - self.values[:, starts]
        sizes = self.rows[stops] - self.rows[starts] - 1
        for kind, own in (("below", stops), ("above", starts)):
            values = self.values[:, own]
            near, exact = _agreement(values, between)
            if not near.any():
                continue
            # Other columns may hold averages, or repeat a year.
            fits = (exact & (abs(values) >= 2)).any(axis=0) & (sizes > 1)
            if not exactly:
                fits |= near.any(axis=0) & (near | (values == 0)).all(axis=0) & (sizes > 0)
            found = np.flatnonzero(fits)
            if kind == "above":  # the closest, since one row more or less may also be near
                misses = (abs(values - between) * near / abs(values + ~near)).sum(axis=0)
                found = found[np.argsort(misses[found], kind="stable")[: 3 if exactly else 1]]
            elif len(found) > 2 and not exactly and sizes[found[2]] == sizes[found[0]] + 2:
                continue  # in a series that doubles, row after row is the sum of those above
            for i in found[:3]:
                parts = np.arange(starts[i] + 1, stops[i])
                yield int(stops[i]), self._match(own[i], kind, sizes[i], between[:, i], parts)

    def statistics(self) -> Iterator[Match]:
        """Closing rows, each compared with the rows that are left without the last few."""
        ending = self.sums.ending()[:~MOST_CLOSING_ROWS:-1]
        values = self.values[:, ending + 1]
        terms = np.array([np.isfinite(self.sums.values[:, ending]), values, values**2])
        count, total, squares = self.sums.powers.T[:, :, None] - terms.cumsum(axis=2)
        spread = squares - total**2 / count
        kinds = ["sum", "mean", "count", "standard deviation", "standard deviation"]
        expected = np.stack(
            [total, total / count, count, *(np.sqrt(spread / n) for n in (count - 1, count))], 1
        )
        shown = values[:, None, :, None]
        near = _agreement(shown, expected[:, :, None, :], _half_unit(values)[:, None, :, None])[0]
        fits = near.any(axis=0) & (near | (shown == 0)).all(axis=0)
        for kind, row, block in np.argwhere(np.triu(fits)).tolist():
            first = int(self.sums.marks[ending[block]])
            if first >= 5:
                wanted = expected[:, kind, block]
                wanted = np.where(near[:, kind, row, block], wanted, np.nan)
                parts = np.arange(1, ending[block] + 1)
                match = self._match(ending[row] + 1, kinds[kind], first, wanted, parts, np.inf)
                match.block = first
                yield match

    def _match(
        self, at: int, kind: str, group: int, expected: Floats, parts: Ints, slack: float = 0
    ) -> Match:
        values = self.values[:, at]
        near, exact = _agreement(values, expected, slack)
        everywhere = bool((near | (values == 0)).all())
        agreeing = {c: float(values[c]) for c in np.flatnonzero(near).tolist()}
        units = 2 * _half_unit(values)
        digits: dict[object, tuple[float, bool]] = {}
        columns = 0
        for column, value in agreeing.items():
            shown = self.values[column, parts]
            shown = shown[shown != 0]
            # A count of dummies, or a row that repeats another, is met by chance.
            small = abs(value) < 2 * group and value.is_integer() and kind != "count"
            if group < 2 or small or (not slack and value in shown):
                continue
            miss = max(abs(value - expected[column]), units[column])
            shape = tuple(f"{part / value:.2g}" for part in shown[-3:]) or column
            size, is_exact = abs(value), bool(exact[column])
            if kind == "mean" and len(shown) and size > _FAR * np.ptp(shown):
                size = _FAR * float(np.ptp(shown))  # the digits that all rows share prove nothing
                is_exact = abs(value - expected[column]) < _EXACT * size
            found = min(math.log10(max(size / miss, 1)), 9), is_exact
            digits[shape] = max(found, digits.get(shape, found))
            columns += is_exact
        return Match(
            int(self.rows[at]),
            kind,
            int(group),
            agreeing,
            sum(count for count, is_exact in digits.values() if is_exact or everywhere),
            sum(count for count, is_exact in digits.values() if is_exact),
            columns,
            everywhere,
        )


def _agreement(values: Floats, expected: Floats, slack: Floats | float = 0) -> tuple[Mask, Mask]:
    """Which values are as expected but for rounding, and which are so exactly."""
    misses, sizes = abs(values - expected), abs(values)
    near = (misses < _ROUNDING * sizes) | ((misses <= slack) & (sizes > 0))
    return near, misses < _EXACT * sizes


def _half_unit(values: Floats) -> Floats:
    """Of the last decimal that each value shows."""
    scaled = values[..., None] * 10.0 ** np.arange(10)
    whole = abs(scaled - np.rint(scaled)) < _EXACT / 1000 * abs(scaled)
    return np.where(whole.any(axis=-1), 0.5 * 10.0 ** -whole.argmax(axis=-1), 1e-13 * abs(values))
