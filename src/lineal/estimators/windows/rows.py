"""Reads every input row as numbers, since one that no fit can use may still be forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lineal.clock_key import clock_key
from lineal.data.batch import Batch, BatchSource, Labels
from lineal.design.design import Design
from lineal.design.layout import Layout
from lineal.design.selection import Missing, RowCounts, usable_rows
from lineal.design.series import joined_ids
from lineal.errors import data_changed
from lineal.linalg.arrays import Floats, Ints, Mask, is_sparse


@dataclass
class Rows:
    """Every input row as numbers, in order. A mask of None is true of every row."""

    numbers: Floats  # the terms but the intercept; NaN where unknown
    target: Floats  # less the offset
    weights: Floats | None = None
    offset: Floats | None = None
    usable: Mask | None = None
    placed: Mask | None = None  # it meets the condition, and has its time and its panel
    times: Floats | None = None
    panels: Ints | None = None  # into `panel_names`, or -1
    panel_names: Sequence[str] | Floats = ()
    zoned: bool = False  # whether the times were given with a zone


class _Part(NamedTuple):
    rows: Rows
    panels: Labels | Floats | None


def _usable(batch: Batch, design: Design, missing: Missing) -> tuple[Mask | None, RowCounts]:
    if design.where is None and batch.suspects(design.weights) is None:
        return None, RowCounts(batch.rows, batch.rows)
    used, counts = usable_rows(replace(batch, index=np.arange(batch.rows)), design, missing)
    if used.rows == batch.rows:
        return None, counts
    usable = np.zeros(batch.rows, bool)
    usable[used.index] = True
    return usable, counts


def array_rows(source: BatchSource, design: Design, missing: Missing) -> tuple[Rows, RowCounts]:
    """Returns the rows of an array that is read as one batch.

    If it is dense and of float64, it is not copied.
    """
    (batch,) = source.map(design.types, lambda batch: batch)
    usable, counts = _usable(batch, design, missing)
    if not counts.used:
        raise counts.nothing_usable(source.name)
    block = design.encode(batch).block
    numbers = batch.matrix.toarray() if is_sparse(batch.matrix) else batch.matrix
    return Rows(np.asarray(numbers, np.float64), block.target, block.weights, None, usable), counts


@np.errstate(all="ignore")
def _encoded(design: Design, batch: Batch) -> tuple[Floats, Floats, Floats | None, Floats | None]:
    block, _, labels, _ = design.encode(batch)
    numbers = block.numbers
    if labels:
        codes = [design.known_codes(factor, each) for factor, each in enumerate(labels)]
        block.codes = tuple(np.maximum(each, 0) for each in codes)
        numbers = design.columns.expanded(block)[:, design.intercept :]
        numbers[np.min(codes, axis=0) < 0] = np.nan
    target = block.target if block.offset is None else block.target - block.offset
    return numbers, target, block.weights, block.offset


def _part(design: Design, missing: Missing, batch: Batch) -> _Part | None:
    if not batch.rows:
        return None
    rows = Rows(*_encoded(design, batch), _usable(batch, design, missing)[0])
    if rows.usable is not None:
        rows.placed = design.meets(batch)
        for name in filter(None, (design.time, design.panel)):
            rows.placed &= np.isfinite(batch.numbers[name]) if name in batch.numbers else True
            rows.placed &= ~batch.missing(name)
    if design.time is not None:
        rows.times, rows.zoned = batch.numbers[design.time], clock_key(design.time) in batch.numbers
    if design.panel is None:
        return _Part(rows, None)
    if design.panel in batch.labels:
        return _Part(rows, design.matchable(batch.labels[design.panel]))
    return _Part(rows, batch.numbers[design.panel])


def table_rows(source: BatchSource, design: Design, layout: Layout, missing: Missing) -> Rows:
    """Reads the rows of a table.

    An earlier pass has found the `layout`, and refused what a fit would.
    """
    design, count = replace(design, levels=layout.design.levels), layout.counts.read
    # Rows that are to be sorted are read one by one, and others a column at a time.
    shape = count, design.columns.size - design.intercept
    whole = Rows(np.empty(shape, order="C" if design.keys else "F"), np.empty(count))
    panels: list[Labels | Floats] = []
    start = 0
    for part in filter(None, source.map(design.types, partial(_part, design, missing))):
        here = slice(start, start := start + len(part.rows.target))
        if start > count:
            break
        for name in ("numbers", "target", "weights", "offset", "usable", "placed", "times"):
            if (values := getattr(part.rows, name)) is not None:
                if getattr(whole, name) is None:
                    setattr(whole, name, np.ones(count, values.dtype))
                getattr(whole, name)[here] = values
        whole.zoned |= part.rows.zoned
        if part.panels is not None:
            panels.append(part.panels)
    if start != count:
        raise data_changed()
    if panels:
        whole.panels, whole.panel_names = joined_ids(panels)
    return whole
