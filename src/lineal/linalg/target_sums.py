"""The products of several targets with the terms, from one reading of each target."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints, is_sparse
from lineal.linalg.block import NO_TERM, ONES, Block, Columns, Group, LinearMap
from lineal.linalg.double_double import Double, sums_by_cell

_TILE_CELLS = 1 << 16
_LEAST_ROWS, _MOST_ROWS = 256, 4096  # of a tile, over which sums run in float64
_LEAST_COLUMN_ROWS = 2048  # where the targets lie by column, memory is quick only in long runs
_TILES_IN_A_SUM = 16
_MOST_DUMMIES = 64  # cells of a group, up to which a product with dummies beats sums by cell


@dataclass(frozen=True, slots=True)
class TargetSums:
    """Weighted sums, with the targets on the last axis. A gap spoils only its own target's."""

    dense: Double  # of each target times the ones, each shifted dense column, and itself
    tables: tuple[Double, ...]  # for each group: (values, levels of each factor..., targets)
    groups: tuple[Group, ...]

    def __add__(self, other: "TargetSums") -> "TargetSums":
        with np.errstate(all="ignore"):
            tables = tuple(map(operator.add, self.tables, other.tables))
            return TargetSums(self.dense + other.dense, tables, self.groups)

    def renumbered(self, places: Sequence[Ints], sizes: Sequence[int]) -> "TargetSums":
        """Returns the sums with their levels renumbered.

        Level i of factor f becomes level places[f][i] of sizes[f].
        """
        tables = []
        for group, table in zip(self.groups, self.tables, strict=True):
            values, *known, count = table.high.shape
            wide = Double(np.zeros((values, *(sizes[f] for f in group.factors), count)))
            own = (places[f][:size] for f, size in zip(group.factors, known, strict=True))
            wide[(slice(None), *np.ix_(*own))] = table
            tables.append(wide)
        return TargetSums(self.dense, tuple(tables), self.groups)

    @property
    def squares(self) -> Floats:
        return np.asarray(self.dense.high[-1])

    def by_term(self, columns: Columns) -> Floats:
        """Returns the products with a row for each term."""
        products = np.zeros((columns.size + 1, len(self.squares)))  # the last is for NO_TERM
        products[[0 if columns.intercept else NO_TERM, *columns.dense]] = self.dense.high[:-1]
        for positions, table in zip(columns.positions, self.tables, strict=True):
            products[np.moveaxis(positions, -1, 0)] = table.high
        return products[:-1]


@np.errstate(all="ignore")  # the caller looks at the sums instead
def target_sums(
    block: Block, shift: Floats, centres: Floats, guess: LinearMap | None = None
) -> TargetSums:
    """Sums a block with a column for each target, each taken about its centre and its guess."""
    rows, count = block.target.shape
    least = _LEAST_COLUMN_ROWS if _by_column(block.target) else _LEAST_ROWS
    strip = min(count, _TILE_CELLS // min(rows, least))
    step = min(rows, _MOST_ROWS, max(least, _TILE_CELLS // (strip + len(shift))))
    numbers, targets = (
        _Shifter(block.numbers, step, len(shift)),
        _Shifter(block.target, step, strip),
    )
    shapes = [(len(g.values), *(block.sizes[f] for f in g.factors), count) for g in block.groups]
    flat = [(shape[0], math.prod(shape[1:-1]), count) for shape in shapes]
    totals = [Double(np.zeros(shape)) for shape in [(len(shift) + 2, count), *flat]]
    for first in range(0, rows, step * _TILES_IN_A_SUM):
        dense, *tables = sums = [np.zeros(total.high.shape) for total in totals]
        for start in range(first, min(first + step * _TILES_IN_A_SUM, rows), step):
            part = slice(start, start + step)
            piece = block.take(part) if guess or block.groups else None
            left, fitted = (
                numbers(part, slice(None), shift),
                guess(piece) if guess and piece else None,
            )
            roots = np.ones(len(left)) if block.weights is None else np.sqrt(block.weights[part])
            if block.weights is not None:
                left *= roots[:, None]
            by_cell = list(_cell_columns(piece, roots, tables)) if piece else []
            for at in range(0, count, strip):
                own = slice(at, at + strip)
                tile = targets(part, own, centres)
                if fitted is not None:
                    tile -= fitted[:, own]
                if block.weights is not None:
                    tile *= roots[:, None]
                dense[0, own] += roots @ tile
                dense[1:-1, own] += left.T @ tile
                dense[-1, own] += _squares(tile)
                for out, cells, values in by_cell:
                    out[:, own] += _by_cell(cells, len(out), values, tile)
        totals = [total + Double(each) for total, each in zip(totals, sums, strict=True)]
    shaped = (
        Double(table.high.reshape(shape), table.low.reshape(shape))
        for table, shape in zip(totals[1:], shapes, strict=True)
    )
    return TargetSums(totals[0], tuple(shaped), block.groups)


def _by_column(matrix: Array) -> bool:
    return not is_sparse(matrix) and abs(matrix.strides[0]) < abs(matrix.strides[1])


class _Shifter:
    """Gives tiles of a matrix less a value for each column, in one buffer and in its own layout."""

    def __init__(self, matrix: Array, rows: int, width: int) -> None:
        self._matrix, self._buffer = matrix, np.empty(rows * width)
        self._by_column = _by_column(matrix)
        self._narrow = not self._by_column and width == matrix.shape[1] < 64
        self._repeated: Floats | None = None

    def __call__(self, rows: slice, columns: slice, shift: Floats) -> Floats:
        matrix = self._matrix
        part = matrix[rows].toarray() if is_sparse(matrix) else matrix[rows, columns]  # type: ignore[attr-defined]
        out = self._buffer[: part.size].reshape(part.shape, order="F" if self._by_column else "C")
        shift = shift[columns]
        if self._narrow:  # NumPy is slow along short rows, unless both sides have the same shape
            if self._repeated is None:
                self._repeated = np.tile(shift, (len(part), 1))
            shift = self._repeated[: len(part)]
        return np.subtract(part, shift, out=out)


def _squares(tile: Floats) -> Floats:
    if _by_column(tile):
        return np.asarray(np.vecdot(tile.T, tile.T))
    if tile.shape[1] < 32:  # einsum is slow along short rows
        return np.ones(len(tile)) @ np.square(tile)
    return np.asarray(np.einsum("ij,ij->j", tile, tile))


def _cell_columns(
    piece: Block, roots: Floats, tables: Sequence[Floats]
) -> Iterator[tuple[Floats, Ints, Floats]]:
    """Yields for each value of each group its sums, each row's cell, and the values or dummies."""
    for group, table in zip(piece.groups, tables, strict=True):
        cells = piece.cells(group.factors, piece.sizes)
        for out, value in zip(table, group.values, strict=True):
            values = roots if value == ONES else roots * piece.slopes[:, value]
            if len(out) <= _MOST_DUMMIES:
                dummies = np.zeros((len(out), len(piece)))
                dummies[cells, np.arange(len(piece))] = values
                values = dummies
            yield out, cells, values


def _by_cell(cells: Ints, size: int, values: Floats, tile: Floats) -> Floats:
    if values.ndim == 2:
        return values @ tile
    return np.transpose([sums_by_cell(cells, size, values * each).high for each in tile.T])
