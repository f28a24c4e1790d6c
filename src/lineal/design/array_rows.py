"""The usable rows of an array, as blocks that are views of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from lineal.blocks import Block, Columns, Combine, NotFinite, Result
from lineal.design.syntax import Node
from lineal.design.tally import Tally, refuse_infinite, usable_rows, weightless_rows
from lineal.errors import LinealError
from lineal.execution.threads import ordered_map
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
    def columns(self) -> Columns:
        size = self.width + self.intercept
        return Columns(size, self.intercept, np.arange(self.intercept, size))

    @property
    def spans(self) -> dict[str, range]:
        return {self.names[i]: range(i, i + 1) for i in self.columns.dense.tolist()}


def row_namer(rows: slice) -> Callable[[int], str]:
    return lambda row: f"Row {rows.start + row * (rows.step or 1)} (counting from 0)"


class ArrayRows:
    """If `whole`, all the rows make one block, in which a sparse matrix stays sparse."""

    target = ArrayDesign.target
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
        self.design = ArrayDesign(width, intercept)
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
        return arrays.row_ranges(count, width)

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
        return block if self._whole else block.densified()

    def _checked(self, rows: slice) -> tuple[Block, Tally]:
        block = self._view(rows)
        numbers: Any = block.numbers
        finite = np.isfinite(numbers.data if is_sparse(numbers) else numbers)
        positive = (
            block.weights is None
            or 0 < block.weights.min(initial=1) <= block.weights.max(initial=1) < np.inf
        )
        if positive and self._trusted and finite.all() and np.isfinite(block.target).all():
            return block, Tally(len(block), len(block))

        where = block.where
        assert where
        if is_sparse(numbers):
            faulty = np.unique(numbers.indices[~finite])
            columns = numbers[:, faulty].toarray().T
        else:
            faulty = np.flatnonzero(~finite.all(axis=0))
            columns = [numbers[:, j] for j in faulty]
        suspects = {f"x{j + 1}": column for j, column in zip(faulty, columns, strict=True)}
        suspects["y"] = block.target
        if self._clusters is not None:
            suspects["cluster"] = self._clusters[rows]
        weightless = np.zeros(len(block), bool)
        if block.weights is not None:
            weightless = weightless_rows(block.weights, "weights", where)
            suspects["weights"] = block.weights
        if self._only and block.index is not None:
            weightless |= ~self._only(block.index)
        for name, values in suspects.items():
            refuse_infinite(values, ~weightless, name, where)
        gaps = {name: np.isnan(values) for name, values in suspects.items()}
        usable, tally = usable_rows(gaps, weightless, self.missing == "error", where)
        kept = np.flatnonzero(usable)
        return replace(block.take(kept), where=lambda row: where(int(kept[row]))), tally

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
        if len(block):
            return block
        for found in self.map(lambda usable: usable):
            return found
        raise self.tally.nothing_usable("the arrays")

    def map(
        self,
        function: Callable[[Block], Result],
        trust: bool = False,
        combine: Combine[Result] = None,
    ) -> Iterator[Result]:
        def run(rows: slice) -> tuple[list[Result], Tally]:
            block = self._view(rows)
            sound = len(block) and (block.weights is None or block.weights.min() > 0)
            if self._trusted and sound and (trust or rows.start in self._verified):
                try:
                    result = function(block)
                    self._verified.add(rows.start)
                    return [result], Tally(len(block), len(block))
                except NotFinite:
                    pass
            block, tally = self._checked(rows)
            return [function(block)] if len(block) else [], tally

        total = Tally()
        for results, tally in self._each(run, self._ranges):
            total.add(tally)
            yield from results
        self.tally = total
