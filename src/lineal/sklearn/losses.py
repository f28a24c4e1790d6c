"""The squared loss in the data's own units: on all the rows, and on each split of them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from lineal.blocks import NotFinite
from lineal.errors import LinealError, listed
from lineal.fitting.job import Job
from lineal.moments.origin import central_origin
from lineal.numerics.arrays import Floats, Ints
from lineal.sklearn.data import Data, Line
from lineal.solvers.folds import Folding
from lineal.solvers.least_squares import total_moments
from lineal.solvers.penalised.folded import Folded, Wide, fold_rows
from lineal.solvers.penalised.quadratic import FromSummary, Quadratic


class Split(NamedTuple):
    training: Quadratic
    errors: Callable[[Floats], Floats]  # held-out mean squares, for rows of scaled coefficients


def in_data_units(loss: Quadratic, scaled: Floats) -> list[Line]:
    coef = loss.coefficients(scaled)
    intercepts = (coef[:, 0] - coef @ loss.shift[:-1]) * loss.intercept
    return list(map(Line, coef[:, int(loss.intercept) :], intercepts.tolist()))


def whole_loss(data: Data, target: Any) -> Quadratic:
    if data.spare_rows > 0 and data.X.shape[1] <= Job().most_terms:
        rows = data.rows(target)
        origin = central_origin(rows.first(), data.intercept)
        # Squares that overflow or vanish are left to the folded pass, which says why.
        with suppress(NotFinite):
            loss = FromSummary(total_moments(rows, origin), origin, rows.columns(), False)
            if loss.variance:
                return loss
    return _folded(data, target, Folding(1, np.zeros_like)).whole()


def _folded(data: Data, target: Any, folding: Folding) -> Folded:
    rows, most_terms = data.rows(target), Job().most_terms
    rows.number_rows(None)
    if data.spare_rows <= 0 and data.X.shape[1] <= most_terms:
        return Wide(rows, folding, False)
    return fold_rows(rows, folding, False, most_terms)


def routed(estimator: Any, weights: Any, metadata: dict[str, Any]) -> tuple[Any, Any]:
    """The keywords for a cross-validating estimator's splitter, and those for its scorer."""
    weighting = {} if weights is None else {"sample_weight": weights}
    if get_config()["enable_metadata_routing"]:
        routes = process_routing(estimator, "fit", **weighting, **metadata)
        return routes["splitter"]["split"], routes.get("scorer", {}).get("score", {})
    if metadata:
        raise LinealError(
            f"fit can pass on {listed(metadata)} only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return {}, weighting


class Splits:
    """What `cv` makes of the rows. Splits that partition them take one pass between them."""

    def __init__(self, data: Data, cv: Any, keywords: dict[str, Any]) -> None:
        self._data, splitter, count = data, check_cv(cv), len(data.y)
        numbers = np.arange(count)
        self._trains: list[Ints] = []
        if type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= count:
            # Listing each training set would take as long as the pass itself.
            self.tests: list[Ints] = np.array_split(numbers, splitter.n_splits)
        else:
            pairs = list(splitter.split(data.X, data.y, **keywords))
            self._trains = [numbers[train] for train, _ in pairs]
            self.tests = [numbers[test] for _, test in pairs]
        weights = data.weights
        held = [len(test) if weights is None else weights[test].sum() for test in self.tests]
        if not held or not min(held) > 0:
            raise LinealError(
                "cv gave no splits, or one whose test rows have no weight. Use other splits."
            )

    def _partition(self) -> Folding | None:
        count = len(self._data.y)

        def covers(*parts: Ints) -> bool:
            seen = np.zeros(count, bool)
            for part in parts:
                seen[part] = True
            return sum(map(len, parts)) == count and bool(seen.all())

        if len(self.tests) < 2 or not covers(*self.tests):
            return None
        if not all(map(covers, self._trains, self.tests)):
            return None
        folds = np.empty(count, np.intp)
        for fold, test in enumerate(self.tests):
            folds[test] = fold
        return Folding(len(self.tests), folds.take)

    def losses(self, target: Any) -> tuple[Quadratic, Iterator[Split]]:
        """On all the rows, and for each split."""
        if not (folding := self._partition()):
            apart = map(partial(self._apart, target), self._trains, self.tests)
            return whole_loss(self._data, target), apart
        folded = _folded(self._data, target, folding)

        def split(fold: int, training: Quadratic) -> Split:
            def errors(scaled: Floats) -> Floats:
                squares = folded.squared_errors(fold, training.coefficients(scaled))
                return squares / folded.weights[fold]

            return Split(training, errors)

        return folded.whole(), map(split, folded.folds, folded.trainings())

    def _apart(self, target: Any, train: Ints, test: Ints) -> Split:
        data = self._data
        weights = np.ones(len(target)) if data.weights is None else data.weights
        repeats = np.bincount(train, minlength=len(target))
        training = whole_loss(replace(data, weights=weights * repeats), target)

        def errors(scaled: Floats) -> Floats:
            slopes, intercepts = map(np.array, zip(*in_data_units(training, scaled), strict=True))
            misses = data.X[test] @ slopes.T + intercepts - target[test, None]
            return np.asarray(np.average(misses**2, axis=0, weights=weights[test]), np.float64)

        return Split(training, errors)
