"""Each row's prediction by the ridge fit without it."""

from collections.abc import Callable

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.estimator import HeldOut
from lineal.estimators.folds import ONE_FOLD, require_folds
from lineal.estimators.k_fold import level_weights
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.folded import Summarised
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.retransformation import Inverse, OneOutTotals
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block


def ridge_predictions(
    dataset: Dataset, penalty: ElasticNet, inverse: Inverse | None
) -> Callable[[Block], HeldOut]:
    """A small solve for each row, since the means and scales change when it is left out."""
    folded = Summarised(dataset, ONE_FOLD, standardize=False)
    require_folds(folded.rows)
    whole, columns, alpha = folded.whole(), folded.columns, float(penalty.alpha or 0)
    shares = [table[0] for table in level_weights(dataset, ONE_FOLD)]
    diagonal, totals = np.arange(columns.size), None
    everyone = solve_at(whole, alpha, 0.0)[0]
    if inverse and inverse.is_logarithm:
        totals = OneOutTotals(dataset, folded.rows, inverse, everyone, whole.shift[:-1])

    def solve(tile: Block) -> tuple[Floats, Floats]:
        x = (columns.expanded(tile) - whole.shift[:-1] - whole.mean[:-1]) * whole.scale
        y = tile.target - whole.shift[-1] - whole.mean[-1]
        share = tile.row_weights / whole.weight
        stretch = 1 / (1 - share) if whole.intercept else np.ones(len(tile))  # the mean moves away
        lost = share * stretch
        gram = whole.gram - (lost[:, None] * x)[:, :, None] * x[:, None, :]
        gram /= (1 - share)[:, None, None]
        cross = (whole.cross - (lost * y)[:, None] * x) / (1 - share)[:, None]
        spread = gram[:, diagonal, diagonal]
        varies = spread > 1e-5 * whole.gram.diagonal()
        # Where the row is nearly all of a column's spread, what is left has lost its digits.
        lost_digits = (~varies & (whole.scale > 0)).any(axis=1)
        ridge = np.where(varies, alpha * (spread if penalty.standardize else 1.0), 0.0)
        gram *= varies[:, :, None] & varies[:, None, :]
        gram[:, diagonal, diagonal] += np.where(varies, ridge, 1.0)
        coef = np.linalg.solve(gram, (cross * varies)[:, :, None])[:, :, 0]
        squares = (whole.variance - lost * y * y) / (1 - share) - np.vecdot(coef, cross)
        squares -= np.vecdot(coef * ridge, coef)
        fitted = tile.target - stretch * (y - np.vecdot(x, coef))
        fitted[lost_digits] = np.nan
        if totals:
            own = whole.coefficients(coef)
            own[:, 0] -= whole.intercept * lost * (y - np.vecdot(x, coef))
            return fitted, totals.corrections(tile, own - everyone, fitted)
        return fitted, inverse.from_loss(squares / 2) if inverse else squares

    def predict(block: Block) -> HeldOut:
        fitted, corrections = map(
            np.concatenate, zip(*map(solve, block.tiles(columns.size**2)), strict=True)
        )
        for weights, codes in zip(shares, block.codes, strict=True):
            fitted[weights[codes] <= block.row_weights] = np.nan  # the only row of its level
        return HeldOut(np.zeros(len(block), np.intp), fitted, corrections)

    return predict
