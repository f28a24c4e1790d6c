"""Ridge's exact leave-one-out: predictions at one alpha, or errors along a path of them."""

from collections.abc import Callable, Iterator

import numpy as np

from lineal.data.batch import Result
from lineal.design.dataset import Dataset
from lineal.estimators.estimator import HeldOut
from lineal.estimators.folds import ONE_FOLD, require_folds
from lineal.estimators.k_fold import level_weights
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.folded import Summarised
from lineal.estimators.penalised.from_rows import FromRows
from lineal.estimators.penalised.quadratic import FromSummary, Quadratic
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.retransformation import Inverse, OneOutTotals
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block

_SPANNED = 1e-11  # a row with less than this outside the columns' span has only rounding there


def ridge_predictions(
    dataset: Dataset, penalty: ElasticNet, inverse: Inverse | None
) -> Callable[[Block], HeldOut]:
    """Returns a function that predicts each row of a block by the fit without that row.

    It takes a small solve for each row, since the scales and the total weight that alpha is
    measured against change when the row is left out.
    """
    folded = Summarised(dataset, ONE_FOLD, standardize=False)
    require_folds(folded.rows)
    whole, columns, alpha = folded.whole(), dataset.columns, float(penalty.alpha or 0)
    level_totals = [table[0] for table in level_weights(dataset, ONE_FOLD)]
    diagonal, totals = np.arange(columns.size), None
    full_coef = solve_at(whole, alpha, 0.0)[0]
    if inverse and inverse.is_logarithm:
        totals = OneOutTotals(dataset, folded.rows, inverse, full_coef, whole.shift[:-1])

    def solve(tile: Block) -> tuple[Floats, Floats]:
        x = (columns.expanded(tile) - whole.shift[:-1] - whole.mean[:-1]) * whole.scale
        y = tile.target - whole.shift[-1] - whole.mean[-1]
        weight_share = tile.row_weights / whole.weight
        # Without the row, the mean moves away from it.
        inflation = 1 / (1 - weight_share) if whole.intercept else np.ones(len(tile))
        downdate = weight_share * inflation
        gram = whole.gram - (downdate[:, None] * x)[:, :, None] * x[:, None, :]
        gram /= (1 - weight_share)[:, None, None]
        cross = (whole.cross - (downdate * y)[:, None] * x) / (1 - weight_share)[:, None]
        variances = gram[:, diagonal, diagonal]
        varies = variances > 1e-5 * whole.gram.diagonal()
        # Where the row is nearly all of a column's variance, what is left has lost its digits.
        lost_digits = (~varies & (whole.scale > 0)).any(axis=1)
        ridge = np.where(varies, alpha * (variances if penalty.standardize else 1.0), 0.0)
        gram *= varies[:, :, None] & varies[:, None, :]
        gram[:, diagonal, diagonal] += np.where(varies, ridge, 1.0)
        coef = np.linalg.solve(gram, (cross * varies)[:, :, None])[:, :, 0]
        squares = (whole.variance - downdate * y * y) / (1 - weight_share) - np.vecdot(coef, cross)
        squares -= np.vecdot(coef * ridge, coef)
        fitted = tile.target - inflation * (y - np.vecdot(x, coef))
        fitted[lost_digits] = np.nan
        if totals:
            coef_without = whole.coefficients(coef)
            coef_without[:, 0] -= whole.intercept * downdate * (y - np.vecdot(x, coef))
            return fitted, totals.corrections(tile, coef_without - full_coef, fitted)
        return fitted, inverse.from_loss(squares / 2) if inverse else squares

    def predict(block: Block) -> HeldOut:
        fitted, corrections = map(
            np.concatenate, zip(*map(solve, block.tiles(columns.size**2)), strict=True)
        )
        for weights, codes in zip(level_totals, block.codes, strict=True):
            fitted[weights[codes] <= block.row_weights] = np.nan  # the only row of its level
        return HeldOut(np.zeros(len(block), np.intp), fitted, corrections)

    return predict


def ridge_path_errors(
    dataset: Dataset,
    loss: Quadratic,
    alphas: Floats,
    digest: Callable[[Floats, Floats | None], Result],
) -> Iterator[Result]:
    """Yields `digest(errors by row and alpha, weights)` for each run of the dataset's rows.

    `loss` is that of all these rows. The penalty stays fixed against the sum of squares and the
    columns keep their scales, so an error is residual / (1 − leverage), from one spectrum.
    """
    if isinstance(loss, FromRows):
        yield digest(_wide_errors(loss, alphas), loss.weights)
        return
    assert isinstance(loss, FromSummary)
    values, vectors = loss.spectrum
    first = int(loss.intercept)
    centre = loss.shift + loss.mean
    loadings = np.ascontiguousarray((vectors * loss.scale[:, None])[first:])
    inverses = 1 / (values[:, None] + alphas)
    coef, unit_leverage = (loss.cross @ vectors)[:, None] * inverses, inverses / loss.weight

    def errors(tile: Block) -> Floats:
        components = (tile.numbers - centre[first:-1]) @ loadings
        residuals: Floats = components @ coef
        np.subtract((tile.target - centre[-1])[:, None], residuals, out=residuals)
        leverage = np.square(components, out=components) @ unit_leverage
        weights = 1.0 if tile.weights is None else tile.weights[:, None]
        if tile.weights is not None:
            leverage *= weights
        residuals /= np.subtract(1 - weights * first / loss.weight, leverage, out=leverage)
        return residuals

    def run(block: Block) -> list[Result]:
        tiles = block.tiles(len(centre) + len(alphas), least=256)
        return [digest(errors(tile), tile.weights) for tile in tiles]

    for results in dataset.scan(run, unchecked=True):  # the loss's own pass checked them
        yield from results


def _wide_errors(loss: FromRows, alphas: Floats) -> Floats:
    """Returns errors by row and alpha. Leverages are near 1, so 1 − leverage is found as a sum."""
    values, vectors = loss.row_spectrum
    constant = loss.root_weights * loss.intercept
    vectors = vectors - np.outer(constant, constant @ vectors)
    projection, squares = loss.target @ vectors, vectors**2
    outside = 1 - constant**2 - squares.sum(axis=1)
    unspanned = np.where(outside > _SPANNED, [outside, loss.target - vectors @ projection], 0.0)
    shrinkage = alphas / (values[:, None] + alphas)
    residuals = (vectors * projection) @ shrinkage + unspanned[1, :, None]
    one_less_leverage = squares @ shrinkage + unspanned[0, :, None]
    with np.errstate(invalid="ignore"):  # a lone row has no error
        return np.asarray(residuals / one_less_leverage / loss.root_weights[:, None], np.float64)
