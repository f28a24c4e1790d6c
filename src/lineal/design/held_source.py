"""A source that is read once, for many fits that each take some of its columns."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.data.batch import Batch, BatchSource, ColumnType, Combine, Only, Pass, Result
from lineal.execution.spool import Spool
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array

_MOST_HELD_BYTES = 64 << 20


class _Held(NamedTuple):
    batch: Batch
    pieces: Mapping[str | None, int]  # in the spool: by column, and the rows' numbers under None


class HeldSource:
    """Reads at its first pass. A large file's columns go to a temporary file, each on its own."""

    is_spread = False

    def __init__(
        self, source: BatchSource, types: Mapping[str, ColumnType], cleanup: ExitStack
    ) -> None:
        self._source, self._types, self._spool = source, types, Spool(cleanup)
        self.name, self.rows_in_memory = source.name, source.rows_in_memory

    def has(self, name: str) -> bool:
        return self._source.has(name)

    def numbering(self, only: Only) -> BatchSource:
        """Its batches know their rows' numbers if those of its source do."""
        return self if only is None else self._source.numbering(only)

    @cached_property
    def _read(self) -> tuple[list[_Held], Mapping[str, ColumnType]]:
        held, size = [], 0
        batches = self._source.map(self._types, lambda batch: batch, fitting=True)
        for batch in batches:
            size += batch.size(False)
            small = self.rows_in_memory or size <= _MOST_HELD_BYTES
            held.append(_Held(batch, {}) if small else self._spooled(batch))
        return held, batches.types

    def _spooled(self, batch: Batch) -> _Held:
        codes = {name: labels.codes for name, labels in batch.labels.items()}
        columns: dict[str | None, Array] = {**batch.numbers, **codes}  # type: ignore[dict-item]
        if batch.index is not None:
            columns[None] = batch.index
        pieces = {name: self._spool.add([values]) for name, values in columns.items()}
        no_rows = batch.take(np.empty(0, np.intp))
        return _Held(replace(no_rows, rows=batch.rows, where=batch.where), pieces)

    def _batch(self, types: Mapping[str, ColumnType], held: _Held) -> Batch:
        batch, others = held.batch, self._types.keys() - types.keys()
        numbers = {name: each for name, each in batch.numbers.items() if name not in others}
        labels = {name: each for name, each in batch.labels.items() if name not in others}
        index = batch.index
        for name in held.pieces.keys() - others:
            (values,) = self._spool.read(held.pieces[name])
            if name is None:
                index = values
            elif name in labels:
                labels[name] = labels[name]._replace(codes=values)
            else:
                numbers[name] = values
        gappy, extremes = batch.gappy - others, dict(batch.extremes)
        return Batch(batch.rows, numbers, labels, gappy, batch.where, {}, index, None, extremes)

    def map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        *,
        fitting: bool = False,
        combine: Combine[Result] = None,
    ) -> Pass[Result]:
        held, learned = self._read
        results = ordered_map(lambda each: function(self._batch(types, each)), held)
        return Pass(results, lambda: {name: learned.get(name, types[name]) for name in types})

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        results = (function(self._batch(types, each)) for each in self._read[0])
        return next((found for found in results if found is not None), None)
