"""Binds a formula to a table: expands the dot, checks the names, and types the columns."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from lineal.data.table import Table
from lineal.design.code_columns import code_type, with_spellings
from lineal.design.column_uses import absent_labels, check_names, column_uses, ordered_months
from lineal.design.design import Design, title
from lineal.design.dot import look_ahead, other_columns, refuse_new_columns
from lineal.errors import LinealError, quoted
from lineal.formula import checks, functions
from lineal.formula.advice import check_functions, check_functions_in
from lineal.formula.conditions import is_logical, with_constants
from lineal.formula.parser import (
    FormulaError,
    Node,
    has_several_targets,
    on_one_line,
    parse_expression,
    parse_formula,
    side_by_side,
    spelled,
)
from lineal.formula.parts import absorbed_effects, instrumented
from lineal.formula.terms import Expansion, Term
from lineal.linalg.arrays import Array


@contextmanager
def _pointing(text: str) -> Iterator[None]:
    try:
        yield
    except FormulaError as error:
        raise error.pointing(text) from None


class Stacked(str):
    """A formula in which cbind is allowed. Its targets may be `arrays`, given beside the table."""

    arrays: Mapping[str, Array] = MappingProxyType({})


@dataclass(frozen=True)
class Formula:
    """A formula as it was parsed, before it meets a table."""

    text: str
    target: Node
    right: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None
    stacked: bool = False  # whether each part of `target` is a target
    arrays: Mapping[str, Array] = field(default_factory=dict, compare=False)  # targets, by name

    @classmethod
    def of(cls, text: str, intercept: bool) -> "Formula":
        """Parses a formula, or the name of the column to fit on all the others."""
        stacked, arrays = has_several_targets(text), getattr(text, "arrays", {})
        if stacked and not isinstance(text, Stacked):
            raise LinealError(
                "cbind gives a fit for each of several targets, and this takes one. Use "
                "lineal.fit_each(data, formula), or name one target."
            )
        if "~" not in text:
            text = f"{spelled(text)} ~ {'.' if intercept else '0 + .'}"
        elif not intercept:
            raise LinealError('intercept=False is for arrays. In a formula, write "y ~ 0 + x".')
        text = on_one_line(text)
        with _pointing(text):
            sides = parse_formula(text)
            targets = _members(sides.target) if stacked else [sides.target]
            check_functions(sides, stacked)  # before area(m2) is taken for a missing column m2
            for target in targets:
                if not any(node.value in functions.CONSTANTS for node in target.walk()):
                    _check_target_form(target)  # before the data is opened
        target = side_by_side(targets) if stacked else sides.target
        return cls(text, target, *sides[1:], stacked, arrays)

    @classmethod
    def of_right_side(cls, text: str, target: str) -> "Formula":
        """Parses terms alone, such as "~ a + b". No error shows the `target` column."""
        with _pointing(text := on_one_line(text)):
            sides = parse_formula(text, Node("name", target))
            check_functions(sides, with_target=False)
        return cls(text, *sides)

    @property
    def targets(self) -> tuple[Node, ...]:
        return self.target.parts if self.stacked else (self.target,)

    def in_table(self, table: Table) -> "Formula":
        """Returns it with pi, TRUE and the like as constants, unless they are columns."""
        sides = {
            name: with_constants(side, table.has, inside=False)
            for name in ("target", "right", "endogenous", "instruments")
            if (side := getattr(self, name))
        }
        if self.arrays:
            named = [Node("name", table.attach(*each)) for each in self.arrays.items()]
            sides["target"] = side_by_side(named)
        elif self.stacked:
            sides["target"] = side_by_side(list(map(_with_named_base, sides["target"].parts)))
        else:
            sides["target"] = _with_named_base(sides["target"])
        return replace(self, **sides)  # type: ignore[arg-type]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it names, less any that may be a constant."""
        sides = self.target, self.right, self.absorbed, self.endogenous, self.instruments
        names = (name for side in sides if side for name in side.columns)
        return tuple(n for n in names if n not in functions.CONSTANTS and n not in self.arrays)

    @property
    def absorbed_columns(self) -> tuple[str, ...]:
        return self.absorbed.columns if self.absorbed else ()

    @property
    def options(self) -> dict[str, bool]:
        """Its parts that have a say in which estimator runs."""
        parts = {"absorbed": self.absorbed, "instruments": self.instruments}
        return {name: True for name, part in parts.items() if part}


def _members(cbind: Node) -> list[Node]:
    """Returns the targets, each as a left side of its own would be written."""
    if cbind.kind != "call":
        raise FormulaError("cbind must be the whole left side, as in cbind(a, log(b)).", cbind.at)
    found: dict[Node, None] = {}
    for keyword, part in zip(cbind.labels, cbind.parts, strict=True):
        if keyword:
            raise FormulaError(f"A target goes by its own text. Leave out {keyword} =.", part.at)
        target = Node("call", "I", (part,), ("",), part.at) if is_logical(part) else part
        if target in found:
            raise FormulaError("This target is written twice. Write it once.", part.at)
        found[target] = None
    return list(found)


def _check_target_form(target: Node) -> None:
    checks.check(target, whole=False)
    if not target.columns:
        raise FormulaError("The target needs a column in it.")


def _with_named_base(target: Node) -> Node:
    """Writes log(y, 10) as log10(y), which predictions undo."""
    if not (target.kind == "call" and target.value == "log" and target.parts[1:]):
        return target
    if (base := target.parts[1]).text not in ("2", "10"):
        raise FormulaError(
            "The target's logarithm is log, log2 or log10. Use one of them.", base.at
        )
    return Node("call", f"log{base.text}", target.parts[:1], ("",), target.at)


def _condition(text: str, table: Table) -> Node:
    condition = parse_expression(text, is_condition=True)
    check_functions_in(condition)
    condition = with_constants(condition, table.has)
    checks.check_condition(condition)
    check_names(condition, table)
    return condition


def _offsets_apart(expansion: Expansion) -> tuple[list[Term], list[Node]]:
    """Returns the terms, and the offsets that stood among them."""
    offsets = [v for v in expansion.variables if functions.role(v) == "offset"]
    marked, uses = set(offsets), defaultdict[Node, list[Term]](list)
    for term in expansion.terms if offsets else ():
        for offset in marked.intersection(term):
            uses[offset].append(term)
    for offset in offsets:
        if uses[offset] != [(offset,)]:
            raise FormulaError(
                "offset() can only be added to the terms, on its own. Put a sign or a product "
                "inside it, as in offset(-2 * x).",
                offset.at,
            )
        checks.check_offset(offset)
    return [term for term in expansion.terms if term[0] not in marked], offsets


def bind(
    formula: Formula,
    table: Table,
    weights: str | None,
    reserved: Collection[str] = (),
    skip_identifiers: bool = True,
    where: str | None = None,
) -> tuple[Design, list[str]]:
    """Returns the design, yet to learn from the rows, and notes. The dot leaves out `reserved`."""
    notes, condition = table.notes, None
    with _pointing(formula.text):
        formula = formula.in_table(table)
        for target in formula.targets:
            _check_target_form(target)
        for side in (formula.target, formula.right, formula.endogenous, formula.instruments):
            if side:
                check_names(side, table)
    if where is not None:
        if not isinstance(where, str):
            raise LinealError('where is a condition in text, such as "year > 1990".')
        with _pointing(where):
            condition = _condition(where, table)
    spellings = {table.position(name): name for name in (*formula.columns, *formula.right.columns)}
    apart = (side.columns for side in (formula.endogenous, formula.instruments) if side)
    apart_from = (*formula.target.columns, *reserved, weights, *itertools.chain(*apart))
    taken = {table.position(name) for name in apart_from if name}
    others = functools.cache(
        lambda: other_columns(table, taken, spellings, skip_identifiers, notes)
    )
    with _pointing(formula.text):
        expansion = Expansion(formula.right, others)
        exogenous, offsets = _offsets_apart(expansion)
        absorbed = absorbed_effects(formula.absorbed)
        endogenous, instruments = instrumented(exogenous, formula.endogenous, formula.instruments)
        terms = [*exogenous, *endogenous, *instruments]
        variables = [variable for term in terms for variable in term]
        written = (v for v in expansion.variables if functions.role(v) != "offset")
        for variable in dict.fromkeys((*written, *variables)):
            checks.check(variable)
        uses = column_uses(formula.target, (*variables, *offsets), weights, condition, reserved)
        look_ahead(table, map(table.position, uses))
        types = {name: table.column_type(name, use) for name, use in uses.items()}
        for name in (name for name, use in uses.items() if use == "factor"):
            types[name] = code_type(table, name, types[name])
            if not skip_identifiers:  # the rows come in batches
                types[name] = with_spellings(table, name, types[name])
        types |= ordered_months(filter(None, (formula.target, *variables, condition)), types, table)
        design = Design(
            formula.text,
            formula.target,
            expansion.intercept,
            terms,
            types,
            weights,
            merge_case=table.options.case == "merge",
            offsets=offsets,
            where=condition,
            absorbed=absorbed,
            endogenous=endogenous,
            instruments=instruments,
            stacked=formula.stacked,
            headers=_headers(types, table),
        )
        _check_algebra(expansion, design)
        for expression in (*formula.targets, *design.variables, *offsets):
            checks.check_types(expression, lambda name: types[name].kind)
        for target in formula.targets:
            _check_target(target, design, table)
        _check_titles(design)
    if where and condition:
        with _pointing(where):
            checks.check_types(condition, lambda name: types[name].kind)
    if design.compared:
        if skip_identifiers:  # one batch among many may well lack a label
            notes += absent_labels(design, table)
        free = (name for name in design.compared if types[name].order is None)
        design = replace(design, one_case=tuple(free) if table.case is None else ())
    if not design.terms and not design.intercept:
        raise LinealError(
            f"{quoted(formula.text)} has no terms. Add a column, or keep the intercept."
        )
    return design, list(dict.fromkeys(notes))


def _headers(names: Collection[str], table: Table) -> dict[str, str]:
    """Returns the table's own name for each column that matched only in case or padding."""
    exact = set(table.header)
    loose = ((name, table.position(name)) for name in names if name not in exact)
    return {name: table.header[place] for name, place in loose if place is not None}


def _check_algebra(expansion: Expansion, design: Design) -> None:
    """Refuses the operators of terms where their writer probably means arithmetic."""
    for variable, power in expansion.powered:
        if variable in design.variables and not design.is_factor(variable):
            raise FormulaError(
                "In a formula, ^, * and : cross terms, and would leave this one as it is. "
                f"For a power, write I({variable.text}^{power.parts[1].text}).",
                power.at,
            )
    for variable, error in expansion.nested:
        if variable in design.variables and not design.is_factor(variable):
            raise error


def rebind(design: Design, formula: Formula, table: Table, weights: str | None) -> Design:
    """Binds the same terms and types to another table, with its own weights and level orders."""
    if any(node.text == "." for node in formula.right.walk()):
        refuse_new_columns(table, filter(None, (*formula.columns, *design.types, weights)))
    uses = column_uses(design.target, (*design.variables, *design.offsets), weights, design.where)
    look_ahead(table, map(table.position, uses))
    types = {}
    for name in (name for each in design.expressions for name in each.columns):
        kind = design.types[name]
        if kind.kind in ("label", "number"):
            stored = table.column_type(name, "any")
            if kind.unit and stored.kind == "date" and uses[name] != "factor":
                raise LinealError(
                    f"Column {quoted(name)} of {table.name} holds dates, and those of the first "
                    "batch passed for numbers. Start again, with it as dates in every batch."
                )
            kind = replace(kind, order=stored.order, rounding=stored.rounding)
        types[name] = with_spellings(table, name, kind) if uses[name] == "factor" else kind
    if weights is not None:
        types[weights] = table.column_type(weights, "number")
    return replace(design, types=types, weights=weights, levels=())


def _check_target(target: Node, design: Design, table: Table) -> None:
    place = table.position(target.value) if target.kind == "name" else None
    for (variable,) in (term for term in design.terms if len(term) == 1):
        named = place is not None and variable.kind == "name"
        if variable == target or (named and table.position(variable.value) == place):
            raise FormulaError("The target cannot also be a term. Take it out.", variable.at)


def _check_titles(design: Design) -> None:
    """Refuses two factors that differ only in ref=, since their terms would share their names."""
    seen: dict[str, Node] = {}
    for factor in design.factors:
        if seen.setdefault(title(factor), factor) != factor:
            raise FormulaError(
                f"{title(factor)} is written twice, with different ref=. Write it one way.",
                factor.at,
            )
