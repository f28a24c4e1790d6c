"""What a column of text holds, judged from its first cells."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

from lineal.data import dotted_months, spelling
from lineal.data.batch import Kind

Use = Literal["number", "factor", "any"]  # what a formula does with a column

_LEAST_DISTINCT_COMPACT_DATES = 5
_LEAST_DISTINCT_WITH_UNIT = 20
_LEAST_DISTINCT_WITH_SOME_BARE = 8
_MOST_MARKS = 7  # more are names, as in 2020 Jan
_YEAR_AND_PART = re.compile(r"([0-9]{4})[-/]([0-9]{2})")
_STREET = re.compile(r"[A-Z][a-z]{2,} [A-Z].*")


def nearly_unique(distinct: int, filled: int) -> bool:
    """Whether so many values in so many cells are names or identifiers, rather than levels."""
    return distinct == filled >= 5 or distinct >= max(10, 0.7 * filled)


def has_long_codes(sample: Iterable[str]) -> bool:
    """Whether any is a whole number too long for float64 to tell from its neighbours."""
    return any(len(cell) > 15 and cell.lstrip("-").isdigit() for cell in sample)


def are_compact_dates(distinct: Collection[str]) -> bool:
    """Whether these are numbers such as 20240131, and too many to be so by chance."""
    whole = (cell.removesuffix(".0") for cell in distinct)
    return len(distinct) >= _LEAST_DISTINCT_COMPACT_DATES and all(
        cell.isdigit() and spelling.is_date(cell) for cell in whole
    )


def are_marked_numbers(distinct: Collection[str]) -> bool:
    """Whether these are amounts with a unit or a flag, rather than labels such as 2B or 4WD."""
    marked = list(filter(None, map(spelling.number_and_mark, distinct)))
    marks = {mark for _, mark in marked}
    if not 0 < len(marks) <= _MOST_MARKS:
        return False
    letters = {mark for mark in marks if len(mark) == 1 and mark.isalpha()}
    if len(marked) >= max(_LEAST_DISTINCT_WITH_UNIT, 0.9 * len(distinct)):
        are_seats = {"A", "B", "C"} <= set(map(str.upper, letters))
        if not are_seats and not all(map(_STREET.fullmatch, marks)):
            return True
    bare = set(filter(spelling.is_number, distinct))
    if not bare or len(bare) + len(marked) < 0.75 * len(distinct):
        return False
    if len(letters) > 1:  # they divide a number, as in 12, 12A and 12B, unless it has a fraction
        return any("." in number for number, _ in marked)
    both_ways = any(number in bare for number, mark in marked if mark not in letters)
    numbers = bare | {number for number, _ in marked}
    return both_ways or len(numbers) >= _LEAST_DISTINCT_WITH_SOME_BARE


def _periods(distinct: Collection[str]) -> set[str]:
    """Returns the months and quarters, unless they are seasons or codes: 2011-12, 2021-15."""
    pairs = list(filter(None, map(_YEAR_AND_PART.fullmatch, distinct)))
    seasons = len(pairs) > 1 and all((int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)
    if seasons or not all(spelling.is_period(pair[0]) for pair in pairs):
        return set()
    return set(filter(spelling.is_period, distinct))


def kind_of_text(sample: list[str], use: Use, digits_are_codes: bool) -> Kind:
    """Tells what a column holds, from a sample of its cells.

    `sample` has no missing cells. A doubtful column is a number, so that its words get named.
    """
    distinct = set(sample)
    if not distinct:
        return "number"
    if all(cell.lower() in spelling.BOOLEANS for cell in distinct):
        return "boolean"
    if are_compact_dates(distinct):
        return "date"
    if dotted_months.are_proven(distinct):
        return "label" if use == "factor" else "date"
    if all(map(str.isdigit, distinct)):
        return "label" if digits_are_codes else "number"
    if spelling.bare_numbers(distinct):
        return "number"
    if all(map(spelling.is_number, distinct)):
        return "number"
    if use == "factor":
        dated = all(spelling.is_date(cell) and not spelling.is_number(cell) for cell in distinct)
        return "date" if dated else "label"
    numbers = set(filter(spelling.is_number, distinct))
    dates = set(filter(spelling.is_date, distinct - numbers))
    dates |= _periods(distinct)
    for matching in filter(None, (dates, numbers)):
        share = sum(cell in matching for cell in sample) / len(sample)
        if max(share, len(matching) / len(distinct)) >= 0.5:
            return "date" if matching is dates else "number"
    return "number" if are_marked_numbers(distinct) else "label"
