"""The point from which sums are taken, chosen so that little cancels in them."""

from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats, power_of_two_above, rough_median
from lineal.linalg.block import Block


class Origin(NamedTuple):
    """The shift, guess and scale under which a pass takes its sums.

    The *tile* is summed: √weight · [1, X − shift, y − shift − (X − shift)·guess, slopes]. A float64
    pass may have a guess, and an extended one has a scale for each of the tile's columns.
    """

    shift: Floats  # for each dense column, then for the target
    guess: Floats | None = None  # rough coefficients of the dense columns
    scale: Floats | None = None  # powers of two that keep squares within float64's range

    @property
    def extended(self) -> bool:
        return self.scale is not None


def central_origin(block: Block, intercept: bool) -> Origin:
    """Returns the origin at the medians.

    Being values of the data, they keep whole numbers and constants exact.
    """
    if not intercept:
        return Origin(np.zeros(block.numbers.shape[1] + 1))
    shift = np.empty(block.numbers.shape[1] + 1)
    shift[:-1], shift[-1] = rough_median(block.numbers), rough_median(block.target)
    return Origin(shift)


def extended_origin(block: Block, shift: Floats) -> Origin:
    parts = [np.zeros((1, 1)), block.numbers, block.target[:, None]]
    parts += [block.slopes] if block.slopes.size else []
    top = np.concatenate([np.abs(part, dtype=np.float64).max(axis=0) for part in parts])
    return Origin(shift, scale=1 / power_of_two_above(top).clip(2.0**-1000, 2.0**1000))
