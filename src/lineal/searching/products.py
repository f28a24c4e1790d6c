"""The columns of candidate terms, and their sums of products, each computed once."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lineal.estimators.pooled.smoothness import roughness, spline_waves
from lineal.formula import bases, quantiles
from lineal.linalg.arrays import Floats, is_sparse
from lineal.searching.candidates import Candidate, Part
from lineal.searching.variables import Variables

_MOST_DENSE_LEVELS = 8
_NARROW = 32
_KEPT_CELLS = 30_000_000  # of the columns of candidates that may be scored again


class TermColumns(NamedTuple):
    """A term's columns times the root of each row's weight. A spline's are its waves."""

    matrix: Any  # dense, or sparse if there are many levels
    means: Floats
    roughness: Floats


class Products:
    """Caches terms' columns and products. These are about the means, for a free intercept."""

    def __init__(self, variables: Variables, weights: Floats) -> None:
        self._variables, self.weights, self.root_weights = variables, weights, np.sqrt(weights)
        self.rows = len(weights)
        self._columns: dict[Candidate, TermColumns] = {}  # the least recently used first
        self._products: dict[tuple[Candidate, Candidate], Floats] = {}
        self._cells = 0
        self._basis = functools.lru_cache(64)(self._new_basis)

    def columns(self, term: Candidate) -> TermColumns:
        if (found := self._columns.pop(term, None)) is None:
            found = self._new_columns(term)
            self._cells += found.matrix.size
            while self._cells > _KEPT_CELLS and self._columns:
                self._cells -= self._columns.pop(next(iter(self._columns))).matrix.size
        self._columns[term] = found
        return found

    def between(self, a: Candidate, own: TermColumns, b: Candidate) -> Floats:
        """Returns the products of `a`, whose columns are given, with `b`."""
        if (b, a) in self._products and a != b:
            return self._products[b, a].T
        if (found := self._products.get((a, b))) is None:
            other = own if a == b else self.columns(b)
            if is_sparse(other.matrix):
                product = (other.matrix.T @ own.matrix).T
            else:
                product = own.matrix.T @ other.matrix
            product = product.toarray() if is_sparse(product) else product
            found = self._products[a, b] = product - np.outer(self.rows * own.means, other.means)
        return found

    def prepare(self, held: Mapping[Candidate, TermColumns], terms: Iterable[Candidate]) -> None:
        """Multiplies narrow terms side by side, since each product has to read the held columns."""
        batch: list[Candidate] = []
        for term in terms:
            unknown = sum(a.width for a in held if (a, term) not in self._products)
            is_new = 2 * unknown > sum(a.width for a in held)
            if is_new and term.width < _NARROW and not is_sparse(self.columns(term).matrix):
                batch.append(term)
            if sum(each.width for each in batch) > 4 * _NARROW:
                self._multiply(held, batch)
                batch = []
        if batch:
            self._multiply(held, batch)

    def _multiply(self, held: Mapping[Candidate, TermColumns], terms: list[Candidate]) -> None:
        columns = list(map(self.columns, terms))
        matrix = np.hstack([each.matrix for each in columns])
        means = np.concatenate([each.means for each in columns])
        ends = np.cumsum([term.width for term in terms])[:-1]
        for a, own in held.items():
            product = own.matrix.T @ matrix - np.outer(self.rows * own.means, means)
            for term, part in zip(terms, np.hsplit(product, ends), strict=True):
                self._products[a, term] = part

    def forget(self, term: Candidate) -> None:
        """Frees the products of a term that will not be scored again."""
        self._products = {pair: each for pair, each in self._products.items() if term not in pair}

    def transposed_times(self, columns: TermColumns, values: Floats) -> Floats:
        """Returns the products of the centred columns with each column of `values`."""
        totals = self.root_weights @ values
        return np.asarray(columns.matrix.T @ values - np.multiply.outer(columns.means, totals))

    def times(self, pairs: list[tuple[TermColumns, Floats]]) -> Floats:
        """Returns the sum of some centred columns, each times their coefficients."""
        level = sum(columns.means @ coef for columns, coef in pairs)
        total: Floats = np.multiply.outer(self.root_weights, -level)
        for columns, coef in pairs:
            total += columns.matrix @ coef
        return total

    def _new_basis(self, part: Part) -> tuple[Floats, Floats]:
        """Returns a number's columns, and the steps of each."""
        values = self._variables.values(part.inside)
        if part.kind == "plain":
            return values[:, None], np.zeros(1)
        if part.kind == "scale":
            return ((values - values.mean()) / (values.std() or 1.0))[:, None], np.zeros(1)
        seen = quantiles.Sketch.of(values, len(values))
        state = bases.learn("ns", part.width, seen, part.text, lambda sieve: sieve(values))
        waves = spline_waves("ns", state)
        return bases.apply("ns", state, values) @ waves.vectors, waves.steps

    def _new_columns(self, term: Candidate) -> TermColumns:
        dense: Any = self.root_weights[:, None]
        cells, levels, steps = np.zeros(self.rows, np.intp), 1, []
        for part in term.parts:
            if part.kind == "category":
                cells = cells * part.width + self._variables.categories[part.inside].codes
                levels *= part.width
            else:
                basis, own = self._basis(part)
                dense = np.einsum("ij,ik->ijk", dense, basis, order="C").reshape(self.rows, -1)
                steps.append(own)
        matrix, width = dense, dense.shape[1]
        if levels > 1:
            places = (cells[:, None] * width + np.arange(width)).ravel()
            starts = np.arange(self.rows + 1) * width
            matrix = sparse.csr_array((dense.ravel(), places, starts), (self.rows, levels * width))
            matrix = matrix.toarray() if levels <= _MOST_DENSE_LEVELS else matrix
        elif width == 1:  # standardised, as Pooling has it
            matrix = dense - self.root_weights[:, None] * (self.root_weights @ dense / self.rows)
            spread = float(np.sqrt(np.mean(matrix**2)))
            matrix *= 1 / spread if spread > 1e-14 * np.abs(dense).max() else 0.0
        means = matrix.T @ self.root_weights / self.rows
        return TermColumns(matrix, means, roughness([np.zeros(levels), *steps]))
