"""Reads the rows once, and gives each group's as an input of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lineal.data.batch import Batch
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.fitted.each import ungrouped
from lineal.jobs.held_batch import HeldBatch, joined_batches, own_labels
from lineal.jobs.input import Input
from lineal.linalg.arrays import Ints


def _itself(batch: Batch) -> Batch:
    return batch


def split(given: Input, dataset: SourceDataset, groups: Groups) -> Iterator[Input]:
    """Yields an input for each group, whose design keeps what it learned from all the rows."""
    design = replace(dataset.design, types=dataset.layout.design.types)
    batches = dataset.source.map(design.types, _itself)
    batch = joined_batches([each for each in batches if each.rows])
    own = ungrouped(design)
    owners = groups.find(batch, design)
    order = np.argsort(owners, kind="stable")
    bounds = np.searchsorted(owners[order], np.arange(len(groups) + 1))

    def input_of(rows: Ints) -> Input:
        some = batch.take(rows)
        some.labels = {name: own_labels(labels) for name, labels in some.labels.items()}
        held = HeldBatch(some, dataset.source.has, some.rows)
        return Input(given.job, lambda _: held, own, given.groups, settled=True)  # type: ignore[arg-type,return-value,unused-ignore]

    return map(input_of, np.split(order, bounds)[1:-1])
