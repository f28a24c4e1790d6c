"""R's algebra of terms: what + - : * / ^ and . mean outside a function."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lineal.errors import printable
from lineal.formula.parser import FormulaError, Node

MOST_TERMS = 100_000
MOST_CROSSED = 31  # variables in one term, each of which takes an axis of an array

Term = tuple[Node, ...]  # the variables that are multiplied
_Terms = dict[frozenset[int], None]  # an ordered set; variables are numbered as they appear


class Expansion:
    """The terms of a right-hand side, in R's order."""

    def __init__(self, right: Node, others: Callable[[], Sequence[str]]) -> None:
        self.intercept = True
        self.powered: list[tuple[Node, Node]] = []  # each variable crossed with itself, as a power
        self.nested: list[tuple[Node, FormulaError]] = []  # left of a /, with its error as a number
        self._others = others
        self._numbers: dict[Node, int] = {}
        self._work = 0
        found = sorted(self._expand(right, adding=True), key=len)
        self.variables = list(self._numbers)  # also those that were taken out again
        self.terms: list[Term] = [tuple(self.variables[i] for i in sorted(t)) for t in found]

    def _expand(self, node: Node, adding: bool) -> _Terms:
        match node.kind:
            case "group":
                return self._expand(node.parts[0], adding)
            case "negative":
                self._expand(node.parts[0], not adding)
                return {}
            case "number" if node.value in ("0", "1"):
                self.intercept = (node.value == "1") == adding
                return {}
            case "number" | "text":
                raise FormulaError(
                    "A constant is not a term. Put arithmetic inside I(), as in I(2 * x), and a "
                    "column's name between backticks.",
                    node.at,
                )
            case "dot":
                names = [Node("name", name, at=node.at) for name in self._others()]
                self._spend(len(names), node)
                return self._variables(names)
            case "chain":
                return self._chain(node, adding)
        return self._variables([node])

    def _variables(self, nodes: Iterable[Node]) -> _Terms:
        return {frozenset([self._numbers.setdefault(n, len(self._numbers))]): None for n in nodes}

    def _chain(self, node: Node, adding: bool) -> _Terms:
        terms = self._expand(node.parts[0], adding)
        for place in range(1, len(node.parts)):
            operator, part = node.labels[place], node.parts[place]
            if operator == "^":
                return self._power(terms, node)
            is_empty = operator in "*/" and not terms  # as in -a*b, of which R fits nothing
            if is_empty or (operator in ":*/" and "number" in (part.kind, node.parts[0].kind)):
                raise FormulaError("Put arithmetic inside I(), as in I(2 * x).", part.at)
            other = self._expand(part, adding != (operator == "-"))
            if operator == "-":
                for term in other:
                    terms.pop(term, None)
            elif operator == "+":
                terms |= other
            elif operator == "/":
                outer, variables = frozenset[int]().union(*terms), list(self._numbers)
                self._spend(len(variables), part)
                error = FormulaError(_slash(node, place), part.at)
                self.nested += [(variables[index], error) for index in outer]
                terms |= self._cross({outer: None}, other, part)
            else:
                if 1 in (len(terms), len(other)):
                    self._note_squares(node.parts[:place], part)
                crossed = self._cross(terms, other, part)
                terms = crossed if operator == ":" else terms | other | crossed
            if len(terms) > MOST_TERMS:
                raise _too_many(part)
        return terms

    def _note_squares(self, left: Sequence[Node], right: Node) -> None:
        """Records x * x and x:x, which are x in this algebra, where their writer means a square."""
        earlier = {variable for part in left for variable in _written(part)}
        self._spend(len(earlier), right)
        for variable in filter(earlier.__contains__, _written(right)):
            square = Node("chain", "", (variable, Node("number", "2")), ("", "^"), variable.at)
            self.powered.append((variable, square))

    def _power(self, terms: _Terms, node: Node) -> _Terms:
        power = node.parts[1]
        if power.kind != "number" or not power.value.isdecimal() or power.value == "0":
            raise FormulaError(
                "After a bare ^ comes the highest order of interaction, a whole number. "
                "Put a power of a number inside I(), as in I(x^0.5).",
                power.at,
            )
        if len(terms) == 1:
            variables = list(self._numbers)
            self.powered += [(variables[index], node) for index in next(iter(terms))]
        result = terms
        for _ in range(min(int(power.value), len(terms)) - 1):
            result = self._cross(terms, result, power)
        return result

    def _cross(self, left: _Terms, right: _Terms, node: Node) -> _Terms:
        self._spend(sum(map(len, left)) * len(right) + sum(map(len, right)) * len(left), node)
        crossed = {a | b: None for a in left for b in right}
        if len(crossed) > MOST_TERMS:
            raise _too_many(node)
        if max(map(len, crossed), default=0) > MOST_CROSSED:
            raise FormulaError(
                f"A term can cross at most {MOST_CROSSED} variables. Multiply numbers inside I(), "
                "as in I(a * b).",
                node.at,
            )
        return crossed

    def _spend(self, work: int, node: Node) -> None:
        self._work += work
        if self._work > 30 * MOST_TERMS:
            raise _too_many(node)


def _slash(chain: Node, place: int) -> str:
    """Returns the advice on a bare a/b, which nests b in a though its writer may mean a ratio."""
    pair = chain.parts[place - 1 : place + 1]
    simple = len(chain.parts) == 2 and all(part.kind in ("name", "call") for part in pair)
    a, b = (printable(part.text) for part in pair) if simple else ("a", "b")
    return (
        f"A bare / nests in a category, and here follows a number. For a ratio, write I({a}/{b}). "
        f"To nest {b} in {a}, write factor({a})/{b} or, as R reads it, {a} + {a}:{b}."
    )


def _written(node: Node) -> Iterator[Node]:
    """The variables that are named, and not taken out."""
    if node.kind in ("name", "call"):
        yield node
    elif node.kind in ("group", "chain"):
        for operator, part in zip(node.labels or ("",), node.parts, strict=True):
            if operator != "-":
                yield from _written(part)


def _too_many(node: Node) -> FormulaError:
    return FormulaError(
        f"The formula expands to too many terms (the limit is {MOST_TERMS:,}). "
        "Use fewer interactions.",
        node.at,
    )


def baseline_dropped(
    terms: Sequence[Term], intercept: bool, is_factor: Callable[[Node], bool], loosely: bool = False
) -> list[set[Node]]:
    """For each term, the factors that lose their first level there.

    One does when an earlier term spans the rest of the term: it holds that, and no further number.
    `loosely`, as in R, it need only hold it, so that the order of terms can change the model.
    The first factor of a model without intercept keeps all its levels.
    """
    dropped = []
    holders: dict[tuple[frozenset[Node], Node], set[int]] = {}
    stand_in = not intercept
    for index, term in enumerate(terms):
        numbers = frozenset(() if loosely else (v for v in term if not is_factor(v)))
        found = set()
        for factor in filter(is_factor, term):
            rest = [holders.get((numbers, other), set()) for other in term if other != factor]
            if not stand_in and (not rest or set.intersection(*rest)):
                found.add(factor)
            stand_in = False
        dropped.append(found)
        for variable in term:
            holders.setdefault((numbers, variable), set()).add(index)
    return dropped
