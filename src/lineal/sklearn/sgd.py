"""`MinibatchSGDRegressor`."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lineal.estimators.line import Line
from lineal.estimators.sgd.settings import SGD
from lineal.sklearn.data import fitting
from lineal.sklearn.names import with_names


class MinibatchSGDRegressor(RegressorMixin, BaseEstimator):
    """Least squares by minibatch SGD, with `fit_intercept` and the parameters of `lineal.SGD`.

    Attributes:
        coef_ (numpy.ndarray): The coefficients.
        intercept_ (float): The intercept.
        n_iter_ (int): The number of epochs that were run.
        loss_curve_ (list[float]): The loss after each epoch.
        model_ (lineal.Model): The fitted model.
    """

    def __init__(
        self,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        standardize: bool = True,
        seed: int = 0,
        engine: Literal["native", "torch"] = "native",
        *,
        fit_intercept: bool = True,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs = epochs
        self.standardize = standardize
        self.seed = seed
        self.engine = engine
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target."""
        solver = SGD(**{name: getattr(self, name) for name in SGD.__dataclass_fields__})
        with fitting(self, X, y, sample_weight, several=False) as data:
            self.model_ = with_names(data.model(data.y, solver=solver), self)
        coef = np.nan_to_num(self.model_.coef)
        data.store(self, [Line(coef[int(data.intercept) :], coef[0])])
        self.loss_curve_ = self.model_.history
        self.n_iter_ = len(self.loss_curve_)
        return self

    def predict(self, X: Any) -> Any:
        """Predict each row, as `X @ coef_ + intercept_`."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csr", "csc"), reset=False)
        return X @ self.coef_ + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
