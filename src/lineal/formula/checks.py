"""Refuses an expression that cannot be evaluated: by its form, and then by its columns' types."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress

from lineal.errors import printable, quoted
from lineal.formula import bases, conditions, evaluation, functions
from lineal.formula.functions import FUNCTIONS, Option
from lineal.formula.parser import FormulaError, Node

_MOST_KNOTS = 197
KindOf = Callable[[str], str]  # a column's kind: number, date, boolean or label


def check(node: Node, whole: bool = True) -> None:
    """Checks the form. A `whole` variable may be a factor or have many columns."""
    if node.kind == "text":
        raise FormulaError(
            'Text can only be compared with a column, as in state == "CA". '
            "A column's name goes between backticks.",
            node.at,
        )
    if node.kind == "dot" or ":" in node.labels:
        raise FormulaError("Only columns, numbers and + - * / ^ can stand here.", node.at)
    if whole and not node.columns:
        raise FormulaError("This needs a column in it.", node.at)
    if node.kind == "call":
        _check_call(node, whole)
    elif conditions.is_comparison(node):
        _check_comparison(node)
    else:
        for part in node.parts:
            if conditions.operator_of(node) in ("&", "|") and not part.columns:
                raise FormulaError(
                    "Each side of & and | is a whole condition, as in x == 1 | x == 2. "
                    "For several values, write x %in% c(1, 2).",
                    part.at,
                )
            check(part, whole=False)


def check_offset(offset: Node) -> None:
    if not functions.has_its_form(offset) or not offset.columns:
        raise FormulaError("This needs a column in it, and nothing else.", offset.at)
    check(offset.parts[0], whole=False)


def check_condition(condition: Node) -> None:
    """Checks the form of a condition on rows."""
    check(condition, whole=False)
    if not condition.columns:
        raise FormulaError("The condition needs a column in it.", condition.at)
    for node in filter(functions.learns, condition.walk()):
        raise FormulaError(
            f"{node.value}() learns from the rows that meet the condition, so it cannot be a part "
            "of it. Compare the column itself.",
            node.at,
        )


def _check_comparison(node: Node) -> None:
    sides = list(node.parts)
    if "%in%" in node.labels:
        sides[1:] = functions.members(node.parts[1])
        named = sides[1] is not node.parts[1] and any(node.parts[1].labels)
        if named or any(":" in side.labels for side in sides):
            raise FormulaError("List the values, as in x %in% c(1, 2, 3).", node.parts[1].at)
        for side in (side for side in sides[1:] if side.columns):
            raise FormulaError(
                'After %in% come numbers, or labels in quotes, as in c("CA", "NY").', side.at
            )
    if not any(side.columns for side in sides):
        raise FormulaError(
            "This comparison needs a column in it. A column's name goes without quotes, or "
            "between backticks.",
            node.at,
        )
    for side in (side for side in sides if side.kind != "text"):
        check(side, whole=False)


def _check_call(call: Node, whole: bool) -> None:
    if not functions.has_its_form(call):
        raise FormulaError(f"{quoted(call.text)} is not available.", call.at)
    function = FUNCTIONS[call.value]
    if function.role == "offset":
        raise FormulaError("offset() can only be added to the terms, on its own.", call.at)
    if not whole and (function.role == "factor" or functions.has_many_columns(call)):
        raise FormulaError(f"{call.value}() can only be a term, or in an interaction.", call.at)
    if not call.columns and (function.role != "number" or function.of_dates):
        raise FormulaError("This needs a column in it.", call.at)
    if function.role == "shift":
        for inner in (n for n in call.walk() if functions.role(n) in ("basis", "factor")):
            raise FormulaError(
                f"{call.value}() cannot be taken of {inner.value}(). Put it inside, as in "
                f"{inner.value}({call.value}({printable(inner.parts[0].text)})).",
                inner.at,
            )
    check(call.parts[0], whole=False)
    given = functions.options(call)
    for option in (option for option in function.options if option.name in given):
        _check_option(option, given[option.name])
    if call.value in bases.SPLINES:
        _check_knots(call)
    numbers = evaluation.constants_of(call)
    if "base" in numbers and (not 0 < numbers["base"] < math.inf or numbers["base"] == 1):
        raise FormulaError("The base must be a positive number other than 1.", given["base"].at)
    if call.value == "clip" and not given:
        raise FormulaError("clip() needs a bound, as in clip(x, 0, 10).", call.at)
    if numbers.keys() == {"lo", "hi"} and numbers["lo"] >= numbers["hi"]:
        raise FormulaError("The lower bound comes first, as in clip(x, 0, 10).", given["lo"].at)


def _value(option: Node) -> float:
    """Returns an option's value, which is NaN unless it is a constant number or date."""
    if option.kind == "text":
        days = conditions.days_of(option.value)
        return math.nan if days is None else days
    with suppress(FormulaError):
        check(option, whole=False)
        return math.nan if option.columns else evaluation.constant(option)
    return math.nan


def _check_option(option: Option, given: Node) -> None:
    if option.holds == "level":
        if (given.parts[0] if given.kind == "negative" else given).kind not in ("text", "number"):
            raise FormulaError('Put the level in quotes, as in ref = "North".', given.at)
    elif option.holds == "count":
        whole = given.kind == "number" and given.value.isdecimal()
        if not (whole and option.least <= int(given.value) <= option.most):
            raise FormulaError(
                f"{option.name} must be a whole number, {option.least} to {option.most:,}.",
                given.at,
            )
    elif option.holds == "number":
        if math.isnan(_value(given)):
            raise FormulaError(f"{option.name} must be a number.", given.at)
    elif not all(math.isfinite(_value(each)) for each in functions.members(given)):
        raise FormulaError(f"{option.name} must be numbers, as in c(1, 5).", given.at)


def _check_knots(call: Node) -> None:
    given = functions.options(call)
    if given.keys() >= {"df", "knots"}:
        raise FormulaError("The knots settle df. Give one or the other.", given["df"].at)
    inner, ends = evaluation.knots(call, "knots"), evaluation.knots(call, "Boundary.knots")
    if len(ends) not in (0, 2):
        raise FormulaError("Boundary.knots are two, as in c(0, 10).", given["Boundary.knots"].at)
    if len(inner) > _MOST_KNOTS:
        raise FormulaError(f"A spline takes at most {_MOST_KNOTS} knots.", given["knots"].at)
    if any(a >= b for a, b in itertools.pairwise([*ends[:1], *inner, *ends[1:]])):
        raise FormulaError("Knots must all differ, and lie inside any Boundary.knots.", call.at)


def is_date(node: Node, kind_of: KindOf) -> bool:
    """Whether it is a date, perhaps moved by some days."""
    if node.kind == "name":
        return kind_of(node.value) == "date"
    if node.kind == "text":
        return conditions.days_of(node.value) is not None
    if node.kind == "group" or (node.kind == "call" and node.value in ("I", "lag", "clip")):
        return is_date(node.parts[0], kind_of)
    if conditions.operator_of(node) not in ("+", "-"):
        return False
    signed = zip(node.labels, node.parts, strict=True)
    return sum(-1 if sign == "-" else 1 for sign, part in signed if is_date(part, kind_of)) == 1


def check_types(expression: Node, kind_of: KindOf) -> None:
    """Checks that dates, labels and numbers each meet their own kind."""
    for node in expression.walk():
        if conditions.is_comparison(node):
            for side, other in conditions.pairs(node):
                if side.columns and not other.columns:
                    _check_constant(side, other, conditions.is_equality(node), kind_of)
        elif functions.role(node) and node.value != "log":
            function, argument = FUNCTIONS[node.value], node.parts[0]
            if function.of_dates and not is_date(argument, kind_of):
                raise FormulaError(
                    f"{node.value}() needs a date, and {printable(argument.text)} is not one. "
                    "Use it as it is, or make it a column of dates.",
                    argument.at,
                )
            given = functions.options(node)
            for option in function.options:
                if option.holds in ("number", "numbers") and option.name in given:
                    for each in functions.members(given[option.name]):
                        _check_constant(argument, each, False, kind_of)


def _check_constant(side: Node, constant: Node, equality: bool, kind_of: KindOf) -> None:
    written, is_text = printable(side.text), constant.kind == "text"
    if side.kind == "name" and kind_of(side.value) == "label":
        if is_text and not equality and conditions.value_of(constant.value) is None:
            raise FormulaError(
                f'Labels have no order here. List them, as in {written} %in% c("a", "b").',
                constant.at,
            )
    elif is_date(side, kind_of):
        if not is_date(constant, kind_of) and "Inf" not in constant.text:
            raise FormulaError(
                f'{written} is a date. Write one in quotes, as in "2020-01-31", or take '
                f"year({written}).",
                constant.at,
            )
    elif is_text and (is_date(constant, kind_of) or conditions.value_of(constant.value) is None):
        truths = side.kind == "name" and kind_of(side.value) == "boolean"
        holds = "is true or false. Write TRUE or FALSE" if truths else "is a number. Write one"
        raise FormulaError(f"{written} {holds} here.", constant.at)
