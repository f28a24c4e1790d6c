"""How a run of SGD ended."""

from typing import NamedTuple

from lineal.estimators.penalised.fit import PenaltyFit
from lineal.estimators.robust.noise import NoiseFit
from lineal.linalg.solution import Solution


class Outcome(NamedTuple):
    """The solution that a run reached, with the steps that it took."""

    solution: Solution
    history: tuple[float, ...]  # the loss after each epoch
    batch_size: int
    learning_rate: float
    unconverged: tuple[int, ...] = ()  # terms, worst first
    noise: NoiseFit | None = None
    penalty: PenaltyFit | None = None
