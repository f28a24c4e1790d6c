"""What a solver finds: a line, its sums of squares and, from the closed form, a factorisation."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from lineal.linalg.arrays import Floats
from lineal.linalg.block import Columns, LinearMap
from lineal.linalg.triangular import invert_upper

PROMISED_ERROR = 1e-10
# The relative error of a sum of products, in float64 and in double-double. Sums of repeated values,
# whose roundings all lean one way, come nearest to it.
PLAIN_NOISE, EXTENDED_NOISE = 1.5e-15, 1e-30


@dataclass(frozen=True, slots=True)
class Alias:
    """A term that adds nothing: `relation` · (row − shift) is zero in every training row."""

    term: int
    relation: Floats
    slack: float  # how far from zero rounding alone can take it


@dataclass(frozen=True, slots=True)
class Solution:
    """Coefficients, with the rows taken about `shift`, where nothing cancels."""

    coef: Floats  # NaN where aliased
    shift: Floats  # for each term
    level: float  # the intercept of the shifted columns
    rows: int
    weight: float  # the sum of the weights
    log_weights: float
    residual_norm: float  # √(Σ weight · residual²)
    explained_norm: float  # likewise, of what the fit removed from them; negative if it added
    aliases: tuple[Alias, ...]
    absorbed: int = field(default=0, kw_only=True)  # the degrees of freedom that effects take
    # Of each column about the shift, where no factorisation gives them.
    means: Floats | None = field(default=None, kw_only=True)

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.aliases)

    @property
    def df_resid(self) -> int:
        return self.rows - self.rank - self.absorbed

    def fitted(self, columns: Columns) -> LinearMap:
        """Returns the map from a block to its fitted values."""
        coef = np.nan_to_num(self.coef)
        if columns.intercept:
            coef[0] = self.level
        return LinearMap(columns, coef, self.shift if self.shift.any() else None)


@dataclass(frozen=True, slots=True)
class Factorisation(Solution):
    """A solution with the geometry of its rows, from which errors and leverage follow."""

    whitener: Floats  # lower triangular W with WᵀW = (XᵀX)⁻¹, for shifted and weighted X
    unit_se: Floats  # standard errors if sigma were 1
    error: float = 0.0  # estimated relative error of the worst coefficient or standard error

    def factor(self) -> Floats:
        """Returns R with RᵀR = XᵀX for shifted columns, and a row for each term not aliased."""
        if not self.aliases:
            return invert_upper(self.whitener.T)
        kept = np.flatnonzero(~np.isnan(self.coef))
        factor = np.zeros((len(kept), len(self.coef)))
        factor[:, kept] = np.linalg.inv(self.whitener[np.ix_(kept, kept)].T)
        for alias in self.aliases:
            factor[:, alias.term] = -factor[:, kept] @ alias.relation[kept]
        return factor


def with_squares(solution: Factorisation, squares: float, unit: float) -> Factorisation:
    """Returns the solution with another fit's residual sum of squares, given in `unit` squared."""
    total = (solution.explained_norm / unit) ** 2 + (solution.residual_norm / unit) ** 2
    explained = signed_root(total - squares) * unit
    return replace(solution, residual_norm=math.sqrt(squares) * unit, explained_norm=explained)


def correct_digits(error: float) -> int:
    """Returns the digits that a relative error leaves."""
    return max(0, math.floor(-math.log10(error)))


def signed_root(square: float) -> float:
    return math.copysign(math.sqrt(abs(square)), square)


def solution_at_shift(
    coef: Floats,
    shift: Floats,
    intercept: bool,
    *,
    rows: int,
    weight: float,
    log_weights: float,
    variance: float,
    squares: float,
    means: Floats | None = None,
) -> Solution:
    """Returns the solution for coefficients whose intercept is the fit at `shift`.

    `variance` is the target's, and `squares` the residuals' weighted sum.
    """
    level, coef = float(coef[0]) if intercept else 0.0, coef.copy()
    coef[0] -= shift @ coef
    residual, explained = math.sqrt(squares), signed_root(variance * weight - squares)
    sums = rows, weight, log_weights, residual, explained
    return Solution(coef, shift, level, *sums, (), means=means)
