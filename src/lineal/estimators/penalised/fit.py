"""A penalised fit: from rows, with held-out errors for its intervals, or from their sums."""

import math
from dataclasses import dataclass

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError
from lineal.estimators.estimate import PenaltyPath
from lineal.estimators.folds import Folding, folds_of
from lineal.estimators.penalised.choice import Choice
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
_MOST_RUNGS = 12
_MOST_SIZE = 1e140  # a penalty works in the data's units, whose squares must be in range
_SAMPLED_ERRORS = 50_000
_KEPT_ERRORS = 2000


@dataclass(frozen=True, slots=True)
class PenaltyFit:
    alpha: float
    l1_ratio: float
    standardize: bool
    gap: float  # the duality gap, over the target's variance
    held_out: Floats  # sizes of held-out errors times √weight, at evenly spaced ranks
    path: PenaltyPath | None = None


def solve_at(
    training: Quadratic, alpha: float, l1_ratio: float, positive: bool = False
) -> tuple[Floats, float]:
    """Coefficients and their gap. `positive` needs an L1 term."""
    top = training.largest_alpha(l1_ratio) if l1_ratio else 0.0
    # A ladder of larger alphas leads there more quickly.
    rungs = [rung for step in range(1, _MOST_RUNGS + 1) if (rung := top / 4**step) > 2 * alpha]
    path, gaps = training.path(np.array([*rungs, alpha]), l1_ratio, _GAP, positive)
    return training.coefficients(path[-1:])[0], float(gaps[-1])


def penalised_fit(
    dataset: Dataset, penalty: ElasticNet, folding: Folding, most_terms: int
) -> tuple[Solution, PenaltyFit]:
    folded = fold_rows(dataset, folding, penalty.standardize, most_terms)
    whole, l1_ratio, path = folded.whole(), float(penalty.l1_ratio), None
    if penalty.alpha is None:
        choice = Choice(folded, whole, l1_ratio)
        alpha, fits, path = choice.alpha, choice.fits(), choice.path()
    else:
        alpha = float(penalty.alpha)
        trainings = folded.trainings() if folded.folds[1:] else ()
        fits = [solve_at(training, alpha, l1_ratio)[0] for training in trainings]
    coef, gap = solve_at(whole, alpha, l1_ratio)
    squares, held_out = _errors(dataset, folded, folding, np.array([*fits, coef]), whole.shift[:-1])
    found = PenaltyFit(alpha, l1_ratio, bool(penalty.standardize), gap, held_out, path)
    return _solution(whole, folded, coef, squares), found


def fit_to_sums(
    moments: Moments, origin: Origin, columns: Columns, penalty: ElasticNet
) -> tuple[Solution, PenaltyFit]:
    """From an extended summary, at a given alpha."""
    assert origin.scale is not None
    assert penalty.alpha is not None
    if np.abs(np.log(origin.scale)).max() > math.log(_MOST_SIZE):
        raise LinealError(
            "The values are too large or too small to be squared for a penalty. Rescale them."
        )
    unscaled = Origin(origin.shift, scale=np.ones(len(origin.scale)))
    moments = rebased(moments, origin, unscaled)
    whole = FromSummary(moments, unscaled, columns, penalty.standardize)
    alpha, l1_ratio = float(penalty.alpha), float(penalty.l1_ratio)
    coef, gap = solve_at(whole, alpha, l1_ratio)
    mix = np.append(coef, -1.0)
    mix[0] -= whole.shift[-1]
    squares = _sum_of_squares(gram_matrix(moments, columns), mix)
    found = PenaltyFit(alpha, l1_ratio, bool(penalty.standardize), gap, np.empty(0))
    return _solution(whole, moments, coef, squares), found


def _sum_of_squares(gram: Double, mix: Floats) -> float:
    """Of a mix of columns. A close fit cancels most digits, so it takes double-double."""
    balance = power_of_two_above(np.sqrt(gram.high.diagonal().clip(0)))
    pulls = row_products(gram.map(lambda part: part / balance), Double(mix[None] * balance))
    return max(float(mix @ pulls.high[:, 0]), 0.0)


def _solution(whole: Quadratic, totals: Folded | Moments, coef: Floats, squares: float) -> Solution:
    return solution_at_shift(
        coef,
        whole.shift[:-1],
        whole.intercept,
        rows=totals.rows,
        weight=whole.weight,
        log_weights=totals.log_weights,
        variance=whole.variance,
        squares=squares,
    )


def _errors(
    dataset: Dataset, folded: Folded, folding: Folding, fits: Floats, shift: Floats
) -> tuple[float, Floats]:
    """The last fit's residual sum of squares, and a ladder of the others' held-out errors."""
    columns, stride = dataset.columns, folded.rows // _SAMPLED_ERRORS + 1
    final, by_fold = LinearMap(columns, fits[-1], shift), LinearMap(columns, fits.T, shift)
    place = np.zeros(folding.count, np.intp)
    place[folded.folds] = range(len(folded.folds))

    def run(block: Block) -> tuple[float, Floats]:
        roots = np.ones(len(block)) if block.weights is None else np.sqrt(block.weights)
        residuals = (block.target - final.in_tiles(block)) * roots
        assert block.index is not None
        # By the row's number, so that chunking picks no other rows.
        chosen = np.flatnonzero(block.index * 0.6180339887498949 % 1 < 1 / stride)
        sample = block.take(chosen)
        fitted = by_fold.in_tiles(sample)[range(len(sample)), place[folds_of(sample, folding)]]
        return float(residuals @ residuals), np.abs(sample.target - fitted) * roots[chosen]

    sums, parts = zip(*dataset.scan(run), strict=True)
    errors = np.sort(np.concatenate(parts)) if len(fits) > 1 else np.empty(0)
    if len(errors) > _KEPT_ERRORS:
        errors = np.quantile(errors, np.arange(1, _KEPT_ERRORS + 1) / (_KEPT_ERRORS + 1))
    return sum(sums), errors
