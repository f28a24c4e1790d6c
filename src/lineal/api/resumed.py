"""The sums behind a fitted model, so that more rows can follow `fit`."""

import math

import numpy as np

from lineal.api.running_summary import RunningSummary
from lineal.linalg.arrays import power_of_two_above
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.model import Model


def summary_behind(model: Model, rounding: float) -> RunningSummary:
    """Rebuilds the sums of a least-squares fit on arrays from its factor and residual norm."""
    solution, first = model.estimated.leverage, int(model.design.intercept)
    assert solution
    terms, slopes = solution.factor(), np.nan_to_num(solution.coef[first:])
    # Laid out as the summary is, with the target taken about its fit at the shift.
    factor = np.zeros((len(terms) + 2, len(slopes) + 2))
    factor[:-2, 1 - first : -1] = terms
    factor[:-2, -1] = terms[:, first:] @ slopes
    factor[-2, -1] = solution.residual_norm
    factor[-1, 0] = 0.0 if first else math.sqrt(solution.weight)
    scale = 1 / power_of_two_above(np.abs(factor).max(axis=0) / math.sqrt(solution.weight))
    scale[0] = 1.0
    columns = Double((factor * scale).T)
    origin = Origin(np.append(solution.shift[first:], solution.level), scale=scale)
    moments = Moments(solution.rows, solution.log_weights, row_products(columns, columns))
    return RunningSummary(
        model.design, origin, moments, np.full(len(slopes) + 1, rounding), model.ranges
    )
