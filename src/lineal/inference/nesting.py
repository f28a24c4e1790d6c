"""Finds the terms that rest on one cluster, whose clustered errors are far too small."""

import numpy as np

from lineal.linalg.arrays import Floats, Mask, row_norms, row_squares
from lineal.linalg.block import ONES, Block, Columns

_NO_CLUSTER = np.iinfo(np.intp).max
_GLIMPSED_ROWS = 64
_SPANNED = 1 - 1e-7  # R² of a cluster's indicator on the columns
_NO_PART = 1e-6


class Nesting:
    """The lowest and the highest cluster in which each level occurs.

    A number column may be a dummy, so it has two levels: where it is not 0, and where it is not 1.
    """

    def __init__(
        self,
        columns: Columns,
        block: Block | None = None,
        key: str = "",
        ignored: Mask | None = None,
    ) -> None:
        """The `ignored` number columns count as spread over the clusters."""
        self._key = key
        sizes = [*columns.level_counts, len(columns.dense), len(columns.dense)]
        self._low = [np.full(size, _NO_CLUSTER) for size in sizes]
        self._high = [np.full(size, -1) for size in sizes]
        # The rows that are 1, or else 0; complete for a level that lies in one cluster.
        self._rows = np.zeros((2, len(columns.dense)), np.intp)
        if block is None:
            return
        if ignored is not None:
            for low, high in zip(self._low[-2:], self._high[-2:], strict=True):
                low[ignored], high[ignored] = 0, 1
        for codes, low, high in zip(block.codes, self._low, self._high, strict=False):
            np.minimum.at(low, codes, clusters := block.keys[key].astype(np.intp))
            np.maximum.at(high, codes, clusters)
        # A few rows rule out nearly every column, so that the rest are seldom looked at.
        self._add_numbers(block.take(slice(None, None, len(block) // _GLIMPSED_ROWS + 1)))
        self._rows[:] = 0
        self._add_numbers(block)

    def _add_numbers(self, block: Block) -> None:
        for value, (low, high) in enumerate(zip(self._low[-2:], self._high[-2:], strict=True)):
            for tile in block.tiles(len(low) + 1):
                if not len(open_ := np.flatnonzero(low >= high)):
                    break
                numbers = tile.numbers[:, open_]
                owners = np.broadcast_to(
                    tile.keys[self._key].astype(np.intp)[:, None], numbers.shape
                )
                inside = numbers != value
                first = owners.min(axis=0, where=inside, initial=_NO_CLUSTER)
                last = owners.max(axis=0, where=inside, initial=-1)
                low[open_], high[open_] = (
                    np.minimum(low[open_], first),
                    np.maximum(high[open_], last),
                )
                self._rows[value, open_] += (numbers == 1 - value).sum(axis=0)

    def add(self, other: "Nesting") -> None:
        self._low = list(map(np.minimum, self._low, other._low))
        self._high = list(map(np.maximum, self._high, other._high))
        self._rows += other._rows

    @property
    def is_ruled_out(self) -> bool:
        """Whether every level occurs in several clusters, which no further row can change."""
        return all((low < high).all() for low, high in zip(self._low, self._high, strict=True))

    def has_nested_factor(self, columns: Columns) -> bool:
        """Whether one factor's own levels single out every cluster."""
        factors = (f for group in columns.groups if ONES in group.values for f in group.factors)
        return any((self._low[factor] == self._high[factor]).all() for factor in factors)

    def terms(self, columns: Columns, sizes: Floats) -> tuple[set[int], set[int]]:
        """Returns the terms of nested factors, and others that rest on a level within one cluster.

        `sizes` counts the rows of each cluster.
        """
        lone = [low == high for low, high in zip(self._low, self._high, strict=True)]
        nested = _terms_of({i for i, levels in enumerate(lone[:-2]) if levels.all()}, columns)
        marked = np.array(lone[-2:])
        dummies = set(columns.dense[marked.any(axis=0)].tolist())
        # Dummies make up a nested factor if the rows that they leave, its baseline, are nested too.
        if dummies:
            covered = np.bincount(np.array(self._low[-2:])[marked], self._rows[marked], len(sizes))
            if np.count_nonzero(covered < sizes) <= 1:
                nested |= dummies
        if nested and columns.intercept:  # the baseline level's own term
            nested.add(0)
        return nested, (_terms_resting_on(lone, columns) | dummies) - nested


def resting_on_whole_clusters(
    sums: Floats, weights: Floats, readers: Floats
) -> tuple[bool, set[int]]:
    """Whether the columns span every cluster's indicator, and the terms in those that they span.

    `sums` holds each cluster's weighted sum of whitened rows. Unlike the search by levels, this
    does not depend on how a predictor is coded.
    """
    indicators = sums[weights > 0] / np.sqrt(weights[weights > 0])[:, None]
    spanned = row_squares(indicators) > _SPANNED
    parts = row_norms(readers @ indicators[spanned].T)
    return bool(spanned.all()), set(np.flatnonzero(parts > _NO_PART).tolist())


def _terms_resting_on(levels: list[Mask], columns: Columns) -> set[int]:
    """The terms of the marked levels of each factor. A baseline is in all of its contrasts."""
    terms = set()
    for group, positions in zip(columns.groups, columns.positions, strict=True):
        for axis, factor in enumerate(group.factors):
            own = np.moveaxis(positions, axis, 0)[levels[factor]]
            baseline = any((level < 0).all() for level in own)
            terms.update((positions if baseline else own).ravel().tolist())
    return {term for term in terms if term >= 0}


def _terms_of(factors: set[int], columns: Columns) -> set[int]:
    terms = set()
    for group, positions in zip(columns.groups, columns.positions, strict=True):
        if factors.intersection(group.factors):
            terms.update(positions[positions >= 0].tolist())
    return terms
