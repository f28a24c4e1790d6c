"""`Ridge` and `RidgeCV`, whose alpha weighs against the sum of squares and not their mean."""

from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from lineal.errors import LinealError, counted
from lineal.estimators.line import Line
from lineal.estimators.penalised.leave_one_out import ridge_path_errors
from lineal.estimators.penalised.quadratic import Quadratic
from lineal.linalg.arrays import Floats, Ints
from lineal.sklearn.checks import NON_NEGATIVE, POSITIVE, parameter_values
from lineal.sklearn.data import Data, fitting, suits_namesake
from lineal.sklearn.minima import minimum, path
from lineal.sklearn.splits import Split, Splits, routed
from lineal.sklearn.targets import SharedLoss, is_shared, least_squares_fits


class Ridge(linear_model.Ridge):
    """`sklearn.linear_model.Ridge`, in closed form from one pass over the rows.

    `copy_X`, `max_iter`, `tol`, `solver` and `random_state` have no effect.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit each target, with its own alpha if there are several."""
        if suits_namesake(X):
            return super().fit(X, y, sample_weight)
        with fitting(self, X, y, sample_weight) as data:
            alphas, count = parameter_values(self, "alpha") / data.weight, len(data.targets)
            if len(alphas) not in (1, count):
                raise LinealError(
                    f"alpha has {len(alphas)} values and y has {counted(count, 'target')}. "
                    "Give one value, or one for each."
                )
            data.store(self, _ridge_lines(data, np.full(count, alphas), self.positive))
        self.n_iter_, self.solver_ = np.ones(count, np.int32), "lineal"
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags


def _ridge_lines(data: Data, alphas: Floats, positive: bool) -> list[Line]:
    if not alphas.any() and is_shared(data):
        return least_squares_fits(data, positive)[0]
    shared = SharedLoss(data)
    if shared.sound.all() and alphas.all() and not positive:
        return shared.ridge_lines(alphas)
    plans = zip(data.targets, alphas, shared.given(), strict=True)
    return [minimum(data, y, alpha, 0.0, positive, loss)[0] for y, alpha, loss in plans]


class _Echo(RegressorMixin, BaseEstimator):
    """A scorer asks an estimator for predictions, and these are made already."""

    def predict(self, X: Floats) -> Floats:
        return X


class _LeaveOneOut:
    """One target's errors at each alpha, with each row left out in turn."""

    def __init__(self, data: Data, target: Floats, alphas: Floats, loss: Quadratic | None) -> None:
        self._data, self._target, self._alphas, self._rows = data, target, alphas, data.rows(target)
        self.loss = loss or data.loss(self._rows)

    def squared_errors(self) -> Any:
        """Returns their weighted sum for each alpha."""

        def total(errors: Floats, weights: Floats | None) -> Any:
            weights = np.ones(len(errors)) if weights is None else weights
            return weights @ np.square(errors, out=errors)

        return np.sum([*ridge_path_errors(self._rows, self.loss, self._alphas, total)], axis=0)

    def errors(self) -> Floats:
        """Returns them by row and alpha."""
        data, target, loss, alphas = self._data, self._target, self.loss, self._alphas
        errors = np.empty((len(target), len(alphas)))
        used = np.ones(len(target), bool) if data.weights is None else data.weights > 0
        runs = ridge_path_errors(self._rows, loss, alphas, lambda found, _: found)
        errors[used] = np.concatenate([*runs])
        if not used.all():  # these rows are left out already
            X, lines = data.X[~used], loss.lines(path(loss, alphas))
            errors[~used] = np.transpose([target[~used] - X @ slopes - b for slopes, b in lines])
        return errors


class RidgeCV(linear_model.RidgeCV):
    """`sklearn.linear_model.RidgeCV`, with all strengths at once. `gcv_mode` has no effect."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """Choose alpha by exact leave-one-out, or by `cv`, and fit all the rows with it."""
        if suits_namesake(X):
            return super().fit(X, y, sample_weight, **params)
        with fitting(self, X, y, sample_weight) as data:
            alphas = parameter_values(self, "alphas", POSITIVE if self.cv is None else NON_NEGATIVE)
            for_splitter, for_scorer = routed(self, data.weights, params)
            if self.cv is None:
                pairs = zip(data.targets, SharedLoss(data).given(spectral=True), strict=True)
                jobs = [_LeaveOneOut(data, y, alphas / data.weight, loss) for y, loss in pairs]
                losses = [job.loss for job in jobs]
                scores = self._leave_one_out_scores(data, jobs, for_scorer)
            elif self.store_cv_results or self.alpha_per_target:
                raise LinealError("store_cv_results and alpha_per_target need cv=None.")
            else:
                splits = Splits(data, self.cv, for_splitter)
                losses, parts = map(list, zip(*map(splits.losses, data.targets), strict=True))
                by_split = [
                    self._split_scores(data, each, test, alphas, for_scorer)
                    for test, *each in zip(splits.tests, *parts, strict=True)
                ]
                scores = np.mean(by_split, axis=0)
            best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)
            chosen = np.full(len(losses), alphas[best]) / data.weight
            plans = zip(data.targets, chosen, losses, strict=True)
            data.store(self, [minimum(data, y, a, 0.0, False, loss)[0] for y, a, loss in plans])
        self.alpha_, self.best_score_ = alphas[best], np.fmax.reduce(scores, axis=-1)
        return self

    def _leave_one_out_scores(
        self, data: Data, jobs: list[_LeaveOneOut], keywords: dict[str, Any]
    ) -> Any:
        """Returns a score for each alpha, with a row for each target if each gets its own."""
        apart = self.alpha_per_target and len(jobs) > 1
        if self.scoring is None and not self.store_cv_results:
            sums = np.array([job.squared_errors() for job in jobs])
            return -(sums if apart else sums.mean(axis=0)) / len(data.y)

        errors = np.stack([job.errors() for job in jobs], axis=1)
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        if self.scoring is None:
            results = errors**2 * weights[:, None, None]
        else:
            results = data.targets.T[:, :, None] - errors
        shaped = results.reshape(*data.y.shape, -1)
        if self.store_cv_results:
            self.cv_results_ = shaped.astype(data.dtype, copy=False)
        if self.scoring is None:
            return -results.mean(axis=0 if apart else (0, 1))
        scorer = check_scoring(self, self.scoring)

        def scores(predictions: Floats, y: Floats) -> list[float]:
            return [scorer(_Echo(), p, y, **keywords) for p in np.moveaxis(predictions, -1, 0)]

        if apart:
            return np.array(list(map(scores, results.swapaxes(0, 1), data.targets)))
        return np.array(scores(shaped, data.y))

    def _split_scores(
        self, data: Data, parts: list[Split], test: Ints, alphas: Floats, keywords: dict[str, Any]
    ) -> Any:
        paths = [path(p.training, alphas / p.training.weight) for p in parts]
        y, weights = data.y[test], None if data.weights is None else data.weights[test]
        spread = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
        if self.scoring is None and np.all(spread > 0):
            errors = np.array([p.errors(coef) for p, coef in zip(parts, paths, strict=True)])
            return 1 - (errors.T / spread).mean(axis=1)

        X, scorer, scores = data.X[test], check_scoring(self, self.scoring), []
        keywords = {name: np.asarray(values)[test] for name, values in keywords.items()}
        by_target = map(Quadratic.lines, (part.training for part in parts), paths)
        for alpha, *lines in zip(alphas, *by_target, strict=True):
            candidate = Ridge(alpha, fit_intercept=data.intercept)
            data.store(candidate, lines)
            scores.append(scorer(candidate, X, y, **keywords))
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags
