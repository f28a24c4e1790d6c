"""Ridge's exact leave-one-out errors at many strengths, from one spectrum.

Without row i, its error is its residual over 1 − leverage. The penalty stays fixed against the sum
of squares, and the columns are not rescaled.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lineal.data.batch import Result
from lineal.estimators.penalised.from_rows import FromRows
from lineal.estimators.penalised.quadratic import FromSummary, Quadratic
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block
from lineal.sklearn.data import Data

_SPANNED = 1e-11  # a row with less than this outside the columns' span has only rounding there


def one_out(
    data: Data,
    target: Floats,
    loss: Quadratic,
    alphas: Floats,
    digest: Callable[[Floats, Floats | None], Result],
) -> Iterator[Result]:
    """`digest(errors by row and alpha, weights)` for each run of rows that have weight."""
    if isinstance(loss, FromRows):
        weights = None if data.weights is None else data.weights[data.weights > 0]
        yield digest(_wide_errors(loss, alphas, weights), weights)
        return
    assert isinstance(loss, FromSummary)
    values, vectors = loss.spectrum
    first = int(loss.intercept)
    centre = loss.shift + loss.mean
    axes = np.ascontiguousarray((vectors * loss.scale[:, None])[first:])
    inverses = 1 / (values[:, None] + alphas)
    fits, reach = (loss.cross @ vectors)[:, None] * inverses, inverses / loss.weight

    def errors(tile: Block) -> Floats:
        turned = (tile.numbers - centre[first:-1]) @ axes
        residuals: Floats = turned @ fits
        np.subtract((tile.target - centre[-1])[:, None], residuals, out=residuals)
        leverage = np.square(turned, out=turned) @ reach
        weights = 1.0 if tile.weights is None else tile.weights[:, None]
        if tile.weights is not None:
            leverage *= weights
        residuals /= np.subtract(1 - weights * first / loss.weight, leverage, out=leverage)
        return residuals

    def run(block: Block) -> list[Result]:
        tiles = block.tiles(len(centre) + len(alphas), least=256)
        return [digest(errors(tile), tile.weights) for tile in tiles]

    for results in data.rows(target).scan(run, unchecked=True):  # the loss's own pass checked them
        yield from results


def _wide_errors(loss: FromRows, alphas: Floats, weights: Floats | None) -> Floats:
    """Leverages are near 1 here, so what they leave is summed and never subtracted."""
    values, vectors = loss.row_spectrum
    count = len(loss.target)
    roots = np.sqrt((np.ones(count) if weights is None else weights) / loss.weight)
    level = roots * loss.intercept
    vectors = vectors - np.outer(level, level @ vectors)
    along, squares = loss.target @ vectors, vectors**2
    outside = 1 - level**2 - squares.sum(axis=1)
    beyond = np.where(outside > _SPANNED, [outside, loss.target - vectors @ along], 0.0)[..., None]
    left = alphas / (values[:, None] + alphas)
    residuals = (vectors * along) @ left + beyond[1]
    with np.errstate(invalid="ignore"):  # a lone row has no error
        return np.asarray(residuals / (squares @ left + beyond[0]) / roots[:, None], np.float64)
