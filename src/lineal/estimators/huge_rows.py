"""Recovers the residuals of ordinary rows beside a few huge ones that the fit passes through.

Products of columns hold a residual sum of squares only to about 1e-30 of the target's, and rank is
judged by whole columns. So beside one fitted value of 1e17, residuals of 1 pass for rounding. Row
by row they are plain to see, and a fit of those residuals has all the digits.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.mapped import MappedDataset
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block, Columns
from lineal.linalg.double_double import Double
from lineal.linalg.rank import RESOLUTION, ROUNDINGS
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.linalg.tensors import on_host

_CLOSE_FIT = 1e9  # the explained norm over the residual one; products alone serve a looser fit
_MARGIN = 1e3  # times a row's own rounding, since that of larger rows reaches it through the fit
_JUDGED_ROWS = 256
MOST_ROUNDS = 24  # each gains about 15 of float64's 308 orders of magnitude


def with_true_residuals(
    dataset: Dataset,
    solution: Factorisation,
    refit: Callable[[Dataset], Factorisation],
    terms: Ints | slice = slice(None),
) -> Factorisation:
    """Returns the solution, refined if huge rows have hidden the residuals of the others.

    `refit` solves a dataset of the same columns and another target, about the same shift. `terms`
    are the solution's places among the columns.
    """

    def spread(coef: Floats) -> Floats:
        every = np.zeros(dataset.columns.size)
        every[terms] = np.nan_to_num(coef)
        return every

    def hides_residuals(rows: Dataset, fit: Factorisation) -> bool:
        suspect = may_hide_residuals(fit.residual_norm, fit.explained_norm, fit.error, fit.df_resid)
        return bool(suspect) and _misses_most_rows(rows, spread(fit.coef))

    left, step, total = dataset, solution, Double(np.zeros(len(solution.coef)))
    for _ in range(MOST_ROUNDS):
        if not hides_residuals(left, step):
            break
        total += Double(np.nan_to_num(step.coef))
        left = MappedDataset(left, partial(_less_fit, dataset.columns, spread(step.coef)))
        step = refit(left)
    if step is solution:
        return solution
    level = 0.0
    if dataset.intercept:
        at_shift = Double(np.append(1.0, solution.shift[1:])) * total
        level = step.level + float(at_shift.folded().high)
    coef = total.high + (total.low + step.coef)
    residual = step.residual_norm if _misses_most_rows(dataset, spread(coef)) else 0.0
    return replace(solution, coef=coef, level=level, residual_norm=residual, error=step.error)


def may_hide_residuals(residual_norm: Any, explained_norm: Any, error: Any, df_resid: Any) -> Any:
    """Whether a fit, or each of several, is so close that its products lost the residuals."""
    lost = (residual_norm == 0) | (error > PROMISED_ERROR)
    return lost & (explained_norm > _CLOSE_FIT * residual_norm) & (df_resid > 0)


@np.errstate(all="ignore")
def is_missed(matrix: Floats, target: Floats, coef: Floats, rounding: Floats | float) -> Mask:
    """Marks the rows whose residual is more than their own rounding. `coef` may be by row.

    A target of 0 gives its row no size, and is never marked.
    """
    parts = matrix * coef
    sizes = np.abs(parts).sum(axis=1) + np.abs(target)
    allowed = _MARGIN * (RESOLUTION + ROUNDINGS * np.max(rounding)) * sizes
    return np.asarray((np.abs(target - parts.sum(axis=1)) > allowed) & (target != 0))


def exact_residuals(matrix: Floats, target: Floats, coef: Floats) -> Floats:
    """Returns each row's residual, summed in double-double. `coef` may be by row."""
    return (Double(target) - (Double(matrix) * Double(coef)).T.folded()).high


def _misses_most_rows(dataset: Dataset, coef: Floats) -> bool:
    """Whether it misses most rows of a sample. So a truly exact fit costs no further pass."""
    sample = dataset.sample()
    rows = np.flatnonzero(sample.target)
    sample = sample.take(rows[:: len(rows) // _JUDGED_ROWS + 1])
    missed = is_missed(dataset.columns.expanded(sample), sample.target, coef, dataset.rounding)
    return bool(2 * np.count_nonzero(missed) > len(missed))


def _less_fit(columns: Columns, coef: Floats, block: Block) -> Block:
    """Returns the block, on the host, with its residuals as the target."""
    weights = None if block.weights is None else on_host(block.weights)
    block = replace(
        block, numbers=on_host(block.numbers), target=on_host(block.target), weights=weights
    )
    tiles = block.tiles(columns.size)
    residuals = [exact_residuals(columns.expanded(tile), tile.target, coef) for tile in tiles]
    return replace(block, target=np.concatenate(residuals))
