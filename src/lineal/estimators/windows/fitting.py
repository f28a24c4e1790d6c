"""Fits the planned windows, a run of them on each thread."""

import math
from typing import Any, NamedTuple

import numpy as np

from lineal.design.design import Design
from lineal.estimators.huge_rows import is_missed
from lineal.estimators.windows import kernels, sums, sweeps
from lineal.estimators.windows.plan import Plan
from lineal.estimators.windows.rows import Rows
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array, Floats, Ints, aligned_zeros
from lineal.linalg.backends.numba.simd import LANES
from lineal.linalg.rank import roundings
from lineal.linalg.tensors import pieces

_LEAST_RUN = 1 << 15  # windows
_SAMPLE_ROWS = 256
_PIECE_CELLS = 1 << 17
_GROSS_ROUNDING = 1e-9  # so that an exact fit to values of very unequal sizes is not withheld


class Fits(NamedTuple):
    """The results for each input row, and the `states` of each window."""

    coef: Floats
    se: Floats
    sigma: Floats
    r2: Floats
    df: Ints
    forecast: Floats
    states: Array


def _scale(values: Floats, used: Ints) -> float:
    """Returns the power of 4 that takes typical values near 1.

    It changes no digit of any result.
    """
    sizes = np.abs(values[used[:: len(used) // _SAMPLE_ROWS + 1]])
    if not sizes.any():
        sizes = np.abs(values[used])
    if not len(sizes := np.sort(sizes[sizes > 0])):
        return 1.0
    return 4.0 ** -min(max(math.frexp(sizes[len(sizes) // 2])[1] // 2, -500), 500)


@np.errstate(all="ignore")
def _scales_and_units(rows: Rows, design: Design, used: Ints) -> tuple[Floats, Floats]:
    """Returns the kernels' `scales` and `units`.

    The scales are of the terms, the target and the weights.
    """
    columns = design.columns
    scales = np.ones(columns.size + 2)
    scales[design.intercept : -1] = [_scale(each, used) for each in (*rows.numbers.T, rows.target)]
    if rows.weights is not None:
        scales[-1] = _scale(rows.weights, used)
    units = np.zeros((3, columns.size + 1))
    units[sweeps.TO_UNITS] = np.append(scales[:-2], scales[-1] ** -0.5) / scales[-2]
    units[sweeps.ROUNDING] = roundings(columns, design.rounding)
    units[sweeps.IS_CATEGORY, design.intercept : -1] = 1.0
    units[sweeps.IS_CATEGORY, columns.dense] = 0.0
    return scales, units


def _places(size: int) -> Ints:
    """Where each entry of the strips goes in the triangle, and then each of the anchor in a line.

    Entries above the diagonal go to a spare place at the end.
    """
    places, spare = [], size * (size + 1) // 2
    for strip in range(0, size, LANES):
        row, column = np.ogrid[strip:size, strip : strip + LANES]
        places.append(np.where(column <= row, row * (row + 1) // 2 + column, spare).ravel())
    return np.asarray(np.concatenate([*places, np.arange(-(-size // LANES) * LANES)]) * LANES)


def _workspace(size: int, places: Ints, checkpoints: int) -> tuple[Any, ...]:
    padded = -(-size // LANES) * LANES
    entries = len(places) - padded
    tile = aligned_zeros(sums.ANCHOR_ROW + 1, (size // LANES + 1) * LANES)
    tile[: sums.ANCHOR_ROW, [0, size]] = 1.0  # the intercept and the weight, unless they are read
    return (
        np.zeros(sums.MARKS, np.int64),
        tile,
        aligned_zeros(sums.CHECKPOINTS + checkpoints, 2 * entries),
        aligned_zeros(LANES, 2 * entries + padded),
        places,
        aligned_zeros(2, (size * (size + 1) // 2 + 1) * LANES),
        aligned_zeros(sweeps.FACTS + 1, max(padded, sweeps.FACT_COUNT) * LANES),
    )


def _withhold_false_exact_fits(rows: Rows, design: Design, plan: Plan, fits: Fits) -> None:
    """Sets to NaN the windows that seem exact, and yet miss two of three rows that are tried.

    A huge row does that, as `estimators.huge_rows` explains. Sums cannot recover the residuals.
    """
    windows = np.flatnonzero((fits.states | kernels.ALIASED) == kernels.HARD | kernels.ALIASED)
    windows = windows[fits.sigma[plan.order[plan.firsts[windows]]] == 0]
    hidden = np.zeros(len(fits.states), bool)
    rounding = np.maximum(design.rounding, _GROSS_ROUNDING)
    for part in pieces(len(windows), design.columns.size, _PIECE_CELLS):
        some = windows[part]
        coef = np.nan_to_num(fits.coef[plan.order[plan.firsts[some]]])
        first, last, misses = plan.starts[some], plan.stops[some] - 1, np.zeros(len(some))
        for tried in plan.used[[first, (first + last) // 2, last]]:
            ones = np.ones((len(tried), int(design.intercept)))
            matrix = np.hstack([ones, rows.numbers[tried]])
            misses += is_missed(matrix, rows.target[tried], coef, rounding)
        hidden[some] = misses >= 2
    if not hidden.any():
        return
    fits.states[hidden] = kernels.HARD | kernels.HIDDEN_RESIDUALS
    lengths = np.diff(plan.firsts)
    for values in (fits.coef, fits.se, fits.sigma, fits.r2):
        values[plan.order[hidden.repeat(lengths)]] = np.nan
    fits.forecast[plan.order[np.roll(hidden & plan.continues, 1).repeat(lengths)]] = np.nan


def fit_windows(
    rows: Rows, design: Design, plan: Plan, least: int, expanding: bool
) -> tuple[Fits, Ints]:
    """Fits each window that has the `least` rows. Also returns how many each row's window has."""
    count, terms, counts = len(rows.target), design.columns.size, plan.stops - plan.starts
    in_place = not design.keys and rows.placed is None  # window i is that of row i
    fits = Fits(
        np.empty((count, terms)),
        np.empty((count, terms)),
        np.empty(count),
        np.empty(count),
        np.zeros(count, np.int32),
        np.empty(count) if in_place else np.full(count, np.nan),
        np.zeros(len(counts), np.uint8),
    )
    weights = np.empty(0) if rows.weights is None else rows.weights
    data = rows.numbers, rows.target, weights, plan.used
    fixed: list[Any] = [*data, *_scales_and_units(rows, design, plan.used)]
    fixed += plan.starts, plan.stops, plan.firsts, plan.order, plan.continues
    longest, places = int(counts.max()), _places(terms + 1)
    checkpoints = 1 if expanding else longest // sums.BLOCK + 1
    # Each run begins by summing a whole window, so long windows make long runs.
    step = max(_LEAST_RUN, min(8 * longest, -(-len(counts) // 4)))

    def run(first: int) -> None:
        if in_place:  # the rows that this run forecasts
            fits.forecast[first + bool(first) : first + step + 1] = np.nan
        chosen = first + np.flatnonzero(counts[first : first + step] >= least)
        for fit in (kernels.fit_plain, kernels.fit_precise):
            if len(chosen):
                space = _workspace(terms + 1, places, checkpoints)
                arguments: list[Any] = [*fixed, chosen, *space, *fits]
                fit(*arguments)
                chosen = first + np.flatnonzero(fits.states[first : first + step])

    for _ in ordered_map(run, range(0, len(counts), step)):
        pass
    if fits.states.any():
        _withhold_false_exact_fits(rows, design, plan, fits)
    n = counts
    if not in_place:
        n = np.zeros(count, np.int64)
        n[plan.order] = counts.repeat(np.diff(plan.firsts))
    short = np.flatnonzero(n < least)
    for values in (fits.coef, fits.se, fits.sigma, fits.r2):
        values[short] = np.nan
    if rows.offset is not None:
        with np.errstate(all="ignore"):
            fits.forecast[:] += rows.offset
    if rows.usable is not None:  # a row that no fit uses may be infinite
        fits.forecast[np.isinf(fits.forecast)] = np.nan
    return fits, n
