"""Takes the largest category out of the whitened rows, so that its levels cost a row nothing.

A whitened row is basis·t + rests[level], in two orthogonal parts. t has an entry for each of the
other terms, and is the row less its level's mean, as in Frisch and Waugh's theorem.
"""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lineal.linalg.arrays import Floats, Ints, row_squares
from lineal.linalg.block import NO_TERM, ONES, Block, Columns
from lineal.linalg.double_double import Double
from lineal.linalg.solution import Factorisation
from lineal.linalg.triangular import solve_upper

_LEAST_LEVELS = 32


class Levels:
    """The largest category's part in the whitened rows.

    Level 0 is the baseline, and holds all the rows that have no term in the category.
    """

    def __init__(
        self, solution: Factorisation, columns: Columns, factors: tuple[int, ...], terms: Ints
    ) -> None:
        kept, readers = ~np.isnan(solution.coef), solution.whitener.T
        has_term = (terms != NO_TERM) & kept[terms]
        self._factors, self._sizes = factors, dict(zip(factors, terms.shape, strict=True))
        self._levels, self._own = np.cumsum(has_term) * has_term.ravel(), terms[has_term]
        self._solution, self._columns = solution, columns
        self.others = np.setdiff1d(np.flatnonzero(kept)[int(columns.intercept) :], self._own)
        # Without an intercept, nothing is fitted to the baseline.
        self.fitted = np.arange(len(self._own) + 1) >= 1 - columns.intercept
        self.basis = np.asarray(np.linalg.qr(readers[self.others].T)[0], np.float64)
        self.rests = readers[np.append(0, self._own)]
        self.rests[0] *= columns.intercept
        self.rests[1:] += self.rests[0]
        self.rests -= (self.rests @ self.basis) @ self.basis.T
        self.leverages = row_squares(self.rests)  # for each unit of a row's weight

    def __len__(self) -> int:
        return len(self.rests)

    def of(self, block: Block) -> Ints:
        """Each row's level."""
        return np.asarray(self._levels[block.cells(self._factors, self._sizes)])

    def other_columns(self) -> Columns:
        """The design of the other terms alone."""
        places = np.full(self._columns.size + 1, NO_TERM)
        places[self.others] = np.arange(len(self.others))
        dense, positions = self._columns.dense, self._columns.positions
        return replace(
            self._columns,
            size=len(self.others),
            intercept=False,
            dense=places[dense],
            positions=tuple(places[each] for each in positions),
        )

    def corrected(self, readers: Floats, means: Double, shares: Floats) -> Self:
        """Returns the levels with a basis and rests that undo the rounding in the whitener.

        Here t is (other terms)·readers less its level's `means`, and `shares` is 1 over each
        level's weight. What each part does to the coefficients is then known, and is solved for.
        """
        solution, count, own = self._solution, len(readers), self._own
        pulls = np.zeros((len(solution.coef), count + len(self)))
        pulls[self.others, :count] = readers
        pulls[own, :count] = (means[:1] - means[1:]).high
        pulls[own, count] = -shares[0]
        pulls[own, np.arange(count + 1, count + len(self))] = shares[1:]
        pulls[0, : count + 1] += np.append(-means.high[0], shares[0])
        kept: Any = np.flatnonzero(~np.isnan(solution.coef)) if solution.aliases else slice(None)
        pulls[kept] = solve_upper(solution.whitener.T[kept][:, kept], pulls[kept])
        levels = copy.copy(self)
        levels.basis, levels.rests = pulls[:, :count], np.ascontiguousarray(pulls[:, count:].T)
        return levels

    def sums_in_full(self, sums: Floats, owners: Ints, block: Block, factors: Floats) -> Floats:
        """Turns each owner's sum of factor·t into the same sum of the whitened rows."""
        from scipy.sparse import csr_array

        by_level = csr_array((factors, (owners, self.of(block))), (len(sums), len(self)))
        full: Floats = by_level @ self.rests
        full += sums @ self.basis.T
        return full

    def root(self, within: Floats, means: Floats, weights: Floats) -> Floats:
        """A root of the scores' products, with a column for each level and each other term.

        The squared residuals give each level's weight, and weigh its mean of t. `within` is a
        root of the products of t about those means.
        """
        used = np.flatnonzero(weights)
        lengths = np.sqrt(weights[used])[:, None]
        means = means[used] * lengths
        between = self.rests[used]
        between *= lengths
        root = np.zeros((len(self.basis),) * 2)
        filled = root[:, : len(within) + len(used)]
        np.matmul(self.basis, np.hstack([within, means.T]), out=filled)
        filled[:, len(within) :] += between.T
        return root


def largest_category(solution: Factorisation, columns: Columns) -> Levels | None:
    """Returns the category with the most levels, or None if none has enough to repay this."""
    found = [
        (group.factors, positions[..., group.values.index(ONES)])
        for group, positions in zip(columns.groups, columns.positions, strict=True)
        if ONES in group.values
    ]
    counts = [np.count_nonzero(terms != NO_TERM) + 1 for _, terms in found]
    if max(counts, default=0) < _LEAST_LEVELS:
        return None
    return Levels(solution, columns, *found[counts.index(max(counts))])
