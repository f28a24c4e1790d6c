"""Takes the effects off columns, in place, and measures what is left of them.

Each round sums a column by level, solves for its effects and subtracts them. The effects are
first rounded to one grid, so that a row's add up exactly, and the subtraction keeps every digit
of a small remainder. The sums of that remainder then show whether another round is needed.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from lineal.estimators.absorb.factors import NOTHING, Factors
from lineal.estimators.absorb.kernels import lanes
from lineal.estimators.absorb.schur import Schur, Solver, not_converged
from lineal.estimators.least_squares import too_wide_a_range
from lineal.execution.threads import map_if
from lineal.linalg.arrays import EPSILON, Floats, rough_median
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.backends.numba.simd import LANES
from lineal.linalg.rank import RESOLUTION, ROUNDINGS
from lineal.linalg.solution import PROMISED_ERROR

# Of a column's error, over what is left of it. Coefficients suffer only its square, and robust
# errors a small part of it, since the rows' errors cancel in their sums.
_TOLERANCE = PROMISED_ERROR / 2
_FINEST = 2e-15
_FIRST_FLOOR, _LATER_FLOOR = 1e-13, 4e-16  # of a residual, over the column as it stands
_HARMLESS_MAGNIFICATION = 4.0
_MOST_ROUNDS = 12
_SAMPLE_ROWS = 2048
_MOST_SAMPLED_COLUMNS = 200


def weighted_norm(
    values: Floats, weights: Floats, shift: float = 0.0, squares: float = math.nan
) -> float:
    """Returns the weighted norm of the values less `shift`.

    It is the root of their `squares`, unless those are out of range.
    """
    if 1e-250 < squares < 1e250:
        return math.sqrt(squares)
    with np.errstate(all="ignore"):
        values = values - shift
        values *= np.sqrt(weights) if len(weights) else 1.0
        top = float(np.abs(values).max())
        return top * float(np.linalg.norm(values / top)) if top else 0.0


class Demeaned:
    """A column's `effects`, with the `norm` that they leave and its `error`. Norms are weighted.

    As it was given, its mean had the norm `level`, and the rest had the norm `spread`.
    """

    def __init__(
        self,
        rounding: float,
        level: float,
        spread: float,
        norm: float,
        effects: Floats,
        error: float,
    ) -> None:
        self.spread, self.norm, self.effects, self.error = spread, norm, effects, error
        self._given_rounding = rounding
        # How far the column as it was given may be from what it stands for.
        self.slack = max(rounding, EPSILON) * ROUNDINGS * (abs(level) + spread)

    @property
    def is_absorbed(self) -> bool:
        return bool(len(self.effects)) and self.norm <= self.slack + RESOLUTION * self.spread

    @property
    def rounding(self) -> float:
        """The relative precision of what is left."""
        if self.is_absorbed:
            return self._given_rounding
        return (self.slack / 2 + self.error) / self.norm


class Column(Demeaned):
    """A column in memory, with its effects so far."""

    def __init__(self, values: Floats, factors: Factors, rounding: float) -> None:
        self.values, self._factors, first = values, factors, factors.spans[0]
        self._shift = float(rough_median(values))
        self.sums = np.empty(factors.levels)
        self._measure(NOTHING)
        root = math.sqrt(factors.totals[first].sum())
        centre = float(self.sums[first].sum()) / root  # the mean, as a part of the norm
        spread = self.norm * math.sqrt(max(1 - centre * centre, 0.0))
        level = self._shift * root + centre * self.norm
        super().__init__(rounding, level, spread, self.norm, NOTHING, math.inf)

    def _measure(self, effects: Floats) -> None:
        """Finds the norm, and the sums by level in units of it."""
        squares = self._factors.sweep(self.values, self._shift, effects, self.sums)
        self.norm = weighted_norm(self.values, self._factors.weights, self._shift, squares)
        if not math.isfinite(self.norm):
            raise not_converged()
        self.sums /= self.norm or 1.0

    def take_off(self, effects: Floats) -> None:
        """Subtracts `effects`, which are in units of the norm."""
        effects *= self.norm
        effects[self._factors.spans[0]] += self._shift
        most = max(effects.max(), -effects.min()) * len(self._factors)
        if most > 2.0**1020:
            raise too_wide_a_range()
        coarse = math.ldexp(3.0, math.frexp(most)[1])
        effects += coarse
        effects -= coarse
        self._shift = 0.0
        self._measure(effects)
        self.effects = self.effects + effects if len(self.effects) else effects

    def is_done(self, error: float, tolerance: float) -> bool:
        """Whether it needs no more rounds, given its error over its norm.

        Where rounding stops the progress, the promise will do.
        """
        if not len(self.effects):
            return False
        stalled, self.error = error * self.norm > self.error / 4, error * self.norm
        return self.is_absorbed or error <= (PROMISED_ERROR if stalled else tolerance)


def _each(function: Callable[[int], object], items: Iterable[int], rows: int) -> None:
    list(map_if(suits_kernels(rows), function, items))


class _Bundle:
    """Columns that share a vector. A spare lane may turn random effects into a `null` vector."""

    def __init__(
        self, columns: list[Column], factors: Factors, schur: Schur | None, with_null: bool
    ) -> None:
        self._columns, self._factors, self._schur = columns, factors, schur
        self._solver = Solver(schur) if schur else None
        self.null = np.zeros(factors.levels) if with_null else NOTHING
        self._first, self._later = factors.spans[0], slice(factors.sizes[0], None)
        self._unit = math.sqrt(factors.totals[self._first].sum())  # the norm of effects of 1
        self._null_is_open = with_null
        if with_null:
            self.null[self._later] = np.random.default_rng(0).normal(
                size=schur.size if schur else 0
            )

    def _residual(self) -> tuple[Floats, Floats]:
        """The right side of the later factors' equations, and the squares that the first fits."""
        schur, first, fitted = self._schur, self._first, np.zeros(LANES)
        for lane, column in enumerate(self._columns):
            sums = column.sums[first]
            fitted[lane] = np.einsum("i,i", sums / self._factors.totals[first], sums)
        if not schur:
            return NOTHING, fitted
        patterns, start = schur.patterns, lanes(schur.size)
        totals = np.zeros((LANES, len(patterns.leaders)))
        for lane, column in enumerate(self._columns):
            totals[lane] = np.bincount(patterns.of_levels, column.sums[first])
        if self._null_is_open:
            start[:, -1] = self.null[self._later] / self._unit
        residual = schur.product(start, totals)
        np.negative(residual, out=residual)
        for lane, column in enumerate(self._columns):
            residual[:, lane] += column.sums[self._later]
        return residual, fitted

    def refine(self, tolerance: float) -> None:
        columns, count = self._columns, len(self._columns)
        for column in columns:
            column.error = math.inf
        for _ in range(_MOST_ROUNDS):
            fresh = not len(columns[0].effects)
            residual, fitted = self._residual()
            errors = np.sqrt(
                fitted + (self._solver.squared_errors(residual) if self._solver else 0)
            )
            active = [i for i in range(count) if not columns[i].is_done(errors[i], tolerance)]
            # Where the first factor spans the others there is no error, and yet it needs a step.
            self._null_is_open &= fresh or bool(errors[-1] > _TOLERANCE)
            if not active and not self._null_is_open:
                return
            self._step(active, residual, fitted, tolerance, fresh)
        raise not_converged()

    def _step(
        self, active: list[int], residual: Floats, fitted: Floats, tolerance: float, fresh: bool
    ) -> None:
        schur, first = self._schur, self._first
        if schur and self._solver:
            solved = [*active, LANES - 1] if self._null_is_open else active
            residual[:, [lane for lane in range(LANES) if lane not in solved]] = 0.0
            floor = _FIRST_FLOOR if fresh else _LATER_FLOOR
            squares = 1 - fitted
            if self._null_is_open:  # each later factor's random effects have a square of about 1
                squares[-1] = len(self._factors)
            later = self._solver.solve(residual, squares, tolerance / 2, floor)
            if self._null_is_open:
                self.null[self._later] += later[:, -1] * self._unit
                later[:, -1] = self.null[self._later]
            means = schur.means(later)
            if self._null_is_open:
                self.null[first] = -means[:, -1][schur.patterns.of_levels]

        def take_off(lane: int) -> None:
            column = self._columns[lane]
            effects = column.sums / self._factors.totals
            if schur:
                effects[first] -= means[:, lane][schur.patterns.of_levels]
                effects[self._later] = later[:, lane]
            column.take_off(effects)

        _each(take_off, active, self._factors.codes.shape[1])


def magnification(sample: Floats) -> float:
    """Returns about how many times the other rows of `sample` shrink the one they fit best."""
    tops = np.abs(sample).max(axis=1, initial=0.0)
    if len(sample) > _MOST_SAMPLED_COLUMNS or not tops.all():
        return math.inf
    sample = sample / tops[:, None]
    sample /= np.linalg.norm(sample, axis=1)[:, None]
    gram = sample @ sample.T + 1e-13 * np.eye(len(sample))
    return math.sqrt(np.abs(np.linalg.inv(gram).diagonal()).max(initial=1.0))


def demean(values: Floats, factors: Factors, rounding: Floats) -> tuple[list[Column], Floats]:
    """Demeans each row of `values`. Beyond two factors, also returns effects that add up to 0."""
    width, rows = values.shape
    with_null, _ = len(factors) > 2, factors.totals

    def start(index: int) -> Column | Schur | None:
        if index < 0:
            return Schur(factors) if len(factors) > 1 else None
        return Column(values[index], factors, float(rounding[index]))

    schur, *started = map_if(suits_kernels(rows), start, range(-1, width))
    assert not isinstance(schur, Column)
    columns = [each for each in started if isinstance(each, Column)]
    if schur:  # each is kept for later, and takes only one thread
        jobs = partial(schur.preconditioner, 0), partial(factors.degrees, range(len(factors)))
        _each(lambda index: jobs[index](), range(len(jobs)), rows)
    count = math.ceil((width + with_null) / LANES)
    bundles = [
        _Bundle(columns[index::count], factors, schur, with_null and index == count - 1)
        for index in range(count)
    ]
    if suits_kernels(values.size):
        _each(lambda index: bundles[index].refine(_TOLERANCE), range(count), rows)
        # Columns that nearly fit each other, or the target, magnify each other's errors.
        picked = np.random.default_rng(0).integers(rows, size=_SAMPLE_ROWS)
        sample = values[:, picked][[not column.is_absorbed for column in columns]]
        if len(factors.weights):
            sample *= np.sqrt(factors.weights[picked])
        excess = magnification(sample) / _HARMLESS_MAGNIFICATION
    else:  # a small job can afford every digit
        excess = math.inf
    if excess > 1:
        tolerance = max(_TOLERANCE / excess, _FINEST)
        _each(lambda index: bundles[index].refine(tolerance), range(count), rows)
    return columns, bundles[-1].null
