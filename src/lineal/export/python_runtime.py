"""What a generated module may call. Each definition that it needs is copied into it."""

import math
import operator
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from numbers import Number
from typing import Any

_GAPS = {"", "na", "n/a", "nan", "-nan", "null", "?", "<na>", "nat", "#n/a"}


def _read(row: Mapping[str, Any], name: str, convert: Callable[[Any], float]) -> float:
    value = row[name]
    if value is None or str(value).strip().lower() in _GAPS:
        return math.nan
    try:
        return convert(value)
    except (TypeError, ValueError, KeyError):
        raise ValueError(f"Column {name!r} cannot hold {value!r}.") from None


def _number(value: Any) -> float:
    return value / timedelta(days=1) if isinstance(value, timedelta) else float(value)


def _boolean(value: Any) -> float:
    text = str(value).strip().lower().removesuffix(".0")
    return {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}[text]


def _date(value: Any, on_clock: bool = False) -> float:
    """Days since 1970. An offset from UTC counts, unless the time is wanted on its own clock."""
    moment = datetime.fromisoformat(str(value).strip())
    if on_clock or moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) / 86_400e6


def _clock(value: Any) -> float:
    return _date(value, on_clock=True)


_LOOKALIKES = {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)} | {
    0xA0: " ",
    0x3000: " ",
    0xFEFF: "",
}


def _label(value: Any) -> str:
    """Without padding and in one Unicode form. A missing label is empty."""
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return ""
    text = unicodedata.normalize("NFC", str(value).translate(_LOOKALIKES))
    return text.strip().replace("\r\n", "\n")


def _is_stored_number(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def _finite(x: float) -> float:
    return x if math.isfinite(x) else math.nan


def _filled(x: float, fill: float) -> float:
    return fill if math.isnan(x) else x


def _add(*terms: float) -> float:
    return reduce(operator.add, terms)


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _square(x: float) -> float:
    return x * x


def _power(x: float, exponent: float) -> float:
    try:
        return math.pow(x, exponent)
    except (OverflowError, ValueError):
        if x < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, x) if exponent % 2 == 1 else math.inf


def _exp(x: float, function: Callable[[float], float] = math.exp) -> float:
    try:
        return function(x)
    except OverflowError:
        return math.inf


def _log(x: float, function: Callable[[float], float] = math.log, pole: float = 0.0) -> float:
    if x > pole:
        return function(x)
    return -math.inf if x == pole else math.nan


def _sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


def _compare(a: float, holds: Callable[[float, float], bool], b: float) -> float:
    return math.nan if math.isnan(a) or math.isnan(b) else float(holds(a, b))


def _in(x: float, values: set[float]) -> float:
    return math.nan if math.isnan(x) else float(x in values)


def _not(x: float) -> float:
    return math.nan if math.isnan(x) else float(x == 0)


def _and(*values: float) -> float:
    """False if any is, even if another is missing."""
    if 0 in values:
        return 0.0
    return math.nan if any(map(math.isnan, values)) else 1.0


def _or(*values: float) -> float:
    return _not(_and(*map(_not, values)))


def _part(days: float, name: str) -> float:
    """The year or the month of a day."""
    if not -719162 <= days < 2932897:  # the years 1 to 9999
        return math.nan
    return float(getattr(date(1970, 1, 1) + timedelta(days // 1), name))


def _hour(days: float) -> float:
    return (days % 1 * 86_400e6 + 0.5) // 3.6e9 % 24


def _piecewise(x: float, bounds: Sequence[float], pieces: Sequence[Any]) -> float:
    """Evaluates the polynomial of the piece that x falls in."""
    centre, unit, nodes, coef = pieces[bisect_right(bounds, x)]
    t, value = (x - centre) / unit, float(coef[0])
    for k, node in enumerate(nodes, 1):
        value = value * (t - node) + coef[k]
    return value
