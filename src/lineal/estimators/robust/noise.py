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
QUARTILE = NormalDist().inv_cdf(0.75)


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
    """Returns about the median size of the values that are not zero."""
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
    scale = robust_scale(residuals)
    scale = scale if scale > floor else 0.0
    error = _huber_error(residuals, rank, scale) if noise == "huber" else None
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
