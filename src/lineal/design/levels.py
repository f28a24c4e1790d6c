"""A factor's levels: numbered as a pass finds them, and put in order afterwards."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.numerics.arrays import Ints
from lineal.sources import codes as number_codes
from lineal.sources.batch import ColumnType, Labels, clean_label
from lineal.sources.locks import Lock

MOST_LEVELS = 1_000_000
MISSING_LEVEL = "(missing)"


def recode(labels: Labels, known: Mapping[str, int], otherwise: int = -1) -> Ints:
    """Each row's number in `known`; -1 stays for a missing label."""
    lookup = [known.get(value, otherwise) for value in labels.values]
    return np.array([*lookup, -1], np.int32).take(labels.codes)


class LevelFinder:
    """Shared by threads. Their timing sways the numbers, and the numbers sway no result."""

    def __init__(self, name: str, merge_case: bool) -> None:
        self.name, self.merge_case = name, merge_case
        self.numbers: dict[str, int] = {}
        self._merged: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._merged)

    def add(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            self._counts.update(counts)
            for value in counts:
                key = value.casefold() if self.merge_case else value
                self.numbers[value] = self._merged.setdefault(key, len(self._merged))
        if len(self) > MOST_LEVELS:
            raise LinealError(f"{self.name} has more than {MOST_LEVELS:,} levels. Leave it out.")

    def codes(self, labels: Labels) -> Ints:
        if self.merge_case or not all(value in self.numbers for value in labels.values):
            self.add(label_counts(labels))
        return recode(labels, self.numbers)

    def found(self) -> list[str]:
        """By number. Levels that were merged go by their commonest spelling."""
        rising = sorted(sorted(self.numbers, reverse=True), key=self._counts.__getitem__)
        spellings = {self.numbers[value]: value for value in rising}
        return [spellings[number] for number in range(len(self))]


def label_counts(labels: Labels) -> Counter[str]:
    counts, found = np.bincount(labels.codes[labels.codes >= 0]), Counter[str]()
    for code in np.flatnonzero(counts).tolist():
        found[labels.values[code]] += int(counts[code])
    return found


def by_number(levels: Sequence[str]) -> dict[float | str, list[str]]:
    """The levels that each number may stand for."""
    found: dict[float | str, list[str]] = {}
    for level in filter(number_codes.is_code, levels):
        found.setdefault(number_codes.number_of(level), []).append(level)
    return found


def in_order(
    name: str, found: Sequence[str], kind: ColumnType, reference: str | None, merge_case: bool
) -> list[str]:
    """Baseline first."""
    levels = sorted(set(found) - {MISSING_LEVEL}, key=float if kind.kind == "number" else None)
    if kind.kind == "label" and kind.order is None and all(map(number_codes.is_code, levels)):
        levels.sort(key=float)
    if kind.order and kind.kind == "label":
        rank = {clean_label(value): index for index, value in enumerate(kind.order)}
        levels.sort(key=lambda level: rank.get(level, len(rank)))
    levels += {MISSING_LEVEL} & set(found)
    if reference is not None:
        key = str.casefold if merge_case else str
        wanted = key(clean_label(reference))
        if wanted not in map(key, levels) and number_codes.is_code(wanted):
            same = by_number(levels).get(number_codes.number_of(wanted), [])
            wanted = same[0] if len(same) == 1 else wanted
        if wanted not in map(key, levels):
            raise LinealError(
                f"{name} has no level {quoted(reference)} in the rows used."
                f"{suggestion(reference, levels)} Its levels are {listed(map(quoted, levels))}."
            )
        levels.sort(key=lambda level: key(level) != wanted)
    return levels
