"""Ordinary least squares, with the statistics of the Gaussian noise model."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.estimators.coarser_terms import with_absorbed_aliased
from lineal.estimators.estimate import Estimate, TypicalError
from lineal.estimators.estimator import Estimator, Options, Shortcut
from lineal.estimators.least_squares import least_squares
from lineal.estimators.retransformation import Inverse
from lineal.estimators.solution_notes import factorisation_notes
from lineal.execution.threads import blas_for
from lineal.inference.covariance import Covariance
from lineal.inference.distributions import maximum_log_likelihood
from lineal.inference.intervals import NormalNoise
from lineal.linalg.solution import Factorisation, Solution
from lineal.notes import Note

if TYPE_CHECKING:
    from lineal.estimators.folds import Folding


class OLS(Estimator):
    """Least squares in closed form."""

    option = ""  # it runs where no other is chosen, and goes with every option
    on_device = True

    @classmethod
    def from_options(cls, options: Options) -> Self:
        return cls()

    def fit(self, dataset: Dataset) -> Estimate:
        solution = least_squares(dataset)
        with blas_for(0, len(solution.coef)):
            return ols_estimate(solution, dataset.layout.design)

    def shortcut(
        self, dataset: Dataset, folding: "Folding | None", inverse: Inverse | None
    ) -> Shortcut:
        from lineal.estimators import k_fold, leave_one_out

        if folding is None:
            return Shortcut(leave_one_out.least_squares_predictions(dataset, inverse))
        fits = k_fold.least_squares_fits(dataset, folding)
        return k_fold.predictions(dataset, folding, fits, inverse)


def ols_estimate(solution: Factorisation, design: Design) -> Estimate:
    """Returns the estimate that a least-squares solution stands for."""
    solution = with_absorbed_aliased(design, solution)
    notes = (*factorisation_notes(solution, design), *exact_fit_notes(solution))
    return classical_estimate(solution, notes)


def classical_estimate(solution: Factorisation, notes: tuple[Note, ...] = ()) -> Estimate:
    """Returns the estimate with the errors and intervals of Gaussian noise."""
    sigma = gaussian_sigma(solution)
    return Estimate(
        "least squares",
        solution,
        sigma,
        maximum_log_likelihood(solution),
        residual_error(solution),
        Covariance("classical", solution, sigma, solution.df_resid),
        solution,
        NormalNoise(sigma),
        True,
        notes=notes,
    )


def gaussian_sigma(solution: Solution) -> float:
    df = solution.df_resid
    return solution.residual_norm / math.sqrt(df) if df > 0 else math.nan


def residual_error(solution: Solution) -> TypicalError:
    return TypicalError(solution.residual_norm / math.sqrt(max(solution.df_resid, 1)))


def exact_fit_notes(solution: Solution) -> Iterator[Note]:
    """Yields a remark if the fit has degrees of freedom and no residuals."""
    if solution.df_resid > 0 and not solution.residual_norm:
        what, undefined = "fit is exact", "t, p, F"
        if not solution.explained_norm:
            what, undefined = "target is constant", "R², t, p, F"
        yield Note.remark(
            "exact",
            f"The {what} to within rounding: sigma and the standard errors are 0, and {undefined} "
            "and the likelihood are undefined.",
        )
