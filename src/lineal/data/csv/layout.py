"""Finds the table in a text file: the separator that fits it, its header and its row names."""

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
    holds_values,
    is_blank,
    is_rule,
    is_value,
    no_header,
    numbered,
    records,
    top_rows,
    usual_width,
)
from lineal.data.csv.spaces import Grid, as_tabs
from lineal.data.options import File
from lineal.data.spelling import MISSING, is_number
from lineal.errors import LinealError, counted

_SEPARATORS = "\t;|,"  # on a tie, the one least likely to be inside a cell
MOST_COLUMNS = 250_000
_LEAST_ALIKE = 5  # rows, that outweigh their header


@dataclass(frozen=True)
class Layout:
    separator: str
    aligned: bool  # whether any run of blanks stands for the separator, which is then a tab
    header: Header
    width: int  # fields in a row, a trailing separator's included
    rows: Sequence[Record]  # the first ones
    agreeing: float  # the share of them that have this width
    has_wanted: bool
    row_names: bool = False
    grid: Grid | None = None

    @property
    def splits(self) -> bool:
        return not is_blank(self.header.fields[1:]) if self.header.present else self.width > 1


def find_layout(head: bytes, name: str, options: File, wanted: Collection[str]) -> Layout:
    declared = re.match(rb'"?sep=([\x01-\x7f])"?[,;]*\r?\n', head, re.IGNORECASE)
    given = options.separator or (declared and declared[1].decode())
    top = _Top(head, name, options, wanted, bool(declared))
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
    blanks = b" " in head or (b"\t" in head and best.agreeing < 1)
    settled = best.has_wanted and best.header.present and best.agreeing == 1
    if blanks and given in (None, " ") and not settled:
        aligned = top.layout("\t", aligned=True)
        if aligned and _is_better(aligned, best):
            best = aligned
    if not best.header.present and not best.header.end_line and declared:
        return replace(best, header=best.header._replace(end_line=1))
    return best


def _score(layout: Layout) -> tuple[float, ...]:
    # One column of decimal commas under a name is not two columns under a title.
    numbers = layout.width == 1 and holds_values(layout.rows, 0) and layout.header.present
    return (
        layout.has_wanted,
        (layout.splits and layout.agreeing > 0) or numbers,
        layout.agreeing,
        layout.splits and layout.header.present,
        -layout.header.first_line,
    )


def _is_better(aligned: Layout, other: Layout) -> bool:
    """Whether blanks separate the columns, and are not just inside the cells of another layout."""
    if not aligned.splits:
        return False
    if aligned.has_wanted != other.has_wanted and (aligned.header.present or other.has_wanted):
        return aligned.has_wanted
    if not any(holds_values(aligned.rows, column) for column in range(aligned.width)):
        return False
    if not other.splits or 2 * other.agreeing <= 1:
        if other.width == 1 and holds_values(other.rows, 0) and other.header.present:
            return False  # such as 1 234, or 4 Jan 2021
        if not aligned.header.present and aligned.header.end_line and not aligned.has_wanted:
            return holds_values(aligned.rows, 0)  # Room 1 under a name is a label
        return aligned.header.present or not other.splits or 2 * aligned.agreeing > 1
    if other.separator in "\t " and aligned.agreeing > other.agreeing:
        return True
    if aligned.agreeing < other.agreeing and other.separator != "\t":
        return False
    if not other.header.present and aligned.header.present:
        return aligned.header.first_line < other.header.first_line and aligned.agreeing == 1
    if other.separator == " ":
        return "" in other.header.fields if other.header.present else aligned.width < other.width
    if other.separator == "\t" and not other.header.present and aligned.width < other.width:
        return all(len(row.fields) == aligned.width for row in aligned.rows) and any(
            is_blank([row.fields[i] for row in other.rows if i < len(row.fields)])
            for i in range(other.width - 1)
        )
    crowded = any(_has_several_numbers(other.rows, column) for column in range(other.width))
    return crowded and not aligned.header.present


def _has_several_numbers(rows: Sequence[Record], column: int) -> bool:
    cells = [row.fields[column].strip() for row in rows[:5] if column < len(row.fields)]
    return bool(cells) and all(
        " " in cell and not is_value(cell) and all(map(_fits_numbers, cell.split()))
        for cell in cells
    )


def _fits_numbers(cell: str) -> bool:
    return is_number(cell) or cell.lower() in MISSING


class _Top:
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
        if not rows:
            raise LinealError(f"{self._name} is empty. Check that the export finished.")
        written = [row for row in rows if not is_rule(row, self._options)]
        header = find_header(written or rows, self._wanted, self._options, prose=aligned)
        if text is not self._head:
            header = self._in_comment(header, rows, separator, aligned) or header
        if not header:
            return None
        body = [row for row in rows if row.first_line >= header.end_line]
        body = [row for row in body if not row.fields[0].lstrip().startswith("#")] or body
        while body and len(header.fields) > 1 and is_rule(body[0], self._options):
            header = header._replace(end_line=body.pop(0).end_line)
        if aligned and body and _has_caption(header, body):
            header = header._replace(fields=header.fields[1:])
        grid, row_names = None, False
        if body and (aligned or usual_width(body) == len(header.fields) + 1):
            lines = self._lines(body[-1].end_line)
            usual = usual_width(body)
            whole = {r.first_line: lines[r.first_line] for r in body if len(r.fields) == usual}
            grid = Grid.of(whole) if aligned else None
            row_names = header.present and _has_row_names(header, body, lines, grid, separator)
            if header.present and _may_hide_row_names(header, body, lines, separator):
                raise LinealError(
                    f"{self._name}, line {body[0].first_line + 1}: each row has one field more "
                    "than the header, and the last is empty. If the first holds row names, save "
                    "it with row.names=FALSE. If not, add a tab to the end of the header."
                )
        if row_names:
            header = header._replace(fields=["", *header.fields])
        elif aligned and body and len(self._options.names or ()) == usual_width(body):
            header = header._replace(fields=numbered(usual_width(body)))  # however many words
        named = max((i + 1 for i, field in enumerate(header.fields) if field.strip()), default=0)
        # Rows may end in separators that the header lacks, or the other way round.
        fitting = Counter(
            len(row.fields)
            for row in body
            if len(row.fields) >= named and is_blank(row.fields[len(header.fields) :])
        )
        width, agreeing = fitting.most_common(1)[0] if fitting else (len(header.fields), 0)
        names = self._options.names or (header.fields if header.present else numbered(width))
        if self._options.names:
            has_wanted = 0 <= width - len(names) <= 1 and (width > 1 or len(names) == 1)
            has_wanted &= width == len(names) or row_names or is_blank([r.fields[-1] for r in body])
        else:
            has_wanted = has_names(names, self._wanted)
        share = agreeing / max(len(body), 1)
        return Layout(separator, aligned, header, width, body, share, has_wanted, row_names, grid)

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

    def _in_comment(
        self, found: Header | None, rows: Sequence[Record], separator: str, aligned: bool
    ) -> Header | None:
        """Finds the comment above the rows that has a name for each column."""
        line, wanted, width = self._options.header, self._wanted, usual_width(rows)
        if line is False or (found and found.present and has_names(found.fields, wanted)):
            return None
        if isinstance(line, bool | None):
            numbers = range(found.first_line if found else 0)[::-1]
        else:
            numbers = range(0) if found else range(line - 1, line)
        lines, fitting = self._lines(max(numbers, default=-1) + 1), []
        ends_blank = is_blank([row.fields[-1] for row in rows if len(row.fields) == width])
        for number in numbers:
            text = lines[number].lstrip() if number < len(lines) else b""
            if not re.match(comments.DETACHED, text):
                continue
            kept = comments.fields_of(text, separator, aligned)
            fields = comments.fields_of(text.lstrip(b"#").lstrip(), separator, aligned)
            if len(kept) > width and is_blank(kept[width:]) and not ends_blank:
                del fields[width - len(kept) :], kept[width:]  # trailing separators
            # The # may be a name, or the start of one.
            is_name = len(fields) < len(kept) == width and (has_names(kept, wanted) or not aligned)
            is_name |= aligned and len(kept) == width and number + 1 == rows[0].first_line
            counts = text.startswith(b"# of ") or any(field.startswith("# ") for field in kept[1:])
            if is_name or (counts and not aligned):
                fields = kept
            header = Header(number, number + 1, fields)
            if not found:
                return None if is_blank(fields) else header
            fits = width - ends_blank <= len(fields) <= width
            if fits and has_names(fields, wanted):
                return header
            if fits and all(re.search(r"[^\W\d]|#", field) for field in fields):
                fitting += [] if any(map(is_value, fields)) else [header]
        if not found or not fitting or has_names(numbered(width), wanted):
            return None
        plain = find_header(rows, (), replace(self._options, header=None)) if line else found
        return fitting[0] if plain and not plain.present else None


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


def _has_row_names(
    header: Header,
    rows: Sequence[Record],
    lines: Sequence[bytes],
    grid: Grid | None,
    separator: str,
) -> bool:
    """Whether the first field of each row is its name, over which the header has nothing."""
    top, width = lines[header.first_line], usual_width(rows)
    indent = len(top) - len(top.lstrip(b" "))
    if grid and len(grid.starts) == width > 1 and indent >= grid.ends[0]:  # a printed frame
        end = len(top[indent:].split()[0]) + indent
        if end > grid.starts[1] and not top.lstrip().startswith(b"#"):
            return True
    rows = [row for row in rows if len(row.fields) == width]
    names = [row.fields[0] for row in rows]
    if width != len(header.fields) + 1 or len(set(names)) < len(names) or not header.fields[0]:
        return False
    if header.fields[-1].strip() and is_blank([row.fields[-1] for row in rows]):
        return False  # a trailing separator that the header lacks
    if all(lines[row.first_line].startswith(b'"') for row in rows) and top.startswith(b'"'):
        return True
    # Otherwise the field too many may be part of a cell that was not quoted.
    if separator != "\t" or width < 3 or len(rows) < 2:
        return False
    if b"\t" not in top and not any(map(_fits_numbers, rows[0].fields[-2:])):
        return False
    if all(re.fullmatch("[0-9]{1,18}", name) for name in names):
        return all(int(a) < int(b) for a, b in itertools.pairwise(names))
    return not any(map(is_value, names))


def _may_hide_row_names(
    header: Header, rows: Sequence[Record], lines: Sequence[bytes], separator: str
) -> bool:
    """Whether R's row numbers and an empty last column fit as well as a trailing tab does."""
    return (
        separator == "\t"
        and len(rows) > 1
        and usual_width(rows) == len(header.fields) + 1
        and bool(header.fields[-1].strip())
        and is_blank([row.fields[-1] for row in rows])
        and all(lines[row.first_line].startswith(b'"%d"\t' % n) for n, row in enumerate(rows, 1))
    )
