"""The penalty that learns a strength for each term."""

from dataclasses import dataclass
from typing import ClassVar

from lineal.errors import check_whole


@dataclass(frozen=True, kw_only=True)
class Pooling:
    """A penalty that learns how much to shrink each term, and shrinks rare levels most.

    Each category, spline and interaction gets a strength of its own, by marginal likelihood, and
    splines are also smoothed.

    Args:
        folds: The number of folds that give the prediction intervals. They change no coefficient.
        seed: Fixes which rows go in which fold.
    """

    folds: int = 10
    seed: int = 0

    alpha: ClassVar[None] = None  # as for any penalty that takes its strength from the data

    def __post_init__(self) -> None:
        check_whole("folds", self.folds, 2)
        check_whole("seed", self.seed, 0)
