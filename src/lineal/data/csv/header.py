"""Finds the table in a file: the row of names, under any titles, and the separator that fits it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lineal.data.csv.text import MOST_LINE_BYTES
from lineal.data.options import File
from lineal.data.spelling import folded, is_date, is_number
from lineal.errors import LinealError, file_option

_SEPARATORS = "\t;|,"  # on a tie, the one least likely to be inside a cell
_HEAD_ROWS = 120
MOST_COLUMNS = 250_000


class Record(NamedTuple):
    first_line: int  # from 0
    end_line: int
    fields: list[str]


class Layout(NamedTuple):
    separator: str
    header: Record
    width: int  # fields in a row, a trailing separator's included


def records(data: bytes, separator: str, strict: bool = False) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))
    errors = "strict" if strict else "replace"
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors, newline="")
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict
    )
    start = 0
    for fields in reader:
        yield Record(start, reader.line_num, fields)
        start = reader.line_num


def is_blank(fields: Sequence[str]) -> bool:
    return not any(map(str.strip, fields))


def _is_value(cell: str) -> bool:
    return is_number(cell.strip()) or is_date(cell.strip())


def _filled(record: Record) -> int:
    return sum(bool(field.strip()) for field in record.fields)


def _has_names(row: Record, names: set[str]) -> bool:
    # One look at the whole row rules out most, and is far faster than one at each cell.
    likely = bool(names) and max(names, key=len) in folded(" ".join(row.fields))
    return likely and names <= set(map(folded, row.fields))


def top_rows(options: File) -> int:
    """How many are searched for the header."""
    return _HEAD_ROWS + (options.header or 0)


def find_header(rows: Sequence[Record], wanted: Collection[str], line: int | None) -> Record | None:
    """The row that has the wanted names, or else the first that is full and has no numbers."""
    if line is not None:
        return next((row for row in rows if row.first_line == line - 1), None)
    names = set(map(folded, wanted))
    if named := list(itertools.islice((row for row in rows if _has_names(row, names)), 2)):
        return max(named, key=_filled)
    width = Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    most = max(map(_filled, rows))
    full = [row for row in rows if abs(len(row.fields) - width) <= 1 and 2 * _filled(row) > most]
    first_with_values = next((r for r in full if any(map(_is_value, r.fields))), None)
    above = [
        r for r in full if first_with_values is None or r.first_line < first_with_values.first_line
    ]
    if above:
        return max(above, key=_filled) if first_with_values else above[0]
    for row, following in itertools.pairwise(full):
        # Names may be numbers, such as years, but then the first is a word or the row a count.
        if not any(map(_is_value, following.fields)):
            return following
        counts = [str(i) for i in range(len(row.fields))] == row.fields
        return row if counts or not all(map(_is_value, filter(None, row.fields))) else None
    return None


def find_layout(head: bytes, name: str, options: File, wanted: Collection[str]) -> Layout:
    declared = re.match(rb'"?sep=([\x01-\x7f])"?[,;]*\r?\n', head, re.IGNORECASE)
    given = options.separator or (declared and declared[1].decode())
    names = set(map(folded, wanted))
    best: tuple[tuple[float, ...], Layout] | None = None
    headless = False
    candidates = given or _SEPARATORS
    absent = [separator for separator in candidates if separator.encode() not in head]
    # Those that are not in the file all make the same single column, so one of them is enough.
    for separator in [*(each for each in candidates if each not in absent), *absent[:1]]:
        if separator in absent and best and best[0][1] and (best[0][0] or not names):
            break
        first = itertools.islice(records(head, separator), top_rows(options))
        rows = [row for row in first if not is_blank(row.fields)][bool(declared) :]
        if not rows:
            raise LinealError(f"{name} is empty. Check that the export finished.")
        if max(len(row.fields) for row in rows) > MOST_COLUMNS:
            raise LinealError(
                f"{name} has a line of more than {MOST_COLUMNS:,} fields. Check that it is a "
                "table with a line for each row, or pass it as an array."
            )
        if not (header := find_header(rows, wanted, options.header)):
            headless |= len(rows[0].fields) > 1
            continue
        body = [row for row in rows if row.first_line > header.first_line]
        named = max(i for i, field in enumerate(header.fields) if field.strip()) + 1
        # Rows may end in separators that the header lacks, or the other way round.
        fitting = Counter(
            len(row.fields)
            for row in body
            if len(row.fields) >= named and is_blank(row.fields[len(header.fields) :])
        )
        width, agreeing = fitting.most_common(1)[0] if fitting else (len(header.fields), 0)
        score = (
            _has_names(header, names),
            named > 1,
            agreeing / max(len(body), 1),
            -header.first_line,
            -candidates.index(separator),
        )
        if best is None or score > best[0]:
            best = score, Layout(separator, header, width)
    # A separator that is not in the file makes a name of any first line.
    if best is None or (headless and not any(best[0][:2])):
        raise no_header(name)
    return best[1]


def no_header(name: str) -> LinealError:
    return LinealError(
        f"{name} has no row of column names. Add one, or point to it with "
        f"{file_option('header', 1)}."
    )
