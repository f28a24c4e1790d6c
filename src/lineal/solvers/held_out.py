"""Each row's prediction by the fit without its fold, from the folds' summaries."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.blocks import Block, LinearMap, Rows
from lineal.moments.origin import central_origin, extended_origin
from lineal.numerics.arrays import Floats, Ints
from lineal.solvers.folds import (
    Folding,
    all_but_each,
    fold_moments,
    folds_of,
    require_folds,
    shuffled,
)
from lineal.solvers.normal_equations import solve_extended, solve_plain
from lineal.solvers.penalised.choice import Choice
from lineal.solvers.penalised.fit import solve_at
from lineal.solvers.penalised.folded import Folded, Summarised, fold_rows
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.retransformation import Inverse
from lineal.solvers.solution import SETTLED_GAP

_ENOUGH = 1e-7  # estimated error of a fold's coefficients; a score needs no more
_MOST_PAIRS = 1000
_MOST_NESTED_CELLS = 20_000_000


class HeldOut(NamedTuple):
    folds: Ints
    fitted: Floats  # NaN where only a refit can tell
    correction: Floats  # of the fit behind each prediction, for a transformed target


Predict = Callable[[Block], HeldOut]


class _Fits(NamedTuple):
    folds: list[int]
    coef: list[Floats]  # without each of them, about `shift`
    losses: list[float]
    shift: Floats
    unsettled: int = 0


def _least_squares_fits(rows: Rows, folding: Folding) -> _Fits:
    first = rows.first()
    origin = central_origin(first, rows.intercept)
    parts = fold_moments(rows, folding, origin)
    require_folds(len(parts))
    columns = rows.columns()
    found = [
        solve_plain(m, origin, columns, rows.rounding) for m in all_but_each([*parts.values()])
    ]
    solutions = [each for each in found if each and each.error < _ENOUGH]
    if len(solutions) < len(found):
        origin = extended_origin(first, origin.shift)
        trainings = all_but_each([*fold_moments(rows, folding, origin).values()])
        solutions = [solve_extended(m, origin, columns, rows.rounding) for m in trainings]
    losses = [s.residual_norm**2 / (2 * s.weight) for s in solutions]
    coef = [s.fitted(columns).matrix for s in solutions]
    return _Fits(list(parts), coef, losses, solutions[0].shift)


def can_nest(rows: Rows, folding: Folding, penalty: ElasticNet) -> bool:
    """Whether a summary for each pair of an outer and an inner fold fits in memory."""
    if rows.first().groups:  # levels are known only after a pass
        sum(rows.map(len))
    pairs = folding.count * penalty.folds
    return pairs <= _MOST_PAIRS and pairs * rows.columns().size ** 2 <= _MOST_NESTED_CELLS


def _nested(rows: Rows, outer: Folding, penalty: ElasticNet) -> tuple[Folded, list[float]]:
    """The outer folds, and the alpha that the other folds' rows choose for each, in one pass."""
    inner = shuffled(count := penalty.folds, penalty.seed)
    both = Folding(outer.count * count, lambda i: outer.of(i).astype(np.intp) * count + inner.of(i))
    pairs = Summarised(rows, both, penalty.standardize)
    folded = pairs.regrouped(lambda pair: pair // count)
    require_folds(len(folded.folds))

    def alpha(fold: int) -> float:
        others = pairs.regrouped(lambda pair: None if pair // count == fold else pair % count)
        return Choice(others, others.whole(), float(penalty.l1_ratio)).alpha

    return folded, list(map(alpha, folded.folds))


def _penalised_fits(rows: Rows, folding: Folding, penalty: ElasticNet, most_terms: int) -> _Fits:
    if penalty.alpha is None:
        folded, alphas = _nested(rows, folding, penalty)
    else:
        folded = fold_rows(rows, folding, penalty.standardize, most_terms)
        alphas = [float(penalty.alpha)] * len(folded.folds)
    require_folds(len(folded.folds))
    fits, unsettled = [], 0
    for training, alpha in zip(folded.trainings(), alphas, strict=True):
        coef, gap = solve_at(training, alpha, float(penalty.l1_ratio))
        fits.append(coef)
        shift, unsettled = training.shift[:-1], unsettled + (not gap <= SETTLED_GAP)
    errors = np.array([folded.squared_errors(fold, np.array(fits)) for fold in folded.folds])
    np.fill_diagonal(errors, 0.0)
    losses = (errors.sum(axis=0) / (2 * (sum(folded.weights) - np.array(folded.weights)))).tolist()
    return _Fits(folded.folds, fits, losses, shift, unsettled)


def by_folds(
    rows: Rows,
    folding: Folding,
    penalty: ElasticNet | None,
    most_terms: int,
    inverse: Inverse | None,
) -> tuple[Predict, int]:
    """Also how many fits did not converge.

    A level that the other folds lack is priced at the average of those they have.
    """
    folds, fits, losses, shift, unsettled = (
        _penalised_fits(rows, folding, penalty, most_terms)
        if penalty
        else _least_squares_fits(rows, folding)
    )
    columns, place = rows.columns(), np.zeros(folding.count, np.intp)
    place[folds] = range(len(folds))
    every = LinearMap(columns, np.array(fits).T, shift)
    corrections = np.zeros(len(folds))
    if inverse and inverse.is_logarithm:
        corrections = _measured_corrections(rows, folding, place, every, inverse)
    elif inverse:
        corrections = inverse.from_loss(np.array(losses))
    # For each factor, the weight that each fold's training rows give each level.
    seen = [(1 - np.eye(len(folds))) @ table[folds] for table in level_weights(rows, folding)]
    averaging = [
        LinearMap(replace(columns, shares=tuple(s[k] / s[k].sum() for s in seen)), fits[k], shift)
        for k in range(len(folds))
    ]

    def predict(block: Block) -> HeldOut:
        own = place[numbers := folds_of(block, folding)]
        fitted = every.in_tiles(block)[np.arange(len(block)), own]
        lacking = [table[own, codes] == 0 for table, codes in zip(seen, block.codes, strict=True)]
        unseen = np.any(lacking, axis=0) if lacking else np.zeros(len(block), bool)
        for k in np.unique(own[unseen]).tolist():
            part = block.take(chosen := np.flatnonzero(unseen & (own == k)))
            part.codes = tuple(
                np.where(absent[chosen], table.shape[1], codes)
                for absent, table, codes in zip(lacking, seen, part.codes, strict=True)
            )
            fitted[chosen] = averaging[k](part)
        return HeldOut(numbers, fitted, corrections[own])

    return predict, unsettled


def _measured_corrections(
    rows: Rows, folding: Folding, place: Ints, every: LinearMap, inverse: Inverse
) -> Floats:
    """For each fold's fit, from its own training rows."""
    count = every.matrix.shape[1]

    def run(block: Block) -> Floats:
        totals = np.zeros((2, count))
        for tile in block.tiles(block.numbers.shape[1] + count):
            training = place[folds_of(tile, folding)][:, None] != np.arange(count)
            totals[0] += inverse.amounts(tile.target, tile.weights) @ training
            totals[1] += inverse.amounts(every(tile), tile.weights).sum(axis=0, where=training)
        return totals

    corrections: Floats = inverse.from_totals(*sum(rows.map(run), np.zeros((2, count))))
    return corrections


def level_weights(rows: Rows, folding: Folding) -> list[Floats]:
    """For each factor, a table of folds by levels."""
    sizes = rows.columns().level_counts

    def run(block: Block) -> list[Floats]:
        folds = folds_of(block, folding).astype(np.intp)
        return [
            np.bincount(folds * size + codes, block.weights, folding.count * size)
            .reshape(-1, size)
            .astype(np.float64)
            for size, codes in zip(sizes, block.codes, strict=True)
        ]

    totals = [np.zeros((folding.count, size)) for size in sizes]
    for tables in rows.map(run) if sizes else ():
        totals = [a + b for a, b in zip(totals, tables, strict=True)]
    return totals
