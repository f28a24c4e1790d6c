"""Which transform of the target a prediction undoes."""

from lineal.estimators.retransformation import LOG_OF_BASE, Inverse
from lineal.formula.parser import Node


def inverse_of(target: Node) -> Inverse | None:
    known = target.kind == "call" and target.value in (*LOG_OF_BASE, "sqrt")
    return Inverse(target.value) if known else None
