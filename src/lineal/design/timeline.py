"""The times of a dataset's rows, and their division into runs of about equal rows."""

import operator
from functools import partial

import numpy as np

from lineal.data.batch import Batch, BatchSource
from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.source_dataset import SourceDataset
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import Block


def _numbered_times(name: str, block: Block, batch: Batch) -> list[tuple[Ints, Floats]]:
    assert batch.index is not None
    return [(batch.index, batch.numbers[name].copy())]  # a view would keep its whole batch alive


class Timeline:
    """The times of the usable rows. It takes a pass, which also finds the dataset's layout."""

    def __init__(self, dataset: Dataset) -> None:
        assert isinstance(dataset, SourceDataset) and dataset.design.time is not None
        read = partial(_numbered_times, dataset.design.time)
        parts = dataset.reduce_batches(read, operator.add, lambda part, *_: part).value
        index, times = map(np.concatenate, zip(*parts, strict=True))
        self.times, counts = np.unique(times, return_counts=True)
        self.rows_before: Ints = np.append(0, counts.cumsum())  # each time, and then the end
        self.by_row: Floats = np.full(index.max() + 1, np.nan)  # by number in the input
        self.by_row[index] = times

    def cuts(self, runs: int, end: int | None = None) -> Ints:
        """Returns the place among `times` at which each run begins, and then their `end`.

        Each run takes the nearest to an equal share of the rows that are left. There are fewer
        runs only if there are fewer times.
        """
        end = len(self.times) if end is None else end
        before, cuts = self.rows_before, [0]
        for left in range(min(runs, end), 0, -1):
            done = before[cuts[-1]]
            wanted = done + (before[end] - done) / left
            cut = int(before.searchsorted(np.int64(np.ceil(wanted))))
            cut -= bool(wanted - before[cut - 1] <= before[cut] - wanted)
            cuts.append(min(max(cut, cuts[-1] + 1), end - left + 1))
        return np.array(cuts)


def every_time(source: BatchSource, design: Design) -> Floats:
    """Returns the time of each input row, usable or not."""
    name = str(design.time)
    parts = source.map({name: design.types[name]}, lambda batch: batch.numbers[name])
    return np.concatenate(list(parts))
