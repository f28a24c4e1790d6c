"""An accumulator that starts from a fitted model, so that `partial_fit` can follow `fit`."""

import math

import numpy as np

from lineal.design.tally import Tally
from lineal.fitting.accumulator import Accumulator
from lineal.fitting.running_summary import RunningSummary
from lineal.model.model import Model
from lineal.moments.origin import Origin
from lineal.moments.summary import Moments
from lineal.numerics.arrays import power_of_two_above
from lineal.numerics.double import Double, row_products
from lineal.sklearn.least_squares import triangle


class Resumed(Accumulator):
    """The model's factor and residual norm give back the sums of its rows."""

    def __init__(self, model: Model, rounding: float) -> None:
        super().__init__(intercept=model.design.intercept)
        solution, first = model.solution, int(self.intercept)
        terms, slopes = triangle(solution), np.nan_to_num(solution.coef[first:])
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
        summary = RunningSummary(model.design, origin, moments, np.full(len(slopes) + 1, rounding))
        tally = Tally(model.rows_read, solution.rows, model.rows_read - solution.rows)
        self._absorb(summary, tally, model.weighted)
