"""Each row's prediction by the fit without its fold, from the folds' summaries."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.estimator import HeldOut, Shortcut
from lineal.estimators.folds import (
    FEW_ROWS,
    Folding,
    all_but_each,
    fold_moments,
    folds_of,
    has_few_rows,
    nothing_scored,
    require_folds,
    rising,
)
from lineal.estimators.retransformation import Inverse
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.moments import Moments
from lineal.linalg.normal_equations import solve_extended, solve_plain
from lineal.linalg.origin import central_origin, extended_origin

_ENOUGH = 1e-7  # estimated error of a fold's coefficients; a score needs no more


class FoldFits(NamedTuple):
    """The fit without each fold."""

    folds: list[int]  # those that are scored
    coef: list[Floats]  # without each of them, about `shift`
    losses: list[float]
    shift: Floats
    unconverged: int = 0
    skipped: Sequence[tuple[int, str]] = ()  # these two are as in `Shortcut`
    undetermined: Sequence[int] = ()


def least_squares_fits(dataset: Dataset, folding: Folding) -> FoldFits:
    """Returns the least-squares fit without each fold, from one pass where float64 is enough."""

    def summaries(parts: dict[int, Moments]) -> Iterator[Moments]:
        """Yields the sums behind each fold's fit.

        Going forward, the last is of all the rows: it shows what the last fold adds.
        """
        each = [*parts.values()]
        return itertools.accumulate(each) if folding.forward else all_but_each(each)

    first = dataset.sample()
    origin = central_origin(first, dataset.intercept)
    parts = fold_moments(dataset, folding, origin)
    require_folds(len(parts))
    columns = dataset.columns
    solutions = []
    for training in summaries(parts):
        solution = solve_plain(training, origin, columns, dataset.rounding)
        if not (solution and solution.error < _ENOUGH):
            break
        solutions.append(solution)
    if len(solutions) < len(parts):
        origin = extended_origin(first, origin.shift)
        trainings = summaries(fold_moments(dataset, folding, origin))
        solutions = [solve_extended(m, origin, columns, dataset.rounding) for m in trainings]
    fits = dict(enumerate(solutions, 1) if folding.forward else zip(parts, solutions, strict=True))
    skipped, undetermined = [], []
    if folding.forward:
        undetermined = rising({fold: fit.rank for fold, fit in fits.items()})
        del fits[folding.count]
        skipped = [(fold, FEW_ROWS) for fold, fit in fits.items() if has_few_rows(fit)]
        fits = {fold: fit for fold, fit in fits.items() if not has_few_rows(fit)}
        undetermined = [fold for fold in undetermined if fold in fits]
        if not fits:
            raise nothing_scored(FEW_ROWS)
    losses = [s.residual_norm**2 / (2 * s.weight) for s in fits.values()]
    coef = [s.fitted(columns).matrix for s in fits.values()]
    return FoldFits(list(fits), coef, losses, solutions[0].shift, 0, skipped, undetermined)


def predictions(
    dataset: Dataset, folding: Folding, found: FoldFits, inverse: Inverse | None
) -> Shortcut:
    """Returns each row's prediction by the fit without its fold.

    A level that the other folds lack takes the average of those that they have.
    """
    folds, fits, losses, shift = found[:4]
    columns, place = dataset.columns, np.zeros(folding.count, np.intp)
    place[folds] = range(len(folds))
    every = LinearMap(columns, np.array(fits).T, shift)
    corrections = np.zeros(len(folds))
    if inverse and inverse.is_logarithm:
        corrections = _measured_corrections(dataset, folding, np.array(folds), every, inverse)
    elif inverse:
        corrections = inverse.from_loss(np.array(losses))
    # For each factor, the weight that each fold's training rows give each level.
    seen = [
        folding.trains(np.arange(folding.count), np.array(folds)[:, None]) @ table
        for table in level_weights(dataset, folding)
    ]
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
        return HeldOut(numbers, fitted, corrections[own], unseen)

    return Shortcut(predict, found.unconverged, found.skipped, found.undetermined)


def _measured_corrections(
    dataset: Dataset, folding: Folding, scored: Ints, every: LinearMap, inverse: Inverse
) -> Floats:
    """Returns the correction of each fold's fit, from its own training rows."""
    count = every.matrix.shape[1]

    def run(block: Block) -> Floats:
        totals = np.zeros((2, count))
        for tile in block.tiles(block.numbers.shape[1] + count):
            training = folding.trains(folds_of(tile, folding)[:, None], scored)
            factors = inverse.row_factors(tile)
            totals[0] += inverse.amounts(tile.target, factors) @ training
            totals[1] += inverse.amounts(every(tile), factors).sum(axis=0, where=training)
        return totals

    corrections: Floats = inverse.from_totals(*sum(dataset.scan(run), np.zeros((2, count))))
    return corrections


def level_weights(dataset: Dataset, folding: Folding) -> list[Floats]:
    """Returns for each factor the weight of each fold in each level."""
    sizes = dataset.columns.level_counts

    def run(block: Block) -> list[Floats]:
        folds = folds_of(block, folding).astype(np.intp)
        return [
            np.bincount(folds * size + codes, block.weights, folding.count * size)
            .reshape(-1, size)
            .astype(np.float64)
            for size, codes in zip(sizes, block.codes, strict=True)
        ]

    totals = [np.zeros((folding.count, size)) for size in sizes]
    for tables in dataset.scan(run) if sizes else ():
        totals = [a + b for a, b in zip(totals, tables, strict=True)]
    return totals
