"""Heteroskedasticity-robust and clustered errors, from one more pass over the rows.

Where float64 cannot keep the promised digits, two further passes work in double-double.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, option
from lineal.inference.covariance import NEGLIGIBLE, Covariance
from lineal.inference.nesting import Nesting, resting_on_whole_clusters
from lineal.inference.rounding import Rounding
from lineal.inference.scores import PreciseScores, Scores
from lineal.linalg.arrays import EPSILON, Floats, Ints, row_norms
from lineal.linalg.block import Block
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.place import Place

_NO_FREEDOM = 1e-9  # 1 − leverage, below which the fit passes through a row
_FAR_ROW = 4.0  # standard deviations from the mean, in any one direction
_MOST_NAMED = 5
_SUMMED_CELLS = 1 << 19  # building a sparse matrix for fewer costs more than using it


def _triangle(scores: Floats) -> Floats:
    """A square R with RᵀR = scoresᵀ·scores, which keeps the digits that squaring would lose."""
    upper = np.asarray(np.linalg.qr(scores, mode="r"))
    return np.pad(upper, ((0, upper.shape[1] - len(upper)), (0, 0)))


def _root(total: Floats, precise: bool) -> Floats:
    """From the triangle of precise scores, or the products of plain ones."""
    if precise:
        return np.ascontiguousarray(total.T)
    values, vectors = np.linalg.eigh(total)
    return np.ascontiguousarray(
        vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0.0))
    )


@dataclass
class _Meat:
    total: Floats
    precise: bool
    explained: Floats  # what the columns explain of the residuals: 0, but for rounding
    freedom: float  # the least 1 − leverage, apart from rows of leverage 1
    target: float  # the largest, times √weight
    lone: list[Floats] = field(default_factory=list)  # rows of leverage 1
    places: list[Callable[[], Place]] = field(default_factory=list)

    def __add__(self, other: "_Meat") -> "_Meat":
        both = self.total, other.total
        return _Meat(
            _triangle(np.vstack(both)) if self.precise else np.add(*both),
            self.precise,
            self.explained + other.explained,
            min(self.freedom, other.freedom),
            max(self.target, other.target),
            self.lone + other.lone,
            (self.places + other.places)[:_MOST_NAMED],
        )


def _meat(dataset: Dataset, scores: Scores, power: float) -> _Meat:
    def of_tile(tile: Block, block: Block, start: int) -> _Meat:
        z, residuals, freedom = scores.with_freedom(tile)
        explained, lone = residuals @ z, np.flatnonzero(freedom < _NO_FREEDOM)
        freedom[lone], residuals[lone] = 1.0, 0.0
        weighed = z * (residuals / freedom**power if power else residuals)[:, None]
        target = tile.target if tile.weights is None else tile.target * np.sqrt(tile.weights)
        return _Meat(
            _triangle(weighed) if scores.precise else weighed.T @ weighed,
            scores.precise,
            explained,
            float(freedom.min()),
            float(max(target.max(), -target.min())),
            list(z[lone]),
            [block.place(start + row) for row in lone[:_MOST_NAMED].tolist()],
        )

    def run(block: Block) -> _Meat:
        tiles = block.tiles(scores.size)
        meat = of_tile(tile := next(tiles), block, 0)
        start = len(tile)
        for tile in tiles:
            meat += of_tile(tile, block, start)
            start += len(tile)
        return meat

    return dataset.reduce(run, _Meat.__add__).value


def heteroskedastic(
    dataset: Dataset, solution: Factorisation, kind: str
) -> tuple[Covariance, list[Place], int]:
    """Returns the HC0 to HC3 covariance, the first rows of leverage 1, and their number."""
    columns, df = dataset.columns, solution.df_resid
    scores, rounding = Scores(solution, columns), Rounding(solution, columns)
    power = {"hc2": 0.5, "hc3": 1.0}.get(kind, 0.0)

    def finished(meat: _Meat) -> tuple[Floats, Floats, list[int]]:
        lone = np.array(meat.lone).reshape(-1, scores.size)
        doubted = np.flatnonzero(row_norms(rounding.readers @ lone.T) > NEGLIGIBLE)
        return _root(meat.total, meat.precise) * scores.unit, lone, doubted.tolist()

    root, lone, doubted = finished(meat := _meat(dataset, scores, power))
    leverage, magnified = 1 - meat.freedom, meat.freedom**-power
    misfit = meat.explained * (scores.unit * magnified)
    noise = (rounding.of_a_residual + EPSILON * meat.target) * magnified
    noise += math.hypot(*misfit.tolist()) * _FAR_ROW / math.sqrt(solution.rows)
    misfit *= math.sqrt(max(leverage, 0.0))
    error = rounding.of_plain(root, meat.total, noise, misfit, doubted)
    error += power * rounding.of_the_whitener * leverage / meat.freedom
    if not solution.residual_norm:
        error = 0.0
    elif not error <= PROMISED_ERROR:
        meat = _meat(dataset, PreciseScores(solution, dataset, rounding.norms), power)
        root, lone, doubted = finished(meat)
        error = rounding.of_precise(root, doubted)
    if kind == "hc1":
        root *= math.sqrt(solution.rows / df)
    covariance = Covariance(
        kind, solution, root, df, blind=lone if power else lone[:0], error=error
    )
    return covariance, [place() for place in meat.places], len(lone)


def _by_cluster(
    dataset: Dataset, key: str, scores: Scores, of_ones: bool = False
) -> tuple[Floats, Floats, Nesting]:
    """Each cluster's sum of scores and its count of rows.

    With `of_ones`, each residual is taken to be 1, and the count is of weight.
    """
    from scipy.sparse import csc_array

    columns = dataset.columns

    def run(block: Block) -> tuple[Ints, Floats, Floats, Nesting]:
        clusters = block.keys[key]
        sizes = np.bincount(clusters, block.weights if of_ones else None)
        present = np.flatnonzero(sizes)
        local, count = ((sizes > 0).cumsum() - 1)[clusters], len(present)
        sums, start = np.zeros((count, scores.size)), 0
        for tile in block.tiles(scores.size, least=max(count, _SUMMED_CELLS // scores.size)):
            z, residuals = scores(tile)
            if of_ones:
                residuals = np.ones(len(tile)) if tile.weights is None else np.sqrt(tile.weights)
            owners = local[start : (start := start + len(tile))]
            entries = residuals, owners, np.arange(len(tile) + 1)
            sums += np.asarray(csc_array(entries, (count, len(tile))) @ z)
        nesting = Nesting(columns, None if of_ones else block, key)
        return present, sizes[present].astype(np.float64), sums, nesting

    count, nesting = len(dataset.layout.keys[key]), Nesting(columns)
    total, sizes = np.zeros((count, scores.size)), np.zeros(count)
    for clusters, counts, sums, found in dataset.scan(run, keys=True):
        total[clusters] += sums
        sizes[clusters] += counts
        nesting.add(found)
    return total, sizes, nesting


def _cluster_root(total: Floats, scores: Scores, sigma: float) -> Floats:
    root = _root(_triangle(total) if scores.precise else total.T @ total, scores.precise)
    # Where each cluster has a fit of its own, the sums are nothing but rounding.
    lost = np.abs(root).max() <= NEGLIGIBLE * sigma / scores.unit
    return np.zeros_like(root) if lost else root * scores.unit


def clustered(dataset: Dataset, solution: Factorisation, key: str) -> Covariance:
    """CR1, as in Stata and R's sandwich package. Holds a row of sums for each cluster."""
    columns = dataset.columns
    scores, rounding = Scores(solution, columns), Rounding(solution, columns)
    total, sizes, nesting = _by_cluster(dataset, key, scores)
    if (count := int(np.count_nonzero(sizes))) < 2:
        raise LinealError(
            "All the rows used are in one cluster, and clustered errors compare clusters. "
            f"Choose a column with many, or use {option('se', 'hc3')}."
        )
    withheld, confined = nesting.terms(columns, sizes)
    total, shares = total[sizes > 0], sizes[sizes > 0] / solution.rows
    misfit = math.hypot(*total.sum(axis=0).tolist()) * scores.unit * math.sqrt(shares.max())
    noise = 2 * rounding.of_a_residual + misfit

    def precisely() -> tuple[Scores, Floats, Floats]:
        precise = PreciseScores(solution, dataset, rounding.norms)
        sums, counts, _ = _by_cluster(dataset, key, precise)
        sums = sums[counts > 0]
        return precise, sums, _cluster_root(sums, precise, rounding.sigma)

    if rounding.overall(noise) <= PROMISED_ERROR:
        root = _cluster_root(total, scores, rounding.sigma)
    else:
        scores, total, root = precisely()
    # A cluster that the columns single out leaves residuals that sum to 0, and a singular root.
    if columns.intercept:
        suspect = (
            np.abs(total[:, 0]).min() <= NEGLIGIBLE * rounding.sigma / scores.unit * shares.max()
        )
    else:
        suspect = scores.precise or np.count_nonzero(root.any(axis=0)) < solution.rank
    if suspect and solution.residual_norm and not nesting.has_nested_factor(columns):
        sums, weights, _ = _by_cluster(dataset, key, scores, of_ones=True)
        every, terms = resting_on_whole_clusters(sums, weights, rounding.readers)
        if every:
            withheld |= terms
        confined |= terms - {0} if columns.intercept else terms
    doubted = sorted(withheld | confined)
    error = 0.0
    if not scores.precise:
        error = rounding.of_plain(root, total.T @ total, noise, np.zeros(scores.size), doubted)
    if not error <= PROMISED_ERROR:
        scores, _, root = precisely()
    if scores.precise:
        error = rounding.of_precise(root, doubted)
    adjustment = count / (count - 1) * (solution.rows - 1) / solution.df_resid
    return Covariance(
        "cluster",
        solution,
        root * math.sqrt(adjustment),
        count - 1,
        count,
        tuple(sorted(withheld)),
        confined=tuple(sorted(confined - withheld)),
        error=error,
    )
