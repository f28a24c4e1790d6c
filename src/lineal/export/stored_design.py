"""A design as it is saved, in model and accumulator files."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from lineal.data.batch import ColumnType, Kind, Unit
from lineal.design.array_design import array_design
from lineal.design.design import Design
from lineal.export.document import Count, Number, require
from lineal.formula import bases, checks, conditions, functions
from lineal.formula.parser import Node, parse_expression
from lineal.formula.terms import MOST_CROSSED, Term, baseline_dropped


class SavedColumn(Struct, omit_defaults=True):
    kind: Kind
    spelling: Literal[".", ",", "dmy", "mdy"] | None = None
    separator: str | None = None
    unit: tuple[str, Number] | None = None
    had_gaps: bool = False
    value_labels: tuple[tuple[str, str], ...] = ()


class SavedDesign(Struct, omit_defaults=True):
    """A design as plain data. That of an array has only `intercept` and `width`."""

    intercept: bool
    width: Count | None = None
    formula: str = ""
    target: str = ""
    terms: list[list[str]] = []
    columns: dict[str, SavedColumn] = {}
    weights: str | None = None
    learned: dict[str, tuple[Number, ...]] = {}
    levels: list[list[str]] = []
    merge_case: bool = False
    all_levels: bool = False
    fills: dict[str, Number] | None = None
    shares: list[list[Number]] = []
    loose_baselines: bool = True  # version 1 lacks this key, and followed R's rule
    offsets: list[str] = []
    absorbed: list[list[str]] = []
    endogenous: list[list[str]] = []
    clusters: list[str] = []
    time: str | None = None
    panel: str | None = None
    counts: str | None = None
    where: str | None = None
    one_case: list[str] = []
    headers: dict[str, str] = {}


def saved_terms(terms: Iterable[Term]) -> list[list[str]]:
    return [[variable.text for variable in term] for term in terms]


def expression_from(text: str, columns: Container[str], is_condition: bool = False) -> Node:
    node = parse_expression(text, is_condition, is_saved=True)
    return conditions.with_constants(node, columns.__contains__)


def terms_from(saved: list[list[str]], columns: Container[str]) -> list[Term]:
    return [tuple(expression_from(text, columns) for text in term) for term in saved]


def _rules_differ(design: Design) -> bool:
    parts = design.terms, design.has_constant, design.is_factor
    return baseline_dropped(*parts) != baseline_dropped(*parts, loosely=True)


def saved_design(design: Design) -> SavedDesign:
    if design.by_position:
        return SavedDesign(design.intercept, design.dense_width)
    columns = {name: _saved_column(kind) for name, kind in design.types.items()}
    return SavedDesign(
        design.intercept,
        None,
        design.formula,
        design.target.text,
        saved_terms(design.terms),
        columns,
        design.weights,
        dict(design.learned),
        [list(levels) for levels in design.levels],
        design.merge_case,
        design.all_levels,
        None if design.fills is None else dict(design.fills),
        [list(shares) for shares in design.shares],
        design.loose_baselines or not _rules_differ(design),
        offsets=[offset.text for offset in design.offsets],
        absorbed=[list(effect) for effect in design.absorbed],
        endogenous=saved_terms(design.endogenous),
        clusters=list(design.clusters),
        time=design.time,
        panel=design.panel,
        counts=design.counts,
        where=design.where.text if design.where else None,
        one_case=list(design.one_case),
        headers=dict(design.headers),
    )


def _column_type(saved: SavedColumn) -> ColumnType:
    spellings = ("dmy", "mdy") if saved.kind == "date" else (".", ",")
    require(saved.spelling in (None, *spellings), "a column's spelling is unknown")
    unit = saved.unit and Unit(*saved.unit)
    written = saved.spelling, saved.separator, unit
    return ColumnType(saved.kind, *written, saved.had_gaps, value_labels=saved.value_labels)


def _saved_column(kind: ColumnType) -> SavedColumn:
    written = kind.spelling, kind.separator, kind.unit
    return SavedColumn(kind.kind, *written, kind.had_gaps, kind.value_labels)  # type: ignore[arg-type]


def design_from(saved: SavedDesign, most_terms: int) -> Design:
    """Returns the design, or raises where its parts do not fit together."""
    if saved.width is not None:
        require(saved.width <= most_terms, "its width is wrong")
        return array_design(saved.width, saved.intercept)
    columns = saved.columns
    where = None if saved.where is None else expression_from(saved.where, columns, True)
    design = Design(
        saved.formula,
        expression_from(saved.target, columns),
        saved.intercept,
        terms_from(saved.terms, columns),
        {name: _column_type(column) for name, column in saved.columns.items()},
        saved.weights,
        saved.learned,
        saved.levels,
        saved.all_levels,
        saved.fills,
        saved.shares,
        merge_case=saved.merge_case,
        offsets=[expression_from(offset, columns) for offset in saved.offsets],
        absorbed=[tuple(effect) for effect in saved.absorbed],
        endogenous=terms_from(saved.endogenous, columns),
        clusters=tuple(saved.clusters),
        time=saved.time,
        panel=saved.panel,
        counts=saved.counts,
        where=where,
        one_case=tuple(saved.one_case),
        headers=saved.headers,
    )
    check_expressions(design)
    _check_roles(design)
    _check(design, most_terms)
    return replace(design, loose_baselines=saved.loose_baselines and _rules_differ(design))


def _computed_columns(node: Node) -> Iterator[str]:
    """Yields the columns that are not merely compared, tested for gaps or taken as levels."""
    if node.kind == "name":
        yield node.value
    takes_labels = conditions.is_comparison(node) or functions.role(node) in ("factor", "missing")
    for part in functions.operands(node):
        if not (takes_labels and part.kind == "name"):
            yield from _computed_columns(part)


def check_expressions(design: Design) -> None:
    checks.check(design.target, whole=False)
    for variable in design.variables:
        checks.check(variable)
    for offset in design.offsets:
        require(functions.role(offset) == "offset", "an offset is wrong")
        checks.check_offset(offset)
    if design.where:
        checks.check_condition(design.where)
    named = {name for each in design.expressions for name in each.columns}
    require(named <= design.types.keys(), "it uses a column that it does not describe")
    for each in design.expressions:
        checks.check_types(each, lambda name: design.types[name].kind)
    computed = (v for v in design.variables if v.kind != "name")
    for each in (design.target, *computed, *design.offsets, *design.shifts):
        kinds = {design.types[name].kind for name in _computed_columns(each)}
        require("label" not in kinds, "it does arithmetic on labels")


def _check_roles(design: Design) -> None:
    named = {*design.keys, *filter(None, [design.counts])}
    require(named <= design.types.keys(), "it uses a column that it does not describe")
    lists = design.offsets, design.absorbed, design.endogenous, design.clusters, *design.absorbed
    require(all(len(set(each)) == len(each) for each in lists), "it repeats itself")
    require(all(design.absorbed), "an absorbed effect has no column")
    require(set(design.endogenous) <= set(design.terms), "an endogenous term is not a term")
    require(set(design.one_case) <= design.compared.keys(), "a compared column is wrong")
    counts = design.counts and design.types[design.counts]
    require(not counts or counts.kind != "label", "its counts are labels")


def _check(design: Design, most_terms: int) -> None:
    require(design.target.columns, "its target has no column")
    sizes = [len(levels) for levels in design.levels]
    require(len(sizes) == len(design.factors) and all(sizes), "its levels do not match its formula")
    distinct = [len(numbers) for numbers in design.level_numbers]
    require(distinct == sizes and len(set(design.terms)) == len(design.terms), "it repeats itself")
    sound = (0 < len(term) == len(set(term)) <= MOST_CROSSED for term in design.terms)
    require(all(sound), "a term is wrong")
    numeric = {name for name in design.inputs if design.types[name].kind != "label"}
    numeric -= set(design.absorbed_columns)
    imputing = (sizes, numeric) if design.fills is not None else ([], set())
    filled = [*map(len, design.shares)], set(design.fills or ())
    require(filled == imputing, "its imputation is incomplete")
    cells = sum(design.most_columns(term, sizes) for term in design.terms)
    require(cells <= 1024 * most_terms, "its formula has too many terms")
    require(all(design.learned.values()), "something that it learned is empty")
    for node in design.transforms:
        state = design.learned[node.text]
        rising = sorted(state) == [*state] and state[0] < state[-1]
        fits = len(state) == bases.state_size(node.value, functions.width(node))
        require(fits and (rising or node.value not in bases.SPLINES), f"{node.text} is wrong")
    weights = design.weights and design.types[design.weights]
    require(not weights or weights.kind != "label", "its weights are labels")
