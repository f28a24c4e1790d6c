"""Random projections, which spare estimates of error the cubic cost of many terms."""

import math

import numpy as np

from lineal.linalg.arrays import Floats

MANY_TERMS = 400
_PROBES = 64


def probes(count: int) -> Floats:
    """A fixed matrix that shortens long rows, and keeps their lengths to within about a third."""
    return np.random.default_rng(0).standard_normal((count, _PROBES)) / math.sqrt(_PROBES)


def sketched(matrix: Floats) -> Floats:
    """The matrix, or if its rows are long, short ones of about the same lengths."""
    return matrix if matrix.shape[1] < MANY_TERMS else matrix @ probes(matrix.shape[1])
