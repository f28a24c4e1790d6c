"""How the absorbed factors divide the rows, and which of their levels the rows connect."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.estimators.absorb import kernels
from lineal.linalg.arrays import Floats, Ints, Mask

NOTHING = np.empty(0)
_CACHED_LEVELS = 6000
_FEW_LEVELS = 512  # up to which a factor's sums are taken in short runs


class Patterns(NamedTuple):
    """The levels of the first factor, grouped where their rows are alike in all the others.

    So do all the workers who stay in one firm for the same years, and a solver visits only one.
    """

    of_levels: Ints
    leaders: Ints  # a level for each pattern
    starts: Ints  # of each pattern's rows
    others: Ints  # each row's levels of the later factors, numbered from the second factor's first
    weights: Floats  # of each row, or none


class Components(NamedTuple):
    """The sets of two factors' levels that rows connect."""

    total: int
    labels: dict[int, Ints]  # by factor, each level's component


class Factors:
    """Each row's level in each absorbed factor.

    The factors stand in falling order of size, and `codes` has a row for each.
    """

    def __init__(self, codes: Ints, sizes: Sequence[int], weights: Floats | None) -> None:
        self.codes, self.sizes = codes, sizes
        self.weights = NOTHING if weights is None else weights
        ends = list(itertools.accumulate(sizes, initial=0))
        self.levels, self.offsets = ends[-1], np.array(ends, np.uint64)
        self.spans = list(itertools.starmap(slice, itertools.pairwise(ends)))
        self._rows = np.zeros(self.levels, np.intp)
        self._marks = np.zeros((sizes[0], 2), np.uint64)
        kernels.count_levels(
            codes, self.offsets, self.weights.view(np.uint64), self._rows, self._marks
        )
        self._components: dict[tuple[int, int], Components] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    def without_singletons(self, counts: Floats | None) -> Mask | None:
        """Returns the rows that stay, unless all do."""
        if self._rows.min() > 1:
            return None
        kept, work = np.ones(self.codes.shape[1], bool), np.zeros(2 * self.levels + 1, np.intp)
        counts = NOTHING if counts is None else counts
        kernels.drop_singletons(self.codes, self.offsets, counts, self._rows.copy(), work, kept)
        return None if kept.all() else kept

    def sweep(self, column: Floats, shift: float, effects: Floats, sums: Floats) -> float:
        """Takes `effects` off the column, or else looks at it less `shift`.

        Fills in each level's weighted sum of what is left, and returns the sum of squares.
        """
        flushed = np.zeros(sum(size for size in self.sizes if size <= _FEW_LEVELS))
        sums[:] = 0.0
        rows = self.codes, self.offsets, self.weights
        squares = kernels.sweep(column, *rows, shift, effects, sums, flushed)
        sums[self.levels - len(flushed) :] = flushed
        return squares

    @cached_property
    def totals(self) -> Floats:
        """Each level's weight."""
        if not len(self.weights):
            return self._rows.astype(np.float64)
        self.sweep(np.zeros(len(self.weights)), -1.0, NOTHING, totals := np.empty(self.levels))
        return totals

    @cached_property
    def patterns(self) -> Patterns:
        size, rows = self.sizes[0], self.codes.shape[1]
        table = np.zeros(2 << size.bit_length(), np.int32)
        of_levels, places, leaders = (np.empty(size, np.intp) for _ in range(3))
        starts, others = np.zeros(size + 1, np.intp), np.empty((rows + 1, len(self) - 1), np.uint32)
        weights = np.empty(rows + 1 if len(self.weights) else 0)
        order = np.arange(size)
        if self.sizes[1] > _CACHED_LEVELS:  # then neighbouring patterns should share their levels
            buckets = self._marks[:, 1] // (self.sizes[1] // 2**16 + 1)
            order = buckets.astype(np.uint16).argsort(kind="stable")
        given = self.codes, self.offsets, self.weights, self._rows, self._marks, order, table
        count = int(
            kernels.find_patterns(*given, of_levels, places, leaders, starts, others, weights)
        )
        used = starts[count]
        return Patterns(
            of_levels, leaders[:count], starts[: count + 1], others[:used], weights[:used]
        )

    def later_span(self, factor: int) -> slice:
        """Where a factor's levels stand among those of all but the first."""
        span = self.spans[factor]
        return slice(span.start - self.sizes[0], span.stop - self.sizes[0])

    def components(self, one: int, other: int) -> Components:
        pair = min(one, other), max(one, other)
        if pair not in self._components:
            self._components[pair] = self._connected(*pair)
        return self._components[pair]

    def _connected(self, a: int, b: int) -> Components:
        patterns, parents = self.patterns, np.arange(self.levels - self.sizes[0])
        joins = self.sizes[b] - 1 + (self.sizes[a] if a else 0)
        kernels.join_components(
            patterns.starts, patterns.others, (a or b) - 1, b - 1, joins, parents
        )
        roots, own = np.zeros(len(parents), bool), parents[self.later_span(b)]
        roots[own] = True
        labels, total = (roots.cumsum() - 1)[parents], int(np.count_nonzero(roots))
        if a:
            first = labels[self.later_span(a)]
        elif total == 1:
            first = np.zeros(self.sizes[0], np.intp)
        else:
            first = labels[patterns.others[patterns.starts[:-1], b - 1]][patterns.of_levels]
        return Components(total, {a: first, b: labels[self.later_span(b)]})

    def tree(self, factors: Sequence[int]) -> list[tuple[int, int]]:
        """Pairs each factor after the first with one before it, for the most components in all."""
        joined, pairs = [factors[0]], []
        while waiting := [factor for factor in factors if factor not in joined]:
            choices = itertools.product(joined, waiting)
            pairs.append(max(choices, key=lambda pair: self.components(*pair).total))
            joined.append(pairs[-1][1])
        return pairs

    def degrees(self, factors: Sequence[int]) -> int:
        """The degrees of freedom that some factors take: exact for two, and never too few."""
        if not factors:
            return 1
        redundant = sum(self.components(*pair).total for pair in self.tree(factors))
        return sum(self.sizes[factor] for factor in factors) - redundant
