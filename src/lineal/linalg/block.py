"""Rows as numbers: what every solver reads.

A design matrix is never built whole. Its columns are of two kinds. *Dense* columns are plain
numbers. A *group* stands for all the columns that one combination of categories gives rise to:
each row falls in one cell of the group, and holds there a 1 or the values of some `slopes`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints, is_sparse
from lineal.place import Place

ONES = -1  # among a group's values: the indicator itself
NO_TERM = -1  # among positions: a baseline level
_TILE_CELLS = 1 << 17
_NO_SLOPES = np.empty((0, 0))


class NotFinite(ArithmeticError):
    """A sum over a block came out as NaN or infinite."""


class _LazyPlace(partial[Place]):
    def __reduce__(self) -> Any:  # a worker sends the place, and not the rows behind it
        return partial, (replace, self())


class Group(NamedTuple):
    """The columns that one combination of categories gives rise to."""

    factors: tuple[int, ...]  # indices into Block.codes, ascending
    values: tuple[int, ...]  # columns of Block.slopes, or ONES


@dataclass(slots=True)
class Block:
    """Some rows: their dense numbers, their levels' codes, their target and their weights."""

    numbers: Array  # (rows, dense columns), in any real dtype and layout, or SciPy CSR
    target: Floats
    weights: Floats | None = None  # all positive
    groups: tuple[Group, ...] = ()
    codes: tuple[Ints, ...] = ()  # for each factor, each row's level
    sizes: tuple[int, ...] = ()  # for each factor, a bound on its codes
    slopes: Floats = field(default_factory=lambda: _NO_SLOPES)  # (rows, slope columns)
    keys: Mapping[str, Ints] = field(default_factory=dict)  # such as each row's cluster, by column
    index: Ints | None = None  # each row's number in the input, where folds need it
    where: Callable[[int], Place] | None = None  # names a row for a message
    ranges: Floats | None = None  # of the dense columns, if a kernel found them in passing
    offset: Floats | None = None  # a known part of the fit, which a dataset takes off the target
    counts: Floats | None = None  # how many rows each stands for; `weights` includes this factor

    def __len__(self) -> int:
        return self.numbers.shape[0]  # type: ignore[no-any-return]

    def take(self, rows: Any) -> "Block":
        return replace(
            self,
            numbers=self.numbers[rows],
            target=self.target[rows] if len(self.target) else self.target,
            weights=None if self.weights is None else self.weights[rows],
            codes=tuple(codes[rows] for codes in self.codes),
            slopes=self.slopes[rows] if self.slopes.size else self.slopes,
            keys={name: codes[rows] for name, codes in self.keys.items()},
            index=None if self.index is None else self.index[rows],
            where=None,
            ranges=None,
            offset=None if self.offset is None else self.offset[rows],
            counts=None if self.counts is None else self.counts[rows],
        )

    def place(self, row: int) -> Callable[[], Place]:
        """Returns a function that names a row.

        It waits to be called, since that can take reading the file again.
        """
        return _LazyPlace(self.where or partial(Place, None, "row"), row)

    @property
    def rough_terms(self) -> int:
        """About how many columns its design matrix has, going by the levels that it knows of."""
        width: int = self.numbers.shape[1]
        for factors, values in self.groups:
            width += len(values) * math.prod(self.sizes[factor] for factor in factors)
        return width

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def log_weights(self) -> float:
        """The sum of the logarithms of the weights, with each row repeated by its count."""
        if self.counts is not None:
            return float(self.counts @ np.log(self.row_weights / self.counts))
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    def tiles(self, width: int, least: int = 64) -> Iterator["Block"]:
        """Yields dense pieces that stay in cache with `width` numbers for each row."""
        return (tile for _, tile in self.tiles_with_spans(width, least))

    def tiles_with_spans(self, width: int, least: int = 64) -> Iterator[tuple[slice, "Block"]]:
        """Yields each of the `tiles` after the span of the block's rows that it holds."""
        step = max(64, least, _TILE_CELLS // width)
        for start in range(0, len(self) or 1, step):
            span = slice(start, min(start + step, len(self)))
            yield span, self.take(span).densified()

    def densified(self) -> "Block":
        matrix: Any = self.numbers
        return replace(self, numbers=matrix.toarray()) if is_sparse(matrix) else self

    def cells(self, factors: Sequence[int], sizes: Sequence[int] | Mapping[int, int]) -> Ints:
        """Each row's flat index in a table with an axis for each of `factors`."""
        cells = self.codes[factors[0]]
        for factor in factors[1:]:
            cells = cells * sizes[factor] + self.codes[factor]
        return cells


@dataclass(frozen=True)
class Columns:
    """Where each dense column and each cell of each group stands among the terms."""

    size: int
    intercept: bool  # if so, it is term 0
    dense: Ints
    groups: tuple[Group, ...] = ()
    positions: tuple[Ints, ...] = ()  # for each group: (levels of each factor..., values)
    shares: tuple[Floats, ...] = ()  # for each factor, if a new level takes their average

    def expanded(self, block: Block) -> Floats:
        """The block's rows of the design matrix, dummies and all."""
        matrix = np.zeros((len(block), self.size + 1))  # the last column is for NO_TERM
        matrix[:, 0] = self.intercept
        matrix[:, self.dense] = block.densified().numbers
        for group, positions in zip(self.groups, self.positions, strict=True):
            terms = positions[tuple(block.codes[factor] for factor in group.factors)]
            for index, value in enumerate(group.values):
                values = 1.0 if value == ONES else block.slopes[:, value]
                matrix[np.arange(len(block)), terms[:, index]] = values
        return matrix[:, :-1]

    @property
    def level_counts(self) -> list[int]:
        counts: dict[int, int] = {}
        for group, positions in zip(self.groups, self.positions, strict=True):
            counts.update(zip(group.factors, positions.shape, strict=False))
        return [counts[factor] for factor in range(len(counts))]


@dataclass(frozen=True)
class LinearMap:
    """Maps a block to (design matrix − shift) @ matrix, which has a row for each term."""

    columns: Columns
    matrix: Floats
    shift: Floats | None  # for each term; zero except at dense columns

    @cached_property
    def _dense(self) -> Floats:
        return np.ascontiguousarray(self.matrix[self.columns.dense])  # layout sways rounding

    @cached_property
    def _dense_shift(self) -> Floats | None:
        return (
            self.shift[self.columns.dense] if self.shift is not None and self.shift.any() else None
        )

    @cached_property
    def _tables(self) -> list[Floats]:
        padded = np.concatenate([self.matrix, np.zeros((1, *self.matrix.shape[1:]))])
        tables = []
        for group, positions in zip(self.columns.groups, self.columns.positions, strict=True):
            table = padded[positions]
            for axis, factor in enumerate(group.factors if self.columns.shares else ()):
                average = np.tensordot(self.columns.shares[factor], table, (0, axis))
                table = np.concatenate([table, np.expand_dims(average, axis)], axis)
            tables.append(table)
        return tables

    def in_tiles(self, block: Block) -> Floats:
        """The same, where shifting or converting the whole block would overflow the cache."""
        if is_sparse(block.numbers) and self._dense_shift is None:
            return self(block)
        return np.concatenate([self(tile) for tile in block.tiles(block.numbers.shape[1] + 1)])

    def __call__(self, block: Block) -> Floats:
        numbers = block.numbers
        if self._dense_shift is not None:
            if is_sparse(numbers):  # a shift fills the matrix in
                return self.in_tiles(block)
            numbers = numbers - self._dense_shift
        # NumPy is slow along short rows, so a narrow result is laid out by column.
        by_column = self.matrix.ndim == 2 and not self.columns.groups and not is_sparse(numbers)
        product = (self._dense.T @ numbers.T).T if by_column else numbers @ self._dense
        result: Floats = np.asarray(product, np.float64)
        if self.columns.intercept:
            result += self.matrix[0]
        for group, table in zip(self.columns.groups, self._tables, strict=True):
            axes = len(group.factors)
            cells = block.cells(group.factors, dict(zip(group.factors, table.shape, strict=False)))
            table = table.reshape(math.prod(table.shape[:axes]), *table.shape[axes:])
            for index, value in enumerate(group.values):
                part = table[:, index].take(cells, axis=0)
                result += part if value == ONES else (part.T * block.slopes[:, value]).T
        return result
