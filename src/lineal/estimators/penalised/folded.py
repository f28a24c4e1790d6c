"""The rows, divided into folds: as a summary of each or, if very wide, as they are."""

import copy
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError
from lineal.estimators.folds import Folding, all_but_each, fold_moments, folds_of
from lineal.estimators.penalised.from_rows import FromRows, WideRows
from lineal.estimators.penalised.quadratic import CONVERGED_GAP, FromSummary, Quadratic
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block
from lineal.linalg.gram import by_term, gram_matrix
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin, central_origin

_WIDE_FROM_COLUMNS = 1000


class Trial(NamedTuple):
    """The fits without one fold, along a path."""

    errors: Floats  # the weighted sum of squares on that fold, for each alpha
    coef: Callable[[int], Floats]  # at one of the alphas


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

    def trial(self, fold: int, training: Quadratic, alphas: Floats, l1_ratio: float) -> Trial:
        coef = training.coefficients(training.path(alphas, l1_ratio, CONVERGED_GAP)[0])
        return Trial(self.squared_errors(fold, coef), coef.__getitem__)


def fold_rows(dataset: Dataset, folding: Folding, standardize: bool, most_terms: int) -> Folded:
    width = dataset.sample().numbers.shape[1]
    if width > _WIDE_FROM_COLUMNS and dataset.layout.counts.used < min(
        width, 8 * most_terms**2 / width
    ):
        return Wide(dataset, folding, standardize)
    if width > most_terms:
        raise LinealError(
            f"There are {width:,} columns and too many rows to hold, and memory allows "
            f"{most_terms:,} in closed form. Fit by SGD, with a given alpha."
        )
    return Summarised(dataset, folding, standardize)


def _checked_origin(dataset: Dataset) -> Origin:
    """A column whose squares underflow would pass for a constant one."""
    first = dataset.sample()
    origin, first = central_origin(first, dataset.intercept), first.take(slice(1000))
    ends = [np.append(end(first.numbers, axis=0), end(first.target)) for end in (np.min, np.max)]
    reach = np.abs(ends - origin.shift).max(axis=0)
    if ((reach > 0) & (reach < 1e-140)).any():
        raise LinealError("A column varies by under 1e-140, too little for a penalty. Rescale it.")
    return origin


class Summarised(Folded):
    def __init__(self, dataset: Dataset, folding: Folding, standardize: bool) -> None:
        self.origin, self._standardize = _checked_origin(dataset), standardize
        self._hold(fold_moments(dataset, folding, self.origin))
        self.columns = dataset.columns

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

    def whole(self) -> FromSummary:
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
    def __init__(self, dataset: Dataset, folding: Folding, standardize: bool) -> None:
        origin, blocks = _checked_origin(dataset), list[Block](dataset.scan(lambda block: block))
        shift = by_term(columns := dataset.columns, origin.shift)
        target = np.concatenate([block.target for block in blocks]) - shift[-1]
        design, done = np.empty((len(target), columns.size)), 0
        for tile in (tile for block in blocks for tile in block.tiles(columns.size)):
            np.subtract(
                columns.expanded(tile), shift[:-1], out=design[done : (done := done + len(tile))]
            )
        if max(design.max(), -design.min(), np.abs(target).max()) > 1e150:
            raise LinealError("Values above 1e150 are too large to be squared. Rescale them.")
        weights = np.concatenate(
            [np.ones(len(b)) if b.weights is None else b.weights for b in blocks]
        )
        self._rows = WideRows(design, target, weights, dataset.intercept, shift)
        self._standardize = standardize
        self._folds = np.concatenate([folds_of(block, folding) for block in blocks])
        self.folds = np.unique(self._folds).tolist()
        self.weights = np.bincount(self._folds, weights)[self.folds].tolist()
        self.rows, self.log_weights = len(target), float(np.log(weights).sum())

    def _without(self, fold: int) -> Quadratic:
        return FromRows(self._rows, np.flatnonzero(self._folds != fold), self._standardize)

    def whole(self) -> Quadratic:
        return self._without(-1)

    def trainings(self) -> Iterator[Quadratic]:
        return map(self._without, self.folds)

    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        rows, held = self._rows, self._folds == fold
        errors = rows.design[held] @ coef.T - (rows.target[held] + rows.shift[-1])[:, None]
        return np.asarray(rows.weights[held] @ errors**2, np.float64)

    def trial(self, fold: int, training: Quadratic, alphas: Floats, l1_ratio: float) -> Trial:
        if l1_ratio:
            return super().trial(fold, training, alphas, l1_ratio)
        assert isinstance(training, FromRows)
        misses, duals = training.ridge_misses(alphas, held := np.flatnonzero(self._folds == fold))
        return Trial(
            misses**2 @ self._rows.weights[held],
            lambda step: training.coefficients(training.from_duals(duals[[step]]))[0],
        )
