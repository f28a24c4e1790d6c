"""A design as it is saved, in model and accumulator files."""

from dataclasses import replace
from typing import Literal

from msgspec import Struct

from lineal.data.batch import ColumnType, Kind, Unit
from lineal.design.array_design import array_design
from lineal.design.design import Design
from lineal.export.document import Count, Number, require
from lineal.formula import bases, functions
from lineal.formula.parser import Node, parse_expression
from lineal.formula.terms import baseline_dropped


class SavedColumn(Struct, omit_defaults=True):
    kind: Kind
    spelling: Literal[".", ",", "dmy", "mdy"] | None = None
    separator: str | None = None
    unit: tuple[str, Number] | None = None
    had_gaps: bool = False


class SavedDesign(Struct, omit_defaults=True):
    """That of an array has only `intercept` and `width`."""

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


def _rules_differ(design: Design) -> bool:
    parts = design.terms, design.intercept, design.is_factor
    return baseline_dropped(*parts) != baseline_dropped(*parts, loosely=True)


def saved_design(design: Design) -> SavedDesign:
    if design.by_position:
        return SavedDesign(design.intercept, design.dense_width)
    columns = {
        name: SavedColumn(kind.kind, kind.spelling, kind.separator, kind.unit, kind.had_gaps)  # type: ignore[arg-type]
        for name, kind in design.types.items()
    }
    return SavedDesign(
        design.intercept,
        None,
        design.formula,
        design.target.text,
        [[variable.text for variable in term] for term in design.terms],
        columns,
        design.weights,
        dict(design.learned),
        [list(levels) for levels in design.levels],
        design.merge_case,
        design.all_levels,
        None if design.fills is None else dict(design.fills),
        [list(shares) for shares in design.shares],
        design.loose_baselines or not _rules_differ(design),
    )


def _expression(text: str, whole: bool = True) -> Node:
    functions.check(node := parse_expression(text), whole)
    return node


def _column_type(saved: SavedColumn) -> ColumnType:
    spellings = ("dmy", "mdy") if saved.kind == "date" else (".", ",")
    require(saved.spelling in (None, *spellings), "a column's spelling is unknown")
    unit = saved.unit and Unit(*saved.unit)
    return ColumnType(saved.kind, saved.spelling, saved.separator, unit, saved.had_gaps)


def design_from(saved: SavedDesign, most_terms: int) -> Design:
    """Returns the design, or raises where its parts do not fit together."""
    if saved.width is not None:
        require(saved.width <= most_terms, "its width is wrong")
        return array_design(saved.width, saved.intercept)
    design = Design(
        saved.formula,
        _expression(saved.target, whole=False),
        saved.intercept,
        [tuple(map(_expression, term)) for term in saved.terms],
        {name: _column_type(column) for name, column in saved.columns.items()},
        saved.weights,
        saved.learned,
        saved.levels,
        saved.merge_case,
        saved.all_levels,
        saved.fills,
        saved.shares,
    )
    _check(design, most_terms)
    return replace(design, loose_baselines=saved.loose_baselines and _rules_differ(design))


def _check(design: Design, most_terms: int) -> None:
    require(design.target.columns, "its target has no column")
    sizes = [len(levels) for levels in design.levels]
    require(len(sizes) == len(design.factors) and all(sizes), "its levels do not match its formula")
    distinct = [len(numbers) for numbers in design.level_numbers]
    require(distinct == sizes and len(set(design.terms)) == len(design.terms), "it repeats itself")
    require(all(0 < len(term) == len(set(term)) < 32 for term in design.terms), "a term is wrong")
    numeric = {name for name in design.inputs if design.types[name].kind != "label"}
    imputing = (sizes, numeric) if design.fills is not None else ([], set())
    filled = [*map(len, design.shares)], set(design.fills or ())
    require(filled == imputing, "its imputation is incomplete")
    cells = sum(design.most_columns(term, sizes) for term in design.terms)
    require(cells <= 1024 * most_terms, "its formula has too many terms")
    for variable in (design.target, *design.variables):
        labelled = any(design.types[name].kind == "label" for name in variable.columns)
        bare = variable.parts[0] if functions.is_factor_call(variable) else variable
        require(not labelled or bare.kind == "name", "it does arithmetic on labels")
    for node in design.transforms:
        state = design.learned[node.text]
        rising = sorted(state) == [*state] and state[0] < state[-1]
        fits = len(state) == bases.state_size(node.value, functions.width(node))
        require(fits and (rising or node.value not in bases.SPLINES), f"{node.text} is wrong")
    weights = design.weights and design.types[design.weights]
    require(not weights or weights.kind != "label", "its weights are labels")
