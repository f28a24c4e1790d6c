"""Which transform of the target a prediction undoes."""

from lineal.design.syntax import Node
from lineal.solvers.retransformation import LOG_OF_BASE, Inverse


def inverse_of(target: Node) -> Inverse | None:
    known = target.kind == "call" and target.value in (*LOG_OF_BASE, "sqrt")
    return Inverse(target.value) if known else None
