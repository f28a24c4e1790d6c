"""Fits a run of windows: all of them in float64, and then the hard ones in double-double."""

import math
from typing import Any

import numpy as np

from lineal.estimators.windows.sums import gather, into_lanes
from lineal.estimators.windows.sweeps import (
    ANCHOR,
    COEF,
    DF,
    ERROR,
    FACTS,
    IS_CATEGORY,
    KEPT,
    R2,
    ROWS,
    SE,
    SIGMA,
    SLACK,
    SQUARES,
    WEIGHT,
    finish,
    place,
    sweep_plain,
    sweep_precise,
)
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.extended import plus_product
from lineal.linalg.backends.numba.simd import LANES, inlined, inner, kernel, load, store, two_sum
from lineal.linalg.rank import NEGLIGIBLE, RELATION_TOLERANCE
from lineal.linalg.solution import PROMISED_ERROR

# The bits of a window's state.
HARD, ALIASED, ABSENT_LEVEL, FEW_DIGITS, OVERFLOWED, HIDDEN_RESIDUALS = 1, 2, 4, 8, 16, 32


@inlined
def _load_windows(
    data: Any, starts: Ints, stops: Ints, chosen: Ints, space: Any, precise: bool
) -> None:
    """Puts the sums of the first windows in `work`, and what else is known of them in `lines`."""
    marks, tile, sums, batch, places, work, lines = space
    gather(data, starts, stops, chosen, marks, tile, sums, batch, precise)
    entries = sums.shape[1] // 2
    for part in range(2 if precise else 1):
        into_lanes(batch, part * entries, places[:entries], work, part)
    into_lanes(batch, 2 * entries, places[entries:], lines, int(ANCHOR))
    for j in range(len(data[4]) - 1):
        store(lines, SQUARES, j * LANES, load(work, 0, place(j, j)))
    store(lines, FACTS, WEIGHT, load(work, 0, 0))  # it matters only with an intercept
    for lane in range(LANES):
        window = chosen[min(lane, len(chosen) - 1)]
        lines[FACTS, ROWS + lane] = stops[window] - starts[window]


@inlined
def _write(lines: Floats, lane: int, row: int, out: Any) -> None:
    coef, se, sigma, r2, df = out
    to = np.uintp(row)
    for j in range(coef.shape[1]):
        at = np.uintp(j * LANES + lane)
        coef[to, j], se[to, j] = lines[COEF, at], lines[SE, at]
    sigma[to], r2[to] = lines[FACTS, SIGMA + lane], lines[FACTS, R2 + lane]
    df[to] = lines[FACTS, DF + lane]


@kernel
def fit_plain(
    numbers_in: Floats,
    target_in: Floats,
    weights_in: Floats,
    rows: Ints,
    scales: Floats,
    units: Floats,
    starts: Ints,
    stops: Ints,
    firsts: Ints,
    order: Ints,
    continues: Array,
    chosen: Ints,
    marks: Ints,
    tile: Floats,
    sums: Floats,
    batch: Floats,
    places: Ints,
    work: Floats,
    lines: Floats,
    coef: Floats,
    se: Floats,
    sigma: Floats,
    r2: Floats,
    df: Ints,
    forecast: Floats,
    states: Array,
) -> None:
    """Fits the `chosen` windows, and marks as `HARD` those that may lack the promised digits."""
    data = numbers_in, target_in, weights_in, rows, scales
    space, out = (marks, tile, sums, batch, places, work, lines), (coef, se, sigma, r2, df)
    terms, width, precise = coef.shape[1], numbers_in.shape[1], False
    first, fit = terms - width, terms * (terms + 1) // 2 * LANES
    for at in range(0, len(chosen), LANES):
        _load_windows(data, starts, stops, chosen[at:], space, precise)
        sweep_plain(work, lines, terms + 1, first > 0)
        finish(work, lines, units, precise)
        for lane in range(min(LANES, len(chosen) - at)):
            window = chosen[at + lane]
            if not lines[FACTS, ERROR + lane] <= PROMISED_ERROR / 2:
                states[window] = HARD
                continue
            for position in range(firsts[window], firsts[window + 1]):
                _write(lines, lane, order[position], out)
            if not continues[window]:
                continue
            for position in range(firsts[window + 1], firsts[window + 2]):
                row, total = np.uintp(order[position]), work[0, fit + lane] if first else 0.0
                for j in range(width):
                    cell = np.uintp((first + j) * LANES + lane)
                    shifted = numbers_in[row, j] * scales[np.uintp(first + j)] - lines[ANCHOR, cell]
                    total += work[0, np.uintp(fit) + cell] * shifted
                forecast[row] = (total + lines[ANCHOR, terms * LANES + lane]) / scales[terms]


@inner
def _blank(work: Floats, lines: Floats, units: Floats, lane: int, intercept: bool) -> int:
    """Sets to NaN what a window cannot tell, and returns its state.

    A level that is aliased takes along the terms of its relation, which would otherwise be
    measured from another baseline than their names say.
    """
    terms, state, squares = units.shape[1] - 1, 0, 0.0
    for k in range(terms + 1):
        squares += lines[SQUARES, k * LANES + lane]
    if not squares < 1e290:
        for k in range(terms):
            lines[COEF, k * LANES + lane] = lines[SE, k * LANES + lane] = math.nan
        lines[FACTS, SIGMA + lane] = lines[FACTS, R2 + lane] = math.nan
        return OVERFLOWED
    for k in range(terms):
        at = k * LANES + lane
        if lines[KEPT, at]:
            continue
        lines[COEF, at] = lines[SE, at] = math.nan
        state |= ABSENT_LEVEL if units[IS_CATEGORY, k] else ALIASED
        if not units[IS_CATEGORY, k]:
            continue
        least, constant = NEGLIGIBLE * math.sqrt(lines[SQUARES, at]), lines[ANCHOR, at]
        sizes = abs(constant)
        for i in range(k):
            other, share = i * LANES + lane, work[0, place(k, i) + lane]
            if not abs(share) * math.sqrt(lines[SQUARES, other]) > least:
                continue
            part = share if intercept and not i else -share * lines[ANCHOR, other]
            constant, sizes = constant + part, sizes + abs(part)
            if i or not intercept:
                lines[COEF, other] = lines[SE, other] = math.nan
        if abs(constant) > NEGLIGIBLE * sizes:
            lines[COEF, lane] = lines[SE, lane] = math.nan
    return state if lines[FACTS, ERROR + lane] <= PROMISED_ERROR else state | FEW_DIGITS


@inner
def _forecast(values: Floats, scales: Floats, work: Floats, lines: Floats, lane: int) -> float:
    """Forecasts one row. It is NaN if the row breaks a relation that made a term aliased."""
    terms = len(scales) - 2
    first = terms - len(values)
    for k in range(terms + 1):
        at = k * LANES + lane
        if k < terms and lines[KEPT, at]:
            continue
        total, low, sizes = lines[ANCHOR, at], 0.0, 0.0
        if k < terms:
            total, low = two_sum(total, -values[k - first] * scales[k] if k >= first else -1.0)
        for i in range(k):
            value = values[i - first] * scales[i] if i >= first else 1.0
            value, rest = two_sum(value, -lines[ANCHOR, i * LANES + lane])
            share, share_low = work[0, place(k, i) + lane], work[1, place(k, i) + lane]
            total, low = plus_product(total, low, value, rest, share, share_low)
            sizes += abs(value * share)
        if k == terms:
            return float(total / scales[terms])
        rows_by_weight = lines[FACTS, ROWS + lane] / lines[FACTS, WEIGHT + lane] if first else 1.0
        slack = math.sqrt(lines[SLACK, at] * rows_by_weight)
        if not abs(total) <= slack + RELATION_TOLERANCE * sizes:
            break
    return math.nan


@kernel
def fit_precise(
    numbers_in: Floats,
    target_in: Floats,
    weights_in: Floats,
    rows: Ints,
    scales: Floats,
    units: Floats,
    starts: Ints,
    stops: Ints,
    firsts: Ints,
    order: Ints,
    continues: Array,
    chosen: Ints,
    marks: Ints,
    tile: Floats,
    sums: Floats,
    batch: Floats,
    places: Ints,
    work: Floats,
    lines: Floats,
    coef: Floats,
    se: Floats,
    sigma: Floats,
    r2: Floats,
    df: Ints,
    forecast: Floats,
    states: Array,
) -> None:
    """Fits the `chosen` windows in double-double, deciding the rank of each."""
    data = numbers_in, target_in, weights_in, rows, scales
    space, out = (marks, tile, sums, batch, places, work, lines), (coef, se, sigma, r2, df)
    intercept, precise = coef.shape[1] > numbers_in.shape[1], True
    for at in range(0, len(chosen), LANES):
        _load_windows(data, starts, stops, chosen[at:], space, precise)
        sweep_precise(work, lines, units, intercept)
        finish(work, lines, units, precise)
        for lane in range(min(LANES, len(chosen) - at)):
            window = chosen[at + lane]
            states[window] = HARD | _blank(work, lines, units, lane, intercept)
            for position in range(firsts[window], firsts[window + 1]):
                _write(lines, lane, order[position], out)
            if continues[window] and not states[window] & OVERFLOWED:
                for position in range(firsts[window + 1], firsts[window + 2]):
                    row = order[position]
                    forecast[row] = _forecast(numbers_in[row], scales, work, lines, lane)
