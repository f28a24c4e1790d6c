"""The slope of an expression in one of its parts, by the chain rule."""

from collections.abc import Iterator

import numpy as np

from lineal.formula import bases, conditions, evaluation, functions
from lineal.formula.evaluation import Scope, evaluate
from lineal.formula.functions import FUNCTIONS, OPERATORS
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats


def _inner(node: Node) -> tuple[Node, ...]:
    """Returns the operands. A lag is a predictor of its own, and so is the mark of a gap."""
    return () if functions.role(node) in ("shift", "missing") else functions.operands(node)


def pieces(node: Node) -> Iterator[Node]:
    """Yields the expression, and every part whose value in the same row goes into it."""
    yield node
    for part in _inner(node):
        yield from pieces(part)


def is_step(node: Node) -> bool:
    """Whether it stays the same as its operands move a little, as a comparison does."""
    if functions.role(node) in ("number", "factor"):
        return FUNCTIONS[node.value].slope is None
    return conditions.is_logical(node) and node.kind != "group"


def has_slope(node: Node, part: Node) -> bool:
    """Whether `part` moves the expression other than in steps."""
    return node == part or (not is_step(node) and any(has_slope(p, part) for p in _inner(node)))


def steps(node: Node, part: Node) -> Iterator[Node]:
    """Yields the outermost pieces through which `part` moves the expression in steps."""
    if node == part or part not in pieces(node):
        return
    joins_others = conditions.operator_of(node) in ("&", "|") and node.columns != part.columns
    if is_step(node) and not joins_others:
        yield functions.bare(node)
    else:
        for each in _inner(node):
            yield from steps(each, part)


@np.errstate(all="ignore")  # callers look for values that are not finite
def slope(node: Node, part: Node, scope: Scope) -> Floats:
    """Returns the derivative in each row, or once for all, of an expression that `has_slope`."""
    if node == part:
        return np.ones(1)
    if node.kind == "chain":
        return _of_chain(node, part, scope)
    inner = slope(node.parts[0], part, scope)
    if node.kind != "call":
        return -inner if node.kind == "negative" else inner
    x, outer = evaluate(node.parts[0], scope), FUNCTIONS[node.value].slope
    if outer:
        return _chained(outer(x, **evaluation.constants_of(node)), inner)
    return (bases.slopes(node.value, evaluation.state_of(node, scope.learned), x).T * inner).T


def _chained(outer: Floats, inner: Floats) -> Floats:
    """What does not move has no slope, even under a root of 0."""
    product = outer * inner
    return product if np.isfinite(product.sum()) else np.where(inner == 0, 0.0, product)


def _of_chain(node: Node, part: Node, scope: Scope) -> Floats:
    first = node.parts[0]
    value = evaluate(first, scope)
    found = slope(first, part, scope) if has_slope(first, part) else None
    for symbol, operand in zip(node.labels[1:], node.parts[1:], strict=True):
        operator, other = OPERATORS[symbol], evaluate(operand, scope)
        assert operator.slope and operator.value
        left, right = operator.slope(value, other)
        found = None if found is None else _chained(left, found)
        if has_slope(operand, part):
            more = _chained(right, slope(operand, part, scope))
            found = more if found is None else found + more
        value = operator.value(value, other)
    assert found is not None
    return found
