"""Binds a formula to a table: expands the dot, checks the names, and types the columns."""

import functools
import itertools
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from lineal.data.columns import OddColumn
from lineal.data.kinds import Use
from lineal.data.table import Table
from lineal.design import row_names
from lineal.design.code_columns import code_type, with_spellings
from lineal.design.design import Design, title
from lineal.errors import LinealError, quoted
from lineal.formula import functions
from lineal.formula.advice import check_functions
from lineal.formula.parser import FormulaError, Node, parse_formula, spelled
from lineal.formula.parts import absorbed_effects, instrumented
from lineal.formula.terms import MOST_TERMS, Expansion


@dataclass(frozen=True)
class Formula:
    text: str
    target: Node
    right: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None

    @classmethod
    def of(cls, text: str, intercept: bool) -> "Formula":
        """From a formula, or from the name of the column to fit on all the others."""
        if "~" not in text:
            text = f"{spelled(text)} ~ {'.' if intercept else '0 + .'}"
        elif not intercept:
            raise LinealError('intercept=False is for arrays. In a formula, write "y ~ 0 + x".')
        text = text.strip().replace("\n", " ")
        try:
            sides = parse_formula(text)
            # Before area(m2) is taken for a missing column m2.
            for right in filter(None, sides[1:]):
                check_functions(sides.target, right)
            functions.check(sides.target, whole=False)
            if not sides.target.columns:
                raise FormulaError("The target needs a column in it.")
        except FormulaError as error:
            raise error.pointing(text) from None
        return cls(text, *sides)

    @property
    def columns(self) -> tuple[str, ...]:
        sides = self.target, self.right, self.absorbed, self.endogenous, self.instruments
        return tuple(name for side in sides if side for name in side.columns)

    @property
    def absorbed_columns(self) -> tuple[str, ...]:
        return self.absorbed.columns if self.absorbed else ()

    @property
    def options(self) -> dict[str, bool]:
        """Its parts that have a say in which estimator runs."""
        parts = {"absorbed": self.absorbed, "instruments": self.instruments}
        return {name: True for name, part in parts.items() if part}


def bind(
    formula: Formula,
    table: Table,
    weights: str | None,
    reserved: Collection[str] = (),
    skip_identifiers: bool = True,
) -> tuple[Design, list[str]]:
    """Returns the design, yet to learn from the rows, and notes. The dot leaves out `reserved`."""
    notes = table.notes
    spellings = {table.position(name): name for name in formula.columns}
    apart = (side.columns for side in (formula.endogenous, formula.instruments) if side)
    apart_from = (*formula.target.columns, *reserved, weights, *itertools.chain(*apart))
    taken = {table.position(name) for name in apart_from if name}

    @functools.cache
    def others() -> list[str]:
        if len(table.header) - len(taken) > MOST_TERMS:  # before each column is typed
            raise LinealError(
                f"The . stands for more than {MOST_TERMS:,} columns. Name fewer, or pass an array."
            )
        found = []
        _look_ahead(table, (i for i in range(len(table.header)) if i not in taken))
        for position, name in enumerate(table.header):
            if position in taken:
                continue
            if row_names.is_unnamed(name):
                notes.append(f"Column {position + 1} has no name, so . leaves it out.")
            elif content := _odd_content(table, position):
                notes.append(f"{quoted(name)} holds {content}, so . leaves it out.")
            elif position not in spellings and (reason := _names_rows(table, name)):
                notes.append(
                    f"{quoted(name)} {reason}, so . leaves it out. "
                    "Name it in the formula to fit it."
                )
            elif skip_identifiers and position not in spellings and table.is_identifier(name):
                notes.append(
                    f"{quoted(name)} is text that is nearly unique for each row, so . leaves it "
                    "out. Name it in the formula to fit it."
                )
            else:
                found.append(spellings.get(position, _unpadded(name, table)))
        return found

    try:
        expansion = Expansion(formula.right, others)
        absorbed = absorbed_effects(formula.absorbed)
        endogenous, instruments = instrumented(
            expansion.terms, formula.endogenous, formula.instruments
        )
        terms = [*expansion.terms, *endogenous, *instruments]
        variables = [variable for term in terms for variable in term]
        for variable in dict.fromkeys((*expansion.variables, *variables)):
            functions.check(variable)
        uses = _uses(formula.target, variables, weights)
        _look_ahead(table, map(table.position, uses))
        types = {name: table.column_type(name, use) for name, use in uses.items()}
        for name in (name for name, use in uses.items() if use == "factor"):
            types[name] = code_type(table, name, types[name])
            if not skip_identifiers:  # the rows come in batches
                types[name] = with_spellings(table, name, types[name])
        design = Design(
            formula.text,
            formula.target,
            expansion.intercept,
            terms,
            types,
            weights,
            merge_case=table.options.case == "merge",
            absorbed=absorbed,
            endogenous=endogenous,
            instruments=instruments,
        )
        for variable, power in expansion.powered:
            if variable in design.variables and not design.is_factor(variable):
                raise FormulaError(
                    "In a formula, ^, * and : cross terms, and would leave this one as it is. "
                    f"For a power, write I({variable.text}^{power.parts[1].text}).",
                    power.at,
                )
        _check_target(formula.target, design, table)
        _check_titles(design)
    except FormulaError as error:
        raise error.pointing(formula.text) from None
    if not design.terms and not design.intercept:
        raise LinealError(
            f"{quoted(formula.text)} has no terms. Add a column, or keep the intercept."
        )
    return design, list(dict.fromkeys(notes))


def rebind(design: Design, formula: Formula, table: Table, weights: str | None) -> Design:
    """Binds the same terms and types to another table, with its own weights and level orders."""
    if any(node.text == "." for node in formula.right.walk()):
        known = filter(table.has, filter(None, (*formula.columns, *design.types, weights)))
        taken = set(map(table.position, known))
        for position, name in enumerate(table.header):
            left_out = row_names.is_unnamed(name) or row_names.is_saved_index(table, name)
            left_out = left_out or row_names.has_id_name(name)
            if position not in taken and not left_out and not _odd_content(table, position):
                raise LinealError(
                    f"The . now stands for {quoted(name)} too, which the earlier rows lack. "
                    "Give every batch the same columns, or name the terms."
                )
    types, uses = {}, _uses(design.target, design.variables, weights)
    _look_ahead(table, map(table.position, uses))
    for name in (*design.target.columns, *design.inputs):
        kind = design.types[name]
        if kind.kind in ("label", "number"):
            stored = table.column_type(name, "any")
            kind = replace(kind, order=stored.order, rounding=stored.rounding)
        types[name] = with_spellings(table, name, kind) if uses[name] == "factor" else kind
    if weights is not None:
        types[weights] = table.column_type(weights, "number")
    return replace(design, types=types, weights=weights, levels=())


def _look_ahead(table: Table, positions: Iterable[int | None]) -> None:
    """Has a stream give the first stored numbers of these columns in one read, for typing."""
    source, kinds = table.readers[0].source, {}
    if source.typed and not source.rows_in_memory:
        for position in (i for i in positions if i is not None):
            with suppress(OddColumn):
                kinds[position] = source.native_type(position)
        table.readers[0].look_ahead(i for i, k in kinds.items() if k and k.kind == "number")


def _odd_content(table: Table, position: int) -> str | None:
    try:
        table.readers[0].source.native_type(position)
    except OddColumn as odd:
        return odd.content
    return None


def _names_rows(table: Table, name: str) -> str | None:
    if row_names.is_saved_index(table, name):
        return "is a saved index"
    return "only counts the rows" if row_names.counts_rows(table, name) else None


def _unpadded(name: str, table: Table) -> str:
    """Padding stays where only it tells two columns apart."""
    return name if name == name.strip() or name.strip() in table.header else name.strip()


def _check_target(target: Node, design: Design, table: Table) -> None:
    place = table.position(target.value) if target.kind == "name" else None
    for (variable,) in (term for term in design.terms if len(term) == 1):
        named = place is not None and variable.kind == "name"
        if variable == target or (named and table.position(variable.value) == place):
            raise FormulaError("The target cannot also be a term. Take it out.", variable.at)


def _check_titles(design: Design) -> None:
    """A factor's name omits ref=, so two that differ only there would share their terms' names."""
    seen: dict[str, Node] = {}
    for factor in design.factors:
        if seen.setdefault(title(factor), factor) != factor:
            raise FormulaError(
                f"{title(factor)} is written twice, with different ref=. Write it one way.",
                factor.at,
            )


def _uses(target: Node, variables: list[Node], weights: str | None) -> dict[str, Use]:
    """The most demanding thing that is done with each column."""
    demand: dict[Use, int] = {"factor": 0, "any": 1, "number": 2}
    uses: dict[str, Use] = dict.fromkeys((*target.columns, *filter(None, [weights])), "number")
    for variable in variables:
        use: Use = "any" if variable.kind == "name" else "number"
        if functions.is_factor_call(variable) and variable.parts[0].kind == "name":
            use = "factor"
        for name in variable.columns:
            uses[name] = max(use, uses.get(name, use), key=demand.__getitem__)
    return uses
