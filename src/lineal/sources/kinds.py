"""What a column of text holds, judged from its first cells."""

from collections.abc import Iterable
from typing import Literal

from lineal.sources import spelling
from lineal.sources.batch import Kind

Use = Literal["number", "factor", "any"]  # what a formula does with a column

_LEAST_DISTINCT_COMPACT_DATES = 5
_LEAST_DISTINCT_WITH_UNIT = 20


def nearly_unique(distinct: int, filled: int) -> bool:
    """Whether so many values in so many cells are names or identifiers, rather than levels."""
    return distinct == filled >= 5 or distinct >= max(10, 0.7 * filled)


def has_long_codes(sample: Iterable[str]) -> bool:
    """Whole numbers that float64 could not tell apart."""
    return any(len(cell) > 15 and cell.lstrip("-").isdigit() for cell in sample)


def kind_of_text(sample: list[str], use: Use, digits_are_codes: bool) -> Kind:
    """`sample` has no missing cells. A doubtful column is a number, so that its words get named."""
    distinct = set(sample)
    if not distinct:
        return "number"
    if all(cell.lower() in spelling.BOOLEANS for cell in distinct):
        return "boolean"
    if all(map(str.isdigit, distinct)):
        if len(distinct) >= _LEAST_DISTINCT_COMPACT_DATES and all(map(spelling.is_date, distinct)):
            return "date"
        return "label" if digits_are_codes else "number"
    if spelling.bare_numbers(distinct):
        return "number"
    numbers = set(filter(spelling.is_number, distinct))
    if numbers == distinct:
        return "number"
    dates = set(filter(spelling.is_date, distinct - numbers))
    if use == "factor":
        return "date" if dates == distinct else "label"
    for matching in filter(None, (dates, numbers)):
        share = sum(cell in matching for cell in sample) / len(sample)
        if max(share, len(matching) / len(distinct)) >= 0.5:
            return "date" if matching is dates else "number"
    with_unit = sum(map(spelling.has_unit, distinct))
    return "number" if with_unit >= max(_LEAST_DISTINCT_WITH_UNIT, 0.9 * len(distinct)) else "label"
