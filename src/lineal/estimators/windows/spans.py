"""How far back a window reaches: so many rows, so much time, or to the start."""

import datetime
import numbers
import re
from typing import Any, Literal, NamedTuple

import numpy as np

from lineal.errors import LinealError, check_whole, counted, option, quoted
from lineal.linalg.arrays import EPSILON, Floats, Ints

DAY = 86_400_000_000  # microseconds
_MICROSECONDS = {"ms": 1000, "s": 10**6, "min": 60 * 10**6, "h": DAY // 24, "d": DAY, "w": 7 * DAY}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_WRITTEN = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([a-z]*)")
_LONGEST = 2**61  # microseconds, which is longer than any calendar


class Span(NamedTuple):
    """The length of a window, in the unit that `kind` names."""

    kind: Literal["rows", "expanding", "microseconds", "months", "numbers"]
    length: float
    text: str

    @classmethod
    def of(cls, window: Any) -> "Span":
        if window is None:
            return cls("expanding", 0, "expanding")
        if isinstance(window, datetime.timedelta | np.timedelta64):
            span = cls._of_duration(window)
        elif isinstance(window, numbers.Number):
            check_whole("window", window, 1)
            return cls._of_rows(int(window))  # type: ignore[call-overload]
        else:
            span = cls._of_text(window)
        if not span.length > 0:
            raise LinealError(f"window is {quoted(window)}; it must be longer than 0.")
        return span

    @classmethod
    def _of_rows(cls, rows: int) -> "Span":
        return cls("rows", min(rows, _LONGEST), counted(rows, "row"))

    @classmethod
    def _of_duration(cls, window: Any) -> "Span":
        if isinstance(window, datetime.timedelta):
            length = window // datetime.timedelta(microseconds=1)
        elif np.datetime_data(window.dtype)[0] in ("Y", "M"):
            return cls("months", int(window.astype("m8[M]").astype(np.int64)), str(window))
        else:
            length = int(window.astype("m8[us]").astype(np.int64))
        return cls("microseconds", min(length, _LONGEST), str(window).removesuffix(", 0:00:00"))

    @classmethod
    def _of_text(cls, window: Any) -> "Span":
        if isinstance(window, str) and (found := _WRITTEN.fullmatch(window.strip().lower())):
            amount, unit = float(found[1]), found[2]
            if not unit and amount.is_integer():
                return cls._of_rows(int(amount))
            if unit == "i":
                return cls("numbers", amount, found[0])
            if unit in _MICROSECONDS:
                length = min(round(amount * _MICROSECONDS[unit]), _LONGEST)
                return cls("microseconds", length, found[0])
            if unit in _MONTHS and (months := amount * _MONTHS[unit]).is_integer():
                return cls("months", min(months, 12 * 50_000), found[0])
        raise LinealError(
            f"window is {quoted(window)}. Give a number of rows; a length of time such as '90d', "
            "in ms, s, min, h, d or w, or whole months in mo, q or y; or, for times that are "
            "numbers, a length such as '10i'."
        )

    @property
    def is_time(self) -> bool:
        return self.kind not in ("rows", "expanding")

    def check_times(self, name: str, dated: bool) -> None:
        if self.is_time and dated == (self.kind == "numbers"):
            holds, example = ("dates", "90d") if dated else ("numbers", "10i")
            raise LinealError(
                f"A window of {self.text} does not suit {quoted(name)}, which holds {holds}. "
                f"Give its length as in {option('window', example)}, or as a number of rows."
            )

    def earliest(self, times: Floats) -> Ints:
        """Returns for each of some rising times the place of the first that its window holds."""
        if self.kind == "numbers":
            # 0.3 - 0.1 is a little less than 0.2, which must still be outside.
            rounding = np.where(times == np.floor(times), 0.0, 4 * EPSILON * np.abs(times))
            rounding += 0.0 if float(self.length).is_integer() else 4 * EPSILON * self.length
            found = times.searchsorted(times - self.length + rounding, "right")
            return np.minimum(np.maximum.accumulate(found), np.arange(len(times)))
        instants, length = microseconds(times), int(self.length)
        before = _months_before(instants, length) if self.kind == "months" else instants - length
        return instants.searchsorted(before, "right")


def microseconds(days: Floats) -> Ints:
    """Returns microseconds since 1970.

    More than 179 years away from it, float64 days hold only milliseconds.
    """
    whole = np.floor(days)
    part = np.rint((days - whole) * DAY)
    if (far := np.abs(whole) >= 2**16).any():
        part[far] = part[far].round(-3)
    found: Ints = whole.astype(np.int64) * DAY + part.astype(np.int64)
    return found


def _months_before(instants: Ints, count: int) -> Ints:
    """The same day and time. From a month's last day, or a day that it lacks, the month's end."""
    month = instants.astype("M8[us]").astype("M8[M]")

    def start(later: int) -> Ints:
        return np.asarray(month + np.timedelta64(later, "M"), "M8[us]").astype(np.int64)

    end = start(1 - count) - 1
    same = np.minimum(start(-count) + (instants - start(0)), end)
    return np.asarray(np.where(instants >= start(1) - DAY, end, same))
