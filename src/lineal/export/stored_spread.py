"""Limits that follow the spread, as they are saved."""

import numpy as np
from msgspec import Struct

from lineal.design.spread import FITTED, Spread
from lineal.export.document import Number, from_bytes, require, to_bytes
from lineal.export.stored_design import SavedDesign, design_from, saved_design
from lineal.inference.intervals import ScaledErrors


class SavedSpread(Struct):
    design: SavedDesign
    coef: list[Number]
    shift: bytes
    ranges: bytes
    bounds: tuple[Number, Number]
    pooled: Number
    sizes: bytes


def saved_spread(rule: ScaledErrors) -> SavedSpread:
    spread = rule.spread
    return SavedSpread(
        saved_design(spread.design),
        spread.coef.tolist(),
        to_bytes(spread.shift),
        to_bytes(spread.ranges),
        spread.bounds,
        spread.pooled,
        to_bytes(rule.sizes),
    )


def spread_from(saved: SavedSpread) -> ScaledErrors:
    design, sizes = design_from(saved.design, size := len(saved.coef)), from_bytes(saved.sizes, -1)
    roles = design.shifts, design.offsets, design.keys, design.weights, design.counts, design.where
    plain = design.fills is not None and design.intercept and not any(roles)
    require(plain and len(design.names) == size, "its spread does not match its formula")
    ranges = from_bytes(saved.ranges, 2, len(design.measured))
    ordered = (np.diff(sizes, prepend=0) >= 0).all() and (ranges[0] <= ranges[1]).all()
    fits = FITTED not in design.types or design.types[FITTED].kind == "number"
    require(ordered and fits and saved.bounds[0] <= saved.bounds[1], "its spread is wrong")
    coef, shift = np.array(saved.coef, np.float64), from_bytes(saved.shift, size)
    return ScaledErrors(sizes, Spread(design, coef, shift, ranges, saved.bounds, saved.pooled))
