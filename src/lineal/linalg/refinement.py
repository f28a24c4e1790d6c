"""Uses the digits that sums by cell have beyond float64.

A baseline level's sums are what the other levels leave of the whole, so rounding in the whole is
magnified by about the number of levels. But products with an indicator are summed exactly. One step
of refinement against them leaves only the rounding of products between numbers.
"""

from dataclasses import replace

import numpy as np

from lineal.linalg.arrays import Floats, power_of_two_above
from lineal.linalg.block import ONES, Columns
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.moments import Moments
from lineal.linalg.pairings import pairings
from lineal.linalg.tensors import pieces

_STRIP_CELLS = 1 << 15


def with_exact_totals(moments: Moments, columns: Columns) -> Moments | None:
    """Returns the sums with each column's total from its sums by cell; None without categories."""
    width = len(moments.dense.high)
    for pairing, table in zip(pairings(columns.groups, width), moments.tables, strict=True):
        values = columns.groups[pairing.groups[0]].values
        if pairing.groups[1] is None and ONES in values:
            cells = table[values.index(ONES)].map(lambda part: part.reshape(width, -1))
            dense = moments.dense.map(np.copy)
            dense[0] = dense[:, 0] = row_products(cells, Double(np.ones_like(cells.high[:1])))[:, 0]
            return replace(moments, dense=dense)
    return None


def refined(coef: Floats, gram: Double, whitener: Floats) -> Floats:
    """Returns the coefficients after one step of iterative refinement against `gram`."""
    # Products are exact relative to a row's largest entry.
    balance = power_of_two_above(np.sqrt(gram.high.diagonal()))
    mix = Double(np.append(coef, -1.0)[None] * balance)
    strips = (gram[rows] for rows in pieces(len(coef), len(balance), _STRIP_CELLS))
    gaps = [row_products(strip.map(lambda part: part / balance), mix).high for strip in strips]
    return coef - (whitener @ np.concatenate(gaps)[:, 0]) @ whitener
