"""Linear expressions written with term names, such as "area = 2 * age, district[North] = 0"."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lineal.errors import LinealError, quoted, suggestion
from lineal.linalg.arrays import Floats

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_WORD = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^-+*/=,;)])+")
_ENDS = "+-*/=,;)"
_DEEPEST = 50


class NotLinear(Exception):
    """The text is not a list of linear expressions or equations."""


class Statement(NamedTuple):
    """An expression, or several joined by =. Each holds a number for each name, then a constant."""

    text: str
    sides: list[Floats]


class _Token(NamedTuple):
    value: str | int | float  # a symbol, a name's place, or a number
    at: int


def no_such_term(name: str, names: Sequence[str]) -> LinealError:
    if len(own := [other for other in names if other.startswith(f"{name}[")]) > 1:
        hint = (
            f" It has a coefficient for each level or column, such as {quoted(own[0])}, and "
            "term_tests() tests all of them together."
        )
    else:
        parts = sorted(name.split(":"))  # b:a is far from a:b in spelling, and near to b
        reordered = [other for other in names if sorted(other.split(":")) == parts]
        hint = f" Did you mean {quoted(reordered[0])}?" if reordered else suggestion(name, names)
        hint = hint or " Its names are in `terms`, and in its summary."
    return LinealError(f"The model has no term {quoted(name)}.{hint}")


def parse_statements(text: str, names: Sequence[str]) -> list[Statement]:
    """Reads statements that commas or semicolons part. Raises `NotLinear` if they are malformed."""
    with np.errstate(all="ignore"):
        statements = list(_Parser(text, names).statements())
    if not all(np.isfinite(each.sides).all() for each in statements):
        raise NotLinear
    return statements


def _tokens(text: str, names: Sequence[str]) -> Iterator[_Token]:
    """Names may hold any symbol, so the longest wins."""
    places = {f"`{name}`": i for i, name in enumerate(names)}
    places |= {name: i for i, name in reversed(list(enumerate(names)))}
    lengths, rest = sorted({len(name) for name in places}, reverse=True), text.lstrip()
    while rest:
        token: str | int | float
        if length := _name_length(rest, places, lengths):
            token = places[rest[:length]]
        elif number := _NUMBER.match(rest):
            token, length = float(number[0]), number.end()
        elif rest[0] != "(" and (word := _WORD.match(rest)):
            raise no_such_term(word[0].strip(), names)
        else:
            token, length = rest[0], 1
        yield _Token(token, len(text) - len(rest))
        rest = rest[length:].lstrip()
    yield _Token(",", len(text))


def _name_length(rest: str, places: Mapping[str, int], lengths: Sequence[int]) -> int:
    found = (n for n in lengths if n <= len(rest) and rest[:n] in places)
    return next((n for n in found if rest[n:].lstrip()[:1] in _ENDS), 0)


class _Parser:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text, self._size = text, len(names)
        self._ahead = list(_tokens(text, names))[::-1]

    def _take(self, *symbols: str) -> str | None:
        if self._ahead and (value := self._ahead[-1].value) in symbols:
            self._ahead.pop()
            return str(value)
        return None

    def statements(self) -> Iterator[Statement]:
        while self._ahead:
            start, sides = self._ahead[-1].at, [self._sum(0)]
            while self._take("="):
                sides.append(self._sum(0))
            end = self._ahead[-1].at
            if not self._take(",", ";"):
                raise NotLinear
            yield Statement(self._text[start:end].strip(), sides)

    def _sum(self, depth: int) -> Floats:
        total = self._product(depth)
        while sign := self._take("+", "-"):
            total = total + self._product(depth) * (1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> Floats:
        left = self._signed(depth)
        while operator := self._take("*", "/"):
            right = self._signed(depth)
            if operator == "*" and right[:-1].any():
                left, right = right, left
            if right[:-1].any():
                raise NotLinear
            left = left * right[-1] if operator == "*" else left / right[-1]
        return left

    def _signed(self, depth: int) -> Floats:
        factor = 1.0
        while sign := self._take("+", "-"):
            factor *= 1 if sign == "+" else -1
        value, row = self._ahead.pop().value, np.zeros(self._size + 1)
        if isinstance(value, int):
            row[value] = 1.0
        elif isinstance(value, float):
            row[-1] = value
        elif value == "(" and depth < _DEEPEST:
            row = self._sum(depth + 1)
            if not self._take(")"):
                raise NotLinear
        else:
            raise NotLinear
        return row * factor
