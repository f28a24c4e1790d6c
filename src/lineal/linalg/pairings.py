"""Which tables of products the categories of a design call for."""

from collections.abc import Sequence
from typing import NamedTuple

from lineal.linalg.block import ONES, Group


class Pairing(NamedTuple):
    """A table of products: some tile columns by others, summed within each cell of `factors`."""

    groups: tuple[int, int | None]  # None stands for the dense columns
    factors: tuple[int, ...]
    left: list[int]
    right: list[int]

    def shape(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return (len(self.left), len(self.right), *(sizes[factor] for factor in self.factors))


def pairings(groups: Sequence[Group], dense_width: int) -> list[Pairing]:
    """Each group with the dense columns, with itself, and with each later group."""
    values = [[0 if v == ONES else dense_width + v for v in group.values] for group in groups]
    found = []
    for first, group in enumerate(groups):
        found.append(Pairing((first, None), group.factors, values[first], [*range(dense_width)]))
        for second in range(first, len(groups)):
            factors = tuple(sorted({*group.factors, *groups[second].factors}))
            found.append(Pairing((first, second), factors, values[first], values[second]))
    return found
