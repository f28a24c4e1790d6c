"""Each row's prediction by the fit without it, from the fit on all the rows."""

from collections.abc import Callable

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.estimator import HeldOut
from lineal.estimators.folds import require_folds
from lineal.estimators.least_squares import least_squares
from lineal.estimators.retransformation import Inverse, OneOutTotals
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.row_products import whitened_lengths

_FULL_LEVERAGE = 1 - 1e-7


def least_squares_predictions(
    dataset: Dataset, inverse: Inverse | None
) -> Callable[[Block], HeldOut]:
    """Returns a function that predicts each row of a block by the fit without that row.

    Without row i, its residual is e / (1 − leverage).
    """
    solution = least_squares(dataset)
    require_folds(solution.rows)
    columns = dataset.columns
    fit, whiten = solution.fitted(columns), LinearMap(columns, solution.whitener.T, solution.shift)

    totals = None
    if inverse and inverse.is_logarithm:
        totals = OneOutTotals(dataset, solution.rows, inverse, fit.matrix, solution.shift)

    def solve(tile: Block) -> tuple[Floats, Floats]:
        weights, residuals = tile.row_weights, tile.target - fit.in_tiles(tile)
        leverage = weights * whitened_lengths(whiten, tile) ** 2
        errors = np.where(leverage < _FULL_LEVERAGE, residuals / (1 - leverage), np.nan)
        fitted = tile.target - errors
        if totals:
            changes = whiten(tile) @ whiten.matrix.T * -(weights * errors)[:, None]
            return fitted, totals.corrections(tile, changes, fitted)
        squares = solution.residual_norm**2 - weights * residuals * errors
        loss = squares / (2 * (solution.weight - weights))
        return fitted, inverse.from_loss(loss) if inverse else loss

    def predict(block: Block) -> HeldOut:
        with np.errstate(all="ignore"):  # as a decorator, it could not be sent to a worker
            parts = map(solve, block.tiles(columns.size) if totals else [block])
            fitted, corrections = map(np.concatenate, zip(*parts, strict=True))
        return HeldOut(np.zeros(len(block), np.intp), fitted, corrections)

    return predict
