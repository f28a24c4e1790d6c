"""A Dask frame or array as stores in memory, one for each partition, made on the workers."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.errors import LinealError, listed
from lineal.execution.cluster import Item
from lineal.numerics.arrays import is_sparse
from lineal.sources import arrays
from lineal.sources.frames import Frame
from lineal.sources.options import File

_HEAD_ROWS = 10_000
_CACHED_CELLS = 1 << 18
_LEAST_PART_ROWS = 8192


@dataclass(frozen=True)
class Partitions:
    """A Dask frame or array as stores that workers make, with any Dask columns beside it."""

    parts: list[Item]
    unordered: Collection[str] = ()

    @classmethod
    def of(cls, data: Any, beside: Mapping[str, Any]) -> "Partitions":
        if hasattr(data, "assign"):
            data = data.assign(**{n: _as_series(n, column, data) for n, column in beside.items()})
            categorical = (name for name, dtype in data.dtypes.items() if dtype == "category")
            return cls(
                [Item(Partition, [part]) for part in data.to_delayed()],
                [str(name) for name in categorical if not data[name].cat.known],
            )
        if getattr(data, "ndim", 0) != 2:
            raise LinealError("X must be a Dask frame, or a Dask array of shape (rows, columns).")
        columns = []
        for name, column in beside.items():
            column = column.to_dask_array() if hasattr(column, "to_dask_array") else column
            _check_shape(name, column.shape, data.shape[0])
            unknown = np.isnan(column.shape[0] + data.shape[0])
            if unknown and column.numblocks[0] != data.numblocks[0]:
                raise LinealError(
                    f"X and {name} have blocks of unknown sizes. Call compute_chunk_sizes()."
                )
            columns.append(
                (column if unknown else column.rechunk({0: data.chunks[0]})).to_delayed().ravel()
            )
        blocks = data.rechunk({1: -1}).to_delayed().ravel()
        make = functools.partial(_ArrayBlock, list(beside))
        return cls([Item(make, each) for each in zip(blocks, *columns, strict=True)])


def _check_shape(name: str, shape: tuple[float, ...], rows: float) -> None:
    """A length that Dask does not know is NaN."""
    if not shape or shape[1:] not in ((), (1,)) or abs(shape[0] - rows) > 0:
        raise LinealError(f"{name} has shape {shape}, and needs one value for each row.")


def _as_series(name: str, column: Any, frame: Any) -> Any:
    """A series is matched to the frame by its index, and an array by position."""
    if hasattr(column, "assign"):
        _check_shape(name, (np.nan, len(column.columns)), np.nan)
        return column[column.columns[0]]
    if hasattr(column, "index"):
        return column
    lengths = tuple(map(int, frame.map_partitions(len).compute()))
    column = column.copy().compute_chunk_sizes() if np.isnan(column.size) else column
    _check_shape(name, column.shape, sum(lengths))
    return column.ravel().rechunk((lengths,))


class Partition(Frame):
    options = File(())

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._data = data

    def head(self) -> Any:
        return self._data.iloc[:_HEAD_ROWS]


class _ArrayBlock(Partition):
    options = File((), footer=0)  # an array has no row of totals

    def __init__(self, names: list[str], block: Any, *beside: Any) -> None:
        matrix = arrays.matrix(block)
        if is_sparse(matrix):
            raise LinealError("The Dask array has sparse blocks. Make them dense, with map_blocks.")
        if any(len(column) != len(matrix) for column in beside):
            raise LinealError(
                f"The blocks of X and {listed(names)} differ in size. Call compute_chunk_sizes()."
            )
        matrix = matrix.view(np.uint8) if matrix.dtype == bool else matrix  # numbers, not levels
        columns = {f"x{i}": column for i, column in enumerate(matrix.T, 1)}
        super().__init__(columns | dict(zip(names, map(np.ravel, beside), strict=True)))

    def head(self) -> Any:
        return {name: column[:_HEAD_ROWS].copy() for name, column in self._data.items()}

    def _ranges(self, width: int) -> list[slice]:
        """Short, so that the steps from rows to columns to sums all work in the cache."""
        count, step = self.cells_per_column, max(_LEAST_PART_ROWS, _CACHED_CELLS // (width + 1))
        return [slice(at, min(at + step, count)) for at in range(0, count or 1, step)]
