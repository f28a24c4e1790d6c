"""Linear restrictions written with term names, such as "area = 2 * age, district[North] = 0"."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from lineal.errors import LinealError, quoted, suggestion
from lineal.linalg.arrays import Floats

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_WORD = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^-+*/=,;])+")
_EXAMPLE = 'Write them like "a = 0" or "a - 2 * b = 1, c = d".'


def _tokens(text: str, terms: Sequence[str]) -> Iterator[str | int | float]:
    """Symbols, numbers, and terms by index. Names may hold any symbol, so the longest wins."""
    by_length = sorted(enumerate(terms), key=lambda term: -len(term[1]))
    rest = text.strip()
    while rest:
        ends = ((i, len(name)) for i, name in by_length if rest.startswith(name))
        term = next(((i, n) for i, n in ends if rest[n:].lstrip()[:1] in "+-*/=,;"), None)
        token: str | int | float
        if term:
            token, length = term
        elif number := _NUMBER.match(rest):
            token, length = float(number[0]), number.end()
        elif word := _WORD.match(rest):
            name = word[0].strip()
            hint = suggestion(name, terms)
            if sum(term.startswith(f"{name}[") for term in terms) > 1:
                hint += " term_tests() tests all of its coefficients together."
            raise LinealError(f"The model has no term {quoted(name)}.{hint}")
        else:
            token, length = rest[0], 1
        yield token
        rest = rest[length:].lstrip()


def parse_restrictions(text: str, terms: Sequence[str]) -> tuple[Floats, Floats]:
    """R and r in R @ coef = r. An expression without = is set equal to 0."""
    malformed = LinealError(f"{quoted(text)} is not a set of linear restrictions. {_EXAMPLE}")
    rows: list[Floats] = []
    sides = [np.zeros(len(terms) + 1)]  # the last place holds the constant
    factor, place, operator = 1.0, -1, "*"
    for token in [*_tokens(text, terms), ","]:
        if not isinstance(token, str):
            if not operator or (isinstance(token, int) and (place >= 0 or operator == "/")):
                raise malformed
            if isinstance(token, int):
                place = token
            elif operator == "/" and not token:
                raise malformed
            else:
                factor *= token if operator == "*" else 1 / token
            operator = ""
        elif operator:
            if token not in "+-":
                raise malformed
            factor *= -1 if token == "-" else 1
        elif token in "*/":
            operator = token
        else:
            sides[-1][place] += factor
            factor, place, operator = -1.0 if token == "-" else 1.0, -1, "*"
            if token in ",;":
                rows += [a - b for a, b in itertools.pairwise(sides)] or sides
                sides = []
            if token in ",;=":
                sides.append(np.zeros(len(terms) + 1))
    matrix = np.array(rows)
    sizes = np.abs(matrix[:, :-1]).max(axis=1, keepdims=True)
    if not np.isfinite(matrix).all() or not sizes.all():
        raise malformed
    if np.linalg.matrix_rank(matrix[:, :-1] / sizes) < len(rows):
        raise LinealError(f"In {quoted(text)}, one restriction repeats or contradicts the others.")
    return matrix[:, :-1], -matrix[:, -1]
