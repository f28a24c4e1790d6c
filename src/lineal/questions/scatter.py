"""How columns vary about their means, in a form that merges and in which nothing cancels."""

import math
from typing import Any, NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats, row_squares

_TINY, _HUGE = 1e-140, 1e140


def norms(values: Floats) -> Floats:
    """Returns the length of each row, also where its square is out of range."""
    with np.errstate(all="ignore"):
        found: Floats = np.sqrt(row_squares(values))
    for row in np.flatnonzero((found < _TINY) | (found > _HUGE)).tolist():
        if 0 < (size := np.abs(values[row]).max(initial=0.0)) < math.inf:
            found[row] = size * np.linalg.norm(values[row] / size)
    return found


def triangle(*matrices: Floats) -> Floats:
    """Returns R with RᵀR = AᵀA, for A the matrices one above another."""
    return np.asarray(np.linalg.qr(np.concatenate(matrices), "r"), np.float64)


class Scatter(NamedTuple):
    """The means of some columns, as `origin` + `mean`, and their spread about those.

    `root` has the root of each one's weighted squares about it or, if the columns are taken
    jointly, is the triangular factor of their products.
    """

    weight: float
    origin: Floats
    mean: Floats
    root: Floats

    @staticmethod
    def of(columns: Floats, weights: Floats | None, jointly: bool = False) -> "Scatter":
        """Measures some columns, given with a row for each."""
        origin = columns[:, 0].astype(np.float64)
        centred = columns - origin[:, None]
        weight = columns.shape[1] if weights is None else float(weights.sum())
        mean = (centred.sum(axis=1) if weights is None else centred @ weights) / weight
        centred -= mean[:, None]
        if weights is not None:
            centred *= np.sqrt(weights)
        return Scatter(weight, origin, mean, triangle(centred.T) if jointly else norms(centred))

    @staticmethod
    def of_sparse(matrix: Any) -> "Scatter":
        """Measures the columns of a CSR matrix, without filling it in."""
        matrix, (rows, width) = matrix.astype(np.float64), matrix.shape
        matrix.sum_duplicates()
        mean = np.bincount(matrix.indices, matrix.data, width) / rows
        squares = np.bincount(matrix.indices, (matrix.data - mean[matrix.indices]) ** 2, width)
        zeros = rows - np.bincount(matrix.indices, minlength=width)
        return Scatter(rows, mean, np.zeros(width), np.sqrt(squares + zeros * mean**2))

    def merged(self, other: "Scatter") -> "Scatter":
        weight = self.weight + other.weight
        gap, share = (other.origin - self.origin) + (other.mean - self.mean), other.weight / weight
        between = gap * math.sqrt(self.weight * share)
        if self.root.ndim == 2:
            root = triangle(self.root, other.root, between[None])
        else:
            root = np.hypot(np.hypot(self.root, other.root), between)
        return Scatter(weight, self.origin, self.mean + gap * share, root)

    @property
    def deviation(self) -> Floats:
        """`root` for a total weight of 1: the standard deviations."""
        return self.root / math.sqrt(self.weight)
