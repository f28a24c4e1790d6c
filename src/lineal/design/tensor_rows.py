"""The usable rows of a tensor, as blocks that stay on its device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.blocks import Block, Result
from lineal.design.array_rows import ArrayRows, row_namer
from lineal.design.tally import Tally, refuse_infinite, usable_rows, weightless_rows
from lineal.numerics.tensors import beside, is_tensor, library, on_host, pieces
from lineal.sources import arrays

_BLOCK_CELLS = 1 << 28  # the host waits for each block, and one with unusable rows is copied
_MOST_SAMPLE_ROWS = 4096


class TensorRows(ArrayRows):
    """For least squares and PyTorch's SGD. No other reader of blocks takes tensors."""

    _numbers: Any

    def _matrix(self, X: Any) -> Any:
        return arrays.matrix(X, arrays.real_tensor)

    def _vector(self, values: Any, name: str, count: int) -> Any:
        return arrays.vector(values, name, count, arrays.real_tensor)

    def _cuts(self, count: int, width: int) -> list[slice]:
        return pieces(count, width + 2, _BLOCK_CELLS) or [slice(0, 0)]

    def _each(self, run: Callable[[slice], Result], cuts: Iterable[slice]) -> Iterator[Result]:
        """On the caller's thread, since another would not use the caller's stream."""
        return map(run, cuts)

    def _column(self, values: Any) -> Any:
        if is_tensor(values):
            return values.to(self._numbers.device).double()
        return beside(self._numbers, values)

    def _view(self, rows: slice) -> Block:
        weights = None if self._weights is None else self._column(self._weights[rows])
        target = self._column(self._target[rows])
        return Block(self._numbers[rows], target, weights, where=row_namer(rows))

    def _checked(self, rows: slice) -> tuple[Block, Tally]:
        block = self._view(rows)
        torch = library(block.target)
        names = [*self.design.names[self.intercept :], "y"]
        columns: list[Any] = [block.numbers, block.target[:, None]]
        counted = torch.ones_like(block.target, dtype=torch.bool)
        negative = ~counted
        if block.weights is not None:
            names.append("weights")
            columns.append(block.weights[:, None])
            counted, negative = block.weights != 0, block.weights < 0
        usable, faults = counted.clone(), counted.new_zeros((2, len(names)), dtype=torch.int64)
        for part in pieces(len(block), len(names)):
            values = torch.cat([column[part].double() for column in columns], dim=1)
            found = torch.stack([values.isinf(), values.isnan()]) & counted[part, None]
            faults += found.sum(dim=1)
            usable[part] &= ~found[1].any(dim=1)
        totals = torch.stack([mask.sum() for mask in (negative, counted, usable)])
        counts = on_host(torch.cat([totals, faults.ravel()])).astype(np.int64)
        negatives, weighty, used = counts[:3].tolist()
        infinite, missing = counts[3:].reshape(2, -1)

        def column(index: np.intp) -> Any:
            past = int(index) - block.numbers.shape[1]
            return columns[0][:, int(index)] if past < 0 else columns[1 + past][:, 0]

        # The first row at fault goes to the checks of an array, which word the refusal.
        if negatives:
            weight, where = _first(block, block.weights, negative)
            weightless_rows(weight, "weights", where)
        for j in np.flatnonzero(infinite):
            value, where = _first(block, column(j), column(j).isinf() & counted)
            refuse_infinite(value, np.ones(1, bool), names[j], where)
        for j in np.flatnonzero(missing) if self.missing == "error" else ():
            value, where = _first(block, column(j), column(j).isnan() & counted)
            usable_rows({names[j]: np.isnan(value)}, np.zeros(1, bool), True, where)
        tally = Tally(len(block), used, len(block) - weighty)
        tally.missing.update({names[j]: int(missing[j]) for j in np.flatnonzero(missing)})
        return block if used == len(block) else block.take(usable.nonzero()[:, 0]), tally

    def first(self) -> Block:
        """The closed form finds its origin on the host. SGD reads its sample where it is."""
        block = super().first()
        if self._whole:
            return block
        block = block.take(slice(None, None, -(-len(block) // _MOST_SAMPLE_ROWS)))
        return replace(
            block,
            numbers=on_host(block.numbers),
            target=on_host(block.target),
            weights=None if block.weights is None else on_host(block.weights),
        )


def _first(block: Block, values: Any, faulty: Any) -> tuple[Any, Callable[[int], str]]:
    row = int(faulty.byte().argmax())
    return on_host(values[row : row + 1]), lambda _: block.place(row)()
