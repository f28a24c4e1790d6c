"""A penalised fit: from rows, with held-out errors for its intervals, or from their sums."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError
from lineal.estimators.estimate import PenaltyPath
from lineal.estimators.folds import Folding, folds_of
from lineal.estimators.penalised.alpha_search import AlphaSearch
from lineal.estimators.penalised.folded import Folded, fold_rows
from lineal.estimators.penalised.quadratic import FromSummary, Quadratic
from lineal.estimators.penalised.settings import ElasticNet
from lineal.linalg.arrays import Floats, power_of_two_above
from lineal.linalg.block import Block, Columns, LinearMap
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.gram import gram_matrix
from lineal.linalg.merging import rebased
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.solution import Solution, solution_at_shift

_GAP = 1e-13  # of the target's variance
_MOST_WARM_STARTS = 12
_MOST_SIZE = 1e140  # a penalty works in the data's units, whose squares must be in range
_SAMPLED_ERRORS = 50_000
_KEPT_ERRORS = 2000


@dataclass(frozen=True, slots=True)
class PenaltyFit:
    """What a penalised fit found besides its coefficients."""

    alpha: float
    l1_ratio: float
    standardize: bool
    gap: float  # the duality gap, over the target's variance
    held_out: Floats  # sizes of held-out errors times √weight, at evenly spaced ranks
    path: PenaltyPath | None = None
    forward: bool = False  # whether its folds went forward in time

    @classmethod
    def at_given_alpha(cls, penalty: ElasticNet, gap: float) -> Self:
        """Returns that of a fit which held no rows out."""
        given = float(penalty.alpha or 0), float(penalty.l1_ratio), bool(penalty.standardize)
        return cls(*given, gap, np.empty(0))


def solve_at(
    training: Quadratic, alpha: float, l1_ratio: float, positive: bool = False
) -> tuple[Floats, float]:
    """Returns the coefficients at one alpha, and their duality gap over the variance."""
    top = training.largest_alpha(l1_ratio) if l1_ratio else 0.0
    # Warm starts from larger alphas lead there more quickly.
    starts: list[float] = []
    while (top := top / 4) > 2 * alpha and len(starts) < _MOST_WARM_STARTS:
        starts.append(top)
    path, gaps = training.path(np.array([*starts, alpha]), l1_ratio, _GAP, positive)
    return training.coefficients(path[-1:])[0], float(gaps[-1])


def penalised_fit(
    dataset: Dataset, penalty: ElasticNet, folding: Folding, most_terms: int
) -> tuple[Solution, PenaltyFit]:
    """Fits the rows at the penalty's alpha, or at the one that the folds choose."""
    folded = fold_rows(dataset, folding, penalty.standardize, most_terms)
    whole, l1_ratio, path = folded.whole(), float(penalty.l1_ratio), None
    if penalty.alpha is None:
        search = AlphaSearch(folded, whole, l1_ratio)
        alpha, fits, path = search.alpha, search.fits(), search.path()
    else:
        alpha = float(penalty.alpha)
        training_losses = folded.training_losses() if folded.folds[1:] else ()
        fits = [solve_at(training, alpha, l1_ratio)[0] for training in training_losses]
    coef, gap = solve_at(whole, alpha, l1_ratio)
    squares, held_out = held_out_errors(
        dataset, folded, folding, np.array([*fits, coef]), whole.shift[:-1]
    )
    found = PenaltyFit(
        alpha, l1_ratio, bool(penalty.standardize), gap, held_out, path, folding.forward
    )
    return solution_of(whole, folded, coef, squares), found


def fit_to_sums(
    moments: Moments, origin: Origin, columns: Columns, penalty: ElasticNet
) -> tuple[Solution, PenaltyFit]:
    """Fits an extended-precision summary at a given alpha."""
    assert origin.scale is not None
    assert penalty.alpha is not None
    if np.abs(np.log(origin.scale)).max() > math.log(_MOST_SIZE):
        raise LinealError(
            "The values are too large or too small to be squared for a penalty. Rescale them."
        )
    unscaled = Origin(origin.shift, scale=np.ones(len(origin.scale)))
    moments = rebased(moments, origin, unscaled)
    whole = FromSummary(moments, unscaled, columns, penalty.standardize)
    coef, gap = solve_at(whole, float(penalty.alpha), float(penalty.l1_ratio))
    combination = np.append(coef, -1.0)
    combination[0] -= whole.shift[-1]
    squares = _sum_of_squares(gram_matrix(moments, columns), combination)
    return solution_of(whole, moments, coef, squares), PenaltyFit.at_given_alpha(penalty, gap)


def _sum_of_squares(gram: Double, combination: Floats) -> float:
    """Returns cᵀ·gram·c in double-double, since a close fit cancels most digits."""
    scale = power_of_two_above(np.sqrt(gram.high.diagonal().clip(0)))
    products = row_products(gram.map(lambda part: part / scale), Double(combination[None] * scale))
    return max(float(combination @ products.high[:, 0]), 0.0)


def solution_of(
    whole: Quadratic, totals: Folded | Moments, coef: Floats, squares: float
) -> Solution:
    """Returns the solution with these coefficients and this residual sum of squares."""
    return solution_at_shift(
        coef,
        whole.shift[:-1],
        whole.intercept,
        rows=totals.rows,
        weight=whole.weight,
        log_weights=totals.log_weights,
        variance=whole.variance,
        squares=squares,
        means=whole.mean[:-1],
    )


def held_out_errors(
    dataset: Dataset, folded: Folded, folding: Folding, fits: Floats, shift: Floats
) -> tuple[float, Floats]:
    """Returns the last fit's residual sum of squares, and quantiles of the held-out errors."""
    columns, stride = dataset.columns, folded.rows // _SAMPLED_ERRORS + 1
    final, by_fold = LinearMap(columns, fits[-1], shift), LinearMap(columns, fits.T, shift)
    position = np.zeros(folding.count, np.intp)
    position[folded.scored] = range(len(folded.scored))

    def run(block: Block) -> tuple[float, Floats]:
        root_weights = np.ones(len(block)) if block.weights is None else np.sqrt(block.weights)
        residuals = (block.target - final.in_tiles(block)) * root_weights
        assert block.index is not None
        # By the row's number, so that chunking picks no other rows.
        chosen = np.flatnonzero(block.index * 0.6180339887498949 % 1 < 1 / stride)
        if folding.forward:  # the first fold has no fit before it
            chosen = chosen[folding.of(block.index[chosen]) > 0]
        sample = block.take(chosen)
        fitted = by_fold.in_tiles(sample)[range(len(sample)), position[folds_of(sample, folding)]]
        return float(residuals @ residuals), np.abs(sample.target - fitted) * root_weights[chosen]

    sums, parts = zip(*dataset.scan(run), strict=True)
    errors = np.sort(np.concatenate(parts)) if len(fits) > 1 else np.empty(0)
    if len(errors) > _KEPT_ERRORS:
        errors = np.quantile(errors, np.arange(1, _KEPT_ERRORS + 1) / (_KEPT_ERRORS + 1))
    return sum(sums), errors
