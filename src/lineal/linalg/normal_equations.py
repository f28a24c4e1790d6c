"""Solves the normal equations from their summary, and estimates the error of the answer.

Write G for the products between terms, d for the columns' norms and C for G⁻¹. If each entry of G
is off by u·dᵢ·dⱼ in a random direction, where u is `PLAIN_NOISE` or `EXTENDED_NOISE`, then to first
order, with s² = Σ (dᵢ βᵢ)² + d²(target):

    βⱼ is off by u·s·‖Cⱼ ∘ d‖,   Cⱼⱼ by u·‖Cⱼ ∘ d‖²,   the residual sum of squares by u·s².
"""

import math
from typing import Any

import numpy as np

from lineal.linalg.arrays import EPSILON, Floats, Ints, row_norms
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.balanced import balanced
from lineal.linalg.block import Columns
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.elimination import Elimination
from lineal.linalg.gram import by_term, gram_matrix, indicators
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.rank import NEGLIGIBLE, ROUNDINGS
from lineal.linalg.refinement import refined, with_exact_totals
from lineal.linalg.sketches import MANY_TERMS, probes
from lineal.linalg.solution import EXTENDED_NOISE, PLAIN_NOISE, Alias, Factorisation
from lineal.linalg.triangular import invert_upper, upper_cholesky

_GROUP_NOISE = 0.4  # sums by cell are rounded only once, so indicators count for less in d

_PROBE_MARGIN = 1.4  # about one estimate in 2,000 is still too low, and then only by a tenth


def _largest(values: Floats) -> Any:
    """Returns `max`, NaN and all, at a third of the cost on a few values."""
    return values[values.argmax()]


def sensitivities(readers: Floats, whitener: Floats, norms: Floats) -> Floats:
    """Returns ‖Cⱼ ∘ d‖ for each j.

    For many terms it is estimated from random directions, and raised.
    """
    if len(norms) < MANY_TERMS:
        return row_norms(readers.dot(whitener * norms))
    return row_norms(readers @ (whitener @ (probes(len(norms)) * norms[:, None]))) * _PROBE_MARGIN


@np.errstate(all="ignore")
def solve_plain(
    moments: Moments,
    origin: Origin,
    columns: Columns,
    rounding: Floats | float,
    without: Ints | None = None,
) -> Factorisation | None:
    """Solves by Cholesky in float64. None where it takes more digits to tell rank or an exact fit.

    The terms that it goes `without` get NaN, and must have no part in the origin's guess.
    """
    exact = with_exact_totals(moments, columns) if columns.groups else None
    gram = gram_matrix(exact or moments, columns)
    size, weight = columns.size, float(moments.dense.high[0, 0])
    products, rank = gram.high, size
    if without is not None:  # unrelated columns stand in for them
        products, rank = products.copy(), size - len(without)
        products[without] = products[:, without] = 0.0
        products[without, without] = 1.0
    norms = np.sqrt(products.diagonal())
    if moments.rows <= size or not min(norms.tolist()) > 1e-120:
        return None
    if (factor := upper_cholesky(products)) is None:
        return None
    inverse = invert_upper(factor)
    if without is not None:
        inverse[without] = 0.0
    residual = float(factor[size, size])
    step, whitener = inverse[:size, size] * -residual, inverse[:size, :size].T
    if exact:
        step = refined(step, gram, whitener)
    noisy = norms
    if columns.groups:
        noisy = norms * np.where(indicators(columns), _GROUP_NOISE, 1.0)
        noisy[0] = norms[0]
    spread = math.hypot(*(inverse[:, size] * noisy).tolist()) * residual
    coef, effects, carried = step, factor[:size, size], 0.0
    if origin.guess is not None:
        guess = np.zeros(size)
        guess[columns.dense] = origin.guess
        coef, effects = step + guess, effects + factor[:size, :size] @ guess
        carried = math.hypot(*(guess * norms[:size]).tolist())

    shift = by_term(columns, origin.shift)
    offsets, sizes = np.abs(shift), np.abs(coef)
    tolerance = offsets * math.sqrt(weight) + norms
    tolerance *= rounding if isinstance(rounding, float) else by_term(columns, rounding)
    tolerance[size] += sizes.dot(tolerance[:size])
    if not _largest(tolerance.dot(np.abs(inverse))) * ROUNDINGS < 1:
        return None

    level = cancelled = 0.0
    readers = whitener.T  # row j reads coefficient j from the whitened effects
    if columns.intercept:
        level = float(coef[0] + shift[size])
        cancelled = float(offsets[:size].dot(sizes)) + abs(level)
        coef[0] = level - shift[:size].dot(coef)
        readers = readers.copy()
        readers[0] -= shift[:size].dot(readers)
    unit_se = row_norms(readers)
    sensitivity = sensitivities(readers, whitener, noisy[:size])
    coef_error = sensitivity * (PLAIN_NOISE * spread)
    if exact:
        noisy = norms * ~indicators(columns)
        coef_error = sensitivities(readers, whitener, noisy[:size]) * (PLAIN_NOISE * spread)
        coef_error += unit_se * (EPSILON * spread)  # each value was rounded as it was shifted
    if carried:
        coef_error += unit_se * (EPSILON * carried)
    coef_error[0] += EPSILON * cancelled
    sigma = residual / math.sqrt(moments.rows - rank)
    coef_error /= np.maximum(np.abs(coef), sigma * unit_se)
    sensitivity /= unit_se
    if without is not None:
        coef_error[without] = sensitivity[without] = 0.0
        coef[without] = unit_se[without] = np.nan
    error = max(
        _largest(coef_error),
        PLAIN_NOISE / 2 * (_largest(sensitivity) ** 2 + (spread / residual) ** 2)
        + EPSILON * carried / residual,
    )
    explained = math.hypot(*effects[int(columns.intercept) :].tolist())
    return Factorisation(
        coef,
        shift[:size],
        level,
        moments.rows,
        weight,
        moments.log_weights,
        residual,
        explained,
        (),
        whitener,
        unit_se,
        error=float(error) if math.isfinite(error) else math.inf,
    )


@np.errstate(all="ignore")
def solve_extended(
    moments: Moments, origin: Origin, columns: Columns, rounding: Floats | float, job_cells: int = 0
) -> Factorisation:
    """Solves in double-double, deciding rank as it goes."""
    assert origin.scale is not None
    size, weight = columns.size, float(moments.dense.high[0, 0])
    gram, shift, scale, norms, _, tolerance = balanced(moments, origin, columns, rounding)
    compiled = suits_kernels(job_cells or moments.rows * (size + 1))
    done = Elimination(gram, tolerance, moments.rows, compiled)

    fit = -done.relations.pop(size)[:size]
    spread = math.hypot(*(fit.high * norms[:size]).tolist(), norms[size])
    inverse = done.work[:size, size + 1 : -1]
    readers, scaled_coef, level = inverse.high.T.copy(), fit.high.copy(), 0.0
    if columns.intercept:
        reader = -shift[:size] * scale[:size] / scale[0]
        reader[0] = 1.0
        offset = Double(shift[size] * scale[size] / scale[0])
        scaled_coef[0] = (row_products(Double(reader[None]), fit[None]) + offset).high.item()
        readers[0] = row_products(Double(reader[None]), inverse).high
        level = float((fit[0] + offset).high * scale[0] / scale[size])
    unit_se = row_norms(readers)
    sensitivity = sensitivities(readers, inverse.high, norms[:size])
    coef_error = EXTENDED_NOISE * spread * sensitivity
    if done.residual:
        sigma = done.residual / math.sqrt(moments.rows - size + len(done.relations))
        se_error = (
            EXTENDED_NOISE / 2 * ((sensitivity / unit_se) ** 2 + (spread / done.residual) ** 2)
        )
        errors = np.maximum(coef_error / np.maximum(np.abs(scaled_coef), sigma * unit_se), se_error)
    else:
        # An exact fit has no standard errors to hide in: what is only noise becomes zero.
        scaled_coef[np.abs(scaled_coef) <= coef_error] = 0.0
        errors = coef_error / np.maximum(np.abs(scaled_coef), EPSILON * spread * unit_se)

    coef = scaled_coef * (scale[:size] / scale[size])
    coef[list(done.relations)] = unit_se[list(done.relations)] = np.nan
    typical_root_weight = math.sqrt(weight / moments.rows)
    aliases = []
    for term, relation in done.relations.items():
        # Entries that only fit rounding noise would name innocent terms.
        real = np.abs(relation.high * norms) > NEGLIGIBLE * norms[term]
        real[term] = True
        entries = np.where(real, relation.high * scale / scale[term], 0.0)[:size]
        dropped = float(np.abs(relation.high * norms)[~real].sum())
        slack = (done.slack[term] + dropped) / scale[term] / typical_root_weight
        aliases.append(Alias(term, entries, float(slack)))
    effects = done.work.high[int(columns.intercept) : size, size]
    return Factorisation(
        coef,
        shift[:size],
        level,
        moments.rows,
        weight,
        moments.log_weights,
        float(done.residual / scale[size]),
        float(np.linalg.norm(effects) / scale[size]),
        tuple(aliases),
        inverse.high * scale[:size],
        unit_se * scale[:size],
        float(np.nanmax(errors, initial=0.0)),
    )
