"""From the summary to the matrix of products between terms, with the target last."""

import numpy as np

from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import NO_TERM, ONES, Columns
from lineal.linalg.double_double import Double
from lineal.linalg.moments import Moments
from lineal.linalg.pairings import pairings


def gram_matrix(moments: Moments, columns: Columns) -> Double:
    """Returns the products between all the terms and the target."""
    if not columns.groups:
        return moments.dense if columns.intercept else moments.dense[1:, 1:]
    # One spare row and column, at index NO_TERM, take the products of baseline levels.
    gram = Double(np.zeros((columns.size + 2, columns.size + 2)))
    dense = np.array([0 if columns.intercept else NO_TERM, *columns.dense, columns.size])
    gram[np.ix_(dense, dense)] = moments.dense
    for pairing, table in zip(pairings(columns.groups, len(dense)), moments.tables, strict=True):
        first, second = pairing.groups
        left = _spread(columns, first, pairing.factors)[:, None]
        if second is None:
            right = dense.reshape(1, -1, *(1,) * len(pairing.factors))
        else:
            right = _spread(columns, second, pairing.factors)[None]
        gram[left, right] = gram[right, left] = table
    return gram[:-1, :-1]


def _spread(columns: Columns, group: int, factors: tuple[int, ...]) -> Ints:
    """A group's positions as (values, an axis for each of `factors`)."""
    own, positions = columns.groups[group].factors, columns.positions[group]
    axes = [slice(None) if factor in own else None for factor in factors]
    return positions.transpose(-1, *range(len(own)))[(slice(None), *axes)]


def by_term(columns: Columns, dense: Floats | float, other: float = 0.0) -> Floats:
    """Spreads a value for each dense column and for the target over the terms and the target."""
    values = np.full(columns.size + 1, other) if other else np.zeros(columns.size + 1)
    if isinstance(dense, float):
        values[columns.dense] = values[-1] = dense
    else:
        values[columns.dense], values[-1] = dense[:-1], dense[-1]
    return values


def indicators(columns: Columns) -> Mask:
    """Marks, of the terms and the target, the intercept and the dummies."""
    slopes = max((value + 1 for group in columns.groups for value in group.values), default=0)
    return np.equal(slopes_by_term(columns, by_term(columns, 1.0), np.ones(slopes)), 0)


def slopes_by_term(columns: Columns, values: Floats, slopes: Floats) -> Floats:
    """Returns `values`, with the entry of its slope column at each term that has one."""
    spread = np.append(values, 0.0)
    for group, positions in zip(columns.groups, columns.positions, strict=True):
        for index, value in enumerate(group.values):
            if value != ONES:
                spread[positions[..., index]] = slopes[value]
    return spread[:-1]
