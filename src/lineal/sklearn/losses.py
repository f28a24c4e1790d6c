"""The squared loss in the data's own units."""

from contextlib import suppress
from typing import Any

from lineal.estimators.estimator import most_terms
from lineal.estimators.folds import ONE_FOLD, Folding
from lineal.estimators.least_squares import total_moments
from lineal.estimators.penalised.folded import Folded, Wide, fold_rows
from lineal.estimators.penalised.quadratic import FromSummary, Quadratic
from lineal.linalg.arrays import Floats
from lineal.linalg.block import NotFinite
from lineal.linalg.origin import central_origin
from lineal.sklearn.data import Data, Line


def lines_of(loss: Quadratic, coef: Floats) -> list[Line]:
    """For each row of coefficients about the loss's shift."""
    intercepts = (coef[:, 0] - coef @ loss.shift[:-1]) * loss.intercept
    return list(map(Line, coef[:, int(loss.intercept) :], intercepts.tolist()))


def whole_loss(data: Data, target: Any) -> Quadratic:
    if data.spare_rows > 0 and data.X.shape[1] <= most_terms():
        rows = data.rows(target)
        origin = central_origin(rows.sample(), data.intercept)
        # Squares that overflow or vanish are left to the folded pass, which says why.
        with suppress(NotFinite):
            loss = FromSummary(total_moments(rows, origin), origin, rows.columns, False)
            if loss.variance:
                return loss
    return folded_loss(data, target, ONE_FOLD).whole()


def folded_loss(data: Data, target: Any, folding: Folding) -> Folded:
    rows = data.rows(target, numbered=True)
    if data.spare_rows <= 0 and data.X.shape[1] <= most_terms():
        return Wide(rows, folding, False)
    return fold_rows(rows, folding, False, most_terms())
