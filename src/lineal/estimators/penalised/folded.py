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
from lineal.estimators.folds import (
    ONE_FOLD,
    Folding,
    fold_moments,
    folds_of,
    too_large,
    training_moments,
)
from lineal.estimators.least_squares import total_moments
from lineal.estimators.penalised.from_rows import FromRows, WideRows
from lineal.estimators.penalised.quadratic import CONVERGED_GAP, FromSummary, Quadratic
from lineal.execution.threads import map_if
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block, Columns, NotFinite
from lineal.linalg.double_double import Double
from lineal.linalg.gram import by_term, gram_matrix
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin, central_origin

_WIDE_FROM_COLUMNS = 1000
_MOST_DUMMY_CELLS = 20_000_000
_TABLE_COST, _ROW_COST = 2_000_000, 20_000  # of a table, and of reading a row, in products
_THREADED_SIZES = range(64, 1000)  # of a fold's matrix: smaller are quick, and larger take memory


class FoldPath(NamedTuple):
    """The fits without one fold, along a path."""

    errors: Floats  # the weighted sum of squares on that fold, for each alpha
    coef: Callable[[int], Floats]  # at one of the alphas


class Folded(ABC):
    """Rows in folds, which give the loss without any one fold and the errors on it."""

    folds: list[int]  # those that have rows
    weights: list[float]  # of each of them
    rows: int
    log_weights: float
    folding: Folding

    @property
    def scored(self) -> list[int]:
        """The folds that have a fit without them. Going forward, the first has none."""
        return self.folds[1:] if self.folding.forward else self.folds

    @abstractmethod
    def whole(self) -> Quadratic:
        """Returns the loss on all the rows."""

    @abstractmethod
    def training_losses(self) -> Iterator[Quadratic]:
        """Yields for each scored fold the loss on its training rows, with their own scales."""

    @abstractmethod
    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        """Returns the weighted sum of squared errors on one fold, for each row of `coef`."""

    @abstractmethod
    def fold_paths(self, alphas: Floats, l1_ratio: float) -> Iterator[FoldPath]:
        """Yields the path without each scored fold."""

    def _fold_path(
        self, alphas: Floats, l1_ratio: float, fold: int, training: Quadratic
    ) -> FoldPath:
        """Fits the training loss at each alpha, and measures the fits on the fold."""
        coef = training.coefficients(training.path(alphas, l1_ratio, CONVERGED_GAP)[0])
        return FoldPath(self.squared_errors(fold, coef), coef.__getitem__)


def whole_loss(dataset: Dataset, most_terms: int, wide: bool = False) -> Quadratic:
    """Returns the loss on all the rows, in the data's own units. `wide` is as for `fold_rows`."""
    sample = dataset.sample()
    if wide or sample.numbers.shape[1] > most_terms:
        return fold_rows(dataset, ONE_FOLD, False, most_terms, wide).whole()
    origin = central_origin(sample, dataset.intercept)
    try:
        loss = FromSummary(total_moments(dataset, origin), origin, dataset.columns, False)
    except NotFinite:
        raise too_large() from None
    if not loss.variance:  # the target's squares may have vanished
        _checked_origin(dataset)
    return loss


def fold_rows(
    dataset: Dataset, folding: Folding, standardize: bool, most_terms: int, wide: bool = False
) -> Folded:
    """Divides the rows into folds. `wide` says that they are no more than the coefficients."""
    width = dataset.sample().numbers.shape[1]
    if wide and width <= most_terms:
        return Wide(dataset, folding, standardize)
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
    """Returns the origin, or raises for a column whose squares underflow and seem constant."""
    first = dataset.sample()
    origin, first = central_origin(first, dataset.intercept), first.take(slice(1000))
    extremes = [
        np.append(end(first.numbers, axis=0), end(first.target)) for end in (np.min, np.max)
    ]
    deviations = np.abs(extremes - origin.shift).max(axis=0)
    if ((deviations > 0) & (deviations < 1e-140)).any():
        raise LinealError("A column varies by under 1e-140, too little for a penalty. Rescale it.")
    return origin


def _suits_dummies(dataset: Dataset, folds: int) -> bool:
    """Whether to multiply dummies out, since each fold's table for each pair of factors has a cost.

    That takes a pass to find the levels, so the first batch is asked before all the rows are.
    """
    sample = dataset.sample()
    tables = folds * len(sample.groups) ** 2 / 2

    def is_quicker(rows: int, terms: int) -> bool:
        fits = folds * terms**2 <= _MOST_DUMMY_CELLS and rows * terms <= _MOST_DUMMY_CELLS
        return fits and rows * (terms**2 + _ROW_COST) <= tables * _TABLE_COST

    return (
        len(sample.groups) > 3
        and is_quicker(
            len(sample) if sample.index is None else sample.index[-1], sample.rough_terms
        )
        and is_quicker(dataset.layout.counts.used, dataset.columns.size)
    )


class _Rounded(Moments):
    """Dense sums over few rows, which add in float64: that rounds less than making them did."""

    def __add__(self, other: Moments) -> Moments:
        dense = Double(
            self.dense.high + other.dense.high, np.broadcast_to(0.0, self.dense.low.shape)
        )
        return _Rounded(self.rows + other.rows, self.log_weights + other.log_weights, dense)


class Summarised(Folded):
    """Folds held as the sums of products of each, from one pass."""

    def __init__(self, dataset: Dataset, folding: Folding, standardize: bool) -> None:
        self.folding = folding
        self.origin, self._standardize = _checked_origin(dataset), standardize
        if not _suits_dummies(dataset, folding.count):
            self._hold(fold_moments(dataset, folding, self.origin))
            self.columns = dataset.columns
            return
        size, first = dataset.columns.size, int(dataset.intercept)
        self.origin = Origin(by_term(dataset.columns, self.origin.shift)[first:])
        parts = fold_moments(dataset, folding, self.origin, dummies=True).items()
        self._hold({fold: _Rounded(m.rows, m.log_weights, m.dense) for fold, m in parts})
        self.columns = Columns(size, dataset.intercept, np.arange(first, size))

    def regrouped(self, into: Callable[[int], int | None]) -> "Summarised":
        """Returns a copy with each fold added to the one that `into` names, or dropped for None."""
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

    def training_losses(self) -> Iterator[FromSummary]:
        for others in training_moments(list(self.moments.values()), self.folding.forward):
            yield FromSummary(others, self.origin, self.columns, self._standardize)

    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        combinations = np.column_stack([coef, -np.ones(len(coef))])
        combinations[:, 0] -= self.origin.shift[-1]
        gram = gram_matrix(self.moments[fold], self.columns).high
        return np.vecdot(combinations @ gram, combinations).clip(0)  # type: ignore[no-any-return]

    def fold_paths(self, alphas: Floats, l1_ratio: float) -> Iterator[FoldPath]:
        pairs = zip(self.scored, self.training_losses(), strict=True)
        threaded = self.columns.size in _THREADED_SIZES
        return map_if(threaded, lambda pair: self._fold_path(alphas, l1_ratio, *pair), pairs)


class Wide(Folded):
    """Folds held as the rows themselves, which take less room than their products."""

    def __init__(self, dataset: Dataset, folding: Folding, standardize: bool) -> None:
        origin, blocks = _checked_origin(dataset), list[Block](dataset.scan(lambda block: block))
        shift = by_term(columns := dataset.columns, origin.shift)
        target = np.concatenate([block.target for block in blocks]) - shift[-1]
        design, done = np.empty((len(target), columns.size)), 0
        for tile in (tile for block in blocks for tile in block.tiles(columns.size)):
            part = design[done : (done := done + len(tile))]
            if columns.groups:
                np.subtract(columns.expanded(tile), shift[:-1], out=part)
            else:
                part[:, 0] = 1.0
                np.subtract(tile.numbers, origin.shift[:-1], out=part[:, int(columns.intercept) :])
        if max(design.max(), -design.min(), np.abs(target).max()) > 1e150:
            raise too_large()
        weights = np.concatenate([block.row_weights for block in blocks])
        self._rows = WideRows(design, target, weights, dataset.intercept, shift)
        self.folding, self._standardize = folding, standardize
        self._folds = np.zeros(len(target), np.intp)
        if folding.count > 1:
            self._folds = np.concatenate([folds_of(block, folding) for block in blocks])
        self.folds = np.unique(self._folds).tolist()
        self.weights = np.bincount(self._folds, weights)[self.folds].tolist()
        self.rows, self.log_weights = len(target), float(np.log(weights).sum())

    def _without(self, fold: int) -> FromRows:
        training = self.folding.trains(self._folds, fold)
        return FromRows(self._rows, np.flatnonzero(training), self._standardize)

    def whole(self) -> Quadratic:
        return FromRows(self._rows, np.arange(self.rows), self._standardize)

    def training_losses(self) -> Iterator[Quadratic]:
        return map(self._without, self.scored)

    def squared_errors(self, fold: int, coef: Floats) -> Floats:
        rows, held = self._rows, self._folds == fold
        errors = rows.design[held] @ coef.T - (rows.target[held] + rows.shift[-1])[:, None]
        return np.asarray(rows.weights[held] @ errors**2, np.float64)

    def fold_paths(self, alphas: Floats, l1_ratio: float) -> Iterator[FoldPath]:
        if l1_ratio:  # one at a time, since each copies the rows
            run = functools.partial(self._fold_path, alphas, l1_ratio)
            return map(run, self.scored, self.training_losses())
        ridge_path = functools.partial(self._ridge_path, alphas)
        return map_if(self.rows in _THREADED_SIZES, ridge_path, self.scored)

    def _ridge_path(self, alphas: Floats, fold: int) -> FoldPath:
        training = self._without(fold)
        errors, duals = training.ridge_errors(alphas, held := np.flatnonzero(self._folds == fold))
        return FoldPath(
            errors**2 @ self._rows.weights[held],
            lambda step: training.coefficients(training.from_duals(duals[[step]]))[0],
        )
