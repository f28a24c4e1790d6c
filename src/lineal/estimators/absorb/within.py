"""A dataset with its absorbed effects taken off every column, and without its singletons.

    within = Within(dataset)
    estimate = ...  # from any least-squares method, on the columns `kept` of `within`
    design, estimate = within.finished(estimate, design, kept)

Its blocks are dense and have no intercept. Its layout's design names their columns, instruments
included, and the model's design is made from that one.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from lineal.data.batch import Result
from lineal.design.dataset import Dataset, Reduced, Renumber
from lineal.design.design import Design
from lineal.design.layout import Layout
from lineal.design.selection import RowCounts
from lineal.errors import LinealError, counted, listed
from lineal.estimators.absorb.demeaning import demean
from lineal.estimators.absorb.estimates import effects_of
from lineal.estimators.absorb.factors import Factors
from lineal.estimators.absorb.rows import Rows
from lineal.estimators.estimate import Estimate
from lineal.estimators.ols import gaussian_sigma, residual_error
from lineal.estimators.retransformation import LOG_OF_BASE
from lineal.execution.threads import ordered_map, single_threaded_blas
from lineal.formula.parser import Node
from lineal.formula.terms import baseline_dropped
from lineal.linalg.arrays import EPSILON, Ints
from lineal.linalg.block import Block, Columns
from lineal.linalg.solution import Factorisation, Solution
from lineal.notes import Note, Unavailable

_BLOCK_ROWS = 1 << 18
_SAMPLE_ROWS = 4096
_NO_LEVERAGE = Unavailable("a row's leverage on absorbed effects is not computed")
_NO_INTERVALS = Unavailable("limits would ignore the uncertainty of the absorbed effects")
_NO_PROJECTION = Unavailable("absorbed effects take a part of the fit that is not among the terms")


class _WithinDesign(Design):
    """The effects stand in for the intercept, so categories keep their baselines."""

    @cached_property
    def _dropped(self) -> list[set[Node]]:
        return baseline_dropped(self.terms, True, self.is_factor)


@dataclass(frozen=True, slots=True)
class _WithoutSingletons(RowCounts):
    singletons: int = 0

    def notes(self) -> Iterator[Note]:
        return RowCounts.notes(replace(self, used=self.used + self.singletons))


def _fields(instance: Design | RowCounts) -> dict[str, object]:
    return {field.name: getattr(instance, field.name) for field in fields(instance) if field.init}


class Within(Dataset):
    """`degrees` are those that the effects take. The `aliased` columns are absorbed, and all 0."""

    intercept = False

    def __init__(self, dataset: Dataset) -> None:
        layout = dataset.layout
        design = _WithinDesign(**_fields(layout.design) | {"intercept": False})  # type: ignore[arg-type]
        self._rows = rows = Rows(dataset, columns := design.columns)
        singletons = self._find_factors(design)
        counts = _fields(layout.counts) | {"used": len(rows), "singletons": singletons}
        self._layout = replace(
            layout,
            design=design,
            counts=_WithoutSingletons(**counts),  # type: ignore[arg-type]
            keys=rows.keys,
        )
        self.cells_in_memory = rows.values.size + len(rows)
        whole = None
        if design.target.kind == "call" and design.target.value in LOG_OF_BASE:
            whole = rows.values[-1] + rows.beside.get("offset", 0.0)
        rounding = np.full(columns.size + 1, EPSILON)
        rounding[[*columns.dense, -1]] = dataset.rounding
        with single_threaded_blas():
            self._demeaned, self._null = demean(rows.values, self._factors, rounding)
        for index, column in enumerate(self._demeaned):
            if column.is_absorbed:
                column.values[:] = 0.0
            else:
                rounding[index] = (column.slack / 2 + column.error) / column.norm
        self.rounding = rounding
        rows.beside.pop("offset", None)
        if whole is not None:
            rows.beside["offset"] = whole - rows.values[-1]
        self.aliased = [i for i, column in enumerate(self._demeaned[:-1]) if column.is_absorbed]
        self._count_degrees(design)
        self.notes = tuple(self._notes(singletons))

    def _find_factors(self, design: Design) -> int:
        """Returns the number of singletons, which it drops."""
        rows, before = self._rows, len(self._rows)

        def find() -> None:
            self._order, codes, sizes = rows.factors(design.absorbed)
            self._factors = Factors(codes, sizes, rows.beside.get("weights"))

        find()
        if (kept := self._factors.without_singletons(rows.beside.get("counts"))) is not None:
            if not kept.any():
                raise LinealError(
                    f"The effects of {_named(design)} fit every row exactly: each is alone in a "
                    "level, or comes to be as others are dropped. Absorb fewer or coarser effects."
                )
            rows.keep(kept)
            find()
        return before - len(rows)

    def _count_degrees(self, design: Design) -> None:
        factors, rows = self._factors, self._rows
        groups = design.clusters or tuple(filter(None, (design.panel, design.time)))
        free = [
            factor
            for factor, effect in enumerate(design.absorbed[index] for index in self._order)
            if not any(
                rows.is_nested(effect, factors.codes[factor], factors.sizes[factor], name)
                for name in groups
            )
        ]
        # Beyond two factors the count may be too high, and it cannot pass the rows.
        self.degrees = min(factors.degrees(range(len(factors))), len(rows))
        self.nested_degrees = max(self.degrees - factors.degrees(free), 0)

    def _notes(self, singletons: int) -> Iterator[Note]:
        design = self._layout.design
        if singletons:
            yield Note.warning(
                "singletons",
                f"Dropped {counted(singletons, 'singleton')}: a row that is alone in a level of "
                "an absorbed effect says nothing of the terms.",
            )
        if self.aliased:
            names = listed((design.names[i] for i in self.aliased), 20)
            yield Note.warning(
                "aliased",
                f"Aliased {counted(len(self.aliased), 'term')}, with NaN for a coefficient: "
                f"{names} {'are' if self.aliased[1:] else 'is'} absorbed by the effects of "
                f"{_named(design)}.",
            )
        if len(design.absorbed) > 2:
            yield Note.remark(
                "absorbed-degrees",
                f"The effects count as {self.degrees:,} degrees of freedom: their levels, less the "
                "connected components of pairs of factors. With more than two factors that may be "
                "too many, which errs towards larger standard errors.",
            )

    @property
    def layout(self) -> Layout:
        return self._layout

    @cached_property
    def columns(self) -> Columns:
        size = len(self._rows.values) - 1
        return Columns(size, False, np.arange(size))

    def with_design(self, design: Design) -> Self:
        """Returns the same rows, with the model's design in their layout."""
        other = copy.copy(self)
        other._layout = replace(self._layout, design=design)
        return other

    def _block(self, part: slice, keys: bool = False) -> Block:
        rows = self._rows
        block = Block(rows.values[:-1, part].T, rows.values[-1, part])
        for field, values in rows.beside.items():
            setattr(block, field, values[part])
        if keys:
            design = self._layout.design
            names = dict.fromkeys((*design.clusters, *filter(None, (design.time, design.panel))))
            block.keys = {name: rows.codes(name)[part].astype(np.intp) for name in names}
        if part.step is None:
            block.where = partial(rows.place, part.start)
        return block

    def sample(self) -> Block:
        count = len(self._rows)
        return self._block(slice(0, count)).take(np.arange(0, count, count // _SAMPLE_ROWS or 1))

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        count = len(self._rows)
        step = math.ceil(count / math.ceil(count / _BLOCK_ROWS))
        return ordered_map(
            lambda start: function(self._block(slice(start, start + step), keys)),
            range(0, count, step),
        )

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        *,
        renumber: Renumber[Result] | None = None,
        unchecked: bool = False,
        keys: bool = False,
    ) -> Reduced[Result]:
        return Reduced(functools.reduce(merge, self.scan(function, keys=keys)), self._layout)

    def absorbed_degrees(self, solution: Solution) -> int:
        """Returns `degrees`, or as many as the rows and the terms leave."""
        return max(min(self.degrees, solution.rows - solution.rank), 0)

    def error_in(self, solution: Factorisation) -> float:
        """Estimates the relative error that rounding the demeaned columns leaves in their fit."""
        *norms, target = (column.norm for column in self._demeaned)
        inflation = float(np.nanmax(solution.unit_se * norms, initial=1.0))
        closeness = target / solution.residual_norm if solution.residual_norm else 0.0
        return EPSILON * max(inflation, closeness / math.sqrt(len(self._rows)))

    def finished(
        self, estimate: Estimate, design: Design, kept: Sequence[int] | Ints
    ) -> tuple[Design, Estimate]:
        """Returns the design with its effects, and the estimate as one of the whole model.

        The estimate is on the columns `kept`, with classical errors, and `design` names those.
        It gains `notes`, unless it has them.
        """
        factors, target = self._factors, self._demeaned[-1]
        levels = {}
        for index, effect in enumerate(design.absorbed):
            at = self._order.index(index)
            levels[at] = self._rows.levels(effect, factors.codes[at], factors.sizes[at])
        solution, terms = estimate.solution, [self._demeaned[index] for index in kept]
        effects = effects_of(solution, terms, target, factors, levels, self._null)
        residual, absorbed = solution.residual_norm, self.absorbed_degrees(solution)
        within_r2 = math.nan if target.is_absorbed else 1 - (residual / target.norm) ** 2
        if estimate.projection and not target.is_absorbed:  # which keeps a small one's digits
            within_r2 = (solution.explained_norm / target.norm) ** 2
        r2 = 1 - (residual / target.spread) ** 2 if target.spread else 0.0
        explained = math.copysign(math.sqrt(abs(r2)), r2) * target.spread
        solution = replace(solution, absorbed=absorbed, explained_norm=explained)
        sigma, covariance = gaussian_sigma(solution), estimate.covariance
        if covariance:
            bread = replace(covariance.bread, absorbed=absorbed, explained_norm=explained)
            covariance = replace(covariance, bread=bread, root=sigma, df=solution.df_resid)
        return replace(design, effects=effects), replace(
            estimate,
            solution=solution,
            sigma=sigma,
            typical_error=residual_error(solution),
            covariance=covariance,
            leverage=_NO_LEVERAGE,
            intervals=_NO_INTERVALS,
            projection=_NO_PROJECTION,
            within_r2=min(within_r2, 1.0),
            notes=tuple(dict.fromkeys((*self.notes, *estimate.notes))),
        )


def _named(design: Design) -> str:
    return listed(":".join(effect) for effect in design.absorbed)
