"""Splits a spline's coefficients into waves, from the smoothest to the roughest."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.formula import bases
from lineal.linalg.arrays import Floats


class Waves(NamedTuple):
    vectors: Floats  # orthonormal columns, each a combination of the basis's own
    steps: Floats  # the sum of each one's squared differences between neighbouring B-splines


def spline_waves(function: str, state: bases.State) -> Waves:
    """Returns the eigenvectors of the penalty on differences between neighbouring B-splines."""
    mixing = bases.b_spline_weights(function, state)
    # The first B-spline is left out of the basis, so its coefficient is 0.
    differences = np.diff(mixing, axis=1, prepend=0)
    steps, vectors = np.linalg.eigh(differences @ differences.T)
    return Waves(vectors, steps)


def roughness(steps: Sequence[Floats]) -> Floats:
    """Returns it for each product of some variables' columns, the last varying fastest.

    A variable that is no spline has steps of 0.
    """
    total = functools.reduce(np.add.outer, steps).ravel()
    return np.log(total / total.min()) if total.any() else total
