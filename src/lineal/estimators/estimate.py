"""What every estimator returns. All that follows a fit reads this, and nothing else of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lineal.data.batch import ColumnType
from lineal.design.spread import Spread
from lineal.inference.covariance import Covariance
from lineal.inference.intervals import IntervalRule, ScaledErrors
from lineal.inference.wald import FTest
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation, Solution
from lineal.notes import Note, Unavailable

Setting = str | bool | int | float

NO_PATH = Unavailable("only a closed-form fit with a penalty of alpha=None has a path")
NO_EFFECTS = Unavailable("the formula absorbs no effects, as y ~ x | firm does")
NO_INSTRUMENTS = Unavailable("the formula has no instruments, as y ~ x | d ~ z has")


class PenaltyPath(NamedTuple):
    """An entry, or a row, for each alpha that cross-validation tried."""

    alphas: Floats
    errors: Floats  # the held-out mean square
    spreads: Floats  # its standard error over the folds
    nonzero: Floats
    coef: Floats  # has no columns if there are very many terms


class TypicalError(NamedTuple):
    """The root mean square error to expect of a new row of weight 1."""

    size: float
    held_out: bool = False  # and not from the training rows' own residuals


class InstrumentTests(NamedTuple):
    """What two-stage least squares says of its instruments."""

    first_stages: Mapping[str, FTest]  # by endogenous term: that the instruments do not move it
    overidentification: tuple[str, float, int] | Unavailable  # a name, chi-squared, and its df


@dataclass(frozen=True, slots=True)
class Estimate:
    """What a method cannot give is `Unavailable`. What the data leaves undefined is NaN."""

    method: str  # in words, such as "least squares"
    solution: Solution  # the coefficients, the sums of squares and the degrees of freedom
    sigma: float | Unavailable
    loglik: float | Unavailable
    typical_error: TypicalError
    covariance: Covariance | Unavailable
    leverage: Factorisation | Unavailable
    intervals: IntervalRule | Unavailable  # for a new observation
    # Whether the fit is the target's exact projection, on which ANOVA and Cook's distance rest.
    projection: Literal[True] | Unavailable
    predicts_mean: bool = True  # and not another centre of the noise
    shrunk: bool = False  # whether the coefficients are pulled towards 0 on purpose
    converged: bool = True
    # The options of `fit` that chose the estimator, such as noise, and what it settled on.
    settings: Mapping[str, Setting] = field(default_factory=dict)
    history: tuple[float, ...] = ()  # the loss after each epoch
    path: PenaltyPath | Unavailable = NO_PATH
    notes: tuple[Note, ...] = ()
    within_r2: float | Unavailable = NO_EFFECTS
    instruments: InstrumentTests | Unavailable = NO_INSTRUMENTS

    @property
    def spread(self) -> Spread | None:
        """What the limits for a new observation follow, unless they have one sigma."""
        return self.intervals.spread if isinstance(self.intervals, ScaledErrors) else None

    @property
    def spread_types(self) -> Mapping[str, ColumnType]:
        """The types of the columns that those limits need."""
        return self.spread.types if self.spread else {}
