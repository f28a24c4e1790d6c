"""The formula grammar: text to a tree. Nothing here is ever executed."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, NoReturn

from lineal.errors import LinealError, printable, quoted

MOST_CHARACTERS = 200_000
MOST_NESTING = 40

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<name>{_NAME})
    | `(?P<ticked>(?:[^`\\]|\\.)*)`
    | "(?P<double>[^"]*)" | '(?P<single>[^']*)'
    | (?P<symbol>\*\*|[-+*/:^~(),=|])
    | (?P<other>\S)""",
    re.VERBOSE | re.DOTALL,
)

Kind = Literal["name", "number", "text", "dot", "call", "chain", "negative", "group"]


@dataclass(frozen=True)
class Node:
    """A `chain` joins its parts by operators of one rank; a `call` has a keyword for each part."""

    kind: Kind
    value: str = ""
    parts: tuple["Node", ...] = ()
    labels: tuple[str, ...] = ()  # operators or keywords; "" before the first part, or if none
    at: int = field(default=0, compare=False)

    @cached_property
    def text(self) -> str:
        """One spelling for each expression, spaced as R prints it."""
        parts = zip(self.labels, (part.text for part in self.parts), strict=False)
        match self.kind:
            case "name":
                return spelled(self.value)
            case "text":
                return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'
            case "call":
                inside = ", ".join(f"{key} = {part}" if key else part for key, part in parts)
                return f"{self.value}({inside})"
            case "chain":
                return "".join((f" {op} " if op in ("+", "-", "*") else op) + p for op, p in parts)
            case "negative":
                return f"-{self.parts[0].text}"
            case "group":
                return f"({self.parts[0].text})"
        return self.value

    def walk(self) -> Iterator["Node"]:
        """Every node, inner ones first."""
        for part in self.parts:
            yield from part.walk()
        yield self

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if self.kind == "name":
            return (self.value,)
        parts = self.parts[:1] if self.kind == "call" else self.parts  # options are not columns
        return tuple(dict.fromkeys(name for part in parts for name in part.columns))


def spelled(column: str) -> str:
    """A column's name as a formula must write it."""
    if column != "." and re.fullmatch(_NAME, column):
        return column
    return "`" + column.replace("\\", "\\\\").replace("`", "\\`") + "`"


class FormulaError(LinealError):
    """Raised with a place, and worded by `pointing` once the formula's text is at hand."""

    def __init__(self, problem: str, at: int = 0) -> None:
        super().__init__(problem)
        self.at = at

    def pointing(self, formula: str) -> LinealError:
        start = max(0, self.at - 60)
        before = printable(re.sub(r"\s", " ", formula[start : self.at]))
        after = printable(re.sub(r"\s", " ", formula[self.at : self.at + 40]))
        return LinealError(f"{self}\n  {before}{after}\n  {' ' * len(before)}^")


class _Token(NamedTuple):
    kind: str
    value: str
    at: int


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise FormulaError(
                f"The formula is longer than {MOST_CHARACTERS:,} characters. "
                "Write . for all the other columns."
            )
        self.tokens = [_Token("end", "", len(text))]
        for found in reversed(list(_TOKEN.finditer(text))):
            kind = str(found.lastgroup)
            value = "^" if kind == "symbol" and found[kind] == "**" else found[kind]
            self.tokens.append(_Token(kind, value, found.start()))
        self.depth = self.calls = 0  # how many operands, and how many calls, are open

    def accept(self, symbols: str) -> str:
        token = self.tokens[-1]
        return self.tokens.pop().value if token.kind == "symbol" and token.value in symbols else ""

    def expect(self, symbol: str) -> None:
        if not (self.accept(symbol) if symbol else self.tokens[-1].kind == "end"):
            self.fail(f"'{symbol}'" if symbol else "an operator such as +")

    def fail(self, expected: str) -> NoReturn:
        token = self.tokens[-1]
        found = "the end" if token.kind == "end" else quoted(token.value)
        hint = ""
        if foreign := self.foreign_hint():
            hint = f" {foreign}"
        elif token.value in ("`", '"', "'"):
            hint = " This quote is never closed."
        elif token.kind in ("other", "symbol") and (
            token.value in ("<", ">", "!") or (token.value in ("=", "&", "|", "%") and self.depth)
        ):
            hint = " A formula cannot compare values, or take remainders: make that a column first."
        elif token.kind in ("name", "number", "other"):
            hint = (
                " Join terms with +, and put a name with spaces or symbols between backticks, as "
                "in `floor area`."
            )
        raise FormulaError(f"The formula needs {expected} here, not {found}.{hint}", token.at)

    def foreign_hint(self) -> str | None:
        """Explains an operator of R or Stata that stands next."""
        token = self.tokens[-1]
        ahead = "".join(each.value for each in reversed(self.tokens[-3:]))
        if token.kind not in ("other", "symbol") or self.calls:
            return None
        if ahead == "%in%":
            return "Write b:a for b %in% a."
        if token.value == "|" and self.depth:
            return "Random effects are not available."
        if token.value == "|":
            return "The parts go in this order: y ~ x | effects | endogenous ~ instruments."
        if token.value == "#":
            return "Stata's i.g##c.x is factor(g) * x, and c.x#c.x is I(x^2)."
        if token.value == ":":
            return "Write a function without its package, as in ns(x, df = 4)."
        return "Name a column without its table." if token.value == "$" else None

    def chain(self, operators: str, operand: Callable[[], Node]) -> Node:
        parts, labels = [operand()], [""]
        while operator := self.accept(operators):
            labels.append(operator)
            parts.append(operand())
        if len(parts) == 1:
            return parts[0]
        return Node("chain", "", tuple(parts), tuple(labels), parts[0].at)

    def sum(self) -> Node:
        return self.chain("+-", lambda: self.chain("*/", lambda: self.chain(":", self.signed)))

    def signed(self) -> Node:
        at = self.tokens[-1].at
        self.depth += 1
        if self.depth > MOST_NESTING:
            raise FormulaError(f"The formula nests deeper than {MOST_NESTING}. Flatten it.", at)
        if sign := self.accept("+-"):
            node = self.signed()
            node = Node("negative", parts=(node,), at=at) if sign == "-" else node
        else:
            node = self.atom()
            if self.accept("^"):
                node = Node("chain", "", (node, self.signed()), ("", "^"), at)
        self.depth -= 1
        return node

    def atom(self) -> Node:
        kind, value, at = self.tokens[-1]
        if self.accept("("):
            inside = self.sum()
            self.expect(")")
            return Node("group", parts=(inside,), at=at)
        if kind in ("symbol", "other", "end"):
            self.fail("a column")
        self.tokens.pop()
        if kind == "number":
            if math.isinf(float(value)):
                raise FormulaError("This number is too large for float64.", at)
            return Node("number", repr(float(value)).removesuffix(".0"), at=at)
        if kind == "ticked":
            return Node("name", re.sub(r"\\([`\\])", r"\1", value), at=at)
        if kind != "name":
            return Node("text", value, at=at)
        if self.accept("("):
            return self.call(value, at)
        return Node("dot" if value == "." else "name", value, at=at)

    def call(self, function: str, at: int) -> Node:
        parts: list[Node] = []
        keywords = []
        self.calls += 1
        while not parts or self.accept(","):
            named = self.tokens[-1].kind == "name" and self.tokens[-2][:2] == ("symbol", "=")
            keywords.append(self.tokens.pop().value if named else "")
            if named:
                self.tokens.pop()
            parts.append(self.sum())
        self.expect(")")
        self.calls -= 1
        return Node("call", function, tuple(parts), tuple(keywords), at)


class Sides(NamedTuple):
    """The parts of target ~ right | absorbed | endogenous ~ instruments."""

    target: Node
    right: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None


def parse_formula(text: str) -> Sides:
    """Splits a formula into its parts."""
    parser = _Parser(text)
    target = parser.sum()
    parser.expect("~")
    sides = Sides(target, parser.sum())
    while not sides.instruments and parser.accept("|"):
        part = parser.sum()
        if parser.accept("~"):
            sides = sides._replace(endogenous=part, instruments=parser.sum())
        elif sides.absorbed:
            raise FormulaError(
                "Join effects with +, as in y ~ x | firm + year. After a second |, instruments "
                "are written d ~ z.",
                part.at,
            )
        else:
            sides = sides._replace(absorbed=part)
    parser.expect("")
    return sides


def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    node = parser.sum()
    parser.expect("")
    return node
