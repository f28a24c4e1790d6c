"""Scores a job fold by fold: from summaries where its estimator can, and else by refits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.data.batch import Batch
from lineal.design.dataset import Dataset
from lineal.design.selection import usable_rows
from lineal.errors import LinealError, counted
from lineal.estimators.estimate import Estimate
from lineal.estimators.estimator import HeldOut, Shortcut
from lineal.estimators.folds import ONE_FOLD, Folding, require_folds
from lineal.estimators.retransformation import measured_correction
from lineal.execution import progress
from lineal.execution.threads import blas_for
from lineal.fitted.scales import inverse_of
from lineal.jobs.input import Input
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block
from lineal.prediction.new_rows import Encoder
from lineal.validation.result import CrossValidation

_MOST_REFITS = 2000
_NO_EFFECT = (
    ": in the other folds their levels of the absorbed effects are unseen, singletons or not "
    "identified"
)
ROWS, _WEIGHT, _SQUARES, _SIZES, _SUM, _SUM_SQUARES, _PINBALL, _BELOW, AVERAGED = range(_KINDS := 9)


class Run:
    """Each fold is scored by a fit on all the others. A `folding` of None leaves out each row."""

    def __init__(
        self, given: Input, dataset: Dataset, folding: Folding | None, method: str
    ) -> None:
        self.given, self.dataset, self.method = given, dataset, method
        self.one_out, self.folding = folding is None, folding or ONE_FOLD
        self.inverse = inverse_of(given.design.target)
        self.quantile = _quantile(given.job.method)
        first = dataset.sample()
        self.anchor = float(first.target[0])  # sums about it do not cancel
        self.whole_anchor = self.anchor + (0.0 if first.offset is None else first.offset[0])
        self.unconverged = self.usable = 0

    def __getstate__(self) -> dict[str, Any]:
        """Workers score their own blocks, and need no way to the data."""
        return {name: v for name, v in vars(self).items() if name not in ("given", "dataset")}

    def result(self) -> CrossValidation:
        with blas_for(self.dataset.cells_in_memory, self.dataset.sample().rough_terms):
            sums = sum(self._all_sums(), np.zeros((2, _KINDS, self.folding.count)))
        present = np.flatnonzero(sums[0, ROWS]).tolist()
        layout = self.dataset.layout
        notes = [n.text for n in (*layout.counts.notes(), *self.given.notes(layout))]
        if self.unconverged:
            notes.append(f"The fit did not converge in {counted(self.unconverged, 'fold')}.")
        why = _NO_EFFECT if layout.design.absorbed else ""
        if not present:
            raise LinealError(
                f"No fold could predict any of its rows{why}. Cross-validate with folds that "
                "divide the rows of each level, or without that effect."
            )
        pooled = _scores(sums.sum(axis=2), self.quantile)
        if lost := self.usable - pooled["n"]:
            rows = counted(lost, "row")
            notes.append(f"The score leaves out {rows} that no fold could predict{why}.")
        notes += self._notes(sums[0])
        by_fold = tuple(
            self._described(fold) | _scores(sums[:, :, fold], self.quantile) for fold in present
        )
        return CrossValidation(
            **pooled,
            method=self.method,
            by_fold=by_fold,
            notes=tuple(notes),
            quantile=self.quantile,
        )

    def _described(self, fold: int) -> dict[str, Any]:
        return {"fold": fold}

    def _notes(self, sums: Floats) -> Iterator[str]:
        if (present := np.count_nonzero(sums[ROWS])) < self.folding.count:
            yield f"Only {present:,} of the {self.folding.count:,} folds have rows."

    def _all_sums(self) -> Iterator[Floats]:
        shortcut, left = self._shortcut(), list[Ints]()
        predict = shortcut.predict if shortcut else None

        def run(block: Block) -> tuple[int, list[Floats], Ints]:
            """Its rows, the sums of those that need no refit, and the parts of the others."""
            assert block.index is not None
            if predict is None:
                return len(block), [], np.unique(self._part(block.index))
            found = predict(block)
            known = ~np.isnan(found.fitted)
            if known.all():
                return len(block), [self._sums(block, found)], np.empty(0, np.intp)
            kept = HeldOut(found.folds[known], found.fitted[known], found.correction[known])
            return len(block), [self._sums(block.take(known), kept)], block.index[~known]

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
            yield from self._scored(which, *self._refit(which))

    def _part(self, index: Ints) -> Ints:
        """What a refit leaves out: a row's fold or, in leave-one-out, the row itself."""
        return index if self.one_out else self.folding.of(index)

    def _shortcut(self) -> Shortcut | None:
        """From summaries alone, where nothing else is learned from the rows."""
        if self.given.learns:
            return None
        folding = None if self.one_out else self.folding
        found = self.given.job.estimator.shortcut(self.dataset, folding, self.inverse)
        self.unconverged = found.unconverged if found else 0
        return found

    def _refit(self, which: int) -> tuple[Dataset, Estimate]:
        return self.given.estimated(only=lambda i: self.folding.trains(self._part(i), which))

    def _scored(self, which: int, training: Dataset, estimate: Estimate) -> Iterator[Floats]:
        """Yields the sums of one part's rows, as a fit without them predicts them."""
        given = self.given
        self.unconverged += not estimate.converged
        correction = measured_correction(training, estimate, self.inverse)[0]
        design = replace(training.layout.design, weights=given.design.weights)
        line, encode = estimate.solution.fitted(design.columns), Encoder(design)
        missing, whole = given.job.missing, design.with_instruments()

        def held(index: Ints) -> Mask:
            return np.equal(self._part(index), which)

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
            averaged = np.broadcast_to(rows.averaged, len(rows.block))[kept]
            found = HeldOut(folds, fitted, np.full(len(block), correction), averaged)
            return self._sums(block, found)

        return iter(given.source(given.job.estimator).numbering(held).map(design.types, run))

    @np.errstate(all="ignore")
    def _sums(self, block: Block, found: HeldOut) -> Floats:
        """For the formula's scale and the target's own: each kind of sum, for each fold."""
        weights, count = block.row_weights, self.folding.count
        scales = [(block.target, found.fitted, self.anchor)]
        whole, fitted = block.target, found.fitted
        if block.offset is not None:
            whole, fitted = whole + block.offset, fitted + block.offset
        if inverse := self.inverse:
            own = inverse.quantile(whole), inverse.mean(fitted, found.correction)
            scales.append((*own, inverse.quantile(np.float64(self.whole_anchor))))
        elif block.offset is not None:
            scales.append((whole, fitted, self.whole_anchor))
        averaged = found.folds[:0] if found.averaged is None else found.folds[found.averaged]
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
            by_kind = [np.bincount(found.folds, column, count) for column in columns]
            if self.quantile:
                below = actual < predicted
                losses = weights * errors * np.abs(self.quantile - below)
                by_kind += [np.bincount(found.folds, column, count) for column in (losses, below)]
            else:
                by_kind += [np.zeros(count, np.intp)] * 2
            sums.append([*by_kind, np.bincount(averaged, None, count)])
        return np.array([sums[0], sums[-1]], np.float64)


def _quantile(method: dict[str, Any]) -> float | None:
    if method.get("noise") == "laplace":
        return 0.5
    return float(method["quantile"]) if "quantile" in method else None


def _scores(sums: Floats, quantile: float | None) -> dict[str, Any]:
    scores: dict[str, Any] = {"n": int(sums[0, ROWS])}
    for prefix, own in zip(("", "target_"), sums.tolist(), strict=True):
        total = own[_SUM_SQUARES] - own[_SUM] ** 2 / own[_WEIGHT]
        scores[f"{prefix}rmse"] = math.sqrt(own[_SQUARES] / own[_WEIGHT])
        scores[f"{prefix}mae"] = own[_SIZES] / own[_WEIGHT]
        scores[f"{prefix}r2"] = (
            1 - own[_SQUARES] / total if total > 1e-14 * own[_SUM_SQUARES] else math.nan
        )
        if quantile:
            scores[f"{prefix}pinball"] = own[_PINBALL] / own[_WEIGHT]
    if quantile:
        scores["below"] = float(sums[0, _BELOW] / sums[0, ROWS])
    return scores
