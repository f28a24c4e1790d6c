"""What reading a column of text has shown. Each chunk returns its own, and they add in order."""

from dataclasses import dataclass
from typing import NamedTuple

from lineal.data.batch import Where


class Currency(NamedTuple):
    """The first cell that has a currency's sign."""

    sign: str
    cell: str
    where: Where
    row: int


@dataclass(frozen=True)
class Learned:
    """What some cells of a text column have shown of its spelling and unit.

    Whatever is known before a chunk is read only saves it a search: it changes no value.
    """

    settled: bool = False  # whether the spelling has been sought
    spelling: str | None = None  # a decimal mark or a date order
    percentage: float | None = None  # the largest
    currencies: tuple[Currency, ...] = ()

    def __add__(self, later: "Learned") -> "Learned":
        signs = {currency.sign for currency in self.currencies}
        return Learned(
            self.settled or later.settled,
            self.spelling or later.spelling,
            max((x for x in (self.percentage, later.percentage) if x is not None), default=None),
            self.currencies + tuple(each for each in later.currencies if each.sign not in signs),
        )
