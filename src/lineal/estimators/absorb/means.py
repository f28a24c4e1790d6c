"""One pass that finds each level's means, and the cross-products of the rows less those.

A mean is held as one of the level's own rows, its *anchor*, and the step from there. So effects of
any size cancel before anything is rounded. Two parts of a level are merged by Chan's update.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lineal.design.by_key import Arrays, PerLevel, reduce_by_key, table
from lineal.design.layout import Layout
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.absorb.demeaning import weighted_norm
from lineal.estimators.absorb.factors import NOTHING
from lineal.estimators.absorb.within import without_intercept
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.choice import COMPILED_FROM_CELLS
from lineal.linalg.backends.numba.simd import inlined, kernel, prefetch_near, two_sum
from lineal.linalg.block import NO_TERM, Block, Columns, Group, NotFinite
from lineal.linalg.double_double import Double
from lineal.linalg.moments import summarise
from lineal.linalg.origin import Origin

_PIECE_CELLS = 1 << 20
_AHEAD = 24  # rows; with many levels, each row would otherwise wait for memory


@inlined
def _fetch(array: Any, levels: Any, i: Any) -> None:
    """Asks for the entries of the level that comes a little after row i."""
    level = levels[min(i + _AHEAD, len(levels) - 1)]
    prefetch_near(np.intp(array.ctypes.data) + level * array.strides[0])


@inlined
def _add(sums: Any, level: Any, column: Any, value: Any) -> None:
    """Keeps the rounding error beside the sum, since that of repeated values leans one way."""
    sums[level, 0, column], error = two_sum(sums[level, 0, column], value)
    sums[level, 1, column] += error


@kernel
def _weigh(levels_in: Ints, weights_in: Floats, sums: Floats, heaviest: Ints) -> None:
    """Sums each level's weights, and finds its heaviest row. Those start as -1."""
    for i in range(len(levels_in)):
        level = np.uintp(levels_in[i])
        _fetch(sums, levels_in, i)
        _add(sums, level, 0, weights_in[i])
        if heaviest[level] < 0 or weights_in[i] > weights_in[heaviest[level]]:
            heaviest[level] = i


@kernel
def _add_steps(
    levels_in: Ints,
    weights_in: Floats,
    numbers_in: Floats,
    target_in: Floats,
    means_in: Floats,
    sums: Floats,
) -> None:
    width = numbers_in.shape[1]
    for i in range(len(levels_in)):
        level, weight = np.uintp(levels_in[i]), weights_in[i]
        _fetch(sums, levels_in, i)
        _fetch(means_in, levels_in, i)
        for j in range(width):
            _add(sums, level, j, weight * (numbers_in[i, j] - means_in[level, 0, j]))
        _add(sums, level, width, weight * (target_in[i] - means_in[level, 0, width]))


@kernel
def _divide(sums: Floats, totals: Floats, means: Floats) -> None:
    for level in range(len(sums)):
        for j in range(sums.shape[2]):
            means[level, 1, j] = (sums[level, 0, j] + sums[level, 1, j]) / totals[level]


@kernel
def _subtract(
    levels_in: Ints, numbers_in: Floats, target_in: Floats, means_in: Floats, out: Floats
) -> None:
    width = numbers_in.shape[1]
    for i in range(len(levels_in)):
        level = np.uintp(levels_in[i])
        _fetch(means_in, levels_in, i)
        for j in range(width):
            out[j, i] = (numbers_in[i, j] - means_in[level, 0, j]) - means_in[level, 1, j]
        out[width, i] = (target_in[i] - means_in[level, 0, width]) - means_in[level, 1, width]


@kernel
def _move(
    places_in: Ints,
    weights: Floats,
    counts: Floats,
    means: Floats,
    weights_in: Floats,
    counts_in: Floats,
    means_in: Floats,
    gaps: Floats,
) -> float:
    """Moves the means at some places towards those that come in. The heavier keep their anchor.

    Each level that had rows before fills a column of `gaps`, with the distances between its two
    means and then their weight. Returns how many did.
    """
    width, met = means.shape[2], 0
    for i in range(len(places_in)):
        level = np.uintp(places_in[i])
        a, b = weights[level], weights_in[i]
        weights[level] = a + b
        counts[level] += counts_in[i]
        if not a:
            for j in range(width):
                means[level, 0, j], means[level, 1, j] = means_in[i, 0, j], means_in[i, 1, j]
            continue
        share = 1 / (a + b)
        for j in range(width):
            anchor, step = means_in[i, 0, j], means_in[i, 1, j]
            gaps[j, met] = gap = (anchor - means[level, 0, j]) + (step - means[level, 1, j])
            if b > a:
                means[level, 0, j], means[level, 1, j] = anchor, step - gap * (a * share)
            else:
                means[level, 1, j] += gap * (b * share)
        gaps[width, met], met = a * (b / (a + b)), met + 1
    return float(met)


def pieces(rows: int, columns: Columns) -> Iterator[slice]:
    """Yields runs of rows that stay small with a column for each dummy."""
    step = max(_PIECE_CELLS // (columns.size + 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def _numbers(block: Block, columns: Columns) -> Floats:
    return columns.expanded(block) if columns.groups else np.asarray(block.numbers, np.float64)


def less_means(block: Block, columns: Columns, levels: Ints, means: Floats) -> Floats:
    """Returns a row for each of the columns, and then for the target."""
    values = np.empty((columns.size + 1, len(block)))
    _subtract(levels, _numbers(block, columns), block.target, means, values)
    return values


@dataclass(frozen=True)
class Scatter:
    """The products of the columns and the target within levels.

    The `norms` hold where `products` overflow.
    """

    products: Double
    norms: Floats
    log_weights: float = 0.0

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Scatter":
        block, width = Block(values[:-1].T, values[-1], weights), len(values)
        try:
            products = summarise(block, Origin(np.zeros(width)), COMPILED_FROM_CELLS).dense[1:, 1:]
        except NotFinite:
            products = Double(np.full((width, width), np.nan))
        each = zip(values, products.high.diagonal().tolist(), strict=True)
        given = NOTHING if weights is None else weights
        return cls(products, np.array([weighted_norm(row, given, squares=s) for row, s in each]))

    def __add__(self, other: "Scatter") -> "Scatter":
        with np.errstate(all="ignore"):
            products = self.products + other.products
        logs = self.log_weights + other.log_weights
        return Scatter(products, np.hypot(self.norms, other.norms), logs)


class LevelMeans(NamedTuple):
    """Each level's weight, count and means, and the scatter about those.

    The arrays have an entry for each level, in the order of the keys' values.
    """

    codes: tuple[Ints, ...]  # for each key that the effect crosses
    weights: Floats
    counts: Floats  # of the rows, each repeated by its count
    means: Floats  # (levels, anchor and step, columns and target)
    scatter: Scatter
    layout: Layout


@dataclass(frozen=True)
class _Summary:
    """Its columns have no baselines, since the levels of categories come to light as it goes."""

    dense_width: int
    groups: tuple[Group, ...]

    def columns(self, sizes: Sequence[int]) -> Columns:
        size, positions = self.dense_width, []
        for factors, values in self.groups:
            shape = (*(sizes[factor] for factor in factors), len(values))
            positions.append(np.arange(size, size := size + math.prod(shape)).reshape(shape))
        return Columns(size, False, np.arange(self.dense_width), self.groups, tuple(positions))

    def __call__(self, block: Block, levels: Ints, count: int) -> PerLevel:
        columns, weights = self.columns(block.sizes), block.row_weights
        totals, heaviest = np.zeros((count, 2, 1)), np.full(count, -1)
        _weigh(levels, weights, totals, heaviest)
        totals, anchors = totals[:, 0, 0] + totals[:, 1, 0], block.take(heaviest)
        means, sums = (table(count, 2, columns.size + 1) for _ in range(2))
        means[:, 0, :-1], means[:, 0, -1] = _numbers(anchors, columns), anchors.target
        parts = [(rows, block.take(rows)) for rows in pieces(len(block), columns)]
        for rows, p in parts:
            _add_steps(levels[rows], weights[rows], _numbers(p, columns), p.target, means, sums)
        _divide(sums, totals, means)  # an overflow shows in the norms
        each = (Scatter.of(less_means(p, columns, levels[r], means), p.weights) for r, p in parts)
        scatter = replace(functools.reduce(operator.add, each), log_weights=block.log_weights)
        counts = totals
        if block.weights is not None:
            counts = np.bincount(levels, block.counts, count).astype(np.float64)
        return PerLevel((totals, counts, means), scatter)

    def renumbered(self, sums: PerLevel, places: Sequence[Ints], sizes: Sequence[int]) -> PerLevel:
        new = self.columns(sizes)
        old = [new.dense]
        for group, positions in zip(self.groups, new.positions, strict=True):
            old.append(positions[np.ix_(*(places[factor] for factor in group.factors))].ravel())
        at, width = np.concatenate([*old, [new.size]]), new.size + 1
        (totals, counts, narrow), scatter = sums
        means, norms = table(len(narrow), 2, width), np.zeros(width)
        products = Double(np.zeros((width, width)))
        means[..., at], norms[at], products[np.ix_(at, at)] = (
            narrow,
            scatter.norms,
            scatter.products,
        )
        return PerLevel((totals, counts, means), Scatter(products, norms, scatter.log_weights))

    def places_of(self, columns: Columns) -> Ints:
        """Where each of a design's columns, and the target, stands among its own."""
        own = self.columns(columns.level_counts)
        places = np.full(columns.size + 1, own.size)
        places[columns.dense] = own.dense
        for theirs, ours in zip(columns.positions, own.positions, strict=True):
            places[theirs[theirs != NO_TERM]] = ours[theirs != NO_TERM]
        return places


def _merged(totals: Arrays, places: Ints, part: Arrays) -> Scatter | None:
    (weights, counts, means), (more_weights, more_counts, theirs) = totals, part
    gaps = np.empty((means.shape[2] + 1, len(places)))
    met = int(_move(places, weights, counts, means, more_weights, more_counts, theirs, gaps))
    return Scatter.of(gaps[:-1, :met], gaps[-1, :met]) if met else None


def level_means(dataset: SourceDataset) -> LevelMeans:
    """Takes the first pass of a dataset with one absorbed effect. Its columns are the terms'."""
    design = dataset.design
    summary = _Summary(design.dense_width, design.groups)
    found = reduce_by_key(
        dataset, design.absorbed[0], summary, _merged, renumber=summary.renumbered
    )
    (weights, counts, means), scatter = found.arrays, found.common
    layout = without_intercept(found.layout)
    if design.groups:
        at = summary.places_of(layout.design.columns)
        means = means.take(at, axis=2)
        scatter = Scatter(scatter.products[np.ix_(at, at)], scatter.norms[at], scatter.log_weights)
    return LevelMeans(found.levels, weights, counts, means, scatter, layout)
