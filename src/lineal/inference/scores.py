"""What robust errors are summed from: each row's whitened predictors and its residual."""

import math
import operator
from functools import reduce

import numpy as np

from lineal.design.dataset import Dataset
from lineal.inference.levels import Levels, largest_category
from lineal.linalg.arrays import Floats, power_of_two_above, row_squares
from lineal.linalg.block import Block, Columns, LinearMap
from lineal.linalg.double_double import Double, row_products, two_sum
from lineal.linalg.solution import Factorisation

_NEWTON_STEPS = 2


def residual_unit(solution: Factorisation) -> float:
    """Residuals are counted in this power of two, which keeps their squares in range."""
    return math.ldexp(1.0, math.frexp(solution.residual_norm)[1] - 1)


class Scores:
    """In float64. Predictors and residuals are both multiplied by √weight.

    With `levels`, the predictors lack the part that depends on the level alone.
    """

    precise = False
    levels: Levels | None = None

    def __init__(self, solution: Factorisation, columns: Columns) -> None:
        self.levels, readers = largest_category(solution, columns), solution.whitener.T
        if self.levels:
            readers = readers @ self.levels.basis
        self.size, self.unit = readers.shape[1], residual_unit(solution)
        # The fit rides along as one more column, so that each tile is shifted once.
        both = np.column_stack([readers, solution.fitted(columns).matrix])
        self._map = LinearMap(columns, both, solution.shift)
        self._exact = not solution.residual_norm

    def __call__(self, tile: Block) -> tuple[Floats, Floats]:
        mapped = self._map(tile)
        mapped[:, -1] = 0.0 if self._exact else tile.target - mapped[:, -1]
        if tile.weights is not None:
            mapped *= np.sqrt(tile.weights)[:, None]
        return mapped[:, :-1], mapped[:, -1] / self.unit

    def with_freedom(self, tile: Block) -> tuple[Floats, Floats, Floats]:
        """Also 1 − leverage."""
        z, residuals = self(tile)
        freedom = 1 - row_squares(z)
        if self.levels:
            freedom -= self.levels.leverages[self.levels.of(tile)] * tile.row_weights
        return z, residuals, freedom

    def in_full(self, z: Floats, tile: Block) -> Floats:
        """The whitened rows, from the predictors that a call gave for the tile."""
        if not self.levels:
            return z
        rests = self.levels.rests[self.levels.of(tile)] * np.sqrt(tile.row_weights)[:, None]
        return z @ self.levels.basis.T + rests


class PreciseScores(Scores):
    """In double-double, and free of the rounding in the solution, which takes a pass to measure.

    The whitener W is taken as exact. Z = XWᵀ is then only nearly orthonormal, so each row is
    multiplied by (ZᵀZ)⁻¹, and the residuals lose the part that Z explains.
    """

    precise = True

    def __init__(self, solution: Factorisation, dataset: Dataset, norms: Floats) -> None:
        self._columns, self._shift = dataset.columns, np.append(solution.shift, 0.0)
        self.size, self.unit = self._columns.size, residual_unit(solution)
        # Products are exact relative to a row's largest entry, so the columns are balanced.
        self._balance = power_of_two_above(norms)
        matrix = np.zeros((self.size + 1, self.size + 1))
        matrix[:-1, :-1] = solution.whitener * self._balance[:-1]
        fit = np.append(-solution.fitted(self._columns).matrix, 1.0)
        matrix[-1] = fit * self._balance / self.unit
        self._matrix = Double(matrix)
        products = dataset.reduce(self._products, operator.add).value
        gram, aliased = products[:-1, :-1], [alias.term for alias in solution.aliases]
        gram.high[aliased, aliased] = 1.0
        self._inverse, identity = Double(np.linalg.inv(gram.high)), Double(np.eye(self.size))
        for _ in range(_NEWTON_STEPS):
            gap = identity - row_products(self._inverse, gram)
            self._inverse = self._inverse + row_products(gap, self._inverse.T)
        self._explained = products[-1:, :-1]

    def _mapped(self, tile: Block) -> Double:
        given = np.column_stack([self._columns.expanded(tile), tile.target])
        shifted = Double(*two_sum(given, -self._shift)).map(lambda part: part / self._balance)
        mapped = row_products(shifted, self._matrix)
        if tile.weights is None:
            return mapped
        return mapped * Double(np.asarray(tile.weights, np.float64)[:, None]).sqrt()

    def _products(self, block: Block) -> Double:
        columns = (self._mapped(tile).T for tile in block.tiles(self.size))
        return reduce(operator.add, (row_products(each, each) for each in columns))

    def _corrected(self, tile: Block) -> tuple[Double, Double, Floats]:
        mapped = self._mapped(tile)
        z = row_products(mapped[:, :-1], self._inverse)
        return mapped[:, :-1], z, (mapped[:, -1] - row_products(z, self._explained)[:, 0]).high

    def __call__(self, tile: Block) -> tuple[Floats, Floats]:
        _, z, residuals = self._corrected(tile)
        return z.high, residuals

    def with_freedom(self, tile: Block) -> tuple[Floats, Floats, Floats]:
        rough, z, residuals = self._corrected(tile)
        return z.high, residuals, (-(rough * z).T.folded() + Double(1.0)).high
