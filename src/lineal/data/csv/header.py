"""Finds the row of names among the first rows of a file or a sheet, or finds that it has none."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lineal.data.csv.text import MOST_LINE_BYTES
from lineal.data.options import File
from lineal.data.spelling import MISSING, folded, is_date, is_number
from lineal.errors import LinealError, counted, file_option

HEAD_ROWS = 120
_TYPED_ROWS = 20  # that show whether a column holds numbers
_RULE = re.compile(r"[-=+:|\s]+")
_YEAR = re.compile(r"(?:1[89]|20)[0-9]{2}(?:\.0)?|2100")


class Record(NamedTuple):
    """A row's fields, with the lines that it stands on."""

    first_line: int  # from 0
    end_line: int
    fields: list[str]


class Header(NamedTuple):
    """The row of names. If there is none, its fields are blank and the rows follow `end_line`."""

    first_line: int
    end_line: int
    fields: list[str]
    present: bool = True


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


def is_value(cell: str) -> bool:
    return is_number(cell.strip()) or is_date(cell.strip())


def rules_among(rows: Sequence[Record], options: File) -> list[Record]:
    """Returns the lines drawn with dashes or equals signs, but no row whose label is such."""
    drawn, written = list[Record](), list[Record]()
    for row in rows:
        is_drawn = _RULE.fullmatch(line := " ".join(row.fields)) and re.search("---|===", line)
        is_marker = is_drawn and not options.missing_markers.isdisjoint(map(str.strip, row.fields))
        (drawn if is_drawn and not is_marker else written).append(row)
    return [row for row in drawn if not _is_labelled_row(row, rows, written)]


def _is_labelled_row(row: Record, rows: Sequence[Record], written: Sequence[Record]) -> bool:
    """Whether a drawn line fits the columns, and has only cells that could be their labels."""
    if len(row.fields) != usual_width(rows) or len(row.fields) == 1:
        return False
    below = [other for other in written if other.first_line > row.first_line]
    cells = {i: cell for i, cell in enumerate(map(str.strip, row.fields)) if cell}
    if any(holds_values(below, i) for i in cells):
        return False
    above = [other for other in written if other.first_line < row.first_line]
    has_gap = bool(above) and len(cells) < _filled(above[-1])
    return has_gap or not below or all(cell in _column(below, i) for i, cell in cells.items())


def _filled(record: Record) -> int:
    return sum(bool(field.strip()) for field in record.fields)


def has_names(fields: Sequence[str], wanted: Collection[str]) -> bool:
    names = set(map(folded, wanted))
    # One look at the whole row rules out most, and is far faster than one at each cell.
    # The bar keeps a first name # from being folded away.
    likely = bool(names) and max(names, key=len) in folded(" ".join(["|", *fields]))
    return likely and names <= set(map(folded, fields))


def numbered(count: int) -> list[str]:
    return [f"x{number}" for number in range(1, count + 1)]


def top_rows(options: File) -> int:
    """Returns how many rows are searched for the header."""
    return HEAD_ROWS + (options.header or 0)


def usual_width(rows: Sequence[Record]) -> int:
    return Counter(len(row.fields) for row in rows).most_common(1)[0][0]


def _column(rows: Sequence[Record], column: int) -> list[str]:
    cells = (row.fields[column].strip() for row in rows if column < len(row.fields))
    return list(itertools.islice((c for c in cells if c.lower() not in MISSING), _TYPED_ROWS))


def holds_values(rows: Sequence[Record], column: int) -> bool:
    """Whether most of a column's first cells are numbers or dates."""
    cells = _column(rows, column)
    return 2 * sum(map(is_value, cells)) > len(cells)


def find_header(
    rows: Sequence[Record], wanted: Collection[str], options: File, prose: bool = False
) -> Header | None:
    """The row that has the wanted names, or else the first that is full and is not data.

    With `prose`, a title has as many fields as words, so the row nearest the data is preferred.
    Returns None if the options point to a line that is blank.
    """
    if not isinstance(options.header, bool | None):
        return next((Header(*row) for row in rows if row.first_line == options.header - 1), None)
    width = usual_width(rows)
    near = [row for row in rows if abs(len(row.fields) - width) <= 1]
    most = max(map(_filled, near))
    full = [row for row in near if 2 * _filled(row) > most]
    if options.header is False:
        return _no_header(rows, full[0], width)
    start = next((i for i, row in enumerate(full) if any(map(is_value, row.fields))), None)
    named = [] if options.names else [row for row in rows if has_names(row.fields, wanted)][:2]
    # A row that is one field short is no data, whatever it holds: it may stand over row names.
    is_later = bool(named) and named[0].first_line > full[0].first_line
    if named and not (is_later and len(named[0].fields) != width - 1 and _is_data(named[0], rows)):
        if (
            start is not None
            and named[0].first_line < full[start].first_line < named[-1].first_line
        ):
            del named[1]  # it heads a second table
        if named[1:] and _heads(named[0], named[1], full):
            del named[1]
        if prose and start is not None and named[-1] in near:
            return Header(*named[-1])
        return Header(*max(named, key=_filled))
    if start is None:
        return Header(*full[0])
    if _is_under_a_title(full, start, width):
        return Header(*full[start])
    if prose and (last := _end_of_preface(rows, near, width)):
        return Header(*last)
    if above := [row for row in full[:start] if not _is_data(row, full[start:])]:
        fullest = max(above, key=lambda row: (_filled(row), len(row.fields) == width))
        return Header(*(above[-1] if prose else fullest))
    valued = [any(map(is_value, row.fields)) for row in full[1:4]]
    if any(valued) and not valued[0] and not _is_data(full[1], full[2:]):
        return Header(*full[1])  # under a title that has a number
    if options.header or not _is_data(full[0], full[1:] or full):
        return Header(*full[0])
    return _no_header(rows, full[0], width)


def _is_under_a_title(full: Sequence[Record], start: int, width: int) -> bool:
    """Whether the first row with a number holds names, such as years, apart from what is above."""
    row, above = full[start], full[:start]
    is_apart = bool(above) and above[-1].end_line < row.first_line
    fits_alone = len(row.fields) == width and all(len(each.fields) != width for each in above)
    return is_apart and fits_alone and not _is_data(row, full[start + 1 :] or full)


def _end_of_preface(rows: Sequence[Record], near: Sequence[Record], width: int) -> Record | None:
    """Returns the words just above the first row of data, if text with numbers comes before."""
    usual = [row for row in near if len(row.fields) == width]
    later = usual[len(usual) // 2 :]
    valued = (row for row in near if any(map(is_value, row.fields)))
    if _is_data(next(valued, later[0]), later):
        return None
    first = next((row for row in near if _is_data(row, later)), None)
    last = rows[rows.index(first) - 1] if first else None
    return last if last and last in near and not any(map(is_value, last.fields)) else None


def _heads(header: Record, row: Record, full: Sequence[Record]) -> bool:
    """Whether a row is data under a header, which has a word or leaves only an index unnamed."""
    index = next(i for i, field in enumerate(header.fields) if field.strip())
    # A printed frame has no field above its index, and R writes none above its row names.
    is_short = len(row.fields) == len(header.fields) + 1
    if is_short or all(map(is_value, header.fields)):
        index = max(len(row.fields) - len(header.fields), 0)
    named = _filled(header) >= sum(bool(field.strip()) for field in row.fields[index:])
    may_head = is_short or header in full
    return may_head and _is_data(row, full) and (named or not _is_data(header, full))


def _is_data(row: Record, others: Sequence[Record]) -> bool:
    """Whether a row is typed like the others: it has no word above a column of numbers."""
    cells = {i: c for i, c in enumerate(map(str.strip, row.fields)) if c.lower() not in MISSING}
    others = [other for other in others if other.first_line >= row.first_line]
    if len(row.fields) < usual_width(others or [row]) and not any(map(is_value, cells.values())):
        return False
    if any(not is_value(cell) and holds_values(others, i) for i, cell in cells.items()):
        return False
    values = {i: cell for i, cell in cells.items() if is_value(cell)}
    if not values:
        return any(holds_values(others, i) for i in range(len(row.fields)) if row.fields[i].strip())
    # 0, 1, 2 is how pandas names the columns of an array, beside any that have names already.
    if len(values) > 1 and list(values.values()) == list(map(str, range(len(values)))):
        below = [other for other in others if other is not row]
        if all(cells[i] not in _column(below, i) for i in cells.keys() - values.keys()):
            return False
    # Years and dates are names, if what is under them is something else.
    return not all(map(_is_time, values.values())) or all(
        all(map(_is_time, _column(others, i))) for i in values
    )


def _is_time(cell: str) -> bool:
    return bool(_YEAR.fullmatch(cell)) or is_date(cell)


def _no_header(rows: Sequence[Record], first_full: Record, width: int) -> Header:
    """Passes over the titles, but not over a row that is only short or has gaps."""
    end = 0
    for row in rows:
        sparse = len(row.fields) == width > 1 and not row.fields[0].strip()
        values = sum(map(is_value, row.fields))
        if row is first_full or sparse or 2 * values >= _filled(row):
            break
        end = row.end_line
    return Header(row.first_line, end, [""] * width, present=False)


def column_names(header: Header, own: list[str], options: File, name: str) -> list[str]:
    """Returns the given names, or else the table's `own`, or else x1, x2 and so on."""
    if options.names is None:
        return own if header.present else numbered(len(own))
    names = list(options.names)
    if header.present and not own[0] and len(names) == len(own) - 1:
        return ["", *names]  # row names need none
    if not len(own) <= len(names) <= len(header.fields):
        raise LinealError(
            f"{name} has {counted(len(own), 'column')}, but names (--names) has {len(names):,}. "
            "Give one name for each column."
        )
    return names


def header_notes(header: Header, count: int, options: File) -> list[str]:
    """Says what was decided about the first row, where the names do not show it."""
    if options.header is not None:
        return []
    if options.names is not None:
        replaced = (
            "The first row is read as a header, and the given names replace it. If it is data, "
            f"say so with {file_option('header', False)}."
        )
        return [replaced] if header.present else []
    names = "the column is x1" if count == 1 else f"the columns are x1 to x{count}"
    taken = (
        f"The first row is typed like the rest, so it is read as data, and {names}. If it holds "
        f"names, say so with {file_option('header', header.first_line + 1)}."
    )
    return [] if header.present else [taken]


def header_advice(header: Header, options: File) -> str:
    """Says what to try when a column is not found in a table without a header."""
    if header.present or options.names is not None:
        return ""
    return (
        " It has no row of column names. Give them with --names (in Python, "
        "lineal.File(path, names=[...])), or point to the row with "
        f"{file_option('header', header.first_line + 1)}."
    )


def no_header(name: str, options: File) -> LinealError:
    return LinealError(
        f"{name} has no row of column names on line {options.header}. Point to the line that has "
        f"them, or say that there is none with {file_option('header', False)}."
    )
