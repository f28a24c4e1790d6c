"""What a model says of itself: coefficients, errors and measures of fit."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.design.design import Design
from lineal.errors import LinealError
from lineal.estimators.estimate import Estimate, PenaltyPath
from lineal.inference import distributions
from lineal.inference.covariance import Covariance, whitened
from lineal.inference.wald import FTest, are_zero
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Solution
from lineal.notes import Note, Unavailable

if TYPE_CHECKING:
    import polars as pl

    from lineal.fitted.search import Search

_SELECTED = Unavailable("the terms were selected from these rows, so tests of them would mislead")


def _frozen(values: Floats) -> Floats:
    view = values.view()
    view.flags.writeable = False
    return view


def _or_nan(value: float | Unavailable) -> float:
    return math.nan if isinstance(value, Unavailable) else value


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A design and its estimate, and every number that follows from them without the rows."""

    design: Design
    estimated: Estimate
    rows_read: int
    weighted: bool
    coded_notes: tuple[Note, ...]
    correction: float = 0.0  # takes a transformed target's median to its mean
    ranges: Floats | None = None  # of the design's measured inputs
    # Terms of one of many fits that the solution has, but not in the meaning that all share.
    unmeasured: tuple[int, ...] = ()
    search: "Search | None" = None  # how the formula was found, if `lineal.search` found it
    # The centre and the scatter of each input's part, in a fit that imputes and has no leverage.
    parts: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def covariance(self) -> Covariance | Unavailable:
        """What errors and tests of the coefficients rest on. Predictions keep their limits."""
        return _SELECTED if self.search else self.estimated.covariance

    @property
    def solution(self) -> Solution:
        """The coefficients, with the sums of squares and the degrees of freedom."""
        return self.estimated.solution

    @property
    def noise(self) -> str:
        """The noise model: `"gaussian"`, `"huber"` or `"laplace"`. A quantile fit has the last."""
        return str(self.estimated.settings.get("noise", "gaussian"))

    @property
    def quantile(self) -> float | None:
        """The quantile of the target that the model predicts, if it is an exact quantile fit."""
        quantile = self.estimated.settings.get("quantile")
        return None if quantile is None else float(quantile)

    @property
    def pinball(self) -> float:
        """A quantile fit's mean pinball loss, on the formula's scale; NaN for other fits."""
        return float(self.estimated.settings["objective"]) if self.quantile else math.nan

    @property
    def pseudo_r1(self) -> float:
        """Koenker and Machado's R¹: the share of the pinball loss that the terms take away.

        It compares with the intercept alone, or without one, with 0. It is NaN for other fits.
        """
        null = float(self.estimated.settings.get("null_objective", 0.0))
        return max(1 - self.pinball / null, 0.0) if null else math.nan

    @property
    def se_type(self) -> str:
        """The kind of standard errors.

        It is classical, hc0 to hc3, cluster, hac, driscoll-kraay or, for a quantile fit, kernel.
        """
        return covariance.kind if (covariance := self.estimated.covariance) else "classical"

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.design.formula

    @property
    def terms(self) -> list[str]:
        """The name of each coefficient."""
        return list(self.design.names)

    @property
    def notes(self) -> list[str]:
        """Sentences on what to know about this fit, such as dropped rows and undefined values."""
        return [note.text for note in self.coded_notes]

    @property
    def alpha(self) -> float | None:
        """The strength of the penalty, if there is one."""
        alpha = self.estimated.settings.get("alpha")
        return None if alpha is None else float(alpha)

    @property
    def history(self) -> list[float]:
        """The loss after each epoch of SGD."""
        return list(self.estimated.history)

    def _measured(self, values: Floats) -> Floats:
        if self.unmeasured:
            values = values.copy()
            values[list(self.unmeasured)] = np.nan
        return values

    @property
    def coef(self) -> Floats:
        """The coefficient of each term.

        It is NaN if the term is aliased (collinear with earlier ones), or its baseline has no rows.
        """
        return _frozen(self._measured(self.solution.coef))

    @cached_property
    def _errors(self) -> Floats:
        if covariance := self.covariance:
            return self._measured(covariance.standard_errors(self.design.intercept))
        return np.full(len(self.coef), np.nan)

    @property
    def se(self) -> Floats:
        """The standard error of each coefficient."""
        return _frozen(self._errors)

    @property
    def _testable_se(self) -> Floats:
        se = self.se.copy()
        if covariance := self.estimated.covariance:
            se[list(covariance.withheld)] = np.nan
        return se

    @property
    def df_tests(self) -> int:
        """The degrees of freedom of t and F tests, which clustered standard errors lower."""
        return covariance.df if (covariance := self.estimated.covariance) else self.df_resid

    @property
    @np.errstate(all="ignore")
    def t_values(self) -> Floats:
        """The t statistic of each coefficient: its estimate over its standard error."""
        se = self._testable_se
        return _frozen(self.coef / np.where(se > 0, se, np.nan))

    @property
    def p_values(self) -> Floats:
        """The two-sided p-value of each coefficient."""
        return _frozen(distributions.t_p_values(self.t_values, self.df_tests))

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self.solution.rows

    @property
    def rank(self) -> int:
        """The number of coefficients that were estimated."""
        return self.solution.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self.solution.df_resid

    @property
    def df_model(self) -> int:
        """The number of coefficients that were estimated, beside the intercept."""
        return self.rank - self.design.intercept

    @property
    def sigma(self) -> float:
        """The estimated standard deviation of the noise, in a row of weight 1.

        For Huber and quantile fits it comes from the median absolute residual.
        """
        return _or_nan(self.estimated.sigma)

    @property
    def loss(self) -> float:
        """The weighted mean of ½(ŷ − y)², on the formula's scale."""
        root = self.solution.residual_norm / math.sqrt(self.solution.weight)
        return root * root / 2

    @property
    def centred(self) -> bool:
        """Whether an intercept or absorbed effects fit the target's mean."""
        return self.design.intercept or bool(self.solution.absorbed)

    @property
    def within_r2(self) -> float:
        """The share that the terms explain of what the fixed effects leave; NaN without any."""
        return _or_nan(self.estimated.within_r2)

    @property
    def r2(self) -> float:
        """R², the share of the target's variation that the terms and any fixed effects explain.

        It is uncentred if nothing fits the mean, and may be negative with instruments. It always
        measures squared error, so judge a quantile fit by `pseudo_r1`.
        """
        explained, residual = self.solution.explained_norm, self.solution.residual_norm
        if explained < 0:  # not least squares, and by that measure worse than no fit
            worse = (explained / residual) ** 2
            return -worse / (1 - worse) if worse < 1 else math.nan
        if not explained and not residual:
            return math.nan
        return (explained / math.hypot(explained, residual)) ** 2

    @property
    def adj_r2(self) -> float:
        """Adjusted R², which takes off what so many terms would explain by chance."""
        if math.isnan(self.sigma) or self.df_resid <= 0:
            return math.nan
        spent = self.rank + self.solution.absorbed - self.centred
        return self.r2 - (1 - self.r2) * spent / self.df_resid

    @cached_property
    def f_test(self) -> FTest:
        """The test that all the terms but the intercept are 0, given any fixed effects."""
        plain = self.estimated.projection and self.se_type == "classical" and not self.search
        if plain and self.df_model and self.sigma > 0:
            ratio = self.solution.explained_norm / self.sigma
            return FTest(ratio * ratio / self.df_model, self.df_model, self.df_resid)
        if plain and self.df_model and not self.df_resid:  # which spares a search of the aliases
            return FTest(math.nan, self.df_model, 0, "the standard errors are 0 or undefined")
        return self.are_zero(range(self.design.intercept, len(self.coef)))

    def are_zero(self, terms: Any, without: Any = ()) -> FTest:
        """Test that the coefficients at some places are 0, in the model `without` some others."""
        if isinstance(covariance := self.covariance, Unavailable):
            return FTest(math.nan, len(terms), self.df_resid, covariance.reason)
        return are_zero(covariance, self.design.intercept, terms, without)

    @property
    def f_statistic(self) -> float:
        """F, for the test that all the terms but the intercept are 0."""
        return self.f_test.f

    @property
    def f_p_value(self) -> float:
        """The p-value of `f_statistic`."""
        return self.f_test.p

    @property
    def loglik(self) -> float:
        """The maximum of the log-likelihood."""
        return _or_nan(self.estimated.loglik)

    @property
    def _parameters(self) -> int:
        return self.rank + self.solution.absorbed + 1

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Sigma and fixed effects count as parameters."""
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the parameters counted as for `aic`."""
        return math.log(self.n) * self._parameters - 2 * self.loglik

    @np.errstate(all="ignore")
    def limits(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the coefficients' confidence intervals, as arrays of lower and upper ends."""
        reach = distributions.t_multiplier(level, self.df_tests) * self._testable_se
        return self.coef - reach, self.coef + reach

    @np.errstate(all="ignore")
    def vcov(self) -> Floats:
        """Return the covariance matrix of `coef`, whose diagonal is `se` squared."""
        if isinstance(covariance := self.covariance, Unavailable):
            raise LinealError(f"There is no covariance: {covariance.reason}.")
        factor = np.dot(whitened(covariance.bread, self.design.intercept), covariance.root)
        factor[self.se == 0], factor[np.isnan(self.se)] = 0.0, np.nan
        return np.asarray(factor @ factor.T)

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Return the coefficients as a Polars frame, with confidence intervals at `level`.

        Returns:
            A row for each `term`, with its `coef`, `se`, `t`, `p`, `lower` and `upper`.
        """
        import polars as pl

        lower, upper = self.limits(level)
        numbers = {"coef": self.coef, "se": self.se, "t": self.t_values, "p": self.p_values}
        return pl.DataFrame({"term": self.terms, **numbers, "lower": lower, "upper": upper})

    def cv_curve(self) -> "pl.DataFrame":
        """Return the cross-validated errors from which a penalty's alpha was chosen.

        Returns:
            A row for each `alpha`, with the held-out `mse`, its `se`, and the number of `nonzero`
            coefficients.
        """
        import polars as pl

        path = self._path
        counts = path.nonzero.astype(int)
        return pl.DataFrame(
            {"alpha": path.alphas, "mse": path.errors, "se": path.spreads, "nonzero": counts}
        )

    def path(self) -> "pl.DataFrame":
        """Return the coefficients at each alpha that a penalty tried.

        Returns:
            A row for each `alpha` and `term`, with its `coef`.
        """
        import polars as pl

        alphas, coef = self._path.alphas, self._path.coef
        if not coef.size:
            raise LinealError("The path is kept only for up to 2,000 terms. See cv_curve().")
        terms = self.terms * len(alphas)
        return pl.DataFrame(
            {"alpha": alphas.repeat(coef.shape[1]), "term": terms, "coef": coef.ravel()}
        )

    @property
    def _path(self) -> PenaltyPath:
        if isinstance(path := self.estimated.path, Unavailable):
            raise LinealError(
                "This model did not try a range of alphas. path() and cv_curve() need a fit "
                "in closed form whose penalty has alpha=None, such as penalty=lineal.Lasso()."
            )
        return path
