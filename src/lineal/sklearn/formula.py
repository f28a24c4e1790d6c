"""`FormulaRegressor`."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lineal.api.fit import fit
from lineal.api.options import FIT_OPTIONS
from lineal.data import arrays
from lineal.data.spelling import folded
from lineal.errors import LinealError, quoted, suggestion
from lineal.execution.dask import is_dask
from lineal.linalg.arrays import Floats, is_sparse
from lineal.pairing import check_pairing


def _settings_of(value: Any) -> dict[str, Any]:
    """Returns the parameters of a penalty or a solver."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {field.name: getattr(value, field.name) for field in fields if field.init}


def _check_name(name: str, known: list[str], owner: str) -> None:
    if name not in known:
        raise LinealError(f"{owner} has no parameter {quoted(name)}.{suggestion(name, known)}")


class FormulaRegressor(RegressorMixin, BaseEstimator):
    """`lineal.fit` as a scikit-learn estimator on data frames.

    Args:
        formula: The right side of a formula, such as `"~ ns(area, df=4) + district"`.
        **options: Options of `lineal.fit`. A grid search can also set those of a penalty, as in
            `penalty__alpha`.

    Attributes:
        model_ (lineal.Model): The fitted model.
    """

    def __init__(self, formula: str = "~ .", **options: Any) -> None:
        self.formula = formula
        for name, value in options.items():
            _check_name(name, FIT_OPTIONS, "FormulaRegressor")
            setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the formula and the options that were given."""
        given = {name: vars(self)[name] for name in ("formula", *FIT_OPTIONS) if name in vars(self)}
        if not deep:
            return given
        return given | {
            f"{name}__{key}": each
            for name, value in given.items()
            for key, each in _settings_of(value).items()
        }

    def set_params(self, **params: Any) -> Self:
        """Set the formula, any option of `lineal.fit`, or a parameter of a penalty or a solver."""
        for path in sorted(params, key=lambda path: "__" in path):  # a penalty before its alpha
            name, nested, key = path.partition("__")
            _check_name(name, ["formula", *FIT_OPTIONS], "FormulaRegressor")
            value = params[path]
            if nested:
                whole: Any = getattr(self, name, None)
                _check_name(key, list(_settings_of(whole)), f"{name}={whole!r}")
                value = dataclasses.replace(whole, **{key: value})
            setattr(self, name, value)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target on the columns of X. An array's are x1, x2 and so on."""
        options = self.get_params(deep=False)
        right = _right_side(options.pop("formula"))
        if y is None:
            raise LinealError("FormulaRegressor requires y to be passed, but the target y is None.")
        if sample_weight is not None:
            if options.get("weights") is not None:
                raise LinealError("Give sample_weight or the option weights, and not both.")
            options["weights"] = sample_weight
        check_pairing({"X": X, "y": y})
        table, target = _with_target(X, y, right)
        self.model_ = fit(table, f"{target} {right}", **options)
        validate_data(self, X, skip_check_array=True)
        return self

    def predict(self, X: Any) -> Floats:
        """Predict each row, finding the columns by name. A row without a prediction gets NaN."""
        check_is_fitted(self)
        return self.model_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _right_side(formula: object) -> str:
    if not isinstance(formula, str) or not formula.lstrip().startswith("~"):
        raise LinealError(
            f'The formula is {quoted(formula)}. Begin it with ~, as in "~ area + district": the '
            "target is the y that fit is given."
        )
    return formula.strip()


def _with_target(X: Any, y: Any, formula: str) -> tuple[Any, str]:
    """Adds y to a copy of the table, under a name that neither it nor the formula has."""
    if is_dask(X):
        raise LinealError(
            "FormulaRegressor does not take Dask data: scikit-learn splits and scores rows in this "
            "process. Pass X.compute(), or use lineal.fit, which leaves the rows on the workers."
        )
    if arrays.is_array(X) and not is_sparse(X):
        X = {f"x{j}": column for j, column in enumerate(arrays.matrix(X).T, 1)}
    names = X if isinstance(X, Mapping) else getattr(X, "column_names", getattr(X, "columns", None))
    if names is None or not hasattr(X, "__len__"):
        raise LinealError(
            f"X is a {type(X).__name__}. Pass a pandas, Polars or Arrow table, a dict of columns "
            "or a dense array."
        )
    taken = {folded(str(name)) for name in (*names, *re.findall(r"\w+", formula))}
    name = "y"
    while name in taken:
        name += "_"
    values = np.asarray(arrays.vector(y, "y", None if isinstance(X, Mapping) else len(X)))
    if isinstance(X, Mapping):
        return {**X, name: values}, name
    if hasattr(X, "append_column"):
        return X.append_column(name, [values]), name
    return (X.assign if hasattr(X, "assign") else X.with_columns)(**{name: values}), name
