"""Prints a model as a Python module. Users' text appears only by way of `ascii`."""

import ast
import inspect
import math
import re
from collections import Counter
from collections.abc import Iterable

from lineal.export import python_runtime
from lineal.export.expression import Expression, Key
from lineal.export.tree import prediction_of
from lineal.fitted.statistics import Fitted

_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CELLS = ("number", "boolean", "date", "clock")
# {0} is the first operand, {all} is all of them, and {value} is the expression's own.
_FORMS = {
    **{op: f"_read(row, {{value}}, _{op})" for op in _CELLS},
    **{op: f"_compare({{0}}, operator.{name}, {{1}})" for op, name in _COMPARISONS.items()},
    **{op: f"_{op}({{all}})" for op in ("finite", "filled", "square", "exp", "log", "sqrt")},
    "digits": "str(row[{value}]).removesuffix('.0')",
    "is_stored_number": "_is_stored_number(row[{value}])",
    "choice": "({1} if {0} else {2})",
    "negative": "(-{0})",
    "*": "({0} * {1})",
    "/": "_divide({all})",
    "^": "_power({all})",
    "&": "_and({all})",
    "|": "_or({all})",
    "not": "_not({0})",
    "in": "_in({0}, {value})",
    "abs": "abs({0})",
    "floor": "({0} // 1)",
    "at_least": "max({all})",  # these two keep a NaN that comes first
    "at_most": "min({all})",
    "expm1": "_exp({0}, math.expm1)",
    "log1p": "_log({0}, math.log1p, -1.0)",
    "log2": "_log({0}, math.log2)",
    "log10": "_log({0}, math.log10)",
    "sin": "math.sin(_finite({0}))",
    "cos": "math.cos(_finite({0}))",
    "asinh": "math.asinh({0})",
    "year": "_part({0}, 'year')",
    "month": "_part({0}, 'month')",
    "weekday": "(({0} // 1 + 3) % 7 + 1)",
    "hour": "_hour({0})",
    "is_nan": "math.isnan({0})",
    "is_unusable": "math.isinf({0})",  # `_read` has raised for a value that it cannot read
    "is_undefined": "not math.isfinite({0})",
    "exceeds": "{0} > {1}",
    "same": "{0} == {1}",
    "among": "{0} in {value}",
    "not_among": "{0} not in {value}",
    "any": "any(({all}))",
    "all": "all(({all}))",
}
_HEAD = '"""A linear model that lineal exported. Call predict(row) with a dict of columns."""'
_DOCSTRING = (
    '"""Predict one row, in the target\'s own units. NaN means that it has no prediction."""'
)
_SHORT = 60  # characters, up to which a table stays where it is used


def _literal(value: Key) -> str:
    if isinstance(value, str) or math.isfinite(value):
        return ascii(value)
    return repr(value).replace("inf", "math.inf").replace("nan", "math.nan")


class _Printer:
    """Gives a name to each cell and each shared value, and moves long tables out of the way."""

    def __init__(self, roots: Iterable[Expression]) -> None:
        self.tables: list[str] = []
        self.lines: list[str] = []
        self._names: dict[Expression, str] = {}
        self._taken = Counter[str]()
        self._uses = Counter[Expression]()
        pending = list(roots)
        while pending:
            self._uses[node := pending.pop()] += 1
            if self._uses[node] == 1:
                pending += node.operands

    def _new_name(self, stem: str) -> str:
        """Returns an unused name. A stem has no doubled underscore, so a numbered one is safe."""
        stem = re.sub("[^A-Za-z0-9]+", "_", stem)[:40].rstrip("_")
        self._taken[stem] += 1
        return stem if self._taken[stem] == 1 else f"{stem}__{self._taken[stem]}"

    def _table(self, stem: str, brackets: str, items: list[str]) -> str:
        if len(text := ", ".join(items)) <= _SHORT:
            return f"{brackets[0]}{text}{brackets[1]}"
        name, body = self._new_name(stem), "".join(f"    {item},\n" for item in items)
        self.tables.append(f"{name} = {brackets[0]}\n{body}{brackets[1]}")
        return name

    def __call__(self, node: Expression) -> str:
        if node.is_constant:
            return _literal(node.value)
        if node not in self._names:
            text = self._text(node)
            if node.op == "label":
                stem = f"x_{node.value.column}"
            elif node.op in _CELLS:
                stem = f"x_{node.value}"
            elif node.op == "sum" and node.value:
                stem = "fit"
            elif self._uses[node] > 1:
                stem = "value"
            else:
                return text
            self._names[node] = self._new_name(stem)
            self.lines.append(f"{self._names[node]} = {text}")
        return self._names[node]

    def _text(self, node: Expression) -> str:
        parts, value = list(map(self, node.operands)), node.value
        match node.op:
            case "label":
                text = f"_label(row[{value.column!a}])"
                return f"{text}.casefold()" if value.folded else text
            case "sum" if value:
                titled = zip(parts, value, strict=True)
                lines = (f"        {part},  # {ascii(title)[1:-1]}\n" for part, title in titled)
                return f"_add(\n{''.join(lines)}    )"
            case "sum" | "+" if parts[2:]:  # the compiler limits the length of a chain
                return f"_add({', '.join(parts)})"
            case "sum" | "+":
                return (
                    f"({parts[0]} - {parts[1][1:]})"
                    if parts[1][0] == "-"
                    else f"({parts[0]} + {parts[1]})"
                )
            case "lookup":
                items = [f"{_literal(k)}: {v}" for k, v in zip(value, parts[2:], strict=True)]
                table = (
                    self._table("VALUES", "{}", items)
                    if node.is_table
                    else f"{{{', '.join(items)}}}"
                )
                return f"{table}.get({parts[0]}, {parts[1]})"
            case "piecewise":
                bounds = self._table("KNOTS", "[]", list(map(repr, value.bounds)))
                pieces = self._table("PIECES", "[]", [repr(tuple(each)) for each in value.pieces])
                return f"_piecewise({parts[0]}, {bounds}, {pieces})"
        if isinstance(value, tuple):
            value = self._table("LEVELS", "{}", list(map(_literal, value)))
        elif value is not None:
            value = _literal(value)
        return _FORMS[node.op].format(*parts, all=", ".join(parts), value=value)


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _support(code: str) -> tuple[str, list[str]]:
    """Returns the imports and the definitions of `python_runtime` that some code needs."""
    source = inspect.getsource(python_runtime)
    needed, imports, definitions = _names_in(ast.parse(code)), [], []
    for node in reversed(ast.parse(source).body[1:]):  # each uses only those before it
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [alias for alias in node.names if alias.name in needed]
            if node.names:
                imports.append(ast.unparse(node))
            continue
        assert isinstance(node, ast.FunctionDef | ast.Assign)
        if (
            node.name if isinstance(node, ast.FunctionDef) else ast.unparse(node.targets[0])
        ) in needed:
            needed |= _names_in(node)
            definitions.append(str(ast.get_source_segment(source, node)))
    return "\n".join(imports[::-1]), definitions[::-1]


def to_python(model: Fitted) -> str:
    """Returns the source of a module whose `predict(row)` gives what the model's does."""
    refusals, value = prediction_of(model)
    printer = _Printer([*refusals, value])
    for test in map(printer, refusals):
        printer.lines.append(f"if {test}:\n        return math.nan")
    printer.lines.append(f"return {printer(value)}")
    function = "\n    ".join(["def predict(row: dict) -> float:", _DOCSTRING, *printer.lines])
    imports, definitions = _support("\n".join([*printer.tables, function]))
    facts = f"FORMULA = {model.formula!a}\nCOLUMNS = {model.design.exported_inputs!a}"
    head = "\n\n".join([_HEAD, imports, facts])
    return "\n\n\n".join([head, function, *printer.tables, *definitions]) + "\n"
