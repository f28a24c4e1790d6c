"""Least squares on the columns as the absorbed effects leave them, by Frisch, Waugh and Lovell."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.errors import LinealError, option
from lineal.estimators.coarser_terms import with_absorbed_aliased
from lineal.estimators.estimate import Estimate
from lineal.estimators.estimator import Estimator, Options
from lineal.estimators.least_squares import extended_least_squares, least_squares, total_moments
from lineal.estimators.ols import classical_estimate, exact_fit_notes
from lineal.estimators.solution_notes import factorisation_notes
from lineal.execution.threads import blas_for
from lineal.linalg.normal_equations import solve_plain
from lineal.linalg.origin import Origin
from lineal.linalg.solution import PROMISED_ERROR, Alias, Factorisation
from lineal.notes import Unavailable

if TYPE_CHECKING:
    from lineal.estimators.absorb.within import Within

_NO_TERMS = Unavailable("the model has no terms beside its absorbed effects")


class Absorbed(Estimator):
    option = "absorbed"
    supports = frozenset({"se", "cluster", "client", "counts"})
    refusal = "effects are absorbed only by least squares in closed form, with no penalty"

    @classmethod
    def from_options(cls, options: Options) -> Self:
        if (kind := options.get("se")) in ("hc2", "hc3"):
            raise LinealError(
                f"{option('se', kind)} needs each row's leverage on the absorbed effects, which is "
                f"not computed. Use {option('se', 'hc1')} or {option('cluster')}, or fit the "
                "effects as terms, with factor()."
            )
        return cls()

    def fit(self, dataset: Dataset) -> Estimate:
        return self.regression(dataset)[1]

    def regression(self, dataset: Dataset) -> tuple[Dataset, Estimate]:
        from lineal.estimators.absorb.routes import within_effects  # which loads LLVM

        within = within_effects(dataset)
        design, size = within.layout.design, within.columns.size
        solution = _least_squares(within) if size else _without_terms(within)
        with blas_for(0, size):
            error = max(solution.error, within.error_in(solution))
            solution = replace(solution, absorbed=within.absorbed_degrees(solution), error=error)
            solution = with_absorbed_aliased(design, solution)
            on_terms = factorisation_notes(solution, design, within.aliased)
            estimate = classical_estimate(solution, tuple(on_terms))
            design, estimate = within.finished(estimate, design, range(size))
        notes = *estimate.notes, *exact_fit_notes(estimate.solution)
        covariance = estimate.covariance if size else _NO_TERMS
        estimate = replace(estimate, covariance=covariance, notes=notes)
        return within.with_design(design), estimate


def with_effects_for_new_rows(design: Design, estimate: Estimate, rows: Dataset) -> Design:
    """Gives the effects what lets them say whether a new row has a prediction, and why not.

    `rows` are those that the effects were taken off.
    """
    assert design.effects
    singletons = None
    if any(note.code == "singletons" for note in estimate.notes):
        plain = (names[0] for names in design.absorbed if len(names) == 1)
        singletons = {name: rows.layout.keys[name].values for name in plain}
    sizes = [len(effect.estimates) for effect in design.effects.each]
    # The degrees of freedom are exact only for two factors.
    connected = len(sizes) == 1 or (
        len(sizes) == 2 and estimate.solution.absorbed == sum(sizes) - 1
    )
    effects = replace(design.effects, connected=connected, singletons=singletons)
    return replace(design, effects=effects)


def _least_squares(within: "Within") -> Factorisation:
    """From the sums at hand if they keep the promised digits, and else by one precise pass."""
    if within.moments is None:
        return least_squares(within)
    columns, origin = within.columns, Origin(np.zeros(within.columns.size + 1))
    without = np.array(within.aliased) if within.aliased else None
    with blas_for(0, columns.size):
        solution = solve_plain(within.moments, origin, columns, within.rounding, without)
        if (
            solution
            and solution.rank > len(within.aliased)
            and solution.error <= PROMISED_ERROR / 2
        ):
            aliases = (
                Alias(term, np.eye(1, columns.size, term)[0], 0.0) for term in within.aliased
            )
            return replace(solution, aliases=tuple(aliases))
        return extended_least_squares(within, origin.shift)


def _without_terms(within: "Within") -> Factorisation:
    moments, none = within.moments or total_moments(within, Origin(np.zeros(1))), np.empty(0)
    weight, squares = moments.dense.high.diagonal().tolist()
    sums = moments.rows, weight, moments.log_weights, math.sqrt(squares)
    return Factorisation(none, none, 0.0, *sums, 0.0, (), np.empty((0, 0)), none)
