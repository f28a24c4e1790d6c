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
    """A penalty that mixes the lasso and ridge, for `lineal.fit(..., penalty=)`.

    Args:
        alpha: The strength of the penalty. By default it is chosen by cross-validation.
        l1_ratio: The lasso's share of the penalty, from 0 to 1.
        standardize: Penalise the coefficients of standardised columns. With False they are
            penalised in the data's own units.
        folds: The number of folds that choose alpha and give the prediction intervals.
        seed: Fixes which rows go in which fold.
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
    """The penalty alpha · ½|w|², which shrinks every coefficient towards 0.

    The arguments are those of `ElasticNet`, without `l1_ratio`.
    """

    l1_ratio: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """The penalty alpha · |w|₁, which sets some coefficients to exactly 0.

    The arguments are those of `ElasticNet`, without `l1_ratio`.
    """

    l1_ratio: float = field(default=1.0, init=False, repr=False)
