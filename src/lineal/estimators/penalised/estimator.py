"""Ridge, lasso and elastic net."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from lineal.design.dataset import Dataset
from lineal.design.timeline import Timeline
from lineal.errors import LinealError, option, quoted
from lineal.estimators import k_fold
from lineal.estimators.estimate import NO_PATH, Estimate, Setting, TypicalError
from lineal.estimators.estimator import MOST_TERMS_WITHOUT_MATRIX, Estimator, Options, Shortcut
from lineal.estimators.folds import Folding, forward, require_times, shuffled
from lineal.estimators.penalised.alpha_choice import FORWARD, SHUFFLED
from lineal.estimators.penalised.fit import PenaltyFit, penalised_fit
from lineal.estimators.penalised.k_fold import can_nest, penalised_fits
from lineal.estimators.penalised.leave_one_out import ridge_predictions
from lineal.estimators.penalised.quadratic import CONVERGED_GAP
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.retransformation import Inverse
from lineal.execution.threads import blas_for
from lineal.inference.intervals import HeldOutErrors
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Solution
from lineal.notes import Note, Unavailable

_MOST_RIDGE_WIDTH = 500  # for leave-one-out by a solve for each row


def refuse_counts(options: Options, advice: str = "") -> None:
    """Refuses `counts` beside a penalty."""
    if "counts" in options:
        raise LinealError(
            f"{option('penalty')} does not go with {option('counts')}: it needs folds, which "
            f"would have to divide the copies of a row. Repeat the rows.{advice}"
        )


def own_folding(dataset: Dataset, penalty: ElasticNet | Pooling, timed: bool) -> Folding:
    """Returns the folds that give a penalised fit its intervals, and choose any alpha."""
    if not timed:
        return shuffled(penalty.folds, penalty.seed)
    line = Timeline(dataset)
    if isinstance(penalty, ElasticNet) and penalty.alpha is None:
        require_times(len(line.times), str(dataset.layout.design.time))
    return forward(line.by_row, line.times[line.cuts(penalty.folds + 1)[:-1]])


@dataclass(frozen=True)
class Penalised(Estimator):
    """Minimises the squared loss plus a penalty, from one pass of sums."""

    penalty: ElasticNet
    timed: bool = False  # whether its own folds go forward in time

    option = "penalty"
    supports = frozenset({"client", "spread"})
    refusal = "a penalty is for squared loss, and its fit has no standard errors"
    all_levels = numbered = True

    @classmethod
    def takes(cls, value: Any) -> bool:
        return not isinstance(value, Pooling)

    @classmethod
    def from_options(cls, options: Options) -> Self:
        if not isinstance(penalty := options["penalty"], ElasticNet):
            raise LinealError(
                f"penalty is {quoted(penalty)}; it must be None, lineal.Ridge(), "
                "lineal.Lasso(), lineal.ElasticNet() or lineal.Pooling()."
            )
        refuse_counts(
            options, f" With a given alpha, {option('weights')} gives the same coefficients."
        )
        return cls(penalty, "time" in options)

    @property
    def most_columns(self) -> int:
        return MOST_TERMS_WITHOUT_MATRIX

    def fit(self, dataset: Dataset) -> Estimate:
        folding = own_folding(dataset, self.penalty, self.timed)
        with blas_for(dataset.cells_in_memory, dataset.sample().rough_terms):
            found = penalised_fit(dataset, self.penalty, folding, self.most_terms)
        estimate = penalised_estimate(*found)
        return replace(estimate, settings={**estimate.settings, **self.fold_settings})

    @property
    def fold_settings(self) -> dict[str, Setting]:
        """What it takes, beside the penalty that was settled on, to repeat the fit."""
        if self.penalty.alpha is not None:
            return {}
        folds = {"folds": int(self.penalty.folds), "seed": int(self.penalty.seed)}
        return {"alpha_by": FORWARD if self.timed else SHUFFLED, **folds}

    def shortcut(
        self, dataset: Dataset, folding: Folding | None, inverse: Inverse | None
    ) -> Shortcut | None:
        penalty = self.penalty
        if folding is None:
            wide = dataset.sample().numbers.shape[1] > _MOST_RIDGE_WIDTH
            if penalty.alpha is None or penalty.l1_ratio or wide:
                return None
            return Shortcut(ridge_predictions(dataset, penalty, inverse))
        if penalty.alpha is None and not can_nest(dataset, folding, penalty):
            return None
        fits = penalised_fits(dataset, folding, penalty, self.most_terms)
        return k_fold.predictions(dataset, folding, fits, inverse)


def shrunk_estimate(
    method: str,
    solution: Solution,
    settings: Mapping[str, Setting],
    errors: Floats,
    mean_square: float | None,
    forward: bool,
) -> Estimate:
    """Returns the estimate of a penalised solution, whose errors are known only from folds.

    `errors` are quantiles of the held-out errors, and leave out the extremes. `mean_square` is
    of every row's, if it is known.
    """
    biased = Unavailable("a penalty leaves no count of degrees of freedom")
    kind = "errors on later times" if forward else "held-out errors"
    source = f"come from {kind}" if errors.size else "are NaN too, as no rows were held out"
    remark = (
        "A penalty biases the coefficients on purpose, so standard errors, p-values, sigma, "
        f"the likelihood and confidence intervals are NaN. Prediction intervals {source}."
    )
    estimate = Estimate(
        method,
        solution,
        sigma=biased,
        loglik=biased,
        typical_error=TypicalError(solution.residual_norm / math.sqrt(solution.rows)),
        covariance=Unavailable("a penalised fit gives no standard errors"),
        leverage=Unavailable("a penalised fit has no leverage"),
        intervals=Unavailable("no rows were held out"),
        projection=Unavailable("a penalised fit is not least squares"),
        shrunk=True,
        settings=settings,
        notes=(Note.remark("method", remark),),
    )
    if not errors.size:
        return estimate
    error = math.hypot(*errors) / math.sqrt(len(errors))
    if mean_square is not None:
        error = math.sqrt(mean_square)
    return replace(
        estimate, typical_error=TypicalError(error, True), intervals=HeldOutErrors(errors)
    )


def penalised_estimate(solution: Solution, found: PenaltyFit) -> Estimate:
    """Returns the estimate of a ridge, a lasso or an elastic net."""
    kind = {0.0: "ridge", 1.0: "lasso"}.get(found.l1_ratio, f"elastic net ({found.l1_ratio:g})")
    method, mean_square = f"{kind}, alpha {found.alpha:.4g}", None
    if found.path:
        method += " by forward cross-validation" if found.forward else " by cross-validation"
        mean_square = found.path.errors.min() * solution.weight / solution.rows
    settings = {name: getattr(found, name) for name in ("alpha", "l1_ratio", "standardize", "gap")}
    estimate = shrunk_estimate(
        method, solution, {"penalty": kind, **settings}, found.held_out, mean_square, found.forward
    )
    return replace(
        estimate,
        converged=found.gap <= CONVERGED_GAP,
        path=found.path or NO_PATH,
        notes=tuple(_notes(found, solution, estimate.notes)),
    )


def _notes(found: PenaltyFit, solution: Solution, shared: Iterable[Note]) -> Iterator[Note]:
    if not found.gap <= CONVERGED_GAP:
        yield Note.warning(
            "unconverged",
            f"The penalised fit did not converge: its duality gap is {found.gap:.1g} of the "
            "target's variance. Use a larger alpha, or drop columns that are nearly copies.",
        )
    yield from shared
    if found.path and found.alpha == found.path.alphas[-1] and found.path.errors.any():
        wide = solution.df_resid <= 0
        advice = "a smaller alpha may predict better" if wide else "none may be needed"
        text = f"Cross-validation chose the weakest penalty it tried: {advice}."
        yield Note.remark("weakest-penalty", text)
