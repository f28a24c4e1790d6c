"""Each row's prediction by the fit without it, from the fit on all the rows."""

import numpy as np

from lineal.blocks import Block, LinearMap, Rows
from lineal.moments.lengths import whitened_lengths
from lineal.numerics.arrays import Floats
from lineal.solvers.folds import ONE_FOLD, require_folds
from lineal.solvers.held_out import HeldOut, Predict, level_weights
from lineal.solvers.least_squares import least_squares
from lineal.solvers.penalised.fit import solve_at
from lineal.solvers.penalised.folded import Summarised
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.retransformation import Inverse, OneOutTotals

_FULL_LEVERAGE = 1 - 1e-7


def _weights(block: Block) -> Floats:
    return np.ones(len(block)) if block.weights is None else block.weights


def one_out_least_squares(rows: Rows, inverse: Inverse | None) -> Predict:
    """Without row i, its residual is e / (1 − leverage)."""
    solution = least_squares(rows)
    require_folds(solution.rows)
    assert solution.whitener is not None
    columns = rows.columns()
    fit, whiten = solution.fitted(columns), LinearMap(columns, solution.whitener.T, solution.shift)

    totals = None
    if inverse and inverse.is_logarithm:
        totals = OneOutTotals(rows, solution.rows, inverse, fit.matrix, solution.shift)

    def solve(tile: Block) -> tuple[Floats, Floats]:
        weights, residuals = _weights(tile), tile.target - fit.in_tiles(tile)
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


def one_out_ridge(rows: Rows, penalty: ElasticNet, inverse: Inverse | None) -> Predict:
    """A small solve for each row, since the means and scales change when it is left out."""
    folded = Summarised(rows, ONE_FOLD, standardize=False)
    require_folds(folded.rows)
    whole, columns, alpha = folded.whole(), folded.columns, float(penalty.alpha or 0)
    shares = [table[0] for table in level_weights(rows, ONE_FOLD)]
    diagonal, totals = np.arange(columns.size), None
    everyone = solve_at(whole, alpha, 0.0)[0]
    if inverse and inverse.is_logarithm:
        totals = OneOutTotals(rows, folded.rows, inverse, everyone, whole.shift[:-1])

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
            fitted[weights[codes] <= _weights(block)] = np.nan  # the only row of its level
        return HeldOut(np.zeros(len(block), np.intp), fitted, corrections)

    return predict
