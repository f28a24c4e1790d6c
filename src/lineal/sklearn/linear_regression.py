"""`LinearRegression`."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from lineal.api.accumulator import Accumulator, resumed
from lineal.errors import LinealError, counted
from lineal.estimators.line import Line
from lineal.model import Model
from lineal.sklearn.data import Data, fitting, suits_namesake, warned
from lineal.sklearn.least_squares import Plain, from_model, plain_fit
from lineal.sklearn.names import with_names
from lineal.sklearn.targets import is_shared, least_squares_fits


class LinearRegression(linear_model.LinearRegression):
    """`sklearn.linear_model.LinearRegression`, with an exact `partial_fit`.

    `model_` is the `lineal.Model`, with standard errors and intervals, or a list of them for a 2-D
    y. After a fit on a frame, it has the columns' names and takes frames.
    It is None with `positive=True`, and after `fit` on fewer rows than coefficients.
    `copy_X`, `tol` and `n_jobs` have no effect.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target. Of equally good coefficients, those of least norm are chosen."""
        if suits_namesake(X):
            for stale in ("rank_", "singular_", "_singular"):
                self.__dict__.pop(stale, None)
            super().fit(X, y, sample_weight)
            self.model_ = None
            self._past: Sequence[Any] = [None]  # for each target: a model, an accumulator or None
            return self
        with fitting(self, X, y, sample_weight) as data:
            if is_shared(data):
                lines, first, self._past = least_squares_fits(data, self.positive)
                self._store(data, [first], lines)
                if not self.positive:
                    del self.model_
                return self
            fits = [plain_fit(data, each, self.positive) for each in data.targets]
        self._store(data, fits)
        self._past = [each.model for each in fits]
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one `fit` on all the rows so far."""
        started = hasattr(self, "_past")
        with fitting(self, X, y, sample_weight, reset=not started) as data:
            data.require_finite(self)  # an accumulator would drop such rows
            running = [Accumulator(intercept=data.intercept) for _ in data.targets]
            if started:
                running = self._continued(data)
            for each, target in zip(running, data.targets, strict=True):
                each.add(data.X, target, weights=data.weights)
            fits = [from_model(warned(each._unwarned_fit()), self.positive) for each in running]
        self._store(data, fits)
        self._past = running
        return self

    @cached_property
    def model_(self) -> Any:
        """The fitted `lineal.Model`. For several targets, the list is made when first read."""
        if not hasattr(self, "_past"):
            raise AttributeError("model_ is not there before a fit.")
        return [with_names(model, self) for model in self._past]

    @cached_property
    def singular_(self) -> Any:
        """The singular values of the centred and weighted X, computed when first read."""
        if not hasattr(self, "_singular"):
            raise AttributeError("singular_ is not there before a fit, or for text-sized sparse X.")
        return self._singular().astype(self.coef_.dtype)

    def _continued(self, data: Data) -> list[Accumulator]:
        """Returns copies of the accumulators, so that a refused batch changes nothing."""
        rounding, running = float(np.finfo(self.coef_.dtype).eps), []
        for past in self._past:
            if past is None:
                raise LinealError(
                    "fit kept no sums of such wide data for partial_fit to add to. Give every "
                    "batch to partial_fit, starting from a clone."
                )
            running.append(resumed(past, rounding) if isinstance(past, Model) else copy.copy(past))
        if (len(running), running[0].intercept) != (len(data.targets), data.intercept):
            raise LinealError(
                f"The rows so far had {counted(len(running), 'target')} and "
                f"fit_intercept={running[0].intercept}. Keep those, or start again with fit."
            )
        return running

    def _store(self, data: Data, fits: Sequence[Plain], lines: Sequence[Line] = ()) -> None:
        data.store(self, lines or [each.line for each in fits], squeeze=False)
        self.rank_, self._singular = fits[0].rank, fits[0].singular
        self.__dict__.pop("singular_", None)
        models = [each.model and with_names(each.model, self) for each in fits]
        described = models[0] is not None and not self.positive
        self.model_ = (models[0] if data.y.ndim == 1 else models) if described else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
