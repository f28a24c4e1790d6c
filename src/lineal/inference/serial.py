"""Newey-West and Driscoll-Kraay errors.

Bartlett's weights over L lags give the products of the moving sums over L + 1 periods, divided by
L + 1. So the result is positive, and the time is linear in the rows whatever L is.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lineal.data.batch import number_label
from lineal.design.dataset import Dataset
from lineal.errors import LinealError, counted, option, quoted
from lineal.inference.correlated import Meat, Products, Sandwich, misfit_of, sandwich
from lineal.inference.covariance import Covariance
from lineal.inference.group_sums import Grouping, held_keys, in_order, score_rows, sums_by
from lineal.inference.scores import Scores
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import Block
from lineal.linalg.solution import Factorisation
from lineal.place import Place, describe_places

MOST_LAGS = 10**9  # times any number of rows, it stays a 64-bit integer
_WINDOW_CELLS = 1 << 16


class Serial(NamedTuple):
    """A covariance for errors that are correlated over time, with what its notes need."""

    covariance: Covariance
    apart: bool  # no two rows are within the lags of each other
    lone: list[Callable[[], Place]]  # rows of leverage 1


class _Schedule(NamedTuple):
    """When each row, or each period's sum, stands. Panels follow one another, far apart."""

    lags: int
    periods: int
    rows: int
    times: Ints | None = None  # rising, and then one beyond reach; None for 0, 1, 2 and so on
    ranks: Ints | None = None  # each row's place among them, unless the rows are in that order

    def between(self, start: int, stop: int) -> Ints:
        if self.times is not None:
            return self.times[start:stop]
        times = np.arange(start, stop)
        times[-1] += self.lags * (stop > self.rows)
        return times

    @property
    def apart(self) -> bool:
        return self.times is not None and 0 < self.lags < np.diff(self.times).min()


def _lags(given: int | None, periods: int, span: float) -> int:
    """Returns the given lags, checked, or else the default.

    `span` counts the periods from the first to the last, with any gaps.
    """
    if periods < 2:
        raise LinealError(
            "The rows used have only one period, and these errors compare periods. Check "
            f"{option('time')} and {option('panel')}, or use {option('se', 'hc1')}."
        )
    if given is None:
        return math.isqrt(math.isqrt(periods))
    if given >= span:
        raise LinealError(
            f"{option('lags', given)} reaches beyond the data, which spans "
            f"{counted(int(span), 'period')}. Give far fewer lags, or leave that out."
        )
    return given


def _time_values(dataset: Dataset, present: Ints) -> Floats:
    """Returns the times that have rows: whole numbers as they are, and others as their ranks."""
    design = dataset.layout.design
    assert design.time
    if not isinstance(values := dataset.layout.keys[design.time].values, np.ndarray):
        raise LinealError(
            f"The times in {quoted(design.time)} are text, which has no order in time. "
            f"Give {option('time')} a column of numbers or dates."
        )
    if design.types[design.time].kind == "date" or (values[present] % 1).any():
        return np.arange(len(present), dtype=np.float64)
    return np.asarray(values[present])


def _times(steps: Floats, lags: int) -> Ints:
    """Returns rising times from the steps between them.

    A step beyond the lags might as well be just beyond them.
    """
    times = np.zeros(len(steps) + 2, np.int64)
    np.cumsum(np.minimum(steps, lags + 1).astype(np.int64), out=times[1:-1])
    times[-1] = times[-2] + lags + 1
    return times


def _schedule_of_rows(dataset: Dataset, count: int, given: int | None) -> _Schedule:
    time, panel = dataset.layout.design.time, dataset.layout.design.panel
    if not (names := [name for name in (panel, time) if name]):
        return _Schedule(_lags(given, count, count), count, count)
    keys, grouping = held_keys(dataset, names), Grouping.by(dataset, *names)
    numbers: Ints = keys[names[0]].astype(np.int64, copy=False)
    if time and panel:
        numbers = numbers * grouping.sizes[1] + keys[time]
    order, numbers = in_order(numbers, grouping.cells)
    if time:
        if (repeats := numbers[1:] == numbers[:-1]).any():
            raise _repeated_time(dataset, grouping, int(numbers[repeats.argmax()]))
        series, codes = np.divmod(numbers, grouping.sizes[-1])
        present = np.flatnonzero(np.bincount(codes))
        values = np.zeros(grouping.sizes[-1])
        values[present] = _time_values(dataset, present)
        steps, periods = np.diff(values[codes]), len(present)
    else:
        series, steps, periods = numbers, np.ones(count - 1), int(np.bincount(numbers).max())
    # Within many short series, long lags tend to clustering by the panel.
    lags = _lags(given, periods, math.inf if series[0] != series[-1] else steps.sum() + 1)
    steps[series[1:] != series[:-1]] = np.inf
    ranks = None
    if (order[1:] < order[:-1]).any():
        ranks = np.empty(len(order), np.intp)
        ranks[order] = np.arange(len(order))
    return _Schedule(lags, periods, len(order), _times(steps, lags), ranks)


def _repeated_time(dataset: Dataset, grouping: Grouping, cell: int) -> LinealError:
    def places(block: Block) -> list[Callable[[], Place]]:
        return list(map(block.place, np.flatnonzero(grouping.of(block) == cell)[:2].tolist()))

    design, time = dataset.layout.design, grouping.keys[-1]
    first = list(itertools.chain.from_iterable(dataset.scan(places, keys=True)))[:2]
    value = dataset.layout.keys[time].values[cell % grouping.sizes[-1]]
    if not isinstance(value, str):
        value = number_label(float(value), design.types[time].kind)
    within = f" within one {quoted(design.panel)}" if design.panel else ""
    return LinealError(
        f"The time {value} in {quoted(time)} is repeated{within}: "
        f"{describe_places([place() for place in first])}. Newey-West errors need one row for each "
        f"time in a series. Name each row's series with {option('panel')}, drop the repeats, or "
        f"use {option('se', 'driscoll-kraay')}, which sums the rows of each time."
    )


def _pieces(rows: Floats) -> Iterator[Floats]:
    step = max(2 * rows.shape[1], _WINDOW_CELLS // rows.shape[1])
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _bartlett(
    pieces: Iterable[Floats], schedule: _Schedule, scores: Scores
) -> tuple[Products, Floats]:
    """Returns the Bartlett-weighted products of rows in the order of their times, and their sum."""
    from lineal.linalg.backends.numba.windows import moving_sums

    products, size = Products(scores), scores.columns.size
    total, held, waiting, done = np.zeros(size), [np.empty((0, size))], 0, 0
    for piece in pieces:
        held.append(piece)
        total += np.ones(len(piece)) @ piece
        # Each call sums the window afresh, which must cost no more than its new rows do.
        if (waiting := waiting + len(piece)) < len(held[0]) and done + waiting < schedule.rows:
            continue
        rows, first = np.concatenate(held), len(held[0])
        times = schedule.between(done - first, (done := done + waiting) + 1)
        sums = np.empty((len(rows) + waiting, size))
        written = moving_sums(times, rows, first, schedule.lags + 1, np.empty(size), sums)
        products.add(sums[: int(written)])
        held, waiting = [rows[np.searchsorted(times, times[-1] - schedule.lags) :]], 0
    return products, total


def _covariance(
    kind: str, solution: Factorisation, found: Sandwich, schedule: _Schedule
) -> Covariance:
    """Applies the small-sample factor.

    The factor and the degrees of freedom are fixest's, which counts every absorbed effect.
    """
    factor = schedule.periods / (schedule.periods - 1) * (solution.rows - 1) / solution.df_resid
    return Covariance(
        kind,
        solution,
        found.root * math.sqrt(factor),
        schedule.periods - 1,
        withheld=found.withheld,
        lags=schedule.lags,
        confined=found.confined,
        error=found.error,
    )


def newey_west(dataset: Dataset, solution: Factorisation, lags: int | None) -> Serial:
    """Returns the Newey-West covariance.

    Holds every row's scores only if the rows are out of order.
    """
    schedule, lone = _schedule_of_rows(dataset, solution.rows, lags), list[Callable[[], Place]]()

    def summed(scores: Scores, _: float) -> Meat:
        lone.clear()
        tiles = score_rows(dataset, scores, schedule.rows, lone)
        pieces: Iterable[Floats] = (rows for _, rows in tiles)
        if schedule.ranks is not None:
            held = np.empty((schedule.rows, scores.columns.size))
            for span, rows in tiles:
                held[schedule.ranks[span]] = rows
            pieces = _pieces(held)
        products, total = _bartlett(pieces, schedule, scores)
        return Meat(*products.root(), misfit_of(total, (schedule.lags + 1) / schedule.rows))

    found = sandwich(dataset, solution, summed)
    return Serial(_covariance("hac", solution, found, schedule), schedule.apart, lone)


def driscoll_kraay(dataset: Dataset, solution: Factorisation, lags: int | None) -> Serial:
    """Returns the Driscoll-Kraay covariance.

    It is Newey-West on each period's sum of scores, which is all that it holds.
    """
    time, schedules = dataset.layout.design.time, []
    assert time

    def summed(scores: Scores, condition: float) -> Meat:
        (way,) = sums_by(dataset, scores, [Grouping.by(dataset, time)], condition)
        steps = np.diff(_time_values(dataset, present := np.flatnonzero(way.sizes)))
        reach = _lags(lags, len(present), steps.sum() + 1)
        schedules.append(_Schedule(reach, len(present), len(present), _times(steps, reach)))
        products, total = _bartlett(_pieces(way.present), schedules[-1], scores)
        share = (reach + 1) * way.sizes.max() / way.sizes.sum()
        return Meat(*products.root(), misfit_of(total, share), [way])

    found = sandwich(dataset, solution, summed)
    return Serial(
        _covariance("driscoll-kraay", solution, found, schedules[0]), schedules[0].apart, []
    )
