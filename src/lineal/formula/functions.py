"""The functions of the formula language: their arguments, and their values on columns."""

from collections.abc import Mapping

import numpy as np

from lineal.errors import quoted
from lineal.formula import bases
from lineal.formula.parser import FormulaError, Node
from lineal.linalg.arrays import Floats

_ELEMENTWISE = {
    "I": np.positive,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_FACTORS = ("factor", "C")
# The keyword that sets the number of columns, and its least and greatest value.
_WIDTHS = {"poly": ("degree", 1, 30), "bs": ("df", 3, 200), "ns": ("df", 1, 200)}
NAMES = [*_ELEMENTWISE, *_FACTORS, *_WIDTHS, "scale", "missing"]
_DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10"), "a positive number"),
    "log1p": "a number above -1",
    "sqrt": "a number that is not negative",
}

Learned = Mapping[str, bases.State]


def gap_key(column: str) -> str:
    """Under this name, which no column has, a batch remembers where a column was imputed."""
    return f"\0{column}"


def is_factor_call(node: Node) -> bool:
    return node.kind == "call" and node.value in _FACTORS


def learns(node: Node) -> bool:
    return node.kind == "call" and (node.value in _WIDTHS or node.value == "scale")


def has_many_columns(node: Node) -> bool:
    return node.kind == "call" and node.value in _WIDTHS


def width(node: Node) -> int:
    if not has_many_columns(node):
        return 1
    return int(node.parts[1].value) if len(node.parts) > 1 else _WIDTHS[node.value][1]


def reference_level(node: Node) -> str | None:
    if not is_factor_call(node) or len(node.parts) < 2:
        return None
    return node.parts[1].value or node.parts[1].text


def _keyword(function: str) -> str:
    return "ref" if function in _FACTORS else _WIDTHS.get(function, ("",))[0]


def form(function: str) -> str:
    keyword = _keyword(function)
    return f"{function}(x, {keyword} = ...)" if keyword else f"{function}(x)"


def has_its_form(call: Node) -> bool:
    """Whether the function exists, and takes these arguments."""
    keyword = _keyword(call.value)
    forms = [("",), ("", ""), ("", keyword)] if keyword else [("",)]
    return call.value in NAMES and call.labels in forms


def check(node: Node, whole: bool = True) -> None:
    """Refuse what cannot be evaluated. A `whole` variable may be a factor or have many columns."""
    if node.kind in ("text", "dot") or ":" in node.labels:
        raise FormulaError("Only columns, numbers and + - * / ^ can stand here.", node.at)
    if node.kind != "call":
        if whole and not node.columns:
            raise FormulaError("This needs a column in it.", node.at)
        for part in node.parts:
            check(part, whole=False)
        return
    if not has_its_form(node):
        raise FormulaError(f"{quoted(node.text)} is not available.", node.at)
    if not whole and (is_factor_call(node) or has_many_columns(node)):
        raise FormulaError(f"{node.value}() can only be a term, or in an interaction.", node.at)
    if not node.columns and (whole or learns(node) or node.value == "missing"):
        raise FormulaError("This needs a column in it.", node.at)
    check(node.parts[0], whole=False)
    keyword = _keyword(node.value)
    for option in node.parts[1:]:
        if keyword == "ref":
            if (option.parts[0] if option.kind == "negative" else option).kind not in (
                "text",
                "number",
            ):
                raise FormulaError('Put the level in quotes, as in ref = "North".', option.at)
            continue
        _, least, most = _WIDTHS[node.value]
        if not (option.kind == "number" and option.value.isdecimal()) or not (
            least <= int(option.value) <= most
        ):
            raise FormulaError(f"{keyword} must be a whole number, {least} to {most}.", option.at)


def evaluate(node: Node, columns: Mapping[str, Floats], learned: Learned) -> Floats:
    """Returns the expression's value in each row."""
    return columns[node.value] if node.kind == "name" else _computed(node, columns, learned)


@np.errstate(all="ignore")  # callers look for values that are not finite
def _computed(node: Node, columns: Mapping[str, Floats], learned: Learned) -> Floats:
    if node.kind == "number":
        return np.array(float(node.value))
    if node.kind == "call" and node.value == "missing":
        gaps = (columns.get(gap_key(name), np.isnan(columns[name])) for name in node.columns)
        return np.any(list(gaps), axis=0).astype(np.float64)  # type: ignore[no-any-return]
    value = evaluate(node.parts[0], columns, learned)
    if node.kind == "negative":
        return -value
    if node.kind == "chain":
        for operator, part in zip(node.labels[1:], node.parts[1:], strict=True):
            value = _OPERATORS[operator](value, evaluate(part, columns, learned))
    elif learns(node):
        return bases.apply(node.value, learned[node.text], value)
    elif node.value in _ELEMENTWISE:
        value = _ELEMENTWISE[node.value](value)
    return value


def why_undefined(node: Node, row: Mapping[str, Floats], learned: Learned) -> str:
    """Name the innermost step that fails on one row."""
    failed = (step for step in node.walk() if not np.isfinite(evaluate(step, row, learned)).all())
    step = next(failed, node)
    given = " and ".join(f"{quoted(name)} is {row[name].item():.15g}" for name in step.columns)
    if step.value in _DOMAINS:
        return f"{step.text} needs {_DOMAINS[step.value]}{given and ', but '}{given}"
    return f"{step.text} is not a finite number{given and ' where '}{given}"
