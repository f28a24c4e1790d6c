"""The penalised fit without each fold, with alpha chosen inside the other folds."""

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.folds import Folding, require_folds, shuffled
from lineal.estimators.k_fold import FoldFits
from lineal.estimators.penalised.alpha_search import AlphaSearch
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.folded import Folded, Summarised, fold_rows
from lineal.estimators.penalised.quadratic import CONVERGED_GAP
from lineal.estimators.penalised.settings import ElasticNet

_MOST_PAIRS = 1000
_MOST_NESTED_CELLS = 20_000_000


def can_nest(dataset: Dataset, folding: Folding, penalty: ElasticNet) -> bool:
    """Whether a summary for each pair of an outer and an inner fold fits in memory."""
    pairs = folding.count * penalty.folds
    return pairs <= _MOST_PAIRS and pairs * dataset.columns.size**2 <= _MOST_NESTED_CELLS


def _nested(dataset: Dataset, outer: Folding, penalty: ElasticNet) -> tuple[Folded, list[float]]:
    """Returns the outer folds, and the alpha that the others choose for each, from one pass."""
    inner = shuffled(count := penalty.folds, penalty.seed)
    both = Folding(outer.count * count, lambda i: outer.of(i).astype(np.intp) * count + inner.of(i))
    pairs = Summarised(dataset, both, penalty.standardize)
    folded = pairs.regrouped(lambda pair: pair // count)
    require_folds(len(folded.folds))

    def alpha(fold: int) -> float:
        others = pairs.regrouped(lambda pair: None if pair // count == fold else pair % count)
        return AlphaSearch(others, others.whole(), float(penalty.l1_ratio)).alpha

    return folded, list(map(alpha, folded.folds))


def penalised_fits(
    dataset: Dataset, folding: Folding, penalty: ElasticNet, most_terms: int
) -> FoldFits:
    """Returns the fit without each fold."""
    if penalty.alpha is None:
        folded, alphas = _nested(dataset, folding, penalty)
    else:
        folded = fold_rows(dataset, folding, penalty.standardize, most_terms)
        alphas = [float(penalty.alpha)] * len(folded.folds)
    require_folds(len(folded.folds))
    fits, unconverged = [], 0
    for training, alpha in zip(folded.training_losses(), alphas, strict=True):
        coef, gap = solve_at(training, alpha, float(penalty.l1_ratio))
        fits.append(coef)
        shift, unconverged = training.shift[:-1], unconverged + (not gap <= CONVERGED_GAP)
    errors = np.array([folded.squared_errors(fold, np.array(fits)) for fold in folded.folds])
    np.fill_diagonal(errors, 0.0)
    losses = (errors.sum(axis=0) / (2 * (sum(folded.weights) - np.array(folded.weights)))).tolist()
    return FoldFits(folded.folds, fits, losses, shift, unconverged)
