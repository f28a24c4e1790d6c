"""Which transform of the target a prediction undoes."""

from typing import Literal

from lineal.design.design import Design
from lineal.estimators.retransformation import LOG_OF_BASE, Inverse
from lineal.formula.parser import Node

Scale = Literal["target", "formula"]


def inverse_of(target: Node) -> Inverse | None:
    """Returns the inverse of a left side such as log(price), or None if predictions keep it."""
    known = target.kind == "call" and target.value in (*LOG_OF_BASE, "sqrt")
    return Inverse(target.value) if known else None


def own_target(design: Design) -> Node:
    """Returns what `predict` predicts: for log(price), price."""
    target = design.target.parts[0] if inverse_of(design.target) else design.target
    return target.parts[0] if target.kind == "call" and target.value == "I" else target
