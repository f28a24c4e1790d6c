"""The parts of a date, which is a number of days since 1970. What is missing stays so."""

import numpy as np

from lineal.linalg.arrays import Floats

_MICROSECONDS_AN_HOUR = 3.6e9


def _months(days: Floats) -> Floats:
    """Returns the whole months since January 1970."""
    known = np.abs(days) < 2.0**53  # beyond that, float64 does not tell days apart
    dates = np.floor(np.where(known, days, 0)).astype(np.int64).astype("M8[D]")
    return np.where(known, dates.astype("M8[M]").astype(np.int64), np.nan)


def year(days: Floats) -> Floats:
    return np.floor(_months(days) / 12) + 1970


def month(days: Floats) -> Floats:
    return _months(days) % 12 + 1


def weekday(days: Floats) -> Floats:
    """Monday is 1. The first day of 1970 was a Thursday."""
    return np.asarray((np.floor(days) + 3) % 7 + 1)


def hour(days: Floats) -> Floats:
    # An hour is no binary fraction of a day, so 07:00 may be held as a little less.
    microseconds = np.rint((days - np.floor(days)) * (24 * _MICROSECONDS_AN_HOUR))
    hours: Floats = np.floor(microseconds / _MICROSECONDS_AN_HOUR) % 24
    return hours
