"""A model's error in each labelled row, the rows that have none, and the sums over the others."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lineal.fitted.scales import own_target
from lineal.linalg.arrays import Floats, Mask
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predictor import Predictor
from lineal.questions.scatter import Scatter, norms
from lineal.questions.tally import Tally


class Sums(NamedTuple):
    """Sums over the rows that are scored. Errors are weighted, and rows only counted."""

    rows: int
    target: Scatter
    error: float
    size: float
    norm: float
    covered: float
    limited: float  # the rows that have limits
    below: float  # the rows whose target is below the prediction

    def merged(self, other: "Sums") -> "Sums":
        return Sums(
            self.rows + other.rows,
            self.target.merged(other.target),
            self.error + other.error,
            self.size + other.size,
            math.hypot(self.norm, other.norm),
            self.covered + other.covered,
            self.limited + other.limited,
            self.below + other.below,
        )


@dataclass(frozen=True)
class Errors:
    """A model's errors in a batch. Each array has an entry for each row."""

    target: Floats
    errors: Floats  # the prediction less the target
    sizes: Floats
    weights: Floats | None  # with the counts as a factor
    counts: Floats | None
    covered: Mask | None
    unlimited: Mask | None
    usable: Mask | None  # None if all are
    tally: Tally

    @np.errstate(over="ignore")
    def sums(self, used: Mask | None) -> Sums | None:
        if used is not None and not used.all():
            rows = np.flatnonzero(used)
            arrays = {n: v[rows] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
            return replace(self, **arrays).sums(None)  # type: ignore[arg-type]
        if not len(errors := self.errors):
            return None

        def count(marked: Mask | None) -> float:
            if marked is None:
                return 0.0
            return float(np.count_nonzero(marked) if self.counts is None else self.counts @ marked)

        total = len(errors) if self.counts is None else round(self.counts.sum())
        if (weights := self.weights) is None:
            error, size = errors.sum(), self.sizes.sum()
        else:
            error, size, errors = errors @ weights, self.sizes @ weights, errors * np.sqrt(weights)
        limited = 0.0 if self.covered is None else total - count(self.unlimited)
        sums = float(error), float(size), float(norms(errors[None])[0])
        target = Scatter.of(self.target[None], weights)
        return Sums(total, target, *sums, count(self.covered), limited, count(self.errors > 0))


class Scorer:
    """Maps rows to their `Errors`. Without `use_weights`, weights only set the limits."""

    def __init__(self, predictor: Predictor, level: float, use_weights: bool) -> None:
        self._predictor, self._level, self._use_weights = predictor, level, use_weights
        self._target = own_target(predictor.model.design)
        self._has_limits = predictor.why_no_limits(level) is None

    @np.errstate(all="ignore")
    def __call__(self, rows: NewRows) -> Errors:
        model, block, tally = self._predictor.model, rows.block, Tally()
        fit, predictions = self._predictor.on_both_scales(rows)
        target = np.asarray(model.design.evaluate(self._target, rows.batch), np.float64)
        errors = predictions - target
        sizes, counts = np.abs(errors), block.counts
        usable = self._usable(rows, target, errors, tally)
        scored = np.True_ if usable is None else usable
        if rows.doubtful is not None:
            tally.add("doubtful", rows.doubtful & scored, rows)
        if rows.averaged.any():
            tally.add("averaged", np.asarray(rows.averaged & scored))
        has_weights = model.weighted and block.weights is not counts
        if model.weighted and not has_weights:
            tally.rows["without weights"] += len(block)
        if model.design.where and rows.unmet is None:
            tally.rows["unselected"] += len(block)
        if model.design.counts and counts is None:
            tally.rows["without counts"] += len(block)
        covered = unlimited = noise = None
        if self._has_limits and has_weights == model.weighted:
            if has_weights and block.weights is not None:
                noise = (1.0 if counts is None else counts) / block.weights
            distances = self._distances(fit, block.target) if self._predictor.inverse else sizes
            covered, unlimited = self._predictor.covers(rows, fit, distances, self._level, noise)
        weights = block.weights if self._use_weights else counts
        return Errors(target, errors, sizes, weights, counts, covered, unlimited, usable, tally)

    def _distances(self, fit: Floats, target: Floats) -> Floats:
        """Returns |error| on the formula's scale; NaN, outside any limits, if undefined."""
        inverse, distances = self._predictor.inverse, np.abs(fit - target)
        if inverse and not inverse.is_logarithm:  # a square root's limits stop at 0
            distances[(target == 0) & (fit < 0)] = 0.0
        return distances

    def _usable(self, rows: NewRows, target: Floats, errors: Floats, tally: Tally) -> Mask | None:
        """Counts each row that cannot be scored under the first reason that holds."""
        block, reasons = rows.block, [("unmet", rows.unmet)]
        if block.counts is not None:
            reasons.append(("uncounted", ~(block.counts > 0)))
        if block.weights is not None:
            reasons.append(("weightless", ~((block.weights > 0) & (block.weights < math.inf))))
        if not math.isfinite(errors.sum()):
            reasons += [("unlabelled", ~np.isfinite(target)), ("refused", np.isnan(errors))]
        usable = None
        for kind, marked in reasons:
            if marked is not None and marked.any():
                fresh = marked if usable is None else marked & usable
                tally.add(kind, fresh, rows if kind == "refused" else None)
                usable = ~marked if usable is None else usable & ~marked
        return usable
