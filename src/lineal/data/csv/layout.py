"""Lays out the top of a text file with one separator: its header, its rows and their width."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from lineal.data.csv import comments
from lineal.data.csv.header import (
    Header,
    Record,
    find_header,
    has_names,
    is_blank,
    is_value,
    numbered,
    records,
    rules_among,
    top_rows,
    usual_width,
)
from lineal.data.csv.row_names import check_row_numbers, has_row_names
from lineal.data.csv.spaces import Grid, as_tabs
from lineal.data.options import File
from lineal.errors import LinealError, counted

MOST_COLUMNS = 250_000
_LEAST_ALIKE = 5  # rows, that outweigh their header


@dataclass(frozen=True)
class Layout:
    """The table that a separator makes of a file."""

    separator: str
    aligned: bool  # whether any run of blanks stands for the separator, which is then a tab
    header: Header
    width: int  # fields in a row, a trailing separator's included
    rows: Sequence[Record]  # the first ones
    agreeing: float  # the share of them that have this width
    has_wanted: bool
    padded: bool  # whether a space follows the separator, as in prose
    row_names: bool = False
    grid: Grid | None = None

    @property
    def splits(self) -> bool:
        return not is_blank(self.header.fields[1:]) if self.header.present else self.width > 1


class Top:
    """The first lines of a file, to be split in one way after another."""

    def __init__(
        self, head: bytes, name: str, options: File, wanted: Collection[str], declared: bool
    ) -> None:
        self._head, self._name, self._options = head, name, options
        self._wanted, self._declared = wanted, declared

    def layout(self, separator: str, aligned: bool = False) -> Layout | None:
        text = comments.rewritten(self._head, comments.DETACHED, separator, comments.line_end)
        rows = self._rows(as_tabs(text) if aligned else text, separator)
        if not rows:  # then what begins with # is all that there is
            rows = self._rows(as_tabs(self._head) if aligned else self._head, separator)
        elif text is not self._head and not aligned:
            rows = self._with_marked_rows(rows, separator)
        if not rows:
            raise LinealError(f"{self._name} is empty. Check that the export finished.")
        rules = {row.first_line for row in rules_among(rows, self._options)}
        written = [row for row in rows if row.first_line not in rules]
        header = find_header(written or rows, self._wanted, self._options, prose=aligned)
        if text is not self._head:
            header = self._in_comment(header, rows, separator, aligned) or header
        if not header:
            return None
        body = [row for row in rows if row.first_line >= header.end_line]
        body = [row for row in body if not _may_be_comment(row, header)] or body
        while body and len(header.fields) > 1 and body[0].first_line in rules:
            header = header._replace(end_line=body.pop(0).end_line)
        if aligned and body and _has_caption(header, body):
            header = header._replace(fields=header.fields[1:])
        grid, row_names = None, False
        if body and (aligned or usual_width(body) == len(header.fields) + 1):
            lines, usual = self._lines(body[-1].end_line), usual_width(body)
            whole = {r.first_line: lines[r.first_line] for r in body if len(r.fields) == usual}
            grid = Grid.of(whole) if aligned else None
            row_names = header.present and has_row_names(header, body, lines, grid, separator)
            if header.present and separator == "\t":
                check_row_numbers(header, body, lines, self._name)
        if row_names:
            header = header._replace(fields=["", *header.fields])
        elif aligned and body and len(self._options.names or ()) == usual_width(body):
            header = header._replace(fields=numbered(usual_width(body)))  # however many words
        width, agreeing = _width_under(header, body)
        has_wanted = self._has_wanted(header, body, width, row_names)
        cells = body[0].fields if body else ()
        padded = self.written(body[:1]).count(separator + " ") >= max(len(cells) - 1, 1)
        return Layout(
            separator, aligned, header, width, body, agreeing, has_wanted, padded, row_names, grid
        )

    def written(self, rows: Sequence[Record | Header]) -> str:
        """Returns the lines of some rows, as the file has them."""
        lines = self._lines(max((row.end_line for row in rows), default=0))
        found = (line for row in rows for line in lines[row.first_line : row.end_line])
        return b"\n".join(found).decode(errors="replace")

    def _has_wanted(
        self, header: Header, rows: Sequence[Record], width: int, row_names: bool
    ) -> bool:
        """Whether the table has the wanted names, or else a column for each name that was given."""
        if not (names := self._options.names):
            return has_names(header.fields if header.present else numbered(width), self._wanted)
        has_spare = row_names or is_blank([row.fields[-1] for row in rows])
        return width == len(names) or (width == len(names) + 1 and has_spare)

    def _lines(self, count: int) -> list[bytes]:
        found = itertools.islice(re.finditer(rb"([^\r\n]*)(?:\r\n|\r|\n|$)", self._head), count)
        return [line[1] for line in found]

    def _rows(self, text: bytes, separator: str) -> list[Record]:
        filled = (row for row in records(text, separator) if not is_blank(row.fields))
        rows = list(itertools.islice(filled, self._declared, top_rows(self._options)))
        if any(len(row.fields) > MOST_COLUMNS for row in rows):
            raise LinealError(
                f"{self._name} has a line of more than {MOST_COLUMNS:,} fields. Check that it is "
                "a table with a line for each row, or pass it as an array."
            )
        return rows

    def _with_marked_rows(self, rows: list[Record], separator: str) -> list[Record]:
        """Puts back the rows that begin with "# ", if only titles and names are left without."""
        if any(is_value(field) for row in rows for field in row.fields[1:]):
            return rows
        kept = {row.first_line for row in rows}
        marked = [
            row
            for row in self._rows(self._head, separator)
            if row.first_line > rows[0].first_line and row.first_line not in kept
            if any(map(is_value, row.fields[1:]))
        ]
        return sorted([*rows, *marked]) if len(marked) >= len(rows) else rows

    def _in_comment(
        self, found: Header | None, rows: Sequence[Record], separator: str, aligned: bool
    ) -> Header | None:
        """Finds the comment above the rows that has a name for each column."""
        line, wanted, width = self._options.header, self._wanted, usual_width(rows)
        if line is False:
            return None
        unaided = replace(self._options, header=None)
        # Without the help of the wanted names, which a row's cells may repeat.
        has_own = bool(found and (plain := find_header(rows, (), unaided)) and plain.present)
        if found and has_own and has_names(found.fields, wanted):
            return None
        if isinstance(line, bool | None):
            numbers = range(found.first_line if found else 0)[::-1]
        else:
            numbers = range(0) if found else range(line - 1, line)
        lines, fitting = self._lines(max([*numbers, rows[0].first_line]) + 1), []
        ends_blank = _end_blank(rows, width)
        for number in numbers:
            text = lines[number].lstrip() if number < len(lines) else b""
            if not re.match(comments.DETACHED, text):
                continue
            fields = _names_in(text, separator, aligned, rows, number, wanted)
            header = Header(number, number + 1, fields)
            if not found:
                return None if is_blank(fields) else header
            fits = width - ends_blank <= len(fields) <= width
            if fits and has_names(fields, wanted):
                return header
            # Prose may have as many words as there are columns, but it is not written as they are.
            is_quoted = _is_quoted(text, fields)
            words = all(re.search(r"[^\W\d]|#", field) for field in fields)
            if fits and (is_quoted or (words and not any(map(is_value, fields)))):
                mark = separator.encode() + b" "
                is_prose = not aligned and mark in text and mark not in lines[rows[0].first_line]
                fitting.append((not is_quoted, is_prose, -number, header))
        if not fitting or has_names(numbered(width), wanted):
            return None
        has_own = has_own if line else bool(found and found.present)
        return None if has_own else min(fitting)[-1]


def _names_in(
    comment: bytes,
    separator: str,
    aligned: bool,
    rows: Sequence[Record],
    line: int,
    wanted: Collection[str],
) -> list[str]:
    """Splits a comment into names. Its # may be one of them, the start of one, or neither."""
    width = usual_width(rows)
    kept = comments.fields_of(comment, separator, aligned)
    fields = comments.fields_of(comment.lstrip(b"#").lstrip(), separator, aligned)
    if len(kept) > width and is_blank(kept[width:]) and not _end_blank(rows, width):
        del fields[width - len(kept) :], kept[width:]  # trailing separators
    if aligned:
        is_name = has_names(kept, wanted) or line + 1 == rows[0].first_line
        return kept if len(kept) == width and is_name else fields
    counts = comment.startswith(b"# of ") or any(field.startswith("# ") for field in kept[1:])
    is_name = len(kept) == width and kept[0].strip() == "#"
    return kept if is_name or (counts and '"' not in kept[0]) else fields


def _is_quoted(comment: bytes, fields: Sequence[str]) -> bool:
    """Whether each of a comment's fields is in quotes."""
    names = [field for field in fields if field.strip()]
    return bool(names) and all(f'"{name}"'.encode() in comment for name in names)


def _end_blank(rows: Sequence[Record], width: int) -> bool:
    return is_blank([row.fields[-1] for row in rows if len(row.fields) == width])


def _width_under(header: Header, rows: Sequence[Record]) -> tuple[int, float]:
    """Returns the commonest width of the rows that fit a header, and the share that have it."""
    named = max((i + 1 for i, field in enumerate(header.fields) if field.strip()), default=0)
    # Rows may end in separators that the header lacks, or the other way round.
    fitting = Counter(
        len(row.fields)
        for row in rows
        if len(row.fields) >= named and is_blank(row.fields[len(header.fields) :])
    )
    width, count = fitting.most_common(1)[0] if fitting else (len(header.fields), 0)
    return width, count / max(len(rows), 1)


def _may_be_comment(row: Record, header: Header) -> bool:
    is_row = len(row.fields) == len(header.fields) and any(map(is_value, row.fields[1:]))
    return row.fields[0].lstrip().startswith("#") and not is_row


def _has_caption(header: Header, rows: Sequence[Record]) -> bool:
    """Whether a word such as NIST's "Data:" stands before the names."""
    return header.fields[0].endswith(":") and usual_width(rows) == len(header.fields) - 1


def check_names_fit(layout: Layout, name: str) -> None:
    """Refuses spaced rows that agree with each other, but not with the words above them."""
    if not layout.aligned or not layout.header.present or not layout.rows:
        return
    width = usual_width(layout.rows)
    alike = [r for r in layout.rows if len(r.fields) == width and any(map(is_value, r.fields))]
    if width == layout.width or len(alike) < max(_LEAST_ALIKE, 0.9 * len(layout.rows)):
        return
    above = list(itertools.takewhile(lambda row: row is not alike[0], layout.rows))
    if any(is_value(field) for row in above for field in row.fields):
        return  # skipping it could lose a row
    line = (above[-1] if above else layout.header).first_line + 1
    raise LinealError(
        f"{name}, line {alike[0].first_line + 1}: the rows have {counted(width, 'field')}, but "
        f"the header on line {layout.header.first_line + 1} has "
        f"{counted(len(layout.header.fields), 'word')}. Give a name for each field, with "
        f"--header {line} --names a,b,... (in Python, lineal.File(path, header={line}, "
        "names=[...])). Or put quotes around each name and value that has a space, and write NA "
        "in each blank cell."
    )
