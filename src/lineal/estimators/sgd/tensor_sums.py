"""`kernels.describe` and `kernels.gradient` for squared loss, on the device of dense tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lineal.estimators.sgd.kernels import CENTRE, GAIN, REACH, SQUARES, SUM, THETA
from lineal.estimators.sgd.packing import Packed
from lineal.linalg.arrays import Floats
from lineal.linalg.tensors import beside, library, on_host, pieces


def _centred(rows: Packed, centre: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Numbers less their centre, target and weights, in pieces that bound the scratch space."""
    numbers: Any = rows.numbers
    for part in pieces(rows.rows, len(centre)):
        target: Any = rows.target[part]
        weights = rows.weights[part] if len(rows.weights) else target.new_ones(len(target))
        yield numbers[part].double() - centre[:-1], target, weights


def describe(rows: Packed, state: Floats) -> Floats:
    """Finds sums, squares and largest sizes about the centre. The target's come last."""
    torch, centre = library(rows.target), beside(rows.target, state[CENTRE])
    found = centre.new_zeros((3, len(centre)))
    for numbers, target, weights in _centred(rows, centre):
        values = torch.cat([numbers, (target - centre[-1])[:, None]], dim=1)
        weighted = values * weights[:, None]
        found[0] += weighted.sum(dim=0)
        found[1] += weighted.mul_(values).sum(dim=0)
        found[2] = torch.maximum(found[2], values.abs_().amax(dim=0))
    totals = np.zeros(state.shape)
    totals[[SUM, SQUARES, REACH]] = on_host(found)
    return totals


def gradient(rows: Packed, state: Floats, measure: bool) -> tuple[float, float, Floats]:
    """Returns Σ weight · residual², the longest row to `measure`, and the summed gradient."""
    torch = library(rows.target)
    centre, theta, gain = beside(rows.target, state[[CENTRE, THETA, GAIN]])
    found = centre.new_zeros(2 + len(centre))
    for numbers, target, weights in _centred(rows, centre):
        residuals = numbers @ theta[:-1] + theta[-1] - target
        psis = weights * residuals
        found[0] += psis @ residuals
        found[2:-1] += psis @ numbers
        found[-1] += psis.sum()
        if measure:
            lengths = numbers.square_() @ gain[:-1] + gain[-1]
            found[1] = torch.maximum(found[1], (weights * lengths).max())
    sums = on_host(found)
    return float(sums[0]), float(sums[1]), sums[2:]
