"""Datasets whose blocks are computed from another's."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lineal.data.batch import Result
from lineal.design.dataset import Dataset, Reduced, Renumber
from lineal.design.layout import Layout
from lineal.estimators.instruments.products import Products
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import EPSILON, Floats, row_norms
from lineal.linalg.block import Block, Columns, LinearMap
from lineal.linalg.double_double import Double, row_products, two_sum

_HARMLESS_CANCELLATION = 1e4


class Combined:
    """block -> a column for each combination of the balanced columns.

    Each keeps twelve digits of its entry in `sizes`, in double-double if it has to.
    """

    def __init__(self, products: Products, combinations: Double, sizes: Floats) -> None:
        self._columns, self._combinations = products.columns, combinations
        self._shift, self._scale = products.shift, products.scale
        parts = row_norms(combinations.high * (products.norms + products.offsets))
        self._precise = bool(((parts > _HARMLESS_CANCELLATION * sizes) & (sizes > 0)).any())
        with np.errstate(all="ignore"):
            matrix = combinations.high.T * products.scale[:, None]
            matrix[0] -= products.shift @ matrix
        self._precise |= not np.isfinite(matrix).all()
        self._terms, self._target = LinearMap(self._columns, matrix[:-1], None), matrix[-1]

    def for_a_kernel(self) -> Floats | None:
        """Returns the rows that multiply [target, dense columns, 1], if that is all it takes."""
        if self._precise or self._columns.groups:
            return None
        terms = self._terms.matrix
        constant = terms[0] * self._columns.intercept
        return np.vstack([self._target, terms[self._columns.dense], constant]).T.copy()

    def __call__(self, block: Block) -> Floats:
        if self._precise:
            return np.concatenate([self._precisely(t) for t in block.tiles(len(self._shift))])
        found = self._terms(block)
        for index in np.flatnonzero(self._target):
            found[:, index] += self._target[index] * block.target
        return found

    def _precisely(self, tile: Block) -> Floats:
        given = np.column_stack([self._columns.expanded(tile), tile.target])
        balanced = Double(*two_sum(given, -self._shift)).map(lambda part: part * self._scale)
        return row_products(balanced, self._combinations).high


def _after(
    change: Callable[[Block], Block], function: Callable[[Block], Result], block: Block
) -> Result:
    return function(change(block))


class View(Dataset):
    """Changes each block as it is read. The source has had its first pass."""

    def __init__(
        self, source: Dataset, change: Callable[[Block], Block], layout: Layout, columns: Columns
    ) -> None:
        self._source, self._change, self._layout, self._columns = source, change, layout, columns
        self.intercept, self.rounding = columns.intercept, EPSILON
        self.cells_in_memory = source.cells_in_memory

    @functools.cached_property
    def nested_degrees(self) -> int:  # type: ignore[override]
        """Asked for late, since a streamed source learns it in the pass for clustered errors."""
        return self._source.nested_degrees

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def columns(self) -> Columns:
        return self._columns

    def sample(self) -> Block:
        return self._change(self._source.sample())

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        return self._source.scan(functools.partial(_after, self._change, function), keys=keys)

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        *,
        renumber: Renumber[Result] | None = None,
        unchecked: bool = False,
        keys: bool = False,
    ) -> Reduced[Result]:
        run = functools.partial(_after, self._change, function)
        return Reduced(self._source.reduce(run, merge, keys=keys).value, self._layout)


class HeldView(View):
    """The same, computed once and kept in memory."""

    @functools.cached_property
    def _blocks(self) -> list[Block]:
        return list(super().scan(replace, keys=True))

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        return ordered_map(function, self._blocks)

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        *,
        renumber: Renumber[Result] | None = None,
        unchecked: bool = False,
        keys: bool = False,
    ) -> Reduced[Result]:
        return Reduced(functools.reduce(merge, self.scan(function)), self._layout)
