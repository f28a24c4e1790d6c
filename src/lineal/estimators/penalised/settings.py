"""The penalties. Each adds to the weighted mean of ½(ŷ − y)² the term

    alpha · (l1_ratio · |w|₁ + ½ (1 − l1_ratio) · |w|²)

where w are the coefficients of the standardised columns, without the intercept.
"""

import math
import numbers
from dataclasses import KW_ONLY, dataclass, field

from lineal.errors import LinealError, check_whole, quoted


@dataclass(frozen=True)
class ElasticNet:
    """Both penalties, mixed by `l1_ratio`. `alpha=None` is chosen by cross-validation.

    With `standardize=False`, the coefficients are penalised in the data's own units. `folds` and
    `seed` fix the folds, whose held-out errors also give the prediction intervals.
    """

    alpha: float | None = None
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = True
    folds: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        alpha, ratio = self.alpha, self.l1_ratio
        if alpha is not None and not (isinstance(alpha, numbers.Real) and 0 < alpha < math.inf):
            raise LinealError(
                f"alpha is {quoted(alpha)}; give a positive number, or None to choose one. "
                "For 0, leave out the penalty."
            )
        if not isinstance(ratio, numbers.Real) or not 0 <= ratio <= 1:
            raise LinealError(f"l1_ratio is {quoted(ratio)}; give a number from 0 to 1.")
        check_whole("folds", self.folds, 2)
        check_whole("seed", self.seed, 0)


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """Shrinks every coefficient: alpha · ½|w|². See `ElasticNet` for the options."""

    l1_ratio: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """Sets some coefficients to exactly 0: alpha · |w|₁. See `ElasticNet` for the options."""

    l1_ratio: float = field(default=1.0, init=False, repr=False)
