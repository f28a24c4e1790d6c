"""A Dask frame or array as frames in memory, one for each partition, made on the workers."""

import functools
import hashlib
import itertools
import operator
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.data import arrays
from lineal.data.frames import Frame
from lineal.errors import LinealError, listed
from lineal.execution.dask import Cluster, Item
from lineal.linalg.arrays import is_sparse
from lineal.pairing import same_index

_HEAD_ROWS = 10_000
_MARKED_ROWS = 256
_CACHED_CELLS = 1 << 18
_LEAST_PART_ROWS = 8192


@dataclass(frozen=True)
class Partitions:
    """A Dask frame or array as frames that workers make, with any Dask columns beside it."""

    parts: list[Item]
    unordered: Collection[str] = ()
    apart: bool = False  # whether a column is computed apart from the data

    @classmethod
    def of(cls, data: Any, beside: Mapping[str, Any], client: Any = None) -> "Partitions":
        if hasattr(data, "assign"):
            return cls._of_frame(data, beside, client)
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
        parts = [Item(make, each) for each in zip(blocks, *columns, strict=True)]
        return cls(parts, apart=bool(beside))

    @classmethod
    def _of_frame(cls, data: Any, beside: Mapping[str, Any], client: Any) -> "Partitions":
        from dask.dataframe.dask_expr._expr import are_co_aligned

        aligned: Any = are_co_aligned
        apart = {}
        for name, given in beside.items():
            column = _one_column(name, given)
            # `assign` reads a shared source once, but would shuffle any other column by its index.
            if (
                hasattr(column, "expr")
                and hasattr(column, "index")
                and aligned(data.expr, column.expr)
            ):
                data = data.assign(**{name: column})
            else:
                apart[name] = column
        categorical = (name for name, dtype in data.dtypes.items() if dtype == "category")
        unordered = [str(name) for name in categorical if not data[name].cat.known]
        frames = data.to_delayed()
        if not apart:
            return cls([Item(PartitionFrame, [frame]) for frame in frames], unordered)
        cluster = Cluster(client)
        edges = _edges(frames, cluster)
        cuts = {name: _cut_at(edges, name, column, cluster) for name, column in apart.items()}
        parts = []
        for number, frame in enumerate(frames):
            pieces = [(name, *piece) for name in apart for piece in cuts[name][number]]
            make = functools.partial(_joined, [(name, rows) for name, rows, _ in pieces])
            parts.append(Item(make, [frame, *(block for *_, block in pieces)]))
        return cls(parts, unordered, apart=True)

    def in_one_order(self, client: Any, numbered: bool) -> "Partitions":
        """Returns partitions that refuse rows which come in another order a second time.

        Where rows are `numbered`, for folds or to meet an array, every partition is watched. The
        first is enough to tell whether columns that are computed apart stay in step.
        """
        watched = self.parts if numbered else self.parts[: self.apart]
        marks = Cluster(client).map(operator.methodcaller("mark"), watched)
        parts = [
            part.then(functools.partial(_unmoved, mark))
            for part, mark in zip(watched, marks, strict=True)
        ]
        return replace(self, parts=parts + self.parts[len(parts) :])


def _unmoved(mark: bytes, partition: "PartitionFrame") -> "PartitionFrame":
    if partition.mark() != mark:
        raise LinealError(
            "The Dask collection gives other rows, or another order, each time it is computed, as "
            "after a shuffle or a merge. Folds and separate columns go by position, so call "
            "persist() on it first, and take any other columns from the result."
        )
    return partition


def _check_shape(name: str, shape: tuple[float, ...], rows: float) -> None:
    """Refuses anything but one column of so many rows. An unknown length is NaN."""
    if not shape or shape[1:] not in ((), (1,)) or abs(shape[0] - rows) > 0:
        raise LinealError(f"{name} has shape {shape}, and needs one value for each row.")


def _one_column(name: str, column: Any) -> Any:
    if hasattr(column, "assign"):
        _check_shape(name, (np.nan, len(column.columns)), np.nan)
        return column[column.columns[0]]
    if hasattr(column, "chunks"):
        _check_shape(name, column.shape, np.nan)
        return column[:, 0] if column.ndim == 2 else column
    return column


def _edges(blocks: Sequence[Any], cluster: Cluster) -> list[int]:
    """The number of each block's first row, and then the number of rows."""
    return [0, *itertools.accumulate(cluster.map(int, [Item(len, [each]) for each in blocks]))]


def _cut_at(
    edges: list[int], name: str, column: Any, cluster: Cluster
) -> list[list[tuple[slice, Any]]]:
    """For each partition of the data, the rows of the column's own blocks that go with it."""
    blocks = list(column.to_delayed())
    own = _edges(blocks, cluster)
    if own[-1] != edges[-1]:
        raise LinealError(
            f"{name} has shape ({own[-1]},), and needs one value for each of the "
            f"{edges[-1]:,} rows."
        )
    cuts = []
    for start, stop in itertools.pairwise(edges):
        first = min(bisect_right(own, start), len(blocks)) - 1
        used = range(first, max(bisect_left(own, stop), first + 1))
        cuts.append([(slice(max(start - own[i], 0), stop - own[i]), blocks[i]) for i in used])
    return cuts


def _joined(pieces: list[tuple[str, slice]], frame: Any, *blocks: Any) -> "PartitionFrame":
    import pandas as pd

    found = defaultdict(list)
    for (name, rows), block in zip(pieces, blocks, strict=True):
        found[name].append(getattr(block, "iloc", block)[rows])
    columns = {}
    for name, each in found.items():
        if isinstance(each[0], pd.Series):
            column = pd.concat(each)
            paired, values = same_index(column.index, frame.index), column.array
        else:
            if any(map(np.ma.isMaskedArray, each)):
                values = pd.array([cell for block in each for cell in block.tolist()])
            else:
                values = np.concatenate(each)
            paired = len(values) == len(frame)
        if len(frame) and not paired:
            raise LinealError(
                f"The rows of {name} do not follow the index of the Dask frame. To pair rows by "
                "label, merge it into the frame and name the column. To pair them by position, "
                "pass .to_dask_array()."
            )
        columns[name] = values
    return PartitionFrame(frame.assign(**columns))


class PartitionFrame(Frame):
    """One partition of a Dask frame, on its worker."""

    _kept_objects = ()  # another partition may hold other objects, and only text suits them all

    def head(self) -> Any:
        return self._data.iloc[:_HEAD_ROWS]

    def mark(self) -> bytes:
        """A digest of evenly spaced rows, which tells one order from another."""
        rows = slice(None, None, self.rows_in_memory // _MARKED_ROWS + 1)
        digest = hashlib.sha256(str(self.rows_in_memory).encode())
        for column in map(self.column, range(len(self.header))):
            cells = np.asarray(getattr(column, "iloc", column)[rows])
            if cells.dtype.kind == "f":  # sums that threads make differ in their last digits
                cells = np.frexp(cells)[0].astype(np.float32)
            digest.update(_spelled(cells) if cells.dtype == object else cells.tobytes())
        return digest.digest()


def _spelled(cells: Any) -> bytes:
    """Spells text and integers. Other objects may show an address, which proves nothing."""
    return ascii([cell if isinstance(cell, str | int) else None for cell in cells]).encode()


class _ArrayBlock(PartitionFrame):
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
        columns |= zip(names, map(np.ravel, beside), strict=True)
        super().__init__(columns, is_array=True)

    def head(self) -> Any:
        return {name: column[:_HEAD_ROWS].copy() for name, column in self._data.items()}

    def _ranges(self, width: int) -> list[slice]:
        """Cuts the rows short, so that the steps from rows to sums all work in the cache."""
        count, step = self.rows_in_memory, max(_LEAST_PART_ROWS, _CACHED_CELLS // (width + 1))
        return [slice(at, min(at + step, count)) for at in range(0, count or 1, step)]
