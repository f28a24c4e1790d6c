"""All that an accumulator knows of its usable rows. It is immutable, and two of them add."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from lineal.data.batch import ColumnType
from lineal.data.table import joined_order
from lineal.design.design import Design, title
from lineal.errors import LinealError, quoted
from lineal.export.document import Count, Number, from_bytes, require, to_bytes
from lineal.export.stored_design import SavedDesign, design_from, saved_design
from lineal.linalg.arrays import Floats
from lineal.linalg.double_double import Double
from lineal.linalg.merging import common_origin, rebased, renumbered
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.pairings import pairings
from lineal.linalg.ranges import joined_ranges


class SavedSummary(Struct):
    design: SavedDesign
    orders: dict[str, tuple[str, ...]]
    keep_case: bool
    rows: Count
    log_weights: Number
    rounding: bytes
    shift: bytes
    scale: bytes
    sums: list[bytes]  # each table's high parts, then its low ones
    ranges: bytes | None = None


@dataclass(frozen=True)
class RunningSummary:
    design: Design  # its levels are in the order of the summary's tables
    origin: Origin
    moments: Moments
    rounding: Floats
    ranges: Floats | None  # None if some rows came from a file of version 1
    keep_case: bool = False  # whether labels that differ only in letter case are meant to

    def with_levels(self, levels: Sequence[Sequence[str]]) -> "RunningSummary":
        """In this order. They must include those that it has."""
        if not levels:
            return self
        design = replace(self.design, levels=levels)
        key = str.casefold if design.merge_case else str
        places = [
            np.array([numbers[key(level)] for level in own])
            for numbers, own in zip(design.level_numbers, self.design.levels, strict=True)
        ]
        sizes = [len(each) for each in levels]
        return replace(self, design=design, moments=renumbered(self.moments, places, sizes))

    def in_order(self) -> "RunningSummary":
        """Returns it with each factor's baseline first."""
        design = self.design
        return self.with_levels([design.in_order(*each) for each in enumerate(design.levels)])

    def check_case(self) -> None:
        """Raises if two levels differ only in letter case."""
        none = replace(self.design, levels=[[] for _ in self.design.levels])
        _joined_levels(none, self.design, self.keep_case)

    def at(self, origin: Origin) -> Moments:
        return rebased(self.moments, self.origin, origin)

    def added(self, other: "RunningSummary", most_terms: int) -> "RunningSummary":
        if _identity(self.design) != _identity(other.design):
            raise LinealError(
                f"These rows are for {quoted(other.design.formula)}, and differ in their terms or "
                f"in a column's type from the earlier ones, for {quoted(self.design.formula)}. "
                "Give every batch the same columns."
            )
        ours, theirs, keep_case = self, other, self.keep_case or other.keep_case
        if not self.design.by_position:
            levels = _joined_levels(self.design, other.design, keep_case)
            self.design.check_size([len(each) for each in levels], most_terms)
            ours, theirs = self.with_levels(levels), other.with_levels(levels)
            others = {**self.design.types, **other.design.types}
            types = {
                name: replace(
                    kind,
                    order=joined_order(kind.order, others[name].order),
                    had_gaps=kind.had_gaps or others[name].had_gaps,
                )
                for name, kind in self.design.types.items()
            }
            if weights := self.design.weights or other.design.weights:
                types.setdefault(weights, ColumnType("number"))
            design = replace(self.design, levels=levels, types=types, weights=weights)
            ours = replace(ours, design=design)
        origin = common_origin((self.moments, self.origin), (other.moments, other.origin))
        moments = ours.at(origin) + theirs.at(origin)
        known = self.ranges is not None and other.ranges is not None
        ranges = joined_ranges(self.ranges, other.ranges) if known else None
        rounding = np.maximum(self.rounding, other.rounding)
        return RunningSummary(ours.design, origin, moments, rounding, ranges, keep_case)

    def saved(self) -> SavedSummary:
        assert self.origin.scale is not None
        design, moments = self.design, self.moments
        types = {} if design.by_position else design.types
        return SavedSummary(
            saved_design(design),
            {name: kind.order for name, kind in types.items() if kind.order is not None},
            self.keep_case,
            moments.rows,
            moments.log_weights,
            to_bytes(self.rounding),
            to_bytes(self.origin.shift),
            to_bytes(self.origin.scale),
            [to_bytes(np.array([t.high, t.low])) for t in (moments.dense, *moments.tables)],
            None if self.ranges is None else to_bytes(self.ranges),
        )

    @classmethod
    def restored(cls, saved: SavedSummary) -> "RunningSummary":
        design = design_from(saved.design, most_terms=sum(map(len, saved.sums)))
        if saved.orders:
            orders = {n: replace(design.types[n], order=o) for n, o in saved.orders.items()}
            design = replace(design, types={**design.types, **orders})
        for each in enumerate(design.levels):
            design.in_order(*each)  # fails if a level of a number column is not a number
        width, sizes = design.dense_width + 2, [len(each) for each in design.levels]
        shapes = [(width, width), *(p.shape(sizes) for p in pairings(design.groups, width))]
        dense, *tables = (
            Double(*from_bytes(data, 2, *shape))
            for data, shape in zip(saved.sums, shapes, strict=True)
        )
        moments = Moments(saved.rows, saved.log_weights, dense, tuple(tables), design.groups)
        scale = from_bytes(saved.scale, width + design.slope_count)
        possible = moments.rows > 0 and dense.high[0, 0] > 0 and (dense.high.diagonal() >= 0).all()
        require(possible and (scale > 0).all(), "its sums are impossible")
        ranges = None if saved.ranges is None else from_bytes(saved.ranges, 2, len(design.measured))
        origin = Origin(from_bytes(saved.shift, width - 1), scale=scale)
        rounding = from_bytes(saved.rounding, width - 1)
        return cls(design, origin, moments, rounding, ranges, saved.keep_case)


def _identity(design: Design) -> object:
    if design.by_position:
        return design.intercept, design.dense_width
    kinds = {name: design.types[name].kind for name in design.inputs}
    terms = list(design.terms), set(design.offsets)
    return design.target, design.intercept, terms, kinds, design.merge_case


def _joined_levels(ours: Design, theirs: Design, keep_case: bool) -> list[list[str]]:
    joined = []
    for factor, known, more in zip(ours.factors, ours.levels, theirs.levels, strict=True):
        key = str if keep_case and not ours.merge_case else str.casefold
        levels = {key(level): level for level in known}
        for level in more:
            if (twin := levels.setdefault(key(level), level)) != level and not ours.merge_case:
                raise LinealError(
                    f"In {title(factor)}, the labels {quoted(twin)} and {quoted(level)} differ "
                    "only in letter case. Spell them one way, or make the column categorical."
                )
        joined.append(list(levels.values()))
    return joined
