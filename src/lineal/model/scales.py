"""From the formula's scale back to the target's own units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineal.design.syntax import Node
from lineal.numerics.arrays import Floats


class Inverse(NamedTuple):
    quantile: Callable[[Floats], Floats]  # monotone, so it carries medians and limits across
    mean: Callable[[Floats, float], Floats]  # given half the variance of the noise


def _logarithm(base: float, undo: Callable[[Floats], Floats]) -> Inverse:
    return Inverse(undo, lambda fit, loss: undo(fit + math.log(base) * loss))


def _square(fit: Floats) -> Floats:
    return np.square(np.maximum(fit, 0))


_INVERSES = {
    "log": _logarithm(math.e, np.exp),
    "log1p": _logarithm(math.e, np.expm1),
    "log2": _logarithm(2, np.exp2),
    "log10": _logarithm(10, lambda fit: np.power(10.0, fit)),
    "sqrt": Inverse(_square, lambda fit, loss: _square(fit) + 2 * loss),
}


def inverse_of(target: Node) -> Inverse | None:
    return _INVERSES.get(target.value) if target.kind == "call" else None
