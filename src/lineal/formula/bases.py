"""Transforms that learn from the training rows: scale, poly, bs and ns, as R defines them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lineal.errors import LinealError
from lineal.formula import quantiles
from lineal.linalg.arrays import Floats

SPLINES = ("bs", "ns")
_MOST_POINTS = 4096
_TILE_ROWS = 16_384

State = tuple[float, ...]


@dataclass(frozen=True)
class Distribution:
    """Values with their counts; two of them add.

    A polynomial of some `degree` needs only moments, and a Gauss quadrature rule keeps all of those
    in degree + 1 points.
    """

    values: Floats
    counts: Floats
    degree: int

    @classmethod
    def of(cls, values: Floats, degree: int) -> "Distribution":
        distinct, counts = np.unique(values, return_counts=True)
        return cls(distinct, counts.astype(np.float64), degree)._compressed()

    @property
    def count(self) -> int:
        return round(float(self.counts.sum()))

    def __add__(self, other: "Distribution") -> "Distribution":
        values, where = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(where, np.append(self.counts, other.counts))
        return Distribution(values, counts.astype(np.float64), self.degree)._compressed()

    def _compressed(self) -> "Distribution":
        if len(self.values) <= _MOST_POINTS:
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


Seen = Distribution | quantiles.Sketch


def state_size(function: str, width: int) -> int:
    return {"scale": 2, "poly": 2 * width + 1, "bs": width - 1, "ns": width + 1}[function]


def summarise(function: str, width: int, capacity: int, values: Floats) -> Seen:
    """What the transform needs to know of some finite values."""
    if function in SPLINES:
        return quantiles.Sketch.of(values, capacity)
    return Distribution.of(values, width)


def learn(
    function: str,
    width: int,
    seen: Seen,
    label: str,
    again: Callable[[quantiles.Sieve], quantiles.Sifted],
    boundary: Sequence[float] = (),
) -> State:
    needed = width + 1 if function == "poly" else 2
    found = len({seen.low, seen.high} if isinstance(seen, quantiles.Sketch) else seen.values)
    if not seen.count:
        raise LinealError(f"No value lies inside the Boundary.knots of {label}. Move them.")
    if found < needed:
        raise LinealError(
            f"{label} needs at least {needed} different values, and the data has {found}. "
            "Use a simpler term."
        )
    if isinstance(seen, quantiles.Sketch):
        knots = quantiles.quantiles(seen, state_size(function, width) - 2, again)
        if boundary:
            knots[[0, -1]] = boundary
        return tuple(_moved_inside(knots).tolist())
    centres, spreads = seen.recurrence(width)
    rows = float(seen.count)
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


def slopes(function: str, state: State, x: Floats) -> Floats:
    """The derivative of `apply`, at finite values."""
    if function == "scale":
        return np.full(len(x), 1 / state[1])
    if function == "poly":
        return _polynomial_slopes(state, x)
    knots = np.array(state)
    if function == "bs":
        return _b_splines(knots, x, 1).T
    return (_natural_mixing(knots) @ _b_splines(knots, x.clip(knots[0], knots[-1]), 1)).T


def _polynomial_slopes(state: State, x: Floats) -> Floats:
    degree = len(state) // 2
    centres, spreads = state[1 : degree + 1], state[degree + 1 :]
    values, found = (
        [1 / np.sqrt(state[0]), *_polynomials(state, x).T],
        np.zeros((degree + 1, len(x))),
    )
    for k in range(degree):
        earlier = spreads[k - 1] * found[k - 1] if k else 0.0
        found[k + 1] = (values[k] + (x - centres[k]) * found[k] - earlier) / spreads[k]
    return found[1:].T


def _polynomials(state: State, x: Floats) -> Floats:
    degree = len(state) // 2
    centres, spreads = state[1 : degree + 1], state[degree + 1 :]
    basis = np.empty((degree + 1, len(x)))
    basis[0] = 1 / np.sqrt(state[0])
    for k in range(degree):
        earlier = spreads[k - 1] * basis[k - 1] if k else 0.0
        basis[k + 1] = ((x - centres[k]) * basis[k] - earlier) / spreads[k]
    return basis[1:].T


def b_spline_weights(function: str, state: State) -> Floats:
    """Returns each column of a spline as a row of weights on the B-splines but the first."""
    return _natural_mixing(np.array(state)) if function == "ns" else np.eye(len(state) + 1)


def _natural_mixing(knots: Floats) -> Floats:
    """The combinations of the B-splines that have no curvature at either end."""
    return np.linalg.qr(_b_splines(knots, knots[[0, -1]], 2), mode="complete")[0][:, 2:].T


def _splines(knots: Floats, x: Floats, natural: bool) -> Floats:
    if not natural:
        return _b_splines(knots, x).T
    ends, mixing = knots[[0, -1]], _natural_mixing(knots)
    inside = x.clip(*ends)  # beyond the ends, they continue straight
    basis, beyond = mixing @ _b_splines(knots, inside), np.flatnonzero(inside != x)
    slopes, excess = mixing @ _b_splines(knots, ends, 1), x[beyond] - inside[beyond]
    basis[:, beyond] += excess * slopes[:, (excess > 0).astype(np.intp)]
    return np.asarray(basis.T)


def _b_splines(knots: Floats, x: Floats, derivative: int = 0) -> Floats:
    """A row for each cubic B-spline but the first, by de Boor's recurrence.

    Polynomial pieces would leave rounding where a spline is zero, and so hide an empty column.
    """
    padded = np.concatenate([knots[:1].repeat(3), knots, knots[-1:].repeat(3)])
    inner = knots[(knots > knots[0]) & (knots < knots[-1])]
    first = np.count_nonzero(knots == knots[0]) - 1  # the first piece that has a length
    basis = np.zeros((len(knots) + 2, len(x)))
    for start in range(0, len(x), _TILE_ROWS):
        tile = x[start : start + _TILE_ROWS]
        # Comparing with every knot is faster than a search, which mispredicts its branches.
        piece = (inner[:, None] <= tile).sum(axis=0, dtype=np.uint8).astype(np.intp) + first
        near = [padded[k:].take(piece) for k in range(1, 7)]
        offsets = [tile - knot for knot in near]
        values = [np.ones(len(tile))]
        for degree in (1, 2, 3):
            raised = [np.zeros(len(tile))]
            for right, value in enumerate(values, 3):
                share = value / (near[right] - near[right - degree])
                differentiate = degree > 3 - derivative
                raised[-1] -= share * (degree if differentiate else offsets[right])
                raised.append(share * (degree if differentiate else offsets[right - degree]))
            values = raised
        places = piece * len(x) + np.arange(start, start + len(tile))
        for k, value in enumerate(values):
            basis[k:].ravel()[places] = value
    return basis[1:]
