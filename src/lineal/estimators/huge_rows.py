"""Recovers the residuals of ordinary rows beside a few huge ones that the fit passes through.

Products of columns hold a residual sum of squares only to about 1e-30 of the target's, and rank is
judged by whole columns. So beside one fitted value of 1e17, residuals of 1 pass for rounding. Row
by row they are plain to see, and a fit of those residuals has all the digits.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.mapped import MappedDataset
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block, Columns
from lineal.linalg.double_double import Double
from lineal.linalg.rank import RESOLUTION, ROUNDINGS
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.linalg.tensors import on_host

_CLOSE_FIT = 1e9  # the explained norm over the residual one; products alone serve a looser fit
_MARGIN = 1e3  # times a row's own rounding, since that of larger rows reaches it through the fit
_JUDGED_ROWS = 256
_MOST_ROUNDS = 24  # each gains about 15 of float64's 308 orders of magnitude


def with_true_residuals(
    dataset: Dataset, solution: Factorisation, refit: Callable[[Dataset], Factorisation]
) -> Factorisation:
    """Returns the solution, refined if huge rows have hidden the residuals of the others.

    `refit` solves a dataset of the same columns and another target, about the same shift.
    """
    if not _hides_residuals(dataset, solution):
        return solution
    left, step, total = dataset, solution, Double(np.zeros(len(solution.coef)))
    for _ in range(_MOST_ROUNDS):
        coef = np.nan_to_num(step.coef)
        total += Double(coef)
        step = refit(left := MappedDataset(left, partial(_less_fit, dataset.columns, coef)))
        if not _hides_residuals(left, step):
            break
    level = 0.0
    if dataset.intercept:
        at_shift = Double(np.append(1.0, solution.shift[1:])) * total
        level = step.level + float(at_shift.folded().high)
    coef = total.high + (total.low + step.coef)
    residual = step.residual_norm if _misses_most_rows(dataset, coef) else 0.0
    return replace(solution, coef=coef, level=level, residual_norm=residual, error=step.error)


def _hides_residuals(dataset: Dataset, solution: Factorisation) -> bool:
    lost = not solution.residual_norm or solution.error > PROMISED_ERROR
    close = solution.explained_norm > _CLOSE_FIT * solution.residual_norm
    return lost and close and solution.df_resid > 0 and _misses_most_rows(dataset, solution.coef)


@np.errstate(all="ignore")
def _misses_most_rows(dataset: Dataset, coef: Floats) -> bool:
    """Whether most residuals in a sample are more than the rounding of their own rows."""
    sample, coef = dataset.sample(), np.nan_to_num(coef)
    rows = np.flatnonzero(sample.target)  # a target of 0 gives its row no size
    sample = sample.take(rows[:: len(rows) // _JUDGED_ROWS + 1])
    matrix = dataset.columns.expanded(sample)
    sizes = np.abs(matrix) @ np.abs(coef) + np.abs(sample.target)
    rounding = RESOLUTION + ROUNDINGS * np.max(dataset.rounding)
    misses = np.abs(sample.target - matrix @ coef) > _MARGIN * rounding * sizes
    return bool(2 * np.count_nonzero(misses) > len(misses))


def _less_fit(columns: Columns, coef: Floats, block: Block) -> Block:
    """Returns the block with its residuals as the target, each exact to its own last bit."""
    weights = None if block.weights is None else on_host(block.weights)
    block = replace(
        block, numbers=on_host(block.numbers), target=on_host(block.target), weights=weights
    )
    residuals = []
    for tile in block.tiles(columns.size):
        fitted = (Double(columns.expanded(tile).T) * Double(coef[:, None])).folded()
        residuals.append((Double(tile.target) - fitted).high)
    return replace(block, target=np.concatenate(residuals))
