"""Each input's part of the fit, which is what a gap in that input hides."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.formula import functions
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block, Columns, LinearMap


def terms_by_input(design: Design, coef: Floats) -> dict[str, list[int]]:
    """Returns the terms with a coefficient that rest on each input's value, and not its level."""
    found, used = dict[str, list[int]](), np.nan_to_num(coef) != 0
    for term, parts in enumerate(design.column_parts(), design.intercept):
        numbers = (v for v, _ in parts if not design.is_factor(v))
        names = {name for v in numbers if functions.role(v) != "missing" for name in v.columns}
        for name in names if used[term] else ():
            found.setdefault(name, []).append(term)
    return dict(sorted(found.items()))


class Parts:
    """Maps a block to a column for each set of terms, which holds their share of the fit."""

    def __init__(self, columns: Columns, coef: Floats, terms: Sequence[list[int]]) -> None:
        from scipy import sparse

        rows, sets = np.concatenate(terms), np.repeat(range(len(terms)), list(map(len, terms)))
        matrix = sparse.csr_array((coef[rows], (rows, sets)), (columns.size, len(terms)))
        self._dense = matrix[columns.dense].T
        self._sloped = np.unique(sets[~np.isin(rows, columns.dense)])
        by_level = replace(columns, dense=columns.dense[:0])
        self._slopes = LinearMap(by_level, matrix[:, self._sloped].toarray(), None)

    def __call__(self, block: Block) -> Floats:
        found: Floats = (self._dense @ block.numbers.T).T
        if len(self._sloped):
            found[:, self._sloped] += self._slopes(replace(block, numbers=block.numbers[:, :0]))
        return found


class _Scatter(NamedTuple):
    weight: float
    means: Floats
    squares: Floats  # about the means

    @np.errstate(all="ignore")
    def merged(self, other: "_Scatter") -> "_Scatter":
        weight, step = self.weight + other.weight, other.means - self.means
        share = other.weight / weight if weight else 0.0
        squares = self.squares + other.squares + step**2 * (self.weight * share)
        return _Scatter(weight, self.means + step * share, squares)


@np.errstate(all="ignore")
def _scatter(parts: Parts, block: Block) -> _Scatter:
    def of_tile(tile: Block) -> _Scatter:
        values, weights = parts(tile), tile.row_weights
        means = weights @ values / (weights.sum() or 1.0)
        values -= means
        return _Scatter(float(weights.sum()), means, weights @ np.square(values, out=values))

    return reduce(_Scatter.merged, map(of_tile, block.tiles(block.numbers.shape[1] + 1)))


def measured_parts(
    dataset: Dataset, design: Design, coef: Floats
) -> dict[str, tuple[float, float]]:
    """Returns the mean and the standard deviation of each input's part, from one pass.

    The deviation includes the error of a `missing()` term, which rests on its few rows alone.
    """
    terms = terms_by_input(design, coef)
    for name in (name for term in design.endogenous for v in term for name in v.columns):
        terms.pop(name, None)  # the second stage's rows hold its fit, and not its values
    if not terms:
        return {}
    parts = Parts(dataset.columns, coef, list(terms.values()))
    weight, means, squares = dataset.reduce(partial(_scatter, parts), _Scatter.merged).value
    gaps = np.array([dataset.layout.counts.imputed.get(name) or np.inf for name in terms])
    sds = np.sqrt(squares / weight * (1 + 1 / gaps))
    found = zip(terms, means.tolist(), sds.tolist(), strict=True)
    return {name: (mean, sd) for name, mean, sd in found if np.isfinite(sd)}
