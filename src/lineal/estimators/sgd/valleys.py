"""How far the least loss still is. A faint gradient does not say: a valley may be flat and long.

Conjugate gradients find out, by a pass over the rows for each direction. A direction's curvature
comes from its own fitted values, and not from a difference of gradients, so it keeps its digits
in a valley 1e-12 wide. Lengths are root mean square shifts of the fit.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineal.estimators.sgd.problem import Problem
from lineal.linalg.arrays import Floats

_REMEMBERED_CELLS = 2_000_000
_SAMPLE_PASSES = 30
_VANISHED = 1e-4  # also the chance that a random probe has less than that along a given valley
_ROUNDS = 8


class Way(NamedTuple):
    """To the least loss."""

    move: Floats
    length: float
    unknown: float  # the most that the whole way can be longer
    shifts: Floats  # each parameter's part in the two


@functools.lru_cache(1)
def _random_start(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal(size)


class _Directions:
    """Conjugate directions of length 1, on standardised columns."""

    def __init__(self, problem: Problem, ridge: Floats | float, sampled: bool) -> None:
        self._problem, self._ridge, self._sampled = problem, ridge, sampled
        self._offset = problem.mean - problem.centre
        self._offset[-1] = 0.0
        # The variance of an uncentred constant is only rounding, and must not become its scale.
        sizes = np.sqrt(problem.variance + 1e-8 * self._offset**2)
        self._scale = np.divide(1, sizes, out=np.zeros(problem.size), where=problem.variance > 0)
        self._scale[-1] = problem.intercept
        room = min(problem.size + 1, 500, max(8, _REMEMBERED_CELLS // problem.size))
        self._moves, self._changes = np.empty((2, room, problem.size))
        self._count = 0
        self.flattest = 1.0  # the least curvature met

    def parameters(self, move: Floats) -> Floats:
        theta: Floats = move * self._scale
        theta[-1] -= self._offset @ theta
        return theta

    def standardised(self, gradient: Floats) -> Floats:
        return np.asarray((gradient - self._offset * gradient[-1]) * self._scale)

    def _measure(self, move: Floats) -> tuple[float, Floats]:
        """Its squared length, and the Hessian times it."""
        theta = self.parameters(move)
        squared, change = self._problem.curve(theta, self._sampled)
        held = self._ridge * theta
        return squared + float(held @ theta), self.standardised(change + held)

    def _is_rounding(self, move: Floats, squared: float) -> bool:
        blur = move * self._problem.fuzz
        return not squared > blur @ blur

    def descend(self, slope: Floats, floor: float) -> Iterator[tuple[Floats, float, Floats]]:
        """Ever better moves, with their squared lengths and the slope that they leave.

        Each takes at most a pass. They end at a direction with curvature below `floor`.
        """
        move, gained = np.zeros(len(slope)), 0.0
        while True:
            moves, changes = self._moves[: self._count], self._changes[: self._count]
            # Rounding in the steep directions dwarfs a valley, and each sweep removes only most.
            sweeps = range(1 if self.flattest > 1e-4 else 5)
            for _ in sweeps:
                steps = moves @ slope
                move, slope = move - steps @ moves, slope - steps @ changes
                gained += float(steps @ steps)
            yield move, gained, slope
            direction = slope
            for _ in sweeps:
                direction = direction - (changes @ direction) @ moves
            if not slope.any():
                return
            if not abs(direction @ slope / (slope @ slope) - 1) < 0.1:
                continue  # the slope is mostly rounding along the known directions
            direction /= math.sqrt(direction @ direction)
            curvature, change = self._measure(direction)
            if curvature < floor or self._is_rounding(direction, curvature):
                return
            # Once the room is full, the last place serves the usual short recurrence.
            self._count = min(self._count + 1, len(self._moves))
            self._moves[self._count - 1] = direction / math.sqrt(curvature)
            self._changes[self._count - 1] = change / math.sqrt(curvature)
            self.flattest = min(self.flattest, curvature)

    def probe(self, passes: int) -> Floats | None:
        """Descends from a random start towards a fit of zero, which has to cross every valley.

        Gives 0 for each parameter if the start vanished, None if only copies of columns are left
        of it, and otherwise what is left when the passes or the digits run out.
        """
        start = _random_start(len(self._scale)) * (self._scale > 0)
        left: Floats | None = start
        for _ in range(_ROUNDS):  # each finds the slope afresh, for its next nine digits
            squared, slope = self._measure(start)
            if self._is_rounding(start, squared):
                left = None if start.any() else start
                break
            faint = max(1e-18 * float(slope @ slope), 1e-26 * squared)
            for move, gained, remaining in self.descend(slope, 0.0):
                rest, passes = start + move, passes - 1
                vanished = rest @ rest <= _VANISHED**2
                spent = remaining @ remaining <= faint or self._is_rounding(rest, squared - gained)
                if vanished or spent or passes <= 0:
                    break
            left = start = rest * (not vanished)
            if vanished or passes <= 0:
                break
        if self._count:
            moves = self._moves[: self._count]
            self.flattest = min(self.flattest, 1 / np.linalg.eigvalsh(moves @ moves.T)[-1])
        return left


class Valleys:
    """Of squared loss, plus ½ `ridge` · θ². No search takes more than `passes` over the rows."""

    def __init__(self, problem: Problem, passes: int, ridge: Floats | float = 0.0) -> None:
        self._passes = passes
        self._all = _Directions(problem, ridge, False)
        self._hidden = np.zeros(problem.size)  # along which the loss may be flatter still
        # What is flat on all rows is flat on a sample, which is far quicker to search.
        few = (
            self._all if problem.sample.rows == problem.rows else _Directions(problem, ridge, True)
        )
        left = few.probe(_SAMPLE_PASSES)
        found = few is self._all if left is None else not left.any()
        self._flattest = few.flattest if found else None

    def flattest(self) -> float:
        """The least curvature on standardised columns, other than between copies."""
        if self._flattest is None:
            if (left := self._all.probe(self._passes)) is not None:
                self._hidden = np.abs(left)
            self._flattest = self._all.flattest
        return self._flattest

    def way(self, gradient: Floats, within: float, mark: float = 0.0) -> Way:
        """Found to `within` a length, or until it is clear on which side of `mark` its own is."""
        flattest, directions = self.flattest(), self._all
        # Anything much flatter than the probe found is rounding between copies.
        moves = directions.descend(directions.standardised(gradient), flattest / 100)
        for found in itertools.islice(moves, self._passes):
            move, gained, slope = found
            unknown = float(slope @ slope) / flattest
            if unknown <= within**2 or (mark and not gained <= mark**2 < gained + unknown):
                break
        length, unknown = math.sqrt(gained), math.sqrt(unknown)
        shifts = np.minimum(np.abs(move), length)
        if self._hidden.any():
            unknown, shifts = math.inf, self._hidden
        elif unknown > within and not 0 < mark < length:
            shifts = shifts + unknown * np.abs(slope) / np.abs(slope).max()
        return Way(directions.parameters(move), length, unknown, shifts)

    def solve(self, gradient: Floats, within: float) -> Floats:
        """The inverse Hessian times `gradient`."""
        return -self.way(gradient, within).move


def largest(shifts: Floats) -> Floats:
    """The shifts worth naming, and 0 for the rest."""
    return np.where(shifts < shifts.max() / 10, 0.0, shifts)
