"""A term's part of the fit, and the sums of its columns, without building those columns.

A term is a product of `Factors`, one for each of its variables: a category's codes, or numbers
with a column for each of a basis. One of a single row stands for every row.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from lineal.design.design import Design
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.formula.terms import baseline_dropped
from lineal.linalg.arrays import Array, Floats, Ints, is_sparse
from lineal.linalg.block import ONES, Block, Columns

Factors = Sequence[Array]


class Weights:
    """A weight and a group for each row, and the sums by group that have been taken with them."""

    def __init__(self, values: Floats, groups: Ints, count: int) -> None:
        self.values, self.groups, self.count = values, groups, count
        self._of_block: Floats | None = None
        # Each level of a category asks for the same sums of the term's other variables.
        self._last: dict[int, tuple[Factors, Floats]] = {}

    def times(self, values: Floats) -> "Weights":
        return Weights(self.values * values, self.groups, self.count)

    @cached_property
    def total(self) -> Floats:
        return self._by_cell(self.values, None, 1)[:, 0]

    def of(self, values: Floats) -> Floats:
        """Returns each group's weighted sum."""
        return self.total * values if len(values) == 1 else self.times(values).total

    def _by_cell(self, values: Floats, cells: Ints | None, size: int) -> Floats:
        if self.count > 1:
            cells = self.groups if cells is None else self.groups * size + cells
        if cells is None:
            return np.full((1, 1), values.sum())
        sums = np.asarray(np.bincount(cells, values, self.count * size), np.float64)
        return sums.reshape(self.count, size)

    def of_product(self, factors: Factors, sizes: Sequence[int], key: int) -> Floats:
        """Returns sums with an axis for the groups, and one for each factor; codes come first."""
        if not factors:
            return self.total
        earlier, found = self._last.get(key, ((), self.values))
        if list(map(id, earlier)) != list(map(id, factors)):
            cells, size, products = _cells_and_numbers(factors, sizes)
            sums = [
                self._by_cell(reduce(np.multiply, product, self.values), cells, size)
                for product in products
            ]
            found = np.stack(sums, axis=-1).reshape(self.count, *sizes)
            self._last[key] = factors, found
        return found

    def of_block(self, block: Block, columns: Columns) -> Floats:
        """Returns the sums of every column of the design matrix."""
        if self._of_block is None:
            sums = np.zeros((self.count, columns.size + 1))  # the last column is for baselines
            sums[:, 0] = self.total
            sums[:, columns.dense] = self._of_matrix(block.numbers)
            for group, positions in zip(columns.groups, columns.positions, strict=True):
                sizes = dict(zip(group.factors, positions.shape, strict=False))
                cells, size = block.cells(group.factors, sizes), math.prod(sizes.values())
                for index, value in enumerate(group.values):
                    values = self.values if value == ONES else self.values * block.slopes[:, value]
                    sums[:, positions[..., index].ravel()] = self._by_cell(values, cells, size)
            self._of_block = sums[:, :-1]
        return self._of_block

    def _of_matrix(self, matrix: Array) -> Floats:
        if self.count == 1:
            return np.asarray(self.values @ matrix)
        from scipy.sparse import csc_array

        starts = np.arange(len(self.values) + 1)
        sums: Any = (
            csc_array((self.values, self.groups, starts), (self.count, len(self.values))) @ matrix
        )
        return np.asarray(sums.toarray() if is_sparse(sums) else sums)


def _are_codes(factor: Array) -> bool:
    return bool(factor.dtype.kind == "i")


def _cells_and_numbers(
    factors: Factors, sizes: Sequence[int]
) -> tuple[Ints | None, int, Iterator[tuple[Floats, ...]]]:
    """Returns each row's cell among the categories, how many there are, and what to multiply."""
    cells, count, numbers = None, 1, []
    for factor, size in zip(factors, sizes, strict=True):
        if _are_codes(factor):
            cells, count = factor if cells is None else cells * size + factor, count * size
        else:
            numbers.append(factor.reshape(len(factor), size).T)
    return cells, count, itertools.product(*numbers)


def _as_row(factor: Array, size: int) -> Floats:
    return (np.arange(size) == factor[0]) * 1.0 if _are_codes(factor) else factor.reshape(size)


class Term(NamedTuple):
    """A whole term of a design, and the shape of its coefficients."""

    variables: tuple[Node, ...]
    span: slice  # among the model's coefficients
    sizes: tuple[int, ...]  # each variable's levels or columns
    kept: tuple[slice, ...]  # those of them that are not a baseline

    def _split(self, factors: Factors) -> tuple[list[int], list[int]]:
        """Returns the places of the factors that vary, codes first, and of those that do not."""
        varying = [i for i, factor in enumerate(factors) if len(factor) > 1]
        fixed = [i for i, factor in enumerate(factors) if len(factor) == 1]
        return sorted(varying, key=lambda i: not _are_codes(factors[i])), fixed

    def table(self, coef: Floats) -> Floats:
        """Returns its coefficients, with an axis for each variable and 0 at a baseline."""
        table = np.zeros(self.sizes)
        table[self.kept] = coef[self.span].reshape(table[self.kept].shape, order="F")
        return table

    def fit(self, factors: Factors, coef: Floats) -> Floats:
        """Returns what it adds to each row's fit, or one number if that is the same for all."""
        varying, fixed = self._split(factors)
        table = self.table(coef).transpose(*varying, *fixed)
        for i in reversed(fixed):
            table = table @ _as_row(factors[i], self.sizes[i])
        cells, size, products = _cells_and_numbers(
            [factors[i] for i in varying], [self.sizes[i] for i in varying]
        )
        parts = []
        for column, product in zip(np.reshape(table, (size, -1)).T, products, strict=True):
            part = column if cells is None else column.take(cells)
            for values in product:
                part = part * values
            parts.append(part)
        return sum(parts[1:], parts[0])

    def sums(self, factors: Factors, weights: Weights) -> Floats:
        """Returns the weighted sum of each of its columns, in a row for each group."""
        varying, fixed = self._split(factors)
        table = weights.of_product(
            [factors[i] for i in varying], [self.sizes[i] for i in varying], self.span.start
        )
        for i in fixed:
            table = np.multiply.outer(table, _as_row(factors[i], self.sizes[i]))
        table = table.transpose(0, *np.argsort([*varying, *fixed]) + 1)[:, *self.kept]
        return table.reshape(weights.count, -1, order="F")


def terms_of(design: Design) -> list[Term]:
    """Returns each whole term with the shape and the places of its coefficients."""
    counts = dict(zip(design.factors, map(len, design.levels), strict=True))
    dropped = baseline_dropped(
        design.terms, design.has_constant, design.is_factor, design.loose_baselines
    )
    return [
        Term(
            term,
            slice(span.start, span.stop),
            tuple(counts.get(v) or functions.width(v) for v in term),
            tuple(slice(int(v in baselines and not design.all_levels), None) for v in term),
        )
        for term, span, baselines in zip(design.terms, design.spans.values(), dropped, strict=True)
    ]
