"""Noise with heavier tails than Gaussian: each loss, its scale, and the error that it leaves.

Residuals here are multiplied by √weight, since a precision weight says how large a row's noise is.
"""

import math
from statistics import NormalDist
from typing import Literal

import numpy as np

from lineal.numerics.arrays import Floats
from lineal.solvers.solution import NoiseFit

Noise = Literal["gaussian", "huber", "laplace"]

HUBER_LIMIT = 1.345  # scales; 95% as efficient as least squares if the noise is Gaussian
_NORMAL = NormalDist()
_LEAST_SPARE_ROWS = 20


def robust_scale(residuals: Floats) -> float:
    """The median absolute residual, scaled to be sigma for Gaussian noise."""
    return float(np.median(np.abs(residuals), overwrite_input=True)) / _NORMAL.inv_cdf(0.75)


def huber_pull(residuals: Floats, limit: float) -> Floats:
    """The derivative of Huber's loss. Over the limit, it tends to Laplace's as that shrinks."""
    return residuals.clip(-limit, limit)


def huber_loss(residuals: Floats, limit: float) -> float:
    """The mean of ½r² within the limit, continued straight beyond it."""
    pulls = huber_pull(residuals, limit)
    return float(pulls @ residuals - pulls @ pulls / 2) / len(residuals)


def mean_loss(noise: Noise, residuals: Floats, scale: float) -> float:
    if noise == "huber":
        return huber_loss(residuals, HUBER_LIMIT * scale)
    return float(np.abs(residuals).mean())


def describe_noise(
    noise: Noise, residuals: Floats, rank: int, floor: float, settled: bool
) -> NoiseFit:
    """Residuals below `floor` are rounding."""
    scale = robust_scale(residuals)
    scale = scale if scale > floor else 0.0
    error = (
        _huber_error(residuals, rank, scale)
        if noise == "huber"
        else _laplace_error(residuals, rank, floor)
    )
    return NoiseFit(noise, scale, mean_loss(noise, residuals, scale), error, settled)


def _huber_error(residuals: Floats, rank: int, scale: float) -> float | None:
    """Huber's first estimate (H1), which statsmodels' RLM also reports."""
    count = len(residuals)
    if not scale or count <= rank:
        return None
    pulls = huber_pull(residuals, HUBER_LIMIT * scale)
    inside = float((pulls == residuals).mean())
    correction = 1 + rank / count * (1 - inside) / inside
    return correction * math.sqrt(pulls @ pulls / (count - rank)) / inside


def _laplace_error(residuals: Floats, rank: int, floor: float) -> float | None:
    """1 / (2 · density at the median), by a difference quotient over Hall and Sheather's width."""
    count = len(residuals) - rank
    if count < _LEAST_SPARE_ROWS:
        return None
    # The fit passes through `rank` rows, which say nothing of the density.
    free = residuals[np.argpartition(np.abs(residuals), rank)[rank:]]
    if (np.abs(free) <= floor).mean() > 0.05:  # ties: there is no density
        return None
    width = (1.5 * (_NORMAL.inv_cdf(0.975) * _NORMAL.pdf(0)) ** 2 / count) ** (1 / 3)
    low, high = np.quantile(free, [0.5 - width, 0.5 + width])
    return float((high - low) / (4 * width))
