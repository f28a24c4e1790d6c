"""What robust errors are summed from: each row's whitened predictors and its residual."""

import math
import operator
from functools import partial, reduce

import numpy as np

from lineal.design.dataset import Dataset
from lineal.inference.levels import Levels, largest_category
from lineal.linalg.arrays import Floats, power_of_two_above, row_squares
from lineal.linalg.block import Block, Columns, LinearMap
from lineal.linalg.double_double import Double, row_products, sums_by_cell, two_sum
from lineal.linalg.solution import Factorisation

NO_FREEDOM = 1e-9  # 1 − leverage, below which the fit passes through a row
LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}  # of 1 − leverage, by which residuals are divided
_NEWTON_STEPS = 2
_SUMMED_ROWS = 2048


def residual_unit(solution: Factorisation) -> float:
    """Returns the power of two in which residuals are counted, to keep their squares in range."""
    return math.ldexp(1.0, math.frexp(solution.residual_norm)[1] - 1)


class Scores:
    """Gives a tile's whitened predictors and residuals in float64, both times √weight.

    With `levels`, the predictors lack the part that depends on the level alone.
    """

    precise = False
    levels: Levels | None = None

    def __init__(self, solution: Factorisation, columns: Columns) -> None:
        self.solution, self.columns = solution, columns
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
        """Returns the predictors, the residuals and 1 − leverage."""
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
        return np.asarray(z @ self.levels.basis.T + rests)


class PreciseScores(Scores):
    """Scores in double-double, free of the rounding in the solution, which a pass measures.

    The whitener W is taken as exact. Z = XWᵀ is then only nearly orthonormal, so each row is
    multiplied by (ZᵀZ)⁻¹, and the residuals lose the part that Z explains. With `levels`, an
    earlier pass finds each level's means, and Z has only the other terms, less those means.
    """

    precise = True

    def __init__(
        self, solution: Factorisation, dataset: Dataset, norms: Floats, levels: Levels | None
    ) -> None:
        self.solution, self.columns = solution, dataset.columns
        self._columns, self.levels, self.unit = dataset.columns, levels, residual_unit(solution)
        readers, terms = solution.whitener.T, np.arange(self._columns.size)
        coef, aliased = solution.fitted(self._columns).matrix, [a.term for a in solution.aliases]
        if levels:
            self._columns, terms, aliased = levels.other_columns(), levels.others, []
            readers = readers[terms] @ levels.basis
        self.size, self._shift = len(terms), np.append(solution.shift[terms], 0.0)
        # Products are exact relative to a row's largest entry, so the columns are balanced.
        self._balance = power_of_two_above(np.append(norms[terms], norms[-1]))
        matrix = np.zeros((self.size + 1, self.size + 1))
        matrix[:-1, :-1] = readers.T * self._balance[:-1]
        matrix[-1] = np.append(-coef[terms], 1.0) * self._balance / self.unit
        self._matrix = Double(matrix)
        if levels:
            sums = dataset.reduce(partial(self._level_sums, levels), operator.add).value
            self._shares = sums[:, -1].reciprocal().map(lambda part: part * levels.fitted)
            self._means = sums[:, :-1] * self._shares[:, None]
            self.levels = levels.corrected(readers, self._means[:, :-1], self._shares.high)
        products = dataset.reduce(self._products, operator.add).value
        gram = products[:-1, :-1]
        gram.high[aliased, aliased] = 1.0
        self._inverse, identity = Double(np.linalg.inv(gram.high)), Double(np.eye(self.size))
        for _ in range(_NEWTON_STEPS if self.size else 0):
            gap = identity - row_products(self._inverse, gram)
            self._inverse = self._inverse + row_products(gap, self._inverse.T)
        self._explained = products[-1:, :-1]

    def _unweighted(self, tile: Block) -> Double:
        given = np.column_stack([self._columns.expanded(tile), tile.target])
        shifted = Double(*two_sum(given, -self._shift)).map(lambda part: part / self._balance)
        return row_products(shifted, self._matrix)

    def _level_sums(self, levels: Levels, block: Block) -> Double:
        """Each level's weighted sums of the mapped rows, and then of 1."""
        sums = Double(np.zeros((self.size + 2, len(levels))))
        sums.high[-1] = ~levels.fitted  # such a level may be empty
        for tile in block.tiles(self.size + 1, least=_SUMMED_ROWS):
            owners, weights = levels.of(tile), Double(np.asarray(tile.row_weights, np.float64))
            rows = self._unweighted(tile).T * weights
            for index, row in enumerate([*map(rows.__getitem__, range(self.size + 1)), weights]):
                sums[index] += sums_by_cell(owners, len(levels), row.high, row.low)
        return sums.T

    def _mapped(self, tile: Block) -> Double:
        mapped = self._unweighted(tile)
        if self.levels:
            mapped -= self._means[self.levels.of(tile)]
        if tile.weights is None:
            return mapped
        return mapped * Double(np.asarray(tile.weights, np.float64)[:, None]).sqrt()

    def _products(self, block: Block) -> Double:
        columns = (self._mapped(tile).T for tile in block.tiles(self.size + 1))
        return reduce(operator.add, (row_products(each, each) for each in columns))

    def _corrected(self, tile: Block) -> tuple[Double, Double, Floats]:
        mapped = self._mapped(tile)
        if not self.size:
            return mapped[:, :0], mapped[:, :0], mapped.high[:, -1]
        z = row_products(mapped[:, :-1], self._inverse)
        return mapped[:, :-1], z, (mapped[:, -1] - row_products(z, self._explained)[:, 0]).high

    def __call__(self, tile: Block) -> tuple[Floats, Floats]:
        _, z, residuals = self._corrected(tile)
        return z.high, residuals

    def with_freedom(self, tile: Block) -> tuple[Floats, Floats, Floats]:
        rough, z, residuals = self._corrected(tile)
        freedom = Double(np.ones(len(tile)))
        if self.size:
            freedom -= (rough * z).T.folded()
        if self.levels:
            weights = Double(np.asarray(tile.row_weights, np.float64))
            freedom -= self._shares[self.levels.of(tile)] * weights
        return z.high, residuals, freedom.high
