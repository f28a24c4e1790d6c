"""Rows as the solver sees them: shifted, whitened, and multiplied by √weight.

In these coordinates the columns are orthonormal, so no unit or correlation sways a tolerance.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.design.cached import CachedDataset
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import ONES, Block, Columns, LinearMap
from lineal.linalg.gram import gram_matrix
from lineal.linalg.moments import summarise
from lineal.linalg.origin import central_origin
from lineal.linalg.row_products import fitted_values, whitened_lengths
from lineal.linalg.solution import Factorisation

_MOST_DUMMIES = 24  # more are quicker as codes than as columns
_PIECE_ROWS = 1 << 16


class AllRows:
    """The whole table, which may lie on disk. `start` is its least-squares solution."""

    def __init__(self, data: CachedDataset, start: Factorisation) -> None:
        self.data, self.columns, self.shift = data, data.columns, start.shift
        self.total = start.rows  # with the copies that counts stand for
        self.kept = np.flatnonzero(~np.isnan(start.coef))
        whitener = np.zeros_like(start.whitener)
        whitener[self.kept[:, None], self.kept] = start.whitener[self.kept[:, None], self.kept]
        self.to_coef = whitener[self.kept].T  # from whitened coefficients to those about the shift
        self.counts = np.broadcast_to(1.0, len(data.target))
        if data.counts is None:
            self.roots = np.sqrt(data.weights)
        else:
            self.counts, self.roots = data.counts, np.sqrt(data.weights / data.counts)
        lengths = partial(whitened_lengths, self._map(whitener.T.copy()))
        self.lengths: Floats = np.concatenate(list(data.scan(lengths))) * self.roots

    def _map(self, matrix: Floats) -> LinearMap:
        return LinearMap(self.columns, matrix, self.shift if self.shift.any() else None)

    def fitted(self, coef: Floats) -> Floats:
        """Takes coefficients about the shift, which are not whitened."""
        values = np.concatenate(list(self.data.scan(partial(fitted_values, self._map(coef)))))
        values *= self.roots
        return values

    def magnitudes(self, coef: Floats, rows: Ints) -> Floats:
        """Returns what `fitted` would if nothing cancelled, for some rows in ascending order."""
        sizes, found = LinearMap(self.columns, np.abs(coef), None), np.empty(len(rows))
        for start in range(0, len(rows), _PIECE_ROWS):
            block = self.data.take(rows[start : start + _PIECE_ROWS])
            numbers = np.abs(block.numbers) + np.abs(self.shift[self.columns.dense])
            block = replace(block, numbers=numbers, slopes=np.abs(block.slopes))
            found[start : start + _PIECE_ROWS] = sizes(block)
        return np.asarray(found * self.roots[rows])

    def sums(self, factors: Floats) -> Floats:
        """Returns the sum of the rows, each times its factor."""
        factors, shift = factors * self.roots, self.shift[self.columns.dense]

        def run(block: Block, span: slice) -> Floats:
            total = np.zeros(self.columns.size)
            for rows, tile in block.tiles_with_spans(len(shift) + 1):
                tile.numbers = tile.numbers - shift
                total += _sums(self.columns, tile, factors[span][rows])
            return total

        return np.sum(list(self.data.scan_with_spans(run)), axis=0) @ self.to_coef  # type: ignore[no-any-return]

    def take(self, rows: Ints) -> "Rows":
        """Brings some rows into memory. Their numbers must ascend."""
        block = self.data.take(rows)
        block.numbers = block.numbers - self.shift[self.columns.dense]
        if self.columns.size - len(self.columns.dense) > _MOST_DUMMIES:
            return _Coded(block, self.columns, self.to_coef, self.roots[rows])
        whitened = self.to_coef.T @ self.columns.expanded(block).T
        whitened *= self.roots[rows]
        return Dense(whitened)


class Rows(ABC):
    """A matrix Z of some rows in memory."""

    size: int  # its columns

    @abstractmethod
    def times(self, coef: Floats) -> Floats:
        """Returns Z·coef."""

    @abstractmethod
    def sums(self, factors: Floats) -> Floats:
        """Returns Zᵀ·factors."""

    @abstractmethod
    def gram(self, weights: Floats) -> Floats:
        """Returns Zᵀ·diag(weights)·Z, roughly."""

    @abstractmethod
    def at(self, rows: Ints) -> Floats:
        """Returns Z[rows]."""


class Dense(Rows):
    """Holds Zᵀ."""

    def __init__(self, by_column: Floats) -> None:
        self.by_column, self.size = by_column, len(by_column)

    def times(self, coef: Floats) -> Floats:
        return coef @ self.by_column

    def sums(self, factors: Floats) -> Floats:
        return self.by_column @ factors

    def gram(self, weights: Floats) -> Floats:
        scaled = self.by_column * np.sqrt(weights)
        return scaled @ scaled.T

    def at(self, rows: Ints) -> Floats:
        return self.by_column[:, rows].T


class _Coded(Rows):
    """Keeps categories as codes, so that a row costs the same however many levels there are."""

    def __init__(self, block: Block, columns: Columns, to_coef: Floats, roots: Floats) -> None:
        self._block, self._columns, self._to_coef, self._roots = block, columns, to_coef, roots
        self.size = to_coef.shape[1]

    def times(self, coef: Floats) -> Floats:
        return LinearMap(self._columns, self._to_coef @ coef, None)(self._block) * self._roots

    def sums(self, factors: Floats) -> Floats:
        return _sums(self._columns, self._block, factors * self._roots) @ self._to_coef

    def gram(self, weights: Floats) -> Floats:
        weights = weights * self._roots**2
        block = replace(self._block, target=np.zeros(len(weights)), weights=weights)
        gram = gram_matrix(summarise(block, central_origin(block, False)), self._columns).high
        return self._to_coef.T @ gram[:-1, :-1] @ self._to_coef

    def at(self, rows: Ints) -> Floats:
        matrix = self._columns.expanded(self._block.take(rows))
        return matrix @ self._to_coef * self._roots[rows, None]


def _sums(columns: Columns, block: Block, factors: Floats) -> Floats:
    total = np.zeros(columns.size + 1)  # the first is for baselines, whose position is −1
    total[1] = factors.sum() if columns.intercept else 0.0
    total[columns.dense + 1] = factors @ block.numbers
    for group, positions in zip(columns.groups, columns.positions, strict=True):
        terms = positions[tuple(block.codes[factor] for factor in group.factors)] + 1
        for index, value in enumerate(group.values):
            parts = factors if value == ONES else factors * block.slopes[:, value]
            total += np.bincount(terms[:, index], parts, len(total))
    return total[1:]
