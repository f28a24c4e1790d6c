"""`Lasso` and `ElasticNet`, and their cross-validating forms."""

from typing import Any, cast

import numpy as np
from sklearn import linear_model

from lineal.errors import LinealError
from lineal.estimators.penalised.quadratic import Quadratic
from lineal.linalg.arrays import Floats
from lineal.sklearn.checks import COUNT, FRACTION, NON_NEGATIVE, parameter, parameter_values
from lineal.sklearn.data import fitting, suits_namesake
from lineal.sklearn.minima import minimum, path
from lineal.sklearn.splits import Splits, routed
from lineal.sklearn.targets import SharedLoss

_LEAST_ALPHA = float(np.finfo(np.float64).resolution)


class _GivenAlpha:
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Fit to a duality gap of 1e-13 of the target's variance. Input is always checked."""
        if suits_namesake(X):
            return cast(Any, super()).fit(X, y, sample_weight)
        with fitting(self, X, y, sample_weight) as data:
            alpha = float(parameter(self, "alpha", NON_NEGATIVE))
            penalty = alpha, float(parameter(self, "l1_ratio", FRACTION)), bool(self.positive)
            pairs = zip(data.targets, SharedLoss(data).given(), strict=True)
            lines, gaps = zip(*(minimum(data, y, *penalty, loss) for y, loss in pairs), strict=True)
        data.store(self, lines)
        self.dual_gap_ = np.array(gaps, data.dtype).squeeze()[()]
        self.n_iter_ = [1] * len(lines) if lines[1:] else 1
        return self


class ElasticNet(_GivenAlpha, linear_model.ElasticNet):
    """`sklearn.linear_model.ElasticNet`, from one pass over the rows.

    `precompute`, `max_iter`, `copy_X`, `tol`, `warm_start`, `random_state` and `selection` have no
    effect.
    """


class Lasso(_GivenAlpha, linear_model.Lasso):
    """`sklearn.linear_model.Lasso`. See `ElasticNet` for the parameters that have no effect."""


class _ChosenAlpha:
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """Choose the penalty with the least held-out mean square, and fit all the rows with it."""
        if suits_namesake(X):
            return cast(Any, super()).fit(X, y, sample_weight, **params)
        with fitting(self, X, y, sample_weight, several=False) as data:
            mixed = hasattr(self, "l1_ratio")
            ratios = parameter_values(self, "l1_ratio", FRACTION).tolist() if mixed else [1.0]
            splits = Splits(data, self.cv, routed(self, data.weights, params)[0])
            (whole, parts), positive = splits.losses(data.y), bool(self.positive)
            given = _given_alphas(self)
            grids = [_grid(self, whole, ratio) if given is None else given for ratio in ratios]
            plans = list(zip(grids, ratios, strict=True))
            by_split = [
                [part.errors(path(part.training, *plan, positive)) for plan in plans]
                for part in parts
            ]
            errors = np.moveaxis(np.array(by_split), 0, -1)
            mix, step = np.unravel_index(errors.mean(axis=-1).argmin(), errors.shape[:2])
            alpha = float(grids[mix][step])
            line, self.dual_gap_ = minimum(data, data.y, alpha, ratios[mix], positive, whole)
        data.store(self, [line])
        self.alpha_, self.mse_path_, self.n_iter_ = alpha, errors.squeeze(), 1
        self.alphas_ = np.array(grids) if given is None and grids[1:] else grids[0]
        if mixed:
            self.l1_ratio_ = ratios[mix]
        return self


class ElasticNetCV(_ChosenAlpha, linear_model.ElasticNetCV):
    """`sklearn.linear_model.ElasticNetCV`, from one pass if the splits partition the rows.

    `precompute`, `max_iter`, `copy_X`, `tol`, `verbose`, `n_jobs`, `random_state` and `selection`
    have no effect.
    """


class LassoCV(_ChosenAlpha, linear_model.LassoCV):
    """`sklearn.linear_model.LassoCV`. See `ElasticNetCV` for the parameters that have no effect."""


def _given_alphas(estimator: Any) -> Floats | None:
    if np.ndim(estimator.alphas) == 0:
        return None
    return np.sort(parameter_values(estimator, "alphas"))[::-1]


def _alpha_count(estimator: Any) -> int:
    # Before scikit-learn 1.9 the count may be in n_alphas, and both default to a word.
    if estimator.alphas not in (None, "warn") or not hasattr(estimator, "n_alphas"):
        return int(parameter(estimator, "alphas", COUNT))
    if estimator.n_alphas == "deprecated":
        return 100
    return int(parameter(estimator, "n_alphas", COUNT))


def _grid(estimator: Any, whole: Quadratic, l1_ratio: float) -> Floats:
    if not l1_ratio:
        raise LinealError("With l1_ratio=0 no alpha is large enough to start from. Give alphas.")
    count = _alpha_count(estimator)
    top = whole.cross.max() / l1_ratio if estimator.positive else whole.largest_alpha(l1_ratio)
    if top <= _LEAST_ALPHA:
        return np.full(count, _LEAST_ALPHA)
    return np.geomspace(top, top * float(estimator.eps), count)
