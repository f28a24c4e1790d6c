"""Reads the rows once, and gives each group's as an input of its own."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Batch, ColumnType, Combine, Labels, Only, Pass, Result
from lineal.data.texts import Texts
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.fitted.each import ungrouped
from lineal.jobs.input import Input
from lineal.linalg.arrays import Ints
from lineal.place import Place


@dataclass
class Held:
    """One batch as a source."""

    batch: Batch
    has: Callable[[str], bool]
    rows_in_memory: int
    name: str = "this group"
    is_spread: bool = False

    def numbering(self, only: Only) -> "Held":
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


def _itself(batch: Batch) -> Batch:
    return batch


def _labels(parts: list[Labels]) -> Labels:
    texts = [Texts.of(part.values) for part in parts]
    table, values = distinct.numbered(Texts.joined(texts))
    assert isinstance(values, Texts)
    tables = np.split(table, np.cumsum([len(each) for each in texts])[:-1])
    return Labels(
        np.concatenate(list(map(distinct.recoded, (p.codes for p in parts), tables))), values
    )


def joined(batches: list[Batch]) -> Batch:
    starts, places = np.cumsum([0, *(b.rows for b in batches)]), [b.where for b in batches]

    def where(row: int) -> Place:
        batch = int(np.searchsorted(starts, row, "right")) - 1
        return places[batch](row - int(starts[batch]))

    numbers = {n: np.concatenate([b.numbers[n] for b in batches]) for n in batches[0].numbers}
    labels = {name: _labels([b.labels[name] for b in batches]) for name in batches[0].labels}
    return Batch(
        int(starts[-1]), numbers, labels, set[str]().union(*(b.gappy for b in batches)), where
    )


def own_labels(labels: Labels) -> Labels:
    """Drops the labels of other groups, which every fit would otherwise go through."""
    used, codes = np.unique(np.append(labels.codes, -1), return_inverse=True)
    return Labels((codes[:-1] - 1).astype(np.int32), [labels.values[i] for i in used[1:].tolist()])


def split(given: Input, dataset: SourceDataset, groups: Groups) -> Iterator[Input]:
    """Yields an input for each group, whose design keeps what it learned from all the rows."""
    design = replace(dataset.design, types=dataset.layout.design.types)
    batch = joined([batch for batch in dataset.source.map(design.types, _itself) if batch.rows])
    own = ungrouped(design)
    owners = groups.find(batch, design)
    order = np.argsort(owners, kind="stable")
    bounds = np.searchsorted(owners[order], np.arange(len(groups) + 1))

    def input_of(rows: Ints) -> Input:
        some = batch.take(rows)
        some.labels = {name: own_labels(labels) for name, labels in some.labels.items()}
        held = Held(some, dataset.source.has, some.rows)
        return Input(given.job, lambda _: held, own, given.groups, settled=True)  # type: ignore[arg-type,return-value,unused-ignore]

    return map(input_of, np.split(order, bounds)[1:-1])
