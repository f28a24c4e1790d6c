"""Reads version 1 of the model file, which had a key for each kind of fit, and no estimate."""

from dataclasses import replace
from typing import Literal

import numpy as np
from msgspec import Struct

from lineal.estimators.estimate import Estimate
from lineal.estimators.ols import classical_estimate
from lineal.estimators.penalised.estimator import penalised_estimate
from lineal.estimators.penalised.fit import PenaltyFit
from lineal.estimators.retransformation import assumed_correction
from lineal.estimators.robust.estimator import with_noise
from lineal.estimators.robust.noise import NoiseFit
from lineal.estimators.sgd.estimator import sgd_estimate
from lineal.estimators.sgd.outcome import Outcome
from lineal.export.document import Count, Number, Size, require
from lineal.export.stored_design import SavedDesign, design_from
from lineal.export.stored_estimate import (
    SavedCovariance,
    SavedPath,
    SavedSolution,
    covariance_from,
    factorised,
    path_from,
    solution_from,
)
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.notes import Note


class _Training(Struct):
    history: tuple[Number, ...]
    batch_size: Count
    learning_rate: Number
    unsettled: tuple[Count, ...]


class _Noise(Struct):
    name: Literal["huber", "laplace"]
    scale: Size
    objective: Size
    unit_error: Size | None
    settled: bool


class _Penalty(Struct):
    alpha: Number
    l1_ratio: Number
    standardize: bool
    gap: Number
    held_out: list[Size]
    path: SavedPath | None


class _Solution(SavedSolution, kw_only=True):
    training: _Training | None
    noise: _Noise | None
    penalty: _Penalty | None


class SavedModel(Struct):
    terms: list[str]
    coef: list[Number | None]
    notes: list[str]
    rows_read: Count
    weighted: bool
    design: SavedDesign
    solution: _Solution
    sandwich: SavedCovariance | None


def _estimate(saved: SavedModel) -> Estimate:
    old, size = saved.solution, len(saved.terms)
    if old.training and not old.explained_norm:  # that stood for a constant target
        old.explained_norm = -old.residual_norm
    solution, noise, penalty = solution_from(old, saved.coef, size), None, None
    if n := old.noise:
        noise = NoiseFit(n.name, n.scale, n.objective, n.unit_error, n.settled)
    if p := old.penalty:
        path = path_from(p.path, size) if p.path else None
        penalty = PenaltyFit(p.alpha, p.l1_ratio, p.standardize, p.gap, np.array(p.held_out), path)
    if t := old.training:
        run = Outcome(
            solution, t.history, t.batch_size, t.learning_rate, t.unsettled, noise, penalty
        )
        return sgd_estimate(run, saved.terms)
    if penalty:
        return penalised_estimate(solution, penalty)
    estimate = classical_estimate(factorised(solution))
    if errors := saved.sandwich:
        errors.df = errors.clusters - 1 if errors.kind == "cluster" else solution.df_resid
        return replace(estimate, covariance=covariance_from(errors, solution))
    return with_noise(estimate, noise) if noise else estimate


def migrated(saved: SavedModel) -> Fitted:
    """Returns the model, which goes back from a logarithm by the Gaussian factor, as it did."""
    design = design_from(saved.design, len(saved.terms))
    require(saved.terms and design.names == saved.terms, "its terms do not match its formula")
    estimate, notes = _estimate(saved), tuple(Note.remark("saved", text) for text in saved.notes)
    correction = assumed_correction(estimate, inverse_of(design.target))
    require(np.isfinite(correction), "its statistics are impossible")
    return Fitted(design, estimate, saved.rows_read, saved.weighted, notes, correction)
