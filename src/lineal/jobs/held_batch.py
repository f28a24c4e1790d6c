"""Rows that were read once, joined into one batch and held as a source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Batch, ColumnType, Combine, Labels, Only, Pass, Result
from lineal.place import Place


@dataclass
class HeldBatch:
    """One batch as a source."""

    batch: Batch
    has: Callable[[str], bool]
    rows_in_memory: int
    name: str = "this group"
    is_spread: bool = False

    def numbering(self, only: Only) -> "HeldBatch":
        batch = replace(self.batch, index=(index := np.arange(self.batch.rows)))
        return replace(self, batch=batch.take(np.flatnonzero(only(index))) if only else batch)

    def map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        *,
        fitting: bool = False,
        combine: Combine[Result] = None,
    ) -> Pass[Result]:
        return Pass(map(function, [self.batch]))

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        return function(self.batch)


def joined_batches(batches: list[Batch]) -> Batch:
    """Returns the rows of all, which still name their places in the input."""
    starts, places = np.cumsum([0, *(b.rows for b in batches)]), [b.where for b in batches]

    def where(row: int) -> Place:
        batch = int(np.searchsorted(starts, row, "right")) - 1
        return places[batch](row - int(starts[batch]))

    numbers = {n: np.concatenate([b.numbers[n] for b in batches]) for n in batches[0].numbers}
    labels = {
        name: distinct.joined_labels([b.labels[name] for b in batches])
        for name in batches[0].labels
    }
    return Batch(
        int(starts[-1]), numbers, labels, set[str]().union(*(b.gappy for b in batches)), where
    )


def own_labels(labels: Labels) -> Labels:
    """Drops the labels of other groups, which every fit would otherwise go through."""
    used, codes = np.unique(np.append(labels.codes, -1), return_inverse=True)
    return Labels((codes[:-1] - 1).astype(np.int32), [labels.values[i] for i in used[1:].tolist()])
