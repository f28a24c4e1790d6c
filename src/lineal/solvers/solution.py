"""What a solver hands to the model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.blocks import Columns, LinearMap
from lineal.numerics.arrays import Floats, invert_upper

SETTLED_GAP = 1e-9  # the largest duality gap, over the target's variance, of a converged fit


@dataclass(frozen=True, slots=True)
class Alias:
    """A term that adds nothing: `relation` · (row − shift) is zero in every training row."""

    term: int
    relation: Floats
    slack: float  # how far from zero rounding alone can take it


@dataclass(frozen=True, slots=True)
class Training:
    """How SGD went."""

    history: tuple[float, ...]
    batch_size: int
    learning_rate: float
    unsettled: tuple[int, ...] = ()  # terms, worst first


@dataclass(frozen=True, slots=True)
class NoiseFit:
    """What a Huber or Laplace fit found of the noise."""

    name: str
    scale: float
    objective: float  # the mean loss
    unit_error: float | None  # what sigma is to least squares' standard errors
    settled: bool


class PenaltyPath(NamedTuple):
    """An entry, or a row, for each alpha that cross-validation tried."""

    alphas: Floats
    errors: Floats  # the held-out mean square
    spreads: Floats  # its standard error over the folds
    nonzero: Floats
    coef: Floats  # has no columns if there are very many terms


@dataclass(frozen=True, slots=True)
class PenaltyFit:
    alpha: float
    l1_ratio: float
    standardize: bool
    gap: float  # the duality gap, over the target's variance
    held_out: Floats  # sizes of held-out errors times √weight, at evenly spaced ranks
    path: PenaltyPath | None = None


@dataclass(frozen=True, slots=True)
class Solution:
    """Coefficients, with the geometry of the rows taken about `shift`, where nothing cancels."""

    coef: Floats  # NaN where aliased
    shift: Floats  # for each term
    level: float  # the intercept of the shifted columns
    rows: int
    weight: float  # the sum of the weights
    log_weights: float
    residual_norm: float  # √(Σ weight · residual²)
    explained_norm: float  # likewise, of what the fit removed from them; negative if it added
    whitener: Floats | None  # lower triangular W with WᵀW = (XᵀX)⁻¹, for shifted and weighted X
    unit_se: Floats  # standard errors if sigma were 1
    aliases: tuple[Alias, ...] = ()
    error: float = 0.0  # estimated relative error of the worst coefficient or standard error
    training: Training | None = None
    noise: NoiseFit | None = None
    penalty: PenaltyFit | None = None

    @property
    def settled(self) -> bool:
        if self.training:
            return not self.training.unsettled
        if self.noise:
            return self.noise.settled
        return not self.penalty or self.penalty.gap <= SETTLED_GAP

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.aliases)

    def fitted(self, columns: Columns) -> LinearMap:
        coef = np.nan_to_num(self.coef)
        if columns.intercept:
            coef[0] = self.level
        return LinearMap(columns, coef, self.shift if self.shift.any() else None)

    def factor(self) -> Floats:
        """R, with a row for each term that is not aliased, where RᵀR = XᵀX for shifted columns."""
        assert self.whitener is not None
        if not self.aliases:
            return invert_upper(self.whitener.T)
        kept = np.flatnonzero(~np.isnan(self.coef))
        factor = np.zeros((len(kept), len(self.coef)))
        factor[:, kept] = np.linalg.inv(self.whitener[np.ix_(kept, kept)].T)
        for alias in self.aliases:
            factor[:, alias.term] = -factor[:, kept] @ alias.relation[kept]
        return factor


def signed_root(square: float) -> float:
    return math.copysign(math.sqrt(abs(square)), square)


def without_errors(
    coef: Floats,
    shift: Floats,
    intercept: bool,
    *,
    rows: int,
    weight: float,
    log_weights: float,
    variance: float,
    squares: float,
) -> Solution:
    """From a solver that has no standard errors. The intercept in `coef` is the fit at `shift`.

    `variance` is the target's, and `squares` the residuals' weighted sum.
    """
    level, coef = float(coef[0]) if intercept else 0.0, coef.copy()
    coef[0] -= shift @ coef
    explained = signed_root(variance * weight - squares) if variance else 0.0
    return Solution(
        coef,
        shift,
        level,
        rows,
        weight,
        log_weights,
        math.sqrt(squares),
        explained,
        None,
        np.full(len(coef), np.nan),
    )
