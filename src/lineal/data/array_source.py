"""An array or a tensor as a source, whose batches are views of it.

Its columns are x1, x2, ..., but they stay in one matrix, and get names only where one is at fault.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lineal.data import arrays
from lineal.data.batch import Batch, ColumnType, Combine, Only, Pass, Result, RowPlaces
from lineal.errors import LinealError
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Floats, Ints, Mask, is_sparse
from lineal.linalg.tensors import beside, is_tensor, library, on_host, pieces

_SAMPLE_ROWS = 1024
_MOST_SAMPLE_CELLS = 1 << 22
_MOST_DEVICE_SAMPLE_ROWS = 4096
_MOST_COUNTED_TARGETS = 128  # they are read in tiles, so more need no shorter blocks
_DEVICE_BLOCK_CELLS = 1 << 28  # the host waits for each block, and one with gaps is copied


@dataclass
class ArrayBatch(Batch):
    """Some rows of an array.

    Its cells come unchecked: `gappy` is empty until `suspects` has looked.
    """

    whole: bool = False  # whether its source is read as one batch, in the form that it has

    def _faulty_rows(self, weights: str | None) -> Ints:
        matrix, sound = self.matrix, np.ones(self.rows, bool)
        if is_sparse(matrix):
            entries = np.flatnonzero(~np.isfinite(matrix.data))
            sound[np.searchsorted(matrix.indptr, entries, side="right") - 1] = False
        elif np.count_nonzero(finite := np.isfinite(matrix)) < finite.size:
            sound[np.flatnonzero(~finite) // finite.shape[1]] = False
        for values in self.numbers.values():
            if values.ndim == 1:  # among several targets, a gap is only its own target's
                sound &= np.isfinite(values)
        if weights in self.numbers:
            sound &= self.numbers[weights] > 0
        return (~sound).nonzero()[0]

    def _faulty_columns(self) -> dict[str, Floats]:
        matrix = self.matrix
        if is_sparse(matrix):
            faulty = np.unique(matrix.indices[~np.isfinite(matrix.data)])
            columns = matrix[:, faulty].toarray().T
        else:
            faulty = ~library(matrix).isfinite(matrix).all(0)
            columns, faulty = on_host(matrix[:, faulty]).T, np.flatnonzero(on_host(faulty))
        return {f"x{j + 1}": column for j, column in zip(faulty, columns, strict=True)}

    def take(self, rows: Ints) -> Self:
        few = super().take(rows)
        few.whole = self.whole
        return few

    def suspects(self, weights: str | None) -> Batch | None:
        """Only the rows and the columns that have a fault, on the host."""
        if not len(rows := self._faulty_rows(weights)):
            return None
        few = self.take(rows)
        vectors = {name: on_host(each) for name, each in few.numbers.items() if each.ndim == 1}
        numbers = few._faulty_columns() | vectors
        return Batch(len(rows), numbers, {}, set(numbers), few.where, index=rows)

    def without(self, suspects: Batch, usable: Mask) -> Batch:
        assert suspects.index is not None
        return self.take(np.delete(np.arange(self.rows), suspects.index[~usable]))

    def thinned(self) -> Batch:
        """Returns a sample that is dense and on the host. The source has spread its rows."""
        if self.whole or not (is_sparse(self.matrix) or is_tensor(self.matrix)):
            return self
        if is_sparse(self.matrix):
            most = _MOST_SAMPLE_CELLS // (self.matrix.shape[1] + 1) + 1
            few = self.take(np.arange(min(most, self.rows)))
            few.matrix = few.matrix.toarray()
            return few
        few = self.take(np.arange(0, self.rows, -(-self.rows // _MOST_DEVICE_SAMPLE_ROWS)))
        few.matrix = on_host(few.matrix)
        few.numbers = {name: on_host(values) for name, values in few.numbers.items()}
        return few


class _TensorBatch(ArrayBatch):
    def without(self, suspects: Batch, usable: Mask) -> Batch:
        """Only the numbers of the rows to drop cross to the device."""
        assert suspects.index is not None
        if not len(dropped := suspects.index[~usable]):
            return self
        keep = self.matrix.new_ones(self.rows, dtype=library(self.matrix).bool)
        keep[dropped] = False
        rows = keep.nonzero()[:, 0]
        return replace(
            self,
            rows=len(rows),
            numbers={name: values[rows] for name, values in self.numbers.items()},
            where=lambda row: self.where(int(rows[row])),
            index=None if self.index is None else np.delete(self.index, dropped),
            matrix=self.matrix[rows],
        )

    def _faulty_rows(self, weights: str | None) -> Ints:
        """And any whose sum overflows: `isfinite` takes several passes, where a sum takes one."""
        torch = library(self.matrix)
        sound = torch.ones(self.rows, dtype=torch.bool, device=self.matrix.device)
        if self.matrix.is_floating_point():
            sound = self.matrix.sum(dim=1).isfinite()
        for values in self.numbers.values():
            sound &= torch.isfinite(values)
        if weights in self.numbers:
            sound &= self.numbers[weights] > 0
        return on_host((~sound).nonzero()[:, 0]).astype(np.intp)


class ArraySource:
    """A matrix, with the columns `beside` it, such as y and the weights.

    If `whole`, all the rows make one batch. A sparse matrix stays sparse, and a tensor where it is.
    """

    name = "the arrays"
    is_spread = False

    def __init__(self, matrix: Any, beside: Mapping[str, Any], whole: bool = False) -> None:
        self._matrix, self._beside, self._whole = matrix, beside, whole
        count, width = matrix.shape
        self.rows_in_memory = count
        self._on_device = is_tensor(matrix)
        self._numbered = False
        self._only: Only = None
        if whole:
            self._cuts = [slice(0, count)]
        elif self._on_device:
            self._cuts = pieces(count, width + 2, _DEVICE_BLOCK_CELLS) or [slice(0, 0)]
        else:
            targets = sum(each.shape[1] for each in beside.values() if each.ndim == 2)
            cells = min(width, 3 * arrays.cells_in_a_row(matrix) + 3)
            self._cuts = arrays.row_ranges(count, cells + min(targets, _MOST_COUNTED_TARGETS))

    def has(self, name: str) -> bool:
        return False

    def numbering(self, only: Only) -> "ArraySource":
        view = copy.copy(self)
        view._numbered, view._only = True, only
        return view

    def _column(self, values: Any) -> Any:
        if not self._on_device:
            return values if values.ndim == 2 else np.asarray(values, np.float64)
        if is_tensor(values):
            return values.to(self._matrix.device).double()
        return beside(self._matrix, values)

    def _batch(self, rows: slice) -> Batch:
        numbers = range(*rows.indices(self.rows_in_memory))
        batch = (_TensorBatch if self._on_device else ArrayBatch)(
            len(numbers),
            {name: self._column(values[rows]) for name, values in self._beside.items()},
            {},
            set(),
            RowPlaces(None, numbers, from_zero=True),
            matrix=self._matrix if len(numbers) == self.rows_in_memory else self._matrix[rows],
            whole=self._whole,
        )
        if self._numbered:
            batch.index = np.arange(numbers.start, numbers.stop, numbers.step)
            if self._only:
                return batch.take(np.flatnonzero(self._only(batch.index)))
        return batch

    def map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        *,
        fitting: bool = False,
        combine: Combine[Result] = None,
    ) -> Pass[Result]:
        # A tensor stays on the caller's thread, since another would not use the caller's stream.
        each = map if self._on_device or len(self._cuts) == 1 else ordered_map
        return Pass(each(lambda rows: function(self._batch(rows)), self._cuts))

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        """Tries rows from all over before any others, since the array may be sorted."""
        return next((found for found in self._trials(function) if found is not None), None)

    def _trials(self, function: Callable[[Batch], Result | None]) -> Iterator[Result | None]:
        count, width = self._matrix.shape
        step = count // (_SAMPLE_ROWS + 4 * min(width, _SAMPLE_ROWS))
        if not step or (step <= 8 and count * width <= _MOST_SAMPLE_CELLS):
            step = 1
        if is_sparse(self._matrix) and not self._whole:  # these rows will be made dense
            step = max(step, count * width // _MOST_SAMPLE_CELLS)
        try:
            yield function(self._batch(slice(0, count, step)))
        except LinealError:
            if step == 1:  # else the rows in order will name the first bad one, not just any
                raise
        yield from (function(self._batch(rows)) for rows in self._cuts)
