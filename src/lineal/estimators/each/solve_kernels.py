"""Solves each group's normal equations, as `linalg.normal_equations` does for one fit.

The error estimates are those of that module, with ‖Cⱼ ∘ d‖ at its bound √Cⱼⱼ · ‖W·diag(d)‖.
`facts` gets each fit's level, residual norm, explained norm and error.
"""

import math

from lineal.linalg.arrays import EPSILON, Floats, Mask
from lineal.linalg.backends.numba.elimination import normalise_row, squared_slack
from lineal.linalg.backends.numba.extended import plus_product
from lineal.linalg.backends.numba.simd import kernel
from lineal.linalg.rank import RESOLUTION, ROUNDINGS
from lineal.linalg.solution import PLAIN_NOISE


@kernel
def solve_plain(
    products: Floats,
    shifts: Floats,
    noise: Floats,
    empty: Mask,
    rows_in: Floats,
    rounding: Floats,
    factor: Floats,
    inverse: Floats,
    work: Floats,
    coef: Floats,
    unit_se: Floats,
    triangle: Floats,
    facts: Floats,
) -> None:
    """Solves each group by Cholesky in float64.

    `empty` marks the columns that are 0 about their shift. A hard fit's error is infinite.
    """
    size = coef.shape[1]
    first = shifts.shape[1] - size - 1
    for g in range(len(coef)):
        rank, sound, root_weight = 0, True, math.sqrt(products[g, 0])
        inflation = spread = 0.0
        facts[g, 3] = math.inf
        for i in range(size + 1):
            row = (i + first) * (i + first + 1) // 2 + first
            square = products[g, row + i]
            work[0, i] = square + noise[g, i + first]
            work[1, i] = (abs(shifts[g, i + first]) * root_weight + math.sqrt(square)) * rounding[i]
            for k in range(i + 1):
                total = products[g, row + k]
                for j in range(k):
                    total -= factor[i, j] * factor[k, j]
                factor[i, k] = total * inverse[k, k] if k < i else total
            scale = 0.0
            if i == size or not empty[g, i + first]:
                if not (1e-240 < square < 1e240 and factor[i, i] > 0):
                    sound = False
                    break
                rank, scale = rank + 1, 1 / math.sqrt(factor[i, i])
            inverse[i, i], spread, blur = scale, scale * scale * work[0, i], scale * work[1, i]
            for j in range(i):
                total = 0.0
                for k in range(j, i):
                    total -= factor[i, k] * inverse[k, j]
                value = inverse[i, j] = total * scale
                spread, blur = spread + value * value * work[0, j], blur + abs(value) * work[1, j]
            inflation += spread if i < size else 0.0
            if not 2 * ROUNDINGS * blur < 1:
                sound = False
                break
        if not sound or rows_in[g] < rank:
            continue
        residual, explained, taken, cancelled, reader = 1 / inverse[size, size], 0.0, 0.0, 0.0, 0.0
        for i in range(size):
            value = coef[g, i] = -inverse[size, i] * residual
            taken += value * shifts[g, i + first]
            cancelled += abs(value * shifts[g, i + first])
            explained += factor[size, i] ** 2 if i + first else 0.0
            total, part = 0.0, inverse[i, 0]
            for j in range(i + 1):
                triangle[g, i * (i + 1) // 2 + j] = inverse[i, j]
                part -= inverse[i, j] * shifts[g, j + first]
            for k in range(i, size):
                total += inverse[k, i] ** 2
            unit_se[g, i], reader = math.sqrt(total), reader + part * part
            if not inverse[i, i]:
                coef[g, i] = unit_se[g, i] = math.nan
                triangle[g, i * (i + 1) // 2 + i] = 1.0
        error, level = PLAIN_NOISE / 2 * (inflation + spread), 0.0
        if not first:
            level = coef[g, 0] + shifts[g, size]
            coef[g, 0], unit_se[g, 0] = level - taken, math.sqrt(reader)
        sigma = residual / math.sqrt(rows_in[g] - rank + 1)
        blur = PLAIN_NOISE * math.sqrt(spread * inflation) * residual
        for i in range(size):
            off = blur * unit_se[g, i] + (0.0 if i + first else EPSILON * (cancelled + abs(level)))
            against = max(abs(coef[g, i]), sigma * unit_se[g, i])
            if off > error * against:
                error = off / against
        facts[g, 0], facts[g, 1], facts[g, 2] = level, residual, math.sqrt(explained)
        facts[g, 3] = error


@kernel
def eliminate_each(
    products: Floats,
    shifts: Floats,
    rows: Floats,
    rounding: Floats,
    high: Floats,
    low: Floats,
    tolerance: Floats,
    factors: Floats,
    maps: Floats,
    slack: Floats,
) -> None:
    """Cholesky in double-double on [G | I], passing over dependent columns.

    `maps` gets the whitener, with its relation in the row of a dependent column, and of the last.
    Such a row of `factors` is 0, but that the last has the residual norm. `shifts` are scaled.
    """
    size = len(rounding)
    first = shifts.shape[1] - size
    for g in range(len(rows)):
        left = rows[g]
        for i in range(size):
            for j in range(size):
                at = (max(i, j) + first) * (max(i, j) + first + 1) // 2 + min(i, j) + first
                high[i, j], low[i, j] = products[g, 0, at], products[g, 1, at]
                high[i, size + j], low[i, size + j] = 1.0 if i == j else 0.0, 0.0
            norm = math.sqrt(high[i, i])
            offset = abs(shifts[g, i + first]) * math.sqrt(products[g, 0, 0])
            tolerance[i] = (offset + norm) * rounding[i] * ROUNDINGS + RESOLUTION * norm
        for i in range(size):
            end, pivot, squares = size + i + 1, high[i, i], squared_slack(high, i, tolerance)
            slack[g, i] = math.sqrt(squares)
            if left > 0 and pivot > squares and i == size - 1:
                factors[g, i, i] = math.sqrt(pivot)
            elif left > 0 and pivot > squares:
                left -= 1
                normalise_row(high, low, i, end)
                for k in range(i, size):
                    factors[g, i, k] = high[i, k]
                for k in range(i + 1, size):
                    for j in range(k, end):
                        high[k, j], low[k, j] = plus_product(
                            high[k, j], low[k, j], -high[i, k], -low[i, k], high[i, j], low[i, j]
                        )
            for j in range(i + 1):
                maps[g, 0, i, j], maps[g, 1, i, j] = high[i, size + j], low[i, size + j]
