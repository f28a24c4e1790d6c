"""Decides which columns a fit searches for totals and codes, and refuses the codes it finds."""

import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Protocol

import numpy as np

from lineal.data.batch import Batch, BatchSource, ColumnType
from lineal.data.checks.codes import Ends
from lineal.data.checks.summary import Searched
from lineal.linalg.arrays import Floats, Ints
from lineal.place import Place


class _Rows(BatchSource, Protocol):
    def first_place(self, types: Mapping[str, ColumnType], rows: Callable[[Batch], Ints]) -> Place:
        """Returns where the first of the chosen rows stands."""


class Auditor:
    """Searches each column once, however many passes a fit makes.

    Rows without `weights` may hold codes. The numbers in `exempt` columns only name levels.
    """

    def __init__(self, weights: str | None = None, exempt: Collection[str] = ()) -> None:
        self._weights, self._cleared = weights, set(exempt)

    def to_search(self, types: Mapping[str, ColumnType], attached: Collection[str]) -> Searched:
        numbers = (name for name, kind in types.items() if kind.kind == "number")
        columns = tuple(n for n in numbers if n not in self._cleared and n not in attached)
        return Searched(columns, self._weights if self._weights in types else None)

    def clear(
        self,
        table: _Rows,
        types: Mapping[str, ColumnType],
        found: Mapping[str, Ends],
        in_file: bool,
    ) -> None:
        """Refuses a code at the ends of any column. If there is none, they need no more search."""
        weights = self._weights if self._weights in types else None
        for name, ends in found.items():
            column = {each: types[each] for each in (name, weights) if each}
            if ends.is_doubtful:
                exactly = functools.partial(_exact_ends, name, weights)
                ends = sum(table.map(column, exactly, combine=operator.add), Ends())
            if codes := ends.codes():
                rows = functools.partial(_rows_with, name, weights, codes[0])
                raise ends.refusal(table.first_place(column, rows), name, in_file)
        self._cleared.update(found)


def _weighted(name: str, weights: str | None, batch: Batch) -> Floats:
    values = batch.numbers[name]
    return np.where(batch.numbers[weights] > 0, values, np.nan) if weights else values


def _exact_ends(name: str, weights: str | None, batch: Batch) -> Ends:
    return Ends.of(_weighted(name, weights, batch))


def _rows_with(name: str, weights: str | None, value: float, batch: Batch) -> Ints:
    return np.flatnonzero(_weighted(name, weights, batch) == value)
