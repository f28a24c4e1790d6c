"""Comparisons as they are written: their sides, and the constants in them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from lineal.formula import functions
from lineal.formula.parser import COMPARISONS, NUMBER, Node

_NUMBER = re.compile(f"[-+]?{NUMBER}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].+)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def operator_of(node: Node) -> str:
    return node.labels[1] if node.kind == "chain" else ""


def is_comparison(node: Node) -> bool:
    return operator_of(node) in (*COMPARISONS, "%in%")


def is_equality(node: Node) -> bool:
    return operator_of(node) in ("==", "!=", "%in%")


def is_logical(node: Node) -> bool:
    """Whether its form alone shows that it is true or false."""
    if node.kind == "group":
        return is_logical(node.parts[0])
    return node.kind == "not" or is_comparison(node) or operator_of(node) in ("&", "|")


def is_condition(node: Node) -> bool:
    """Whether it is logical, and not only by way of what its brackets hold."""
    return node.kind != "group" and is_logical(node)


def pairs(comparison: Node) -> Iterator[tuple[Node, Node]]:
    """Yields each side of a comparison with what it is compared to."""
    left, right = comparison.parts
    for other in functions.members(right):
        yield left, other
        yield other, left


def _moment(text: str) -> datetime | None:
    if _DATE.fullmatch(text := text.strip()):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None


def days_of(text: str, on_clock: bool = False) -> float | None:
    """Reads a date such as 2020-01-31, or 2020-01-31 14:30, as days since 1970.

    An offset from UTC counts, unless the time is wanted `on_clock`.
    """
    if (moment := _moment(text)) is None:
        return None
    elapsed = moment.replace(tzinfo=UTC if on_clock else moment.tzinfo or UTC) - _EPOCH
    return float(elapsed // timedelta(microseconds=1)) / 86_400e6


def _is_clock_time(side: Node) -> bool:
    """Whether it is a constant with a date in it that has no offset, and so is no instant."""
    moments = () if side.columns else (_moment(n.value) for n in side.walk() if n.kind == "text")
    return any(moment and moment.tzinfo is None for moment in moments)


def compares_clocks(*sides: Node) -> bool:
    """Whether a comparison reads clock times: it does beside a date that has no offset."""
    return any(map(_is_clock_time, sides))


def clock_columns(expression: Node) -> Iterator[str]:
    """Yields the columns whose clock times it may read."""
    for node in expression.walk():
        if is_comparison(node):
            asks = compares_clocks(node.parts[0], *functions.members(node.parts[1]))
        else:
            asks = bool(functions.role(node)) and functions.FUNCTIONS[node.value].of_dates
        yield from node.columns if asks else ()


def value_of(text: str, on_clock: bool = False) -> float | None:
    """Returns the number that some text spells, as a number, a truth or a date."""
    if _NUMBER.fullmatch(text := text.strip()):
        return float(text)
    return {"true": 1.0, "false": 0.0}.get(text.lower(), days_of(text, on_clock))


def with_constants(node: Node, is_column: Callable[[str], bool], inside: bool = True) -> Node:
    """Makes constants of pi, TRUE and the like, unless they are columns or stand as terms."""
    if node.kind == "name":
        constant = inside and node.value in functions.CONSTANTS and not is_column(node.value)
        return replace(node, kind="constant") if constant else node
    inside = inside or node.kind == "call"
    parts = tuple(with_constants(part, is_column, inside) for part in node.parts)
    return node if parts == node.parts else replace(node, parts=parts)
