"""The estimates of absorbed effects, which a prediction adds to the fit of the terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from lineal.data import distinct
from lineal.data.texts import Texts
from lineal.linalg.arrays import Floats, Ints

if TYPE_CHECKING:
    import polars as pl

KeyValues: TypeAlias = Union[Floats, "pl.Series"]  # numbers, or text


def as_values(values: KeyValues) -> distinct.Values:
    return values if isinstance(values, np.ndarray) else Texts.of_series(values)


def _numbered(column: KeyValues) -> tuple[KeyValues, Ints]:
    if isinstance(column, np.ndarray):
        return np.unique(column, return_inverse=True)
    codes, texts = distinct.numbered(Texts.of_series(column))
    assert isinstance(texts, Texts)
    return texts.series(), codes


class Crossing:
    """The levels of crossed columns: each column's distinct `values`, and each level's `codes`."""

    def __init__(self, levels: Sequence[KeyValues]) -> None:
        self.values, self.codes = zip(*map(_numbered, levels), strict=True)
        self._indexes, cells = list[distinct.Index](), self.codes[0]
        for values, codes in zip(self.values[1:], self.codes[1:], strict=True):
            present, cells = np.unique(cells * float(len(values)) + codes, return_inverse=True)
            self._indexes.append(distinct.Index(present))
        self._places = np.empty(cells.max() + 1, np.int32)
        self._places[cells] = np.arange(len(cells))

    def __len__(self) -> int:
        return len(self._places)

    def find(self, codes: Sequence[Ints]) -> Ints:
        """Returns each row's level, or -1, from its place among each column's `values`."""
        cells = codes[0]
        for values, more, index in zip(self.values[1:], codes[1:], self._indexes, strict=True):
            cells = index.find(np.where(more < 0, -1.0, cells * float(len(values)) + more))
        return np.where(cells < 0, -1, self._places[cells])


@dataclass(frozen=True, eq=False)
class Effect:
    """One absorbed factor. Each array has an entry for each level."""

    levels: tuple[KeyValues, ...]  # for each column that it crosses
    estimates: Floats
    null: Floats
    mean: float  # of the estimates, over the training rows

    @cached_property
    def crossing(self) -> Crossing:
        return Crossing(self.levels)


@dataclass(frozen=True, eq=False)
class Effects:
    """The estimates of all the absorbed factors.

    A row's fit is x·coef plus the estimates of its levels, with an aliased coefficient as 0.
    Those numbers are one solution of many. `null` is a random way to change them that moves no
    training row's fit. So a new row is identified if x·null plus its levels' `null` is 0.
    """

    each: tuple[Effect, ...]
    means: Floats  # of each term, over the training rows
    null: Floats  # for each term
    slack: float  # how far from 0 that sum may come by rounding alone
    connected: bool = False  # whether every combination of levels is known to be identified
    # If singletons were dropped: for each effect of one column, some ids that include theirs.
    singletons: Mapping[str, KeyValues] | None = None

    @cached_property
    def identify_all(self) -> bool:
        """Whether every row of known levels is identified, so that `null` need not be tried."""
        return self.connected and not self.null.any()
