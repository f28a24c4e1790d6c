"""Shows that a term is aliased without extended precision.

float64 products cannot tell a dependent column from a nearly dependent one, since they square the
difference. But they suggest the relation, and the rows can then be held against it directly.
"""

import math
import operator

import numpy as np

from lineal.design.dataset import Dataset
from lineal.linalg.arrays import Floats, Ints, row_norms, row_squares
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.gram import indicators
from lineal.linalg.rank import NEGLIGIBLE, tolerances
from lineal.linalg.solution import Alias, Factorisation
from lineal.linalg.tensors import is_tensor

_MARGIN = 0.5  # of the tolerance, left for the rounding in testing a relation


@np.errstate(all="ignore")
def confirmed(
    dataset: Dataset, gram: Floats, solution: Factorisation, terms: Ints
) -> tuple[Alias, ...]:
    """The relations of the `terms` that `solution` left out, if the rows keep all of them."""
    columns, norms = dataset.columns, np.sqrt(gram.diagonal())
    relations = _relations(gram[:-1, :-1], solution, terms, columns.intercept)
    offsets = np.append(np.abs(solution.shift), 0.0) * math.sqrt(solution.weight)
    slack = row_norms(relations * tolerances(columns, dataset.rounding, offsets, norms)[:-1])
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
        (
            squares(dataset.sample()) <= 1
        ).all()  # a nearly dependent column fails here, and costs no pass
        and np.all(dataset.reduce(squares, operator.add).value <= 1)
    ):
        return ()
    per_row = slack / math.sqrt(solution.weight / solution.rows)
    return tuple(map(Alias, terms.tolist(), relations, per_row.tolist()))


def _relations(gram: Floats, solution: Factorisation, terms: Ints, intercept: bool) -> Floats:
    """A row for each term: itself, less its fit on the earlier ones."""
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
