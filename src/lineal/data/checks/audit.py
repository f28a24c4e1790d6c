"""Decides which columns a fit searches for totals and codes, and refuses the codes it finds."""

import functools
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

import numpy as np

from lineal.data.batch import Batch, BatchSource, ColumnType, number_label
from lineal.data.checks.codes import Ends, refusal
from lineal.data.checks.summary import Condition, Searched
from lineal.data.options import File
from lineal.linalg.arrays import Floats, Ints
from lineal.place import Place


class _Rows(BatchSource, Protocol):
    def first_place(self, types: Mapping[str, ColumnType], rows: Callable[[Batch], Ints]) -> Place:
        """Returns where the first of the chosen rows stands."""


class Auditor:
    """Searches each column once, however many passes a fit makes.

    Rows without `weights` may hold codes, as may those that do not meet the `condition`. The
    numbers in `exempt` columns only name levels.
    """

    def __init__(
        self,
        weights: str | None = None,
        exempt: Collection[str] = (),
        condition: Condition | None = None,
    ) -> None:
        self._weights, self._cleared, self._condition = weights, set(exempt), condition

    def to_search(self, types: Mapping[str, ColumnType], attached: Collection[str]) -> Searched:
        numbers = (name for name, kind in types.items() if kind.kind == "number")
        columns = tuple(n for n in numbers if n not in self._cleared and n not in attached)
        judged = self._condition and types.keys() >= set(self._condition.columns)
        weights = self._weights if self._weights in types else None
        return Searched(columns, weights, self._condition if judged else None)

    def clear(
        self,
        table: _Rows,
        types: Mapping[str, ColumnType],
        found: Mapping[str, Ends],
        options: File,
    ) -> None:
        """Refuses a code at the ends of any column. If there is none, they need no more search."""
        searched, coded = self.to_search(types, ()), {}
        beside = searched.weights, *(searched.condition.columns if searched.condition else ())
        for name, ends in found.items():
            column = {each: types[each] for each in (name, *beside) if each}
            if ends.is_doubtful:
                exactly = functools.partial(_exact_ends, name, searched)
                ends = sum(table.map(column, exactly, combine=operator.add), Ends())
            if ends.codes():
                coded[name] = ends
        if coded:
            name, ends = next(iter(coded.items()))
            column = {each: types[each] for each in (name, *beside) if each}
            place = table.first_place(
                column, functools.partial(_rows_with, name, searched, ends.codes()[0])
            )
            codes = {code for each in coded.values() for code in each.codes()}
            # `na` acts on every column, and a code of one may be an ordinary value of another.
            inside = [(c, n) for c in codes for n in found if found[n].surrounds(c)]
            inside = [(c, n) for c, n in inside if n not in coded or c not in coded[n].codes()]
            held = functools.partial(_first_held, inside)
            shared = table.first(types, held) if inside and options.path else None
            raise refusal(place, coded, options, shared)
        self._cleared.update(found)


def _first_held(pairs: Sequence[tuple[float, str]], batch: Batch) -> tuple[str, str] | None:
    held = (pair for pair in pairs if (batch.numbers[pair[1]] == pair[0]).any())
    return next(((number_label(code), name) for code, name in held), None)


def _fitted(name: str, searched: Searched, batch: Batch) -> Floats:
    values, weights = batch.numbers[name], searched.weights
    if searched.condition:
        values = np.where(searched.condition.meets(batch), values, np.nan)
    return np.where(batch.numbers[weights] > 0, values, np.nan) if weights else values


def _exact_ends(name: str, searched: Searched, batch: Batch) -> Ends:
    return Ends.of(_fitted(name, searched, batch))


def _rows_with(name: str, searched: Searched, value: float, batch: Batch) -> Ints:
    return np.flatnonzero(_fitted(name, searched, batch) == value)
