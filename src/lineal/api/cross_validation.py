"""`lineal.cross_validate`: how well a model predicts rows that it has not seen."""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lineal.api.fit import fit, fit_input
from lineal.api.input import Input
from lineal.api.inputs import with_input
from lineal.api.job import Job
from lineal.data.batch import Batch
from lineal.design.selection import usable_rows
from lineal.errors import LinealError, check_whole, counted, option, quoted, suggestion, warn
from lineal.estimators.estimator import HeldOut
from lineal.estimators.folds import ONE_FOLD, grouped, require_folds, shuffled
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.retransformation import measured_correction
from lineal.execution import progress
from lineal.execution.threads import blas_for
from lineal.fitted.scales import inverse_of
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block
from lineal.prediction.new_rows import Encoder

if TYPE_CHECKING:
    import polars as pl

    from lineal.model import Model

_MOST_REFITS = 2000
_NO_EFFECT = (
    ": in the other folds their levels of the absorbed effects are unseen, singletons or not "
    "identified"
)
_ROWS, _WEIGHT, _SQUARES, _SIZES, _SUM, _SUM_SQUARES = range(6)


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """Held-out errors, pooled over all the rows and weighted as in the fit.

    `rmse`, `mae` and `r2` are on the formula's scale. `target_rmse`, `target_mae` and `target_r2`
    are in the target's own units, which differ for a target such as log(price). With an
    offset, `r2` is of the target less the offset, and `target_r2` of the whole target.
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
        """Return the same numbers for each fold. Leave-one-out has a single row."""
        import polars as pl

        return pl.DataFrame(self.by_fold)

    def __repr__(self) -> str:
        from lineal.formatting import number

        lines = [f"{self.method} on {counted(self.n, 'row')}"]
        scores = [("Held out", self.rmse, self.mae, self.r2)]
        if self.target_rmse != self.rmse or abs(self.target_r2 - self.r2) > 0:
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
        raise LinealError(
            f"Leave-one-out does not go with {option('groups')}. To leave out each group in turn, "
            "make the number of folds the number of groups."
        )
    check_whole("seed", seed, 0)
    if isinstance(formula := getattr(target, "formula", None), str):
        raise LinealError(f"cross_validate fits anew. Pass the formula, {quoted(formula)}.")
    known = list(inspect.signature(fit).parameters)
    for name in options:
        if name not in known:
            near = "folds" if name == "cv" else name
            hint = suggestion(near, [*known, "folds", "seed"]) or " It takes those of fit."
            raise LinealError(f"cross_validate has no option {quoted(name)}.{hint}")
    penalty = options.get("penalty")
    if isinstance(penalty, ElasticNet) and penalty.folds == folds == 2 and penalty.seed == seed:
        # The same two folds would leave only one to choose alpha with.
        options["penalty"] = replace(penalty, seed=seed + 1)
    job = Job.of(**options, groups=groups, held_out=True)
    result = with_input(data, target, job, lambda given: _Run(given, folds, seed).result())
    for note in result.notes:
        warn(note)
    return result


def fit_beside_groups(data: Any, target: Any, groups: Any, **options: Any) -> "Model":
    """Fits the model that `cross_validate` scores, whose "." omits the column of groups."""
    return with_input(data, target, Job.of(**options, groups=groups), fit_input)


class _Run:
    def __init__(self, given: Input, folds: int | str, seed: int) -> None:
        self.given, self.one_out, job = given, folds == "loo", given.job
        self.dataset = given.dataset(job.estimator)
        self.folding = ONE_FOLD
        self.method = "Leave-one-out cross-validation"
        if not self.one_out:
            count = int(folds)
            by_group = job.groups is not None
            self.folding = (
                grouped(count, seed, given.groups()) if by_group else shuffled(count, seed)
            )
            kind = "grouped cross-validation" if by_group else "cross-validation"
            self.method = f"{count}-fold {kind}"
        self.inverse = inverse_of(given.design.target)
        first = self.dataset.sample()
        self.anchor = float(first.target[0])  # sums about it do not cancel
        self.whole_anchor = self.anchor + (0.0 if first.offset is None else first.offset[0])
        self.unconverged = self.usable = 0

    def __getstate__(self) -> dict[str, Any]:
        """Workers score their own blocks, and need no way to the data."""
        return {name: v for name, v in vars(self).items() if name not in ("given", "dataset")}

    def result(self) -> CrossValidation:
        with blas_for(self.dataset.cells_in_memory, self.dataset.sample().rough_terms):
            sums = sum(self._all_sums(), np.zeros((2, 6, self.folding.count)))
        present = np.flatnonzero(sums[0, _ROWS]).tolist()
        layout = self.dataset.layout
        notes = [n.text for n in (*layout.counts.notes(), *self.given.notes(layout.design))]
        if self.unconverged:
            notes.append(f"The fit did not converge in {counted(self.unconverged, 'fold')}.")
        why = _NO_EFFECT if layout.design.absorbed else ""
        if not present:
            raise LinealError(
                f"No fold could predict any of its rows{why}. Cross-validate with folds that "
                "divide the rows of each level, or without that effect."
            )
        pooled = _scores(sums.sum(axis=2))
        if lost := self.usable - pooled["n"]:
            rows = counted(lost, "row")
            notes.append(f"The score leaves out {rows} that no fold could predict{why}.")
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

        for count, sums, unknown in self.dataset.scan(run):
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

    def _shortcut(self) -> Callable[[Block], HeldOut] | None:
        """From summaries alone, where nothing else is learned from the rows."""
        if self.given.learns:
            return None
        folding = None if self.one_out else self.folding
        found = self.given.job.estimator.shortcut(self.dataset, folding, self.inverse)
        self.unconverged = found.unconverged if found else 0
        return found.predict if found else None

    def _refit(self, which: int) -> Iterator[Floats]:
        def held(index: Ints) -> Mask:
            return np.equal(self._part(index), which)

        given = self.given
        training, estimate = given.estimated(only=lambda index: ~held(index))
        self.unconverged += not estimate.converged
        correction = measured_correction(training, estimate, self.inverse)[0]
        design = replace(training.layout.design, weights=given.design.weights)
        line, encode = estimate.solution.fitted(design.columns), Encoder(design)
        missing, whole = given.job.missing, design.with_instruments()

        def run(batch: Batch) -> Floats:
            rows = encode(usable_rows(batch, whole, missing)[0])
            kept = slice(None) if rows.refused is None else ~rows.refused
            fitted = line.in_tiles(block := rows.block.take(kept))
            if rows.effects is not None:  # unlike an offset, they are part of what is explained
                fitted += (effects := rows.effects[kept])
                assert block.offset is not None
                block.offset = block.offset - effects if design.offsets else None
            if block.offset is not None:  # as a dataset would
                block.target = block.target - block.offset
            folds = np.full(len(block), 0 if self.one_out else which)
            found = HeldOut(folds, fitted, np.full(len(block), correction))
            return self._sums(block, found)

        return iter(given.source(given.job.estimator).numbering(held).map(design.types, run))

    @np.errstate(all="ignore")
    def _sums(self, block: Block, found: HeldOut) -> Floats:
        """For the formula's scale and the target's own: six sums for each fold."""
        weights = block.row_weights
        scales = [(block.target, found.fitted, self.anchor)]
        whole, fitted = block.target, found.fitted
        if block.offset is not None:
            whole, fitted = whole + block.offset, fitted + block.offset
        if inverse := self.inverse:
            own = inverse.quantile(whole), inverse.mean(fitted, found.correction)
            scales.append((*own, inverse.quantile(np.float64(self.whole_anchor))))
        elif block.offset is not None:
            scales.append((whole, fitted, self.whole_anchor))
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
