"""Fits `lineal.Pooling`, from one pass of sums and one for the held-out errors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.estimators.estimate import Estimate
from lineal.estimators.estimator import Estimator, Options
from lineal.estimators.penalised.estimator import (
    Penalised,
    own_folding,
    refuse_counts,
    shrunk_estimate,
)
from lineal.estimators.penalised.fit import held_out_errors, solution_of
from lineal.estimators.penalised.folded import Summarised
from lineal.estimators.penalised.quadratic import FromSummary
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.pooled.smoothness import Waves, roughness, spline_waves
from lineal.estimators.pooled.strengths import Prior, Sums, learned, precision
from lineal.execution.threads import single_threaded_blas
from lineal.formula import bases, evaluation, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats


@dataclass(frozen=True)
class Pooled(Estimator):
    """Ridge with a strength for each term."""

    penalty: Pooling
    timed: bool = False  # whether its folds go forward in time

    option, supports, refusal = Penalised.option, Penalised.supports, Penalised.refusal
    all_levels = numbered = True

    @classmethod
    def from_options(cls, options: Options) -> Self:
        refuse_counts(options)
        return cls(options["penalty"], "time" in options)

    def fit(self, dataset: Dataset) -> Estimate:
        folding = own_folding(dataset, self.penalty, self.timed)
        with single_threaded_blas():
            folded = Summarised(dataset, folding, standardize=False)
            whole = folded.whole()
            ridge = _Ridge(dataset.layout.design, whole, folded.rows)
            fits = [*map(ridge.solve, folded.training_losses())] if folded.folds[1:] else []
            coef = ridge.solve(whole)
            every = np.array([*fits, coef])
            squares, errors = held_out_errors(dataset, folded, folding, every, whole.shift[:-1])
        mean_square = None
        if fits:
            pairs = zip(folded.scored, fits, strict=True)
            total = sum(float(folded.squared_errors(fold, fit[None])[0]) for fold, fit in pairs)
            mean_square = total / sum(folded.moments[fold].rows for fold in folded.scored)
        return shrunk_estimate(
            "pooling, with a strength for each term",
            solution_of(whole, folded, coef, squares),
            {
                "penalty": "pooling",
                "folds": int(self.penalty.folds),
                "seed": int(self.penalty.seed),
            },
            errors,
            mean_square,
            folding.forward,
        )


class _Ridge:
    """The prior that all the rows give, in columns in which it is diagonal."""

    def __init__(self, design: Design, whole: FromSummary, rows: int) -> None:
        size = len(whole.cross)
        self._rows_per_weight, self._degrees = rows / whole.weight, rows - whole.intercept
        self._rotations: list[tuple[slice, Floats]] = []
        # Terms of one column are too small to learn from. Standardised, they share a strength.
        terms, rough = np.zeros(size, np.intp), np.zeros(size)
        variances = whole.gram.diagonal()
        self._scale = 1 / np.sqrt(np.where(variances > 0, variances, 1))
        spans = () if design.by_position else zip(design.terms, design.spans.values(), strict=True)
        for number, (term, span) in enumerate(spans, 1):
            if len(span) == 1:
                continue
            place = slice(span.start, span.stop)
            terms[place], self._scale[place] = number, 1 / math.sqrt(variances[place].max() or 1)
            if any(map(_is_spline, term)):
                waves = [_waves(design, variable) for variable in reversed(term)]
                rough[place] = roughness([each.steps for each in waves])
                rotation = np.ones((1, 1))
                for each in waves:
                    rotation = np.asarray(np.kron(rotation, each.vectors), np.float64)
                self._rotations.append((place, rotation))
        self._unit = math.sqrt(whole.variance) or 1.0
        sums = self._sums(whole)
        self._deviations = learned(sums, Prior.first(sums, terms, rough)).prior.deviations

    def _sums(self, loss: FromSummary) -> Sums:
        rows = loss.weight * self._rows_per_weight
        gram = loss.gram * self._scale * (rows * self._scale[:, None])
        cross = loss.cross * self._scale * (rows / self._unit)
        for place, rotation in self._rotations:
            gram[place] = rotation.T @ gram[place]
            gram[:, place] = gram[:, place] @ rotation
            cross[place] = cross[place] @ rotation
        return Sums(gram, cross, rows * loss.variance / self._unit**2, self._degrees)

    def solve(self, loss: FromSummary) -> Floats:
        """Returns the coefficients for some rows, with the level at their shift first."""
        sums, deviations = self._sums(loss), self._deviations
        coef = np.linalg.solve(precision(sums.gram, deviations), sums.cross * deviations)
        coef *= deviations
        for place, rotation in self._rotations:
            coef[place] = rotation @ coef[place]
        # A column that is constant in these rows still takes the value that smoothness gives it.
        found: Floats = coef * self._scale * self._unit
        if loss.intercept:
            found[0] = 0.0
            found[0] = loss.shift[-1] + loss.mean[-1] - found @ loss.mean[:-1]
        return found


def _is_spline(variable: Node) -> bool:
    return functions.role(variable) == "basis" and variable.value in bases.SPLINES


def _waves(design: Design, variable: Node) -> Waves:
    if _is_spline(variable):
        return spline_waves(variable.value, evaluation.state_of(variable, design.learned))
    width = functions.width(variable)
    if design.is_factor(variable):
        width = len(design.levels[design.factors.index(variable)])
    return Waves(np.eye(width), np.zeros(width))
