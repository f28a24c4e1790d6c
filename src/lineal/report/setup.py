"""What went into a model beside its terms: weights, a condition, effects and instruments."""

from collections import Counter
from collections.abc import Iterator

from lineal.design.design import Design, title
from lineal.errors import counted, listed, printable
from lineal.fitted.names import effect_names, term_names
from lineal.formula import functions
from lineal.formula.parser import Node


def baselines(design: Design) -> str:
    """Lists the levels that have no coefficient, since the others are measured from them."""
    if design.all_levels or not design.factors:
        return ""
    columns, dropped = design.column_parts(), set[Node]()
    first = dict(zip(design.factors, (levels[0] for levels in design.levels), strict=True))
    for term, span in zip(design.terms, design.spans.values(), strict=True):
        leading = dict(columns[span.start - design.intercept]) if span else {}
        dropped.update(v for v in term if v in first and leading.get(v) != first[v])
    return printable(listed(f"{title(v)}[{level}]" for v, level in first.items() if v in dropped))


def entangled(design: Design) -> list[str]:
    """Lists the terms whose coefficients cannot be read alone: curves, products and their parts."""
    if design.by_position:
        return []
    used = (*design.terms, *([offset] for offset in design.offsets))
    reads = [{name for variable in term for name in functions.reads(variable)} for term in used]
    uses = Counter(name for names in reads for name in names)
    return [
        name
        for name, term, names in zip(design.spans, design.terms, reads, strict=False)
        if len(term) > 1
        or functions.width(term[0]) > 1
        or any(uses[column] > 1 for column in names)
    ]


def _effects(design: Design) -> str:
    names = effect_names(design)
    if design.effects:
        sizes = (counted(len(effect.estimates), "level") for effect in design.effects.each)
        names = [f"{name} ({size})" for name, size in zip(names, sizes, strict=True)]
    return listed(names)


def setup_lines(design: Design) -> Iterator[tuple[str, str]]:
    """Yields a label and a text for each that the model has."""
    instruments = listed(term_names(design.instruments))
    endogenous = listed(term_names(design.endogenous))
    found = {
        "Rows where": design.where and design.where.text,
        "Weights": design.weights,
        "Counts": design.counts,
        "Absorbed": _effects(design),
        "Instruments": instruments and f"{instruments}, for {endogenous}",
        "Baselines": baselines(design),
    }
    return ((label, printable(text)) for label, text in found.items() if text)
