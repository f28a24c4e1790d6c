"""Transforms that learn from the training rows: scale, poly, bs and ns, as R defines them."""

from dataclasses import dataclass

import numpy as np

from lineal.errors import LinealError
from lineal.numerics.arrays import Floats

SPLINES = ("bs", "ns")
_MOST_POINTS = 4096

State = tuple[float, ...]


@dataclass(frozen=True)
class Distribution:
    """Values with their counts; two of them add.

    For knots it holds every distinct value. A polynomial of some `degree` needs only moments, and
    a Gauss quadrature rule keeps all of those in degree + 1 points.
    """

    values: Floats
    counts: Floats
    degree: int | None

    @classmethod
    def of(cls, values: Floats, degree: int | None) -> "Distribution":
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        return cls(distinct, counts.astype(np.float64), degree)._compressed()

    @classmethod
    def merged(cls, parts: list["Distribution"]) -> "Distribution":
        values, where = np.unique(np.concatenate([p.values for p in parts]), return_inverse=True)
        counts = np.bincount(where, np.concatenate([p.counts for p in parts]))
        return cls(values, counts.astype(np.float64), parts[0].degree)._compressed()

    def _compressed(self) -> "Distribution":
        if self.degree is None or len(self.values) <= _MOST_POINTS:
            return self
        centres, spreads = self.recurrence(self.degree + 1)
        top = spreads.max()
        jacobi = np.diag(centres - centres[0]) + np.diag(spreads[:-1], -1)
        nodes, vectors = np.linalg.eigh(jacobi / top)
        return Distribution(
            nodes * top + centres[0], self.counts.sum() * vectors[0] ** 2, self.degree
        )

    def recurrence(self, degree: int) -> tuple[Floats, Floats]:
        """a and b in b[k]·P[k+1] = (x − a[k])·P[k] − b[k−1]·P[k−1], by Lanczos' method."""
        middle = self.values[np.searchsorted(self.counts.cumsum(), self.counts.sum() / 2)]
        unit = np.abs(self.values - middle).max()
        x = (self.values - middle) / unit
        basis = np.empty((degree + 1, len(x)))
        basis[0] = np.sqrt(self.counts / self.counts.sum())
        centres, spreads = np.empty((2, degree))
        for k in range(degree):
            following = x * basis[k]
            centres[k] = following @ basis[k]
            for _ in range(2):
                following -= (basis[: k + 1] @ following) @ basis[: k + 1]
            spreads[k] = np.linalg.norm(following)
            basis[k + 1] = following / spreads[k]
        return centres * unit + middle, spreads * unit

    def quantiles(self, count: int) -> Floats:
        """The extremes, with `count` evenly spaced quantiles (R's type 7) between them."""
        ends = self.counts.cumsum()
        ranks = np.linspace(0, 1, count + 2) * (ends[-1] - 1)
        below = self.values[np.searchsorted(ends, np.floor(ranks), side="right")]
        above = self.values[np.searchsorted(ends, np.ceil(ranks), side="right")]
        knots: Floats = below + (ranks - np.floor(ranks)) * (above - below)
        return knots


def state_size(function: str, width: int) -> int:
    return {"scale": 2, "poly": 2 * width + 1, "bs": width - 1, "ns": width + 1}[function]


def learn(function: str, width: int, seen: Distribution, label: str) -> State:
    needed = width + 1 if function == "poly" else 2
    if len(seen.values) < needed:
        raise LinealError(
            f"{label} needs at least {needed} different values, and the data has "
            f"{len(seen.values)}. Use a simpler term."
        )
    if function in SPLINES:
        knots = seen.quantiles(state_size(function, width) - 2)
        return tuple(_moved_inside(knots).tolist())
    centres, spreads = seen.recurrence(width)
    rows = float(np.rint(seen.counts.sum()))
    if function == "scale":
        return float(centres[0]), float(spreads[0] * np.sqrt(rows / (rows - 1)))
    return (rows, *centres.tolist(), *spreads.tolist())


def _moved_inside(knots: Floats) -> Floats:
    """As R does since 4.3: a knot on the boundary goes an eighth of the way to the next one."""
    low, high, inner = knots[0], knots[-1], knots[1:-1]
    between = inner[(inner > low) & (inner < high)]
    first, last = between.min(initial=high), between.max(initial=low)
    knots[1:-1] = inner.clip(low + (first - low) / 8, high - (high - last) / 8)
    return knots


def apply(function: str, state: State, x: Floats) -> Floats:
    """A row for each value: NaN where it is not finite."""
    if function == "scale":
        return (x - state[0]) / state[1]
    if function == "poly":
        return _polynomials(state, x)
    known = np.isfinite(x)
    basis = _splines(np.array(state), np.where(known, x, state[0]), natural=function == "ns")
    basis[~known] = np.nan
    return basis


def _polynomials(state: State, x: Floats) -> Floats:
    degree = len(state) // 2
    centres, spreads = state[1 : degree + 1], state[degree + 1 :]
    basis = np.empty((degree + 1, len(x)))
    basis[0] = 1 / np.sqrt(state[0])
    for k in range(degree):
        earlier = spreads[k - 1] * basis[k - 1] if k else 0.0
        basis[k + 1] = ((x - centres[k]) * basis[k] - earlier) / spreads[k]
    return basis[1:].T


def _splines(knots: Floats, x: Floats, natural: bool) -> Floats:
    from scipy.interpolate import BSpline

    low, high = knots[0], knots[-1]
    padded = np.concatenate([[low] * 3, knots, [high] * 3])
    mixing = np.eye(len(padded) - 4)[:, 1:]
    if not natural:
        return np.asarray(BSpline(padded, mixing, 3)(x))
    # Keep the combinations that have no curvature at either end, and continue them straight.
    curvature = BSpline(padded, mixing, 3)(np.array([low, high]), 2)
    spline = BSpline(padded, mixing @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:], 3)
    inside = x.clip(low, high)
    basis, beyond = np.asarray(spline(inside)), inside != x
    basis[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return basis
