"""Each group's penalised fit at a given alpha, from its sums."""

import numpy as np

from lineal.design.design import Design
from lineal.estimators.each.fits import packed, unpacked
from lineal.estimators.each.sums import Sums
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.quadratic import FromSummary, column_scales
from lineal.estimators.penalised.settings import ElasticNet
from lineal.linalg.arrays import Array, Floats

_SWEEPS = 20  # of coordinate descent, which only has to find the signs
_MOST_INFLATION = 1e4


class _Scaled(FromSummary):
    """One group's loss, in columns that are scaled already."""

    def __init__(self, gram: Floats, cross: Floats, variance: float) -> None:
        self.gram, self.cross, self.variance, self.intercept = gram, cross, variance, False
        self.scale = (gram.diagonal() > 0).astype(np.float64)


def _minima(gram: Floats, cross: Floats, l1: float, l2: float) -> Floats:
    """Solves on the signs that descent suggests. NaN where that is not clearly the minimum."""
    coef = np.zeros(cross.shape)
    diagonal = gram.diagonal(0, 1, 2)
    correlation: Array
    for term in list(range(cross.shape[1])) * (_SWEEPS if l1 else 0):
        coef[:, term] = 0.0
        correlation = cross[:, term] - np.einsum("ij,ij->i", gram[:, term], coef)
        shrunk = np.sign(correlation) * np.maximum(np.abs(correlation) - l1, 0)
        coef[:, term] = np.where(shrunk != 0, shrunk / (diagonal[:, term] + l2), 0.0)
    active = coef != 0 if l1 else diagonal > 0
    norms = np.where(active, np.sqrt(diagonal + l2), np.inf)
    matrix = gram / norms[:, :, None] / norms[:, None, :]
    matrix[:, np.eye(cross.shape[1], dtype=bool)] = 1.0
    singular = ~(np.abs(np.linalg.det(matrix)) > 0)
    matrix[singular] = np.eye(cross.shape[1])
    inverse = np.linalg.inv(matrix)
    found = np.einsum("gij,gj->gi", inverse, (cross - l1 * np.sign(coef)) / norms) / norms + 0.0
    sound = ~singular & (np.abs(inverse).max(axis=(1, 2)) <= _MOST_INFLATION)
    if l1:
        correlation = np.abs(cross - np.einsum("gij,gj->gi", gram, found))
        sound &= np.where(active, found * coef > 0, correlation <= l1).all(axis=1)
    return np.where(sound[:, None], found, np.nan)


@np.errstate(all="ignore")
def solve_penalised(sums: Sums, design: Design, penalty: ElasticNet) -> dict[str, Array]:
    """Returns fields of `Fits`. A group whose squares are out of range gets no weight."""
    first, weight, size = 1 - design.intercept, sums.products[:, 0], design.columns.size
    lower = unpacked(sums.products / weight[:, None])[:, first:, first:]
    overflowed = ~np.asarray(np.isfinite(lower).all(axis=(1, 2)))
    lower[overflowed] = 0.0
    mean, shift = lower[:, :, 0] * design.intercept, sums.shifts[:, first:]
    centred = lower + np.tril(lower, -1).transpose(0, 2, 1) - mean[:, :, None] * mean[:, None, :]
    variances = centred.diagonal(0, 1, 2)
    scales = column_scales(shift, mean, variances, penalty.standardize)
    scale, target_varies = scales[:, :-1], scales[:, -1] > 0
    variance = variances[:, -1] * target_varies
    gram = centred[:, :-1, :-1] * scale[:, :, None] * scale[:, None, :]
    cross = centred[:, -1, :-1] * scale * target_varies[:, None]
    alpha, ratio, gaps = float(penalty.alpha or 0), float(penalty.l1_ratio), np.zeros(len(weight))
    coef = _minima(gram, cross, alpha * ratio, alpha * (1 - ratio))
    for g in np.flatnonzero(np.isnan(coef[:, 0])).tolist():
        loss = _Scaled(gram[g].copy(), cross[g].copy(), float(variance[g]))
        coef[g], gaps[g] = solve_at(loss, alpha, ratio)
    removed = np.einsum("gi,gi->g", coef, 2 * cross - np.einsum("gij,gj->gi", gram, coef))
    coef *= scale
    level = (shift[:, -1] + mean[:, -1] - (coef * mean[:, :-1]).sum(axis=1)) * design.intercept
    if design.intercept:
        coef[:, 0] = level - (coef * shift[:, :-1]).sum(axis=1)
    absent = ~np.asarray(sums.ends[:, :, first : first + size].any(axis=1))
    absent[:, design.columns.dense] = False
    coef[absent | overflowed[:, None]] = np.nan
    return {
        "coef": coef,
        "se": np.full((1, size), np.nan),
        "unit_se": np.full((1, size), np.nan),
        "shift": shift[:, :-1],
        "triangle": packed(np.eye(size))[None],
        "level": level,
        "weight": np.where(overflowed, 0.0, weight),
        "residual_norm": np.sqrt((variance - removed).clip(0) * weight),
        "explained_norm": np.sqrt(removed.clip(0) * weight),
        "error": gaps,
        "means": mean[:, :-1],
    }
