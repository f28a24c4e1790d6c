"""Makes a term that a finer category absorbs the aliased one, wherever it stands in the formula.

The solvers leave out the last term of a relation. If that is one level of a category, the coarser
term keeps an estimate which only compares that level with the baseline.
"""

import math
from dataclasses import replace

import numpy as np

from lineal.design.design import Design
from lineal.inference.covariance import whitened
from lineal.inference.estimable import Tableau
from lineal.linalg.arrays import EPSILON, Floats, Ints, Mask
from lineal.linalg.solution import Alias, Factorisation


class Fineness:
    """How finely each whole term divides the rows."""

    def __init__(self, design: Design) -> None:
        levels = dict(zip(design.factors, map(len, design.levels), strict=True))
        self.variables = [frozenset(term) for term in design.terms]
        self.cells = [math.prod(levels.get(v, 1) for v in term) for term in design.terms]
        self.categorical = [all(v in levels for v in term) for term in design.terms]
        self.owners = np.full(len(design.names), -1)  # each column's term; none for the intercept
        for index, span in enumerate(design.spans.values()):
            self.owners[span.start : span.stop] = index

    def terms_of(self, columns: Ints) -> list[int]:
        return [term for term in np.unique(self.owners[columns]).tolist() if term >= 0]

    def contains(self, outer: int, inner: int) -> bool:
        return self.variables[inner] < self.variables[outer]

    def absorbed(self, aliased: int, others: Ints) -> int | None:
        """Returns which of the other columns of a relation should be left out instead, if any."""
        own, terms = self.owners[aliased], self.terms_of(others)
        coarser = [
            term
            for term in terms
            if self.cells[term] < self.cells[own]
            and (self.categorical[own] or not self.categorical[term])
            and not any(self.contains(outer, term) for outer in (own, *terms))
        ]
        if not coarser:
            return None
        last = max(coarser, key=lambda term: (-self.cells[term], term))
        return int(others[self.owners[others] == last][-1])


def with_absorbed_aliased(design: Design, solution: Factorisation) -> Factorisation:
    """The same fit, with each relation leaving out its coarsest term."""
    if not solution.aliases or not design.factors:
        return solution
    fineness, tableau = Fineness(design), Tableau(solution)
    before, changed = tableau.left_out.copy(), True
    while changed:
        changed = False
        cells = [fineness.cells[term] for term in fineness.owners[tableau.left_out]]
        for row in sorted(range(len(cells)), key=lambda row: -cells[row]):
            others = np.flatnonzero(tableau.parts(row))
            if (column := fineness.absorbed(tableau.left_out[row], others)) is not None:
                tableau.leave_out(row, column)
                changed = True
    if (tableau.left_out == before).all():
        return solution
    return _re_expressed(solution, tableau, design.intercept)


def in_new_axes(columns: Floats, before: Factorisation, after: Factorisation) -> Floats:
    """Returns whitened columns in the axes of the same fit with other terms left out."""
    kept = ~np.isnan(before.coef)
    if np.array_equal(kept, ~np.isnan(after.coef)):
        return columns
    return after.whitener @ before.factor().T @ columns[kept]


def _re_expressed(solution: Factorisation, tableau: Tableau, intercept: bool) -> Factorisation:
    """Returns the same fit with the tableau's terms left out.

    Adding a multiple of a relation to the coefficients changes no fitted value.
    """
    moved = ~np.isnan(solution.coef[tableau.left_out])
    dropped, relations = tableau.left_out[moved], tableau.rows[moved]
    old, shift = np.nan_to_num(solution.coef), solution.shift
    change, cancelled = old[dropped] @ relations, np.abs(old[dropped]) @ np.abs(relations)
    coef, level = old - change, solution.level
    if intercept:  # by whichever way cancels less
        level -= change[0]
        cancelled[0], coef[0] = min(
            (cancelled[0] + np.abs(shift) @ cancelled, coef[0] + shift @ change),
            (cancelled[0] + np.abs(shift) @ np.abs(coef), level - shift @ coef),
        )
    coef[tableau.left_out] = np.nan
    whitener = solution.whitener - solution.whitener[:, dropped] @ relations
    whitener = _triangular(whitener, ~np.isnan(solution.coef), ~np.isnan(coef))
    aliases = map(Alias, tableau.left_out.tolist(), tableau.rows + 0.0, tableau.slack.tolist())
    result = replace(
        solution,
        coef=coef,
        level=float(level),
        whitener=whitener,
        aliases=tuple(sorted(aliases, key=lambda alias: alias.term)),
    )
    unit_se = np.where(np.isnan(coef), np.nan, np.hypot.reduce(whitened(result, intercept), axis=1))
    error = solution.error
    if solution.residual_norm and solution.df_resid > 0:
        sigma = solution.residual_norm / math.sqrt(solution.df_resid)
        lost = cancelled / np.maximum(np.abs(coef), sigma * unit_se)
        error = max(error, EPSILON * float(np.nanmax(lost)))
    return replace(result, unit_se=unit_se, error=error)


def _triangular(whitener: Floats, rows: Mask, columns: Mask) -> Floats:
    """Makes a whitener lower triangular again.

    It keeps the products between these columns, and is 0 elsewhere.
    """
    backwards = whitener[np.ix_(rows, columns)][::-1, ::-1]
    lower = np.asarray(np.linalg.qr(backwards, mode="r"))[::-1, ::-1]
    result = np.zeros_like(whitener)
    result[np.ix_(columns, columns)] = lower * np.copysign(1.0, lower.diagonal())[:, None] + 0.0
    return result
