"""Which rows were used and which were not, and the checks that decide it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lineal.errors import LinealError, counted, listed, quoted
from lineal.moments.ranges import joined_ranges
from lineal.numerics.arrays import Floats, Mask

_IMPUTE = 'use missing="impute" (--missing impute)'
# Counter() is so slow that it shows in a small fit.
_no_counts: Callable[[], Counter[Any]] = partial(Counter.__new__, Counter)


def _by_column(counts: Counter[str]) -> str:
    return listed(f"{quoted(name)} in {count:,}" for name, count in counts.most_common())


@dataclass(slots=True)
class Tally:
    read: int = 0
    used: int = 0
    weightless: int = 0
    missing: Counter[str] = field(default_factory=_no_counts)  # among the rows dropped, by column
    imputed: Counter[str] = field(default_factory=_no_counts)  # among the rows used
    level_weights: Counter[tuple[int, int]] = field(
        default_factory=_no_counts
    )  # by factor and code
    ranges: Floats | None = None  # of the measured inputs, in the rows used

    def add(self, other: "Tally") -> None:
        self.read += other.read
        self.used += other.used
        self.weightless += other.weightless
        self.ranges = joined_ranges(self.ranges, other.ranges)
        if other.missing or other.imputed or other.level_weights:
            self.missing.update(other.missing)
            self.imputed.update(other.imputed)
            self.level_weights.update(other.level_weights)

    def notes(self) -> list[str]:
        notes = []
        if dropped := self.read - self.used - self.weightless:
            gaps = _by_column(self.missing)
            notes.append(f"Dropped {counted(dropped, 'row')} with missing values: {gaps}.")
            if dropped > self.used and not self.imputed:
                notes[-1] += f" To keep the rows that have a target, {_IMPUTE}."
        if self.imputed:
            notes.append(
                f"Imputed missing values: {_by_column(self.imputed)}. A number took its mean, "
                "with a missing() term, and a label became the level (missing)."
            )
        if self.weightless:
            notes.append(f"Left out {counted(self.weightless, 'row')} of weight 0.")
        return notes

    def nothing_usable(self, name: str) -> "NothingUsable":
        error = NothingUsable(self._why_nothing(name))
        error.tally = self
        return error

    def _why_nothing(self, name: str) -> str:
        if not self.read:
            return f"There are no usable rows: {name} has no rows of data."
        if self.weightless == self.read:
            return f"There are no usable rows in {name}: every weight is 0."
        return (
            f"There are no usable rows in {name}: each of its {self.read:,} rows misses a value "
            f"({_by_column(self.missing)}). Leave those columns out or, if they are not the "
            f"target, {_IMPUTE}."
        )


class NothingUsable(LinealError):
    tally: Tally


def weightless_rows(weights: Floats, name: str, where: Callable[[int], str]) -> Mask:
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        raise LinealError(
            f"{where(row)}, column {quoted(name)}: the weight {weights[row]:g} is negative. "
            "Correct it, or give 0 to leave the row out."
        )
    return np.equal(weights, 0)


def usable_rows(
    gaps: Mapping[str, Mask], weightless: Mask, refuse: bool, where: Callable[[int], str]
) -> tuple[Mask, Tally]:
    """Given where each column is missing. With `refuse`, a gap is an error."""
    usable, tally = ~weightless, Tally(len(weightless), 0, int(weightless.sum()))
    for name, missing in gaps.items():
        if count := int((missing := missing & ~weightless).sum()):
            if refuse:
                raise LinealError(
                    f"{where(int(missing.argmax()))}, column {quoted(name)}: the value is missing. "
                    'Fill it in, or allow that with missing="drop" or "impute" (--missing).'
                )
            tally.missing[name] = count
            usable &= ~missing
    tally.used = int(usable.sum())
    return usable, tally


def refuse_infinite(values: Floats, counts: Mask, name: str, where: Callable[[int], str]) -> None:
    if (infinite := np.isinf(values) & counts).any():
        row = int(infinite.argmax())
        raise LinealError(
            f"{where(row)}, column {quoted(name)}: the value is infinite ({values[row]}). "
            "Correct it, or make it missing."
        )
