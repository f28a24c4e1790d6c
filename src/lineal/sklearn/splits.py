"""What a cross-validating estimator's `cv` makes of the rows, and the loss on each split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from lineal.errors import LinealError, listed
from lineal.estimators.folds import Folding
from lineal.estimators.penalised.quadratic import Quadratic
from lineal.linalg.arrays import Floats, Ints
from lineal.sklearn.data import Data


class Split(NamedTuple):
    training: Quadratic
    errors: Callable[[Floats], Floats]  # held-out mean squares, for rows of coefficients


def routed(estimator: Any, weights: Any, metadata: dict[str, Any]) -> tuple[Any, Any]:
    """Returns the keywords for the estimator's splitter, and those for its scorer."""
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
        """Returns the loss on all the rows, and each split's."""
        if not (folding := self._partition()):
            apart = map(partial(self._apart, target), self._trains, self.tests)
            return self._data.loss(self._data.rows(target)), apart
        folded = self._data.folded(target, folding)

        def split(fold: int, training: Quadratic) -> Split:
            weight = folded.weights[fold]
            return Split(training, lambda coef: folded.squared_errors(fold, coef) / weight)

        return folded.whole(), map(split, folded.folds, folded.training_losses())

    def _apart(self, target: Any, train: Ints, test: Ints) -> Split:
        data = self._data
        weights = np.ones(len(target)) if data.weights is None else data.weights
        repeats = np.bincount(train, minlength=len(target))
        repeated = replace(data, weights=weights * repeats)
        training = repeated.loss(repeated.rows(target))

        def errors(coef: Floats) -> Floats:
            slopes, intercepts = map(np.array, zip(*training.lines(coef), strict=True))
            residuals = data.X[test] @ slopes.T + intercepts - target[test, None]
            return np.asarray(np.average(residuals**2, axis=0, weights=weights[test]), np.float64)

        return Split(training, errors)
