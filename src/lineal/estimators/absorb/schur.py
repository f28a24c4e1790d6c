"""The equations for the later factors' effects, once the first factor's are eliminated.

Their matrix, the Schur complement, is never built. Conjugate gradients solve them for a column in
each lane of a vector. Where levels are poorly connected, they move on to better preconditioners.
"""

import itertools
import math
import threading
from typing import NamedTuple

import numpy as np

from lineal.errors import LinealError
from lineal.estimators.absorb import kernels
from lineal.estimators.absorb.factors import NOTHING, Factors
from lineal.estimators.absorb.kernels import lanes
from lineal.estimators.absorb.laplacian import Laplacian, edges_within
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.simd import LANES

MOST_STEPS = 20_000
_RIDGE = 4e-15  # so that rounding along a null vector cannot send the steps off to infinity
_CHUNK_ROWS, _MOST_CHUNKS = 150_000, 8
_SMALL_FACTOR = 64  # levels, too few to slow the steps much
_PATIENCE = 120  # further steps, which cost about as much as a better preconditioner
_RATE_STEPS = 4
_FEW_PATTERNS = 16  # for each level of the second factor, up to which its graph is sparse
_GLIMPSED_LEVELS = 1024
_STEPS_PER_ROOT = 14  # for twelve digits, over the root of the condition number
_NO_TOTALS = np.empty((0, 0))


def not_converged() -> LinealError:
    return LinealError(
        "The absorbed effects did not converge. Look for weights or values that span many orders "
        "of magnitude, or fit the smallest of the effects as a term, with factor()."
    )


def _update(y: Floats, a: Floats | float, x: Floats, b: Floats | float, by: Floats) -> Floats:
    scalars = np.empty((3, 1, LANES))
    scalars[0], scalars[1] = a, b
    kernels.update(y, scalars[0], x, scalars[1], by, scalars[2])
    return np.asarray(scalars[2, 0])


class _Preconditioner(NamedTuple):
    diagonal: Floats
    graphs: list[Laplacian]


class Schur:
    """The Schur complement's products and preconditioners, which all the columns share."""

    def __init__(self, factors: Factors) -> None:
        self.factors, self.patterns = factors, (patterns := factors.patterns)
        self.totals = factors.totals[factors.sizes[0] :]
        self.size, rows = len(self.totals), len(patterns.others)
        self._repeats = np.bincount(patterns.of_levels).astype(np.float64)
        self._shares = 1 / factors.totals[patterns.leaders]
        chunks = min(max(rows // max(_CHUNK_ROWS, 8 * self.size), 1), _MOST_CHUNKS)
        cuts = np.linspace(0, rows, 2 ** int(math.log2(chunks)) + 1).astype(np.intp)
        self._chunks = list(itertools.pairwise(np.searchsorted(patterns.starts, cuts).tolist()))
        every = tuple(itertools.combinations(range(len(factors)), 2))
        large = tuple((a, b) for a, b in every if not a and factors.sizes[b] > _SMALL_FACTOR)
        # For each preconditioner, the pairs of factors whose graphs it solves.
        self.stages = list(dict.fromkeys([(), large, every]))
        if large == ((0, 1),) and self._has_few_movers():
            del self.stages[0]
        self._graphs: dict[tuple[int, int], Laplacian] = {}
        self._lock = threading.Lock()

    def _has_few_movers(self) -> bool:
        """Whether most levels of the first factor stay in one level of the second.

        If so, the diagonal is sure to be slow, and the graph is quick to factorise.
        """
        of_levels, leaders, starts, others, _ = self.patterns
        some = of_levels[:: len(of_levels) // _GLIMPSED_LEVELS + 1]
        staying = others[starts[some], 0] == others[starts[some + 1] - 1, 0]
        return bool(staying.mean() > 0.5) and len(leaders) < _FEW_PATTERNS * self.factors.sizes[1]

    def _visit(
        self, chunk: tuple[int, int], effects: Floats, totals: Floats, out: Floats, means: bool
    ) -> Floats:
        rows = self.patterns.starts, self.patterns.others.ravel(), self.patterns.weights
        kernels.schur_product(
            *rows, self._repeats, self._shares, *chunk, effects, totals, out, means
        )
        return out

    def product(self, effects: Floats, totals: Floats = _NO_TOTALS) -> Floats:
        """The matrix times `effects`, plus each level's part of the patterns' `totals`."""
        first, *others = ordered_map(
            lambda chunk: self._visit(chunk, effects, totals, lanes(self.size), False), self._chunks
        )
        for part in others:
            first += part
        return first

    def means(self, effects: Floats) -> Floats:
        """Returns the mean of the later factors' effects in each pattern."""
        out = lanes(len(self._shares))
        list(ordered_map(lambda at: self._visit(at, effects, _NO_TOTALS, out, True), self._chunks))
        return out

    def preconditioner(self, stage: int) -> _Preconditioner:
        diagonal = 1 / self.totals
        with self._lock:
            for pair in self.stages[stage]:
                diagonal[self.factors.later_span(pair[1])] = 0.0
                if pair not in self._graphs:
                    self._graphs[pair] = self._graph(*pair)
            return _Preconditioner(diagonal, [self._graphs[pair] for pair in self.stages[stage]])

    def _graph(self, a: int, b: int) -> Laplacian:
        _, _, starts, others, weights = self.patterns
        if a:
            ends, times = others[:, [a - 1, b - 1]], self._repeats.repeat(np.diff(starts))
            weights = times * weights if len(weights) else times
        else:
            ends, weights = edges_within(
                starts, others[:, b - 1], weights, self._repeats, self.size
            )
        return Laplacian(ends, weights, self.size, self.factors.later_span(b).start)


class Solver:
    """Conjugate gradients for one set of columns.

    It keeps the preconditioner that they turned out to need.
    """

    def __init__(self, schur: Schur) -> None:
        self._schur, self._stage, self._solved = schur, 0, False
        self._preconditioner = schur.preconditioner(0)
        self._work, self._step = lanes(schur.size), lanes(schur.size)
        self._slowness = 1.0  # how far the error may exceed the preconditioned residual

    def _precondition(self, residual: Floats) -> Floats:
        """Leaves the result in `_step`, and returns its products with the residual."""
        diagonal, graphs = self._preconditioner
        squares = _update(self._step, 0.0, residual, 1.0, diagonal)
        for graph in graphs:
            graph.add_solution(residual, self._work, self._step)
        return np.abs(_update(self._step, 1.0, residual, 0.0, NOTHING) if graphs else squares)

    def squared_errors(self, residual: Floats) -> Floats:
        """Estimates the sum of squares of the fit that a solution would add."""
        return self._precondition(residual) * self._slowness**2

    def solve(self, residual: Floats, squares: Floats, tolerance: float, floor: float) -> Floats:
        """Returns effects whose error is `tolerance` of what they leave of the lanes' `squares`.

        It also stops at a residual of `floor`. The residual and the squares are used up.
        """
        effects = lanes(self._schur.size)
        while not self._iterate(effects, residual, squares, tolerance, floor):
            self._stage += 1
            self._preconditioner = self._schur.preconditioner(self._stage)
            self._slowness, self._solved = 1.0, False
        self._solved = True
        return effects

    @np.errstate(all="ignore")
    def _iterate(
        self, effects: Floats, residual: Floats, squares: Floats, tolerance: float, floor: float
    ) -> bool:
        """Returns False where the next preconditioner would be quicker."""
        schur, direction, gaps = self._schur, lanes(self._schur.size), list[float]()
        is_last = self._stage == len(schur.stages) - 1
        has_graphs = bool(self._preconditioner.graphs)
        active, before = np.ones(LANES, bool), np.full(LANES, np.inf)
        for step in range(MOST_STEPS):
            size = self._precondition(residual)
            if not self._solved:
                self._slowness = 1 + step / _STEPS_PER_ROOT
            goal = np.maximum(squares * (tolerance / self._slowness) ** 2, floor * floor)
            active &= size > goal
            if not active.any():
                return True
            gaps.append(float(np.log(size / goal)[active].max()))
            if step > _RATE_STEPS * (6 if has_graphs else 1) and not is_last:
                reach = _RATE_STEPS * (5 if has_graphs else 1)
                if gaps[-1] > (gaps[-1 - reach] - gaps[-1]) / reach * _PATIENCE:
                    return False
            _update(
                direction, np.where(active, size / before, 0.0), self._step, active * 1.0, NOTHING
            )
            image = schur.product(direction)
            curvature = _update(image, 1.0, direction, _RIDGE, schur.totals)
            active &= curvature > 0
            length, before = np.where(active, size / curvature, 0.0), size
            _update(effects, 1.0, direction, length, NOTHING)
            _update(residual, 1.0, image, -length, NOTHING)
            squares -= length * size
        raise not_converged()
