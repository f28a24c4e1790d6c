"""Sentences on what a solution leaves undefined or uncertain."""

import math
from collections.abc import Iterator

import numpy as np

from lineal.design.array_rows import ArrayDesign
from lineal.design.design import Design
from lineal.errors import counted, listed
from lineal.model.absorption import Fineness
from lineal.model.scales import inverse_of
from lineal.solvers.least_squares import PROMISED_ERROR
from lineal.solvers.retransformation import Sway
from lineal.solvers.solution import Alias, Solution

_MOST_EXPLAINED = 6


def warnings_for(design: Design | ArrayDesign, solution: Solution) -> Iterator[str]:
    """Those that a script must not miss."""
    if aliases := solution.aliases:
        names = design.names
        if solution.rows == solution.rank:
            reasons = (
                f"{counted(solution.rows, 'row')} cannot determine more terms, so that leaves out "
            )
            reasons += listed((names[alias.term] for alias in aliases), 20)
        else:
            reasons = "; ".join(
                _why(alias, design, solution) for alias in aliases[:_MOST_EXPLAINED]
            )
            if others := [names[alias.term] for alias in aliases[_MOST_EXPLAINED:]]:
                reasons += f"; likewise {listed(others, 20)}"
        yield f"Aliased {counted(len(aliases), 'term')}, with NaN for a coefficient: {reasons}."
    if solution.training and (unsettled := solution.training.unsettled):
        yield (
            f"SGD did not converge in {counted(len(solution.training.history), 'epoch')}: "
            f"{listed((design.names[term] for term in unsettled), 5)} had not settled. Allow more "
            "epochs, leave the settings at their defaults, or use the closed form."
        )
    if (penalty := solution.penalty) and not solution.training and not solution.settled:
        yield (
            f"The penalised fit did not converge: its duality gap is {penalty.gap:.1g} of the "
            "target's variance. Use a larger alpha, or drop columns that are nearly copies."
        )
    if solution.error > PROMISED_ERROR:
        digits = max(0, math.floor(-math.log10(solution.error)))
        yield (
            "The data is too ill-conditioned even for extended precision: trust about "
            f"{counted(digits, 'digit')} of the coefficients and standard errors. Centre the "
            "columns, use poly() for powers, or drop a column that is nearly a copy."
        )


def swaying_rows(sways: list[Sway]) -> Iterator[str]:
    """Names the rows that alone move the factor from the median to the mean."""
    if sways:
        sways = sorted(sways, key=lambda sway: -abs(sway.ratio - 1))
        changes = listed((f"{sway.ratio - 1:+.0%} without {sway.place}" for sway in sways), 3)
        yield (
            "Predictions are scaled to give the training rows their true total, and that factor "
            f"would change by {changes}. Check for a wrong value there."
        )


def _why(alias: Alias, design: Design | ArrayDesign, solution: Solution) -> str:
    name = design.names[alias.term]
    others = [i for i in np.flatnonzero(alias.relation).tolist() if i != alias.term]
    if design.intercept:  # the relation holds between shifted columns
        others = [i for i in others if i]
        offset = abs(alias.relation[0] - alias.relation @ solution.shift)
        has_offset = offset > alias.slack + 1e-12 * np.abs(alias.relation * solution.shift).sum()
        if not others:
            return f"{name} is {'constant' if has_offset else '0 in every row'}"
        others = [0] * bool(has_offset) + others
    if isinstance(design, Design) and (absorbed := _absorbed(alias.term, others, design)):
        return f"{name} {absorbed}"
    if others:
        return f"{name} is a combination of {listed(design.names[i] for i in others)}"
    return f"{name} is 0 in every row"


def _absorbed(column: int, others: list[int], design: Design) -> str | None:
    """Names whole terms, where a finer category takes part in the relation."""
    fineness, titles = Fineness(design), list(design.spans)
    own, terms = fineness.owners[column], fineness.terms_of(np.array(others, np.intp))
    if own in terms or all(fineness.cells[term] <= fineness.cells[own] for term in terms):
        return None
    if not all(fineness.categorical[term] for term in terms):
        return f"is a combination of {listed(titles[term] for term in terms)}"
    outer = [titles[t] for t in terms if not any(fineness.contains(other, t) for other in terms)]
    if outer[1:]:
        return f"is a sum of effects of {listed(outer)}, which absorb it"
    return f"never varies within {outer[0]}, which absorbs it"


def remarks_for(design: Design | ArrayDesign, solution: Solution) -> Iterator[str]:
    rank = solution.rank
    if penalty := solution.penalty:
        source = "come from held-out errors" if penalty.held_out.size else "are NaN too"
        yield (
            "A penalty biases the coefficients on purpose, so standard errors, p-values, sigma, "
            f"the likelihood and limits for the mean are NaN. Prediction intervals {source}."
        )
        if penalty.path and penalty.alpha == penalty.path.alphas[-1] and penalty.path.errors.any():
            wide = solution.rows <= rank
            advice = "a smaller alpha may predict better" if wide else "none may be needed"
            yield f"Cross-validation chose the weakest penalty it tried: {advice}."
    if solution.training:
        yield (
            "SGD builds no matrix of terms by terms, so it detects no aliasing, and standard "
            "errors, p-values, F and interval limits are NaN. The closed form gives them."
        )
    if not solution.penalty:
        yield from _degenerate(solution)
    if rank == design.intercept:
        yield "With no term beside the intercept, F is undefined."
    if not design.intercept:
        yield "Without an intercept, R² is uncentred, and not comparable with the usual one."
    target = design.target
    if not inverse_of(target):
        if target.kind != "name":
            yield f"Predictions stay on the formula's scale, {target.text}."
    elif target.parts[0].kind != "name":
        yield f"Predictions are of {target.parts[0].text}: only the {target.value} is undone."


def _degenerate(solution: Solution) -> Iterator[str]:
    rank = solution.rank
    if solution.rows <= rank and solution.training:
        yield "There are no more rows than terms, so many fits are as good, and sigma is undefined."
    elif solution.rows == rank:
        yield (
            "There are no residual degrees of freedom: the fit passes through every row, so sigma, "
            "standard errors, tests, limits and the likelihood are undefined. Use more rows or "
            "fewer terms."
        )
    elif not solution.residual_norm and not solution.noise:
        flat = not solution.explained_norm
        yield (
            f"The {'target is constant' if flat else 'fit is exact'} to within rounding: sigma and "
            f"the standard errors are 0, and {'R², ' * flat}t, p, F and the likelihood are "
            "undefined."
        )
