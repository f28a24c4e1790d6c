"""Heteroskedasticity-robust errors, from one more pass over the rows.

Where float64 cannot keep the promised digits, two or three further passes work in double-double.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.inference.covariance import NEGLIGIBLE, Covariance
from lineal.inference.group_sums import add_rows
from lineal.inference.levels import Levels
from lineal.inference.rounding import Rounding, Squared
from lineal.inference.scores import LEVERAGE_POWERS, NO_FREEDOM, PreciseScores, Scores
from lineal.linalg.arrays import EPSILON, Array, Floats, row_norms
from lineal.linalg.block import Block
from lineal.linalg.sketches import sketched
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.linalg.triangular import square_root, triangle
from lineal.place import Place

_FAR_ROW = 4.0  # standard deviations from the mean, in any one direction
MOST_NAMED = 5
_MOST_CANCELLATION = 100.0


class _ByLevel(NamedTuple):
    weights: Array  # the sum of the squared residuals
    means: Floats  # of the predictors, weighed by those squares
    residuals: Array  # their sum: 0, but for rounding

    def joined(self, other: "_ByLevel") -> tuple["_ByLevel", Floats]:
        """Returns the sums of both parts, as in Chan's update.

        Also returns the rows whose products make up for moving the means.
        """
        weights, gaps = self.weights + other.weights, other.means - self.means
        share = other.weights / np.where(weights > 0, weights, 1.0)
        means = self.means + gaps * share[:, None]
        both = np.flatnonzero(lengths := np.sqrt(self.weights * share))
        rows = gaps[both] * lengths[both, None]
        return _ByLevel(weights, means, self.residuals + other.residuals), rows


@dataclass
class _Meat:
    total: Floats  # the scores' triangle if precise, or else their products; about `by_level`
    precise: bool
    by_level: _ByLevel | None
    explained: Floats  # what the columns explain of the residuals: 0, but for rounding
    freedom: float  # the least 1 − leverage, apart from rows of leverage 1
    target: float  # the largest, times √weight
    lone: list[Floats]  # rows of leverage 1
    places: list[Callable[[], Place]]

    def __add__(self, other: "_Meat") -> "_Meat":
        totals, by_level = [self.total, other.total], None
        if self.by_level and other.by_level:
            by_level, rows = self.by_level.joined(other.by_level)
            totals.append(rows if self.precise else rows.T @ rows)
        return _Meat(
            triangle(np.vstack(totals)) if self.precise else reduce(np.add, totals),
            self.precise,
            by_level,
            self.explained + other.explained,
            min(self.freedom, other.freedom),
            max(self.target, other.target),
            self.lone + other.lone,
            (self.places + other.places)[:MOST_NAMED],
        )

    def root(self, levels: Levels | None) -> tuple[Floats, Squared | None]:
        root, squared = self.total.T, None
        if not self.precise:
            root, lacking = square_root(self.total)
            squared = Squared(self.total.diagonal(), lacking, levels.basis if levels else None)
        if levels and self.by_level:
            root = levels.root(root, self.by_level.means, self.by_level.weights)
        return root, squared


def _meat(dataset: Dataset, scores: Scores, power: float) -> _Meat:
    levels, cells = scores.levels, dataset.layout.counts.used * scores.size

    def of_tile(tile: Block, block: Block, start: int) -> _Meat:
        z, residuals, freedom = scores.with_freedom(tile)
        if tile.counts is not None:  # the rows that it stands for share its leverage
            freedom = (freedom + (tile.counts - 1)) / tile.counts
        lone = np.flatnonzero(freedom < NO_FREEDOM)
        freedom[lone] = 1.0
        raised = residuals / freedom**power if power else residuals.copy()
        raised[lone] = 0.0
        if tile.counts is not None:
            raised /= np.sqrt(tile.counts)
        weighed, by_level = z * raised[:, None], None
        if levels:
            owners, roots, count = levels.of(tile), np.sqrt(tile.row_weights), len(levels)
            raised *= roots
            weights = np.bincount(owners, raised * raised, count) * levels.fitted
            add_rows(means := np.zeros((count, scores.size)), owners, weighed, raised, cells)
            means /= np.where(weights > 0, weights, np.inf)[:, None]
            weighed -= means[owners] * raised[:, None]
            by_level = _ByLevel(weights, means, np.bincount(owners, residuals * roots, count))
        target = tile.target if tile.weights is None else tile.target * np.sqrt(tile.weights)
        return _Meat(
            triangle(weighed) if scores.precise else weighed.T @ weighed,
            scores.precise,
            by_level,
            residuals @ z,
            float(freedom.min()),
            float(max(target.max(), -target.min())),
            [scores.in_full(z[lone], tile.take(lone))] if len(lone) else [],
            [block.place(start + row) for row in lone[:MOST_NAMED].tolist()],
        )

    def run(block: Block) -> _Meat:
        tiles = block.tiles_with_spans(scores.size + 1, max(2 * scores.size, len(levels or ())))
        return reduce(_Meat.__add__, (of_tile(tile, block, span.start) for span, tile in tiles))

    return dataset.reduce(run, _Meat.__add__).value


def precise_scores(
    solution: Factorisation, dataset: Dataset, rounding: Rounding, levels: Levels | None
) -> Scores:
    """Returns the scores in double-double, by level if that keeps the digits.

    Levels are corrected in float64, which is too little for an intercept that cancels.
    """
    levels = levels if rounding.cancellation <= _MOST_CANCELLATION else None
    return PreciseScores(solution, dataset, rounding.norms, levels)


def heteroskedastic(
    dataset: Dataset, solution: Factorisation, kind: str
) -> tuple[Covariance, list[Place], int]:
    """Returns the HC0 to HC3 covariance, the first rows of leverage 1, and their number."""
    columns, df = dataset.columns, solution.df_resid
    scores, rounding = Scores(solution, columns), Rounding(solution, columns)
    power = LEVERAGE_POWERS.get(kind, 0.0)

    def blind_spots(meat: _Meat) -> tuple[Floats, list[int]]:
        lone = sketched(np.vstack([np.empty((0, columns.size)), *meat.lone]).T)
        doubted = np.flatnonzero(row_norms(rounding.readers @ lone) > NEGLIGIBLE)
        return np.ascontiguousarray(lone.T), doubted.tolist()

    meat = _meat(dataset, scores, power)
    (root, squared), (blind, doubted) = meat.root(levels := scores.levels), blind_spots(meat)
    explained = meat.explained
    if levels and meat.by_level:
        explained = levels.basis @ explained + meat.by_level.residuals @ levels.rests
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
        scores = precise_scores(solution, dataset, rounding, levels)
        meat = _meat(dataset, scores, power)
        (root, _), (blind, doubted) = meat.root(scores.levels), blind_spots(meat)
        error = rounding.of_precise(root, doubted, scores.levels is not None)
    root *= scores.unit * (math.sqrt(solution.rows / df) if kind == "hc1" else 1.0)
    root, blind = np.ascontiguousarray(root), blind if power else blind[:0]
    covariance = Covariance(kind, solution, root, df, blind=blind, error=error)
    return covariance, [place() for place in meat.places], sum(map(len, meat.lone))
