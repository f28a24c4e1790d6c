"""From the arguments of an estimator's `fit` to the core's rows, and back to its attributes."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import _check_sample_weight

from lineal.api.fit import fit
from lineal.api.inputs import array_input
from lineal.api.job import Job
from lineal.design.dataset import Dataset
from lineal.design.source_dataset import SourceDataset
from lineal.errors import LinealError, LinealWarning
from lineal.estimators.least_squares import blas_for
from lineal.estimators.sgd.settings import SGD
from lineal.linalg.arrays import Floats, is_sparse
from lineal.model import Model
from lineal.sklearn.checks import check_parameters, checked_data

_MOST_SPARSE_WIDTH = 2000
_MOST_DENSIFIED_CELLS = 10_000_000


class Line(NamedTuple):
    """One target's fit."""

    slopes: Floats
    intercept: float


@dataclass(frozen=True)
class Data:
    X: Any  # an array or a CSR matrix, not yet known to be finite
    y: Any
    weights: Floats | None
    intercept: bool

    @property
    def targets(self) -> Any:
        """A row for each."""
        return np.atleast_2d(self.y.T)

    @property
    def weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def spare_rows(self) -> int:
        """How many more rows count than there are coefficients."""
        rows = len(self.y) if self.weights is None else np.count_nonzero(self.weights)
        return int(rows - self.X.shape[1] - self.intercept)

    @property
    def dtype(self) -> Any:
        """Of the fitted attributes. The arithmetic is always float64."""
        return np.float32 if self.X.dtype == np.float32 else np.float64

    def rows(self, target: Any, numbered: bool = False) -> Dataset:
        job = Job(self.intercept, self.weights, "error", held_out=numbered)
        given = array_input(self.X, target, job)
        source = given.source(job.estimator)
        return SourceDataset(
            source.numbering(None) if numbered else source, given.design, "error", 0
        )

    def require_finite(self, estimator: Any) -> None:
        assert_all_finite(self.X, input_name="X", estimator_name=type(estimator).__name__)
        assert_all_finite(self.y, input_name="y")

    def model(self, target: Any, solver: SGD | None = None) -> Model:
        with usual_cases_unwarned():
            return fit(
                self.X,
                target,
                intercept=self.intercept,
                weights=self.weights,
                missing="error",
                solver=solver,
            )

    def store(self, estimator: Any, lines: Sequence[Line], squeeze: bool = True) -> None:
        """With `squeeze`, a y of one column gets flat coefficients, as a flat y does."""
        coef, intercept = (np.array(part, self.dtype) for part in zip(*lines, strict=True))
        flat = self.y.ndim == 1
        estimator.coef_ = coef[0] if flat or (squeeze and len(lines) == 1) else coef
        estimator.intercept_ = (intercept[0] if flat else intercept) if self.intercept else 0.0


def suits_iteration(X: Any) -> bool:
    """Cross-products are dense, so on text-sized sparse data the namesake's solver is better."""
    wide = is_sparse(X) and X.shape[-1] > _MOST_SPARSE_WIDTH
    return bool(wide and X.shape[0] * X.shape[-1] > _MOST_DENSIFIED_CELLS)


@contextmanager
def usual_cases_unwarned() -> Iterator[None]:
    """Aliased terms get minimum-norm coefficients here, and weights of 0 are routine."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Aliased |Left out .* of weight 0", LinealWarning)
        yield


@contextmanager
def fitting(
    estimator: Any, X: Any, y: Any, weights: Any, several: bool = True, reset: bool = True
) -> Iterator[Data]:
    """The checked arguments. Values that are not finite get scikit-learn's own message."""
    check_parameters(estimator)
    X, y = checked_data(estimator, X, y, several, reset)
    if weights is not None:
        weights = _check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)
    data = Data(X, y, weights, bool(estimator.fit_intercept))
    try:
        with blas_for(X.shape[0] * X.shape[1], X.shape[1]):
            yield data
    except LinealError:
        # The core's remedy for missing values is an option that estimators lack.
        data.require_finite(estimator)
        raise
