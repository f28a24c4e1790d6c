"""The formula grammar: text to a tree. Nothing here is ever executed."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, NoReturn

from lineal.errors import LinealError, printable, quoted

MOST_CHARACTERS = 200_000
MOST_NESTING = 40
_MOST_HEIGHT = 100  # of a tree, which is walked by recursion. One bracket can hold seven levels
_MOST_GROWTH = 5  # of a text when `Node.text` spells it, as 1e15 gains its zeros
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

# R's operators, the loosest first. Between terms, only those of the ranks in _OF_TERMS are known.
_RANKS = (("|",), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), ("%in%",), (":",))
_COMPARING = 2
_OF_TERMS = (3, 4, 6)
_SYNONYMS = {"&&": "&", "and": "&", "AND": "&", "||": "|", "or": "|", "OR": "|"}
_TIGHT = ("", "/", "^", ":")  # printed without spaces
_MISSPELLED = {
    "=": "To compare, write ==.",
    "<>": "Write != for not equal.",
    "=>": "Write >=.",
    "=<": "Write <=.",
    "~": "Write ! for not, and != for not equal.",
    "%": "Remainders are not available: make that a column first.",
    **dict.fromkeys(("in", "IN", "[", "not"), 'For several values, write x %in% c("a", "b").'),
    **dict.fromkeys(("is", "IS"), "Test for a gap with missing(x)."),
}

NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>{NUMBER})
    | (?P<name>{_NAME})
    | `(?P<ticked>(?:[^`\\]|\\.)*)`
    | "(?P<double>[^"]*)" | '(?P<single>[^']*)'
    | (?P<symbol>\*\*|%in%|[=!<>]=|<>|=[<>]|&&|\|\||[-+*/:^~(),=|&!<>])
    | (?P<other>\S)""",
    re.VERBOSE | re.DOTALL,
)

Kind = Literal[
    "name", "number", "constant", "text", "dot", "call", "chain", "negative", "not", "group"
]


@dataclass(frozen=True)
class Node:
    """An expression, as a tree.

    A `chain` joins its parts by operators of one rank; a `call` has a keyword for each part.
    """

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
                return "".join((op if op in _TIGHT else f" {op} ") + p for op, p in parts)
            case "negative":
                return f"-{self.parts[0].text}"
            case "not":
                return f"!{self.parts[0].text}"
            case "group":
                return f"({self.parts[0].text})"
        return self.value

    @cached_property
    def height(self) -> int:
        return 1 + max((part.height for part in self.parts), default=0)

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


def side_by_side(targets: Sequence[Node]) -> Node:
    """Several targets as one expression, which needs all that any of them needs."""
    if len(targets) == 1:
        return Node("group", parts=(targets[0],), at=targets[0].at)
    return Node("chain", "", tuple(targets), ("", *"+" * (len(targets) - 1)), targets[0].at)


def _lexemes(text: str) -> Iterator[re.Match[str]]:
    """Yields tokens up to the first stray one, since each unclosed quote is sought to the end."""
    for found in _TOKEN.finditer(text):
        yield found
        if found["other"]:
            return


def on_one_line(formula: str) -> str:
    """Returns it with a space for each line break, other than those in a name or a label."""
    pieces, end = list[str](), 0
    for found in _lexemes(formula) if "\n" in formula else ():
        pieces += formula[end : found.start()].replace("\n", " "), found[0]
        end = found.end()
    return ("".join(pieces) + formula[end:]).strip()


def split_at_target(formula: str) -> tuple[str, str]:
    """Returns the text before a formula's first ~, and the text from there on."""
    at = next((t.start() for t in _lexemes(formula) if t["symbol"] == "~"), len(formula))
    return formula[:at], formula[at:]


def has_several_targets(formula: str) -> bool:
    """Whether a formula's left side is a cbind."""
    return "~" in formula and bool(re.match(r"\s*cbind\s*\(", formula))


class FormulaError(LinealError):
    """An error at a place in a formula, which `pointing` shows once the text is at hand."""

    def __init__(self, problem: str, at: int = 0) -> None:
        super().__init__(problem)
        self.at = at

    def pointing(self, formula: str) -> LinealError:
        start = max(0, self.at - 60)
        before = printable(re.sub(r"\s", " ", formula[start : self.at]))
        after = printable(re.sub(r"\s", " ", formula[self.at : self.at + 40]))
        return LinealError(f"{self}\n  {before}{after}\n  {' ' * sum(map(_cells, before))}^")


def _cells(character: str) -> int:
    """How wide it is in a terminal."""
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


class _Token(NamedTuple):
    kind: str
    value: str
    at: int


class _Parser:
    def __init__(self, text: str, is_condition: bool = False, is_saved: bool = False) -> None:
        self.is_condition, self.subject = is_condition, "condition" if is_condition else "formula"
        if len(text) > MOST_CHARACTERS * (_MOST_GROWTH if is_saved else 1):
            remedy = "Make it a column" if is_condition else "Write . for all the other columns"
            raise FormulaError(
                f"The {self.subject} is longer than {MOST_CHARACTERS:,} characters. {remedy}."
            )
        self.tokens = [_Token("end", "", len(text))]
        for found in reversed(list(_lexemes(text))):
            kind = str(found.lastgroup)
            value = "^" if kind == "symbol" and found[kind] == "**" else found[kind]
            self.tokens.append(_Token(kind, value, found.start()))
        self.depth = self.calls = 0  # how many operands, and how many calls, are open

    @property
    def computes(self) -> bool:
        """Whether operators here work on values, and not on terms."""
        return self.is_condition or self.calls > 0

    def accept(self, *symbols: str) -> str:
        kind, value, _ = self.tokens[-1]
        if self.computes and kind in ("name", "symbol") and value in _SYNONYMS:
            kind, value = "symbol", _SYNONYMS[value]
        if kind != "symbol" or value not in symbols:
            return ""
        self.tokens.pop()
        return value

    def expect(self, symbol: str) -> None:
        if not (self.accept(symbol) if symbol else self.tokens[-1].kind == "end"):
            self.fail(
                f"'{symbol}'" if symbol else f"an operator such as {'&' if self.computes else '+'}"
            )

    def fail(self, expected: str) -> NoReturn:
        token = self.tokens[-1]
        found = "the end" if token.kind == "end" else quoted(token.value)
        hint = ""
        if foreign := self.foreign_hint():
            hint = f" {foreign}"
        elif token.value in ("`", '"', "'"):
            hint = " This quote is never closed."
        elif self.computes and token.value in _MISSPELLED:
            hint = f" {_MISSPELLED[token.value]}"
        elif token.kind == "symbol" and token.value in (*COMPARISONS, "!", "&", "&&"):
            hint = "" if self.computes else " Put a condition inside I(), as in I(x > 1 & z == 0)."
        elif token.value == "%":
            hint = f" {_MISSPELLED['%']}"
        elif self.is_condition and token.kind in ("name", "number", "other"):
            hint = (
                " Put a label or a date in quotes, and a name with spaces or symbols between "
                "backticks."
            )
        elif token.kind in ("name", "number", "other"):
            hint = (
                " Join terms with +, and put a name with spaces or symbols between backticks, as "
                "in `floor area`."
            )
        problem = f"The {self.subject} needs {expected} here, not {found}.{hint}"
        raise FormulaError(problem, token.at)

    def foreign_hint(self) -> str | None:
        """Explains an operator of R or Stata that stands next."""
        token = self.tokens[-1]
        if token.kind not in ("other", "symbol") or self.computes:
            return None
        if token.value == "%in%":
            return "Write b:a for b %in% a."
        if token.value in ("|", "||") and self.depth:
            return "Random effects are not available."
        if token.value == "|":
            return "The parts go in this order: y ~ x | effects | endogenous ~ instruments."
        if token.value == "[":
            return "For fixest's firm[x], put factor(firm):x among the terms, and absorb firm."
        if token.value == "#":
            return "Stata's i.g##c.x is factor(g) * x, and c.x#c.x is I(x^2)."
        if token.value == ":":
            return "Write a function without its package, as in ns(x, df = 4)."
        return "Name a column without its table." if token.value == "$" else None

    def expression(self, rank: int = 0) -> Node:
        """Reads operands that are joined by the operators of this rank, or of a tighter one."""
        if rank == len(_RANKS):
            return self.signed()
        parts, labels = [self.expression(rank + 1)], [""]
        while (self.computes or rank in _OF_TERMS) and (operator := self.accept(*_RANKS[rank])):
            labels.append(operator)
            parts.append(self.expression(rank + 1))
        if len(parts) == 1:
            return parts[0]
        if rank == _COMPARING and parts[2:]:
            a, b, c = (printable(part.text) for part in parts[:3])
            raise FormulaError(
                f"Compare two values at a time, as in {a} {labels[1]} {b} & {b} {labels[2]} {c}.",
                parts[2].at,
            )
        if labels[1] == "%in%" and parts[2:]:
            raise FormulaError("List the values, as in x %in% c(1, 2, 3).", parts[1].at)
        chain = Node("chain", "", tuple(parts), tuple(labels), parts[0].at)
        if chain.height > _MOST_HEIGHT:
            raise FormulaError(f"The {self.subject} nests too deeply. Flatten it.", chain.at)
        return chain

    def accept_not(self) -> bool:
        """Takes a ! or the word not. Before an operator, that word is a column's name."""
        if self.tokens[-1][:2] in (("name", "not"), ("name", "NOT")):
            kind, value, _ = self.tokens[-2]
            if kind not in ("symbol", "end") or value in ("(", "!"):
                return bool(self.tokens.pop())
        return bool(self.accept("!"))

    def signed(self) -> Node:
        at = self.tokens[-1].at
        self.depth += 1
        if self.depth > MOST_NESTING:
            problem = f"The {self.subject} nests deeper than {MOST_NESTING}. Flatten it."
            raise FormulaError(problem, at)
        if sign := self.accept("+", "-"):
            node = self.signed()
            node = Node("negative", parts=(node,), at=at) if sign == "-" else node
        elif self.computes and self.accept_not():
            node = Node("not", parts=(self.expression(_COMPARING),), at=at)
        else:
            node = self.atom()
            if self.accept("^"):
                node = Node("chain", "", (node, self.signed()), ("", "^"), at)
        self.depth -= 1
        return node

    def atom(self) -> Node:
        kind, value, at = self.tokens[-1]
        if self.accept("("):
            inside = self.expression()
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
            parts.append(self.expression())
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


def parse_formula(text: str, target: Node | None = None) -> Sides:
    """Splits a formula into its parts. With a `target`, the text is a right side, ~ or no ~."""
    parser = _Parser(text)
    if target is None:
        target = parser.expression()
        parser.expect("~")
    else:
        parser.accept("~")
    sides = Sides(target, parser.expression())
    while not sides.instruments and parser.accept("|"):
        part = parser.expression()
        if parser.accept("~"):
            sides = sides._replace(endogenous=part, instruments=parser.expression())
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


def parse_expression(text: str, is_condition: bool = False, is_saved: bool = False) -> Node:
    """Reads one variable, or a condition on rows such as year > 1990 & state == "CA"."""
    parser = _Parser(text, is_condition, is_saved)
    node = parser.expression()
    parser.expect("")
    return node
