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
from lineal.inference.matrices import add_rows, sketched, square_root, triangle
from lineal.inference.nesting import Nesting, resting_on_whole_clusters
from lineal.inference.rounding import Rounding, Squared
from lineal.inference.scores import PreciseScores, Scores
from lineal.linalg.arrays import EPSILON, Floats, Ints, row_norms
from lineal.linalg.block import Block
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.place import Place

_NO_FREEDOM = 1e-9  # 1 − leverage, below which the fit passes through a row
_FAR_ROW = 4.0  # standard deviations from the mean, in any one direction
_MOST_NAMED = 5


@dataclass
class _Meat:
    total: Floats
    precise: bool
    explained: Floats  # what the columns explain of the residuals: 0, but for rounding
    freedom: float  # the least 1 − leverage, apart from rows of leverage 1
    target: float  # the largest, times √weight
    by_level: Floats  # if the scores have levels: sums of the predictors, of 1 and of the residuals
    lone: list[Floats] = field(default_factory=list)  # rows of leverage 1
    places: list[Callable[[], Place]] = field(default_factory=list)

    def __add__(self, other: "_Meat") -> "_Meat":
        both = self.total, other.total
        return _Meat(
            triangle(np.vstack(both)) if self.precise else np.add(*both),
            self.precise,
            self.explained + other.explained,
            min(self.freedom, other.freedom),
            max(self.target, other.target),
            self.by_level + other.by_level,
            self.lone + other.lone,
            (self.places + other.places)[:_MOST_NAMED],
        )


def _meat(dataset: Dataset, scores: Scores, power: float) -> _Meat:
    levels, cells = scores.levels, dataset.layout.counts.used * scores.size

    def by_level(tile: Block, z: Floats, residuals: Floats, raised: Floats) -> Floats:
        if not levels:
            return np.empty(0)
        owners, roots = levels.of(tile), np.sqrt(tile.row_weights)
        add_rows(sums := np.zeros((len(levels), scores.size)), owners, z, raised**2 * roots, cells)
        more = (
            np.bincount(owners, each, len(levels))
            for each in ((raised * roots) ** 2, residuals * roots)
        )
        return np.column_stack([sums, *more])

    def of_tile(tile: Block, block: Block, start: int) -> _Meat:
        z, residuals, freedom = scores.with_freedom(tile)
        explained, lone = residuals @ z, np.flatnonzero(freedom < _NO_FREEDOM)
        freedom[lone] = 1.0
        raised = residuals / freedom**power if power else residuals.copy()
        raised[lone] = 0.0
        weighed = z * raised[:, None]
        target = tile.target if tile.weights is None else tile.target * np.sqrt(tile.weights)
        return _Meat(
            triangle(weighed) if scores.precise else weighed.T @ weighed,
            scores.precise,
            explained,
            float(freedom.min()),
            float(max(target.max(), -target.min())),
            by_level(tile, z, residuals, raised),
            [scores.in_full(z[lone], tile.take(lone))] if len(lone) else [],
            [block.place(start + row) for row in lone[:_MOST_NAMED].tolist()],
        )

    def run(block: Block) -> _Meat:
        tiles = block.tiles(scores.size + 1, least=max(2 * scores.size, len(levels or ())))
        meat = of_tile(tile := next(tiles), block, 0)
        start = len(tile)
        for tile in tiles:
            meat += of_tile(tile, block, start)
            start += len(tile)
        return meat

    return dataset.reduce(run, _Meat.__add__).value


def _plain_root(meat: _Meat, scores: Scores) -> tuple[Floats, Squared, Floats]:
    """The root, what it was taken from, and what the columns explain of the residuals."""
    if not (levels := scores.levels):
        root, lacking = square_root(meat.total)
        return root, Squared(meat.total.diagonal(), lacking), meat.explained
    root, lacking = levels.root(meat.total, meat.by_level[:, :-2], meat.by_level[:, -2])
    explained = levels.basis @ meat.explained + meat.by_level[:, -1] @ levels.rests
    return root, Squared(meat.total.diagonal(), lacking, levels.basis), explained


def heteroskedastic(
    dataset: Dataset, solution: Factorisation, kind: str
) -> tuple[Covariance, list[Place], int]:
    """Returns the HC0 to HC3 covariance, the first rows of leverage 1, and their number."""
    columns, df = dataset.columns, solution.df_resid
    scores, rounding = Scores(solution, columns), Rounding(solution, columns)
    power = {"hc2": 0.5, "hc3": 1.0}.get(kind, 0.0)

    def blind_spots(meat: _Meat) -> tuple[Floats, list[int]]:
        lone = sketched(np.vstack([np.empty((0, columns.size)), *meat.lone]).T)
        doubted = np.flatnonzero(row_norms(rounding.readers @ lone) > NEGLIGIBLE)
        return np.ascontiguousarray(lone.T), doubted.tolist()

    meat = _meat(dataset, scores, power)
    (root, squared, explained), (blind, doubted) = _plain_root(meat, scores), blind_spots(meat)
    leverage, magnified = 1 - meat.freedom, meat.freedom**-power
    misfit = explained * (scores.unit * magnified)
    noise = (rounding.of_a_residual + EPSILON * meat.target) * magnified
    noise += math.hypot(*misfit.tolist()) * _FAR_ROW / math.sqrt(solution.rows)
    misfit *= math.sqrt(max(leverage, 0.0))
    error = rounding.of_plain(root, squared, noise, misfit, doubted)
    error += power * rounding.of_the_whitener * leverage / meat.freedom
    if not solution.residual_norm:
        error = 0.0
    elif not error <= PROMISED_ERROR:
        meat = _meat(dataset, PreciseScores(solution, dataset, rounding.norms), power)
        root, (blind, doubted) = meat.total.T, blind_spots(meat)
        error = rounding.of_precise(root, doubted)
    root *= scores.unit * (math.sqrt(solution.rows / df) if kind == "hc1" else 1.0)
    root, blind = np.ascontiguousarray(root), blind if power else blind[:0]
    covariance = Covariance(kind, solution, root, df, blind=blind, error=error)
    return covariance, [place() for place in meat.places], sum(map(len, meat.lone))


def _by_cluster(
    dataset: Dataset, key: str, scores: Scores, of_ones: bool = False
) -> tuple[Floats, Floats, Nesting]:
    """Each cluster's sum of scores and its count of rows.

    With `of_ones`, each residual is taken to be 1, and the count is of weight.
    """
    columns, levels, count = dataset.columns, scores.levels, len(dataset.layout.keys[key])
    cells = dataset.layout.counts.used * columns.size

    def run(block: Block) -> tuple[Ints, Floats, Floats, Nesting]:
        present, local = np.arange(min(count, len(block))), block.keys[key]
        if count > len(block):  # then each run of rows has its sums, so no block pays for all
            starts = np.diff(local, prepend=-1) != 0
            present, local = local[starts], starts.cumsum() - 1
        sums, start, factors = np.zeros((len(present), scores.size)), 0, []
        for tile in block.tiles(scores.size + 1):
            z, residuals = scores(tile)
            factors.append(np.sqrt(tile.row_weights) if of_ones else residuals)
            add_rows(sums, local[start : (start := start + len(tile))], z, factors[-1], cells)
        if levels:
            weighed = np.concatenate(factors) * np.sqrt(block.row_weights)
            sums = levels.sums_in_full(sums, local, block, weighed)
        sizes = np.bincount(local, block.weights if of_ones else None, len(present))
        nesting = Nesting(columns, None if of_ones else block, key)
        return present, sizes.astype(np.float64), sums, nesting

    total, sizes, nesting = np.zeros((count, columns.size)), np.zeros(count), Nesting(columns)
    for clusters, counts, sums, found in dataset.scan(run, keys=True):
        add_rows(total, clusters, sums, np.ones(len(sums)), cells)
        np.add.at(sizes, clusters, counts)
        nesting.add(found)
    return total, sizes, nesting


def _cluster_root(total: Floats, scores: Scores, sigma: float) -> tuple[Floats, Squared | None]:
    count, size = total.shape
    squared = None
    if count <= size:
        root = np.pad(total.T, ((0, 0), (0, size - count)))
    elif scores.precise:
        root = triangle(total).T
    else:
        root, lacking = square_root(products := total.T @ total)
        squared = Squared(products.diagonal(), lacking)
    # Where each cluster has a fit of its own, the sums are nothing but rounding.
    lost = max(root.max(), -root.min()) <= NEGLIGIBLE * sigma / scores.unit
    return np.zeros((size, size)) if lost else np.ascontiguousarray(root), squared


def clustered(dataset: Dataset, solution: Factorisation, key: str) -> Covariance:
    """CR1, as in Stata and R's sandwich package. Holds a row of sums for each cluster."""
    columns = dataset.columns
    scores, rounding = Scores(solution, columns), Rounding(solution, columns)
    total, sizes, nesting = _by_cluster(dataset, key, scores)
    if (count := len(sizes)) < 2:
        raise LinealError(
            "All the rows used are in one cluster, and clustered errors compare clusters. "
            f"Choose a column with many, or use {option('se', 'hc3')}."
        )
    withheld, confined = nesting.terms(columns, sizes)
    share = sizes.max() / solution.rows
    misfit = math.hypot(*total.sum(axis=0).tolist()) * scores.unit * math.sqrt(share)
    noise = 2 * rounding.of_a_residual + misfit

    def precisely() -> tuple[Scores, Floats, Floats]:
        precise = PreciseScores(solution, dataset, rounding.norms)
        sums = _by_cluster(dataset, key, precise)[0]
        return precise, sums, _cluster_root(sums, precise, rounding.sigma)[0]

    squared = None
    if rounding.overall(noise) <= PROMISED_ERROR:
        root, squared = _cluster_root(total, scores, rounding.sigma)
    else:
        scores, total, root = precisely()
    # A cluster that the columns single out leaves residuals that sum to 0, and a singular root.
    if columns.intercept:
        suspect = np.abs(total[:, 0]).min() <= NEGLIGIBLE * rounding.sigma / scores.unit * share
    else:
        rank = min(count - 1, int(np.count_nonzero(root.any(axis=0))))
        suspect = scores.precise or rank < solution.rank
    if suspect and solution.residual_norm and not nesting.has_nested_factor(columns):
        sums, weights, _ = _by_cluster(dataset, key, scores, of_ones=True)
        every, terms = resting_on_whole_clusters(sums, weights, rounding.readers)
        if every:
            withheld |= terms
        confined |= terms - {0} if columns.intercept else terms
    doubted = sorted(withheld | confined)
    error = 0.0
    if not scores.precise:
        error = rounding.of_plain(root, squared, noise, np.zeros(columns.size), doubted)
    if not error <= PROMISED_ERROR:
        scores, _, root = precisely()
    if scores.precise:
        error = rounding.of_precise(root, doubted)
    adjustment = count / (count - 1) * (solution.rows - 1) / solution.df_resid
    return Covariance(
        "cluster",
        solution,
        root * (scores.unit * math.sqrt(adjustment)),
        count - 1,
        count,
        tuple(sorted(withheld)),
        confined=tuple(sorted(confined - withheld)),
        error=error,
    )
