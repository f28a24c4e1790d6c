"""Linear expressions written with term names, such as "area = 2 * age, district[North] = 0"."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lineal.errors import LinealError, quoted, suggestion
from lineal.formula.parser import NUMBER
from lineal.linalg.arrays import Floats

_NUMBER = re.compile(NUMBER)
_WORD = re.compile(r"(?:\[[^\]]{0,200}\]|\([^)]{0,200}\)|[^-+*/=,;)]){1,1000}")
_SPACE = re.compile(r"\s*")
_AFTER_A_NAME = re.compile(r"\s*(?:[-+*/=,;)]|\Z)")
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
    text: str = ""


def no_such_term(name: str, names: Sequence[str]) -> LinealError:
    if len(own := [other for other in names if other.startswith(f"{name}[")]) > 1:
        hint = (
            f" It has a coefficient for each level or column, such as {quoted(own[0])}, and "
            "term_tests() tests all of them together."
        )
    elif (words := name.split())[1:] and set(words) <= set(names):
        hint = f" Put commas between terms, as in {quoted(', '.join(words))}."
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
    """Yields the tokens, and a last comma. Names may hold any symbol, so the longest wins."""
    places = {f"`{name}`": i for i, name in enumerate(names)}
    places |= {name: i for i, name in reversed(list(enumerate(names)))}
    lengths, at = sorted({len(name) for name in places}, reverse=True), 0
    while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
        starts = (text[at : at + length] for length in lengths)
        named = (n for n in starts if n in places and _AFTER_A_NAME.match(text, at + len(n)))
        if name := next(named, None):
            token = _Token(places[name], at, name)
        elif number := _NUMBER.match(text, at):
            token = _Token(float(number[0]), at, number[0])
        elif text[at] != "(" and (word := _WORD.match(text, at)):
            raise no_such_term(word[0].strip(), names)
        else:
            token = _Token(text[at], at, text[at])
        yield token
        at += len(token.text)
    yield _Token(",", len(text))


def _refuse_numerals(statement: Sequence[_Token]) -> None:
    """Refuses a name such as 0 or 2020 beside another name, where it may be meant as a number."""
    named = [token.text for token in statement if isinstance(token.value, int)]
    for name in filter(_NUMBER.fullmatch, named) if named[1:] else ():
        number = f"{name}.0" if name.isdecimal() else f"0{name}"
        raise LinealError(
            f"{quoted(name)} is both a term and a number. Write `{name}` for the term, or {number} "
            "for the number."
        )


class _Parser:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text, self._size = text, len(names)
        self._tokens = list(_tokens(text, names))
        self._ahead = self._tokens[::-1]

    def _take(self, *symbols: str) -> str | None:
        if self._ahead and (value := self._ahead[-1].value) in symbols:
            self._ahead.pop()
            return str(value)
        return None

    def statements(self) -> Iterator[Statement]:
        while self._ahead:
            first, sides = -len(self._ahead), [self._sum(0)]
            while self._take("="):
                sides.append(self._sum(0))
            own, end = self._tokens[first : -len(self._ahead)], self._ahead[-1].at
            if not self._take(",", ";"):
                raise NotLinear
            _refuse_numerals(own)
            yield Statement(self._text[own[0].at : end].strip(), sides)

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
            if right[:-1].any() or not np.isfinite(right[-1]):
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
