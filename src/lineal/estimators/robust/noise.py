"""Noise with heavier tails than Gaussian: each loss, its scale, and the error that it leaves.

Residuals here are multiplied by √weight, since a precision weight says how large a row's noise is.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from lineal.linalg.arrays import Floats

Noise = Literal["gaussian", "huber", "laplace"]

HUBER_LIMIT = 1.345  # scales; 95% as efficient as least squares if the noise is Gaussian
_NORMAL = NormalDist()
QUARTILE = _NORMAL.inv_cdf(0.75)
_LEAST_SPARE_ROWS = 20
_TIED = 1e-6  # scales; an interior point never quite reaches its zeros


@dataclass(frozen=True, slots=True)
class NoiseFit:
    """What a Huber or Laplace fit found of the noise."""

    name: str
    scale: float
    objective: float  # the mean loss
    unit_error: float | None  # what sigma is to least squares' standard errors
    converged: bool


def robust_scale(residuals: Floats) -> float:
    """The median absolute residual, scaled to be sigma for Gaussian noise."""
    # np.median partitions at several places, which is much slower than at one.
    sizes, middle = np.abs(residuals), len(residuals) // 2
    sizes.partition(middle)
    below = sizes[middle] if len(sizes) % 2 else sizes[:middle].max()
    return float(below + sizes[middle]) / 2 / QUARTILE


def typical_size(values: Floats) -> float:
    """About the median size of the values that are not zero."""
    places = np.flatnonzero(values != 0)
    sizes = np.abs(values[places[:: len(places) // 4096 + 1]])
    return float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0


def huber_psi(residuals: Floats, limit: float) -> Floats:
    """Returns ψ, the derivative of Huber's loss: the residuals clipped at the limit."""
    return residuals.clip(-limit, limit)


def huber_loss(residuals: Floats, limit: float) -> float:
    """The mean of ½r² within the limit, continued straight beyond it."""
    psi = huber_psi(residuals, limit)
    return float(psi @ residuals - psi @ psi / 2) / len(residuals)


def huber_rise(residuals: Floats, fitted: Floats, limit: float) -> float:
    """Returns the change in the total loss when `fitted` is taken off the residuals.

    Beside one wild residual, two totals would differ only in rounding.
    """
    old, new = huber_psi(residuals, limit), huber_psi(residuals - fitted, limit)
    change = new - old
    return float(change @ residuals - change @ old - change @ change / 2 - new @ fitted)


def mean_loss(noise: Noise, residuals: Floats, scale: float) -> float:
    """Returns the mean of Huber's loss at this scale, or the mean absolute residual."""
    if noise == "huber":
        return huber_loss(residuals, HUBER_LIMIT * scale)
    return float(np.abs(residuals).mean())


def describe_noise(
    noise: Noise, residuals: Floats, rank: int, floor: float, converged: bool, unit: float = 1.0
) -> NoiseFit:
    """Returns the scale, mean loss and unit standard error that the residuals imply.

    They come in multiples of `unit`, and those below `floor` are rounding.
    """
    free = residuals
    if noise == "laplace" and 0 < rank < len(residuals):
        # The fit passes through `rank` rows, which say nothing of the noise.
        free = residuals[np.argpartition(np.abs(residuals), rank)[rank:]]
    scale = robust_scale(free)
    scale = scale if scale > floor else 0.0
    error = (
        _huber_error(residuals, rank, scale)
        if noise == "huber"
        else _laplace_error(free, max(floor, _TIED * scale))
    )
    loss = mean_loss(noise, residuals, scale) * unit * (unit if noise == "huber" else 1.0)
    return NoiseFit(noise, scale * unit, loss, error and error * unit, converged)


def _huber_error(residuals: Floats, rank: int, scale: float) -> float | None:
    """Huber's first estimate (H1), which statsmodels' RLM also reports."""
    count = len(residuals)
    if not scale or count <= rank:
        return None
    psi = huber_psi(residuals, HUBER_LIMIT * scale)
    inside = float((psi == residuals).mean())
    correction = 1 + rank / count * (1 - inside) / inside
    return correction * math.sqrt(psi @ psi / (count - rank)) / inside


def _laplace_error(free: Floats, floor: float) -> float | None:
    """1 / (2 · density at the median), by a difference quotient over Hall and Sheather's width."""
    if (count := len(free)) < _LEAST_SPARE_ROWS:
        return None
    if (np.abs(free) <= floor).mean() > 0.05:  # ties: there is no density
        return None
    width = (1.5 * (_NORMAL.inv_cdf(0.975) * _NORMAL.pdf(0)) ** 2 / count) ** (1 / 3)
    low, high = np.quantile(free, [0.5 - width, 0.5 + width])
    return float((high - low) / (4 * width))
