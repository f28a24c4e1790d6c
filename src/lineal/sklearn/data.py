"""From the arguments of an estimator's `fit` to the core's rows, and back to its attributes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite

from lineal.api.fit import unwarned_fit
from lineal.design.dataset import Dataset
from lineal.errors import LinealError
from lineal.estimators.estimator import most_terms
from lineal.estimators.folds import Folding
from lineal.estimators.line import Line
from lineal.estimators.penalised.estimator import Penalised
from lineal.estimators.penalised.folded import Folded, fold_rows, whole_loss
from lineal.estimators.penalised.quadratic import Quadratic
from lineal.estimators.penalised.settings import Ridge
from lineal.execution.threads import blas_for
from lineal.jobs.input import Input
from lineal.jobs.inputs import array_input
from lineal.jobs.job import Job
from lineal.linalg.arrays import Floats, is_sparse
from lineal.model import Model
from lineal.notes import Note, warn_of_notes
from lineal.sklearn.checks import check_parameters, checked_data, checked_weights

_MOST_SPARSE_WIDTH = 2000
_MOST_DENSIFIED_CELLS = 10_000_000
# Aliased terms get coefficients of least norm here, and weights of 0 are routine.
_ROUTINE_NOTES = ("aliased", "weightless")


class _Unfolded(Penalised):
    numbered = False


_PENALISED, _UNFOLDED = Penalised(Ridge()), _Unfolded(Ridge())  # they say how rows are laid out


@dataclass(frozen=True)
class Data:
    """The checked arguments of a `fit`."""

    X: Any  # an array or a CSR matrix, not yet known to be finite
    y: Any
    weights: Floats | None
    intercept: bool

    @property
    def targets(self) -> Any:
        """y, with a row for each target."""
        return self.y.reshape(len(self.y), -1).T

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
        """The type of the fitted attributes. The arithmetic is always float64."""
        return np.float32 if self.X.dtype == np.float32 else np.float64

    def job(self, **method: Any) -> Job:
        return Job(self.intercept, self.weights, "error", method=method)

    def _input(self, target: Floats, **method: Any) -> Input:
        return array_input(self.X, target, self.job(**method))

    def rows(self, target: Floats, numbered: bool = False) -> Dataset:
        return self._input(target).dataset(_PENALISED if numbered else _UNFOLDED)

    def loss(self, rows: Dataset) -> Quadratic:
        return whole_loss(rows, most_terms(), self.spare_rows <= 0)

    def folded(self, target: Floats, folding: Folding) -> Folded:
        rows = self.rows(target, numbered=True)
        return fold_rows(rows, folding, False, most_terms(), self.spare_rows <= 0)

    def model(self, target: Floats, **method: Any) -> Model:
        """Returns what `lineal.fit` does with these options."""
        return warned(unwarned_fit(self._input(target, **method)))

    def require_finite(self, estimator: Any) -> None:
        assert_all_finite(self.X, input_name="X", estimator_name=type(estimator).__name__)
        assert_all_finite(self.y, input_name="y")

    def store(self, estimator: Any, lines: Sequence[Line], squeeze: bool = True) -> None:
        """Sets `coef_` and `intercept_`. With `squeeze`, a y of one column gets a flat `coef_`."""
        coef, intercept = (np.array(part, self.dtype) for part in zip(*lines, strict=True))
        flat = self.y.ndim == 1
        estimator.coef_ = coef[0] if flat or (squeeze and len(lines) == 1) else coef
        estimator.intercept_ = (intercept[0] if flat else intercept) if self.intercept else 0.0


def suits_namesake(X: Any) -> bool:
    """Whether X is too wide for lineal's dense algebra, so that the namesake must fit it."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2 or shape[1] <= _MOST_SPARSE_WIDTH:
        return False
    text_sized = is_sparse(X) and shape[0] * shape[1] > _MOST_DENSIFIED_CELLS
    return bool(text_sized or shape[1] > _PENALISED.most_columns)


def warned(model: Model) -> Model:
    """Returns the model, after warning of those notes that are not routine here."""
    warn_unless_routine(model.coded_notes)
    return model


def warn_unless_routine(notes: Iterable[Note]) -> None:
    warn_of_notes(note for note in notes if note.code not in _ROUTINE_NOTES)


@contextmanager
def fitting(
    estimator: Any, X: Any, y: Any, weights: Any, several: bool = True, reset: bool = True
) -> Iterator[Data]:
    """Yields the checked arguments. Values that are not finite get scikit-learn's own message."""
    check_parameters(estimator)
    X, y = checked_data(estimator, X, y, several, reset)
    if weights is not None:
        weights = checked_weights(weights, len(y))
    data = Data(X, y, weights, bool(estimator.fit_intercept))
    try:
        with blas_for(X.shape[0] * X.shape[1], X.shape[1]):
            yield data
    except LinealError:
        # The core's remedy for missing values is an option that estimators lack.
        data.require_finite(estimator)
        raise
