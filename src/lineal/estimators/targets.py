"""Least squares for several targets on the same rows, with one factorisation.

Each target gets the error estimate that `normal_equations` explains. A close fit is corrected by a
second pass over its residuals. One that still lacks digits is marked, for a fit of its own.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.least_squares import allowed_error, least_squares
from lineal.estimators.saturated import is_wide
from lineal.estimators.targets_pass import SharedSums, of_targets, residual_sums, shared_sums
from lineal.execution.threads import blas_for
from lineal.inference.covariance import whitened
from lineal.linalg.arrays import EPSILON, Floats, Ints, Mask, row_norms
from lineal.linalg.block import Columns, LinearMap, NotFinite
from lineal.linalg.gram import by_term, gram_matrix
from lineal.linalg.normal_equations import sensitivities, solve_plain
from lineal.linalg.rank import tolerances
from lineal.linalg.solution import PLAIN_NOISE, PROMISED_ERROR, Factorisation
from lineal.linalg.target_sums import TargetSums

_LEAST_SQUARES, _MOST_SQUARES = 1e-240, 1e280  # beyond these, squares may lose digits or overflow
_NEAR_EXACT = 2.0  # times its tolerance: only a fit of its own can say whether it is exact


@dataclass(frozen=True)
class Solutions:
    """A row for each target. Only those that are `solved` mean anything."""

    shared: Factorisation  # with the geometry of the rows, and no target's coefficients
    solved: Mask
    gappy: Mask  # whether a target's sums were not finite
    coef: Floats
    level: Floats
    residual_norm: Floats
    explained_norm: Floats
    error: Floats

    def solution(self, target: int) -> Factorisation:
        return replace(
            self.shared,
            coef=self.coef[target].copy(),
            level=float(self.level[target]),
            residual_norm=float(self.residual_norm[target]),
            explained_norm=float(self.explained_norm[target]),
            error=float(self.error[target]),
        )

    def fitted(self, columns: Columns, targets: Ints) -> LinearMap:
        """Returns the map from a block to the fitted values of some targets."""
        coef = np.nan_to_num(self.coef[targets])
        if columns.intercept:
            coef[:, 0] = self.level[targets]
        return LinearMap(columns, coef.T, self.shared.shift)


class _Step(NamedTuple):
    about_shift: Floats  # the coefficients of the shifted columns, for the centred targets
    coef: Floats
    residual_norm: Floats
    effects: Floats
    error: Floats


class _Solver:
    """Solves for targets from their sums, given the factorisation of the terms."""

    def __init__(self, dataset: Dataset, sums: SharedSums, shared: Factorisation) -> None:
        self._columns, self._shared = (columns := dataset.columns), shared
        norms = np.sqrt(gram_matrix(sums.moments, columns).high.diagonal())
        offsets = np.abs(by_term(columns, sums.origin.shift)) * math.sqrt(shared.weight)
        self._tolerance = tolerances(columns, dataset.rounding, offsets, norms)[:-1]
        self._norms, self._kept = norms[:-1], ~np.isnan(shared.coef)
        self._readers = whitened(shared, columns.intercept)
        self._sensitivity = sensitivities(self._readers, shared.whitener, self._norms)
        # The whitener was itself rounded, which its largest scaled column magnifies.
        self._rounded = EPSILON * float((row_norms(shared.whitener.T) * self._norms).max())

    def step(
        self, sums: TargetSums, centres: Floats, rounding: Floats, guess: Floats | None = None
    ) -> _Step:
        shared, norms = self._shared, self._norms
        effects = sums.by_term(self._columns).T @ shared.whitener.T
        step, size = effects @ shared.whitener, np.sqrt(sums.squares)
        residual = np.sqrt(sums.squares - np.vecdot(effects, effects))
        spread = np.hypot(row_norms(step * norms), size)
        about = step if guess is None else step + guess
        carried = np.zeros(len(size)) if guess is None else row_norms(guess * norms)
        coef = about.copy()
        noise = self._rounded * size + EPSILON * carried
        coef_error = np.outer(PLAIN_NOISE * spread, self._sensitivity)
        coef_error += np.outer(noise, shared.unit_se)
        if self._columns.intercept:
            level = about[:, 0] + centres
            coef[:, 0] = level - about @ shared.shift
            coef_error[:, 0] += EPSILON * (np.abs(about) @ np.abs(shared.shift) + np.abs(level))
        se = np.outer(residual / math.sqrt(shared.df_resid), shared.unit_se)
        error = np.maximum(
            (coef_error / np.maximum(np.abs(coef), se))[:, self._kept].max(axis=1),
            (PLAIN_NOISE / 2 * spread**2 + self._rounded * size * row_norms(effects)) / residual**2
            + EPSILON * carried / residual,
        )
        whole = np.abs(centres) * math.sqrt(shared.weight) + size + carried
        blur = np.abs(about) @ self._tolerance + 2 * rounding * whole
        error[~(residual > _NEAR_EXACT * blur) | ~(sums.squares > _LEAST_SQUARES)] = np.inf
        coef[:, ~self._kept] = np.nan
        return _Step(about, coef, residual, effects, error)


def _geometry(dataset: Dataset, sums: SharedSums, allowed: float, target: int) -> Factorisation:
    """Factorises the terms, from the sums if they are enough, and else by a fit of one target."""
    dense = sums.moments.dense.map(np.copy)
    dense.high[-1, -1] = dense.high[0, 0]  # as of a target that no term explains
    moments = replace(sums.moments, dense=dense)
    plain = solve_plain(moments, sums.origin, dataset.columns, dataset.rounding)
    return plain if plain and plain.error <= allowed else least_squares(of_targets(dataset, target))


@np.errstate(all="ignore")
def shared_least_squares(dataset: Dataset, rounding: Floats) -> Solutions | None:
    """Returns None where no target can be solved with others. `rounding` is each target's."""
    first = dataset.sample()
    if is_wide(dataset, first):
        return None
    with blas_for(dataset.cells_in_memory + first.target.size, first.rough_terms):
        try:
            sums = shared_sums(dataset)
        except NotFinite:
            return None
        squares, columns = sums.targets.squares, dataset.columns
        sound = (squares > _LEAST_SQUARES) & (squares < _MOST_SQUARES)
        if not sound.any() or sums.moments.rows <= columns.size:
            return None
        allowed = allowed_error(sums.moments.rows, columns.size, len(squares))
        shared = _geometry(dataset, sums, allowed, int(sound.argmax()))
        same_shift = np.array_equal(shared.shift, by_term(columns, sums.origin.shift)[:-1])
        if shared.error > PROMISED_ERROR or not shared.rank or not same_shift:
            return None
        solver = _Solver(dataset, sums, shared)
        about, coef, residual, effects, error = solver.step(sums.targets, sums.centres, rounding)
        explained = row_norms(effects[:, int(columns.intercept) :])
        close = np.flatnonzero(sound & ~(error <= allowed) & ~(explained < residual))
        if len(close):
            guess = LinearMap(columns, about[close].T, shared.shift)
            left = residual_sums(dataset, sums, close, guess)
            again = solver.step(left, sums.centres[close], rounding[close], about[close])
            about[close], coef[close], residual[close], _, error[close] = again
    level = about[:, 0] + sums.centres if columns.intercept else np.zeros(len(about))
    solved, gappy = sound & (error <= allowed), ~np.isfinite(squares)
    error = np.maximum(error, shared.error)
    return Solutions(shared, solved, gappy, coef, level, residual, explained, error)
