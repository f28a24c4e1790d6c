"""A penalised fit: the path, the choice of alpha, and the held-out errors for intervals."""

import math

import numpy as np

from lineal.blocks import Block, LinearMap, Rows
from lineal.execution import progress
from lineal.numerics.arrays import Floats
from lineal.solvers.folds import Folding, folds_of, require_folds
from lineal.solvers.penalised.folded import Folded, fold_rows
from lineal.solvers.penalised.quadratic import FromRows, FromSummary, Quadratic
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.solution import PenaltyFit, PenaltyPath, Solution

GAP = 1e-13  # of the target's variance
_PATH_GAP = 1e-9
_STEPS = 100
_MOST_PATH_TERMS = 2000
_SAMPLED_ERRORS = 50_000
_KEPT_ERRORS = 2000


def alpha_grid(whole: Quadratic, l1_ratio: float, rows: int) -> Floats:
    if l1_ratio:
        top = whole.largest_alpha(max(l1_ratio, 1e-3)) or 1.0
        return np.geomspace(
            top,
            top * (1e-4 if rows > len(whole.scale) else 1e-2) * min(1, 2 * l1_ratio + 0.01),
            _STEPS,
        )
    assert isinstance(whole, FromSummary | FromRows)
    values = (whole.spectrum if isinstance(whole, FromSummary) else whole.row_spectrum)[0]
    # From nearly no fit down to nearly no shrinkage, even of the weakest direction.
    top, bottom = (values.max(), values.min()) if values.size else (1.0, 1.0)
    return np.geomspace(100 * top, max(bottom * min(1e-3, 1 / rows), 1e-12 * top), _STEPS)


def solve_at(training: Quadratic, alpha: float, l1_ratio: float) -> tuple[Floats, float]:
    """Coefficients and their gap. A few larger alphas first lead there more quickly."""
    top = training.largest_alpha(l1_ratio) if l1_ratio else 0.0
    approach = alpha * 4.0 ** np.arange(math.log(top / alpha, 4) if top > alpha else 1)[::-1]
    path, gaps = training.path(approach, l1_ratio, GAP)
    return training.coefficients(path[-1:])[0], float(gaps[-1])


def _cross_validated(
    folded: Folded, whole: Quadratic, l1_ratio: float
) -> tuple[PenaltyPath, list[Floats]]:
    """Also each fold's coefficients along the path."""
    alphas = alpha_grid(whole, l1_ratio, folded.rows)
    errors, fits = list[Floats](), list[Floats]()
    for fold, training in zip(folded.folds, folded.trainings(), strict=True):
        progress.report("Cross-validating", len(fits) / len(folded.folds))
        fits.append(training.coefficients(training.path(alphas, l1_ratio, _PATH_GAP)[0]))
        errors.append(folded.squared_errors(fold, fits[-1]))
    weights = np.array(folded.weights)
    mean = np.sum(errors, axis=0) / weights.sum()
    spread = weights @ (np.array(errors) / weights[:, None] - mean) ** 2 / weights.sum()
    path = whole.coefficients(whole.path(alphas, l1_ratio, _PATH_GAP)[0])
    nonzero = np.count_nonzero(path[:, whole.intercept :], axis=1).astype(np.float64)
    path[:, 0] -= path @ whole.shift[:-1]
    kept = path if path.shape[1] <= _MOST_PATH_TERMS else path[:, :0]
    return PenaltyPath(alphas, mean, np.sqrt(spread / (len(weights) - 1)), nonzero, kept), fits


def chosen_alpha(folded: Folded, l1_ratio: float) -> float:
    require_folds(len(folded.folds))
    path = _cross_validated(folded, folded.whole(), l1_ratio)[0]
    return float(path.alphas[path.errors.argmin()])


def penalised_fit(rows: Rows, penalty: ElasticNet, folding: Folding, most_terms: int) -> Solution:
    folded = fold_rows(rows, folding, penalty.standardize, most_terms)
    whole, l1_ratio, path = folded.whole(), float(penalty.l1_ratio), None
    if penalty.alpha is None:
        require_folds(len(folded.folds))
        path, paths = _cross_validated(folded, whole, l1_ratio)
        best = path.errors.argmin()
        alpha, fits = float(path.alphas[best]), np.array([each[best] for each in paths])
    else:
        alpha = float(penalty.alpha)
        trainings = folded.trainings() if folded.folds[1:] else ()
        fits = np.array([solve_at(training, alpha, l1_ratio)[0] for training in trainings])
    coef, gap = solve_at(whole, alpha, l1_ratio)
    shift = whole.shift[:-1]
    squares, held_out = _errors(rows, folded, folding, np.vstack([*fits, coef]), shift)
    level = float(coef[0]) * whole.intercept
    coef[0] -= shift @ coef
    explained = whole.variance * whole.weight - squares
    return Solution(
        coef,
        shift,
        level,
        folded.rows,
        whole.weight,
        folded.log_weights,
        math.sqrt(squares),
        math.copysign(math.sqrt(abs(explained)), explained) if whole.variance else 0.0,
        None,
        np.full(len(coef), np.nan),
        penalty=PenaltyFit(alpha, l1_ratio, bool(penalty.standardize), gap, held_out, path),
    )


def _errors(
    rows: Rows, folded: Folded, folding: Folding, fits: Floats, shift: Floats
) -> tuple[float, Floats]:
    """The last fit's residual sum of squares, and a ladder of the others' held-out errors."""
    columns, stride = rows.columns(), folded.rows // _SAMPLED_ERRORS + 1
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

    sums, parts = zip(*rows.map(run), strict=True)
    errors = np.sort(np.concatenate(parts)) if len(fits) > 1 else np.empty(0)
    if len(errors) > _KEPT_ERRORS:
        errors = np.quantile(errors, np.arange(1, _KEPT_ERRORS + 1) / (_KEPT_ERRORS + 1))
    return sum(sums), errors
