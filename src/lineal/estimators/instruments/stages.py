"""Both stages, solved from the cross-products in double-double.

With Q the exogenous columns and the instruments, X̂ is X projected on Q, and V is X − X̂. The
estimate is least squares on the rows (X̂, y − Vβ), whose residuals are the structural y − Xβ.
"""

import math
from dataclasses import replace

import numpy as np

from lineal.estimators.instruments.products import Products, stacked
from lineal.estimators.instruments.split import Split
from lineal.inference.covariance import unit_readers
from lineal.linalg.arrays import Floats, Ints, row_norms
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.block import Columns
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.elimination import Elimination
from lineal.linalg.normal_equations import solve_extended
from lineal.linalg.origin import Origin
from lineal.linalg.rank import ROUNDINGS
from lineal.linalg.solution import EXTENDED_NOISE, PLAIN_NOISE, Factorisation, signed_root


class Stages:
    """The solution of both stages, and what their tests need.

    Its matrices hold combinations of the balanced columns of `Products`.

    basis: orthonormal, and spans Q. Its last `excluded` rows are what the instruments add.
    predicted, unpredicted: X̂ and V, for each endogenous column.
    residual: y − Xβ, as a single row.
    effects: the products of the basis with each endogenous column, and then with the residual.
    idle: the instruments that add nothing to the columns before them.
    unidentified: the endogenous columns that are aliased in X̂, and not in X.
    """

    @np.errstate(all="ignore")
    def __init__(self, products: Products, split: Split) -> None:
        self.products, self.split = products, split
        self._size = len(products.norms)
        self._model = np.append(split.kept, self._size - 1)
        projected = self._first_stage()
        second = self._eliminated(projected[np.ix_(self._model, self._model)], self._model)
        self.residual = self._spread(second.relations.pop(len(split.kept))[None], self._model)
        self.unidentified = self._unidentified(split.kept[list(second.relations)])

        both = stacked(Double(np.eye(self._size)[split.endogenous]), self.residual)
        effects = row_products(self.basis, row_products(both, products.gram))
        self.effects: Floats = effects.high
        squares = products.squares(self.residual)[0]
        # The target loses Vβ: its projection keeps only the fit, and the residual is added whole.
        projected[-1, -1] += squares - (effects[:, -1:] * effects[:, -1:]).folded()[0]
        solution = self._solved(projected[np.ix_(self._model, self._model)])
        if solution.residual_norm:
            norm = signed_root(float((self._total_squares() - squares).high)) / products.scale[-1]
            solution = replace(solution, explained_norm=float(norm))
        self.solution = replace(solution, error=self._error(solution))

    def _eliminated(self, gram: Double, places: Ints) -> Elimination:
        rows = self.products.moments.rows
        compiled = suits_kernels(rows * self._size)
        return Elimination(gram, self.products.tolerance[places], rows, compiled)

    def _spread(self, combinations: Double, places: Ints) -> Double:
        spread = Double(np.zeros((len(combinations.high), self._size)))
        spread[:, places] = combinations
        return spread

    def _first_stage(self) -> Double:
        """Returns the cross-products with X and the target projected on Q."""
        split, gram = self.split, self.products.gram
        later = np.append(split.endogenous, self._size - 1)
        order = np.concatenate([split.exogenous, split.instruments, later])
        first, count = self._eliminated(gram[np.ix_(order, order)], order), len(order) - len(later)
        self.idle = np.intersect1d(order[list(first.relations)], split.instruments)
        self.excluded = len(split.instruments) - len(self.idle)
        # A row of zeros stands for an empty basis.
        rows = first.work[[i for i in range(count) if i not in first.relations] or [-1]]
        self.basis = self._spread(rows[:, self._size :], order)
        parts = rows[:, count : self._size].T
        self.predicted = row_products(parts[:-1], self.basis.T)
        self.unpredicted = Double(np.eye(self._size)[split.endogenous]) - self.predicted
        projected = gram.map(np.copy)
        projected[np.ix_(later, later)] = row_products(parts, parts)
        return projected

    def _unidentified(self, aliased: Ints) -> Ints:
        if len(aliased):
            model = self._model
            found = self._eliminated(self.products.gram[np.ix_(model, model)], model).relations
            aliased = np.setdiff1d(aliased, model[list(found)])
        return aliased

    def _total_squares(self) -> Double:
        gram = self.products.gram
        if not self.products.columns.intercept:
            return gram[-1, -1]
        return gram[-1, -1] - gram[0, -1] * gram[0, -1] * gram[0, 0].reciprocal()

    def _solved(self, gram: Double) -> Factorisation:
        """Solves least squares on these products, taken as those of dense columns."""
        products, intercept = self.products, self.products.columns.intercept
        size, scale = len(self.split.kept), products.scale[self._model]
        dense = self._model[intercept:]
        # A projection is as uncertain as the column that it came from.
        sizes = products.offsets[dense] + np.sqrt(gram.high.diagonal()[intercept:])
        rounding = products.tolerance[dense] / ROUNDINGS / np.where(sizes > 0, sizes, 1.0)
        if intercept:
            ones = np.append(1 / scale[0], np.ones(size))
            gram = gram.map(lambda part: part * ones * ones[:, None])
        else:
            gram = gram.map(lambda part: np.pad(part, (1, 0)))
            gram.high[0, 0] = products.weight
        return solve_extended(
            replace(products.moments, dense=gram, tables=(), groups=()),
            Origin(products.shift[dense], scale=np.append(1.0, scale[intercept:])),
            Columns(size, intercept, np.arange(intercept, size)),
            rounding,
        )

    def _error(self, solution: Factorisation) -> float:
        """Estimates the solution's relative error.

        It is of first order, with each cross-product off by the noise in a random direction.
        """
        products, split = self.products, self.split
        if not products.extended and (len(self.idle) or solution.aliases):
            return math.inf
        if not solution.residual_norm or solution.df_resid <= 0:
            return solution.error if products.extended else math.inf
        noise = EXTENDED_NOISE if products.extended else PLAIN_NOISE
        residual = solution.residual_norm * products.scale[-1]
        whitener = solution.whitener / products.scale[split.kept]
        readers = unit_readers(solution, products.columns.intercept) @ whitener
        unpredicted = np.zeros((len(split.kept), self._size))
        unpredicted[np.isin(split.kept, split.endogenous)] = self.unpredicted.high
        predicted = np.eye(self._size)[split.kept] - unpredicted
        a, b = (row_norms(readers @ each) for each in (predicted, unpredicted))
        spread = np.linalg.norm(self.residual.high)
        leak = np.linalg.norm(self.effects[:, -1] @ self.basis.high)
        moved = noise * (a * spread + b * leak)  # each coefficient, over its unit error
        sizes = np.abs(solution.coef) / solution.unit_se * products.scale[-1]
        coef = moved / np.maximum(sizes, residual / math.sqrt(solution.df_resid))
        # The residuals are not orthogonal to X, so they feel β's error at first order.
        pull = np.linalg.norm(whitener @ (products.gram.high @ self.residual.high[0])[split.kept])
        sigma = (noise * spread * spread / 2 + pull * np.nanmax(moved, initial=0.0)) / residual**2
        worst = np.nanmax([coef, noise * a * (a / 2 + b) + sigma], initial=solution.error)
        return float(worst if products.extended else max(worst, self._error_of_the_tests()))

    def _error_of_the_tests(self) -> float:
        """Estimates the relative error of the first stages' F, after a float64 pass."""
        lengths = self.products.lengths(self.unpredicted)
        if not lengths.all():
            return math.inf
        spreads, reach = row_norms(self.unpredicted.high), row_norms(self.basis.high).max()
        sigmas = lengths / math.sqrt(self.products.moments.rows)
        effects = np.maximum(row_norms(self.effects[-self.excluded :, :-1].T), sigmas)
        errors = reach * reach + (spreads / lengths) ** 2 + 2 * reach * spreads / effects
        return float(PLAIN_NOISE * errors.max(initial=0.0))
