"""Prints a model as one SQL expression. It has no comments, and users' text only in quotes."""

import functools
import math
import sys
from collections.abc import Callable, Sequence

from lineal.errors import LinealError, check_choice, quoted, warn
from lineal.export.expression import Expression, Piecewise, Polynomial
from lineal.export.requirements import size_warning
from lineal.export.sql_dialects import DIALECTS, Dialect
from lineal.export.sql_labels import cleaned
from lineal.export.tree import prediction_of
from lineal.fitted.statistics import Fitted

_COMPARISONS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_LOGICAL = {*_COMPARISONS, "&", "|", "not", "in"}
_MOST_IN_A_CHAIN = 32  # each link is one level, and databases limit an expression's depth
_SHORT = 100  # characters of an operand that a curve repeats in each piece
_HARMLESS = 1e290  # adding less than this cannot overflow


def _chain(operator: str, parts: Sequence[str]) -> str:
    if len(parts) > _MOST_IN_A_CHAIN:
        starts = range(0, len(parts), _MOST_IN_A_CHAIN)
        return _chain(operator, [_chain(operator, parts[i : i + _MOST_IN_A_CHAIN]) for i in starts])
    return f"({operator.join(parts)})"


def _plus(text: str, number: str) -> str:
    return f"{text} - {number[1:]}" if number[0] == "-" else f"{text} + {number}"


class _Printer:
    """Prints expressions in one dialect. Each text can be an operand as it stands."""

    def __init__(self, dialect: Dialect, columns: Sequence[str]) -> None:
        self.dialect, self._count, self._stem = dialect, 0, "v"
        while any(column.lower().startswith(f"{self._stem}_") for column in columns):
            self._stem += "v"
        self.text: Callable[[Expression], str] = functools.cache(self._text)

    def _named(self, value: str, body: Callable[[str], str], often: bool = False) -> str:
        """Names a long value that a body repeats, or nested forms would multiply its length."""
        # SQLite allows few subqueries inside one another, but can afford an innermost one.
        is_innermost = often and "SELECT " not in value
        if len(value) <= (_SHORT if is_innermost else self.dialect.longest):
            return body(value)
        self._count += 1
        name = f"{self._stem}_{self._count}"
        return self.dialect.naming.format(name=name, value=value, body=body(name))

    def _filled_in(self, form: str, a: str, b: str = "") -> str:
        dialect = self.dialect
        words = {"inf": dialect.infinity, "nan": dialect.nan, "one": dialect.number(1)}

        def with_a(a: str) -> str:
            def with_b(b: str) -> str:
                return form.format(a=a, b=b, real=dialect.real, **words)

            return self._named(b, with_b) if form.count("{b}") > 1 else with_b(b)

        return self._named(a, with_a) if form.count("{a}") > 1 else with_a(a)

    def _form(self, op: str, *operands: str) -> str:
        return self._filled_in(self.dialect.forms[op], *operands)

    def _text(self, node: Expression) -> str:
        dialect, op, operands = self.dialect, node.op, node.operands
        if node.is_constant:
            return dialect.literal(node.value)
        if op == "label":
            return cleaned(node.value, dialect)
        if not operands:
            column = dialect.column(node.value)
            return dialect.forms[op].format(a=column, real=dialect.real)
        if op in _LOGICAL:
            return f"CAST(CAST({self._truth(node)} AS INTEGER) AS {dialect.real})"
        parts = list(map(self.text, operands))
        match op:
            case "sum":
                return self._sum(node, parts)
            case "+":
                return self._added(operands, parts)
            case "*" | "/" if (scaled := self._scaled(node)) is not None:
                return scaled
            case "is_unusable":
                return self._form(op, parts[0], dialect.column(node.value))
            case "choice":
                return "CASE WHEN {} THEN {} ELSE {} END".format(*parts)
            case "any" | "all":
                return _chain(" OR " if op == "any" else " AND ", parts)
            case "among" | "not_among":
                found = f"COALESCE({parts[0]} IN ({self._listed(node)}), 1 = 0)"
                return found if op == "among" else f"(NOT {found})"
            case "lookup":
                return self._lookup(node, *parts)
            case "piecewise":
                pieces = functools.partial(self._piecewise, node.value)
                return self._named(parts[0], pieces, often=True)
        return self._form(op, *parts)

    def _listed(self, node: Expression) -> str:
        return ", ".join(map(self.dialect.literal, node.value))

    def _truth(self, node: Expression) -> str:
        """Returns a number as a truth, for which SQL's rules on NULL are the formula's on NaN."""

        def known(each: Expression) -> str:
            text = self.text(each)
            return text if each.is_constant or each.op in _LOGICAL else self._form("known", text)

        if node.op in _COMPARISONS:
            return _chain(f" {_COMPARISONS[node.op]} ", list(map(known, node.operands)))
        if node.op in ("&", "|"):
            truths = list(map(self._truth, node.operands))
            return _chain(" AND " if node.op == "&" else " OR ", truths)
        if node.op == "not":
            return f"(NOT {self._truth(node.operands[0])})"
        if node.op == "in":
            return f"({known(node.operands[0])} IN ({self._listed(node)}))"
        return f"({known(node)} <> 0)"

    def _sum(self, node: Expression, parts: list[str]) -> str:
        terms = [
            text if each.is_constant or each.is_table else self._form("term", text)
            for each, text in zip(node.operands, parts, strict=True)
        ]
        return _chain("\n  + " if node.value else " + ", terms)

    def _added(self, operands: Sequence[Expression], parts: list[str]) -> str:
        harmless = [each.is_constant and abs(each.value) < _HARMLESS for each in operands]
        if harmless[1:] == [True]:
            return f"({_plus(*parts)})"
        if not self.dialect.raises or harmless.count(False) < 2:
            return _chain(" + ", parts)
        return functools.reduce(functools.partial(self._form, "+"), parts)

    def _scaled(self, node: Expression) -> str | None:
        """Multiplies or divides by an ordinary constant, which needs at most one guard."""
        x, number = node.operands
        if node.op == "*" and x.is_constant:
            x, number = number, x
        if not (number.is_constant and 1e-300 < abs(number.value) < 1e300):
            return None
        factor = number.value if node.op == "*" else 1 / number.value
        written = self.text(number)
        product = f"{written} * {{a}}" if node.op == "*" else f"{{a}} / {written}"
        if not self.dialect.raises:
            return self._filled_in(f"({product})", self.text(x))
        if abs(factor) > 1:
            limit = 0.999 * sys.float_info.max / abs(factor)
            guard = f"> {limit:.4g} THEN {{a}} * {'' if factor > 0 else '- '}{{inf}}"
        else:
            guard = f"< {1e-322 / abs(factor):.4g} THEN 0"
        return self._filled_in(f"CASE WHEN abs({{a}}) {guard} ELSE {product} END", self.text(x))

    def _lookup(self, node: Expression, key: str, other: str, *results: str) -> str:
        def case(key: str) -> str:
            arms = zip(map(self.dialect.literal, node.value), results, strict=True)
            return f"CASE {key} {' '.join(f'WHEN {k} THEN {v}' for k, v in arms)} ELSE {other} END"

        if self.dialect.name != "duckdb":
            return case(key)
        # DuckDB computes the key again for each arm of a CASE.
        if not node.is_table:
            return self._named(key, case)
        place = f"list_position([{self._listed(node)}], {key})"
        return f"COALESCE([{', '.join(results)}][{place}], {other})"

    def _piecewise(self, shape: Piecewise, x: str) -> str:
        *pieces, last = (self._polynomial(piece, x) for piece in shape.pieces)
        bounds = zip(map(self.dialect.number, shape.bounds), pieces, strict=True)
        arms = " ".join(f"WHEN {x} < {bound} THEN {piece}" for bound, piece in bounds)
        return f"CASE {arms} ELSE {last} END" if arms else last

    def _polynomial(self, piece: Polynomial, x: str) -> str:
        number = self.dialect.number
        moved = _plus(x, number(-piece.centre))
        # Adding and taking off a small number makes 0 of a far smaller one, which could underflow.
        small = f"{piece.unit * 1e-30:.0e}"
        t = f"({moved} + {small} - {small})" if self.dialect.raises else f"({moved})"
        t = f"({t} / {number(piece.unit)})"
        text = number(piece.coef[0])
        for node, coef in zip(piece.nodes, piece.coef[1:], strict=True):
            factor = f"({_plus(t, number(-node))})" if node else t
            text = f"({_plus(f'{text} * {factor}', number(coef))})"
        if not self.dialect.raises:
            return text
        size = max(sum(map(abs, piece.coef)), 1.0)
        reach = math.pow(1e304 / size, 1 / len(piece.nodes)) * piece.unit
        return f"CASE WHEN abs({moved}) < {min(reach, 1e304):.2g} THEN {text} END"


def _check_names(columns: Sequence[str], dialect: str) -> None:
    """Refuses two columns that the database would take for one."""
    seen: dict[bytes, str] = {}
    for name in columns:
        written = name.encode(errors="replace")
        other = seen.setdefault(written[:63] if dialect == "postgres" else written.lower(), name)
        if other != name:
            raise LinealError(
                f"Columns {quoted(other)} and {quoted(name)} cannot be exported: {dialect} takes "
                "their names for one. Rename one of them, and fit again."
            )


def to_sql(model: Fitted, dialect: str) -> str:
    """Returns an expression over the model's columns that gives `predict`, with NULL for NaN."""
    check_choice("dialect", dialect, tuple(DIALECTS))
    refusals, value = prediction_of(model)
    _check_names(columns := model.design.exported_inputs, dialect)
    printer = _Printer(DIALECTS[dialect], columns)
    arms = "".join(f"WHEN {printer.text(test)} THEN NULL\n" for test in refusals)
    sql = f"CASE\n{arms}ELSE {printer.text(value)}\nEND" if arms else printer.text(value)
    if warning := size_warning(sql):
        warn(warning)
    return sql
