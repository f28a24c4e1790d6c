"""The usable rows of an array, as blocks that are views of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from lineal.blocks import Block, Columns, Combine, NotFinite, Result
from lineal.design.syntax import Node
from lineal.design.tally import Tally, refuse_infinite, usable_rows, weightless_rows
from lineal.errors import LinealError
from lineal.execution.threads import ordered_map
from lineal.moments.ranges import column_ranges, joined_ranges
from lineal.numerics.arrays import Array, Floats, Ints, Mask, is_sparse
from lineal.sources import arrays

_FIRST_ROWS = 1024
_MOST_FIRST_CELLS = 1 << 22


@dataclass(frozen=True)
class ArrayDesign:
    """The design `y ~ x1 + ... + xd`, without the cost of building it term by term."""

    width: int
    intercept: bool
    target: ClassVar[Node] = Node("name", "y")

    @property
    def formula(self) -> str:
        ends = self.names[self.intercept :]
        shown = ends if len(ends) < 5 else [ends[0], "...", ends[-1]]
        return "y ~ " + " + ".join(["0"] * (not self.intercept) + shown or ["1"])

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept"] * self.intercept + [f"x{i}" for i in range(1, self.width + 1)]

    @cached_property
    def measured(self) -> list[str]:
        return self.names[self.intercept :]

    @cached_property
    def columns(self) -> Columns:
        size = self.width + self.intercept
        return Columns(size, self.intercept, np.arange(self.intercept, size))

    @property
    def spans(self) -> dict[str, range]:
        return {self.names[i]: range(i, i + 1) for i in self.columns.dense.tolist()}


_narrow_design = cache(ArrayDesign)  # making one shows in a small fit


def row_namer(rows: slice) -> Callable[[int], str]:
    return lambda row: f"Row {rows.start + row * (rows.step or 1)} (counting from 0)"


def _faulty_columns(numbers: Any) -> dict[str, Floats]:
    """Those with a value that is not finite, by name."""
    if is_sparse(numbers):
        faulty = np.unique(numbers.indices[~np.isfinite(numbers.data)])
        columns = numbers[:, faulty].toarray().T
    else:
        faulty = np.flatnonzero(~np.isfinite(numbers).all(axis=0))
        columns = numbers.T[faulty]
    return {f"x{j + 1}": column for j, column in zip(faulty, columns, strict=True)}


class ArrayRows:
    """If `whole`, all the rows make one block. A sparse matrix stays sparse."""

    target = ArrayDesign.target
    ranges: Floats | None = None  # of each column, once the rows have been read through
    _numbered = False
    _only: Callable[[Ints], Mask] | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        intercept: bool,
        missing: str,
        whole: bool = False,
        clusters: Any = None,
    ) -> None:
        self._numbers = self._matrix(X)
        count, width = self._numbers.shape
        self._target = self._vector(y, "y", count)
        self._weights = None if weights is None else self._vector(weights, "weights", count)
        self._clusters = (
            None if clusters is None else arrays.group_numbers(clusters, "cluster", count)
        )
        self._trusted = self._clusters is None or not np.isnan(self._clusters).any()
        self._verified: set[int] = set()  # the starts of the blocks that were usable as they are
        if not width and not intercept:
            raise LinealError("X has no columns, and there is no intercept. Add one or the other.")
        self.intercept, self.missing = intercept, missing
        self.design = (_narrow_design if width < 100 else ArrayDesign)(width, intercept)
        self.cells_in_memory = count * (width + 2)
        self.tally = Tally()
        self._whole = whole
        self._ranges = [slice(0, count)] if whole else self._cuts(count, width)
        given = arrays.rounding_of(self._numbers), arrays.rounding_of(self._target)
        self.rounding: Floats | float = given[0]
        if given[0] != given[1]:
            self.rounding = np.repeat(given, (width, 1))

    def _matrix(self, X: Any) -> Array:
        return arrays.matrix(X)

    def _vector(self, values: Any, name: str, count: int) -> Array:
        return arrays.vector(values, name, count)

    def _cuts(self, count: int, width: int) -> list[slice]:
        return arrays.row_ranges(count, min(width, 3 * arrays.cells_in_a_row(self._numbers) + 3))

    def _each(self, run: Callable[[slice], Result], cuts: Iterable[slice]) -> Iterator[Result]:
        return ordered_map(run, cuts)

    def number_rows(self, only: Callable[[Ints], Mask] | None) -> None:
        """From now on, blocks know their rows' numbers, and hold `only` some of them."""
        self._numbered, self._only = True, only
        self._trusted &= only is None

    def columns(self) -> Columns:
        return self.design.columns

    def _view(self, rows: slice) -> Block:
        weights = None if self._weights is None else np.asarray(self._weights[rows], np.float64)
        numbers = self._numbers if self._whole and rows == self._ranges[0] else self._numbers[rows]
        block = Block(numbers, np.asarray(self._target[rows], np.float64), weights)
        block.where = row_namer(rows)
        if self._numbered:
            block.index = np.arange(rows.start or 0, rows.stop, rows.step)
        if self._clusters is not None:
            block.clusters = np.nan_to_num(self._clusters[rows]).astype(np.intp)
        return block

    def _checked(self, rows: slice) -> tuple[Block, Tally]:
        block = self._view(rows)
        suspects = self._suspects(block, rows)
        if not len(suspects):
            return block, Tally(len(block), len(block))
        name_row, few = row_namer(rows), block.take(suspects)

        def where(row: int) -> str:
            return name_row(int(suspects[row]))

        columns = _faulty_columns(few.numbers) | {"y": few.target}
        if self._clusters is not None:
            columns["cluster"] = self._clusters[rows][suspects]
        weightless = np.zeros(len(few), bool)
        if few.weights is not None:
            weightless = weightless_rows(few.weights, "weights", where)
            columns["weights"] = few.weights
        if self._only and few.index is not None:
            weightless |= ~self._only(few.index)
        for name, values in columns.items():
            refuse_infinite(values, ~weightless, name, where)
        gaps = {name: np.isnan(values) for name, values in columns.items()}
        tally = usable_rows(gaps, weightless, self.missing == "error", where)[1]
        kept = np.delete(np.arange(len(block)), suspects)
        tally.read, tally.used = len(block), len(kept)
        return replace(block.take(kept), where=lambda row: name_row(int(kept[row]))), tally

    def _suspects(self, block: Block, rows: slice) -> Ints:
        """The rows that will be dropped or refused."""
        numbers: Any = block.numbers
        sound = np.isfinite(block.target)
        if is_sparse(numbers):
            entries = np.flatnonzero(~np.isfinite(numbers.data))
            sound[np.searchsorted(numbers.indptr, entries, side="right") - 1] = False
        elif np.count_nonzero(finite := np.isfinite(numbers)) < finite.size:
            sound[np.flatnonzero(~finite) // finite.shape[1]] = False
        if block.weights is not None:
            sound &= (block.weights > 0) & (block.weights < np.inf)
        if self._clusters is not None:
            sound &= ~np.isnan(self._clusters[rows])
        if self._only and block.index is not None:
            sound &= self._only(block.index)
        return (~sound).nonzero()[0]

    def first(self) -> Block:
        """Rows from all over, since the array may be sorted."""
        count, width = self._numbers.shape
        step = count // (_FIRST_ROWS + 4 * min(width, _FIRST_ROWS))
        step = step if step > 8 else 1
        if is_sparse(self._numbers) and not self._whole:  # these rows will be made dense
            step = max(step, count * width // _MOST_FIRST_CELLS)
        try:
            block, _ = self._checked(slice(0, count, step))
        except LinealError:
            block = self._view(slice(0))  # to name the first bad row, not just any
        for found in [block] if len(block) else self.map(lambda usable: usable):
            if self._whole or not is_sparse(found.numbers):
                return found
            return found.take(slice(_MOST_FIRST_CELLS // (width + 1) + 1)).densified()
        raise self.tally.nothing_usable("the arrays")

    def map(
        self,
        function: Callable[[Block], Result],
        trust: bool = False,
        combine: Combine[Result] = None,
    ) -> Iterator[Result]:
        def apply(block: Block) -> list[tuple[Result, Floats | None]]:
            result = function(block)
            if self.ranges is None and block.ranges is None:
                block.ranges = column_ranges(block.numbers)
            return [(result, block.ranges)]

        def run(rows: slice) -> tuple[list[tuple[Result, Floats | None]], Tally]:
            block = self._view(rows)
            sound = len(block) and (block.weights is None or block.weights.min() > 0)
            if self._trusted and sound and (trust or rows.start in self._verified):
                try:
                    results = apply(block)
                    self._verified.add(rows.start)
                    return results, Tally(len(block), len(block))
                except NotFinite:
                    pass
            block, tally = self._checked(rows)
            return apply(block) if len(block) else [], tally

        total, ranges = Tally(), self.ranges
        for results, tally in (self._each if self._ranges[1:] else map)(run, self._ranges):
            total.add(tally)
            for result, found in results:
                ranges = joined_ranges(ranges, found)
                yield result
        self.tally, self.ranges = total, ranges
