"""The parts that columns play in a model, beside being its target and its predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from lineal.formula.parser import Node
from lineal.formula.terms import Term

if TYPE_CHECKING:
    from lineal.design.effects import Effects


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the formula and the options of `fit` say of further columns."""

    offsets: Sequence[Node] = ()  # added to the fit with a coefficient of 1
    absorbed: Sequence[tuple[str, ...]] = ()  # for each effect, the columns that it crosses
    effects: "Effects | None" = None  # their estimates, once fitted
    endogenous: Sequence[Term] = ()  # among the terms
    instruments: Sequence[Term] = ()  # among the terms of a fit's rows, and not of its model
    clusters: tuple[str, ...] = ()
    time: str | None = None
    panel: str | None = None
    counts: str | None = None
    where: Node | None = None
    by: tuple[str, ...] = ()  # each combination of their values gets a fit of its own

    @cached_property
    def absorbed_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for effect in self.absorbed for name in effect))

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns that group or order the rows."""
        ordering = filter(None, (self.time, self.panel))
        return tuple(dict.fromkeys((*self.absorbed_columns, *self.clusters, *ordering, *self.by)))
