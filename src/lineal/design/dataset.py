"""What every estimator reads: the usable rows of some data, as blocks of numbers."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeAlias

from lineal.data.batch import Result
from lineal.design.layout import Layout
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import Block, Columns

# (value, places, sizes) -> the value with level i of factor f at places[f][i] of sizes[f]
Renumber: TypeAlias = Callable[[Result, Sequence[Ints], Sequence[int]], Result]


class Reduced(NamedTuple, Generic[Result]):
    value: Result
    layout: Layout


class Dataset(ABC):
    """The usable rows as blocks, none of them empty, which can be read any number of times.

    With `unchecked`, a block may hold values that are not finite. The function then raises
    `NotFinite`, and is called again with the usable rows. With `keys`, blocks have their keys.
    """

    intercept: bool
    cells_in_memory: int  # the size of the job where reading is free; 0 for a file
    rounding: Floats | float  # relative precision of each dense column and the target, as given
    # Of the degrees of freedom that absorbed effects take, those that lie within the clusters.
    nested_degrees = 0
    device: str | None = None  # of the tensor that the user gave

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """What the first pass found. If there has been none, this makes one."""

    @property
    def columns(self) -> Columns:
        return self.layout.design.columns

    @abstractmethod
    def sample(self) -> Block:
        """Some usable rows. Before the first pass, their codes count only their own levels."""

    @abstractmethod
    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        """Yields the function's result for each block, in the order of the rows."""

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        *,
        renumber: Renumber[Result] | None = None,
        unchecked: bool = False,
        keys: bool = False,
    ) -> Reduced[Result]:
        """Merges the results of neighbouring blocks until one is left.

        A result that one can `renumber` needs no earlier pass to find the levels.
        """
        results = self.scan(function, unchecked=unchecked, keys=keys)
        return Reduced(functools.reduce(merge, results), self.layout)
