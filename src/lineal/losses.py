"""The loss, and the Gaussian noise model that it comes from."""

import math
from typing import Any

import numpy as np

from lineal.errors import LinealError
from lineal.linalg.arrays import Floats
from lineal.pairing import check_pairing


def squared_loss(predicted: Any, actual: Any) -> Any:
    """Compute ½(ŷ − y)² for each row, of arrays or of tensors. Take the mean for a batch's loss.

    A column of shape (n, 1) is matched with one of shape (n,), where broadcasting would silently
    give n² losses.

    Examples:
        >>> squared_loss(np.array([1.0, 5.0]), np.array([2.0, 3.0]))
        array([0.5, 2. ])
    """
    check_pairing({"predicted": predicted, "actual": actual})
    # As arrays, since pandas would pair the rows by their labels.
    predicted, actual = (
        v if hasattr(v, "detach") or np.isscalar(v) else np.asarray(v) for v in (predicted, actual)
    )
    ours, theirs = tuple(np.shape(predicted)), tuple(np.shape(actual))
    if ours and theirs and ours != theirs:
        if (*ours, 1) != theirs and (*theirs, 1) != ours:
            raise LinealError(
                f"Predictions of shape {ours} do not match targets of shape {theirs}."
            )
        actual = actual.reshape(ours)
    return (predicted - actual * 1.0) ** 2 / 2


def gaussian_nll(predicted: Any, actual: Any, sigma: float = 1.0) -> Any:
    """Compute each row's negative log-likelihood: squared loss over sigma², plus a constant."""
    if not sigma > 0:
        raise LinealError(f"A standard deviation must be positive, and {sigma} is not.")
    return squared_loss(predicted, actual) / sigma / sigma + math.log(sigma * math.sqrt(math.tau))


def normal_density(x: Any, mean: float = 0.0, sd: float = 1.0) -> Floats:
    """Compute the density of N(mean, sd²) at x."""
    density: Floats = np.exp(-gaussian_nll(np.asarray(x, np.float64), mean, sd))
    return density
