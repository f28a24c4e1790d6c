"""Notes on what a factorisation leaves undefined or uncertain."""

from collections.abc import Container, Iterator

import numpy as np

from lineal.design.design import Design
from lineal.errors import counted, listed
from lineal.estimators.coarser_terms import Fineness
from lineal.linalg.solution import PROMISED_ERROR, Alias, Factorisation, correct_digits
from lineal.notes import Note

_MOST_EXPLAINED = 6


def factorisation_notes(
    solution: Factorisation, design: Design, absorbed: Container[int] = ()
) -> Iterator[Note]:
    """Yields notes on aliases, lost digits and saturation. `absorbed` terms have their own."""
    if aliases := [alias for alias in solution.aliases if alias.term not in absorbed]:
        names = [design.names[alias.term] for alias in aliases]
        if not solution.df_resid:
            rows = counted(solution.rows, "row")
            reasons = f"{rows} cannot determine more terms, so that leaves out {listed(names, 20)}"
        else:
            reasons = "; ".join(_why(each, design, solution) for each in aliases[:_MOST_EXPLAINED])
            if others := names[_MOST_EXPLAINED:]:
                reasons += f"; likewise {listed(others, 20)}"
        text = f"Aliased {counted(len(aliases), 'term')}, with NaN for a coefficient: {reasons}."
        yield Note.warning("aliased", text)
    if solution.error > PROMISED_ERROR:
        digits = correct_digits(solution.error)
        yield Note.warning(
            "digits",
            "The data is too ill-conditioned even for extended precision: trust about "
            f"{counted(digits, 'digit')} of the coefficients and standard errors. Centre the "
            "columns, use poly() for powers, or drop a column that is nearly a copy.",
        )
    if not solution.df_resid:
        yield Note.remark(
            "saturated",
            "There are no residual degrees of freedom: the fit passes through every row, so sigma, "
            "standard errors, tests, intervals and the likelihood are undefined. Use more rows or "
            "fewer terms.",
        )


def _why(alias: Alias, design: Design, solution: Factorisation) -> str:
    name = design.names[alias.term]
    others = [i for i in np.flatnonzero(alias.relation).tolist() if i != alias.term]
    if design.intercept:  # the relation holds between shifted columns
        others = [i for i in others if i]
        offset = abs(alias.relation[0] - alias.relation @ solution.shift)
        has_offset = offset > alias.slack + 1e-12 * np.abs(alias.relation * solution.shift).sum()
        if not others:
            return f"{name} is {'constant' if has_offset else '0 in every row'}"
        others = [0] * bool(has_offset) + others
    if design.factors and (absorbed := _absorbed(alias.term, others, design)):
        return f"{name} {absorbed}"
    if others:
        return f"{name} {_combination([design.names[i] for i in others], design)}"
    return f"{name} is 0 in every row"


def _combination(names: list[str], design: Design) -> str:
    """Beside absorbed effects, a relation is known only between the columns that they leave."""
    proviso = " once the effects are absorbed" if design.absorbed else ""
    return f"is a combination of {listed(names)}{proviso}"


def _absorbed(column: int, others: list[int], design: Design) -> str | None:
    """Names whole terms, where a finer category takes part in the relation."""
    fineness, titles = Fineness(design), list(design.spans)
    own, terms = fineness.owners[column], fineness.terms_of(np.array(others, np.intp))
    if own in terms or all(fineness.cells[term] <= fineness.cells[own] for term in terms):
        return None
    if not all(fineness.categorical[term] for term in terms):
        return _combination([titles[term] for term in terms], design)
    outer = [titles[t] for t in terms if not any(fineness.contains(other, t) for other in terms)]
    outer += map(":".join, design.absorbed)
    if outer[1:]:
        return f"is a sum of effects of {listed(outer)}, which absorb it"
    return f"never varies within {outer[0]}, which absorbs it"
