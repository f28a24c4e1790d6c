"""Tail areas and the likelihood of the Gaussian noise model."""

import math
import numbers

import numpy as np

from lineal.errors import LinealError, quoted
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.solution import Solution


def check_level(level: float) -> None:
    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise LinealError(f"level is {quoted(level)}; it must lie between 0 and 1, as 0.95 does.")


def t_multiplier(level: float, df: float) -> float:
    """Returns how many standard errors lie to either side of an estimate for this confidence."""
    from scipy.special import stdtrit

    check_level(level)
    return -float(stdtrit(df, (1 - level) / 2))


def t_multipliers(level: float, df: Ints) -> Floats:
    """Returns `t_multiplier` for each of many degrees of freedom, of which few differ."""
    from scipy.special import stdtrit

    check_level(level)
    degrees, which = np.unique(df, return_inverse=True)
    return np.asarray(-stdtrit(degrees, (1 - level) / 2)[which])


def t_p_values(t: Floats, df: float | Ints) -> Floats:
    from scipy.special import stdtr

    return 2 * np.asarray(stdtr(df, -np.abs(t)), np.float64)


def f_p_value(f: float, df_terms: float, df_resid: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(df_terms, df_resid, f))


def maximum_log_likelihood(solution: Solution) -> float:
    """Returns the Gaussian log-likelihood at the best variance; NaN where it is unbounded."""
    rows, residual_norm, log_weights = solution.rows, solution.residual_norm, solution.log_weights
    if not residual_norm:
        return math.nan
    # Each row counts as one that is off by exactly sigma, here in units of sigma.
    log_sigma = math.log(residual_norm) - math.log(rows) / 2
    return log_weights / 2 - rows * ((1 + math.log(math.tau)) / 2 + log_sigma)
