"""Regression of any quantile of the target. Under Laplace noise it is the median."""

import math
import numbers
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lineal.design.cached import CachedDataset
from lineal.design.dataset import Dataset
from lineal.errors import LinealError, option, quoted
from lineal.estimators.coarser_terms import in_new_axes, with_absorbed_aliased
from lineal.estimators.estimate import Estimate, Setting
from lineal.estimators.estimator import Estimator, Options
from lineal.estimators.least_squares import least_squares
from lineal.estimators.ols import classical_estimate
from lineal.estimators.quantile.powell import powell_root, quantiles
from lineal.estimators.quantile.rows import AllRows
from lineal.estimators.quantile.simplex import TooFewRows
from lineal.estimators.quantile.solver import Vertex, solve
from lineal.estimators.robust.noise import QUARTILE
from lineal.estimators.solution_notes import factorisation_notes
from lineal.execution.threads import single_threaded_blas
from lineal.inference.covariance import Covariance
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation, with_squares
from lineal.notes import Note, Unavailable


@dataclass(frozen=True)
class Quantile(Estimator):
    """Quantile regression, with Powell's kernel errors."""

    quantile: float

    option = "quantile"
    supports = frozenset({"noise", "counts"})
    refusal = (
        "a quantile fit has standard errors of its own, which allow for uneven spread but not "
        "for correlated rows, and runs in one process"
    )

    @classmethod
    def from_options(cls, options: Options) -> Self:
        quantile = options["quantile"]
        if not (isinstance(quantile, numbers.Real) and 0 < float(quantile) < 1):
            raise LinealError(
                f"quantile is {quoted(quantile)}; give one number strictly between 0 and 1, such "
                "as 0.9 for the 90th percentile."
            )
        if "noise" in options and (options["noise"], float(quantile)) != ("laplace", 0.5):
            raise LinealError(
                f"{option('quantile')} does not go with {option('noise', options['noise'])}: "
                "each chooses the loss. Drop one of them."
            )
        if "solver" in options:
            raise LinealError(
                f"{option('quantile')} does not go with {option('solver')}: a quantile is solved "
                f"exactly. Drop one of them. SGD fits a median with {option('noise', 'laplace')}."
            )
        return cls(float(quantile))

    def fit(self, dataset: Dataset) -> Estimate:
        start, quantile = least_squares(dataset), self.quantile
        with ExitStack() as cleanup, single_threaded_blas(), np.errstate(all="ignore"):
            rows = AllRows(CachedDataset(dataset, cleanup), start)
            vertex = exact_fit(rows, start, quantile)
            solution = _solution(start, vertex, rows.counts)
            loss = _mean_loss(vertex.residuals, rows, quantile)
            settings: dict[str, Setting] = {"noise": "laplace", "quantile": quantile}
            settings |= {"objective": loss, "null_objective": _null_loss(rows, quantile)}
            sigma = _sigma(vertex.residuals, rows.data.counts, start.rank, quantile)
            root = powell_root(rows, solution, vertex.residuals, quantile)
        solution = with_absorbed_aliased(design := dataset.layout.design, solution)
        errors = math.nan if isinstance(root, Unavailable) else root
        if not isinstance(errors, float):
            errors = in_new_axes(errors, start, solution)
        loglik = math.nan
        if loss:  # that of the asymmetric Laplace distribution
            each = math.log(quantile * (1 - quantile)) - math.log(loss) - 1
            loglik = solution.log_weights / 2 + solution.rows * each
        notes = (*factorisation_notes(solution, design), *_notes(vertex, root, quantile))
        return replace(
            classical_estimate(solution, notes),
            method=f"quantile regression at {quantile:.15g}",
            sigma=sigma,
            loglik=loglik,
            covariance=Covariance("kernel", solution, errors, solution.df_resid),
            intervals=Unavailable("a quantile fit does not estimate the shape of the noise"),
            projection=Unavailable("a quantile fit is not least squares"),
            predicts_mean=False,
            converged=vertex.optimal,
            settings=settings,
        )


def exact_fit(rows: AllRows, start: Factorisation, quantile: float) -> Vertex:
    """Returns the optimal vertex. `start` is the least-squares solution."""
    if not start.residual_norm:
        return Vertex(start.coef, start.level, np.zeros(len(rows.roots)))
    try:
        return solve(rows, start, quantile)
    except TooFewRows:
        raise LinealError(
            "The terms are too nearly dependent, or the weights too uneven, to fit a quantile in "
            "float64. Drop a term that the others nearly repeat, or use poly() for powers."
        ) from None


def _solution(start: Factorisation, vertex: Vertex, counts: Floats) -> Factorisation:
    solution = replace(start, coef=vertex.coef, level=vertex.level)
    if not (unit := start.residual_norm):
        return solution
    scaled = vertex.residuals / unit
    return with_squares(solution, float((scaled * counts) @ scaled), unit)


def _mean_loss(residuals: Floats, rows: AllRows, quantile: float) -> float:
    slopes = quantile - (residuals < 0)
    slopes *= rows.counts
    return float(slopes @ residuals) / rows.total


def _null_loss(rows: AllRows, quantile: float) -> float:
    """The loss of the intercept alone, or without one, of predicting 0."""
    target, level = rows.data.target, 0.0
    if rows.data.intercept:
        weights = rows.roots * rows.counts
        if weights.min() == weights.max():
            place = math.ceil(quantile * len(target)) - 1
            level = np.partition(target, place)[place]
        else:
            ends = weights[order := target.argsort()].cumsum()
            level = target[order[ends.searchsorted(quantile * ends[-1])]]
    return _mean_loss((target - level) * rows.roots, rows, quantile)


def _sigma(residuals: Floats, counts: Floats | None, rank: int, quantile: float) -> float:
    """Estimates sigma from the median distance of the residuals from their centre.

    For a median, that centre is 0.
    """
    total, skipped = len(residuals) if counts is None else counts.sum(), 0
    if quantile != 0.5:
        residuals = residuals - quantiles(residuals, counts, [0.5])[0]
    else:
        skipped = rank  # the rows that the fit passes through say nothing of the noise
    if total <= rank:
        return math.nan
    share = (skipped + total - 1) / 2 / (total - 1 or 1)
    return quantiles(np.abs(residuals), counts, [share])[0] / QUARTILE


def _notes(vertex: Vertex, root: Floats | Unavailable, quantile: float) -> Iterator[Note]:
    if not vertex.optimal:
        text = "The quantile fit did not converge. Look for extreme values or weights."
        yield Note.warning("unconverged", text)
    if not vertex.unique:
        yield Note.remark(
            "not-unique",
            "The solution is not unique: other coefficients have the same loss, as any value "
            "between the middle two is a median. This is one of them.",
        )
    if isinstance(root, Unavailable):
        yield Note.remark(
            "no-errors", f"Standard errors and intervals are withheld: {root.reason}."
        )
    what = "median" if quantile == 0.5 else f"{quantile:.15g} quantile"
    yield Note.remark(
        "method",
        f"Predictions are of the target's {what} and not its mean. The confidence interval is of "
        f"that {what}. For a prediction interval, fit a low and a high quantile.",
    )
