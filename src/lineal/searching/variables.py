"""The ways in which a formula may read each column, as text in the formula language."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lineal.data.kinds import nearly_unique
from lineal.formula import evaluation
from lineal.formula.parser import parse_expression, spelled
from lineal.linalg.arrays import Floats, Ints
from lineal.searching.choice import Sample

_TAIL = 0.005  # the share at each end that does not count towards a column's span
_THIN = 0.002  # the share at each end in which a surface stays level
_SKEWED = 1.0
_MOST_RATIOS, _MOST_RATIO_COLUMNS, _ALIKE = 8, 50, 0.75
_ROWS_PER_CODE = 5  # on average, for whole numbers to be categories
_DATE_PARTS = ("month", "weekday", "hour")


@dataclass(eq=False)
class Number:
    """A column of numbers or dates, or the ratio of two."""

    name: str  # its expression, without bounds
    values: Floats
    lines: list[str]  # the forms in which it may have a single slope
    curved: str  # the form that goes into splines and products
    distinct: int = 0  # values of that form
    inner: str = ""  # if any, a narrower form for products of splines, whose corners have few rows
    has_steps: bool = False  # whether it may have thresholds
    is_trend: bool = False  # later rows lie beyond the earlier ones, so only a slope carries over
    is_ratio: bool = False
    bins: dict[int, Ints] = field(default_factory=dict)

    def binned(self, count: int) -> Ints:
        """Returns each row's place among `count` bins of about equal rows."""
        if count not in self.bins:
            edges = np.quantile(self.values, np.arange(1, count) / count, method="lower")
            edges = np.minimum(edges, self.values[self.values < self.values.max()].max())
            self.bins[count] = np.unique(edges).searchsorted(self.values)
        return self.bins[count]


@dataclass(eq=False)
class Category:
    """A column of labels, or whole numbers or a part of a date taken as levels."""

    name: str
    codes: Ints  # from 0, with none unused
    count: int
    number: str = ""  # the name of the `Number` whose values it lists, if there is one

    def binned(self, count: int) -> Ints:
        return self.codes


Variable = Number | Category


def rounded(value: float, width: float, up: bool) -> str:
    """Writes the value in whole units of the largest power of ten within `width`."""
    power = math.floor(math.log10(width))
    units = round(value / 10.0**power, 6)
    return f"{(math.ceil(units) if up else math.floor(units)) * 10.0**power:.15g}"


def skewness(values: Floats) -> float:
    deviations = values - values.mean()
    deviations /= np.abs(deviations).max() or 1.0
    return float(np.mean(deviations**3) / (np.mean(deviations**2) ** 1.5 or 1.0))


def central_range(values: Floats) -> tuple[float, float, float]:
    """Returns the range without its tails, and its width or, if that is 0, the whole range's."""
    # Interpolation would let one wild value into the span of a small table.
    first = float(np.quantile(values, _TAIL, method="higher"))
    last = float(np.quantile(values, 1 - _TAIL, method="lower"))
    return first, last, last - first or float(np.ptp(values))


def _bounds(values: Floats, margin: float, fenced: bool) -> tuple[float, float, float]:
    """Returns the range with a margin, and the span. `fenced` leaves out stray extremes."""
    low, high = float(values.min()), float(values.max())
    first, last, span = central_range(values)
    if fenced and last > first:
        low, high = max(low, first - span / 4), min(high, last + span / 4)
    return low - margin * span, high + margin * span, span


def _clipped(name: str, values: Floats, margin: float, fenced: bool = False) -> str:
    low, high, span = _bounds(values, margin, fenced)
    if values.min() >= 0:
        low = max(low, 0.0)
    return f"clip({name}, {rounded(low, span / 10, False)}, {rounded(high, span / 10, True)})"


def _logged(name: str, values: Floats, margin: float, fenced: bool = False) -> str:
    """Writes the logarithm of a clipped column or, if it has zeros, of one more than it."""
    zeros = values.min() <= 0
    low, high, span = _bounds(np.log1p(values) if zeros else np.log(values), margin, fenced)
    low, high, share = math.exp(low), math.exp(min(high, 700)), min(span, 2) / 15
    top = rounded(high, high * share, True)
    if zeros:
        return f"log1p(clip({name}, 0, {top}))"
    return f"log(clip({name}, {rounded(low, low * share, False)}, {top}))"


def _inner(name: str, values: Floats, curved: str) -> str:
    low, high = np.quantile(values, [_THIN, 1 - _THIN])
    if high - low <= 1e-12 * abs(high):
        return ""
    if curved.startswith("clip("):
        return _clipped(name, values.clip(low, high), 0, fenced=True)
    return _logged(name, values.clip(low, high), 0, fenced=True)


class Variables:
    """A sample's columns, with their gaps filled as `missing="impute"` fills them."""

    def __init__(self, sample: Sample, most_levels: int) -> None:
        self.numbers: list[Number] = []
        self.categories: dict[str, Category] = {}
        self.gaps: dict[str, Floats] = {}  # by the text of each indicator
        self.untried: dict[str, Ints] = {}  # by column: codes with too many levels for a category
        self._sample, self._most_levels = sample, most_levels
        self._filled = dict(sample.numbers)
        self._scope = evaluation.Scope(self._filled, {}, {}, str)
        self._late = None
        if (times := sample.times) is not None and times.min() < times.max():
            self._late = times >= max(np.quantile(times, 0.8), times[times > times.min()].min())
        for column, kind in sample.kinds.items():
            if kind == "label":
                codes, values = sample.labels[column]
                places = {value: place for place, value in enumerate(values)}  # they may repeat
                merged = np.array([*map(places.__getitem__, values), -1])[codes]
                self._add_category(spelled(column), merged)
            elif kind == "boolean":
                self._add_category(spelled(column), sample.numbers[column])
            else:
                self._add_number(column, kind == "date")
        self.numbers += list(self._ratios())

    def values(self, text: str) -> Floats:
        """Returns an expression's value in each row."""
        if text in self.gaps:
            return self.gaps[text]
        return evaluation.evaluate(parse_expression(text), self._scope)

    def _add_category(self, name: str, values: Floats | Ints, number: str = "") -> None:
        levels, codes = np.unique(values, return_inverse=True)
        if not 1 < len(levels) <= self._most_levels:
            return
        if number and len(levels) * _ROWS_PER_CODE > len(codes):
            return
        if (late := self._late) is not None and np.isin(codes[late], codes[~late]).mean() < 0.5:
            return
        if (groups := self._sample.groups) is not None:
            cells = len(np.unique(codes * (int(groups.max()) + 1) + groups))
            if cells == len(levels):  # no level is in two groups
                return
        self.categories[name] = Category(name, codes, len(levels), number)

    def _add_number(self, column: str, is_date: bool) -> None:
        name, given = spelled(column), self._sample.numbers[column]
        if (gaps := ~np.isfinite(given)).all():
            return
        if gaps.any():
            self.gaps[f"missing({name})"] = gaps.astype(np.float64)
        known = given[~gaps]
        if np.ptp(known) <= 1e-12 * np.abs(known).max():  # bounds could not be written apart
            return
        values = self._filled[column] = np.where(gaps, known.mean(), given)
        is_trend = self._is_trend(values)
        number = _date(name, values, is_trend) if is_date else _number(name, values, is_trend)
        number.distinct = len(np.unique(self.values(number.curved)[~gaps]))
        self.numbers.append(number)
        if is_date:
            for part in _DATE_PARTS:
                parts = np.where(gaps, np.nan, self.values(f"{part}({name})"))
                self._add_category(f"factor({part}({name}))", parts)
        elif not is_trend and number.distinct > 2 and (known == known.round()).all():
            self._add_category(f"factor({name})", given, name)
            levels, codes = np.unique(given, return_inverse=True)
            if len(levels) > self._most_levels and not nearly_unique(len(levels), len(known)):
                self.untried[column] = codes

    def _is_trend(self, values: Floats) -> bool:
        if (late := self._late) is None:
            return False
        early, later = values[~late], values[late]
        beyond = max(np.mean(later >= early.max()), np.mean(later <= early.min()))
        assert self._sample.times is not None
        follows = abs(np.corrcoef(values, self._sample.times)[0, 1])
        return bool(follows > 0.95 or (follows > 0.7 and beyond > 0.5))

    def _ratios(self) -> Iterator[Number]:
        """Yields ratios of amounts that grow together, such as rooms and households."""
        amounts = [
            each
            for each in self.numbers
            if each.curved.startswith("log(") and each.distinct > 20 and not each.is_trend
        ][:_MOST_RATIO_COLUMNS]
        if len(amounts) < 2:
            return
        alike = np.corrcoef([np.log(each.values) for each in amounts])
        pairs = sorted(itertools.combinations(range(len(amounts)), 2), key=lambda at: -alike[at])
        for pair in (at for at in pairs[:_MOST_RATIOS] if _ALIKE < alike[at] < 0.9999):
            below, above = sorted((amounts[i] for i in pair), key=lambda n: np.median(n.values))
            least = float(below.values.min())
            name = f"{above.name}/clip({below.name}, {rounded(least, least, False)})"
            values = above.values / below.values
            form = _logged(name, values, 0, fenced=True)
            distinct = len(np.unique(self.values(form)))
            yield Number(
                name, values, [form], form, distinct, _inner(name, values, form), is_ratio=True
            )


def _number(name: str, values: Floats, is_trend: bool) -> Number:
    if is_trend:
        form = _clipped(name, values, 1)
        return Number(name, values, [form], form, is_trend=True)
    curved = _clipped(name, values, 0, fenced=True)
    if len(np.unique(values)) == 2:
        return Number(name, values, [curved], curved)
    lines = [_clipped(name, values, 0.05)]
    if curved != _clipped(name, values, 0):
        lines.append(curved)
    low, high = values.min(), values.max()
    if (low > 0 and high > 2 * low) or (low == 0 and high > 20):
        lines.append(_logged(name, values, 0.05))
        skew = skewness(values)
        if skew > _SKEWED and abs(skewness(np.log(values + (low == 0)))) < skew:
            curved = _logged(name, values, 0, fenced=True)
    return Number(name, values, lines, curved, inner=_inner(name, values, curved), has_steps=True)


def _date(name: str, values: Floats, is_trend: bool) -> Number:
    low, high, _ = _bounds(values, float(is_trend), fenced=False)
    first, last = (np.datetime64(day, "D") for day in (math.floor(low), math.ceil(high)))
    form = f'clip({name}, "{first}", "{last}")'
    return Number(name, values, [form], form, is_trend=is_trend)
