"""Regression under Huber or Laplace noise, on which outliers have less influence."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lineal.design.cached import CachedDataset
from lineal.design.dataset import Dataset
from lineal.errors import LinealError, check_choice, option
from lineal.estimators.coarser_terms import with_absorbed_aliased
from lineal.estimators.estimate import Estimate
from lineal.estimators.estimator import Estimator, Options
from lineal.estimators.least_squares import least_squares
from lineal.estimators.ols import classical_estimate
from lineal.estimators.quantile.estimator import Quantile
from lineal.estimators.robust.huber import fit_huber
from lineal.estimators.robust.noise import Noise, NoiseFit, describe_noise
from lineal.estimators.robust.reweighting import Iterate
from lineal.estimators.solution_notes import factorisation_notes
from lineal.execution.threads import single_threaded_blas
from lineal.linalg.solution import Factorisation, Solution, with_squares
from lineal.notes import Note, Unavailable

_METHODS = {"huber": "Huber regression", "laplace": "least absolute deviations"}


@dataclass(frozen=True)
class Robust(Estimator):
    """Huber regression, or under Laplace noise the regression of the median."""

    noise: Noise

    option = "noise"
    supports = frozenset({"counts"})
    refusal = "a Huber or Laplace fit has standard errors of its own, and runs in one process"

    @classmethod
    def from_options(cls, options: Options) -> Self:
        check_choice("noise", options["noise"], ("gaussian", *_METHODS))
        if "counts" in options and options["noise"] == "huber":
            raise LinealError(
                f"{option('noise')} does not go with {option('counts')}: the scale and the errors "
                "of a Huber fit come from the ranks of single rows. Repeat the rows."
            )
        return cls(options["noise"])

    def fit(self, dataset: Dataset) -> Estimate:
        if self.noise == "laplace":
            return replace(Quantile(0.5).fit(dataset), method=_METHODS["laplace"])
        solution, found = _huber_fit(dataset, least_squares(dataset))
        solution = with_absorbed_aliased(design := dataset.layout.design, solution)
        notes = (*factorisation_notes(solution, design), *_notes(found, solution))
        return with_noise(classical_estimate(solution, notes), found)


def _huber_fit(dataset: Dataset, start: Factorisation) -> tuple[Factorisation, NoiseFit]:
    """Returns the solution under Huber noise, found from the least-squares one."""
    with ExitStack() as cleanup, single_threaded_blas(), np.errstate(all="ignore"):
        fit = Iterate(CachedDataset(dataset, cleanup), start)
        converged = not start.residual_norm or fit_huber(fit)
    residuals = fit.residuals if start.residual_norm else np.zeros(start.rows)
    described = describe_noise("huber", residuals, start.rank, fit.floor, converged, fit.unit)
    if not start.residual_norm:
        return start, described
    found = with_squares(start, float(np.linalg.norm(residuals)) ** 2, fit.unit)
    level, coef = fit.coef[0] + fit.centre, fit.coef.copy()
    if dataset.intercept:
        coef[0] = level - start.shift @ coef
    coef[np.isnan(start.coef)] = np.nan
    return replace(found, coef=coef, level=float(level) if dataset.intercept else 0.0), described


def with_noise(estimate: Estimate, found: NoiseFit) -> Estimate:
    """Returns the estimate with the statistics of this noise in place of the Gaussian ones."""
    solution, name, covariance = estimate.solution, found.name.title(), estimate.covariance
    loglik: float | Unavailable = Unavailable("Huber's loss is not a likelihood")
    if found.name == "laplace":
        loglik = math.nan
        if solution.residual_norm and found.objective > 0:
            loglik = solution.log_weights / 2 - solution.rows * (math.log(2 * found.objective) + 1)
    return replace(
        estimate,
        method=_METHODS[found.name],
        sigma=found.scale,
        loglik=loglik,
        covariance=covariance and replace(covariance, root=found.unit_error or math.nan),
        intervals=Unavailable(f"the shape of {name} noise is not estimated"),
        projection=Unavailable(f"a {name} fit is not least squares"),
        predicts_mean=False,
        converged=estimate.converged and found.converged,
        settings={**estimate.settings, "noise": found.name, "objective": found.objective},
    )


def _notes(found: NoiseFit, solution: Solution) -> Iterator[Note]:
    if not found.converged:
        text = "The Huber fit did not converge. Look for tied or extreme targets."
        yield Note.warning("unconverged", text)
    elif not found.scale and solution.residual_norm:
        yield Note.warning(
            "tied",
            "More than half of the rows are fitted exactly, so sigma is 0 and this Huber fit is "
            "a Laplace one. Look for tied targets or rare levels.",
        )
    if found.unit_error is None:
        yield Note.remark(
            "no-errors",
            "Standard errors and intervals are withheld: a Huber fit needs more residuals that are "
            "neither zero nor tied to estimate them.",
        )
    yield Note.remark(
        "method",
        "Under Huber noise, predictions are of the centre of the noise and not its mean, and "
        "prediction intervals are withheld, since its shape is unknown. The likelihood "
        "is undefined.",
    )
