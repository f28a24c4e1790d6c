"""What errors for correlated rows share: their products, their accuracy, and the terms in doubt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.inference.covariance import NEGLIGIBLE
from lineal.inference.group_sums import GroupSums, sums_by
from lineal.inference.nesting import resting_on_whole_clusters
from lineal.inference.rounding import Rounding, Squared
from lineal.inference.sandwich import precise_scores
from lineal.inference.scores import Scores
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.linalg.triangular import square_root, triangle


class Products:
    """The summed products of rows. For precise scores, their triangle, so nothing is squared."""

    def __init__(self, scores: Scores) -> None:
        self.precise, self.total = scores.precise, np.zeros((scores.columns.size,) * 2)

    def add(self, rows: Floats) -> None:
        if self.precise:
            self.total = triangle(np.vstack([self.total, rows]))
        else:
            self.total += rows.T @ rows

    def root(self) -> tuple[Floats, Squared | None]:
        if self.precise:
            return self.total.T, None
        root, lacking = square_root(self.total)
        return root, Squared(self.total.diagonal(), lacking)


@dataclass(frozen=True)
class Meat:
    """A root of the middle of a sandwich, in the residuals' unit."""

    root: Floats
    squared: Squared | None
    misfit: float  # what the rounding in the solution adds to a score
    ways: Sequence[GroupSums] = ()  # in which a term may be nested
    gross: Floats | None = None  # if products were subtracted, the root had they been added
    repaired: bool = False


class Sandwich(NamedTuple):
    """The root of a robust covariance, with the terms in doubt and its rounding error."""

    root: Floats  # in the target's units, without any small-sample factor
    withheld: tuple[int, ...]
    confined: tuple[int, ...]
    error: float
    meat: Meat


def misfit_of(total: Floats, share: float) -> float:
    """Estimates what the rounding in the solution adds to a score.

    `total` sums all the scores, and is 0 but for rounding. `share` is the most rows summed at once.
    """
    return math.hypot(*total.tolist()) * math.sqrt(min(share, 1.0))


def sandwich(
    dataset: Dataset, solution: Factorisation, summed: Callable[[Scores, float], Meat]
) -> Sandwich:
    """Calls `summed` with scores and the columns' condition, and again if digits would be lost."""
    columns = dataset.columns
    scores, rounding = Scores(solution, columns), Rounding(solution, columns)
    meat = summed(scores, rounding.condition)
    noise = 2 * rounding.of_a_residual + meat.misfit * scores.unit

    def precisely() -> tuple[Scores, Meat]:
        precise = precise_scores(solution, dataset, rounding, scores.levels)
        return precise, summed(precise, rounding.condition)

    def kept(root: Floats) -> Floats:
        """Returns the root, or zeros if it is only rounding, as if each cluster has a fit."""
        lost = max(root.max(), -root.min()) <= NEGLIGIBLE * rounding.sigma / scores.unit
        return np.zeros(root.shape) if lost else np.ascontiguousarray(root)

    def error_of(meat: Meat, scores: Scores) -> float:
        root = kept(meat.root)
        gross = root if meat.gross is None else meat.gross
        if scores.precise:
            error = rounding.of_precise(gross, doubted, scores.levels is not None)
        else:
            error = rounding.of_plain(gross, meat.squared, noise, np.zeros(columns.size), doubted)
        return error if gross is root else error * rounding.of_subtracting(root, gross, doubted)

    if not rounding.overall(noise) <= PROMISED_ERROR:
        scores, meat = precisely()
    withheld, confined = set[int](), set[int]()
    for way in meat.ways:
        nested, resting = _in_doubt(dataset, scores, rounding, way, kept(meat.root))
        withheld, confined = withheld | nested, confined | resting
    doubted = sorted(withheld | confined)
    if not (error := error_of(meat, scores)) <= PROMISED_ERROR and not scores.precise:
        scores, meat = precisely()
        error = error_of(meat, scores)
    terms = tuple(sorted(withheld)), tuple(sorted(confined - withheld))
    return Sandwich(kept(meat.root) * scores.unit, *terms, error, meat)


def _in_doubt(
    dataset: Dataset, scores: Scores, rounding: Rounding, way: GroupSums, root: Floats
) -> tuple[set[int], set[int]]:
    """Returns the terms nested in the groups, and the others that rest on one group."""
    columns, solution = dataset.columns, scores.solution
    withheld, confined = way.nesting.terms(columns, way.sizes)
    if dataset.layout.design.absorbed:  # demeaned columns single out no group
        return withheld, confined
    # A group that the columns single out leaves residuals that sum to 0, and a singular root.
    if columns.intercept:
        share = way.sizes.max() / way.sizes.sum()
        suspect = (
            np.abs(way.present[:, 0]).min() <= NEGLIGIBLE * rounding.sigma / scores.unit * share
        )
    else:
        rank = min(int(np.count_nonzero(way.sizes)) - 1, int(np.count_nonzero(root.any(axis=0))))
        suspect = scores.precise or rank < solution.rank
    if suspect and solution.residual_norm and not way.nesting.has_nested_factor(columns):
        (ones,) = sums_by(dataset, scores, [way.grouping], of_ones=True)
        every, terms = resting_on_whole_clusters(ones.scores, ones.sizes, rounding.readers)
        if every:
            withheld |= terms
        confined |= terms - {0} if columns.intercept else terms
    return withheld, confined
