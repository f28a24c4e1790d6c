"""The relations that made terms aliased. The fit says nothing of a row that breaks one."""

from functools import cached_property
from typing import Any

import numpy as np

from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Mask
from lineal.linalg.block import Block, LinearMap

RELATION_TOLERANCE = 1e-9


def all_kept(gaps: Any, sizes: Any, slack: Any) -> Any:
    """Returns the rows, of arrays or tensors, that keep every relation.

    `sizes` adds the sizes of what makes up each gap.
    """
    return (abs(gaps) <= slack + RELATION_TOLERANCE * sizes).all(-1)


class Relations:
    """The linear relations among the terms that made some of them aliased.

    Each column of `matrix`, times (row − shift), is within `slack` of 0 in the training rows.
    """

    def __init__(self, model: Fitted) -> None:
        aliases, self._columns = model.solution.aliases, model.design.columns
        self.matrix = np.array([alias.relation for alias in aliases]).T
        self.slack = np.array([alias.slack for alias in aliases])
        self.shift = model.solution.shift
        # Imputed columns that were always missing together need not be so in new rows.
        self.binding = model.design.fills is None

    @cached_property
    def _maps(self) -> tuple[LinearMap, LinearMap]:
        gaps = LinearMap(self._columns, self.matrix, self.shift)
        return gaps, LinearMap(self._columns, np.abs(self.matrix), None)

    def kept(self, block: Block) -> Mask:
        return np.concatenate([self._kept(tile) for tile in block.tiles(self._columns.size)])

    def _kept(self, tile: Block) -> Any:
        gaps, sizes = self._maps
        shifted = np.abs(tile.numbers - self.shift[self._columns.dense])
        size = Block(shifted, tile.target, None, tile.groups, tile.codes, (), np.abs(tile.slopes))
        return all_kept(gaps(tile), sizes(size), self.slack)
