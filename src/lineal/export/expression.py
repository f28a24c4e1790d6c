"""The expression tree that the SQL and the Python exporters both print.

Numbers follow float64's rules: an operation never fails, and gives infinity or NaN instead. A
missing number is NaN, and a missing label is "".

    constant                      `value` is a number or a text
    number, boolean, date, clock  read the column named `value`; the last two as days since 1970
    label                         reads and cleans a column, as the `Label` in `value` says
    digits                        a stored number in the column `value`, as text
    lookup(key, other, *results)  the result at the key's place in `value`, or else `other`
    choice(test, yes, no)
    piecewise(x)                  `value` is a `Piecewise`
    sum(*terms)                   adds the parts of a fit, and `value` may have a title for each
    finite(x), filled(x, fill)    x, with NaN for infinity; x, with `fill` for NaN
    + & |                         take any number of operands
    in(x)                         1 if x is among `value`, or else 0, or NaN
    tests, which are never NaN    is_nan, is_undefined, is_stored_number, exceeds, same, among,
                                  not_among, any, all
    is_unusable(x)                tests whether the column `value`, read as x, is infinite or holds
                                  something that could not be read

The rest are arithmetic, comparisons and functions under their usual names.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Key = float | str


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on operands. One object may be an operand of several."""

    op: str
    operands: tuple["Expression", ...] = ()
    value: Any = None

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_table(self) -> bool:
        """Whether it only looks up a constant."""
        return self.op == "lookup" and all(each.is_constant for each in self.operands[1:])


class Label(NamedTuple):
    column: str
    folded: bool  # to lower case
    known: Sequence[str] | None  # all that it is ever matched with, unless that is another column


class Polynomial(NamedTuple):
    """Newton's form in t = (x − centre) / unit.

    It starts from the first of `coef`, and for each node multiplies by t − node and adds the next.
    """

    centre: float
    unit: float
    nodes: tuple[float, ...]
    coef: tuple[float, ...]


class Piecewise(NamedTuple):
    bounds: tuple[float, ...]  # where each piece but the first begins
    pieces: tuple[Polynomial, ...]


class Prediction(NamedTuple):
    refusals: list[Expression]  # tests, any of which leaves a row without a prediction
    value: Expression


def constant(value: Key) -> Expression:
    return Expression("constant", value=value if isinstance(value, str) else float(value))


ZERO, NAN = constant(0), constant(math.nan)


def apply(op: str, *operands: Expression | Key, value: Any = None) -> Expression:
    parts = (each if isinstance(each, Expression) else constant(each) for each in operands)
    return Expression(op, tuple(parts), value)


def plus(x: Expression, number: float) -> Expression:
    return apply("+", x, number) if number else x


def times(a: Expression, b: Expression) -> Expression:
    """Multiplies two finite values."""
    if a.is_constant and a.value == 1:
        return b
    return a if b.is_constant and b.value == 1 else apply("*", a, b)


def total(terms: Iterable[Expression]) -> Expression:
    parts = [term for term in terms if not (term.is_constant and term.value == 0)]
    return apply("sum", *parts) if parts[1:] else parts[0] if parts else ZERO


def lookup(key: Expression, results: Mapping[Key, Expression], other: Expression) -> Expression:
    return apply("lookup", key, other, *results.values(), value=(*results,)) if results else other


def any_of(tests: Sequence[Expression]) -> Expression:
    return apply("any", *tests) if tests[1:] else tests[0]
