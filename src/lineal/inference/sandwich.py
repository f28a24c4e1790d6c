"""Heteroskedasticity-robust and clustered errors, from one more pass over the rows."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lineal.blocks import Block, Columns, LinearMap, Rows
from lineal.errors import LinealError
from lineal.inference.covariance import Covariance
from lineal.inference.nesting import Nesting
from lineal.numerics.arrays import Floats, Ints, row_squares
from lineal.solvers.solution import Solution

_FULL_LEVERAGE = 1 - 1e-9
_MOST_NAMED = 5
_SUMMED_CELLS = 1 << 19  # building a sparse matrix for fewer costs more than using it


class _Scores:
    """For each row of a tile: its whitened predictors and its residual, times √weight."""

    def __init__(self, solution: Solution, columns: Columns) -> None:
        assert solution.whitener is not None
        self.size = columns.size
        # The fit rides along as one more column, so that each tile is shifted once.
        both = np.column_stack([solution.whitener.T, solution.fitted(columns).matrix])
        self._map = LinearMap(columns, both, solution.shift)
        self._exact = not solution.residual_norm

    def __call__(self, tile: Block) -> tuple[Floats, Floats]:
        mapped = self._map(tile)
        mapped[:, -1] = 0.0 if self._exact else tile.target - mapped[:, -1]
        if tile.weights is not None:
            mapped *= np.sqrt(tile.weights)[:, None]
        return mapped[:, :-1], mapped[:, -1]


def _root(meat: Floats) -> Floats:
    values, vectors = np.linalg.eigh(meat)
    return np.ascontiguousarray(
        vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0.0))
    )


@dataclass
class _Meat:
    total: Floats
    lone: list[Floats] = field(default_factory=list)  # rows of leverage 1
    places: list[Callable[[], str]] = field(default_factory=list)

    def __add__(self, other: "_Meat") -> "_Meat":
        places = (self.places + other.places)[:_MOST_NAMED]
        return _Meat(self.total + other.total, self.lone + other.lone, places)


def heteroskedastic(rows: Rows, solution: Solution, kind: str) -> tuple[Covariance, list[str], int]:
    """Also where the first rows of leverage 1 stand, and how many there are."""
    scores, df = _Scores(solution, rows.columns()), solution.rows - solution.rank
    power = {"hc2": 0.5, "hc3": 1.0}.get(kind, 0.0)
    unit = solution.residual_norm or 1.0  # keeps the squares in range

    def run(block: Block) -> _Meat:
        meat, start = _Meat(np.zeros((scores.size, scores.size))), 0
        for tile in block.tiles(scores.size):
            z, residuals = scores(tile)
            leverage = row_squares(z)
            for row in np.flatnonzero(leverage > _FULL_LEVERAGE).tolist():
                meat.lone.append(z[row].copy())
                meat.places.append(block.place(start + row))
                leverage[row] = residuals[row] = 0.0
            z = z * (residuals / unit / (1 - leverage) ** power)[:, None]
            meat.total += z.T @ z
            start += len(tile)
        return meat

    whole = sum(rows.map(run, combine=operator.add), _Meat(np.zeros((scores.size, scores.size))))
    root = _root(whole.total) * unit * (math.sqrt(solution.rows / df) if kind == "hc1" else 1.0)
    blind = np.array(whole.lone if power else []).reshape(-1, scores.size)
    places = [place() for place in whole.places]
    return Covariance(kind, root, df, blind=blind), places, len(whole.lone)


def clustered(rows: Rows, solution: Solution) -> Covariance:
    """CR1, as in Stata and R's sandwich package. Holds a row of sums for each cluster."""
    from scipy.sparse import csc_array

    columns = rows.columns()
    scores, unit = _Scores(solution, columns), solution.residual_norm or 1.0

    def run(block: Block) -> tuple[Ints, Ints, Floats, Nesting]:
        assert block.clusters is not None
        sizes = np.bincount(block.clusters)
        present = np.flatnonzero(sizes)
        local, count = ((sizes > 0).cumsum() - 1)[block.clusters], len(present)
        sums, start = np.zeros((count, scores.size)), 0
        for tile in block.tiles(scores.size, least=max(count, _SUMMED_CELLS // scores.size)):
            z, residuals = scores(tile)
            owners = local[start : (start := start + len(tile))]
            entries = residuals / unit, owners, np.arange(len(tile) + 1)
            sums += np.asarray(csc_array(entries, (count, len(tile))) @ z)
        return present, sizes[present], sums, Nesting(columns, block)

    total, sizes, nesting = np.zeros((0, scores.size)), np.zeros(0, np.intp), Nesting(columns)
    for clusters, counts, sums, found in rows.map(run):
        if (extra := clusters[-1] + 1 - len(total)) > 0:
            extra = max(extra, len(total) // 2)
            total, sizes = np.pad(total, ((0, extra), (0, 0))), np.pad(sizes, (0, extra))
        total[clusters] += sums
        sizes[clusters] += counts
        nesting.add(found)
    if (count := int(np.count_nonzero(sizes))) < 2:
        raise LinealError(
            "All the rows used are in one cluster, and clustered errors compare clusters. "
            'Choose a column with many, or use se="hc3".'
        )
    # Clusters are numbered as threads meet them, which must not sway the rounding.
    total = total[sizes > 0]
    total = total[np.argsort(total.sum(axis=1))]
    adjustment = count / (count - 1) * (solution.rows - 1) / (solution.rows - solution.rank)
    root = _root(total.T @ total) * unit * math.sqrt(adjustment)
    withheld, confined = nesting.terms(columns, sizes)
    return Covariance("cluster", root, count - 1, count, withheld, confined=confined)
