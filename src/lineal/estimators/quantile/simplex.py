"""The simplex method, with Barrodale and Roberts's long steps along the steepest edge."""

import numpy as np

from lineal.estimators.quantile.programme import TINY, Programme
from lineal.estimators.quantile.rows import Dense, Rows
from lineal.linalg.arrays import EPSILON, Floats, Ints, row_norms

MOST_PIVOTS = 1000  # for each term
_FRESH_EVERY = 100  # pivots
_INDEPENDENT = 1e-5  # of a row's length
_TILT = 1e5  # roundings


class TooFewRows(ArithmeticError):
    """The rows do not span the terms, or cannot balance the pull of the others."""


def independent_rows(rows: Rows, order: Ints) -> Ints:
    """Returns a basis: the first rows in this order that are independent."""
    size, chosen = rows.size, list[int]()
    if len(order) >= size:
        first = rows.at(order[:size])
        upper = np.asarray(np.linalg.qr(first.T, mode="r"))
        if (np.abs(upper.diagonal()) > _INDEPENDENT * row_norms(first)).all():
            return order[:size].copy()
    axes = np.zeros((size, size))
    for start in range(0, len(order), 256):
        rest = rows.at(part := order[start : start + 256])
        least = _INDEPENDENT * row_norms(rest)
        rest = rest - rest @ axes.T @ axes
        while (free := np.flatnonzero(row_norms(rest) > least)).size:
            axis = rest[free[0]] - axes @ rest[free[0]] @ axes
            axes[len(chosen)] = axis = axis / np.linalg.norm(axis)
            chosen.append(part[free[0]])
            if len(chosen) == size:
                return np.array(chosen)
            part, rest, least = part[free[1:]], rest[free[1:]], least[free[1:]]
            rest -= np.outer(rest @ axis, axis)
    raise TooFewRows


class Simplex:
    """A vertex: the fit that passes through the rows of `basis`.

    `sides` is 1 for a row above it, −1 for one below, and 0 for the basis. A row that is on the
    fit to within rounding keeps the side that it had. Column j of `edges` is the change in the
    coefficients that lifts the fit by 1 at row j of the basis, and holds it at the others.
    """

    def __init__(self, programme: Programme, basis: Ints, compiled: bool) -> None:
        self._programme, self.basis, self._compiled = programme, basis, compiled
        self.sides = np.ones(len(programme.target))
        self.sides[basis] = 0.0
        self._refresh()

    def solve(self) -> bool:
        """Moves to the optimum, and returns whether it got there.

        A slight tilt first picks the same one of several optima, whatever the path to them.
        """
        tilt = _TILT * self._programme.rounding * np.cos(np.arange(1, len(self.basis) + 1))
        rounding = self._programme.rounding
        return self.descend(rounding, tilt) and self.descend(rounding)

    def slack(self, tilt: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Returns how far each basis row's dual value is within its bounds, per length of edge.

        That is the loss's slope as the row leaves for the nearer bound's side, also returned.
        """
        counts, quantile = self._programme.counts[self.basis], self._programme.quantile
        duals = -(self._gradient + tilt) @ self.edges
        upper, lower = counts * quantile - duals, duals - counts * (quantile - 1)
        return np.minimum(upper, lower) / row_norms(self.edges.T), np.where(upper < lower, 1.0, -1)

    def _duals(self, rows: Ints | slice) -> Floats:
        sides, quantile = self.sides[rows], self._programme.quantile
        return self._programme.counts[rows] * (np.abs(sides) * quantile - (sides < 0))

    def _refresh(self) -> None:
        """Computes afresh all that pivots update."""
        rows, target, _, lengths, _, pull, _ = self._programme
        try:
            self.edges = np.asarray(np.linalg.inv(matrix := rows.at(self.basis)), np.float64)
        except np.linalg.LinAlgError:
            raise TooFewRows from None
        self.coef = self.edges @ target[self.basis]
        self.coef += self.edges @ (target[self.basis] - matrix @ self.coef)
        gaps = (target - rows.times(self.coef)) * self.sides
        self.sides[gaps < -16 * EPSILON * np.hypot.reduce(self.coef) * lengths] *= -1
        self._gaps = np.abs(gaps) + TINY
        self._gradient = rows.sums(self._duals(slice(None))) + pull

    def descend(self, tolerance: float, tilt: Floats | float = 0.0) -> bool:
        """Pivots until no edge falls more steeply than the tolerance. Returns whether it did."""
        for _ in range(MOST_PIVOTS * len(self.basis) // _FRESH_EVERY):
            if not self._pivots(tolerance, tilt):
                return True
            self._refresh()
        return False

    def _pivots(self, tolerance: float, tilt: Floats | float) -> int:
        """Takes a run of pivots, and returns their number."""
        rows, _, counts, _, quantile, _, rounding = self._programme
        if self._compiled and isinstance(rows, Dense):
            from lineal.estimators.quantile.kernels import pivots

            done = pivots(
                rows.by_column,
                counts,
                self.sides,
                self._gaps,
                self.basis,
                self.edges,
                self._gradient + tilt,
                np.empty(len(counts)),
                np.empty(len(counts)),
                np.empty(len(counts), np.intp),
                quantile,
                tolerance,
                rounding,
                _FRESH_EVERY,
            )
            if done < 0:
                raise TooFewRows
            return int(done)
        for done in range(_FRESH_EVERY):
            slopes, sides = self.slack(tilt)
            if not slopes[place := int(slopes.argmin())] < -tolerance:
                return done
            self._pivot(place, sides[place], -slopes[place] - rounding / 2)
        return _FRESH_EVERY

    def _pivot(self, place: int, side: float, fall: float) -> None:
        """Lets a row of the basis leave to one side, for as long as the loss falls."""
        rows, edge = self._programme.rows, self.edges[:, place].copy()
        length = float(np.linalg.norm(edge))
        rates = rows.times(edge * (-side / length))
        rates *= self.sides  # at which each gap closes
        met = self._met(rates, fall)
        leaving, entering = self.basis[place], met[-1]
        step = self._gaps[entering] / rates[entering]
        rates *= step
        np.abs(np.subtract(self._gaps, rates, out=rates), out=self._gaps)
        self._gaps[leaving] = step / length
        self._gaps += TINY
        changed = np.append(met, leaving)
        before, matrix = self._duals(changed), rows.at(changed)
        self.sides[met] *= -1
        self.sides[entering], self.sides[leaving], self.basis[place] = 0.0, side, entering
        self._gradient += (self._duals(changed) - before) @ matrix
        shares = matrix[-2] @ self.edges
        edge /= shares[place]
        self.edges -= edge[:, None] * shares
        self.edges[:, place] = edge

    def _met(self, rates: Floats, fall: float) -> Ints:
        """The rows that the fit meets, in order. Each takes count · rate off the loss's fall."""
        times, counts, most = self._gaps / rates, self._programme.counts, 64
        # As unsigned integers, negative floats sort after all the positive ones.
        keys = times.view(np.uint64)
        while True:
            first = keys.argpartition(most)[:most] if most < len(keys) else np.arange(len(keys))
            first = first[keys[first].argsort()]
            first = first[rates[first] > 0]
            last = int((counts[first] * rates[first]).cumsum().searchsorted(fall))
            if last < len(first):
                return first[: last + 1]
            if len(first) < most:
                raise TooFewRows
            most *= 8
