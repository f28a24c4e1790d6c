"""Keeps a formula that was chosen on a sample small enough to fit on all the rows."""

from collections.abc import Mapping

from lineal.design.design import Design
from lineal.formula import functions
from lineal.formula.terms import Term
from lineal.searching.columns import most_levels


def term_text(term: Term) -> str:
    return ":".join(variable.text for variable in term)


def oversized_terms(design: Design, levels: Mapping[str, int]) -> list[Term]:
    """Returns the terms that must go, given the `levels` of some columns in the whole table."""
    most, sizes = 2 * most_levels(), []
    for factor, known in zip(design.factors, design.levels, strict=True):
        column = functions.bare(factor)
        count = levels.get(column.value, 0) if column.kind == "name" else 0
        # The count stopped at the limit, so the true one may be anything above it.
        sizes.append(most + 1 if count > most_levels() else max(count + 1, len(known)))
    columns = {term: design.most_columns(term, sizes) for term in design.terms}
    found = []
    while sum(columns.values()) > most:
        found.append(largest := max(columns, key=columns.__getitem__))
        del columns[largest]
    return found


def formula_without(design: Design, terms: list[Term]) -> str:
    kept = (term_text(term) for term in design.terms if term not in terms)
    return f"{design.target.text} ~ {' + '.join(kept) or '1'}"
