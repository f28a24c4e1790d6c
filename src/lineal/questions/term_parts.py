"""A fit as a baseline plus a part for each whole term, offset and absorbed effect."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.fitted.names import effect_names
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats, is_sparse
from lineal.linalg.block import Block, Columns, Group, LinearMap
from lineal.prediction.new_rows import NewRows
from lineal.questions.baseline import centre_of

_TILE_CELLS = 1 << 16


class _Run(NamedTuple):
    """Neighbouring terms that are one dense column each, and so are computed together."""

    part: int
    dense: int
    width: int


class _Wide(NamedTuple):
    """A term of several columns, or of a category."""

    part: int
    dense: slice
    line: LinearMap
    mean: float


class TermParts:
    """Maps rows to an array with a row for each of `names`, the first of which is the baseline."""

    def __init__(self, model: Fitted) -> None:
        self._design = design = model.design
        solution, columns = model.solution, design.columns
        coef = np.nan_to_num(solution.coef)
        # Rounded once, so that the baseline and the parts are about the very same point.
        centre = solution.shift + centre_of(model)
        self._coef, self._centre = coef[columns.dense], centre[columns.dense]
        self._runs, self._wide = list[_Run](), list[_Wide]()
        for part, span in enumerate(design.spans.values(), 1):
            start, stop = np.searchsorted(columns.dense, [span.start, span.stop]).tolist()
            if stop - start == 1:
                self._extend_runs(part, start)
                continue
            own = _restricted(columns, span, slice(start, stop))
            line = LinearMap(own, coef, centre if stop > start else None)
            mean = 0.0 if stop > start else float(coef[span] @ centre[span])
            self._wide.append(_Wide(part, slice(start, stop), line, mean))
        self._effects = design.effects.each if design.effects else ()
        if design.intercept:
            self.baseline = solution.level + float(coef @ (centre - solution.shift))
        else:
            self.baseline = float(coef @ centre) + sum(each.mean for each in self._effects)
        offsets = (offset.text for offset in design.offsets)
        self.names = _distinct(["baseline", *design.spans, *offsets, *effect_names(design)])

    def _extend_runs(self, part: int, dense: int) -> None:
        if self._runs and (last := self._runs[-1]).part + last.width == part:
            self._runs[-1] = last._replace(width=last.width + 1)
        else:
            self._runs.append(_Run(part, dense, 1))

    @np.errstate(all="ignore")  # in rows that are refused
    def __call__(self, rows: NewRows) -> Floats:
        design, block = self._design, rows.block
        parts = np.empty((len(self.names), len(block)))
        parts[0] = self.baseline
        for run in self._runs:
            self._fill(run, block, parts[run.part : run.part + run.width])
        for part, dense, line, mean in self._wide:
            np.subtract(line(replace(block, numbers=block.numbers[:, dense])), mean, parts[part])
        others = iter(parts[1 + len(design.terms) :])
        for offset in design.offsets:
            next(others)[:] = design.evaluate(offset, rows.filled or rows.batch)
        for effect, levels in zip(self._effects, rows.levels, strict=True):
            np.subtract(effect.estimates.take(levels), effect.mean, next(others))
        return parts

    def _fill(self, run: _Run, block: Block, out: Floats) -> None:
        dense, step = slice(run.dense, run.dense + run.width), max(256, _TILE_CELLS // run.width)
        centre, coef = self._centre[dense, None], self._coef[dense, None]
        for start in range(0, len(block), step):
            tile, numbers = out[:, start : start + step], block.numbers[start : start + step]
            if is_sparse(numbers):
                numbers = block.take(slice(start, start + step)).densified().numbers
            np.subtract(numbers[:, dense].T, centre, out=tile)
            tile *= coef


def _restricted(columns: Columns, span: range, dense: slice) -> Columns:
    """Returns the columns of one term, for a block that has only its `dense` ones."""
    groups, positions = [], []
    for group, places in zip(columns.groups, columns.positions, strict=True):
        inside = (places >= span.start) & (places < span.stop)
        if (own := inside.reshape(-1, len(group.values)).any(axis=0)).any():
            groups.append(Group(group.factors, tuple(np.array(group.values)[own].tolist())))
            positions.append(places[..., own])
    found = columns.dense[dense], tuple(groups), tuple(positions)
    return Columns(columns.size, False, *found, columns.shares)


def _distinct(names: Iterable[str]) -> list[str]:
    """Puts a name that is taken in backticks, as for a column named Intercept."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name = f"`{name}`"
        taken[name] = None
    return list(taken)
