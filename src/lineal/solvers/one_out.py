"""Each row's prediction by the fit without it, from the fit on all the rows."""

import numpy as np

from lineal.blocks import Block, LinearMap, Rows
from lineal.moments.lengths import whitened_lengths
from lineal.numerics.arrays import Floats
from lineal.solvers.folds import ONE_FOLD, require_folds
from lineal.solvers.held_out import HeldOut, Predict, level_weights
from lineal.solvers.least_squares import least_squares
from lineal.solvers.penalised.folded import Summarised
from lineal.solvers.penalised.settings import ElasticNet

_FULL_LEVERAGE = 1 - 1e-7


def _weights(block: Block) -> Floats:
    return np.ones(len(block)) if block.weights is None else block.weights


def one_out_least_squares(rows: Rows) -> Predict:
    """Without row i, its residual is e / (1 − leverage)."""
    solution = least_squares(rows)
    require_folds(solution.rows)
    assert solution.whitener is not None
    columns = rows.columns()
    fit, whiten = solution.fitted(columns), LinearMap(columns, solution.whitener.T, solution.shift)

    def predict(block: Block) -> HeldOut:
        with np.errstate(all="ignore"):  # as a decorator, it could not be sent to a worker
            weights, residuals = _weights(block), block.target - fit.in_tiles(block)
            leverage = weights * whitened_lengths(whiten, block) ** 2
            errors = np.where(leverage < _FULL_LEVERAGE, residuals / (1 - leverage), np.nan)
            squares = solution.residual_norm**2 - weights * residuals * errors
            return HeldOut(
                np.zeros(len(block), np.intp),
                block.target - errors,
                squares / (2 * (solution.weight - weights)),
            )

    return predict


def one_out_ridge(rows: Rows, penalty: ElasticNet) -> Predict:
    """A small solve for each row, since the means and scales change when it is left out."""
    folded = Summarised(rows, ONE_FOLD, standardize=False)
    require_folds(folded.rows)
    whole, columns, alpha = folded.whole(), folded.columns, float(penalty.alpha or 0)
    shares = [table[0] for table in level_weights(rows, ONE_FOLD)]
    diagonal = np.arange(columns.size)

    def solve(tile: Block) -> tuple[Floats, Floats]:
        x = (columns.expanded(tile) - whole.shift[:-1] - whole.mean[:-1]) * whole.scale
        y = tile.target - whole.shift[-1] - whole.mean[-1]
        share = _weights(tile) / whole.weight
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
        return np.where(lost_digits, np.nan, fitted), squares / 2

    def predict(block: Block) -> HeldOut:
        fitted, loss = map(
            np.concatenate, zip(*map(solve, block.tiles(columns.size**2)), strict=True)
        )
        for weights, codes in zip(shares, block.codes, strict=True):
            fitted[weights[codes] <= _weights(block)] = np.nan  # the only row of its level
        return HeldOut(np.zeros(len(block), np.intp), fitted, loss)

    return predict
