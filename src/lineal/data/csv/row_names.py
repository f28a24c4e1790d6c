"""Row names, as R and pandas write them: a first column over which the header has nothing."""

import itertools
import re
from collections.abc import Sequence

from lineal.data.csv.header import Header, Record, is_blank, is_value, usual_width
from lineal.data.csv.spaces import Grid
from lineal.data.spelling import is_number_or_gap
from lineal.errors import LinealError


def has_row_names(
    header: Header,
    rows: Sequence[Record],
    lines: Sequence[bytes],
    grid: Grid | None,
    separator: str,
) -> bool:
    """Whether the first field of each row is its name. `lines` are the file's, as written."""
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
    if _lacks_trailing_separator(header, rows):
        return False
    if all(lines[row.first_line].startswith(b'"') for row in rows) and top.startswith(b'"'):
        return True
    # Otherwise the field too many may be part of a cell that was not quoted.
    if separator != "\t" or width < 3 or len(rows) < 2:
        return False
    if b"\t" not in top and not any(map(is_number_or_gap, rows[0].fields[-2:])):
        return False
    if all(re.fullmatch("[0-9]{1,18}", name) for name in names):
        return all(int(a) < int(b) for a, b in itertools.pairwise(names))
    return not any(map(is_value, names))


def check_row_numbers(
    header: Header, rows: Sequence[Record], lines: Sequence[bytes], name: str
) -> None:
    """Refuses rows that R's row numbers and an empty last column fit as well as a trailing tab."""
    if (
        len(rows) > 1
        and usual_width(rows) == len(header.fields) + 1
        and _lacks_trailing_separator(header, rows)
        and all(lines[row.first_line].startswith(b'"%d"\t' % n) for n, row in enumerate(rows, 1))
    ):
        raise LinealError(
            f"{name}, line {rows[0].first_line + 1}: each row has one field more than the header, "
            "and the last is empty. If the first holds row names, save it with row.names=FALSE. "
            "If not, add a tab to the end of the header."
        )


def _lacks_trailing_separator(header: Header, rows: Sequence[Record]) -> bool:
    return bool(header.fields[-1].strip()) and is_blank([row.fields[-1] for row in rows])
