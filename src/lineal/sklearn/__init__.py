"""scikit-learn's linear estimators, fitted by lineal. Change the import, and nothing else.

Each inherits its namesake's parameters and `predict`, and replaces `fit`. `FormulaRegressor` and
`MinibatchSGDRegressor` have no namesake.
"""

from lineal.errors import import_extra

import_extra("sklearn", "sklearn")

from lineal.sklearn.elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV  # noqa: E402
from lineal.sklearn.formula import FormulaRegressor  # noqa: E402
from lineal.sklearn.linear_regression import LinearRegression  # noqa: E402
from lineal.sklearn.ridge import Ridge, RidgeCV  # noqa: E402
from lineal.sklearn.sgd import MinibatchSGDRegressor  # noqa: E402

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "FormulaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "MinibatchSGDRegressor",
    "Ridge",
    "RidgeCV",
]
