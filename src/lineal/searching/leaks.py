"""Finds a column that gives the target away, since it was computed from it."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.diagnostics.exact_sum import exact_sum
from lineal.errors import LinealError, listed, option, quoted
from lineal.linalg.arrays import Floats, Ints

_ROWS = 2000  # on which sums and products are tried
_LEAST_ROWS = 20
_LEAST_APART = 10  # rows beside those of a column's commonest value
_EXCEPTIONS = 0.01  # the share of the values that may be out of order, or break an equation
_MANY_BINS = 10
_LEAST_REACH = 4  # rows on each side of a cut, by which their density is judged
_DEEPEST_DIP = 1.5  # of that density, below that of the rows beside them
_WIDEST_GAP = 2.5  # between two bins, in spacings of the values within them
_CLOSE = 0.03  # of the target's spread: the most that rounding may leave of an equation
_NEAR = 0.1  # of the target's spread: the most noise that a near copy has
_EXACT = 1e-6
_PAIRS_TRIED = 3
_MOST_DECIMALS = 6


class Leak(NamedTuple):
    """Some columns, and how they give the target away."""

    columns: list[str]
    relation: str  # a clause


def _in_order(x: Floats, y: Floats) -> bool:
    """Whether x rises with y, in steps that cut it where nothing else would."""
    order = np.lexsort((x, y))
    x, y = x[order], y[order]
    counts = [np.unique(values, return_counts=True)[1] for values in (x, y)]
    commonest = max(each.max() for each in counts)
    steps = min(map(len, counts))  # x is sorted within each value of y, and can fall only between
    if len(x) - commonest < _LEAST_APART or (np.diff(x) < 0).sum() > _EXCEPTIONS * steps:
        return False
    if (tied := np.diff(y) == 0).any() and np.mean(np.diff(x)[tied] != 0) > 0.5:
        return bool(len(np.unique(y)) > 2)  # y is the coarser; two classes may just lie apart
    return _are_bins(np.flatnonzero(np.r_[True, np.diff(x) != 0]), y)


def _are_bins(starts: Ints, y: Floats) -> bool:
    """Whether runs of a sorted y were cut from it, and not moved apart by a strong effect."""
    ends = np.r_[starts[1:], len(y)] - 1
    ranks = np.cumsum(np.r_[0, np.diff(y) > 0])
    spacing = (y[ends] - y[starts]) / np.maximum(ranks[ends] - ranks[starts], 1)
    within, between = np.maximum(spacing[:-1], spacing[1:]), y[starts[1:]] - y[ends[:-1]]
    if len(starts) >= _MANY_BINS or not within.any():
        touching = (within == 0) | (between <= _WIDEST_GAP * within)
        return bool(np.mean(touching & (between > 0)) > 0.5)
    # One gap says little. Between groups the rows thin out, and at a cut they do not.
    sizes = ends - starts + 1
    reach, cuts = np.minimum(sizes[:-1], sizes[1:]) // 4, starts[1:]
    edges = y[cuts + np.array([[-3], [-1], [1], [3]]) * reach]
    below, across, above = np.diff(edges, axis=0)
    even = across <= _DEEPEST_DIP * np.maximum(below, above) + np.diff(np.unique(y)).min()
    touching = even & (between > 0) & (between <= 2 * _WIDEST_GAP * within)
    judged = reach >= _LEAST_REACH
    return bool(2 * (touching & judged).sum() > judged.sum())


def _is_rounded(x: Floats, y: Floats) -> bool:
    """Whether x is y rounded to a power of ten, which shows in fewer rows than other bins do."""
    if not (step := _step(x)) or len(x) - np.unique(x, return_counts=True)[1].max() < _LEAST_APART:
        return False
    gaps = np.abs(x - y) / step
    # Rounding fills the whole step. A little noise about a whole number does not.
    return bool(np.mean(gaps > 0.5 + _EXACT) <= _EXCEPTIONS and np.quantile(gaps, 0.9) > 0.35)


def is_near_copy(x: Floats, y: Floats) -> bool:
    """Whether x equals y, in the same units, but for noise that is small beside y's spread."""
    x, y = x[known := np.isfinite(x)], y[known]
    if len(x) < _LEAST_ROWS:
        return False
    gap, spread = np.quantile(np.abs([x - y, y - np.median(y)]), 0.9, axis=1)
    return bool(gap < _NEAR * spread)


def _copies(columns: Mapping[str, Floats], y: Floats) -> Iterator[Leak]:
    for name, x in columns.items():
        known = ~np.isnan(x)
        if known.sum() < _LEAST_ROWS:
            continue
        x, target = x[known], y[known]
        if _in_order(x, target) or _in_order(-x, target) or _is_rounded(x, target):
            same = np.array_equal(x, target)
            how = "a copy of it" if same else "a transformed, rounded or binned copy of it"
            yield Leak([name], f"the column is {how}")


def _step(values: Floats) -> float:
    """Returns the power of ten to which a column was rounded, or 0."""
    values = values[np.isfinite(values)]
    for decimals in range(-_MOST_DECIMALS, _MOST_DECIMALS + 1):
        if np.allclose(values.round(decimals), values, rtol=1e-12, atol=0):
            return float(10.0**-decimals)
    return 0.0


def _best_pairs(t: Floats, table: Floats) -> Iterator[tuple[int, int, int, int]]:
    """Yields the columns a and b, with signs r and s, for which t - r·a - s·b varies least."""
    known = np.isfinite(table) & np.isfinite(t)[:, None]
    present = known.astype(float)
    shared = present.T @ present

    def centred(values: Floats) -> Floats:
        values = np.where(known, values, 0.0)
        return np.where(known, values - values.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0.0)

    b = centred(table)
    for r in (1, -1):
        rest = centred(t[:, None] - r * table)
        squares, cross = (rest**2).T @ present + present.T @ b**2, rest.T @ b
        for s in (1, -1):
            mean = (rest.T @ present - s * present.T @ b) / shared
            spread = (squares - 2 * s * cross) / shared - mean**2
            spread[(shared < _LEAST_ROWS) | np.eye(len(shared), dtype=bool)] = np.inf
            for place in np.argsort(spread, axis=None)[:_PAIRS_TRIED].tolist():
                if np.isfinite(spread.flat[place]):
                    yield place // len(shared), place % len(shared), r, s


def _pairs(columns: Mapping[str, Floats], y: Floats) -> Iterator[Leak]:
    """Yields sums, differences, products and ratios of two columns, to within their rounding."""
    names, table = list(columns), np.column_stack(list(columns.values()))
    scales: dict[str, Callable[[Floats], Floats]] = {
        "sum or difference": np.asarray,
        "product or ratio": lambda values: np.log(np.abs(values)),
    }
    for kind, scale in scales.items():
        for a, b, r, s in _best_pairs(scale(y), scale(table)):
            raw = np.array([y, table[:, a], table[:, b]])
            raw = raw[:, np.isfinite(scale(raw)).all(axis=0)]
            parts = scale(raw) * [[1], [-r], [-s]]
            off = np.abs((left := parts.sum(axis=0)) - np.median(left))
            halves = np.array([[_step(each) / 2] for each in raw]) + _EXACT * np.abs(raw)
            slack = (scale(np.abs(raw) + halves) - scale(np.abs(raw))).sum(axis=0)
            usual = np.quantile(off, 1 - _EXCEPTIONS)
            # Each column must be needed, and the target must vary.
            spreads = [each.std() for each in (parts[0], left - parts[1], left - parts[2])]
            rounded = np.mean(off > slack + np.median(slack)) <= _EXCEPTIONS
            if rounded and np.median(off) < _CLOSE * min(spreads) and usual < 0.2 * min(spreads):
                # In the table's order, since rounding decides which of the two comes first.
                yield Leak([names[i] for i in sorted((a, b))], f"the target is their {kind}")


def _sums(columns: Mapping[str, Floats], y: Floats) -> Iterator[Leak]:
    """Yields the columns of which the target is an exact weighted sum."""
    filled = {name: x for name, x in columns.items() if np.isnan(x).mean() < 0.1}
    table = np.column_stack([*filled.values(), y])
    distinct = len(np.unique(table[np.isfinite(table).all(axis=1)], axis=0))
    if distinct >= len(filled) + _LEAST_ROWS and (
        found := exact_sum(filled, y, _EXACT, _LEAST_ROWS)
    ):
        yield Leak(list(found.slopes), "the target is an exact weighted sum of them")


def _by_mean_target(column: pl.Series, y: Floats) -> Floats:
    """Returns each row's mean of the target over its level, which puts bins in their order."""
    codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
    means = np.bincount(codes, y) / np.maximum(np.bincount(codes), 1)
    return np.where(codes > 0, means[codes], np.nan)


@np.errstate(all="ignore")
def refuse_leaks(rows: pl.DataFrame, target: str, y: Floats, exempt: Collection[str]) -> None:
    """Raises if some of the shuffled `rows` give away y. `exempt` columns are only accomplices."""
    numbers = {c.name: c.to_numpy() for c in rows if c.dtype == pl.Float64}
    levels = {
        column.name: _by_mean_target(column, y)
        for column in rows
        if column.dtype in (pl.Enum, pl.Boolean) and 2 * column.n_unique() < len(y)
    }
    singly = {name: x for name, x in (numbers | levels).items() if name not in exempt}
    few = {name: x[:_ROWS] for name, x in numbers.items()}
    several = (find(few, y[:_ROWS]) for find in (_pairs, _sums) if len(few) > 1)
    for columns, relation in itertools.chain(_copies(singly, y), *several):
        if not (suspects := [name for name in columns if name not in exempt]):
            continue
        # A derived column tends to bear the target's name, or to have the most decimals.
        likeliest = min(
            suspects, key=lambda n: (target.lower() not in n.lower(), _step(numbers.get(n, y)))
        )
        gives, it_is = ("give", "all are") if columns[1:] else ("gives", "it is")
        raise LinealError(
            f"{listed(map(quoted, columns))} {gives} away the target {quoted(target)}: {relation}. "
            "Leave out what is not known before the target is, as with "
            f"{option('exclude', likeliest)}. If {it_is} known, say so with "
            f"{option('trust', suspects)}."
        )
