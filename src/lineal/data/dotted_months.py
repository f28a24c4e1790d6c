"""Months such as 10.2021, which are also decimals. Only a cell such as 01.2021 tells them apart."""

import re
from collections.abc import Collection, Iterable, Sequence

from lineal.data import spelling
from lineal.data.options import File
from lineal.errors import LinealError, file_option, quoted
from lineal.place import Place

_MONTH = re.compile(spelling.DOTTED_MONTH)
_LEAST_MONTHS = 3  # fewer are common in decimals, such as exchange rates from 1.1500 to 1.2199
_GLIMPSED_CELLS, _MANY_YEARS, _NEARLY_ALL = 20, 20, 0.9


def _share(cells: Collection[str]) -> float:
    return len(list(filter(_MONTH.match, cells))) / max(len(cells), 1)


def _months(cells: Iterable[str]) -> set[str]:
    return {cell.partition(".")[0] for cell in filter(_MONTH.match, cells)}


def are_possible(cells: Collection[str]) -> bool:
    """Whether at least half have the form, so that a mistyped one changes nothing."""
    return _share(cells) >= 0.5


def may_begin(first: Sequence[str]) -> bool:
    """Whether a column's first cells are reason to read it all. Many that are all 1.x are not."""
    if not are_possible(first[:_GLIMPSED_CELLS]):
        return False
    months = _months(first)
    return len(months) > 1 or len(min(months)) > 1 or len(set(first)) < _MANY_YEARS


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
    return len(_months(cells)) >= _LEAST_MONTHS and _share(cells) >= _NEARLY_ALL


def ambiguity(place: Place, name: str, cell: str, takes_options: bool) -> LinealError:
    remedy = f"Say which with {file_option('dates', 'dmy')}, or {file_option('decimal', '.')}."
    return LinealError(
        f"{place}, column {quoted(name)}: {quoted(cell)} is ambiguous. It can be read as a month "
        "or as a decimal, and no other cell settles it. "
        + (remedy if takes_options else "Convert the column to dates or numbers first.")
    )
