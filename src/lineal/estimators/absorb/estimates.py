"""The effects of the fitted model, from those of its columns."""

import math
from collections.abc import Sequence

import numpy as np

from lineal.design.effects import Effect, Effects, KeyValues
from lineal.estimators.absorb.demeaning import Demeaned
from lineal.estimators.absorb.factors import Factors
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Solution

_SLACK = 5e-7  # of a null vector whose entries are about 1
_MARGIN = 10.0  # times a typical row's rounding


def effects_of(
    solution: Solution,
    terms: Sequence[Demeaned],
    target: Demeaned,
    factors: Factors,
    levels: dict[int, tuple[KeyValues, ...]],
    null: Floats,
    weights: Floats,
) -> Effects:
    """Returns the model's effects. Any `null` vector is taken further.

    `levels` is by factor, in the formula's order, and `weights` has the total of each level.
    """
    estimates, random = target.effects.copy(), np.random.default_rng(1)
    null = null.copy() if len(null) else np.zeros(factors.levels)
    of_terms, slack = _null_of_terms(solution, terms, random)
    for column, coef, part in zip(terms, np.nan_to_num(solution.coef), of_terms, strict=True):
        estimates -= coef * column.effects
        if part:
            null -= part * column.effects
    # From the leaves of the tree, so that each factor hands its level on towards the first.
    for parent, child in reversed(factors.tree(list(levels))):
        total, labels = factors.components(parent, child)
        references = np.unique(labels[child], return_index=True)[1]
        moves = estimates[factors.spans[child]][references], random.normal(size=total)
        for values, move in zip((estimates, null), moves, strict=True):
            values[factors.spans[child]] -= move[labels[child]]
            values[factors.spans[parent]] += move[labels[parent]] if total > 1 else move
    shares, each = weights / weights[factors.spans[0]].sum(), []
    for factor, ids in levels.items():
        own = factors.spans[factor]
        each.append(Effect(ids, estimates[own], null[own], float(shares[own] @ estimates[own])))
    # What the effects leave of a column averages 0, so they hold all of its mean.
    means = np.array([shares @ column.effects for column in terms])
    return Effects(tuple(each), means, of_terms, slack)


def _null_of_terms(
    solution: Solution, terms: Sequence[Demeaned], random: np.random.Generator
) -> tuple[Floats, float]:
    """A random mix of the aliases' relations, each scaled to vary by about 1, with its slack."""
    null, slack, root = np.zeros(len(terms)), _SLACK, math.sqrt(solution.weight)
    sizes = np.array([c.spread / root or abs(c.effects[0]) or 1.0 for c in terms])
    blur = np.array([c.slack + c.norm * c.is_absorbed for c in terms]) / root
    for alias in solution.aliases:
        part = random.uniform(1, 2) / float(np.abs(alias.relation) @ sizes)
        null += part * alias.relation
        slack += _MARGIN * part * (alias.slack + float(np.abs(alias.relation) @ blur))
    return null, slack
