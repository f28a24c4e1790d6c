"""The rows, divided into folds: as a summary of each or, if very wide, as they are."""

import copy
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from lineal.blocks import Rows
from lineal.errors import LinealError
from lineal.moments.gram import by_term, gram_matrix
from lineal.moments.origin import Origin, central_origin
from lineal.moments.summary import Moments
from lineal.numerics.arrays import Floats
from lineal.solvers.folds import Folding, all_but_each, fold_moments, folds_of
from lineal.solvers.penalised.quadratic import FromRows, FromSummary, Quadratic

_WIDE_FROM_COLUMNS = 1000


class Folded(ABC):
    folds: list[int]  # those that have rows
    weights: list[float]  # of each of them
    rows: int
    log_weights: float

    @abstractmethod
    def whole(self) -> Quadratic: ...

    @abstractmethod
    def trainings(self) -> Iterator[Quadratic]:
        """For each fold, the others, with their own means and scales."""

    @abstractmethod
    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        """The weighted sum on one fold, for each row of coefficients."""


def fold_rows(rows: Rows, folding: Folding, standardize: bool, most_terms: int) -> Folded:
    width = rows.first().numbers.shape[1]
    if width > _WIDE_FROM_COLUMNS and sum(rows.map(len)) < min(width, 8 * most_terms**2 / width):
        return Wide(rows, folding, standardize)
    if width > most_terms:
        raise LinealError(
            f"There are {width:,} columns and too many rows to hold, and memory allows "
            f"{most_terms:,} in closed form. Fit by SGD, with a given alpha."
        )
    return Summarised(rows, folding, standardize)


def _checked_origin(rows: Rows) -> Origin:
    """A column whose squares underflow would pass for a constant one."""
    first = rows.first().take(slice(1000)).densified()
    origin = central_origin(rows.first(), rows.intercept)
    ends = [np.append(end(first.numbers, axis=0), end(first.target)) for end in (np.min, np.max)]
    reach = np.abs(ends - origin.shift).max(axis=0)
    if ((reach > 0) & (reach < 1e-140)).any():
        raise LinealError("A column varies by under 1e-140, too little for a penalty. Rescale it.")
    return origin


class Summarised(Folded):
    def __init__(self, rows: Rows, folding: Folding, standardize: bool) -> None:
        self.origin, self._standardize = _checked_origin(rows), standardize
        self._hold(fold_moments(rows, folding, self.origin))
        self.columns = rows.columns()

    def regrouped(self, into: Callable[[int], int | None]) -> "Summarised":
        """Each fold is added to the one that `into` names, or left out for None."""
        found: dict[int, Moments] = {}
        for old, moments in self.moments.items():
            if (new := into(old)) is not None:
                found[new] = found[new] + moments if new in found else moments
        other = copy.copy(self)
        other._hold(dict(sorted(found.items())))
        return other

    def _hold(self, moments: dict[int, Moments]) -> None:
        self.moments, self.folds = moments, list(moments)
        self.total = functools.reduce(operator.add, moments.values())
        self.weights = [float(part.dense.high[0, 0]) for part in self.moments.values()]
        self.rows, self.log_weights = self.total.rows, self.total.log_weights

    def whole(self) -> Quadratic:
        return FromSummary(self.total, self.origin, self.columns, self._standardize)

    def trainings(self) -> Iterator[Quadratic]:
        for others in all_but_each(list(self.moments.values())):
            yield FromSummary(others, self.origin, self.columns, self._standardize)

    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        mixes = np.column_stack([coef, -np.ones(len(coef))])
        mixes[:, 0] -= self.origin.shift[-1]
        products = gram_matrix(self.moments[fold], self.columns).high
        return np.vecdot(mixes @ products, mixes).clip(0)  # type: ignore[no-any-return]


class Wide(Folded):
    def __init__(self, rows: Rows, folding: Folding, standardize: bool) -> None:
        self._standardize, self._intercept = standardize, rows.intercept
        origin, blocks = _checked_origin(rows), list(rows.map(lambda b: b))
        self._shift = by_term(columns := rows.columns(), origin.shift)
        self._design = np.concatenate([columns.expanded(block) for block in blocks])
        self._design -= self._shift[:-1]
        self._target = np.concatenate([block.target for block in blocks]) - self._shift[-1]
        if max(self._design.max(), -self._design.min(), np.abs(self._target).max()) > 1e150:
            raise LinealError("Values above 1e150 are too large to be squared. Rescale them.")
        self._weights = np.concatenate(
            [np.ones(len(b)) if b.weights is None else b.weights for b in blocks]
        )
        self._folds = np.concatenate([folds_of(block, folding) for block in blocks])
        self.folds = np.unique(self._folds).tolist()
        self.weights = np.bincount(self._folds, self._weights)[self.folds].tolist()
        self.rows, self.log_weights = len(self._target), float(np.log(self._weights).sum())

    def _without(self, fold: int) -> Quadratic:
        used = self._folds != fold
        given = self._design[used], self._target[used], self._weights[used]
        return FromRows(*given, self._intercept, self._shift, self._standardize)

    def whole(self) -> Quadratic:
        return self._without(-1)

    def trainings(self) -> Iterator[Quadratic]:
        return map(self._without, self.folds)

    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        held = self._folds == fold
        errors = self._design[held] @ coef.T - (self._target[held] + self._shift[-1])[:, None]
        return np.asarray(self._weights[held] @ errors**2, np.float64)
