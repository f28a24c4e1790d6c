"""What a quantile fit claims, and so what can be checked: the share of the rows below it."""

import math

import numpy as np
from scipy.special import ndtr

from lineal.diagnostics.scan import Scan
from lineal.linalg.arrays import Floats

_ON_THE_FIT = 1e-9  # of a typical residual


def signs(scan: Scan, quantile: float) -> Floats:
    """Returns the loss's slope at each sampled residual. If the fit is right, it averages 0."""
    scaled = scan.sample["scaled"]
    return np.where(np.abs(scaled) <= _ON_THE_FIT, 0.0, quantile - (scaled < 0))


def shift_of_quantile(scan: Scan, quantile: float) -> tuple[float, float]:
    """Returns that quantile of the residuals, and the p-value of the share below the fit."""
    residuals, model = scan.sample["residual"], scan.model
    # The fit's own error moves the share too, and more so with many terms.
    chance = math.sqrt(quantile * (1 - quantile) * (1 / len(residuals) + 1 / model.n))
    allowed = model.rank / model.n * abs(quantile - 0.5) + 1 / len(residuals)
    gap = abs(float(np.mean(residuals < 0)) - quantile) - allowed
    return float(np.quantile(residuals, quantile)), float(2 * ndtr(-gap / chance))
