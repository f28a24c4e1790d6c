"""Rows laid out for random access: dense numbers row by row, and all else as sparse entries.

Parameters stand in the order dense columns, sparse columns, intercept. Rows that came as tensors
stay tensors, and their numbers keep their type and layout.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats, Ints, is_sparse
from lineal.linalg.block import NO_TERM, ONES, Block, Columns
from lineal.linalg.tensors import is_tensor


class Packed(NamedTuple):
    """Rows as the kernels read them."""

    numbers: Floats  # C order
    target: Floats
    weights: Floats  # empty if there are none
    starts: Ints  # these three are CSR, and empty if there are no sparse columns
    indices: Ints
    values: Floats

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def size(self) -> int:
        return sum(part.nbytes for part in self)

    @property
    def weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else self.rows

    def without_target(self) -> "Packed":
        """Returns the rows with a target of zeros, which takes no memory."""
        if is_tensor(self.target):
            target: Any = self.target
            return self._replace(target=target.new_zeros(1).expand(self.rows))
        return self._replace(target=np.ndarray(self.rows, buffer=_ZERO, strides=0))

    def take(self, rows: Ints) -> "Packed":
        weights = self.weights[rows] if len(self.weights) else self.weights
        if not len(self.starts):
            return Packed(self.numbers[rows], self.target[rows], weights, *_NO_ENTRIES)
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], counts.cumsum()])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        sparse = starts, self.indices[entries], self.values[entries]
        return Packed(self.numbers[rows], self.target[rows], weights, *sparse)


_ZERO = np.zeros(1)
_NO_ENTRIES = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)


def joined(pieces: Sequence[Packed]) -> Packed:
    """Returns the rows of all the pieces, in order."""
    if len(pieces) == 1:
        return pieces[0]
    whole = Packed(*map(np.concatenate, zip(*pieces, strict=True)))
    if not len(whole.starts):
        return whole
    counts = np.concatenate([[0], *(np.diff(piece.starts) for piece in pieces)])
    return whole._replace(starts=counts.cumsum())


class Packer:
    """Turns blocks to packed rows, and parameters back to coefficients."""

    def __init__(self, columns: Columns, first: Block, centre_slopes: bool) -> None:
        self.columns = columns
        dense = np.empty(0, np.intp) if is_sparse(first.numbers) else columns.dense
        scattered = np.arange(columns.size) >= columns.intercept
        scattered[dense] = False
        sparse = np.flatnonzero(scattered)
        self.dense, self.size = len(dense), len(dense) + len(sparse) + 1
        self.terms = np.concatenate([dense, sparse])
        self._index = np.zeros(columns.size + 1, np.int32)  # the last is for NO_TERM
        self._index[sparse] = np.arange(len(sparse))
        # A slope by level is nearly its level's indicator, unless it is centred.
        means = first.slopes.mean(axis=0) if centre_slopes and first.slopes.size else None
        self._offsets = [np.zeros(positions.shape) for positions in columns.positions]
        for group, positions, offsets in self._groups():
            if means is not None and ONES in group.values:
                anchored = positions[..., group.values.index(ONES)] != NO_TERM
                for index, value in enumerate(group.values):
                    offsets[..., index] = 0.0 if value == ONES else means[value] * anchored

    def _groups(self) -> Any:
        return zip(self.columns.groups, self.columns.positions, self._offsets, strict=True)

    def pack(self, block: Block) -> Packed:
        if is_tensor(block.numbers):
            given = block.target[:0] if block.weights is None else block.weights
            return Packed(block.numbers, block.target, given, *_NO_ENTRIES)
        target = np.ascontiguousarray(block.target)
        weights = np.empty(0) if block.weights is None else np.ascontiguousarray(block.weights)
        matrix: Any = block.numbers
        if is_sparse(matrix):
            indices, values = np.asarray(matrix.indices, np.int32), np.asarray(matrix.data, float)
            entries = matrix.indptr.astype(np.int64), indices, values
            return Packed(np.empty((len(block), 0)), target, weights, *entries)
        numbers = np.ascontiguousarray(matrix, np.float64)
        if self.size == self.dense + 1:
            return Packed(numbers, target, weights, *_NO_ENTRIES)
        slots = sum(len(group.values) for group in self.columns.groups)
        indices, values = np.empty((len(block), slots), np.int32), np.empty((len(block), slots))
        slot = 0
        for group, positions, offsets in self._groups():
            cells = block.cells(
                group.factors, dict(zip(group.factors, positions.shape, strict=False))
            )
            for index, value in enumerate(group.values):
                terms = positions[..., index].ravel()[cells]
                indices[:, slot], values[:, slot] = self._index[terms], terms != NO_TERM
                if value != ONES:
                    values[:, slot] *= block.slopes[:, value] - offsets[..., index].ravel()[cells]
                slot += 1
        starts = np.arange(len(block) + 1, dtype=np.int64) * slots
        return Packed(numbers, target, weights, starts, indices.ravel(), values.ravel())

    def by_term(self, parameters: Floats) -> Floats:
        values = np.zeros(self.columns.size)
        values[self.terms] = parameters[:-1]
        if self.columns.intercept:
            values[0] = parameters[-1]
        return values

    def means(self, packed: Floats) -> Floats:
        """Returns the means of the terms' columns, with the centring of slopes undone."""
        means = np.append(self.by_term(packed), 0.0)
        for group, positions, offsets in self._groups():
            if offsets.any():
                shares = means[positions[..., group.values.index(ONES)]]
                means[positions] += offsets * shares[..., None]
                means[NO_TERM] = 0.0
        return means[:-1]

    def coefficients(self, parameters: Floats) -> Floats:
        """Returns the terms' coefficients, with the centring of slopes undone."""
        coef = np.append(self.by_term(parameters), 0.0)
        for group, positions, offsets in self._groups():
            if offsets.any():
                moved = (coef[positions] * offsets).sum(axis=-1)
                coef[positions[..., group.values.index(ONES)]] -= moved
                coef[NO_TERM] = 0.0
        return coef[:-1]
