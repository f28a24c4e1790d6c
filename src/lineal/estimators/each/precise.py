"""The hard fits, and all robust errors: a pass and a solve in double-double for all at once."""

import functools
from typing import NamedTuple

import numpy as np

from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.each.fits import packed, unpacked
from lineal.estimators.each.rows import Change, Rows, total_of
from lineal.estimators.each.solve_kernels import eliminate_each
from lineal.estimators.each.sum_kernels import precise_sums, row_scores
from lineal.estimators.each.sums import Sums, centred_columns
from lineal.inference.covariance import NEGLIGIBLE as NEGLIGIBLE_ERROR
from lineal.inference.scores import LEVERAGE_POWERS, NO_FREEDOM
from lineal.linalg.arrays import EPSILON, Array, Floats, Ints, power_of_two_above
from lineal.linalg.backends.numba.simd import LANES
from lineal.linalg.double_double import Double
from lineal.linalg.rank import NEGLIGIBLE, roundings
from lineal.linalg.solution import EXTENDED_NOISE


class _Origins(NamedTuple):
    shifts: Floats
    scales: Floats  # powers of two; the first is of the weights, and a power of four

    @classmethod
    def of(cls, sums: Sums, chosen: Ints, design: Design) -> "_Origins":
        centred = centred_columns(design)
        low, high = sums.ends[chosen, :, : len(centred)].transpose(1, 0, 2)
        totals = sums.products[chosen[:, None], np.arange(len(centred)).cumsum()]
        means = sums.shifts[chosen] + totals / totals[:, :1]
        means = np.where(np.isfinite(means), means.clip(low, high), low / 2 + high / 2)
        shifts = np.where(centred, means, 0.0)
        top = np.maximum(np.maximum(high - shifts, shifts - low), EPSILON * np.abs(shifts))
        top[:, 0] = np.sqrt(np.where(high[:, 0] > 0, high[:, 0], 0.0))
        scales = 1 / power_of_two_above(top).clip(2.0**-1000, 2.0**1000)
        scales[:, 0] **= 2
        return cls(np.ascontiguousarray(shifts), np.ascontiguousarray(scales))


def _products(origins: _Origins, rows: Rows, own: Ints) -> Floats:
    width = origins.shifts.shape[1]
    row, high, low = (np.zeros((count, width + LANES)) for count in (2, width, width))
    products = np.zeros((len(own), 2, width * (width + 1) // 2))
    precise_sums(
        *rows.arguments, origins.shifts[own], origins.scales[own], row, high, low, products
    )
    return products


def _eliminated(products: Floats, shifts: Floats, rows: Floats, rounding: Floats) -> list[Floats]:
    count, size = len(rows), len(rounding)
    found = [np.zeros((count, *shape)) for shape in ((size, size), (2, size, size), (size,))]
    work = *np.zeros((2, size, 2 * size)), np.zeros(size)
    eliminate_each(np.ascontiguousarray(products), shifts, rows, rounding, *work, *found)
    return found


def _meat(
    origins: _Origins, maps: Floats, power: float, counted: bool, rows: Rows, own: Ints
) -> Floats:
    """Returns the products of the scores, and of the rows of leverage 1, as (groups, 2, 2, ...)."""
    width, size = origins.shifts.shape[1], maps.shape[2] - 1
    scores, origin = (
        np.empty((size + 3, len(rows.columns[0]))),
        (origins.shifts[own], origins.scales[own]),
    )
    row_scores(*rows.arguments, *origin, maps[own], np.zeros((2, width)), scores)
    whitened, (residuals, weights, freedom) = scores[:size], scores[size:]
    copies = rows.columns[width] if counted else 1.0
    freedom = (freedom + (copies - 1)) / copies
    lone = freedom < NO_FREEDOM
    raised = weights * residuals / np.sqrt(copies) / (freedom**power if power else 1.0)
    plain = _Origins(np.zeros((len(own), size + 1)), np.ones((len(own), size + 1)))
    found = np.zeros((len(own), 2, 2, (size + 1) * (size + 2) // 2))
    for part, factors in enumerate((np.where(lone, 0.0, raised), lone * np.sqrt(weights))):
        if factors.any():
            scaled = Rows([weights, *(whitened * factors)], rows.starts, rows.sizes, False)
            found[:, :, part] = _products(plain, scaled, np.arange(len(own)))
    return found


@np.errstate(all="ignore")
def solve_precisely(
    dataset: SourceDataset,
    groups: Groups,
    sums: Sums,
    chosen: Ints,
    errors: str,
    change: Change | None = None,
) -> dict[str, Array]:
    """Returns fields of `Fits` for the chosen groups, after any `change` to their rows."""
    design = dataset.layout.design
    origins, rows = _Origins.of(sums, chosen, design), sums.totals[chosen, 0]
    products = total_of(dataset, groups, chosen, functools.partial(_products, origins), change)
    first, size = 1 - design.intercept, design.columns.size
    offsets = origins.shifts * origins.scales
    factors, maps, slack = _eliminated(
        products, offsets, rows, roundings(design.columns, design.rounding)
    )
    root_scale, scales = np.sqrt(origins.scales[:, :1]), origins.scales.copy()
    scales[:, 0] = 1.0
    scale, unit, offsets = scales[:, first:-1], scales[:, -1:], offsets[:, first:]
    norms = np.sqrt(products[:, 0, np.arange(size + first + 2).cumsum()[1:] - 1])[:, first:]
    aliased, residual = factors.diagonal(0, 1, 2)[:, :-1] == 0, factors[:, -1, -1:]
    relations = maps[:, 0, :-1, :-1].copy()
    maps[:, :, :-1] *= ~aliased[:, None, :, None]
    whitener, coef = maps[:, 0, :-1, :-1], -maps[:, 0, -1, :-1]
    spread = np.linalg.norm(maps[:, 0, -1] * norms, axis=1, keepdims=True)
    inflation = np.linalg.norm(whitener * norms[:, None, :-1], axis=(1, 2))[:, None]
    readers, level = whitener.transpose(0, 2, 1).copy(), np.zeros(len(rows))
    if design.intercept:  # the row of zeros, whose parts may cancel
        level, at_zero = coef[:, 0] + offsets[:, -1], Double(maps[:, 0, :, 0], maps[:, 1, :, 0])
        for j in range(1, size + 1):
            at_zero -= Double(maps[:, 0, :, j], maps[:, 1, :, j]) * Double(offsets[:, j, None])
        readers[:, 0], coef[:, 0] = at_zero.high[:, :-1], -at_zero.high[:, -1]
    unit_se = np.where(aliased, np.nan, np.linalg.norm(readers, axis=2))
    df = (rows - size + aliased.sum(axis=1))[:, None]
    sigma, blur = (
        residual / np.sqrt(np.where(df > 0, df, np.nan)),
        EXTENDED_NOISE * spread * inflation,
    )
    # An exact fit has no standard errors to hide in: what is only noise becomes zero.
    coef[(residual == 0) & (np.abs(coef) <= blur * unit_se)] = 0.0
    error = blur / np.fmax(np.abs(coef) / unit_se, np.where(residual > 0, sigma, EPSILON * spread))
    on_errors = np.where(
        residual > 0, EXTENDED_NOISE / 2 * (inflation**2 + (spread / residual) ** 2), 0.0
    )
    # Entries that only fit rounding noise would name innocent terms.
    parts = np.abs(relations) * norms[:, None, :-1]
    real = (parts > NEGLIGIBLE * norms[:, :-1, None]) | np.eye(size, dtype=bool)
    slack = (slack[:, :-1] + (parts * ~real).sum(axis=2)) / scale
    relations = relations * real / scale[:, :, None]
    triangle = np.where(aliased[:, :, None], relations, whitener * root_scale[:, :, None])
    found = {
        "coef": np.where(aliased, np.nan, coef * (scale / unit)) + 0.0,
        "se": sigma * unit_se * (scale / unit),
        "unit_se": unit_se * scale * root_scale,
        "shift": origins.shifts[:, first:-1],
        "triangle": packed(triangle * scale[:, None, :]),
        "slack": aliased * slack / np.sqrt(products[:, 0, :1] / rows[:, None]),
        "level": level / unit[:, 0],
        "residual_norm": (residual / unit / root_scale)[:, 0],
        "explained_norm": np.linalg.norm(factors[:, 1 - first : -1, -1], axis=1)
        / (unit * root_scale)[:, 0],
        "error": np.fmax(np.fmax.reduce(error, axis=1), on_errors[:, 0]),
    }
    if errors == "classical":
        return found
    power = LEVERAGE_POWERS.get(errors, 0.0)
    meat = functools.partial(_meat, origins, maps, power, design.counts is not None)
    meats = total_of(dataset, groups, chosen, meat, change)
    # The last column is never eliminated, so an empty one follows the scores.
    padded = np.pad(meats[:, :, 0], ((0, 0), (0, 0), (0, size + 2)))
    upper = _eliminated(padded, np.zeros((len(rows), size + 2)), rows, np.zeros(size + 1))[0]
    sizes = (residual > 0) * (np.sqrt(rows[:, None] / df.clip(1)) if errors == "hc1" else 1.0)
    root = upper[:, :-1, :-1].transpose(0, 2, 1) * sizes[:, :, None]
    se, largest = np.linalg.norm(readers @ root, axis=2), np.abs(root).max(axis=(1, 2))[:, None]
    se[se <= NEGLIGIBLE_ERROR * unit_se * largest] = 0.0
    lost = np.where(se > 0, EPSILON * unit_se * largest / se, 0.0)
    found["error"] = np.fmax(found["error"], np.fmax.reduce(lost, axis=1))
    if power and meats[:, 0, 1, 1:].any():  # their products are a projection, and so their own root
        blind = unpacked(meats[:, 0, 1])[:, 1:, 1:]
        found["blind"] = blind = blind + np.tril(blind, -1).transpose(0, 2, 1)
        se[np.linalg.norm(readers @ blind, axis=2) > NEGLIGIBLE_ERROR * unit_se] = np.nan
    found["lone"] = meats[:, 0, 1, 1:].any(axis=1) & (df[:, 0] > 0)
    found["se"] = np.where(aliased | (df <= 0), np.nan, se * (scale / unit))
    return found | {"root": root / (unit * root_scale)[:, :, None]}
