"""A dataset with its absorbed effects taken off every column, and without its singletons.

    within = within_effects(dataset)
    estimate = ...  # from any least-squares method, on the columns `kept` of `within`
    design, estimate = within.finished(estimate, design, kept)

Its blocks are dense and have no intercept. Its layout's design names their columns, instruments
included, and the model's design is made from that one.
"""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.effects import KeyValues
from lineal.design.layout import Layout
from lineal.errors import LinealError, counted, listed
from lineal.estimators.absorb.demeaning import Demeaned
from lineal.estimators.absorb.estimates import effects_of
from lineal.estimators.absorb.factors import Factors
from lineal.estimators.estimate import Estimate
from lineal.estimators.ols import gaussian_sigma, residual_error
from lineal.estimators.retransformation import LOG_OF_BASE
from lineal.linalg.arrays import EPSILON, Floats, Ints
from lineal.linalg.block import Columns
from lineal.linalg.gram import by_term
from lineal.linalg.moments import Moments
from lineal.linalg.solution import Factorisation, Solution
from lineal.notes import Note, Unavailable

SAMPLE_ROWS = 4096
_NO_LEVERAGE = Unavailable("a row's leverage on absorbed effects is not computed")
_NO_INTERVALS = Unavailable("intervals would ignore the uncertainty of the absorbed effects")
_NO_PROJECTION = Unavailable("absorbed effects take a part of the fit that is not among the terms")


def without_intercept(layout: Layout) -> Layout:
    """Returns the layout without its intercept.

    The effects stand in for it, so categories keep their baselines.
    """
    return replace(layout, design=replace(layout.design, intercept=False))


def roundings(dataset: Dataset, columns: Columns) -> Floats:
    """Returns the relative precision of each column and of the target, as they were given."""
    return by_term(columns, dataset.rounding, EPSILON)


def has_logarithm(design: Design) -> bool:
    """Whether the target is a logarithm.

    If so, the blocks' offset is all that the target lost, for the way back to its units.
    """
    return design.target.kind == "call" and design.target.value in LOG_OF_BASE


def only_singletons(design: Design) -> LinealError:
    return LinealError(
        f"The effects of {_named(design)} fit every row exactly: each is alone in a level, or "
        "comes to be as others are dropped. Absorb fewer or coarser effects."
    )


class Within(Dataset):
    """The rows less their absorbed effects.

    `degrees` are those that the effects take. The `aliased` columns are absorbed, and all 0.
    """

    intercept = False
    moments: Moments | None = None  # its plain sums about 0, if finding the effects gave them

    def __init__(
        self,
        layout: Layout,
        singletons: int,
        factors: Factors,
        order: list[int],
        demeaned: Sequence[Demeaned],
        null: Floats,
    ) -> None:
        """`order` has each factor's place among the design's effects."""
        counts = replace(layout.counts, used=layout.counts.used - singletons, singletons=singletons)
        self._layout = replace(layout, counts=counts)
        self._factors, self._order, self._demeaned, self._null = factors, order, demeaned, null
        self.rounding = np.array([column.rounding for column in demeaned])
        self.aliased = [i for i, column in enumerate(demeaned[:-1]) if column.is_absorbed]
        # Beyond two factors the count may be too high, and it cannot pass the rows.
        self.degrees = min(factors.degrees(range(len(factors))), counts.used)
        self.notes = tuple(self._notes(singletons))

    @abstractmethod
    def _levels(self, effect: tuple[str, ...], factor: int) -> tuple[KeyValues, ...]:
        """Returns each level's value in each column that an effect crosses."""

    @abstractmethod
    def _is_nested(self, effect: tuple[str, ...], factor: int, name: str) -> bool:
        """Whether each level of an effect has only one value of a key."""

    def _totals(self) -> Floats:
        """Returns the weight of each level of each factor."""
        return self._factors.totals

    @cached_property
    def nested_degrees(self) -> int:  # type: ignore[override]
        design = self._layout.design
        free = [
            factor
            for factor, effect in enumerate(design.absorbed[index] for index in self._order)
            if not any(self._is_nested(effect, factor, name) for name in design.clusters)
        ]
        return max(self.degrees - self._factors.degrees(free), 0)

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
        size = len(self._demeaned) - 1
        return Columns(size, False, np.arange(size))

    def with_design(self, design: Design) -> Self:
        """Returns the same rows, with the model's design in their layout."""
        other = copy.copy(self)
        other._layout = replace(self._layout, design=design)
        return other

    def absorbed_degrees(self, solution: Solution) -> int:
        """Returns `degrees`, or as many as the rows and the terms leave."""
        return max(min(self.degrees, solution.rows - solution.rank), 0)

    def error_in(self, solution: Factorisation) -> float:
        """Estimates the relative error that rounding the demeaned columns leaves in their fit."""
        *norms, target = (column.norm for column in self._demeaned)
        inflation = float(np.nanmax(solution.unit_se * norms, initial=1.0))
        closeness = target / solution.residual_norm if solution.residual_norm else 0.0
        return EPSILON * max(inflation, closeness / math.sqrt(self._layout.counts.used))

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
            levels[at] = self._levels(effect, at)
        solution, terms = estimate.solution, [self._demeaned[index] for index in kept]
        effects = effects_of(solution, terms, target, factors, levels, self._null, self._totals())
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
