"""scikit-learn's checks of what `fit` is given. In full, they take longer than a small fit."""

import functools
from typing import Any

import numpy as np
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import column_or_1d, validate_data

_CONSTANTS = (bool, int, float, str, type(None), np.float64)


def check_parameters(estimator: Any) -> None:
    kind: Any = type(estimator)
    for name in _parameter_names(kind):
        value = getattr(estimator, name)
        (_check_once if type(value) in _CONSTANTS else _check)(kind, name, value)


@functools.lru_cache
def _parameter_names(kind: Any) -> list[str]:
    return list(kind._get_param_names())


def _check(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


_check_once = functools.lru_cache(1024, typed=True)(_check)


def checked_data(estimator: Any, X: Any, y: Any, several: bool, reset: bool) -> tuple[Any, Any]:
    """All but that they are finite, which the core learns from its sums at no cost."""
    if reset and _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y):
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
    else:
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "y_numeric": True}
        X, y = validate_data(estimator, X, y, reset=reset, multi_output=True, **options)
        y = y if several else column_or_1d(y, warn=True)
    return X, np.asarray(y, np.float64)


def _is_plain(array: Any, axes: int) -> bool:
    if type(array) is not np.ndarray:
        return False
    return bool(array.dtype.kind in "fiu" and array.ndim == axes and array.size)
