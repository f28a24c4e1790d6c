"""Any number of absorbed effects, taken off rows that are held in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.data.batch import Result
from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.effects import KeyValues
from lineal.estimators.absorb.demeaning import demean
from lineal.estimators.absorb.factors import Factors
from lineal.estimators.absorb.rows import Rows
from lineal.estimators.absorb.within import (
    SAMPLE_ROWS,
    Within,
    has_logarithm,
    only_singletons,
    roundings,
    without_intercept,
)
from lineal.execution.threads import ordered_map, single_threaded_blas
from lineal.linalg.block import Block

_BLOCK_ROWS = 1 << 18


def _factors(rows: Rows, design: Design) -> tuple[list[int], Factors]:
    """Returns the effects' numbers by falling size, and their factors. Drops singletons."""
    order, codes, sizes = rows.factors(design.absorbed)
    factors = Factors(codes, sizes, rows.beside.get("weights"))
    if (kept := factors.without_singletons(rows.beside.get("counts"))) is None:
        return order, factors
    if not kept.any():
        raise only_singletons(design)
    rows.keep(kept)
    order, codes, sizes = rows.factors(design.absorbed)
    return order, Factors(codes, sizes, rows.beside.get("weights"))


class Held(Within):
    """The demeaned rows, in memory."""

    def __init__(self, dataset: Dataset) -> None:
        layout = without_intercept(dataset.layout)
        design = layout.design
        self._rows = rows = Rows(dataset, design.columns)
        order, factors = _factors(rows, design)
        self.cells_in_memory = rows.values.size + len(rows)
        offset = rows.beside.pop("offset", 0.0)
        whole = rows.values[-1] + offset if has_logarithm(design) else None
        with single_threaded_blas():
            demeaned, null = demean(rows.values, factors, roundings(dataset, design.columns))
        for column in demeaned:
            if column.is_absorbed:
                column.values[:] = 0.0
        if whole is not None:
            rows.beside["offset"] = whole - rows.values[-1]
        singletons = layout.counts.used - len(rows)
        super().__init__(
            replace(layout, keys=rows.keys), singletons, factors, order, demeaned, null
        )

    def _levels(self, effect: tuple[str, ...], factor: int) -> tuple[KeyValues, ...]:
        return self._rows.levels(effect, self._factors.codes[factor], self._factors.sizes[factor])

    def _is_nested(self, effect: tuple[str, ...], factor: int, name: str) -> bool:
        factors = self._factors
        return self._rows.is_nested(effect, factors.codes[factor], factors.sizes[factor], name)

    def _block(self, part: slice, keys: bool = False) -> Block:
        rows = self._rows
        block = Block(rows.values[:-1, part].T, rows.values[-1, part])
        for field, values in rows.beside.items():
            setattr(block, field, values[part])
        if keys:
            design = self._layout.design
            names = dict.fromkeys((*design.clusters, *filter(None, (design.time, design.panel))))
            block.keys = {name: rows.codes(name)[part].view(np.int32) for name in names}
        if part.step is None:
            block.where = partial(rows.place, part.start)
        return block

    def sample(self) -> Block:
        count = len(self._rows)
        return self._block(slice(0, count)).take(np.arange(0, count, count // SAMPLE_ROWS or 1))

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        count = len(self._rows)
        step = math.ceil(count / math.ceil(count / _BLOCK_ROWS))
        return ordered_map(
            lambda start: function(self._block(slice(start, start + step), keys)),
            range(0, count, step),
        )
