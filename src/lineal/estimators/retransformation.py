"""From the formula's scale back to the target's own units.

exp(fit) is a median. The mean is larger by a factor that depends on the noise's shape, so it is
measured: Σ w·y / Σ w·exp(fit) is the one that gives the training rows their true total.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.estimate import Estimate
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block
from lineal.place import Place

LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
_NOTABLE = 0.05  # a change in the factor for which one row is named
LARGE_SHARE = 0.9 * _NOTABLE  # of a total: a row that is less cannot make that change
_MOST_EXACT_ROWS = 4096  # leave-one-out takes n² exponentials


class Inverse(NamedTuple):
    """Undoes a logarithm or a square root. `library` is NumPy for arrays, or PyTorch."""

    function: str

    @property
    def is_logarithm(self) -> bool:
        return self.function in LOG_OF_BASE

    def quantile(self, fit: Any, library: Any = np) -> Any:
        """Undoes the function. It is monotone, so it carries medians and limits across."""
        if not self.is_logarithm:
            return fit.clip(0) ** 2
        undo = library.expm1 if self.function == "log1p" else library.exp
        return undo(fit * LOG_OF_BASE[self.function])

    def mean(self, fit: Any, correction: Any, library: Any = np) -> Any:
        """Returns the mean in the target's units.

        The correction is added to a logarithm before it is undone, and to a square after.
        """
        if self.is_logarithm:
            return self.quantile(fit + correction, library)
        return self.quantile(fit) + correction

    def from_loss(self, loss: Any) -> Any:
        """The correction for a square root under any noise, and a logarithm under Gaussian."""
        return LOG_OF_BASE[self.function] * loss if self.is_logarithm else 2 * loss

    def from_totals(self, actual: Any, fitted: Any) -> Any:
        """The correction for a logarithm, from two sums of `amounts`; 0 if they overflowed."""
        with np.errstate(all="ignore"):
            correction = np.log(actual / fitted) / LOG_OF_BASE[self.function]
        return np.where(np.isfinite(correction), correction, 0.0)

    def amounts(self, logarithms: Floats, weights: Floats | None) -> Floats:
        """Returns weight times the undone logarithm. `logarithms` has a row for each weight."""
        with np.errstate(over="ignore"):
            values: Floats = np.exp(logarithms * LOG_OF_BASE[self.function])
            return values if weights is None else (values.T * weights).T

    def row_factors(self, block: Block) -> Floats | None:
        """Each row's weight times its undone offset, for `amounts` of a dataset's target or fit."""
        return block.weights if block.offset is None else self.amounts(block.offset, block.weights)


class Sway(NamedTuple):
    """A row without which the factor would be `ratio` times what it is."""

    place: Place
    ratio: float


class _Totals(NamedTuple):
    sums: Floats  # of the actual and of the fitted amounts
    large: list[tuple[Floats, Callable[[], Place]]]  # rows that are a notable part of either

    def merged(self, other: "_Totals") -> "_Totals":
        sums = self.sums + other.sums
        return _Totals(sums, [row for row in self.large + other.large if _is_large(row[0], sums)])


def _is_large(amounts: Floats, sums: Floats) -> Any:
    return (LARGE_SHARE * sums < amounts.T).any(axis=-1)


def assumed_correction(estimate: Estimate, inverse: Inverse | None) -> float:
    """Returns the correction without the rows, which for a logarithm assumes Gaussian noise."""
    if inverse is None or not estimate.predicts_mean:
        return 0.0
    solution = estimate.solution
    root = solution.residual_norm / math.sqrt(solution.weight)
    return float(inverse.from_loss(root * root / 2))


def measured_correction(
    dataset: Dataset, estimate: Estimate, inverse: Inverse | None
) -> tuple[float, list[Sway]]:
    """Returns the correction for `Inverse.mean`, and the rows that alone move it by 5%."""
    solution = estimate.solution
    if not (inverse and inverse.is_logarithm and solution.residual_norm and estimate.predicts_mean):
        return assumed_correction(estimate, inverse), []
    line = solution.fitted(dataset.columns)

    def run(block: Block) -> _Totals:
        logarithms = block.target, line.in_tiles(block)
        if block.offset is not None:
            logarithms = logarithms[0] + block.offset, logarithms[1] + block.offset
        both = [inverse.amounts(values, block.weights) for values in logarithms]
        with np.errstate(over="ignore"):
            sums = np.array([each.sum() for each in both])
        if block.counts is not None:  # one copy of a row is left out, and not all
            both = [each / block.counts for each in both]
        large = []
        if _is_large(np.array([each.max() for each in both]), sums):
            amounts = np.array(both)
            large = [
                (amounts[:, row], block.place(row))
                for row in np.flatnonzero(_is_large(amounts, sums)).tolist()
            ]
        return _Totals(sums, large)

    total = dataset.reduce(run, _Totals.merged).value
    with np.errstate(all="ignore"):
        ratios = [float(np.divide(*(1 - amounts / total.sums))) for amounts, _ in total.large]
    sways = [
        Sway(place(), ratio)
        for (_, place), ratio in zip(total.large, ratios, strict=True)
        if abs(ratio - 1) >= _NOTABLE
    ]
    return float(inverse.from_totals(*total.sums)), sways


class OneOutTotals:
    """The correction of each fit that leaves one row out.

    Of many rows it keeps only their mean, weighted by their fitted amounts. That is right to first
    order in the change of the coefficients, which is itself of order 1/n.
    """

    def __init__(self, dataset: Dataset, count: int, inverse: Inverse, coef: Floats, shift: Floats):
        self._inverse, columns = inverse, dataset.columns

        def run(block: Block) -> list[tuple[float, Floats, Floats]]:
            found = []
            for tile in block.tiles(columns.size):
                matrix = columns.expanded(tile) - shift
                factors = inverse.row_factors(tile)
                fitted = inverse.amounts(matrix @ coef, factors)
                if count > _MOST_EXACT_ROWS:
                    matrix, fitted = (fitted @ matrix)[None], fitted.sum(keepdims=True)
                found.append((inverse.amounts(tile.target, factors).sum(), matrix, fitted))
            return found

        actual, matrices, fitted = zip(
            *(t for found in dataset.scan(run) for t in found), strict=True
        )
        self._actual, self._matrix = sum(actual), np.concatenate(matrices)
        self._fitted = np.concatenate(fitted)
        if count > _MOST_EXACT_ROWS:
            self._fitted = self._fitted.sum(keepdims=True)
            self._matrix = self._matrix.sum(axis=0, keepdims=True) / self._fitted

    def corrections(self, tile: Block, changes: Floats, fitted: Floats) -> Floats:
        """Returns the correction of the fit without each row of a tile.

        `changes` has a row of changes in the coefficients, and `fitted` what they predict.
        """
        inverse, step = self._inverse, (1 << 20) // len(self._matrix)
        parts = np.split(changes, range(step, len(changes), step))
        totals = [inverse.amounts(self._matrix @ part.T, self._fitted).sum(0) for part in parts]
        factors = inverse.row_factors(tile)
        corrections: Floats = inverse.from_totals(
            self._actual - inverse.amounts(tile.target, factors),
            np.concatenate(totals) - inverse.amounts(fitted, factors),
        )
        return corrections
