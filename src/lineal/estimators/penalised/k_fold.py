"""The penalised fit without each fold, with alpha chosen inside the other folds."""

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.timeline import Timeline
from lineal.estimators.folds import (
    ONE_TIME,
    Folding,
    forward,
    nothing_scored,
    require_folds,
    shuffled,
)
from lineal.estimators.k_fold import FoldFits
from lineal.estimators.penalised.alpha_search import AlphaSearch
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.folded import Folded, Summarised, fold_rows
from lineal.estimators.penalised.quadratic import CONVERGED_GAP
from lineal.estimators.penalised.settings import ElasticNet
from lineal.linalg.arrays import Ints

_MOST_PAIRS = 1000
_MOST_NESTED_CELLS = 20_000_000


def can_nest(dataset: Dataset, folding: Folding, penalty: ElasticNet) -> bool:
    """Whether a summary for each pair of an outer and an inner fold fits in memory."""
    pairs = folding.count * penalty.folds
    return pairs <= _MOST_PAIRS and pairs * dataset.columns.size**2 <= _MOST_NESTED_CELLS


def _nested(
    dataset: Dataset, outer: Folding, penalty: ElasticNet
) -> tuple[Folded, dict[int, float]]:
    """Returns the outer folds, and the alpha that the others choose for each, from one pass."""
    inner = shuffled(count := penalty.folds, penalty.seed)
    both = Folding(outer.count * count, lambda i: outer.of(i).astype(np.intp) * count + inner.of(i))
    pairs = Summarised(dataset, both, penalty.standardize)
    folded = pairs.regrouped(lambda pair: pair // count)
    require_folds(len(folded.folds))

    def alpha(fold: int) -> float:
        others = pairs.regrouped(lambda pair: None if pair // count == fold else pair % count)
        return AlphaSearch(others, others.whole(), float(penalty.l1_ratio)).alpha

    return folded, {fold: alpha(fold) for fold in folded.folds}


def _nested_forward(
    dataset: Dataset, outer: Folding, penalty: ElasticNet
) -> tuple[Folded, dict[int, float]]:
    """The same, where the times before each fold are divided into forward folds of their own.

    The pass summarises each stretch of time between two cuts, whichever division they belong to.
    """
    line = Timeline(dataset)
    cuts = line.cuts(outer.count)
    ends = {fold: end for fold, end in enumerate(cuts[:-1].tolist()) if end > 1}
    inner = {fold: line.cuts(penalty.folds + 1, end) for fold, end in ends.items()}
    starts = np.unique(np.concatenate([cuts, *inner.values()]))[:-1]
    stretches = Summarised(dataset, forward(line.by_row, line.times[starts]), penalty.standardize)

    def divided(at: Ints) -> Summarised:
        runs = (at.searchsorted(starts, "right") - 1).tolist()
        return stretches.regrouped(lambda each: runs[each] if starts[each] < at[-1] else None)

    def alpha(at: Ints) -> float:
        earlier = divided(at)
        return AlphaSearch(earlier, earlier.whole(), float(penalty.l1_ratio)).alpha

    return divided(cuts), {fold: alpha(at) for fold, at in inner.items()}


def penalised_fits(
    dataset: Dataset, folding: Folding, penalty: ElasticNet, most_terms: int
) -> FoldFits:
    """Returns the fit without each fold."""
    if penalty.alpha is None:
        nest = _nested_forward if folding.forward else _nested
        folded, alphas = nest(dataset, folding, penalty)
    else:
        folded = fold_rows(dataset, folding, penalty.standardize, most_terms)
        alphas = dict.fromkeys(folded.scored, float(penalty.alpha))
    require_folds(len(folded.folds))
    if not alphas:
        raise nothing_scored(ONE_TIME)
    fits, unconverged = [], 0
    for fold, training in zip(folded.scored, folded.training_losses(), strict=True):
        if fold in alphas:
            coef, gap = solve_at(training, alphas[fold], float(penalty.l1_ratio))
            fits.append(coef)
            shift, unconverged = training.shift[:-1], unconverged + (not gap <= CONVERGED_GAP)
    errors = np.array([folded.squared_errors(fold, np.array(fits)) for fold in folded.folds])
    trains = folding.trains(np.array(folded.folds)[:, None], np.array(list(alphas)))
    losses = errors.sum(axis=0, where=trains) / (2 * np.array(folded.weights) @ trains)
    skipped = [(fold, ONE_TIME) for fold in folded.scored if fold not in alphas]
    return FoldFits(list(alphas), fits, losses.tolist(), shift, unconverged, skipped)
