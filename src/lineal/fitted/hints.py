"""Answers to the habits that people bring from other libraries."""

from typing import Any

from lineal.errors import LinealError
from lineal.fitted.statistics import Fitted

# From statsmodels and scikit-learn.
OUR_NAMES = {
    "params": "coef, which is aligned with terms, or table()",
    "coef_": "coef, which begins with the intercept, or lineal.sklearn",
    "intercept_": "coef[0], or lineal.sklearn",
    "bse": "se",
    "tvalues": "t_values",
    "pvalues": "p_values",
    "rsquared": "r2",
    "rsquared_adj": "adj_r2",
    "fvalue": "f_statistic",
    "f_pvalue": "f_p_value",
    "llf": "loglik",
    "nobs": "n",
    "conf_int": "limits() or table()",
    "cov_params": "vcov()",
    "resid": 'diagnostics(data)["residual"], since a model keeps no rows',
    "fittedvalues": 'diagnostics(data)["fitted"], since a model keeps no rows',
    "get_influence": "diagnostics(data)",
    "get_prediction": "intervals(data)",
    "fit": "it as it is: lineal.fit() returns a fitted model",
}


def check_model(*given: Any) -> None:
    """Raises unless each is a fitted model."""
    for each in given:
        if not isinstance(each, Fitted):
            raise LinealError(
                f"An object of type {type(each).__name__} stands where a model belongs. Pass what "
                "lineal.fit() or lineal.load() returned, before any data."
            )
