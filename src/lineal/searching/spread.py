"""Chooses a formula for `spread=` from a fit's residuals."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from lineal.clock_key import clock_key
from lineal.data.batch import Labels
from lineal.design.spread import FITTED
from lineal.estimators.log_variance import CAP, PRIOR_ROWS
from lineal.formula import calendar
from lineal.formula.parser import spelled
from lineal.linalg.arrays import Floats, Ints
from lineal.searching.variables import central_range, rounded, skewness

_FEWEST_ROWS = 60
_MOST_CHOSEN = 6  # terms
_MOST_LEVELS = 250
_MOST_COLUMNS = 1200  # in all, which leaves the fit room for levels that these rows lack
_FEW_VALUES = 8  # a number with no more is only tried as a category
_GLIMPSED_ROWS = 8192
_FALSE_ALARMS = 0.01
_MATERIAL = 0.005  # the variance that a term adds to log variance: sigma moves by about 3.5%
_MOST_TIED = 0.12  # of the rows at one value; with more, a spline's knots may coincide
_LEAST_CELL = 12  # rows in an average cell of a pair


class _Candidate(NamedTuple):
    """A way to divide the rows: by level, or by bins of a number."""

    text: str
    codes: Ints  # 0 is a gap
    counts: Floats
    written: Callable[[Floats, float], str] | None = None  # a number's term, by `_number_term`


def choose_spread(
    columns: Mapping[str, Floats | Labels],
    kinds: Mapping[str, str],
    residuals: Floats,
    fitted: Floats | None = None,
) -> str | None:
    """Returns a short formula for `fit(spread=...)`, or None where one sigma will do.

    columns: by name, float arrays with NaN for gaps (a date is days since 1970), or `Labels`.
    kinds: "number", "date", "boolean" or "label", for each column that may be used. Leave out
        the target and identifiers.
    residuals: on the formula's scale, and times √weight if there are weights. Held-out ones are
        best, and those of the training rows will do. Rows where they are NaN are passed over.
    fitted: on the formula's scale. With it, the spread may follow `.fitted`.

    Terms are added one by one, while one is both significant and large enough to move the limits.
    The formula can be fitted to any table that holds these rows, with or without gaps.
    """
    rows = np.flatnonzero(np.isfinite(residuals))
    if len(rows) < _FEWEST_ROWS or not (sizes := np.abs(residuals[rows])).any():
        return None
    squares = np.maximum(sizes / sizes.mean(), 1e-5) ** 2
    candidates = list(_candidates(columns, kinds, rows))
    if fitted is not None and FITTED not in columns:
        candidates[:0] = _of_number(FITTED, fitted[rows], exact=False)
    chosen, terms = list[_Candidate](), list[str]()
    while candidates and len(chosen) < _MOST_CHOSEN:
        ratios, noise = _capped(squares)
        rarity = math.log(len(candidates) / _FALSE_ALARMS)
        worths = [_worth(each, ratios, noise, rarity) for each in candidates]
        if not max(worths) > 0:
            break
        best = candidates.pop(int(np.argmax(worths)))
        before = squares
        for each in (best, best, *chosen, best):  # the cap hides part of a large effect at first
            squares = squares / _means(each, _capped(squares)[0])[each.codes]
        effect = np.bincount(best.codes, np.log(before / squares)) / best.counts.clip(1)
        terms.append(best.written(effect, _capped(squares)[1]) if best.written else best.text)
        candidates += _pairs(best, chosen)
        chosen.append(best)
        room = _MOST_COLUMNS - sum(len(each.counts) for each in chosen)
        candidates = [each for each in candidates if len(each.counts) <= room]
    return f"~ {' + '.join(dict.fromkeys(terms))}" if terms else None


def _capped(squares: Floats) -> tuple[Floats, float]:
    """Returns the squares as a fit of the spread counts them, with mean 1, and their variance."""
    ratios = squares / squares.mean()
    for _ in range(3):
        ratios /= np.minimum(ratios, CAP).mean()
    ratios = np.minimum(ratios, CAP)
    ratios /= ratios.mean()
    return ratios, max(float(ratios.var()), 0.1)


def _means(candidate: _Candidate, ratios: Floats) -> Floats:
    return (np.bincount(candidate.codes, ratios) + PRIOR_ROWS) / (candidate.counts + PRIOR_ROWS)


def _worth(candidate: _Candidate, ratios: Floats, noise: float, rarity: float) -> float:
    """Returns the deviance that it would gain on new rows, or 0 if that may be chance or small."""
    counts, means = candidate.counts, _means(candidate, ratios)
    sums = means * (counts + PRIOR_ROWS) - PRIOR_ROWS
    gain = 2 * float(sums @ (1 - 1 / means) - counts @ np.log(means))
    degrees = max(float((1 - (PRIOR_ROWS / (counts + PRIOR_ROWS)) ** 2).sum()) - 1, 1.0)
    # Chi-squared passes this with a chance of less than exp(-rarity).
    by_chance = degrees + 2 * math.sqrt(degrees * rarity) + 2 * rarity
    if gain < noise * by_chance or gain - noise * degrees < _MATERIAL * len(ratios):
        return 0.0
    return gain - 2 * noise * degrees


def _candidates(
    columns: Mapping[str, Floats | Labels], kinds: Mapping[str, str], rows: Ints
) -> Iterator[_Candidate]:
    for name, kind in kinds.items():
        if name not in columns or name == FITTED:
            continue
        column, text = columns[name], spelled(name)
        if isinstance(column, Labels):
            yield from _of_levels(text, column.codes[rows] + 1)
        elif kind == "date":
            clock = np.asarray(columns.get(clock_key(name), column))[rows]
            for part in (calendar.hour, calendar.weekday, calendar.month):
                codes = np.nan_to_num(part(clock) + 1).astype(np.intp)
                yield from _of_levels(f"factor({part.__name__}({text}))", codes)
        elif kind == "boolean":
            yield from _of_levels(text, np.nan_to_num(column[rows] + 1).astype(np.intp))
        else:
            yield from _of_number(text, np.asarray(column[rows], np.float64))


def _of_levels(text: str, codes: Ints) -> Iterator[_Candidate]:
    counts = np.bincount(codes)
    if 1 < np.count_nonzero(present := counts > 0) <= _MOST_LEVELS:
        yield _Candidate(text, (present.cumsum() - 1)[codes], counts[present].astype(np.float64))


def _pairs(new: _Candidate, chosen: list[_Candidate]) -> Iterator[_Candidate]:
    for old in chosen:
        cells = len(old.counts) * len(new.counts)
        plain = not (old.written or new.written or ":" in old.text + new.text)
        if plain and cells <= min(_MOST_LEVELS, len(new.codes) / _LEAST_CELL):
            yield from _of_levels(f"{old.text}:{new.text}", old.codes * len(new.counts) + new.codes)


def _of_number(text: str, x: Floats, exact: bool = True) -> Iterator[_Candidate]:
    """Yields a number as levels and as bins. Unless `exact`, the final fit's values differ."""
    known = x[finite := np.isfinite(x)]
    if not len(known) or np.isinf(x).any():
        return
    glimpse = known[:: len(known) // _GLIMPSED_ROWS + 1]
    values, counts = np.unique(glimpse, return_counts=True)
    if exact and len(values) <= _MOST_LEVELS and not (known % 1).any():
        values = np.unique(known)
        if np.abs(values).max() < 2.0**53:
            codes = np.where(finite, values.searchsorted(x) + 1, 0)
            yield from _of_levels(f"factor({text})", codes)
        if len(values) <= _FEW_VALUES:
            return
    tied = counts.max() > _MOST_TIED * len(glimpse)
    if tied and not exact:
        return
    shares = [0.25, 0.5, 0.75] if len(known) < 1000 else [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97]
    edges = np.unique(np.quantile(glimpse, shares, method="lower"))
    if not len(edges := edges[edges < known.max()]):
        return
    codes = finite.astype(np.intp)
    for edge in edges:
        codes += x > edge
    written = partial(_number_term, text, known, codes[finite] - 1, edges if tied else None)
    yield _Candidate(text, codes, np.bincount(codes).astype(np.float64), written)


def _forms(text: str, x: Floats) -> dict[str, Floats]:
    """Returns a number and its logarithm, bounded, since the final fit's rows may hold anything."""
    first, last, span = central_range(x)
    low, high = float(max(x.min(), first - span)), float(min(x.max(), last + span))
    x, top = x.clip(low, high), rounded(high, span / 10, True)
    is_bounded = text == FITTED or span <= 1e-12 * abs(high)  # or bounds cannot be written apart
    forms = {text if is_bounded else f"clip({text}, {rounded(low, span / 10, False)}, {top})": x}
    if low > 0 and high > 4 * low:
        forms[f"log(clip({text}, {rounded(low, low / 10, False)}, {top}))"] = np.log(x)
    return forms


def _number_term(
    text: str, x: Floats, bins: Ints, steps: Floats | None, effect: Floats, noise: float
) -> str:
    """Returns the simplest term that follows the bins' log variances, which are `effect[1:]`.

    `steps` are the bins' edges, if there are too many ties for a spline.
    """
    counts, effect = np.bincount(bins), effect[1:]
    forms = _forms(text, x)

    def misfit(form: str) -> float:
        centres = np.bincount(bins, forms[form]) / counts
        gaps = [each - each @ counts / len(x) for each in (centres, effect)]
        along, left = (each * np.sqrt(counts) for each in gaps)
        return float(left @ left - (left @ along) ** 2 / (along @ along))

    line = min(forms, key=misfit)
    if misfit(line) <= max(2 * noise * len(counts), _MATERIAL / 2 * len(x)):
        return line
    if steps is None:
        symmetric = min(forms, key=lambda form: abs(skewness(forms[form])))
        return f"ns({symmetric}, df={3 if len(x) < 1000 else 4 if len(x) < 5000 else 6})"
    sizes = [a * b / (a + b) for a, b in itertools.pairwise(counts.tolist())]
    largest = np.sort(steps[np.argsort(np.diff(effect) ** 2 * sizes)[-3:]])
    return " + ".join(f"I({text} > {edge:.12g})" for edge in largest)
