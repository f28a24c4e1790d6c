"""Finds values that lie further outside a column's training range than that range is wide.

It also marks a label that fails a comparison only by its letter case.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lineal.data.batch import number_label
from lineal.design.design import Design
from lineal.errors import quoted
from lineal.formula import conditions, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, is_sparse
from lineal.linalg.ranges import column_ranges
from lineal.prediction.new_rows import NewRows

_MOST_NAMED = 3  # columns in one row's note


def _unbounded(node: Node) -> Iterator[str]:
    """Yields the columns that can carry its value out of range, unlike x in I(x > 0) or sin(x)."""
    bounded = node.kind == "call" and functions.FUNCTIONS[node.value].bounded
    if node.kind == "name":
        yield node.value
    elif not (bounded or conditions.is_logical(node)):
        for part in functions.operands(node):
            yield from _unbounded(part)


class Extrapolation:
    """Marks the rows that lie far outside the training values.

    `ranges` has the least and the greatest training value of each measured input.
    """

    def __init__(self, design: Design, ranges: Floats) -> None:
        self._design, self._ranges = design, ranges
        with np.errstate(over="ignore"):
            # A little more, so that a constant that was rounded differently still passes.
            width = ranges[1] - ranges[0] + 1e-6 * np.abs(ranges).max(axis=0)
            self._low, self._high = ranges[0] - width, ranges[1] + width
        if not design.by_position:
            used = (*design.variables, *design.offsets)
            watched = {name for node in used for name in _unbounded(node)}
            free = [i for i, name in enumerate(design.measured) if name not in watched]
            self._low[free], self._high[free] = -np.inf, np.inf

    def mark(self, rows: NewRows) -> None:
        if not len(rows.block):
            return
        batch, numbers = rows.batch, rows.block.numbers
        columns: Any
        if batch.matrix is None:
            for name, marked, why in self._design.case_twins(batch):
                rows.doubt(marked, f"in {quoted(name)}, {why}")
            columns = [batch.numbers[name] for name in self._design.measured]
            if batch.rows == 1:
                ends = np.array([columns, columns]).reshape(2, -1)
            else:
                ends = np.array([(each.min(), each.max()) for each in columns]).reshape(-1, 2).T
        else:
            columns, known = numbers.T, rows.block.ranges
            ends = column_ranges(numbers) if known is None else known
        inside = (ends[0] >= self._low) & (ends[1] <= self._high)
        if inside.all():
            return
        named = np.zeros(len(rows.block), np.intp)
        if rows.refused is not None:
            named[rows.refused] = _MOST_NAMED
        for column in np.flatnonzero(~inside).tolist():
            values = columns[column]
            values = values.toarray().ravel() if is_sparse(values) else values
            far = (values < self._low[column]) | (values > self._high[column])
            if (far := far & (named < _MOST_NAMED)).any():
                rows.doubt(far, self._note(column))
                named += far

    def _note(self, column: int) -> str:
        design = self._design
        name, ends = design.measured[column], self._ranges[:, column].tolist()
        if design.types[name].kind == "date":
            low, high = (number_label(end, "date") for end in ends)
        else:
            low, high = (f"{end + 0.0:.7g}" for end in ends)
        return f"{quoted(name)} is far outside its training range of {low} to {high}"
