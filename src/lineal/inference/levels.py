"""Takes the largest category out of the whitened rows, so that its levels cost a row nothing.

A whitened row is basis·t + rests[level], in two orthogonal parts. t has an entry for each of the
other terms, and is the row less its level's mean, as in Frisch and Waugh's theorem.
"""

import numpy as np

from lineal.inference.matrices import square_root
from lineal.linalg.arrays import Floats, Ints, row_squares
from lineal.linalg.block import NO_TERM, ONES, Block, Columns
from lineal.linalg.solution import Factorisation

_LEAST_LEVELS = 32


class Levels:
    """Level 0 is the baseline, and holds all the rows that have no term in the category."""

    def __init__(
        self, solution: Factorisation, columns: Columns, factors: tuple[int, ...], terms: Ints
    ) -> None:
        own = terms[terms != NO_TERM]
        self._factors, self._sizes = factors, dict(zip(factors, terms.shape, strict=True))
        self._levels = np.cumsum(terms != NO_TERM) * (terms != NO_TERM).ravel()
        self._intercept, readers = columns.intercept, solution.whitener.T
        others = ~np.isnan(solution.coef)
        others[own] = others[: int(columns.intercept)] = False
        self.basis = np.asarray(np.linalg.qr(readers[others].T)[0], np.float64)
        self.rests = readers[np.append(0, own)]
        self.rests[0] *= columns.intercept
        self.rests[1:] += self.rests[0]
        self.rests -= (self.rests @ self.basis) @ self.basis.T
        self.leverages = row_squares(self.rests)  # for each unit of a row's weight

    def __len__(self) -> int:
        return len(self.rests)

    def of(self, block: Block) -> Ints:
        """Each row's level."""
        return self._levels[block.cells(self._factors, self._sizes)]

    def sums_in_full(self, sums: Floats, owners: Ints, block: Block, factors: Floats) -> Floats:
        """From each owner's sum of factor·t over its rows, the same sum of the whitened rows."""
        from scipy.sparse import csr_array

        by_level = csr_array((factors, (owners, self.of(block))), (len(sums), len(self)))
        full: Floats = by_level @ self.rests
        full += sums @ self.basis.T
        return full

    def root(self, products: Floats, sums: Floats, weights: Floats) -> tuple[Floats, Floats | None]:
        """As `square_root`, for the scores' products in all the whitened coordinates.

        `products` are those of t. `sums` and `weights` are each level's of t and of 1, likewise
        weighed by the squared residuals. A level gives one column, and what they leave the others.
        """
        used = np.flatnonzero(weights)
        used = used if self._intercept else used[used > 0]
        lengths = np.sqrt(weights[used])[:, None]
        means = sums[used] / lengths
        within, lacking = square_root(products - means.T @ means)
        between = self.rests[used]
        between *= lengths
        root = np.zeros((len(self.basis),) * 2)
        filled = root[:, : len(within) + len(used)]
        np.matmul(self.basis, np.hstack([within, means.T]), out=filled)
        filled[:, len(within) :] += between.T
        return root, lacking


def largest_category(solution: Factorisation, columns: Columns) -> Levels | None:
    """None if no category has enough levels to repay it."""
    found = [
        (group.factors, positions[..., group.values.index(ONES)])
        for group, positions in zip(columns.groups, columns.positions, strict=True)
        if ONES in group.values
    ]
    counts = [np.count_nonzero(terms != NO_TERM) + 1 for _, terms in found]
    if max(counts, default=0) < _LEAST_LEVELS:
        return None
    return Levels(solution, columns, *found[counts.index(max(counts))])
