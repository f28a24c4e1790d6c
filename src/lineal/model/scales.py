"""From the formula's scale back to the target's own units."""

import math
from typing import Any, NamedTuple

import numpy as np

from lineal.design.syntax import Node

_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


class Inverse(NamedTuple):
    """`library` is NumPy for arrays, or PyTorch for tensors."""

    function: str

    def quantile(self, fit: Any, library: Any = np) -> Any:
        """Monotone, so it carries medians and limits across."""
        if self.function == "sqrt":
            return fit.clip(0) ** 2
        undo = library.expm1 if self.function == "log1p" else library.exp
        return undo(fit * _LOG_OF_BASE[self.function])

    def mean(self, fit: Any, loss: Any, library: Any = np) -> Any:
        """Under Gaussian noise whose variance is twice the `loss`."""
        if self.function == "sqrt":
            return self.quantile(fit) + 2 * loss
        return self.quantile(fit + _LOG_OF_BASE[self.function] * loss, library)


def inverse_of(target: Node) -> Inverse | None:
    known = target.kind == "call" and target.value in (*_LOG_OF_BASE, "sqrt")
    return Inverse(target.value) if known else None


def half_variance(noise: str, loss: float) -> float:
    """The `loss` for `Inverse.mean`. Only Gaussian noise sets the mean apart from the median."""
    return loss if noise == "gaussian" else 0.0
