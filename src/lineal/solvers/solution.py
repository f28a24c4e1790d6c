"""What a solver hands to the model."""

from dataclasses import dataclass

import numpy as np

from lineal.blocks import Columns, LinearMap
from lineal.numerics.arrays import Floats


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

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.aliases)

    def fitted(self, columns: Columns) -> LinearMap:
        coef = np.nan_to_num(self.coef)
        if columns.intercept:
            coef[0] = self.level
        return LinearMap(columns, coef, self.shift)
