"""A design's columns and variables as expressions, and the rows in which they have no value."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np

from lineal.data import codes
from lineal.data.batch import clean_label, number_label
from lineal.design.design import Design
from lineal.design.levels import MISSING_LEVEL, by_number
from lineal.errors import LinealError, printable
from lineal.export import pieces
from lineal.export.expression import (
    NAN,
    Expression,
    Key,
    Label,
    any_of,
    apply,
    constant,
    lookup,
    plus,
)
from lineal.formula import conditions, evaluation, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats
from lineal.linalg.float32 import as_stored

_Reader = Callable[..., Expression]
_IMPUTED = math.inf  # the key of a number's missing level: a row with a true infinity is refused


def _log(x: Expression, base: float = math.e) -> Expression:
    exact = {math.e: "log", 2.0: "log2", 10.0: "log10"}.get(base)
    return apply(exact, x) if exact else apply("/", apply("log", x), math.log(base))


def _clip(x: Expression, lo: float = -math.inf, hi: float = math.inf) -> Expression:
    x = apply("at_least", x, lo) if lo > -math.inf else x
    return apply("at_most", x, hi) if hi < math.inf else x


def _power(x: Expression, exponent: Expression) -> Expression:
    if not exponent.is_constant or exponent.value not in (2, 3, 4):
        return apply("^", x, exponent)
    square = apply("square", x)
    return {2: square, 3: apply("*", square, x), 4: apply("square", square)}[exponent.value]


def _add(a: Expression, b: Expression) -> Expression:
    """Keeps a long sum flat, since databases limit an expression's depth."""
    return apply("+", *(a.operands if a.op == "+" else [a]), b)


def _negative(x: Expression) -> Expression:
    return constant(-x.value) if x.is_constant else apply("negative", x)


def _divide(a: Expression, b: Expression) -> Expression:
    """Takes a divisor's minus outside, since SQL loses the sign of a zero."""
    return _negative(_divide(a, b.operands[0])) if b.op == "negative" else apply("/", a, b)


_OWN_NAME = "log1p log2 log10 sqrt exp abs sin cos asinh year month weekday hour * == != < <= > >="
# The exported form of each function and operator that works on the values of its operands.
FORMS: dict[str, Callable[..., Expression]] = {
    **{name: functools.partial(apply, name) for name in (*_OWN_NAME.split(), "&", "|")},
    **dict.fromkeys(("I", "factor", "C", "offset"), lambda x: x),
    "log": _log,
    "clip": _clip,
    "+": _add,
    "-": lambda a, b: _add(a, _negative(b)),
    "/": _divide,
    "^": _power,
}
FROM_THE_DESIGN = {"scale", "poly", "bs", "ns", "missing"}  # these need what the fit learned
REFUSED = dict.fromkeys(
    ("lag", "diff"), "it needs earlier rows. Make it a column of the table, and fit on that"
)


def _refuse(node: Node, reason: str) -> NoReturn:
    raise LinealError(f"{printable(node.text)} cannot be exported: {reason}.")


class Translator:
    """Makes expressions of a design's parts, each only once, so a printer sees what is shared."""

    def __init__(self, design: Design, outer: "Translator | None" = None) -> None:
        """With `outer`, it shares that one's cells but fills no gaps, as inside a condition."""
        self.design, self._filling = design, design.fills is not None and outer is None
        self._in_offsets = {name for offset in design.offsets for name in offset.columns}
        self._cell: _Reader = outer._cell if outer else functools.cache(self._read_cell)
        self._label: _Reader = outer._label if outer else functools.cache(self._read_label)
        self._number = functools.cache(self._read_number)
        self.value: Callable[..., Expression] = functools.cache(self._value)
        self.key = functools.cache(self._key)
        self._unfilled = Translator(design, self) if self._filling else self

    def _read_cell(self, op: str, name: str) -> Expression:
        return apply(op, value=self.design.header(name))

    def _is_label(self, node: Node) -> bool:
        return node.kind == "name" and self.design.types[node.value].kind == "label"

    def column(self, name: str) -> Expression:
        """Returns a column as it is read, before any imputation."""
        kind = self.design.types[name].kind
        return (
            self._label(name, self.design.merge_case) if kind == "label" else self._cell(kind, name)
        )

    def _known_labels(self, name: str) -> list[str]:
        design = self.design
        known = list(design.compared.get(name, ()))
        for factor, levels in zip(design.factors, design.levels, strict=True):
            if self._is_label(functions.bare(factor)) and factor.columns == (name,):
                known += levels
        for names, effect in zip(
            design.absorbed, design.effects.each if design.effects else (), strict=True
        ):
            if name in names:
                known.extend(effect.levels[names.index(name)])
        return list(dict.fromkeys(known))

    def _read_label(self, name: str, folded: bool) -> Expression:
        known, fold = self._known_labels(name), str.casefold if folded else str
        pairs = (pair for each in self.design.comparisons for pair in conditions.pairs(each))
        is_open = any(side.columns == (name,) and other.columns for side, other in pairs)
        matched = None if is_open else [*map(fold, known)]
        text = apply("label", value=Label(self.design.header(name), folded, matched))
        if not any(map(codes.is_code, known)):
            return text
        # Codes may be stored as numbers, and then 7 stands for "007".
        spellings: dict[Key, Expression] = dict.fromkeys(("nan", "NaN"), constant(""))
        for number, labels in by_number(known).items():
            if labels != [digits := number if isinstance(number, str) else number_label(number)]:
                spellings[digits] = constant(" or ".join(labels))
        stored = self._cell("digits", name)
        test = self._read_cell("is_stored_number", name)
        return apply("choice", test, lookup(stored, spellings, stored), text)

    def _read_number(self, name: str, on_clock: bool) -> Expression:
        is_clock = on_clock and self.design.types[name].kind == "date"
        given = self._cell("clock", name) if is_clock else self.column(name)
        fills = self.design.fills
        return (
            apply("filled", given, fills[name])
            if fills and self._filling and self.design.imputes_new(name)
            else given
        )

    def _is_missing(self, name: str) -> Expression:
        if self.design.types[name].kind == "label":
            return apply("same", self.column(name), "")
        return apply("is_nan", self.column(name))

    def _value(self, node: Node, on_clock: bool = False) -> Expression:
        if not node.columns:
            return constant(evaluation.constant(node))
        if node.kind == "name":
            if self._is_label(node):
                _refuse(
                    node,
                    "it holds labels that the formula reads as numbers. Compare it with labels in "
                    "quotes, or store it as numbers",
                )
            return self._number(node.value, on_clock)
        if node.kind == "call":
            return self._call(node, on_clock)
        if self._filling and conditions.is_condition(node):
            return self._with_share(node)
        if conditions.is_equality(node):
            equal = self._equal(node.parts[0], functions.members(node.parts[1]))
            return apply("not", equal) if node.labels[1] == "!=" else equal
        if conditions.is_comparison(node):
            on_clock = conditions.compares_clocks(*node.parts)
            left, right = (self._beside(*pair, on_clock) for pair in conditions.pairs(node))
            return FORMS[node.labels[1]](left, right)
        found, *others = (self.value(part, on_clock) for part in node.parts)
        if node.kind != "chain":
            return found if node.kind == "group" else apply(node.kind, found)
        if node.labels[1] in ("&", "|"):
            return FORMS[node.labels[1]](found, *others)
        for operator, other in zip(node.labels[1:], others, strict=True):
            found = FORMS[operator](found, other)
        return found

    def _beside(self, side: Node, other: Node, on_clock: bool) -> Expression:
        """Returns one side of a comparison, in which float32's 0.2 is the other side's 0.2."""
        value = self.value(side, on_clock)
        if twins := evaluation.float32_twins(side, other):
            return apply("choice", apply("among", value, value=twins[1:]), twins[0], value)
        return value

    def _with_share(self, condition: Node) -> Expression:
        """Gives a condition its training share where a gap leaves it undecided."""
        value, design = self._unfilled.value(condition), self.design
        gaps = [self._is_missing(name) for name in condition.columns if design.imputes_new(name)]
        if not gaps:
            return value
        share = evaluation.share_of(condition, design.learned)
        return apply("filled", value, apply("choice", any_of(gaps), share, NAN))

    def _call(self, call: Node, on_clock: bool) -> Expression:
        if call.value == "missing" and any(map(functions.is_shift, call.walk())):
            _refuse(call, REFUSED["lag"])
        if call.value not in FORMS and call.value not in FROM_THE_DESIGN:
            _refuse(call, REFUSED.get(call.value, "it has no form there. Make it a column first"))
        if call.value == "missing":
            gaps = any_of([self._is_missing(name) for name in call.columns])
            return apply("choice", gaps, 1, 0)
        x = self.value(call.parts[0], on_clock or functions.FUNCTIONS[call.value].of_dates)
        if call.value == "scale":
            centre, spread = self.design.learned[call.text]
            return apply("/", plus(x, -centre), spread)
        return FORMS[call.value](x, **evaluation.constants_of(call))

    def _equal(self, left: Node, others: tuple[Node, ...]) -> Expression:
        """Returns whether one side equals any of the others, as 1 or 0."""
        sides = left, *others
        if all(self._is_label(side) or side.kind == "text" for side in sides):
            return self._equal_labels(sides)
        tests = []
        for on_clock in (False, True):
            timed = [
                each
                for other in others
                if conditions.compares_clocks(left, other) == on_clock
                for each in [*map(constant, evaluation.float32_twins(left, other))]
                or [self._beside(other, left, on_clock)]
            ]
            if timed[1:]:
                numbers = tuple(each.value for each in timed)
                tests.append(apply("in", self.value(left, on_clock), value=numbers))
            elif timed:
                tests.append(apply("==", self.value(left, on_clock), *timed))
        return apply("|", *tests) if tests[1:] else tests[0]

    def _equal_labels(self, sides: tuple[Node, ...]) -> Expression:
        names = [side.value for side in sides if side.kind == "name"]
        columns = list(map(self.column, names))
        if columns[1:]:
            found = apply("choice", apply("same", *columns), 1, 0)
        else:
            texts = (self.design.fold(clean_label(s.value)) for s in sides if s.kind == "text")
            found = lookup(columns[0], dict.fromkeys(filter(None, texts), constant(1)), constant(0))
        # Only under imputation does a row get this far without a label.
        gaps = [] if self.design.fills is None else list(map(self._is_missing, names))
        return apply("choice", any_of(gaps), NAN, found) if gaps else found

    def basis(self, call: Node, weights: Floats) -> Expression:
        """Returns the weighted sum of the columns of poly(), bs() or ns()."""
        state = evaluation.state_of(call, self.design.learned)
        shape = pieces.combination(call.value, state, weights)
        return apply("piecewise", self.value(call.parts[0]), value=shape)

    def _key(self, factor: Node) -> Expression:
        """Returns what tells a factor's levels apart."""
        if self._is_label(inside := functions.bare(factor)):
            return self.column(inside.value)
        key = self.value(inside)
        if self.design.type_of(factor).kind == "date":  # its levels are whole seconds
            key = apply("floor", plus(apply("*", key, 86400), 0.5))
        gaps = [self._is_missing(name) for name in factor.columns if self.design.imputes_new(name)]
        return apply("choice", any_of(gaps), _IMPUTED, key) if gaps else key

    def keys_of(self, factor: Node, level: str) -> list[Key]:
        """Returns the values of `key` that stand for a level."""
        kind = self.design.type_of(factor).kind
        is_gap = level == MISSING_LEVEL and self.design.fills is not None
        if kind == "label":
            return ["", level] if is_gap else [self.design.fold(level)]
        if is_gap:
            return [_IMPUTED]
        if kind == "date":
            return [float(np.datetime64(level, "s").astype(np.int64))]
        return [float(level == "True")] if kind == "boolean" else [*as_stored(float(level))]

    def refusals(self) -> Iterator[Expression]:
        """Yields the tests for a missing or infinite cell, an undefined value, an unseen level."""
        design = self.design
        labelled = {f.columns[0] for f in design.factors if self._is_label(functions.bare(f))}
        for name in design.inputs:
            if design.types[name].kind != "label":
                if design.imputes_new(name):  # a cell that cannot be read is no gap
                    yield apply("is_unusable", self.column(name), value=design.header(name))
                else:
                    yield apply("is_undefined", self.column(name))
            elif design.fills is None and name in design.compared and name not in labelled:
                yield self._is_missing(name)
        computed = [each for each in map(functions.bare, design.variables) if each.kind != "name"]
        steps = (each.parts[0] if functions.has_many_columns(each) else each for each in computed)
        for step in dict.fromkeys(steps):
            is_checked = step.kind == "name" and step.value not in self._in_offsets
            if not is_checked and functions.role(step) != "missing":
                yield apply("is_undefined", self.value(step))
        for name in design.one_case:
            if design.compared[name] and any(name in each.columns for each in computed):
                texts = tuple(design.compared[name])
                alike = apply("among", self._label(name, True), value=(*map(str.casefold, texts),))
                yield apply("all", alike, apply("not_among", self.column(name), value=texts))
        for factor, levels in zip(design.factors, design.levels, strict=True):
            if not design.shares:
                keys = tuple(key for level in levels for key in self.keys_of(factor, level))
                yield apply("not_among", self.key(factor), value=keys)
