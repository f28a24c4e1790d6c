"""The objective over a pool of rows: its scales, its loss and gradient, and an epoch of steps."""

import functools
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple, Protocol

import numpy as np

from lineal.data.arrays import row_ranges
from lineal.design.dataset import Dataset
from lineal.errors import LinealError
from lineal.estimators.sgd import kernels, tensor_sums
from lineal.estimators.sgd.kernels import (
    CENTRE,
    DECAY,
    DRIFT,
    GAIN,
    REACH,
    SHRINK,
    SQUARES,
    SUM,
    THETA,
)
from lineal.estimators.sgd.packing import Packed, Packer
from lineal.estimators.sgd.pool import Pool
from lineal.execution.threads import map_if, ordered_map
from lineal.linalg.arrays import EPSILON, Floats, Ints
from lineal.linalg.block import Block, NotFinite
from lineal.linalg.gram import by_term
from lineal.linalg.rank import RESOLUTION, ROUNDINGS
from lineal.linalg.tensors import is_tensor, library, on_host

_UNWANTED = np.empty(0)
SMALL_CELLS = 1_000_000
_MOST_PASSES = 10_000


class Point(NamedTuple):
    """Parameters, with the loss and its gradient there."""

    theta: Floats
    loss: float
    gradient: Floats


class Engine(Protocol):
    def __call__(
        self, rows: Packed, order: Ints, batch: int, rates: Floats, state: Floats, limit: float
    ) -> None:
        """Takes a step for each batch, as `kernels.steps` defines it."""


def native_steps(
    rows: Packed, order: Ints, batch: int, rates: Floats, state: Floats, limit: float
) -> None:
    kernels.steps(*rows, order, batch, rates, state, limit, np.empty(4), np.empty(batch + 4))


def _ranges(rows: Packed) -> list[slice]:
    if rows.rows < 2000 or is_tensor(rows.numbers):  # a device needs no threads
        return [slice(0, rows.rows)]
    return row_ranges(rows.rows, min(256, rows.size // 8 // rows.rows))


class Problem:
    """The rows and their scales. The intercept is the fit at the dense columns' `centre`."""

    def __init__(
        self, dataset: Dataset, standardize: bool, cleanup: ExitStack, penalised: bool
    ) -> None:
        columns, first = dataset.columns, dataset.sample()
        self.intercept = dataset.intercept
        # Centring a slope would move part of it into its level's term, and so change a penalty.
        self.packer = packer = Packer(columns, first, standardize and not penalised)
        self.pool = Pool(dataset.cells_in_memory > 0, cleanup)
        self.sample = packer.pack(first)
        self._sample_weight = self.sample.weight
        self.size, self.dense = packer.size, packer.dense
        near = np.zeros(self.size)  # a row of the data, so that the sums about it do not cancel
        if self.intercept:
            row = self.sample.weights.argmax() if len(self.sample.weights) else 0
            near[: self.dense] = on_host(self.sample.numbers[row])
            near[-1] = self.sample.target[row].item()
        self.weight = self.log_weights = 0.0
        totals = np.zeros((kernels.STATE_ROWS, self.size))
        try:
            for packed, found in dataset.scan(
                lambda block: self._describe(block, near), unchecked=True
            ):
                self.pool.add(packed)
                totals = _merged(totals, found)
                self.weight += packed.weight
                self.log_weights += float(library(packed.weights).log(packed.weights).sum())
        except NotFinite:
            raise LinealError("Values above 1e150 are too large for SGD. Rescale them.") from None
        self.rows = self.pool.rows
        # A sparse column's few rows may all fall in one half.
        self.can_halve = self.pool.large and self.size == self.dense + 1
        self.small = self.rows * self.size < SMALL_CELLS
        self.passes_left = _MOST_PASSES  # for products with the Hessian

        offset = totals[SUM] / self.weight * self.intercept
        # Of each column about its mean where there is an intercept; the target's is last.
        self.mean, self.variance = (
            near + offset,
            (totals[SQUARES] / self.weight - offset**2).clip(0),
        )
        self.reach = totals[REACH] + np.abs(offset)
        # Columns that agree to this share of their deviation are copies, as for the closed form.
        rounding = np.append(
            by_term(packer.columns, dataset.rounding)[packer.terms].clip(EPSILON), 0
        )
        sizes = 1 + np.abs(self.mean) / np.sqrt(np.where(self.variance, self.variance, np.inf))
        self.resolution = ROUNDINGS * rounding * sizes + RESOLUTION
        self.centre, self.gain = np.zeros(self.size), np.ones(self.size)
        if standardize:
            self.centre[: self.dense] = self.mean[: self.dense]
            # Centring would fill a sparse column in. And no scale is so small that one row, such
            # as the only one of its level, outweighs a whole ordinary row.
            squares = np.maximum(
                self.variance + (self.mean - self.centre) ** 2, self.reach**2 / max(self.size, 30)
            )
            self.gain = np.divide(1, squares, out=np.zeros(self.size), where=squares > 1e-300)
        self.gain[-1] = self.intercept

    def _describe(self, block: Block, near: Floats) -> tuple[Packed, Floats]:
        packed = self.packer.pack(block)

        def run(rows: slice) -> Floats:
            state = np.zeros((kernels.STATE_ROWS, self.size))
            state[CENTRE] = near
            if is_tensor(packed.numbers):
                return tensor_sums.describe(packed, state)
            kernels.describe(*packed, rows.start, rows.stop, state)
            return state

        with np.errstate(all="ignore"):
            found = functools.reduce(_merged, ordered_map(run, _ranges(packed)))
        if not np.isfinite(found[SQUARES]).all():
            raise NotFinite
        return packed, found

    def _state(self, theta: Floats) -> Floats:
        state = np.zeros((kernels.STATE_ROWS, self.size))
        state[CENTRE], state[THETA], state[GAIN] = self.centre, theta, self.gain
        return state

    def _sums(
        self,
        pieces: Iterable[Packed],
        theta: Floats,
        measure: bool,
        alone: bool = False,
        limit: float = math.inf,
        residuals: Floats = _UNWANTED,
    ) -> tuple[float, Floats, float]:
        def run(job: tuple[Packed, slice, Floats]) -> tuple[float, float, Floats]:
            (piece, rows, out), state = job, self._state(theta)
            if is_tensor(piece.numbers):
                assert limit == math.inf and not len(out)
                return tensor_sums.gradient(piece, state, measure)
            found = kernels.gradient(
                *piece, rows.start, rows.stop, state, limit, out, np.empty(4), measure
            )
            return *found, state[SUM]

        def jobs() -> Iterator[tuple[Packed, slice, Floats]]:
            done = 0
            for piece in pieces:
                out = residuals[done : (done := done + piece.rows)]
                yield from ((piece, rows, out) for rows in _ranges(piece))

        squares, longest, gradient = 0.0, 0.0, np.zeros(self.size)
        for more, length, part in map_if(not alone, run, jobs()):
            squares, longest, gradient = squares + more, max(longest, length), gradient + part
        gradient[-1] *= self.intercept
        return squares, gradient, longest

    def evaluate(
        self,
        theta: Floats,
        alone: bool = False,
        limit: float = math.inf,
        residuals: Floats = _UNWANTED,
    ) -> Point:
        """Returns the loss and gradient, and fills `residuals` with each one times √weight."""
        squares, gradient, _ = self._sums(self.pool.pieces(), theta, False, alone, limit, residuals)
        return Point(theta, squares / (2 * self.weight), gradient / self.weight)

    def start(self, theta: Floats, batch: int) -> tuple[Point, float]:
        """Evaluates, and also returns the largest rate at which steps are sure to be stable."""
        squares, gradient, longest = self._sums(self.pool.pieces(), theta, True)
        point = Point(theta, squares / (2 * self.weight), gradient / self.weight)
        return point, self._stable_rate(longest, batch)

    def likely_rate(self, batch: int) -> float:
        """Returns the largest stable rate if no row is longer than the sample's."""
        return self._stable_rate(self._sums([self.sample], np.zeros(self.size), True)[2], batch)

    def _stable_rate(self, longest: float, batch: int) -> float:
        curvature = self._largest_eigenvalue + longest * self.rows / self.weight / batch
        return 1 / curvature if curvature else 1.0

    def hessian_product(
        self, move: Floats, sampled: bool, weights: Floats | None = None
    ) -> tuple[float, Floats]:
        """Returns the mean square of the shift that `move` makes in the fit, and the Hessian
        times it. `weights` multiply the rows' own."""

        def pieces() -> Iterator[Packed]:
            done = 0
            for piece in [self.sample] if sampled else self.pool.pieces():
                if weights is not None:
                    part = weights[done : (done := done + piece.rows)]
                    piece = piece._replace(
                        weights=part * piece.weights if len(piece.weights) else part
                    )
                yield piece.without_target()

        self.passes_left -= not sampled
        squares, image, _ = self._sums(pieces(), move, False)
        weight = self._sample_weight if sampled else self.weight
        return squares / weight, image / weight

    @functools.cached_property
    def _largest_eigenvalue(self) -> float:
        """The largest eigenvalue of the scaled Hessian, by power iteration on the first rows."""
        scale, size = np.sqrt(self.gain), 0.0
        direction = 1 + np.sin(np.arange(self.size))
        for _ in range(8):
            if not (size := float(np.linalg.norm(direction))):
                break
            direction = scale * self.hessian_product(scale * direction / size, sampled=True)[1]
        return size

    def epoch(
        self,
        engine: Engine,
        buffers: Iterable[tuple[Packed, Ints]],
        batch: int,
        rate: float,
        theta: Floats,
        anchor: Point | None = None,
        falls: bool = False,
        halves: bool = False,
        limit: float = math.inf,
        gain: Floats | None = None,
        penalty: tuple[Floats, Floats] | None = None,
    ) -> Floats:
        """Returns where an epoch of steps leads from `theta`. Residuals are clipped at `limit`.

        With an `anchor`, each batch's gradient is corrected by what it was there, as in SVRG.
        For squared loss, that makes the steps those of a move from the anchor towards a target of
        zero, with the anchor's full gradient added.

        A rate that `falls` reaches zero at the end. In `halves`, each half of the order makes its
        own way from `theta`, so that two cores can fetch rows, and the two ends are averaged.
        """
        state = self._state(theta)
        if gain is not None:
            state[GAIN] = gain
        if penalty:
            state[SHRINK], state[DECAY] = state[GAIN] * penalty
        if anchor:
            state[THETA] -= anchor.theta
            state[DRIFT] = state[GAIN] * anchor.gradient
        state[GAIN] *= self.rows / self.weight

        def run(part: Iterable[tuple[Packed, Ints]]) -> Floats:
            own, done, count = state.copy(), 0, math.ceil(self.rows / (1 + halves) / batch)
            for rows, order in part:
                shares = np.arange(done, done := done + math.ceil(len(order) / batch)) / count
                rows = rows._replace(target=np.empty(0)) if anchor else rows
                engine(rows, order, batch, rate * (1 - shares * falls), own, limit)
            return np.asarray(own[THETA])

        if halves:
            ((whole, order),) = buffers
            parts = ([(whole, half)] for half in np.array_split(order, 2))
            first, second = map_if(engine is native_steps, run, parts)
            reached = (first + second) / 2
        else:
            reached = run(buffers)
        return reached + anchor.theta if anchor else reached

    def coordinate_shifts(self, point: Point) -> Floats:
        """Returns the root mean square shift of the fit if each parameter alone moved."""
        centred = point.gradient - (self.mean - self.centre) * point.gradient[-1]
        shifts = np.divide(
            centred, np.sqrt(self.variance), out=np.zeros(self.size), where=self.variance > 0
        )
        shifts[-1] = point.gradient[-1]
        return np.asarray(np.abs(shifts), np.float64)


def _merged(a: Floats, b: Floats) -> Floats:
    total = a + b
    total[REACH] = np.maximum(a[REACH], b[REACH])
    return total
