"""What the first pass over the rows finds out: counts, ranges, levels and keys."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lineal.data.batch import ColumnType, Labels
from lineal.design import levels
from lineal.design.design import Design, title
from lineal.design.keys import Key, Seen
from lineal.design.selection import RowCounts
from lineal.errors import LinealError
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.ranges import joined_ranges

_GLIMPSED_ROWS = 4096


class Levels(NamedTuple):
    """The levels of one factor in some rows."""

    names: list[str]  # in the model's order
    rows: Counter[str]  # by spelling; the counts are true only if letter case is merged
    weights: Counter[str]  # by spelling; empty unless new levels will take the average

    @classmethod
    def of(cls, design: Design, factor: int, rows: Counter[str], weights: Counter[str]) -> "Levels":
        if len(rows) > levels.MOST_LEVELS:
            name = title(design.factors[factor])
            raise LinealError(
                f"{name} has more than {levels.MOST_LEVELS:,} levels. Absorb it, as in "
                "y ~ x | firm, or leave it out."
            )
        names = list(rows)
        if design.merge_case:  # such levels go by their commonest spelling
            rising = sorted(sorted(names, reverse=True), key=rows.__getitem__)
            names = list({name.casefold(): name for name in rising}.values())
        return cls(design.in_order(factor, names), rows, weights)

    @classmethod
    def found(
        cls, design: Design, factor: int, labels: Labels, weights: Floats | None, weighing: bool
    ) -> "Levels":
        size = len(labels.values)
        # A few rows usually show every level, and counting them all would cost a pass.
        counts = np.bincount(labels.codes[:: len(labels.codes) // _GLIMPSED_ROWS + 1], None, size)
        if design.merge_case or not counts.all():
            counts = np.bincount(labels.codes, None, size)
        sums = np.bincount(labels.codes, weights, size) if weighing else np.zeros(size)
        return cls.of(design, factor, _by_label(labels, counts), _by_label(labels, sums))

    def joined(self, other: "Levels", design: Design, factor: int) -> "Levels":
        weights = self.weights + other.weights
        if not design.merge_case and other.rows.keys() <= self.rows.keys():
            return self._replace(weights=weights)
        return Levels.of(design, factor, self.rows + other.rows, weights)

    def shares(self, design: Design) -> list[float]:
        """Each level's part of the weight."""
        labels = Labels(np.arange(len(self.weights)), list(self.weights))
        sums = np.bincount(design.codes(labels, self.names), list(self.weights.values()))
        shares: list[float] = (sums / sums.sum()).tolist()
        return shares


def _by_label(labels: Labels, sums: Ints | Floats) -> Counter[str]:
    found, present = Counter[str](), np.flatnonzero(sums)
    for code, amount in zip(present.tolist(), sums[present].tolist(), strict=True):
        found[labels.values[code]] += amount
    return found


@dataclass(frozen=True)
class Layout:
    """What a pass found in all the rows. The design has its levels, and its final types."""

    design: Design
    counts: RowCounts
    ranges: Floats  # the least and the greatest value of each of the design's measured inputs
    keys: Mapping[str, Key]


class Survey(NamedTuple):
    """The same of some of the rows. If none of them is usable, it has only counts."""

    counts: RowCounts
    ranges: Floats | None = None
    levels: Sequence[Levels] = ()
    keys: Sequence[Seen] = ()

    def joined(self, other: "Survey", design: Design) -> "Survey":
        counts = self.counts + other.counts
        if not (self.counts.used and other.counts.used):
            return (self if self.counts.used else other)._replace(counts=counts)
        pairs = enumerate(zip(self.levels, other.levels, strict=True))
        return Survey(
            counts,
            joined_ranges(self.ranges, other.ranges),
            [ours.joined(theirs, design, factor) for factor, (ours, theirs) in pairs],
            [ours + theirs for ours, theirs in zip(self.keys, other.keys, strict=True)],
        )

    def layout(self, design: Design, learned: Mapping[str, ColumnType], weighing: bool) -> Layout:
        """Returns the layout of all the rows. `learned` has the types that reading has refined."""
        assert self.ranges is not None
        if learned or self.levels:
            types = {**design.types, **learned}
            for factor, found in zip(design.factors, self.levels, strict=True):
                name = factor.columns[0]
                if name in self.counts.missing and _has_words_for_gaps(found.rows):
                    types[name] = replace(types[name], had_gaps=True)
            design = replace(
                design,
                types={name: kind.without_watch() for name, kind in types.items()},
                levels=[found.names for found in self.levels],
                shares=[found.shares(design) for found in self.levels] if weighing else (),
            )
        keys = dict(zip(design.keys, map(Key.of, self.keys), strict=True))
        return Layout(design, self.counts, self.ranges, keys)


def _has_words_for_gaps(labels: Iterable[str]) -> bool:
    from lineal.data.spelling import LOST_BY_PANDAS  # whose patterns are slow to compile

    return not LOST_BY_PANDAS.isdisjoint(labels)
