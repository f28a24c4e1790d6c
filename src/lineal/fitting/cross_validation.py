"""`lineal.cross_validate`: how well a model predicts rows that it has not seen."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lineal.blocks import Block
from lineal.errors import LinealError, check_whole, counted, quoted, suggestion, warn
from lineal.execution import progress
from lineal.fitting.fit import fit, fit_input
from lineal.fitting.inputs import Input, solved, with_input
from lineal.fitting.job import Job
from lineal.model.scales import inverse_of
from lineal.numerics.arrays import Floats, Ints, Mask
from lineal.solvers import held_out, one_out
from lineal.solvers.folds import ONE_FOLD, grouped, require_folds, shuffled
from lineal.solvers.held_out import HeldOut
from lineal.solvers.retransformation import measured_correction

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.model import Model

_MOST_REFITS = 2000
_MOST_RIDGE_WIDTH = 500  # for leave-one-out by a solve for each row
_ROWS, _WEIGHT, _SQUARES, _SIZES, _SUM, _SUM_SQUARES = range(6)


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """Held-out errors, pooled over all the rows and weighted as in the fit.

    `rmse`, `mae` and `r2` are on the formula's scale. `target_rmse`, `target_mae` and `target_r2`
    are in the target's own units, which differ for a target such as log(price).
    """

    n: int
    rmse: float
    mae: float
    r2: float
    target_rmse: float
    target_mae: float
    target_r2: float
    method: str
    by_fold: tuple[dict[str, float], ...]
    notes: tuple[str, ...]

    def table(self) -> "pl.DataFrame":
        """The same numbers for each fold. Leave-one-out has a single row."""
        import polars as pl

        return pl.DataFrame(self.by_fold)

    def __repr__(self) -> str:
        from lineal.model.summary import number

        lines = [f"{self.method} on {counted(self.n, 'row')}"]
        scores = [("Held out", self.rmse, self.mae, self.r2)]
        if self.target_rmse != self.rmse:
            scores.append(("Target's units", self.target_rmse, self.target_mae, self.target_r2))
        for name, rmse, mae, r2 in scores:
            lines.append(
                f"{name:<16}RMSE {number(rmse)}, mean absolute error {number(mae)}, R² {r2:.4f}"
            )
        if self.by_fold[1:]:
            each = [fold["rmse"] for fold in self.by_fold]
            lines.append(f"{'By fold':<16}RMSE from {number(min(each))} to {number(max(each))}")
        return "\n".join(lines)


def cross_validate(
    data: Any,
    target: Any,
    folds: int | Literal["loo"] = 10,
    seed: int = 0,
    groups: Any = None,
    **options: Any,
) -> CrossValidation:
    """Score `lineal.fit(data, target, **options)` on rows that it has not seen.

    folds: how many, or "loo" to leave out each row in turn.
    groups: a column's name or an array. Rows of one group stay in one fold.

    All that the fit learns is learned inside the folds: scales, knots, imputed values and alpha.
    """
    if folds != "loo":
        check_whole("folds", folds, 2)
    elif groups is not None:
        raise LinealError("To leave out each group in turn, give folds the number of groups.")
    check_whole("seed", seed, 0)
    if isinstance(formula := getattr(target, "formula", None), str):
        raise LinealError(f"cross_validate fits anew. Pass the formula, {quoted(formula)}.")
    known = list(inspect.signature(fit).parameters)
    for name in options:
        if name not in known:
            near = "folds" if name == "cv" else name
            hint = suggestion(near, [*known, "folds", "seed"]) or " It takes those of fit."
            raise LinealError(f"cross_validate has no option {quoted(name)}.{hint}")
    job = Job(**options, groups=groups, held_out=True)
    if job.penalty and job.penalty.folds == folds == 2 and job.penalty.seed == seed:
        # The same two folds would leave only one to choose alpha with.
        job.penalty = replace(job.penalty, seed=seed + 1)
    result = with_input(data, target, job, lambda source: _Run(source, job, folds, seed).result())
    for note in result.notes:
        warn(note)
    return result


def fit_beside_groups(data: Any, target: Any, groups: Any, **options: Any) -> "Model":
    """The model that `cross_validate` scores: a "." in its formula omits the column of groups."""
    job = Job(**options, groups=groups)
    return with_input(data, target, job, lambda source: fit_input(source, job))


class _Run:
    def __init__(self, source: Input, job: Job, folds: int | str, seed: int) -> None:
        self.source, self.job, self.one_out = source, job, folds == "loo"
        self.rows = source.rows(job)
        self.folding = ONE_FOLD
        self.method = "Leave-one-out cross-validation"
        if not self.one_out:
            count = int(folds)
            by_group = job.groups is not None
            self.folding = (
                grouped(count, seed, source.groups()) if by_group else shuffled(count, seed)
            )
            self.method = f"{count}-fold {'grouped ' * by_group}cross-validation"
        self.inverse = inverse_of(self.rows.target)
        self.anchor = float(self.rows.first().target[0])  # sums about it do not cancel
        self.unsettled = self.usable = 0

    def __getstate__(self) -> dict[str, Any]:
        """Workers score their own blocks, and need no way to the data."""
        return {name: v for name, v in vars(self).items() if name not in ("source", "job", "rows")}

    def result(self) -> CrossValidation:
        sums = sum(self._all_sums(), np.zeros((2, 6, self.folding.count)))
        present = np.flatnonzero(sums[0, _ROWS]).tolist()
        notes = [*self.rows.tally.notes(), *self.source.notes(self.rows)]
        if self.unsettled:
            notes.append(f"The fit did not converge in {counted(self.unsettled, 'fold')}.")
        pooled = _scores(sums.sum(axis=2))
        if lost := self.usable - pooled["n"]:
            notes.append(f"The score leaves out {counted(lost, 'row')} that no fold could price.")
        if len(present) < self.folding.count:
            notes.append(f"Only {len(present):,} of the {self.folding.count:,} folds have rows.")
        by_fold = tuple({"fold": fold} | _scores(sums[:, :, fold]) for fold in present)
        return CrossValidation(**pooled, method=self.method, by_fold=by_fold, notes=tuple(notes))

    def _all_sums(self) -> Iterator[Floats]:
        predict, left = self._shortcut(), list[Ints]()

        def run(block: Block) -> tuple[int, list[Floats], Ints]:
            """Its rows, the sums of those that need no refit, and the parts of the others."""
            assert block.index is not None
            if predict is None:
                return len(block), [], np.unique(self._part(block.index))
            found = predict(block)
            known = ~np.isnan(found.fitted)
            if known.all():
                return len(block), [self._sums(block, found)], np.empty(0, np.intp)
            sums = self._sums(block.take(known), HeldOut._make(each[known] for each in found))
            return len(block), [sums], block.index[~known]

        for count, sums, unknown in self.rows.map(run):
            self.usable += count
            left.append(unknown)
            if self.one_out and sum(map(len, left)) > _MOST_REFITS:
                raise LinealError(
                    f"Leave-one-out would take more than {_MOST_REFITS:,} separate fits here. "
                    "It has a shortcut only for least squares and for ridge with a given alpha, "
                    "where nothing else is learned from the rows. Use 10 folds instead."
                )
            yield from sums
        refits = np.unique(np.concatenate(left)).tolist()
        if predict is None:
            require_folds(len(refits))
        for done, which in enumerate(refits):
            progress.report("Cross-validating", done / len(refits))
            yield from self._refit(which)

    def _part(self, index: Ints) -> Ints:
        """What a refit leaves out: a row's fold or, in leave-one-out, the row itself."""
        return index if self.one_out else self.folding.of(index)

    def _shortcut(self) -> held_out.Predict | None:
        """From summaries alone, where nothing else is learned from the rows."""
        job, penalty = self.job, self.job.penalty
        if self.source.learns or job.solver or job.noise != "gaussian":
            return None
        choosing = penalty if penalty and penalty.alpha is None else None
        if choosing and (self.one_out or not held_out.can_nest(self.rows, self.folding, choosing)):
            return None
        if not self.one_out:
            predict, self.unsettled = held_out.by_folds(
                self.rows, self.folding, penalty, job.most_terms, self.inverse
            )
            return predict
        if penalty is None:
            return one_out.one_out_least_squares(self.rows, self.inverse)
        if penalty.l1_ratio or self.rows.first().numbers.shape[1] > _MOST_RIDGE_WIDTH:
            return None
        return one_out.one_out_ridge(self.rows, penalty, self.inverse)

    def _refit(self, which: int) -> Iterator[Floats]:
        def held(index: Ints) -> Mask:
            return np.equal(self._part(index), which)

        training, solution = solved(self.source, self.job, lambda index: ~held(index))
        self.unsettled += not solution.settled
        line = solution.fitted(training.design.columns)
        correction = measured_correction(training, solution, self.inverse)[0]

        def run(block: Block) -> Floats:
            folds = np.full(len(block), 0 if self.one_out else which)
            return self._sums(
                block, HeldOut(folds, line.in_tiles(block), np.full(len(block), correction))
            )

        return self.source.held_out(training, held, run)

    @np.errstate(all="ignore")
    def _sums(self, block: Block, found: HeldOut) -> Floats:
        """For the formula's scale and the target's own: six sums for each fold."""
        weights = np.ones(len(block)) if block.weights is None else block.weights
        scales = [(block.target, found.fitted, self.anchor)]
        if inverse := self.inverse:
            own = inverse.quantile(block.target), inverse.mean(found.fitted, found.correction)
            scales.append((*own, inverse.quantile(np.float64(self.anchor))))
        sums = []
        for actual, predicted, anchor in scales:
            errors, gaps = np.abs(actual - predicted), actual - anchor
            columns = (
                None,
                weights,
                weights * errors**2,
                weights * errors,
                weights * gaps,
                weights * gaps**2,
            )
            sums.append([np.bincount(found.folds, c, self.folding.count) for c in columns])
        return np.array([sums[0], sums[-1]], np.float64)


def _scores(sums: Floats) -> dict[str, Any]:
    scores: dict[str, Any] = {"n": int(sums[0, _ROWS])}
    for prefix, own in zip(("", "target_"), sums.tolist(), strict=True):
        total = own[_SUM_SQUARES] - own[_SUM] ** 2 / own[_WEIGHT]
        scores[f"{prefix}rmse"] = math.sqrt(own[_SQUARES] / own[_WEIGHT])
        scores[f"{prefix}mae"] = own[_SIZES] / own[_WEIGHT]
        scores[f"{prefix}r2"] = (
            1 - own[_SQUARES] / total if total > 1e-14 * own[_SUM_SQUARES] else math.nan
        )
    return scores
