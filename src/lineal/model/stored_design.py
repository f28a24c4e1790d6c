"""A design as JSON, for model and accumulator files. What is read is checked."""

from dataclasses import replace
from typing import Any, get_args

from lineal.design import bases, functions
from lineal.design.array_rows import ArrayDesign
from lineal.design.design import Design
from lineal.design.syntax import Node, parse_expression
from lineal.design.terms import baseline_dropped
from lineal.model.document import (
    Document,
    list_of,
    optional,
    require,
    typed,
)
from lineal.sources.batch import ColumnType, Kind, Unit


def design_fields(design: Design | ArrayDesign) -> Document:
    if isinstance(design, ArrayDesign):
        return {"intercept": design.intercept, "width": design.width}
    return {
        "intercept": design.intercept,
        "formula": design.formula,
        "target": design.target.text,
        "terms": [[variable.text for variable in term] for term in design.terms],
        "columns": {
            name: {"kind": kind.kind, "spelling": kind.spelling, "separator": kind.separator}
            | ({"unit": kind.unit} if kind.unit else {})
            | ({"had_gaps": True} if kind.had_gaps else {})
            for name, kind in design.types.items()
        },
        "weights": design.weights,
        "learned": dict(design.learned),
        "levels": design.levels,
        "merge_case": design.merge_case,
        "all_levels": design.all_levels,
        "fills": design.fills,
        "shares": design.shares,
        **({"loose_baselines": design.loose_baselines} if _rules_differ(design) else {}),
    }


def _rules_differ(design: Design) -> bool:
    """Whether R's rule for baselines, which a file follows by default, gives other terms."""
    parts = design.terms, design.intercept, design.is_factor
    return baseline_dropped(*parts) != baseline_dropped(*parts, loosely=True)


def _expression(text: Any, whole: bool = True) -> Node:
    node = parse_expression(typed(text, str))
    functions.check(node, whole)
    return node


def _column_type(fields: Any) -> ColumnType:
    unit = None
    if "unit" in fields:
        sign, largest = typed(fields["unit"], list)
        unit = Unit(typed(sign, str), typed(largest, float))
    separator, had_gaps = optional(fields["separator"], str), fields.get("had_gaps", False)
    kind = ColumnType(fields["kind"], fields["spelling"], separator, unit, typed(had_gaps, bool))
    spellings = ("dmy", "mdy") if kind.kind == "date" else (".", ",")
    require(
        kind.kind in get_args(Kind) and kind.spelling in (None, *spellings), "a type is unknown"
    )
    return kind


def design_from(fields: Document, most_terms: int) -> Design | ArrayDesign:
    intercept = typed(fields["intercept"], bool)
    if "width" in fields:
        require(0 <= typed(fields["width"], int) <= most_terms, "its width is wrong")
        return ArrayDesign(fields["width"], intercept)
    design = Design(
        typed(fields["formula"], str),
        _expression(fields["target"], whole=False),
        intercept,
        [tuple(map(_expression, term)) for term in list_of(fields["terms"], list)],
        {name: _column_type(kind) for name, kind in typed(fields["columns"], dict).items()},
        optional(fields["weights"], str),
        {
            text: tuple(list_of(state, float))
            for text, state in typed(fields["learned"], dict).items()
        },
        [list_of(levels, str) for levels in typed(fields["levels"], list)],
        typed(fields["merge_case"], bool),
        typed(fields["all_levels"], bool),
        optional(fields["fills"], dict),
        [list_of(shares, float) for shares in typed(fields["shares"], list)],
    )
    sizes = [len(levels) for levels in design.levels]
    require(len(sizes) == len(design.factors) and all(sizes), "its levels do not match its formula")
    distinct = [len(numbers) for numbers in design.level_numbers]
    require(distinct == sizes and len(set(design.terms)) == len(design.terms), "it repeats itself")
    require(all(0 < len(term) == len(set(term)) < 32 for term in design.terms), "a term is wrong")
    numeric = {name for name in design.inputs if design.types[name].kind != "label"}
    filled = {name for name, fill in (design.fills or {}).items() if typed(fill, float) == fill}
    imputing = (sizes, numeric) if design.fills is not None else ([], set())
    require(([*map(len, design.shares)], filled) == imputing, "its imputation is incomplete")
    cells = sum(design.most_columns(term, sizes) for term in design.terms)
    require(cells <= 1024 * most_terms, "its formula has too many terms")
    for variable in (design.target, *design.variables):
        labelled = any(design.types[name].kind == "label" for name in variable.columns)
        bare = variable.parts[0] if functions.is_factor_call(variable) else variable
        require(not labelled or bare.kind == "name", "it does arithmetic on labels")
        for node in filter(functions.learns, variable.walk()):
            state = design.learned[node.text]
            ordered = node.value not in bases.SPLINES or (
                sorted(state) == [*state] and state[0] < state[-1]
            )
            fits = len(state) == bases.state_size(node.value, functions.width(node))
            require(fits and ordered, f"the state of {node.text} is wrong")
    require(
        not design.weights or design.types[design.weights].kind != "label", "weights are labels"
    )
    loose = typed(fields.get("loose_baselines", True), bool) and _rules_differ(design)
    return replace(design, loose_baselines=loose)
