"""The design `y ~ x1 + ... + xd` of an array, which names its columns only when asked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lineal.data.batch import ColumnType
from lineal.design.design import Design
from lineal.formula.parser import Node
from lineal.formula.terms import Term
from lineal.linalg.arrays import EPSILON, Floats
from lineal.linalg.block import Columns

TARGET, WEIGHTS = "y", "weights"


@dataclass(frozen=True)
class _Terms(Sequence[Term]):
    width: int

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, index: Any) -> Any:
        return (Node("name", f"x{range(1, self.width + 1)[index]}"),)


@dataclass(frozen=True)
class _Types(Mapping[str, ColumnType]):
    width: int
    others: tuple[str, ...]
    rounding: tuple[float, float]  # of X, and of y

    def __len__(self) -> int:
        return self.width + len(self.others)

    def __iter__(self) -> Iterator[str]:
        yield from (f"x{i}" for i in range(1, self.width + 1))
        yield from self.others

    def __getitem__(self, name: str) -> ColumnType:
        if name not in self.others and not (name[:1] == "x" and name[1:].isdecimal()):
            raise KeyError(name)
        return ColumnType("number", rounding=self.rounding[name == TARGET])


class _ArrayDesign(Design):
    """Answers at once what `Design` would work out term by term."""

    by_position = True

    @cached_property
    def inputs(self) -> list[str]:
        return [f"x{i}" for i in range(1, len(self.terms) + 1)]

    @cached_property
    def measured(self) -> list[str]:
        return self.inputs

    @cached_property
    def factors(self) -> list[Node]:
        return []

    @cached_property
    def coded(self) -> list[str]:
        return []

    @cached_property
    def transforms(self) -> list[Node]:
        return []

    @cached_property
    def expressions(self) -> list[Node]:
        return []  # none that is more than a column

    @property
    def date_predictor(self) -> None:
        return None

    @property
    def dense_width(self) -> int:
        return len(self.terms)

    @cached_property
    def rounding(self) -> Floats | float:
        given = self.types["x1"].rounding, self.types[TARGET].rounding
        return given[0] if given[0] == given[1] else np.repeat(given, (len(self.terms), 1))

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept", *self.inputs] if self.intercept else self.inputs

    @cached_property
    def columns(self) -> Columns:
        size = len(self.terms) + self.intercept
        return Columns(size, self.intercept, np.arange(self.intercept, size))

    @property
    def spans(self) -> dict[str, range]:
        return {name: range(i, i + 1) for i, name in enumerate(self.inputs, self.intercept)}

    def check_size(self, sizes: Sequence[int], most_terms: int) -> None:
        """The width of an array is checked when it is opened."""


def array_design(
    width: int,
    intercept: bool,
    weighted: bool = False,
    clusters: tuple[str, ...] = (),
    rounding: tuple[float, float] = (EPSILON, EPSILON),
) -> Design:
    """Returns the design of so many number columns. `rounding` is that of X, and of y."""
    return (_narrow if width < 100 else _made)(width, intercept, weighted, clusters, rounding)


def _made(
    width: int,
    intercept: bool,
    weighted: bool,
    clusters: tuple[str, ...],
    rounding: tuple[float, float],
) -> Design:
    shown = [f"x{i}" for i in range(1, width + 1)] if width < 5 else ["x1", "...", f"x{width}"]
    formula = "y ~ " + " + ".join((shown or ["1"]) if intercept else ["0", *shown])
    weights = WEIGHTS if weighted else None
    types = _Types(width, (TARGET, *clusters, *filter(None, [weights])), rounding)
    target = Node("name", TARGET)
    return _ArrayDesign(
        formula, target, intercept, _Terms(width), types, weights, clusters=clusters
    )


_narrow = lru_cache(_made)  # making one shows in a small fit
