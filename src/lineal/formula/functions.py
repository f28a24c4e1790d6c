"""The functions and operators of the formula language: one entry for each."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from lineal.formula import bases, calendar
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats

Learned = Mapping[str, bases.State]
Role = Literal["number", "factor", "basis", "shift", "missing", "offset"]


class Option(NamedTuple):
    """An argument after the first. It is a constant, and never a column."""

    name: str
    holds: Literal["count", "number", "numbers", "level"]
    least: int = 1  # these two bound a count
    most: int = 1_000_000


@dataclass(frozen=True)
class Function:
    """A function or an operator of the formula language.

    `value` takes the operands, and then by name the options that are given.
    A basis has none, since `bases` computes it from what it has learned. Nor have a shift and
    missing(), which are read from the batch. `slope` takes what `value` does, and gives the
    derivative: for an operator, one for each side. What moves only in steps has none.
    """

    value: Callable[..., Floats] | None
    role: Role = "number"
    options: tuple[Option, ...] = ()
    in_order: int = 1  # how many of the options may go without their names
    domain: str | None = None  # what its argument must be, unless any number will do
    of_dates: bool = False
    bounded: bool = False  # whether its values keep to one range, however far the argument goes
    slope: Callable[..., Any] | None = None


def _same(x: Floats) -> Floats:
    return x


def _log(x: Floats, base: float = math.e) -> Floats:
    exact = {math.e: np.log, 2.0: np.log2, 10.0: np.log10}.get(base)
    return exact(x) if exact else np.log(x) / math.log(base)


def _clip(x: Floats, lo: float = -math.inf, hi: float = math.inf) -> Floats:
    return np.clip(x, lo, hi)


def _log_slope(x: Floats, base: float = math.e) -> Floats:
    return 1 / (x * math.log(base))


def _clip_slope(x: Floats, lo: float = -math.inf, hi: float = math.inf) -> Floats:
    """At a corner it is the mean of the two sides, as is that of abs()."""
    return np.asarray((np.sign(x - lo) + np.sign(hi - x)) / 2)


def _power_slopes(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    return np.where(b == 0, 0.0, b * a ** (b - 1)), np.where(a == 0, 0.0, a**b * np.log(a))


def _comparison(holds: np.ufunc) -> Function:
    return Function(lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, holds(a, b)))


def _and(a: Floats, b: Floats) -> Floats:
    """False if either side is, even if the other is missing."""
    return np.where((a == 0) | (b == 0), 0.0, np.where(np.isnan(a) | np.isnan(b), np.nan, 1.0))


def negation(a: Floats) -> Floats:
    return np.where(np.isnan(a), np.nan, a == 0)


def _or(a: Floats, b: Floats) -> Floats:
    return negation(_and(negation(a), negation(b)))


_POSITIVE = "a positive number"
_KNOTS = Option("knots", "numbers"), Option("Boundary.knots", "numbers")

FUNCTIONS = {
    "I": Function(np.positive, slope=np.ones_like),
    "log": Function(_log, options=(Option("base", "number"),), domain=_POSITIVE, slope=_log_slope),
    "log1p": Function(np.log1p, domain="a number above -1", slope=lambda x: 1 / (1 + x)),
    "log2": Function(np.log2, domain=_POSITIVE, slope=lambda x: _log_slope(x, 2)),
    "log10": Function(np.log10, domain=_POSITIVE, slope=lambda x: _log_slope(x, 10)),
    "sqrt": Function(
        np.sqrt, domain="a number that is not negative", slope=lambda x: 0.5 / np.sqrt(x)
    ),
    "exp": Function(np.exp, slope=np.exp),
    "abs": Function(np.abs, slope=np.sign),
    "sin": Function(np.sin, bounded=True, slope=np.cos),
    "cos": Function(np.cos, bounded=True, slope=lambda x: -np.sin(x)),
    "asinh": Function(np.arcsinh, slope=lambda x: 1 / np.hypot(1, x)),
    "clip": Function(
        _clip,
        options=(Option("lo", "number"), Option("hi", "number")),
        in_order=2,
        slope=_clip_slope,
    ),
    "year": Function(calendar.year, of_dates=True),
    "month": Function(calendar.month, of_dates=True, bounded=True),
    "weekday": Function(calendar.weekday, of_dates=True, bounded=True),
    "hour": Function(calendar.hour, of_dates=True, bounded=True),
    "factor": Function(_same, "factor", (Option("ref", "level"),)),
    "C": Function(_same, "factor", (Option("ref", "level"),)),
    "poly": Function(None, "basis", (Option("degree", "count", 1, 30),)),
    "bs": Function(None, "basis", (Option("df", "count", 3, 200), *_KNOTS)),
    "ns": Function(None, "basis", (Option("df", "count", 1, 200), *_KNOTS)),
    "scale": Function(None, "basis"),
    "lag": Function(None, "shift", (Option("k", "count"),)),
    "diff": Function(None, "shift", (Option("lag", "count"),)),
    "missing": Function(None, "missing"),
    "offset": Function(_same, "offset", slope=np.ones_like),
}
OPERATORS = {
    "+": Function(np.add, slope=lambda a, b: (1.0, 1.0)),
    "-": Function(np.subtract, slope=lambda a, b: (1.0, -1.0)),
    "*": Function(np.multiply, slope=lambda a, b: (b, a)),
    "/": Function(np.divide, slope=lambda a, b: (1 / b, -a / b / b)),
    "^": Function(np.power, slope=_power_slopes),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "&": Function(_and),
    "|": Function(_or),
}
# Each is a column instead, in a table that has one of its name.
CONSTANTS = {
    "pi": math.pi,
    "Inf": math.inf,
    **dict.fromkeys(("TRUE", "True", "true"), 1.0),
    **dict.fromkeys(("FALSE", "False", "false"), 0.0),
}


def gap_key(column: str) -> str:
    """Returns the name, which no column has, under which a batch marks a column's imputed rows."""
    return f"\0{column}"


def role(node: Node) -> Role | None:
    known = node.kind == "call" and node.value in FUNCTIONS
    return FUNCTIONS[node.value].role if known else None


def is_factor_call(node: Node) -> bool:
    return role(node) == "factor"


def is_shift(node: Node) -> bool:
    return role(node) == "shift"


def learns(node: Node) -> bool:
    """Whether it needs the training rows. A spline that is given all its knots does not."""
    return role(node) == "basis" and not all(option.name in node.labels for option in _KNOTS)


def has_many_columns(node: Node) -> bool:
    return role(node) == "basis" and node.value != "scale"


def bare(variable: Node) -> Node:
    """Returns a variable without the factor() around it."""
    return variable.parts[0] if is_factor_call(variable) else variable


def members(node: Node) -> tuple[Node, ...]:
    """Returns what c(...) lists, or else the one value."""
    return node.parts if node.kind == "call" and node.value == "c" else (node,)


def options(call: Node) -> dict[str, Node]:
    """Returns by name the arguments after the first, less any that the function does not take."""
    function, given = FUNCTIONS[call.value], list(zip(call.labels, call.parts, strict=True))[1:]
    names = [option.name for option in function.options]
    found = {key: part for key, part in given if key in names}
    free = (name for name in names[: function.in_order] if name not in found)
    return found | dict(zip(free, (part for key, part in given if not key), strict=False))


def has_its_form(call: Node) -> bool:
    """Whether the function exists, and takes these arguments."""
    known = call.value in FUNCTIONS and not call.labels[0]
    return known and len(options(call)) == len(call.parts) - 1


def form(function: str) -> str:
    keywords = (f"{option.name} = ..." for option in FUNCTIONS[function].options)
    return f"{function}({', '.join(['x', *keywords])})"


def count(call: Node) -> int:
    """Returns a basis's degree or df, or how many steps back a lag or a difference reaches."""
    option = FUNCTIONS[call.value].options[0]
    given = options(call).get(option.name)
    return int(given.value) if given else option.least


def width(node: Node) -> int:
    if not has_many_columns(node):
        return 1
    return count(node) + (len(members(options(node)["knots"])) if "knots" in node.labels else 0)


def reference_level(node: Node) -> str | None:
    if not is_factor_call(node) or len(node.parts) < 2:
        return None
    return node.parts[1].value or node.parts[1].text


def operands(node: Node) -> tuple[Node, ...]:
    """Returns the parts that have a value in each row, and so not a function's options."""
    return node.parts[:1] if role(node) else node.parts


def reads(node: Node) -> Iterator[str]:
    """Yields the names under which a batch holds what it needs: columns, lags and differences."""
    if node.kind == "name":
        yield node.value
    elif is_shift(node):
        yield node.text
    else:
        for part in operands(node):
            yield from reads(part)


def _leaves(node: Node) -> Iterator[Node]:
    """Yields its lags, and the columns that are under none."""
    if node.kind == "name" or (is_shift(node) and node.value == "lag"):
        yield node
    else:
        for part in operands(node):
            yield from _leaves(part)


def own_columns(node: Node) -> Iterator[str]:
    """Yields the columns that it needs of the row itself, and not only of earlier ones."""
    return (leaf.value for leaf in _leaves(node) if leaf.kind == "name")


def sources(node: Node) -> Iterator[str]:
    """Yields those columns, and the text of each lag."""
    return (leaf.value if leaf.kind == "name" else leaf.text for leaf in _leaves(node))
