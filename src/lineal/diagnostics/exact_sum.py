"""Finds whether a target is an exact weighted sum of some columns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats


class WeightedSum(NamedTuple):
    slopes: dict[str, float]  # of the columns that it needs
    constant: float  # 0 if it needs none


@np.errstate(all="ignore")
def exact_sum(
    columns: Mapping[str, Floats], target: Floats, tolerance: float, spare_rows: int
) -> WeightedSum | None:
    """Returns the sum that gives the target, to within `tolerance` of its spread, if there is one.

    It takes `spare_rows` more complete rows than columns, and a target that differs from
    its median in half that many.
    """
    table = np.column_stack([*columns.values(), target])
    table = table[np.isfinite(table).all(axis=1)]
    if not columns or len(table) < len(columns) + spare_rows:
        return None
    means, ranges = table.mean(axis=0), np.ptp(table, axis=0)
    if not ranges[-1] or not np.isfinite([means, ranges]).all():
        return None
    ranges[ranges == 0] = 1.0
    table = (table - means) / ranges
    x, y = table[:, :-1], table[:, -1]
    coef = np.linalg.lstsq(x, y, rcond=1e-10)[0]
    # Beside the usual spread, since one wild row can make any fit look exact.
    apart = np.abs(y - np.median(y))
    slack = tolerance * np.median(apart[apart > 0])
    if (apart > 0).sum() < spare_rows // 2 or (y - x @ coef).std() > slack:
        return None
    used, names = np.flatnonzero(np.abs(coef) * x.std(axis=0) > 10 * slack), list(columns)
    slopes = coef[used] * ranges[-1] / ranges[used]
    constant = float(means[-1] - slopes @ means[used])
    return WeightedSum(
        {names[i]: slope for i, slope in zip(used.tolist(), slopes.tolist(), strict=True)},
        constant if abs(constant) > 10 * slack * ranges[-1] else 0.0,
    )
