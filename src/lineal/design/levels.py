"""A factor's levels: their order, and each row's code among them."""

from collections.abc import Mapping, Sequence

import numpy as np

from lineal.data import codes as number_codes
from lineal.data.batch import ColumnType, Labels, clean_label
from lineal.linalg.arrays import Ints

MOST_LEVELS = 1_000_000
UNSEEN = -2  # among codes; -1 is a missing label
MISSING_LEVEL = "(missing)"


def recode(labels: Labels, known: Mapping[str, int], otherwise: int = -1) -> Ints:
    """Returns each row's number in `known`; -1 stays for a missing label."""
    lookup = [known.get(value, otherwise) for value in labels.values]
    return np.array([*lookup, -1], np.int32).take(labels.codes)


def by_number(levels: Sequence[str]) -> dict[float | str, list[str]]:
    """The levels that each number may stand for."""
    found: dict[float | str, list[str]] = {}
    for level in filter(number_codes.is_code, levels):
        found.setdefault(number_codes.number_of(level), []).append(level)
    return found


def level_of_number(number: str, levels: Mapping[float | str, Sequence[str]]) -> str:
    """Returns the level that a stored number spells, among levels `by_number`: "007" for 7.

    A number that fits several becomes "1.1 or 1.10", which is none of them.
    """
    found = number_codes.is_code(number) and levels.get(number_codes.number_of(number))
    return " or ".join(found) if found else number


def in_order(
    found: Sequence[str], kind: ColumnType, reference: str | None, merge_case: bool
) -> list[str]:
    """Returns the levels, baseline first. The `reference` may be yet to come."""
    levels = sorted(set(found) - {MISSING_LEVEL}, key=float if kind.kind == "number" else None)
    if kind.kind == "label" and kind.order is None and all(map(number_codes.is_code, levels)):
        levels.sort(key=float)
    if kind.order and kind.kind == "label":
        rank = {clean_label(value): index for index, value in enumerate(kind.order)}
        levels.sort(key=lambda level: rank.get(level, len(rank)))
    levels += {MISSING_LEVEL} & set(found)
    if reference is not None and (baseline := find_level(reference, levels, merge_case)):
        levels.sort(key=lambda level: level != baseline)
    return levels


def find_level(reference: str, levels: Sequence[str], merge_case: bool) -> str | None:
    """Returns the level that a formula's ref= names."""
    key = str.casefold if merge_case else str
    wanted = key(clean_label(reference))
    found = [level for level in levels if key(level) == wanted]
    if not found and number_codes.is_code(wanted):
        found = by_number(levels).get(number_codes.number_of(wanted), [])
    return found[0] if len(found) == 1 else None
