"""Refuses rows of totals and other statistics, which would be enormous outliers in a fit.

Numbers can agree by chance, so the less a row's label says, the more digits have to agree.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from lineal.data.checks.matches import MOST_CLOSING_ROWS, Match, Search
from lineal.data.checks.summary import Summary
from lineal.data.closing import Lined
from lineal.data.faults import Fault, TotalRow
from lineal.data.reader import Reader
from lineal.data.source import Chunk, Source
from lineal.data.spelling import is_note, is_total, mentions_total
from lineal.errors import LinealError, file_option, listed, quoted
from lineal.place import Place

# Reads some rows of a file again, in order, and asks something of each.
Look = Callable[[Sequence[int], Callable[[Chunk, int], Any]], list[Any]]

_PROOF = 6.0  # digits
_GAP = 1.5  # the digits that an empty cell is worth
_LEAST_ROWS = 5  # with fewer, a row may well equal the others' sum by chance
_LONG_GROUP = 50
_BEARERS = 12  # of a label, that show whether ordinary rows have it too
_EMPTY = {"NaN", "", "None", "nan", "NaT", "<NA>"}
_ROWS = {"total": "totals", "sum": "totals", "above": "subtotals", "below": "subtotals"}
_COUNTED = re.compile(r"(?i)(rows|records|lines|cases|observations|obs)\.?")
_OTHER_NAMES = re.compile(
    r"(?i)\W*(m|(min|max)(imum)?|median|var(iance)?|range|s\.?e|[257][05]%)\W*"
)
_NAMES = {
    "mean": re.compile(r"(?i)\W*(mean|average|avg|mittel\w*|durchschnitt|moyenne|media)\W*"),
    "count": re.compile(r"(?i)\W*(n|count|obs\w*|anzahl|(number|no\.) of \w+)\W*"),
    "standard deviation": re.compile(r"(?i)\W*(s\.?d|(std?|standard)\W*(dev\w*)?(\.?[sp])?)\W*"),
}


def texts_of(chunk: Chunk, row: int) -> tuple[str, ...]:
    """Returns all the fields of a row, with "" for an empty one."""
    return tuple(map(_text, chunk.fields(row)))


def _text(field: object) -> str:
    return "" if (text := str(field).strip()) in _EMPTY else text


def _is_statistic(field: str) -> bool:
    names = (*_NAMES.values(), _OTHER_NAMES)
    return mentions_total(field) or any(name.fullmatch(field) for name in names)


def _place(chunk: Chunk, row: int) -> Place:
    return chunk.where(row)


def check_totals(
    summary: Summary, last_fields: tuple[str, ...], reader: Reader, look: Look
) -> None:
    """Refuses a total in a file, from a summary of all its rows and the last of them."""
    sums, source = summary.sums, reader.source
    if sums is None or sums.rows < 3 or reader.options.footer == 0:
        return
    ending = sums.marks[sums.ending()[-MOST_CLOSING_ROWS:]].tolist()
    last = max(ending, default=sums.rows)
    with np.errstate(all="ignore"):
        search = Search(sums)
        totals = list(search.totals())
        groups = [match for match in search.subtotals(totals) if match.group < last]
        statistics = sorted(search.statistics(), key=lambda match: -match.digits)
        matches = [*sorted(groups, key=lambda match: match.row), *totals, *statistics]
    labels = _Labels(source, matches, look, ending, last_fields)
    if found := _proven([m for m in matches if m.row not in summary.left_out], labels, last):
        match, signs = found
        column, value = next(iter(match.values.items()))
        name = quoted(list(summary.ends)[column])
        signs.append(f"{value:.15g} in column {name} is the {_meaning(match, last)}")
        row, kind = match.row, _ROWS.get(match.kind, "totals or other statistics")
        if match.kind == "below" and match.group == row >= labels.first_closing_row():
            kind = "totals"
    elif last not in summary.left_out and (word := _closing_word(last_fields, source, last)):
        row, kind, signs = last, "notes" if is_note(word) else "totals", [f"it says {quoted(word)}"]
    elif last not in summary.left_out and (word := _count_of_rows(last_fields, source, last)):
        row, kind, signs = last, "notes", [f"it says {quoted(word)}"]
    else:
        return
    remedy, footer = "Delete every such row" if kind == "subtotals" else "Delete it", 0
    if kind != "subtotals" and row >= (first := min(labels.first_closing_row(), last)):
        if not source.typed:
            footer = (reader.options.footer or 0) + int(sums.rows - first)
            if isinstance(file := source.file, Lined):  # it also counts comments and cells' lines
                footer = file.footer_from(look([int(first)], _place)[0])
            remedy = f"Skip it with {file_option('footer', footer)}"
        elif first < last:
            remedy = f"Delete the last {sums.rows - first} rows"
    problem = f"{look([row], _place)[0]} is a row of {kind}: {listed(signs)}."
    error = (TotalRow if footer else Fault)(problem, f"{remedy}.", "that row")
    if isinstance(error, TotalRow):
        error.footer = footer
    raise error


def _meaning(match: Match, last: int) -> str:
    if match.kind == "total":
        return "sum of the rows above" if match.row == last else "sum of the other rows"
    rows = "the row" if match.group == 1 else f"the {match.group:,} rows"
    if match.block:
        return f"{match.kind} of {rows} of data"
    return f"sum of {rows} {'below' if match.kind == 'above' else 'above'}"


def _closing_word(fields: Sequence[str], source: Source, row: int) -> str | None:
    """Returns what marks a last row as a note, or as a total even if it no longer adds up."""
    column, field = next(((i, f) for i, f in enumerate(fields[: len(source.header)]) if f), (0, ""))
    if row < 2 or not (is_note(field) or (is_total(field) and len(field) < 13)):
        return None
    above = source.sample(column)[:row]
    return None if field in above or any(map(is_note, above)) else field


def _count_of_rows(fields: Sequence[str], source: Source, row: int) -> str | None:
    """Returns a line such as "30 rows" that counts those above, and happens to fit the columns."""
    if len(fields) != 2 or fields[0] != str(row) or not _COUNTED.fullmatch(fields[1]):
        return None
    return None if fields[1] in source.sample(1)[:row] else " ".join(fields)


class _Labels:
    """What sets the matching rows apart. They are read only where that could tell."""

    def __init__(
        self,
        source: Source,
        matches: list[Match],
        look: Look,
        ending: list[int],
        last_fields: tuple[str, ...],
    ) -> None:
        self._source, self._look, self._ending = source, look, ending
        self._rows = {match.row for match in matches}
        self._fields = {ending[-1]: last_fields} if last_fields and ending else {}
        # The further down a row is, the more it costs to reach, and the more digits must agree.
        telling = [m for m in matches if m.digits > max(0, math.log10(m.row + 1) - 3)]
        self._read(m.row for match in telling for m in (match, match.previous) if m)

    def _read(self, wanted: Iterable[int]) -> None:
        if rows := sorted(set(wanted) - self._fields.keys()):
            self._fields.update(zip(rows, self._look(rows, texts_of), strict=True))

    def first_closing_row(self) -> float:
        """Returns the first of the last rows that are each named for a statistic."""
        self._read(self._ending)
        first = math.inf
        for row in reversed(self._ending):
            cells = enumerate(self._fields[row][: len(self._source.header)])
            if not any(_is_statistic(f) and not self._is_ordinary(c, f, True) for c, f in cells):
                break
            first = row
        return first

    def of(self, match: Match) -> tuple[str | None, bool]:
        """A word for what the row is, and whether it has an empty cell."""
        if (fields := self._fields.get(match.row)) is None:
            return None, False
        width, name = len(self._source.header), _NAMES.get(match.kind)
        own = [
            field
            for column, field in enumerate((*fields, *[""] * width)[:width])
            if (not field or (name.fullmatch(field) if name else mentions_total(field)))
            and not self._is_ordinary(column, field, alone=bool(name and field))
        ]
        word = next(filter(None, own), None)
        if word and match.block and match.row < self.first_closing_row():
            word = None  # rows of data follow it
        return word, "" in own

    def _is_ordinary(self, column: int, field: str, alone: bool) -> bool:
        """Whether rows that are no sums mostly have it, as with gaps, or a firm called Total."""
        try:
            sample = self._source.sample(column)
        except (LinealError, pl.exceptions.PolarsError):  # a column of lists, which is not in use
            return True
        bearers = [row for row, cell in enumerate(sample) if _text(cell) == field][:_BEARERS]
        if alone:  # N, M and SD are common labels
            return len(bearers) > 1
        if field and (np.diff(bearers) == 1).sum() > 2:
            return True
        sums = len(self._rows.intersection(bearers))
        return len(bearers) > (4 * max(sums, 1) if field else 2 * sums + 1)


def _proven(matches: list[Match], labels: _Labels, last: int) -> tuple[Match, list[str]] | None:
    """Finds the first row that is no data, with its signs. Subtotals add up their evidence."""
    chains: dict[Match | None, tuple[float, Match, list[str]]] = {}
    for match in matches:
        word, gap = labels.of(match)
        signs = [f"it says {quoted(word)}"] if word else ["it has an empty cell"] if gap else []
        points = _evidence(match, bool(word), gap, last)
        earlier, first, its_signs = chains.get(match.previous, (0, match, signs))
        if points > 0:
            chains[match] = earlier + points, first, its_signs
            if earlier + points >= _PROOF:
                return first, its_signs
    return None


def _evidence(match: Match, word: bool, gap: bool, last: int) -> float:
    if word:
        sure = match.digits >= 2 or match.kind in _NAMES
        sure |= match.kind == "total" and match.row == last
        return _PROOF if sure else _PROOF / 2
    if match.kind in _NAMES:
        return 0 if match.kind == "count" else match.exact_digits - 2 + _GAP * gap
    if match.kind in ("total", "sum"):
        if match.group < _LEAST_ROWS:
            return 0
        if match.row == last and match.exact_columns + gap >= 2:
            return _PROOF
        return (match.digits + match.exact_digits) / 2 + _GAP * gap
    if gap:
        return match.digits and match.digits - 1 + _GAP * match.everywhere
    if not match.everywhere or match.group < 3:
        return 0
    return min(match.exact_digits - 1, _PROOF if match.group >= _LONG_GROUP else _PROOF / 2)
