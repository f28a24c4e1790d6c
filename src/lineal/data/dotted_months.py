"""Months such as 10.2021, which are also decimals. Only a cell such as 01.2021 tells them apart."""

import re
from collections.abc import Collection, Iterable

from lineal.data import spelling
from lineal.data.options import File
from lineal.errors import LinealError, file_option, quoted
from lineal.place import Place

_MONTH = re.compile(spelling.DOTTED_MONTH)
_LEAST_MONTHS = 3  # fewer are common in decimals, such as exchange rates from 1.1500 to 1.2199


def are_possible(cells: Collection[str]) -> bool:
    """Whether at least half have the form, so that a mistyped one changes nothing."""
    return 2 * len(list(filter(_MONTH.match, cells))) >= len(cells) > 0


def are_proven(cells: Collection[str]) -> bool:
    """Whether one also has a leading zero, as no decimal does."""
    return any(cell[0] == "0" and _MONTH.match(cell) for cell in cells) and are_possible(cells)


def telling_cells(parts: Iterable[list[str]], options: File) -> set[str]:
    """Returns a column's distinct cells, as far as it takes to prove months or rule them out."""
    found = set[str]()
    for cells in parts:
        found.update(spelling.filled(cells, options.missing_markers))
        if found and (are_proven(found) or not are_possible(found)):
            break
    return found


def are_in_doubt(cells: Collection[str]) -> bool:
    months = {cell.partition(".")[0] for cell in filter(_MONTH.match, cells)}
    return len(months) >= _LEAST_MONTHS and are_possible(cells)


def ambiguity(place: Place, name: str, cell: str, takes_options: bool) -> LinealError:
    remedy = f"Say which with {file_option('dates', 'dmy')}, or {file_option('decimal', '.')}."
    return LinealError(
        f"{place}, column {quoted(name)}: {quoted(cell)} is ambiguous. It can be read as a month "
        "or as a decimal, and no other cell settles it. "
        + (remedy if takes_options else "Convert the column to dates or numbers first.")
    )
