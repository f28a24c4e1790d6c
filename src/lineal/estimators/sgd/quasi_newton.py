"""L-BFGS, in which an epoch of steps stands in for the inverse Hessian."""

from collections import deque
from collections.abc import Callable

from lineal.linalg.arrays import Floats

_REMEMBERED_MOVES = 50


class QuasiNewton:
    def __init__(self) -> None:
        self._moves: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED_MOVES)

    def add(self, move: Floats, change: Floats) -> None:
        """A move, and the change in the gradient over it."""
        if move @ change > 0:
            self._moves.append((move, change))
        else:
            self._moves.clear()

    def direction(
        self,
        gradient: Floats,
        solve: Callable[[Floats], Floats],
        free: Floats | float = 1.0,
        stretch: float = 1.0,
    ) -> Floats:
        """Only parameters where `free` is 1 move."""
        moves = [(move * free, change * free) for move, change in self._moves]
        moves = [
            (m, c)
            for (m, c), (a, b) in zip(moves, self._moves, strict=True)
            if m @ c > 0.5 * (a @ b)
        ]
        shares = []
        for move, change in reversed(moves):
            shares.append(move @ gradient / (move @ change))
            gradient = gradient - shares[-1] * change
        solved = stretch * solve(gradient)
        for (move, change), share in zip(moves, reversed(shares), strict=True):
            solved += move * (share - change @ solved / (move @ change))
        return -solved
