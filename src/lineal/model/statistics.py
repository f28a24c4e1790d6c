"""What a model says of itself: coefficients, errors and measures of fit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lineal.design.array_rows import ArrayDesign
from lineal.design.design import Design
from lineal.errors import LinealError
from lineal.inference import gaussian
from lineal.inference.covariance import Covariance, whitened
from lineal.inference.wald import FTest, why_untestable
from lineal.model import hypotheses
from lineal.numerics.arrays import Floats
from lineal.solvers.solution import Solution

if TYPE_CHECKING:
    import polars as pl


def _frozen(values: Floats) -> Floats:
    view = values.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """A design and its solution, and every number that follows from them without the rows."""

    design: Design | ArrayDesign
    solution: Solution
    rows_read: int
    weighted: bool
    remarks: tuple[str, ...]
    sandwich: Covariance | None = None
    correction: float = 0.0  # takes a transformed target's median to its mean
    ranges: Floats | None = None  # of the design's measured inputs

    @property
    def noise(self) -> str:
        return self.solution.noise.name if self.solution.noise else "gaussian"

    @property
    def se_type(self) -> str:
        """One of classical, hc0 to hc3, and cluster."""
        return self.sandwich.kind if self.sandwich else "classical"

    @property
    def covariance(self) -> Covariance:
        return self.sandwich or Covariance("classical", self._unit_error, self.df_resid)

    @property
    def _unit_error(self) -> float:
        noise = self.solution.noise
        return self.sigma if noise is None else noise.unit_error or math.nan

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def terms(self) -> list[str]:
        return list(self.design.names)

    @property
    def notes(self) -> list[str]:
        """What you must know about this fit, in sentences."""
        return list(self.remarks)

    @property
    def alpha(self) -> float | None:
        """The strength of the penalty, if there is one."""
        return self.solution.penalty.alpha if self.solution.penalty else None

    @property
    def history(self) -> list[float]:
        """For SGD, the loss after each epoch."""
        return list(self.solution.training.history if self.solution.training else ())

    @property
    def coef(self) -> Floats:
        return _frozen(self.solution.coef)

    @cached_property
    @np.errstate(all="ignore")
    def _errors(self) -> Floats:
        if self.sandwich is None:
            return self._unit_error * self.solution.unit_se
        # Rows of unit length, since a column's units may be too extreme to square.
        readers = whitened(self.solution, self.design.intercept) / self.solution.unit_se[:, None]
        return self.sandwich.errors(readers) * self.solution.unit_se

    @property
    def se(self) -> Floats:
        return _frozen(self._errors)

    @property
    def _testable_se(self) -> Floats:
        se = self.se.copy()
        se[list(self.covariance.withheld)] = np.nan
        return se

    @property
    @np.errstate(all="ignore")
    def t_values(self) -> Floats:
        se = self._testable_se
        return _frozen(self.coef / np.where(se > 0, se, np.nan))

    @property
    def p_values(self) -> Floats:
        return _frozen(gaussian.t_p_values(self.t_values, self.covariance.df))

    @property
    def n(self) -> int:
        """Rows used."""
        return self.solution.rows

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def df_model(self) -> int:
        return self.rank - self.design.intercept

    @property
    def sigma(self) -> float:
        """The estimated standard deviation of the noise, in a row of weight 1.

        For Huber and Laplace noise it comes from the median absolute residual.
        """
        if self.solution.noise:
            return self.solution.noise.scale
        if self.solution.penalty:  # which leaves no count of degrees of freedom
            return math.nan
        df = self.df_resid
        return self.solution.residual_norm / math.sqrt(df) if df > 0 else math.nan

    @property
    def loss(self) -> float:
        """The weighted mean of ½(ŷ − y)², on the formula's scale."""
        root = self.solution.residual_norm / math.sqrt(self.solution.weight)
        return root * root / 2

    @property
    def r2(self) -> float:
        """About the mean; uncentred if there is no intercept."""
        explained, residual = self.solution.explained_norm, self.solution.residual_norm
        if explained < 0:  # not least squares, and by that measure worse than no fit
            worse = (explained / residual) ** 2
            return -worse / (1 - worse) if worse < 1 else math.nan
        if not explained and (not residual or self.solution.training):
            return math.nan
        return (explained / math.hypot(explained, residual)) ** 2

    @property
    def adj_r2(self) -> float:
        df = 0 if self.solution.penalty else self.df_resid
        return self.r2 - (1 - self.r2) * self.df_model / df if df > 0 else math.nan

    @cached_property
    def f_test(self) -> FTest:
        """Of all the terms but the intercept."""
        fit = self.solution
        if self.sandwich or fit.noise or fit.training or not self.df_model or not self.sigma > 0:
            return hypotheses.are_zero(self, range(self.design.intercept, len(fit.coef)))
        ratio = fit.explained_norm / self.sigma
        return FTest(ratio * ratio / self.df_model, self.df_model, self.df_resid)

    @property
    def f_statistic(self) -> float:
        return self.f_test.f

    @property
    def f_p_value(self) -> float:
        return self.f_test.p

    @property
    def loglik(self) -> float:
        fit = self.solution
        if fit.penalty:
            return math.nan
        if fit.noise:
            if fit.noise.name != "laplace" or not fit.residual_norm or not fit.noise.objective > 0:
                return math.nan
            return fit.log_weights / 2 - fit.rows * (math.log(2 * fit.noise.objective) + 1)
        return gaussian.maximum_log_likelihood(fit.rows, fit.residual_norm, fit.log_weights)

    @property
    def aic(self) -> float:
        return 2 * (self.rank + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.n) * (self.rank + 1) - 2 * self.loglik

    @np.errstate(all="ignore")
    def limits(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper confidence limit of each coefficient."""
        reach = gaussian.t_multiplier(level, self.covariance.df) * self._testable_se
        return self.coef - reach, self.coef + reach

    @np.errstate(all="ignore")
    def vcov(self) -> Floats:
        """The covariance matrix of `coef`, whose diagonal is `se` squared."""
        if self.solution.whitener is None:
            raise LinealError(f"There is no covariance: {why_untestable(self.solution)}.")
        factor = np.dot(whitened(self.solution, self.design.intercept), self.covariance.root)
        factor[self.se == 0], factor[np.isnan(self.se)] = 0.0, np.nan
        return np.asarray(factor @ factor.T)

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """A row for each term: term, coef, se, t, p, lower, upper."""
        import polars as pl

        lower, upper = self.limits(level)
        numbers = {"coef": self.coef, "se": self.se, "t": self.t_values, "p": self.p_values}
        return pl.DataFrame({"term": self.terms, **numbers, "lower": lower, "upper": upper})
