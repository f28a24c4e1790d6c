"""Estimates and tests of linear combinations that a user gives in words, or as a matrix."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.design.design import Design, title
from lineal.errors import LinealError, counted, quoted
from lineal.fitted.combinations import estimates, unidentified
from lineal.fitted.statistics import Fitted
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.inference.restrictions import NotLinear, Statement, no_such_term, parse_statements
from lineal.inference.wald import FTest, wald_test
from lineal.linalg.arrays import Floats
from lineal.notes import Unavailable

if TYPE_CHECKING:
    import polars as pl

_NOT_A_COMBINATION = (
    'is not a linear combination. Write one like "a + 2 * b" or "(a - b) / 2 + 1". '
    "An equation belongs in test()."
)
_NOT_RESTRICTIONS = (
    'is not a set of linear restrictions. Write them like "a = 0" or "a - 2 * b = 1, c = d".'
)


def baseline_names(design: Design) -> list[str]:
    """Returns the names that baseline levels would have, alone and in interactions."""
    levels = dict(zip(design.factors, design.levels, strict=True))

    def spellings(variable: Node) -> list[str]:
        if variable in levels:
            return [f"{title(variable)}[{level}]" for level in levels[variable]]
        if functions.has_many_columns(variable):
            return [f"{variable.text}[{i + 1}]" for i in range(functions.width(variable))]
        return [title(variable)]

    terms = (term for term in design.terms if not levels.keys().isdisjoint(term))
    names = (":".join(each) for term in terms for each in itertools.product(*map(spellings, term)))
    fitted = set(design.names)
    return [name for name in names if name not in fitted]


def estimate(model: Fitted, combinations: Any, level: float) -> "pl.DataFrame":
    """Returns the table of `Model.estimate`."""
    import polars as pl

    size = len(model.coef)
    if (texts := _texts(combinations)) is None:
        matrix = _matrix(model, combinations)
        labels = [_written(row, model.design.names) for row in matrix]
        table = estimates(model, matrix, level)
    else:
        statements = list(_statements(model, texts, _NOT_A_COMBINATION))
        for each in statements:
            if len(each.sides) > 1:
                raise LinealError(f"{quoted(each.text)} {_NOT_A_COMBINATION}")
        rows = np.array([each.sides[0] for each in statements])
        labels = [each.text for each in statements]
        table = estimates(model, rows[:, :size], level, constant=rows[:, -1])
    return pl.DataFrame([pl.Series("combination", labels, pl.String), *table])


def restriction_test(model: Fitted, restrictions: Any, values: Any) -> FTest:
    """Returns the Wald test of `Model.test`."""
    if (texts := _texts(restrictions)) is None:
        matrix, where = _matrix(model, restrictions), "the matrix"
        values = _values(0.0 if values is None else values, len(matrix))
    elif more := _texts(values):
        joined = quoted(", ".join(texts + more))
        raise LinealError(f"To test them together, give one text with commas: test({joined}).")
    elif values is not None:
        raise LinealError('values go with a matrix. In words, write them after =, as in "a = 1".')
    else:
        (matrix, values), where = _equations(model, texts), quoted(", ".join(texts))
    sizes = np.abs(matrix).max(axis=1, keepdims=True, initial=0.0)
    if not sizes.all():
        raise LinealError(f"Row {sizes.argmin()} of the matrix, counting from 0, is all zeros.")
    if np.linalg.matrix_rank(matrix / sizes) < len(matrix):
        raise LinealError(f"In {where}, one restriction repeats or contradicts the others.")
    if isinstance(covariance := model.covariance, Unavailable):
        return FTest(math.nan, len(matrix), model.df_resid, covariance.reason)
    if reason := next(filter(None, unidentified(model, matrix)), None):
        return FTest(math.nan, len(matrix), covariance.df, reason)
    return wald_test(covariance, model.design.intercept, matrix, values)


def _texts(given: Any) -> list[str] | None:
    """Returns None for anything but text, or a list or column of it."""
    if isinstance(given, str):
        return [given]
    flat = isinstance(given, list | tuple) or len(getattr(given, "shape", ())) == 1
    return list(given) if flat and len(given) and all(isinstance(x, str) for x in given) else None


def _statements(model: Fitted, texts: Sequence[str], complaint: str) -> Iterator[Statement]:
    """Parses the texts, into rows with a place for each term and then each baseline."""
    names = [*model.terms, *baseline_names(model.design)]
    for text in texts:
        try:
            yield from parse_statements(text, names)
        except NotLinear:
            raise LinealError(f"{quoted(text)} {complaint}") from None


@np.errstate(over="ignore")
def _equations(model: Fitted, texts: Sequence[str]) -> tuple[Floats, Floats]:
    """Returns R and r in R @ coef = r. An expression without = is set equal to 0."""
    size, rows = len(model.coef), list[Floats]()
    for text, sides in _statements(model, texts, _NOT_RESTRICTIONS):
        for row in [a - b for a, b in itertools.pairwise(sides)] or sides:
            if not row[:-1].any() or not np.isfinite(row).all():
                raise LinealError(f"{quoted(text)} {_NOT_RESTRICTIONS}")
            if row[:size].any():
                rows.append(row)
            elif row[-1]:
                raise LinealError(f"{quoted(text)} cannot hold, since a baseline level is 0.")
    if not rows:
        raise LinealError(
            f"{quoted(', '.join(texts))} names only baseline levels, which are 0 by definition. "
            "Compare one with another level."
        )
    matrix = np.array(rows)
    return matrix[:, :size], -matrix[:, -1]


def _numbers(given: Any) -> Floats | None:
    try:
        numbers = np.asarray(given)
    except ValueError:  # rows of different lengths
        return None
    if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
        return None
    return numbers.astype(np.float64)


def _column_names(given: Any) -> list[str] | None:
    """Returns the column names of a dict, a frame or a pandas Series, if they are text."""
    names = given.keys() if hasattr(given, "keys") else getattr(given, "columns", ())
    return list(names) if any(isinstance(name, str) for name in names) else None


def _matrix(model: Fitted, given: Any) -> Floats:
    size, names = len(model.coef), _column_names(given)
    matrix = _numbers(list(given.values()) if isinstance(given, Mapping) else given)
    if matrix is None or matrix.ndim not in (1, 2) or not matrix.size:
        raise LinealError(
            'Give text such as "a + 2 * b", a list of such texts, or a matrix of finite numbers '
            "with a column for each of `terms`."
        )
    matrix = np.atleast_2d(matrix.T if isinstance(given, Mapping) else matrix)
    if names is not None:
        known = [*model.terms, *baseline_names(model.design)]
        places, whole = {name: i for i, name in enumerate(known)}, np.zeros((len(matrix), size))
        for name, column in zip(names, matrix.T, strict=True):
            if name not in places:
                raise no_such_term(str(name), known)
            if places[name] < size:
                whole[:, places[name]] += column
        return whole
    if matrix.shape[1] != size:
        first = ", beginning with the intercept" if model.design.intercept else ""
        raise LinealError(
            f"The matrix has {counted(matrix.shape[1], 'column')}, and the model "
            f"{counted(size, 'term')}. Give a column for each of `terms`{first}."
        )
    return matrix


def _values(given: Any, count: int) -> Floats:
    values = _numbers(given)
    if values is None or values.shape not in ((), (count,), (count, 1)):
        raise LinealError(
            f"values must be one finite number, or one for each row of the matrix ({count:,})."
        )
    return np.broadcast_to(values.ravel(), count)


def _written(row: Floats, names: Sequence[str]) -> str:
    """Spells a row as `estimate` would read it."""
    parts = []
    for place in np.flatnonzero(row).tolist():
        factor = "" if abs(row[place]) == 1 else f"{abs(row[place]):.15g} * "
        parts += ["-" if row[place] < 0 else "+", factor + names[place]]
    if not parts:
        return "0"
    return parts[0].strip("+") + " ".join(parts[1:])
