"""Decimals that were stored in float32, which makes 0.10000000149011612 of 0.1."""

import functools

import numpy as np

from lineal.linalg.arrays import Floats

_LONGEST_PLAIN_NUMBER = 14  # characters
_HELD_DIGITS = 7
_FINEST_PLAIN_FRACTION = 0.125  # 600000.125 may well be meant, though it is float32's 600000.1


def as_written(values: Floats) -> Floats:
    """Takes off the digits that float32 adds."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    written = values.copy()
    for place in np.flatnonzero((narrow == values) & (values != np.rint(values))):
        value, short = float(values[place]), float(str(narrow[place]))
        is_held = short == float(f"{short:.{_HELD_DIGITS}g}") and value % _FINEST_PLAIN_FRACTION
        if is_held or len(repr(value)) > _LONGEST_PLAIN_NUMBER:
            written[place] = short
    return written


@functools.lru_cache(4096)
def as_stored(value: float) -> tuple[float, ...]:
    """Returns a number, and then any other that stands for it in float32."""
    with np.errstate(over="ignore"):
        narrow = float(np.float32(value))
    return (value, narrow) if narrow != value == as_written(np.array([narrow]))[0] else (value,)
