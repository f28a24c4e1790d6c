"""Chooses a text file's separator, by laying the file out with each and comparing the results."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from lineal.data.csv.header import Record, holds_values, is_blank, is_value, no_header
from lineal.data.csv.layout import Layout, Top
from lineal.data.csv.text import QUOTED
from lineal.data.options import File
from lineal.data.spelling import is_number_or_gap

_SEPARATORS = "\t;|,"  # on a tie, the one least likely to be inside a cell
_JUDGED_ROWS = 5


def find_layout(head: bytes, name: str, options: File, wanted: Collection[str]) -> Layout:
    """Returns the layout that best fits the `head` of a file, and has the `wanted` columns."""
    declared = re.match(rb'"?sep=([\x01-\x7f])"?[,;]*\r?\n', head, re.IGNORECASE)
    given = options.separator or (declared and declared[1].decode())
    top = Top(head, name, options, wanted, bool(declared))
    candidates = given or _SEPARATORS
    absent = [separator for separator in candidates if separator.encode() not in head]
    found: list[Layout] = []
    # Those that are not in the file all make the same single column, so one of them is enough.
    for separator in [*(each for each in candidates if each not in absent), *absent[:1]]:
        if separator in absent and any(e.splits and e.has_wanted for e in found):
            break
        found += filter(None, [top.layout(separator)])
    if not found:
        raise no_header(name, options)
    best = max(found, key=_score)
    best = next((e for e in found if e.splits and _holds_in_cells(e, best, top)), best)
    blanks = b" " in head or (b"\t" in head and best.agreeing < 1)
    settled = best.has_wanted and best.header.present and best.agreeing == 1
    if blanks and given in (None, " ") and not settled:
        aligned = top.layout("\t", aligned=True)
        if aligned and _blanks_separate(aligned, best, top):
            best = aligned
    if not best.header.present and not best.header.end_line and declared:
        return replace(best, header=best.header._replace(end_line=1))
    return best


def _score(layout: Layout) -> tuple[float, ...]:
    return (
        layout.has_wanted,
        (layout.splits and layout.agreeing > 0) or _is_one_column_of_values(layout),
        layout.agreeing,
        layout.splits and layout.header.present,
        -layout.header.first_line,
    )


def _is_one_column_of_values(layout: Layout) -> bool:
    """Whether it is a name above cells such as 1,5 or 4 Jan 2021, which only seem to split."""
    named = layout.header.present and "," not in layout.header.fields[0]
    return layout.width == 1 and named and holds_values(layout.rows, 0)


def _holds_in_cells(layout: Layout, other: Layout, top: Top) -> bool:
    """Whether the `other` layout's separator stands only in this one's numbers and quoted cells."""
    if layout is other or not other.splits or layout.has_wanted < other.has_wanted:
        return False
    edge = r"\s" if layout.aligned else rf"\r\n{re.escape(layout.separator)}"
    cell = re.compile(rf" *{QUOTED.decode()} *?(?![^{edge}])|([^{edge}]+)")
    header = [other.header] if other.header.present else []
    bare = cell.findall(top.written([*header, *other.rows[:_JUDGED_ROWS]]))
    return all(other.separator not in each or is_value(each) for each in bare)


def _blanks_separate(aligned: Layout, other: Layout, top: Top) -> bool:
    """Whether blanks separate the columns, and are not just inside the cells of another layout."""
    if not aligned.splits:
        return False
    if aligned.has_wanted != other.has_wanted and (aligned.header.present or other.has_wanted):
        return aligned.has_wanted
    if not any(holds_values(aligned.rows, column) for column in range(aligned.width)):
        return False
    if not other.splits or 2 * other.agreeing <= 1:
        if _is_one_column_of_values(other):
            return False
        if not aligned.header.present and aligned.header.end_line and not aligned.has_wanted:
            return holds_values(aligned.rows, 0)  # Room 1 under a name is a label
        return aligned.header.present or not other.splits or 2 * aligned.agreeing > 1
    if other.separator in "\t ":
        if aligned.agreeing > other.agreeing:
            return True
    elif not any(" " in field.strip() for row in other.rows for field in row.fields):
        return False  # they only pad its cells
    elif _is_crowded(other.rows) and _holds_in_cells(aligned, other, top):
        return True
    if aligned.agreeing < other.agreeing and other.separator != "\t":
        return False
    if not other.header.present and aligned.header.present:
        return aligned.header.first_line < other.header.first_line and aligned.agreeing == 1
    if other.separator == " ":
        return "" in other.header.fields if other.header.present else aligned.width < other.width
    if other.separator != "\t" or aligned.header.present:
        return False
    if not other.header.present and aligned.width < other.width:
        return all(len(row.fields) == aligned.width for row in aligned.rows) and any(
            is_blank([row.fields[i] for row in other.rows if i < len(row.fields)])
            for i in range(other.width - 1)
        )
    return any(_has_several_numbers(other.rows, column) for column in range(other.width))


def _is_crowded(rows: Sequence[Record]) -> bool:
    """Whether each row has a cell that looks like several: with a wide gap, a quote or values."""
    return all(
        any(re.search('  |"', cell) or _is_several_values(cell) for cell in cells)
        for cells in (map(str.strip, row.fields) for row in rows[:_JUDGED_ROWS])
    )


def _has_several_numbers(rows: Sequence[Record], column: int) -> bool:
    cells = [row.fields[column].strip() for row in rows[:_JUDGED_ROWS] if column < len(row.fields)]
    return bool(cells) and all(map(_is_several_numbers, cells))


def _is_several_numbers(cell: str) -> bool:
    return " " in cell and not is_value(cell) and all(map(is_number_or_gap, cell.split()))


def _is_several_values(cell: str) -> bool:
    """Whether a cell is no one value, but numbers and dates with spaces between them."""
    words = cell.split()
    are_values = all(is_number_or_gap(word) or is_value(word) for word in words)
    return len(words) > 1 and not is_value(cell) and are_values
