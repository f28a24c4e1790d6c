"""pandas periods, which are dates: each stands for its first day."""

import json
import re
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import polars as pl

from lineal.data.cells import MICROSECONDS_A_DAY
from lineal.data.spelling import MONTHS
from lineal.linalg.arrays import Floats, Ints

EXTENSION = "pandas.period"  # their name in Arrow

_WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_OLD_UNITS = {"H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


class Period(str):
    """A period as pandas prints it, which is its label, with the day on which it starts."""

    day: float


def _starts(ordinals: Ints, frequency: str) -> Ints:
    """Returns microseconds since 1970. A frequency may name the end of its year or week: Q-MAR."""
    unit, _, end = re.sub("^[0-9]+", "", frequency).partition("-")
    if unit in _MONTHS_IN:
        unit, ordinals = "M", ordinals * _MONTHS_IN[unit] + MONTHS.index(end.lower() or "dec") - 11
    elif unit == "W":
        unit, ordinals = "D", 7 * ordinals - 10 + _WEEKDAYS.index(end.lower() or "sun")
    elif unit == "B":
        unit, ordinals = "D", (ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3
    return ordinals.astype(f"M8[{_OLD_UNITS.get(unit, unit)}]").astype("M8[us]").astype(np.int64)


def labelled(labels: Sequence[str], ordinals: Ints, frequency: str) -> list[str]:
    periods = list(map(Period, labels))
    for period, start in zip(periods, _starts(ordinals, frequency).tolist(), strict=True):
        period.day = start / MICROSECONDS_A_DAY
    return [*periods]


def are_all(labels: Sequence[str]) -> TypeGuard[Sequence[Period]]:
    return bool(labels) and isinstance(labels[0], Period)


def days_of(periods: Sequence[Period]) -> Floats:
    """Returns the first day of each, and then NaN for a code of -1."""
    return np.array([*(period.day for period in periods), np.nan])


def from_ordinals(ordinals: pl.Series, metadata: str | bytes) -> pl.Series:
    """Makes dates of periods as Arrow stores them. Months and quarters keep their labels."""
    frequency = json.loads(metadata)["freq"]
    starts = pl.Series(ordinals.name, _starts(ordinals.fill_null(0).to_numpy(), frequency))
    dates = starts.cast(pl.Datetime("us")).set(ordinals.is_null(), None)
    written = {"M": "%Y-%m", "Q-DEC": "%YQ%q"}.get(frequency)
    return dates.dt.to_string(written) if written else dates
