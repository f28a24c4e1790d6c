"""The choice of alpha: a grid of them, and each one's held-out error."""

import numpy as np

from lineal.estimators.estimate import PenaltyPath
from lineal.estimators.folds import require_folds
from lineal.estimators.penalised.folded import Folded, FoldPath
from lineal.estimators.penalised.quadratic import CONVERGED_GAP, Quadratic
from lineal.execution import progress
from lineal.linalg.arrays import Floats

_STEPS = 100
_MOST_PATH_TERMS = 2000


class AlphaSearch:
    """Cross-validates a grid of alphas. `alpha` is the one of least held-out error."""

    def __init__(self, folded: Folded, whole: Quadratic, l1_ratio: float) -> None:
        require_folds(len(folded.folds))
        self._whole, self._l1_ratio = whole, l1_ratio
        self._weights = np.array(folded.weights[-len(folded.scored) :])
        self._alphas, self._fold_paths = _grid(whole, l1_ratio, folded.rows), list[FoldPath]()
        for path in folded.fold_paths(self._alphas, l1_ratio):
            progress.report("Cross-validating", len(self._fold_paths) / len(folded.scored))
            self._fold_paths.append(path)
        self._squares = np.array([each.errors for each in self._fold_paths])
        self._errors = self._squares.sum(axis=0) / self._weights.sum()
        self._best = int(self._errors.argmin())
        self.alpha = float(self._alphas[self._best])

    def fits(self) -> list[Floats]:
        """Returns the coefficients at `alpha` without each fold."""
        return [each.coef(self._best) for each in self._fold_paths]

    def path(self) -> PenaltyPath:
        """Returns the path on all the rows, with each alpha's held-out error."""
        whole, weights = self._whole, self._weights
        variance = weights @ (self._squares / weights[:, None] - self._errors) ** 2 / weights.sum()
        coef = whole.coefficients(whole.path(self._alphas, self._l1_ratio, CONVERGED_GAP)[0])
        nonzero = np.count_nonzero(coef[:, whole.intercept :], axis=1).astype(np.float64)
        coef[:, 0] -= coef @ whole.shift[:-1]
        kept = coef if coef.shape[1] <= _MOST_PATH_TERMS else np.empty((len(coef), 0))
        standard_errors = np.sqrt(variance / max(len(weights) - 1, 1))
        return PenaltyPath(self._alphas, self._errors, standard_errors, nonzero, kept)


def _grid(whole: Quadratic, l1_ratio: float, rows: int) -> Floats:
    """Returns the alphas to try, largest first."""
    if l1_ratio:
        top = whole.largest_alpha(max(l1_ratio, 1e-3)) or 1.0
        bottom = top * (1e-4 if rows > len(whole.scale) else 1e-2) * min(1, 2 * l1_ratio + 0.01)
        return np.geomspace(top, bottom, _STEPS)
    # From nearly no fit down to nearly no shrinkage, even of the weakest direction.
    eigenvalues = whole.eigenvalues
    top, bottom = (eigenvalues.max(), eigenvalues.min()) if eigenvalues.size else (1.0, 1.0)
    return np.geomspace(100 * top, max(bottom * min(1e-3, 1 / rows), 1e-12 * top), _STEPS)
