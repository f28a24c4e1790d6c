"""Types the columns by what a formula and a condition do with them, and checks compared labels."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing

import numpy as np

from lineal.data.batch import Batch, ColumnType
from lineal.data.kinds import Use
from lineal.data.table import Table
from lineal.design.design import Design
from lineal.errors import LinealError, listed, printable, quoted, suggestion
from lineal.formula import conditions, functions
from lineal.formula.parser import FormulaError, Node, spelled

_DEMAND: dict[Use, int] = {"factor": 0, "any": 1, "number": 2}
_STATA_SHIFT = re.compile(r"(?i)((?:[lds][0-9]?){1,4})\.(.+)")
_MOST_LABELS = 10_000  # that are kept to suggest one


def _uses_in(node: Node, firm: bool) -> Iterator[tuple[str, Use, bool]]:
    """Yields each column inside, with its use. One that is not firm gives way to any other."""
    if node.kind == "name":
        yield node.value, "number", firm
    elif conditions.is_comparison(node):
        for side in (node.parts[0], *functions.members(node.parts[1])):
            yield from _uses_in(side, firm) if side.kind != "name" else ()
        for side, other in (pair for pair in conditions.pairs(node) if pair[0].kind == "name"):
            if not conditions.is_equality(node):
                yield side.value, "any" if other.kind == "text" else "number", False
            else:
                is_label = other.kind == "text" and conditions.days_of(other.value) is None
                yield side.value, "factor" if is_label else "any", False
    elif functions.role(node) == "missing" and node.parts[0].kind == "name":
        yield node.parts[0].value, "any", False
    elif functions.is_factor_call(node) and node.parts[0].kind == "name":
        yield node.parts[0].value, "factor", True
    else:
        for part in functions.operands(node):
            yield from _uses_in(part, firm or functions.is_shift(node))


def column_uses(
    target: Node,
    variables: Iterable[Node],
    weights: str | None,
    where: Node | None = None,
    keys: Collection[str] = (),
) -> dict[str, Use]:
    """Returns the most demanding thing that is done with each column.

    A comparison reads labels as the numbers they spell, so it never turns a category into a number.
    """
    found = list(_uses_in(target, True))
    if weights:
        found.append((weights, "number", True))
    for variable in variables:
        if variable.kind == "name":
            found.append((variable.value, "any", True))
        else:
            found += _uses_in(variable, True)
    found += _uses_in(where, False) if where else ()
    ranked: dict[str, tuple[bool, int, Use]] = {}
    for name, use, firm in found:
        if name in keys and use == "any" and not firm:
            use = "factor"
        rank = firm, _DEMAND[use], use
        ranked[name] = max(rank, ranked.get(name, rank))
    return {name: use for name, (_, _, use) in ranked.items()}


def ordered_months(
    expressions: Iterable[Node], types: Mapping[str, ColumnType], table: Table
) -> dict[str, ColumnType]:
    """Types as dates the months that are a category, where a comparison needs their order."""
    nodes = (node for each in expressions for node in each.walk())
    ordering = (n for n in nodes if conditions.is_comparison(n) and not conditions.is_equality(n))
    names = {side.value for node in ordering for side in node.parts if side.kind == "name"}
    found = {name: table.column_type(name, "any") for name in names if types[name].kind == "label"}
    return {name: kind for name, kind in found.items() if kind.kind == "date"}


def _refuse_stata_shift(name: Node, table: Table) -> None:
    """Respells Stata's L.x. Its D2.x is a difference of differences, and S2.x one of two steps."""
    found = _STATA_SHIFT.fullmatch(name.value)
    if not found or table.has(name.value) or not table.has(found[2]):
        return
    text = spelled(found[2])
    for operator, digit in reversed(re.findall("([lds])([0-9]?)", found[1].lower())):
        steps = int(digit or 1)
        if operator == "d":
            text = "diff(" * steps + text + ")" * steps
        elif steps:
            function = "lag" if operator == "l" else "diff"
            text = f"{function}({text}, {steps})" if steps > 1 else f"{function}({text})"
    raise FormulaError(f"For Stata's {found[1]}., write {printable(text)}.", name.at)


def check_names(expression: Node, table: Table) -> None:
    """Refuses a label without its quotes, a lag of labels, and a lag as Stata writes it."""

    def is_label(node: Node) -> bool:
        known = node.kind == "name" and table.has(node.value)
        return known and table.column_type(node.value, "any").kind == "label"

    for node in expression.walk():
        if node.kind == "name":
            _refuse_stata_shift(node, table)
        for side, word in conditions.pairs(node) if conditions.is_equality(node) else ():
            if word.kind != "name" or table.has(word.value):
                continue
            written = printable(side.text)
            if word.value in ("NA", "NaN", "nan", "None", "NULL", "null"):
                raise FormulaError(f"Test for a gap with missing({written}).", word.at)
            if is_label(side):
                raise FormulaError(
                    f"There is no column {quoted(word.value)}. A label goes in quotes, as in "
                    f"{written} == {printable(Node('text', word.value).text)}.",
                    word.at,
                )
        if functions.is_shift(node) and is_label(column := node.parts[0]):
            if table.column_type(column.value, "any").value_labels:
                table.column_type(column.value, "number")  # raises, with the way to its codes
            raise FormulaError(
                f"{node.value}() takes numbers, and {quoted(column.value)} holds labels. Take it "
                f'of a comparison, as in {node.value}({printable(column.text)} == "a") or, if '
                f"they are numbers, write {node.value}(I({printable(column.text)})).",
                column.at,
            )


def absent_labels(design: Design, table: Table) -> Iterator[str]:
    """Yields a note on each compared label that no row has. Raises if a comparison has no other."""
    for node in filter(conditions.is_equality, design.comparisons):
        pairs = [
            (side, other)
            for side, other in conditions.pairs(node)
            if side.kind == "name" and side.value in design.compared and not other.columns
        ]
        if not pairs:
            continue
        absent, labels = _search(design, table, pairs[0][0], [other for _, other in pairs])
        for label in (other.value or other.text for other in absent):
            text = (
                f"No row of {quoted(pairs[0][0].value)} has the label {quoted(label)}."
                f"{suggestion(label, labels)} Its labels are {listed(map(quoted, labels))}."
            )
            if len(absent) == len(pairs) and "!=" not in node.labels:
                raise LinealError(text)
            yield text


def _search(
    design: Design, table: Table, column: Node, wanted: list[Node]
) -> tuple[list[Node], list[str]]:
    """Reads until each wanted label has been seen. Returns those that were not, and the others."""

    def look(batch: Batch) -> tuple[set[Node], list[str]]:
        codes, values = batch.labels[column.value]
        first = np.full(len(values) + 1, -1)
        first[codes] = np.arange(batch.rows)
        each_once = batch.take(first[:-1][first[:-1] >= 0])
        tests = {other: Node("chain", "", (column, other), ("", "==")) for other in wanted}
        found = {other for other, test in tests.items() if design.evaluate(test, each_once).any()}
        return found, [values[code] for code in each_once.labels[column.value].codes.tolist()]

    absent, labels = wanted, set[str]()
    types = {column.value: design.types[column.value]}
    with closing(table.map(types, look, ahead=False)) as results:
        for found, seen in results:
            if not (absent := [other for other in absent if other not in found]):
                break
            labels.update(seen[: max(_MOST_LABELS - len(labels), 0)])
    return absent, sorted(labels)
