"""The squared loss in the data's own units."""

from contextlib import suppress
from typing import Any

from lineal.blocks import NotFinite
from lineal.fitting.job import most_terms
from lineal.moments.origin import central_origin
from lineal.numerics.arrays import Floats
from lineal.sklearn.data import Data, Line
from lineal.solvers.folds import ONE_FOLD, Folding
from lineal.solvers.least_squares import total_moments
from lineal.solvers.penalised.folded import Folded, Wide, fold_rows
from lineal.solvers.penalised.quadratic import FromSummary, Quadratic


def lines_of(loss: Quadratic, coef: Floats) -> list[Line]:
    """For each row of coefficients about the loss's shift."""
    intercepts = (coef[:, 0] - coef @ loss.shift[:-1]) * loss.intercept
    return list(map(Line, coef[:, int(loss.intercept) :], intercepts.tolist()))


def whole_loss(data: Data, target: Any) -> Quadratic:
    if data.spare_rows > 0 and data.X.shape[1] <= most_terms():
        rows = data.rows(target)
        origin = central_origin(rows.first(), data.intercept)
        # Squares that overflow or vanish are left to the folded pass, which says why.
        with suppress(NotFinite):
            loss = FromSummary(total_moments(rows, origin), origin, rows.columns(), False)
            if loss.variance:
                return loss
    return folded_loss(data, target, ONE_FOLD).whole()


def folded_loss(data: Data, target: Any, folding: Folding) -> Folded:
    rows = data.rows(target)
    rows.number_rows(None)
    if data.spare_rows <= 0 and data.X.shape[1] <= most_terms():
        return Wide(rows, folding, False)
    return fold_rows(rows, folding, False, most_terms())
