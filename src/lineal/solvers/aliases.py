"""When a term counts as aliased, and how to show that without extended precision.

float64 products cannot tell a dependent column from a nearly dependent one, since they square the
difference. But they suggest the relation, and the rows can then be held against it directly.
"""

import math
import operator

import numpy as np

from lineal.blocks import Block, Columns, LinearMap, Rows
from lineal.moments.gram import by_term, indicators
from lineal.numerics.arrays import EPSILON, Floats, Ints, invert_upper, row_norms, row_squares
from lineal.numerics.tensors import is_tensor
from lineal.solvers.solution import Alias, Solution

# A column this near to the span of others, relative to its spread, is in it: numbers saved with
# 15 digits are that far off, and its coefficient would have no two digits right.
RESOLUTION = 1e-14
ROUNDINGS = 2.0  # epsilons of its inputs within which a column counts as dependent
NEGLIGIBLE = 1e3 * RESOLUTION  # a part of a relation that only fits rounding noise
_RIDGE = 1e-12  # just enough for Cholesky to pass a dependent column
_MARGIN = 0.5  # of the tolerance, left for the rounding in testing a relation


def tolerances(
    columns: Columns, rounding: Floats | float, offsets: Floats, norms: Floats
) -> Floats:
    """How far each column, and the target, may be from what it stands for."""
    rounded = np.maximum(by_term(columns, rounding), EPSILON * ~indicators(columns))
    return np.asarray((offsets + norms) * rounded * ROUNDINGS + RESOLUTION * norms)


@np.errstate(all="ignore")
def suspects(gram: Floats) -> Ints:
    """The terms of which the earlier ones leave less than a faint ridge does."""
    norms = np.sqrt(gram.diagonal())
    unit = np.where(norms > 0, norms, 1.0)
    scaled = gram / unit / unit[:, None]
    scaled[np.diag_indices(len(norms))] += _RIDGE
    try:
        inverse = invert_upper(np.asarray(np.linalg.cholesky(scaled, upper=True), np.float64))
    except np.linalg.LinAlgError:
        return np.empty(0, np.intp)
    return np.flatnonzero(_RIDGE * row_squares(inverse.T) > 0.5)


@np.errstate(all="ignore")
def confirmed(
    rows: Rows, first: Block, gram: Floats, solution: Solution, terms: Ints
) -> tuple[Alias, ...]:
    """The relations of the `terms` that `solution` left out, if the rows keep all of them."""
    columns, norms = rows.columns(), np.sqrt(gram.diagonal())
    relations = _relations(gram[:-1, :-1], solution, terms, columns.intercept)
    offsets = np.append(np.abs(solution.shift), 0.0) * math.sqrt(solution.weight)
    slack = row_norms(relations * tolerances(columns, rows.rounding, offsets, norms)[:-1])
    if not np.isfinite(slack).all():
        return ()
    tested = (norms[terms] > 0) | ~indicators(columns)[terms]  # an empty cell is known to be so
    gaps = LinearMap(columns, relations[tested].T, solution.shift)
    allowed = np.maximum(_MARGIN * slack[tested], math.ulp(0.0))

    def squares(block: Block) -> Floats:
        if is_tensor(block.numbers):
            return np.full(len(allowed), np.inf)
        total = np.zeros(len(allowed))
        for tile in block.tiles(block.numbers.shape[1] + len(allowed)):
            with np.errstate(all="ignore"):  # as a decorator, it could not be sent to a worker
                shares = gaps(tile) / allowed
                total += row_squares(shares.T) if tile.weights is None else tile.weights @ shares**2
        return total

    if len(allowed) and not (
        (squares(first) <= 1).all()  # a nearly dependent column fails here, and costs no pass
        and np.all(sum(rows.map(squares, combine=operator.add)) <= 1)
    ):
        return ()
    per_row = slack / math.sqrt(solution.weight / solution.rows)
    return tuple(map(Alias, terms.tolist(), relations, per_row.tolist()))


def _relations(gram: Floats, solution: Solution, terms: Ints, intercept: bool) -> Floats:
    """A row for each term: itself, less its fit on the earlier ones."""
    assert solution.whitener is not None
    norms, each = np.sqrt(gram.diagonal()), np.arange(len(terms))
    effects = (gram[terms] @ solution.whitener.T) * (np.arange(len(gram)) < terms[:, None])
    relations = -effects @ solution.whitener
    # Most relations are sums and differences, whose whole numbers the solve has only blurred.
    noise = NEGLIGIBLE * norms[terms, None]
    whole = np.rint(relations) * (np.abs(relations) * norms > noise)
    blurred = np.abs(relations - whole) * norms <= noise
    relations = np.where(blurred, whole, relations) + 0.0
    relations[each, terms] = 1.0
    if intercept:  # it takes up what the rest leave, as their mean
        left = relations @ gram[0] / gram[0, 0]
        relations[:, 0] -= np.where(blurred[:, 0], 0.0, left)
    return relations
