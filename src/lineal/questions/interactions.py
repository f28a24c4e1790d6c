"""How much a column moves the fit through terms that are products with other columns.

Such a fit is u(x)·v(z), for x the column and z the rest. So its variance over x, averaged over z,
follows from the covariance of u and the mean products of v, without pairing any rows.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lineal.design.design import Design
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array, Floats
from lineal.questions.scatter import Scatter, norms, triangle
from lineal.questions.term_sums import terms_of

_TILE_CELLS = 1 << 18
_MOST_PRODUCTS = 64  # that one expression is multiplied out to
_ONE = Node("number", "1")
_Sum = list[tuple[float, tuple[Node, ...]]]
# For each variable, its levels' codes as a vector or its numbers as a matrix.
Values = Mapping[Node, Array]


class Product(NamedTuple):
    """Variables of at most one column each, and coefficients with an axis for each of them."""

    variables: tuple[Node, ...]
    coef: Floats


def coefficient_tables(design: Design, coef: Floats) -> dict[tuple[Node, ...], Floats]:
    """Returns each term's coefficients, as `Term.table` does, with a place for unseen levels."""
    tables = {tuple(term.variables): term.table(coef) for term in terms_of(design)}
    for factor, shares in zip(design.factors, design.shares, strict=False):
        for term in (term for term in tables if factor in term):  # for an unseen level
            average = np.tensordot(shares, tables[term], (0, axis := term.index(factor)))
            tables[term] = np.concatenate([tables[term], np.expand_dims(average, axis)], axis)
    return tables


def as_products(variables: Sequence[Node], table: Floats) -> list[Product] | None:
    """Multiplies a term out, so that I(a * b) is as a:b. Some, such as log(a + b), cannot be."""
    if not all(sums := list(map(_multiplied_out, variables))):
        return None
    products = []
    for chosen in itertools.product(*sums):
        sizes = zip(chosen, table.shape, strict=True)
        shape = [size for (_, nodes), size in sizes for _ in nodes]
        sign = math.prod(sign for sign, _ in chosen)
        nodes = tuple(node for _, nodes in chosen for node in nodes)
        products.append(Product(nodes, sign * table.reshape(shape)))
    return products


def _multiplied_out(node: Node) -> _Sum:
    """Returns signed products of expressions in one column, or nothing if there are no such."""
    if len(node.columns) < 2:
        return [(1.0, (node,))]
    if node.kind == "negative":
        return [(-sign, nodes) for sign, nodes in _multiplied_out(node.parts[0])]
    if node.kind == "call" and node.value in ("I", "offset"):
        return _multiplied_out(node.parts[0])
    if node.kind != "chain" or not {"+", "-", "*", "/"}.issuperset(node.labels[1:]):
        return []
    total = _multiplied_out(node.parts[0])
    for operator, part in zip(node.labels[1:], node.parts[1:], strict=True):
        more = _multiplied_out(part)
        if not total or not more or (operator == "/" and more[1:]):
            return []
        if operator == "/":
            sign, nodes = more[0]
            more = [(sign, tuple(Node("chain", "", (_ONE, n), ("", "/")) for n in nodes))]
        if operator in "+-":
            total += [(sign if operator == "+" else -sign, nodes) for sign, nodes in more]
        else:
            total = [(a * b, left + right) for a, left in total for b, right in more]
        if len(total) > _MOST_PRODUCTS:
            return []
    return total


class Sides(NamedTuple):
    """The joint scatter of u, and the triangular factor of the products of v."""

    own: Scatter
    rest: Floats

    def merged(self, other: "Sides") -> "Sides":
        return Sides(self.own.merged(other.own), triangle(self.rest, other.rest))

    @property
    def deviation(self) -> float:
        products = self.own.deviation @ (self.rest.T / math.sqrt(self.own.weight))
        return float(norms(products.reshape(1, -1))[0])


class _Basis(NamedTuple):
    """The variables on the narrower side of some products, whose columns are written out."""

    is_own: bool
    variables: tuple[Node, ...]
    sizes: tuple[int, ...]


class Interaction:
    """All the products that hold one column."""

    def __init__(self, column: str, products: Sequence[Product]) -> None:
        self._bases: dict[_Basis, list[Product]] = {}
        for variables, coef in products:
            own = [axis for axis, v in enumerate(variables) if column in v.columns]
            rest = [axis for axis in range(len(variables)) if axis not in own]
            widths = [math.prod(coef.shape[axis] for axis in side) for side in (own, rest)]
            narrow, wide = (own, rest) if (is_own := widths[0] <= widths[1]) else (rest, own)
            table = coef.transpose(wide + narrow)
            basis = _Basis(is_own, tuple(variables[a] for a in narrow), table.shape[len(wide) :])
            table = table.reshape(*table.shape[: len(wide)], -1)
            other_side = Product(tuple(variables[axis] for axis in wide), table)
            self._bases.setdefault(basis, []).append(other_side)

    def sides(self, values: Values, alone: Floats, weights: Floats | None) -> Sides:
        """`alone` is what the column adds through the terms that hold no other."""
        return functools.reduce(Sides.merged, self._tiles(values, alone, weights))

    def _tiles(self, values: Values, alone: Floats, weights: Floats | None) -> Iterator[Sides]:
        width = 1 + sum(math.prod(basis.sizes) for basis in self._bases)
        step = max(4 * width, _TILE_CELLS // width)
        for start in range(0, len(alone), step):
            rows = slice(start, start + step)
            count = len(alone[rows])
            own, rest = [alone[rows, None]], [np.ones((count, 1))]
            for basis, products in self._bases.items():
                written = _expanded([values[v][rows] for v in basis.variables], basis.sizes, count)
                summed = np.zeros(written.shape)
                for variables, coef in products:
                    summed += _contracted([values[v][rows] for v in variables], coef, count)
                own.append(written if basis.is_own else summed)
                rest.append(summed if basis.is_own else written)
            some, others = None if weights is None else weights[rows], np.hstack(rest)
            if some is not None:
                others *= np.sqrt(some)[:, None]
            yield Sides(Scatter.of(np.hstack(own).T, some, jointly=True), triangle(others))


def _expanded(values: Sequence[Array], sizes: Sequence[int], rows: int) -> Floats:
    """Returns each row's products of the variables' columns, the last varying fastest."""
    found = np.ones((rows, 1))
    for each, size in zip(values, sizes, strict=True):
        columns = each if each.ndim == 2 else each[:, None] == np.arange(size)
        found = (found[:, :, None] * columns[:, None, :]).reshape(rows, -1)
    return found


def _contracted(values: Sequence[Array], coef: Floats, rows: int) -> Floats:
    """Returns each row's sum over all the axes but the last. Levels are looked up."""
    coded = [axis for axis, each in enumerate(values) if each.ndim == 1]
    plain = [axis for axis, each in enumerate(values) if each.ndim == 2]
    numbers = _expanded([values[axis] for axis in plain], [coef.shape[a] for a in plain], rows)
    table = coef.transpose(*coded, *plain, -1)
    table = table.reshape(*table.shape[: len(coded)], numbers.shape[1], -1)
    if not coded:
        return numbers @ table
    found: Floats = np.einsum("ij,ijk->ik", numbers, table[tuple(values[a] for a in coded)])
    return found
