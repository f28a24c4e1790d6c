"""A factor's levels: numbered as a pass finds them, and put in order afterwards."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.numerics.arrays import Ints
from lineal.sources.batch import Labels, clean_label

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
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._merged)

    def codes(self, labels: Labels) -> Ints:
        if self.merge_case or not all(value in self.numbers for value in labels.values):
            counts = np.bincount(labels.codes)
            with self._lock:
                for code in np.flatnonzero(counts).tolist():
                    self._counts[value := labels.values[code]] += int(counts[code])
                    key = value.casefold() if self.merge_case else value
                    self.numbers[value] = self._merged.setdefault(key, len(self._merged))
            if len(self) > MOST_LEVELS:
                raise LinealError(
                    f"{self.name} has more than {MOST_LEVELS:,} levels. Leave it out."
                )
        return recode(labels, self.numbers)

    def ordered(
        self, numeric: bool, order: Sequence[str] | None, reference: str | None
    ) -> list[str]:
        """Baseline first. Levels that were merged go by their commonest spelling."""
        spellings = {
            self.numbers[value]: value
            for value in sorted(sorted(self.numbers, reverse=True), key=self._counts.__getitem__)
        }
        levels = sorted(set(spellings.values()) - {MISSING_LEVEL}, key=float if numeric else None)
        if order:
            rank = {clean_label(value): index for index, value in enumerate(order)}
            levels.sort(key=lambda level: rank.get(level, len(rank)))
        levels += {MISSING_LEVEL} & set(spellings.values())
        if reference is not None:
            if (number := self.numbers.get(clean_label(reference))) is None:
                raise LinealError(
                    f"{self.name} has no level {quoted(reference)} in the rows used."
                    f"{suggestion(reference, levels)} Its levels are {listed(map(quoted, levels))}."
                )
            levels.sort(key=lambda level: self.numbers[level] != number)
        return levels
