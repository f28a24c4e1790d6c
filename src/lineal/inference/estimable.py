"""What the data can tell where terms are aliased, whichever term of a relation is left out."""

import math
from collections.abc import Sequence

import numpy as np

from lineal.linalg.arrays import EPSILON, Floats, Mask
from lineal.linalg.rank import RELATION_TOLERANCE, RESOLUTION
from lineal.linalg.solution import Factorisation, Solution

_MARGIN = 4.0  # times a relation's slack: a smaller part of it may only fit rounding noise


class Tableau:
    """The relations among aliased terms, as rows to pivot on.

    Row i has 1 at `left_out[i]`, where the others have 0.
    """

    def __init__(self, solution: Factorisation) -> None:
        self.left_out = np.array([alias.term for alias in solution.aliases])
        self.rows = np.array([alias.relation for alias in solution.aliases])
        self.slack = np.array([alias.slack for alias in solution.aliases])
        # What the other columns leave of each, in a typical row.
        self._sizes = np.nan_to_num(1 / solution.unit_se) / math.sqrt(solution.weight)
        self._sizes[self.left_out] = (np.abs(self.rows) * self._sizes).max(axis=1)

    def parts(self, row: int) -> Floats:
        """The size of each kept term's part in a relation; 0 where rounding could explain it."""
        parts = np.abs(self.rows[row]) * self._sizes
        parts[self.left_out[row]] = 0.0
        return np.where(parts > _MARGIN * self.slack[row], parts, 0.0)

    def leave_out(self, row: int, term: int) -> None:
        """Leaves out `term`, and takes back the one that this relation left out."""
        self.slack[row] /= abs(self.rows[row, term])
        self.rows[row] /= self.rows[row, term]
        self.left_out[row] = term
        others = np.setdiff1d(np.flatnonzero(self.rows[:, term]), row)
        multiples = self.rows[others, term]
        taken = np.outer(multiples, self.rows[row])
        rest = self.rows[others] - taken
        self.rows[others] = np.where(np.abs(rest) > RESOLUTION * np.abs(taken), rest, 0.0)
        self.slack[others] += np.abs(multiples) * self.slack[row]

    def gather(self, into: Mask, kept_out: Mask) -> None:
        """Leaves out as many terms of `into` as can be, and still those of `kept_out`."""
        for row in np.flatnonzero(~(into | kept_out)[self.left_out]).tolist():
            if (parts := self.parts(row) * into).any():
                self.leave_out(row, int(parts.argmax()))


@np.errstate(all="ignore")
def broken_relations(
    solution: Solution, intercept: bool, combinations: Floats, geometry: Solution
) -> Mask:
    """Marks, for each combination and each alias, whether it breaks that relation.

    One that breaks none is identified. The answer does not depend on a combination's scale, which
    is measured in rows of `geometry` if that is a factorisation.
    """
    relations = np.array([alias.relation for alias in solution.aliases]).T
    slack = np.array([alias.slack for alias in solution.aliases])
    ones = combinations[:, :1] * intercept
    shifted, scale = combinations - ones * solution.shift, np.abs(ones)
    if isinstance(geometry, Factorisation):
        root = math.sqrt(geometry.weight)
        whitened = (combinations - ones * geometry.shift) @ geometry.whitener.T
        scale = np.abs(whitened).max(axis=1, keepdims=True) * root
        slack = slack + RESOLUTION * np.nan_to_num(1 / geometry.unit_se) @ np.abs(relations) / root
    sizes = RELATION_TOLERANCE * np.abs(shifted) + _MARGIN * EPSILON * np.abs(combinations)
    return np.asarray(np.abs(shifted @ relations) > scale * slack + sizes @ np.abs(relations))


def identified_part(solution: Factorisation, combinations: Floats) -> Floats:
    """Returns a basis for what the fit identifies in the span of rows without the intercept."""
    if not solution.aliases:
        return combinations
    tableau = Tableau(solution)
    real = np.array([tableau.parts(row) > 0 for row in range(len(tableau.rows))])
    real[np.arange(len(real)), tableau.left_out] = True
    relations = np.where(real, tableau.rows, 0.0).T
    sizes = (np.abs(combinations) @ np.abs(relations)).max(axis=0)
    if not sizes.any():
        return combinations
    gaps = combinations @ relations[:, sizes > 0] / sizes[sizes > 0]
    directions, lengths, _ = np.linalg.svd(gaps)
    return np.asarray(
        directions[:, np.count_nonzero(lengths > RELATION_TOLERANCE) :].T @ combinations
    )


def zero_hypothesis(
    solution: Factorisation, intercept: bool, terms: Sequence[int], without: Sequence[int]
) -> tuple[Floats, int]:
    """Returns the combinations that are 0 if the model can do without both sets of terms.

    Also how many of them, the first ones, stand for `without` alone. A term whose column the
    remaining terms span takes nothing away, and so adds no combination.
    """
    size, chosen = len(solution.coef), np.array([*without, *terms], np.intp)
    given, tested = np.zeros((2, size), bool)
    given[list(without)] = tested[list(terms)] = True
    if not solution.aliases:
        return _picking(chosen.tolist(), size), len(without)
    tableau = Tableau(solution)
    if intercept:  # the hypothesis is about the columns as they were given
        tableau.rows[:, 0] -= tableau.rows @ solution.shift
    tableau.gather(given, given)
    tableau.gather(tested, given)
    kept = chosen[~np.isin(chosen, tableau.left_out)]
    combinations = _picking(kept.tolist(), size)
    for relation, term in zip(tableau.rows, tableau.left_out, strict=True):
        if given[term] or tested[term]:
            combinations[:, term] = -relation[kept] * (given[term] | tested[kept])
    combinations[:, np.isnan(solution.coef)] = 0.0
    return combinations, int(given[kept].sum())


def _picking(terms: Sequence[int], size: int) -> Floats:
    rows = np.zeros((len(terms), size))
    rows[range(len(terms)), terms] = 1.0
    return rows
