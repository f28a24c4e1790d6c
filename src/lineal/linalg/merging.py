"""Brings extended summaries that were taken apart to one origin and one numbering of levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.double_double import Double, two_sum
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.pairings import pairings


def _scale(origin: Origin) -> Floats:
    assert origin.scale is not None
    return origin.scale


def _all_zero(moments: Moments, origin: Origin) -> Mask:
    """Marks the tile's columns that are 0 in every row."""
    width = len(origin.shift) + 1
    used = np.zeros(len(_scale(origin)), bool)
    used[:width] = (moments.dense.high.diagonal() != 0) | (np.append(1, origin.shift) != 0)
    for pairing, table in zip(pairings(moments.groups, width), moments.tables, strict=True):
        used[pairing.left] |= table.high.reshape(len(pairing.left), -1).any(axis=1)
    return ~used


def common_origin(*sides: tuple[Moments, Origin]) -> Origin:
    """The heavier side's shift, so that few rows move, and scales that fit the larger values."""
    heavier = max(sides, key=lambda side: float(side[0].dense.high[0, 0]))
    # A column of zeros suits any scale.
    scales = [np.where(_all_zero(m, o), np.inf, _scale(o)) for m, o in sides]
    scale = np.minimum(*scales)
    return Origin(heavier[1].shift, scale=np.where(np.isinf(scale), 1.0, scale))


def rebased(moments: Moments, old: Origin, new: Origin) -> Moments:
    """Returns the sums about a new origin.

    Each tile column becomes ratio · itself + offset · the first, all in double-double.
    """
    width, ratio = len(old.shift) + 1, _scale(new) / _scale(old)
    offset = Double(*two_sum(np.append(0.0, old.shift), np.append(0.0, -new.shift)))
    offset = offset.map(lambda part: part * _scale(new)[:width])

    def along(values: Floats, table: Double, axis: int) -> Floats:
        return values.reshape(-1, *(1,) * (table.high.ndim - 1 - axis))

    def scaled(table: Double, columns: Sequence[int], axis: int) -> Double:
        return table.map(lambda part: part * along(ratio[list(columns)], table, axis))

    def moved(table: Double) -> Double:
        """Rebases a table along its second axis, which runs over the dense columns."""
        return scaled(table, range(width), 1) + table[:, :1] * offset.map(
            lambda part: along(part, table, 1)
        )

    tables = []
    for pairing, table in zip(pairings(moments.groups, width), moments.tables, strict=True):
        table = scaled(table, pairing.left, 0)
        tables.append(
            moved(table) if pairing.groups[1] is None else scaled(table, pairing.right, 1)
        )
    return replace(moments, dense=moved(moved(moments.dense).T), tables=tuple(tables))


def renumbered(moments: Moments, places: Sequence[Ints], sizes: Sequence[int]) -> Moments:
    """Returns the sums with their levels renumbered.

    Level i of factor f becomes level places[f][i] of sizes[f].
    """
    tables = []
    for pairing, table in zip(
        pairings(moments.groups, len(moments.dense.high)), moments.tables, strict=True
    ):
        known = zip(pairing.factors, table.high.shape[2:], strict=True)
        wide = Double(np.zeros(pairing.shape(sizes)))
        wide[(..., *np.ix_(*(places[factor][:count] for factor, count in known)))] = table
        tables.append(wide)
    return replace(moments, tables=tuple(tables))
