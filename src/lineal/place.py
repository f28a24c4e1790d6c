"""Where a row stands in the user's data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lineal.errors import listed

IN_MEMORY = "the data"  # the name of a frame
_FROM_ZERO = " (counting from 0)"


@dataclass(frozen=True, slots=True)
class Place:
    """As text, it begins a sentence: "houses.csv, line 7", or "Row 5 (counting from 0)"."""

    source: str | None  # a file, a sheet or a partition; None for an array
    unit: Literal["line", "row"]
    number: int
    from_zero: bool = False

    def __str__(self) -> str:
        text = describe_places([self])
        if self.source == IN_MEMORY:
            return f"The data, {text}"
        return text if self.source else text.capitalize()

    @property
    def within_source(self) -> str:
        return f"{self.unit} {self.number}"


def describe_places(places: Sequence[Place]) -> str:
    """Words for some places inside a sentence, with their source said once if they share it."""
    if len({place.source for place in places}) > 1:
        return "; ".join(describe_places([place]) for place in places)
    first = places[0]
    text = listed(place.within_source for place in places)
    if first.source not in (None, IN_MEMORY):
        text = f"{first.source}, {text}"
    return text + _FROM_ZERO if first.from_zero else text
