"""The least loss within reach of the last epochs' moves.

The loss is quadratic, so the change of gradient over a move is the Hessian times that move. That
gives the loss on the whole span of the moves without reading a row. Steps alone would creep along
the flat valleys that correlated columns make; this crosses them.
"""

import math
from collections import deque

import numpy as np

from lineal.estimators.sgd.problem import Point
from lineal.linalg.arrays import Floats

_REMEMBERED_CELLS = 2_000_000


class Extrapolation:
    def __init__(self, spread: Floats, fuzz: Floats) -> None:
        self._spread = spread
        self._blur = (100 * fuzz).clip(max=3e-5)  # a valley this narrow may be only rounding
        self._last: Point | None = None
        memory = int(np.clip(_REMEMBERED_CELLS // len(spread), 8, 100))
        self._moves: deque[tuple[Floats, Floats]] = deque(maxlen=memory)
        # The least curvature met so far, on standardised columns. A gradient along a valley that
        # flat leaves 1/√flattest times as much to gain as it seems to.
        self.flattest = 1.0

    def add(self, measured: Point) -> None:
        """Takes only measured points, so that its own rounding never feeds back."""
        last, self._last = self._last, measured
        if last is None:
            return
        move, change = measured.theta - last.theta, measured.gradient - last.gradient
        if (curvature := float(move @ change)) > 1e-300:
            self._moves.append((move / math.sqrt(curvature), change / math.sqrt(curvature)))

    def best(self, measured: Point) -> Point:
        if not self._moves:
            return measured
        moves, changes = map(np.array, zip(*self._moves, strict=True))
        hessian = moves @ changes.T
        # It would be symmetric but for rounding, which shows how much of it to believe.
        noise = 4 * np.abs(hessian - hessian.T).sum(axis=1).max() + 1e-14
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        basis = vectors[:, values > noise] / np.sqrt(values[values > noise])
        if not basis.size:
            self._moves.clear()
            return measured
        scaled = moves * self._spread
        longest = np.linalg.eigvalsh(basis.T @ (scaled @ scaled.T) @ basis)[-1]
        if longest * self._blur.max() ** 2 > 1:
            blurred = basis.T @ (scaled * self._blur)
            values, vectors = np.linalg.eigh(blurred @ blurred.T)
            basis = basis @ vectors[:, values < 1]
        self.flattest = min(self.flattest, 1 / longest)
        steps = -(moves @ measured.gradient) @ basis
        mix = basis @ steps
        loss = max(0.0, measured.loss - float(steps @ steps) / 2)
        return Point(measured.theta + mix @ moves, loss, measured.gradient + mix @ changes)
