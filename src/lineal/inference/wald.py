"""F tests of linear hypotheses about the coefficients."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.inference.covariance import NEGLIGIBLE, Covariance, whitened
from lineal.inference.distributions import f_p_value
from lineal.inference.estimable import zero_hypothesis
from lineal.linalg.arrays import Array, Floats


class FTest(NamedTuple):
    """An F test. Where it is undefined, `f` and `p` are NaN and `note` says why."""

    f: float
    df: int
    df_resid: int
    note: str | None = None

    @property
    def p(self) -> float:
        return f_p_value(self.f, self.df, self.df_resid)

    def __repr__(self) -> str:
        if self.note:
            return f"F is undefined: {self.note}"
        df = f"{self.df:,} and {self.df_resid:,} degrees of freedom"
        p = "p < 1e-300" if self.p < 1e-300 else f"p = {self.p:.3g}"
        return f"F = {self.f:.4g} on {df}, {p}"


def are_zero(
    covariance: Covariance, intercept: bool, terms: Sequence[int], without: Sequence[int] = ()
) -> FTest:
    """Tests that some terms are 0, in the model that does without some others."""
    combinations, given = zero_hypothesis(covariance.bread, intercept, terms, without)
    if terms and len(combinations) == given:
        return FTest(math.nan, 0, covariance.df, "it adds nothing to the other terms")
    return wald_test(covariance, intercept, combinations, 0.0, given)


def wald_test(
    covariance: Covariance,
    intercept: bool,
    combinations: Floats,
    values: Floats | float = 0.0,
    ignoring: int = 0,
) -> FTest:
    """Tests combinations @ coef = values, given that the first `ignoring` hold.

    The others are made uncorrelated with those, under the covariance that the test uses.
    """
    solution, df = covariance.bread, len(combinations) - ignoring

    def undefined(note: str) -> FTest:
        return FTest(math.nan, df, covariance.df, note)

    if not df:
        return undefined("there is no coefficient to test")
    if combinations[:, covariance.withheld].any():
        return undefined("it involves a factor that is nested in the clusters")
    if not np.abs(covariance.root).max() > 0:
        return undefined("the standard errors are 0 or undefined")
    basis, triangle = np.linalg.qr(whitened(solution, intercept, combinations).T)
    gaps = combinations @ np.nan_to_num(solution.coef) - values
    gaps = np.linalg.solve(triangle.T, gaps)
    if isinstance(covariance.root, float):
        return FTest(_mean_square(gaps[ignoring:] / covariance.root), df, covariance.df)
    if np.isnan(covariance.errors(np.asarray(basis.T, np.float64))).any():
        return undefined("it depends on a row of leverage 1")
    spread = np.asarray(np.linalg.qr(covariance.root.T @ basis, mode="r"))
    if np.linalg.svdvals(spread)[-1] <= 10 * NEGLIGIBLE * np.abs(covariance.root).max():
        few = 0 < covariance.clusters <= len(combinations)
        return undefined("the covariance is singular" + (", with so few clusters" if few else ""))
    return FTest(_mean_square(np.linalg.solve(spread.T, gaps)[ignoring:]), df, covariance.df)


def _mean_square(values: Array) -> float:
    return float(values @ values) / len(values)
