"""Solves `LANES` windows at once by the sweep operator, and estimates the error of each.

`work` holds a lower triangle with a vector in each entry: high parts in its first row, and low
parts in its second. The target comes last. Sweeping every term leaves −C = −G⁻¹ among the terms,
the coefficients in the target's row, and the residual sum of squares in the corner.

The error is that of `linalg.normal_equations`, with ‖Cⱼ ∘ d‖² bounded by Cⱼⱼ · Σ dᵢ² Cᵢᵢ.
"""

import math
from typing import Any

from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.extended import exact_product, plus_product
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    if_greater,
    inlined,
    inner,
    load,
    magnitude,
    maximum,
    splat,
    square_root,
    store,
    two_sum,
)
from lineal.linalg.rank import RESOLUTION, ROUNDINGS
from lineal.linalg.solution import EXTENDED_NOISE, PLAIN_NOISE

# The rows of `lines`, each with a vector for each column. The last has one for each fact.
ANCHOR, SQUARES, COLUMN, COLUMN_LOW, TOLERANCE, SLACK, KEPT, COEF, SE, FACTS = range(10)
FACT_COUNT = 9
ROWS, WEIGHT, DF, EXPLAINED, FIRST_COEF, FIRST_VARIANCE, SIGMA, R2, ERROR = range(
    0, FACT_COUNT * LANES, LANES
)
# The rows of `units`, each with a number for each column. The target's TO_UNITS is for sigma.
TO_UNITS, ROUNDING, IS_CATEGORY = range(3)

_LEAST_NORM = 1e-135  # below it, the low parts of squares underflow


@inlined
def place(i: int, j: int) -> int:
    """Where an entry of the symmetric matrix begins."""
    row = max(i, j)
    return ((row * (row + 1) >> 1) + min(i, j)) * LANES


@inlined
def _reader(lines: Floats, j: int) -> Any:
    """What coefficient j adds to the first one, once the shift to the anchor is undone."""
    return splat(0.0 if j else 1.0) - load(lines, ANCHOR, j * LANES)


@inner
def sweep_plain(work: Floats, lines: Floats, size: int, intercept: bool) -> None:
    """Sweeps every term in float64. A pivot that is not positive leaves NaN."""
    terms, zero = size - 1, splat(0.0)
    explained = zero
    for k in range(terms):
        at = place(k, 0)
        for i in range(size):
            store(lines, COLUMN, i * LANES, load(work, 0, at))
            at += LANES if i < k else (i + 1) * LANES
        pivot = load(lines, COLUMN, k * LANES)
        inverse, at = if_greater(pivot, zero, splat(1.0) / pivot, splat(math.nan)), 0
        if size & 1:  # the other rows go in pairs
            top = load(lines, COLUMN, 0)
            store(work, 0, 0, fma(zero - top * inverse, top, load(work, 0, 0)))
            at = LANES
        for i in range(size & 1, size, 2):
            last, below = load(lines, COLUMN, (i + 1) * LANES), (i + 1) * LANES
            upper, lower = zero - load(lines, COLUMN, i * LANES) * inverse, zero - last * inverse
            for j in range(i + 1):
                value = load(lines, COLUMN, j * LANES)
                store(work, 0, at, fma(upper, value, load(work, 0, at)))
                store(work, 0, at + below, fma(lower, value, load(work, 0, at + below)))
                at += LANES
            store(work, 0, at + below, fma(lower, last, load(work, 0, at + below)))
            at += below + LANES
        at = place(k, 0)
        for i in range(size):
            store(work, 0, at, load(lines, COLUMN, i * LANES) * inverse)
            at += LANES if i < k else (i + 1) * LANES
        store(work, 0, place(k, k), zero - inverse)
        if k or not intercept:
            effect = load(lines, COLUMN, terms * LANES)
            explained = fma(effect * inverse, effect, explained)
    first, variance = load(lines, ANCHOR, terms * LANES), zero
    for i in range(terms):
        reader, part = _reader(lines, i), zero
        for j in range(i):
            part = fma(load(work, 0, place(i, j)), _reader(lines, j), part)
        variance = variance - reader * fma(load(work, 0, place(i, i)), reader, part + part)
        first = fma(reader, load(work, 0, place(terms, i)), first)
    store(lines, FACTS, DF, load(lines, FACTS, ROWS) - splat(float(terms)))
    store(lines, FACTS, EXPLAINED, explained)
    store(lines, FACTS, FIRST_COEF, first)
    store(lines, FACTS, FIRST_VARIANCE, variance)


@inner
def _set_tolerances(work: Floats, lines: Floats, units: Floats, first: int) -> None:
    """Sets each column's tolerance, as `linalg.rank` does.

    With an intercept, `first` is 1 and the sums are now centred.
    """
    zero, root_weight = splat(0.0), square_root(load(lines, FACTS, WEIGHT))
    for j in range(first, units.shape[1]):
        norm = square_root(maximum(load(work, 0, place(j, j)), zero))
        mean = load(lines, ANCHOR, j * LANES) + load(work, 0, place(j, 0)) if first else zero
        rounded = fma(magnitude(mean), root_weight, norm) * splat(ROUNDINGS * units[ROUNDING, j])
        noise = square_root(load(lines, SQUARES, j * LANES) * splat(4 * EXTENDED_NOISE))
        least = noise + splat(_LEAST_NORM)
        store(lines, TOLERANCE, j * LANES, fma(norm, splat(RESOLUTION), rounded + least))


@inner
def sweep_precise(work: Floats, lines: Floats, units: Floats, intercept: bool) -> None:
    """Sweeps in double-double, passing over each term that depends on earlier ones.

    Such a term's row keeps that relation, and its column is zero below it.
    """
    size, zero, one = units.shape[1], splat(0.0), splat(1.0)
    terms, explained, df = size - 1, zero, load(lines, FACTS, ROWS)
    for k in range(size):
        if k == int(intercept):
            _set_tolerances(work, lines, units, k)
        for i in range(size):
            store(lines, COLUMN, i * LANES, load(work, 0, place(i, k)))
            store(lines, COLUMN_LOW, i * LANES, load(work, 1, place(i, k)))
        pivot, slack = load(lines, COLUMN, k * LANES), zero
        for i in range(k + 1):
            part = load(lines, TOLERANCE, i * LANES)
            if i < k:
                part = part * load(lines, COLUMN, i * LANES)
            slack = fma(part, part, slack)
        kept = if_greater(df, zero, if_greater(pivot, slack, one, zero), zero)
        store(lines, KEPT, k * LANES, kept)
        store(lines, SLACK, k * LANES, slack)
        if k == terms:
            store(work, 0, place(k, k), if_greater(kept, zero, pivot, zero))
            break
        df, inverse = df - kept, if_greater(kept, zero, one / pivot, zero)
        unit, unit_low = exact_product(pivot, load(lines, COLUMN_LOW, k * LANES), inverse, zero)
        inverse_low, at = ((one - unit) - unit_low) * inverse, 0
        for i in range(size):
            value, rest = load(lines, COLUMN, i * LANES), load(lines, COLUMN_LOW, i * LANES)
            by, by_low = exact_product(value, rest, zero - inverse, zero - inverse_low)
            for j in range(i + 1):
                value, rest = load(lines, COLUMN, j * LANES), load(lines, COLUMN_LOW, j * LANES)
                value, rest = plus_product(
                    load(work, 0, at), load(work, 1, at), by, by_low, value, rest
                )
                store(work, 0, at, value)
                store(work, 1, at, rest)
                at += LANES
        for i in range(size):
            value, rest = load(lines, COLUMN, i * LANES), load(lines, COLUMN_LOW, i * LANES)
            by = inverse + (one - kept) if i < k else inverse
            if i == k:
                value, rest = zero - one, zero
            value, rest = exact_product(value, rest, by, inverse_low)
            value, rest = two_sum(value, rest)
            store(work, 0, place(i, k), value)
            store(work, 1, place(i, k), rest)
        if k or not intercept:
            effect = load(lines, COLUMN, terms * LANES)
            explained = fma(effect * inverse, effect, explained)
    first, first_low, variance, variance_low = load(lines, ANCHOR, terms * LANES), zero, zero, zero
    for i in range(size):
        part, part_low = (first, first_low) if i == terms else (zero, zero)
        for j in range(terms):
            reader, at = _reader(lines, j) * load(lines, KEPT, j * LANES), place(i, j)
            part, part_low = plus_product(
                part, part_low, load(work, 0, at), load(work, 1, at), reader, zero
            )
        if i == terms:
            first = part
        else:
            reader = zero - _reader(lines, i) * load(lines, KEPT, i * LANES)
            variance, variance_low = plus_product(
                variance, variance_low, part, part_low, reader, zero
            )
    store(lines, FACTS, DF, df)
    store(lines, FACTS, EXPLAINED, explained)
    store(lines, FACTS, FIRST_COEF, first)
    store(lines, FACTS, FIRST_VARIANCE, variance)


@inner
def finish(work: Floats, lines: Floats, units: Floats, precise: bool) -> None:
    """Fills in the coefficients, their errors, sigma, R² and the estimate of rounding error.

    After a plain sweep that is infinite where the data's own rounding may decide rank.
    """
    terms, zero, one = units.shape[1] - 1, splat(0.0), splat(1.0)
    noise = splat(EXTENDED_NOISE if precise else PLAIN_NOISE)
    weight, df = load(lines, FACTS, WEIGHT), load(lines, FACTS, DF)
    residual = load(work, 0, place(terms, terms))
    inflation = spread = read = cancelled = blur = target_blur = zero
    for j in range(terms + 1):
        squares, anchor = load(lines, SQUARES, j * LANES), load(lines, ANCHOR, j * LANES)
        coef, unit = one, zero
        if j < terms:
            coef, unit = load(work, 0, place(terms, j)), zero - load(work, 0, place(j, j))
        reader, rounding = _reader(lines, j), splat(units[ROUNDING, j] ** 2)
        uncertain = fma(fma(anchor * anchor, weight, squares), rounding, splat(_LEAST_NORM**2))
        inflation, spread = fma(squares, unit, inflation), fma(squares * coef, coef, spread)
        read, cancelled = fma(reader * unit, reader, read), cancelled + magnitude(reader * coef)
        blur, target_blur = fma(uncertain, unit, blur), fma(uncertain * coef, coef, target_blur)
    sigma = if_greater(df, zero, square_root(residual / df), splat(math.nan))
    reach, worst = square_root(spread * inflation), zero
    for j in range(terms):
        coef, unit = load(work, 0, place(terms, j)), zero - load(work, 0, place(j, j))
        unit_se = square_root(unit)
        off = reach * unit_se
        if not j:
            coef, unit = load(lines, FACTS, FIRST_COEF), load(lines, FACTS, FIRST_VARIANCE)
            off = fma(cancelled, splat(0.25), square_root(spread * fma(unit, inflation, read)))
            unit_se = square_root(unit)
        off, se = off * noise, sigma * unit_se
        worst = maximum(off / maximum(se, magnitude(coef)), worst)
        # An exact fit has no standard errors to hide in: what is only noise becomes zero.
        coef = if_greater(residual, zero, coef, if_greater(magnitude(coef), off, coef, zero))
        store(lines, COEF, j * LANES, coef * splat(units[TO_UNITS, j]))
        store(lines, SE, j * LANES, se * splat(units[TO_UNITS, j]))
    read = if_greater(read, zero, read / magnitude(load(lines, FACTS, FIRST_VARIANCE)), zero)
    error = maximum(worst, (inflation + read + spread / residual) * noise * splat(0.5))
    if precise:
        error = if_greater(residual, zero, error, zero)
    else:
        margin, never = splat(8 * ROUNDINGS**2), splat(math.inf)
        error = if_greater(one, margin * blur * splat(float(terms)), error, never)
        error = if_greater(residual, margin * target_blur, error, never)
    explained = load(lines, FACTS, EXPLAINED)
    store(lines, FACTS, SIGMA, sigma * splat(units[TO_UNITS, terms]))
    store(lines, FACTS, R2, explained / (explained + residual))
    store(lines, FACTS, ERROR, error)
