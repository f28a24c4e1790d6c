"""Which rows each window holds."""

from typing import NamedTuple

import numpy as np

from lineal.design.series import ranked
from lineal.estimators.windows.rows import Rows
from lineal.estimators.windows.spans import Span
from lineal.linalg.arrays import Array, Ints, Mask


class Plan(NamedTuple):
    """A window for each panel and time, in that order. Rows that share both share the window."""

    order: Ints  # the input rows that have a place, by panel and then by time
    firsts: Ints  # window w ends at, and is reported for, order[firsts[w] : firsts[w + 1]]
    used: Ints  # those of `order` that a fit can use
    starts: Ints  # window w is fitted to used[starts[w] : stops[w]]
    stops: Ints
    continues: Mask  # whether the next window is of the same panel
    lengths: Ints | None  # of each window with its unusable rows, if there are any


def plan_windows(rows: Rows, span: Span) -> Plan:
    """Sorts the rows by panel and time, and finds where each window starts and stops."""
    firsts = np.arange(len(rows.target) + 1)
    order, times, panels = firsts[:-1], rows.times, rows.panels
    if rows.placed is not None:
        order = np.flatnonzero(rows.placed)
        firsts = firsts[: len(order) + 1]
        times = None if times is None else times[order]
        panels = None if panels is None else panels[order]
    key: Array | None = panels if times is None else times
    distinct = None
    if times is not None and panels is not None:
        ranks, distinct = ranked(times)
        key = panels.astype(np.int64) * len(distinct) + ranks
    if key is not None and (key[1:] < key[:-1]).any():
        sorting = key.argsort(kind="stable" if times is None else None)
        order, key = order[sorting], key[sorting]
    if key is not None and times is not None and not (new := key[1:] != key[:-1]).all():
        firsts = np.flatnonzero(np.concatenate([[True], new, [True]]))
        key = key[firsts[:-1]]

    # From here on, `key` has an entry for each window.
    stops, continues = firsts[1:], np.ones(len(firsts) - 1, bool)
    continues[-1] = False
    opening: Ints | int = 0  # where each one's panel begins
    if key is not None and panels is not None:
        panels = key if distinct is None else key // len(distinct)
        continues[:-1] = panels[1:] == panels[:-1]
        begins = np.append(0, np.flatnonzero(~continues) + 1)
        opening = firsts[begins[:-1]].repeat(np.diff(begins))
    if span.kind == "expanding":
        starts = np.zeros(len(stops), np.int64) + opening
    elif span.kind == "rows":
        starts = stops - int(span.length)
        np.maximum(starts, opening, out=starts)
        if len(stops) < len(order):  # a time is never split, as its rows have no order
            starts = firsts[:-1].repeat(np.diff(firsts))[starts]
    elif distinct is None:
        assert key is not None
        starts = firsts[span.earliest(key)]
    else:
        assert key is not None
        ranks = key % len(distinct)
        starts = firsts[key.searchsorted(key - ranks + span.earliest(distinct)[ranks])]

    if rows.usable is None or (usable := rows.usable[order]).all():
        return Plan(order, firsts, order, starts, stops, continues, None)
    before = np.append(0, usable.cumsum())
    used = order[usable]
    return Plan(order, firsts, used, before[starts], before[stops], continues, stops - starts)
