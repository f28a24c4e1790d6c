"""Checks of an estimator's parameters, and of what its `fit` is given."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from lineal.errors import LinealError, quoted
from lineal.linalg.arrays import Floats

_WHOLE = (int, np.integer)
_REAL = (float, np.floating, *_WHOLE)


class Rule(NamedTuple):
    wanted: str
    allows: Callable[[Any], Any]


def _optional(rule: Rule) -> Rule:
    return Rule(f"{rule.wanted}, or None", lambda v: v is None or rule.allows(v))


def _one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda v: isinstance(v, str) and v in choices)


NON_NEGATIVE = Rule("a number from 0", lambda v: isinstance(v, _REAL) and 0 <= float(v) < math.inf)
POSITIVE = Rule("a number above 0", lambda v: NON_NEGATIVE.allows(v) and v > 0)
FRACTION = Rule("a number from 0 to 1", lambda v: NON_NEGATIVE.allows(v) and v <= 1)
COUNT = Rule("a whole number from 1", lambda v: isinstance(v, _WHOLE) and int(v) >= 1)
_FLAG = Rule("True or False", lambda v: isinstance(v, (bool, np.bool_)))

# These mean the same in every estimator. The others are checked where they are read.
_RULES = {
    **dict.fromkeys(("fit_intercept", "positive", "copy_X", "warm_start"), _FLAG),
    **dict.fromkeys(("store_cv_results", "alpha_per_target"), _FLAG),
    "tol": NON_NEGATIVE,
    "eps": POSITIVE,
    "max_iter": _optional(COUNT),
    "n_jobs": _optional(Rule("a whole number", lambda v: isinstance(v, _WHOLE))),
    "selection": _one_of("cyclic", "random"),
    "solver": _one_of("auto", "cholesky", "lbfgs", "lsqr", "sag", "saga", "sparse_cg", "svd"),
    "gcv_mode": _optional(_one_of("auto", "eigen", "svd")),
}


def _refusal(estimator: Any, name: str, wanted: str) -> LinealError:
    return LinealError(
        f"The '{name}' parameter of {type(estimator).__name__} is "
        f"{quoted(getattr(estimator, name))}; it must be {wanted}."
    )


def parameter(estimator: Any, name: str, rule: Rule) -> Any:
    """Returns a parameter's value, or raises if it breaks the rule."""
    if not rule.allows(value := getattr(estimator, name)):
        raise _refusal(estimator, name, rule.wanted)
    return value


def parameter_values(estimator: Any, name: str, rule: Rule = NON_NEGATIVE) -> Floats:
    """Returns a parameter that holds one number or several, each of which keeps the rule."""
    values = np.ravel(getattr(estimator, name)).tolist()
    if not values or not all(map(rule.allows, values)):
        raise _refusal(estimator, name, f"{rule.wanted}, or several such")
    return np.array(values, np.float64)


def check_parameters(estimator: Any) -> None:
    """Raises at the first bad value of those parameters that have a common rule."""
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name].allows(value):
            raise _refusal(estimator, name, _RULES[name].wanted)


def checked_data(estimator: Any, X: Any, y: Any, several: bool, reset: bool) -> tuple[Any, Any]:
    """Returns X and y as arrays. Whether they are finite, the core learns from its sums."""
    # validate_data takes about as long as a small fit, and has nothing to find in plain arrays.
    plain = _is_plain(X, 2) and (_is_plain(y, 1) or (several and _is_plain(y, 2)))
    if reset and plain and len(X) == len(y):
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


def checked_weights(given: Any, rows: int) -> Floats:
    """Returns a weight for each row. A single number stands for all of them."""
    if isinstance(given, _REAL):
        given = np.full(rows, float(given))
    weights: Floats = check_array(
        given, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise LinealError(
            f"sample_weight has shape {weights.shape}. Give one weight for each row: ({rows},)."
        )
    if weights.min() < 0:
        raise LinealError(
            f"sample_weight is negative in row {(weights < 0).argmax()} (counting from 0). "
            "Give weights of 0 or more."
        )
    if not weights.any():
        raise LinealError("sample_weight is zero in every row. Give some rows a weight.")
    return weights
