"""A dataset whose blocks are computed from another's."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from lineal.data.batch import Result
from lineal.design.dataset import Dataset, Reduced, Renumber
from lineal.design.layout import Layout
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import EPSILON
from lineal.linalg.block import Block, Columns


def _after(
    change: Callable[[Block], Block], function: Callable[[Block], Result], block: Block
) -> Result:
    return function(change(block))


class MappedDataset(Dataset):
    """Applies `change` to each block of a source that has had its first pass.

    A change that makes new columns gives their `layout` and `columns`, and they are float64.
    """

    def __init__(
        self,
        source: Dataset,
        change: Callable[[Block], Block],
        layout: Layout | None = None,
        columns: Columns | None = None,
    ) -> None:
        self._source, self._change = source, change
        self._layout, self._columns = layout or source.layout, columns or source.columns
        self.rounding = EPSILON if columns else source.rounding
        self.intercept, self.cells_in_memory = self._columns.intercept, source.cells_in_memory
        self._held: list[Block] | None = None

    def hold(self) -> None:
        """Computes the blocks now, and keeps them in memory for all later passes."""
        self._held = list(self.scan(replace, keys=True))

    @functools.cached_property
    def nested_degrees(self) -> int:  # type: ignore[override]
        """The source's, which a streamed one learns only in the pass for clustered errors."""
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
        if self._held is not None:
            return ordered_map(function, self._held)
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
        if self._held is not None:
            return super().reduce(function, merge)
        run = functools.partial(_after, self._change, function)
        return Reduced(self._source.reduce(run, merge, keys=keys).value, self._layout)
