"""All that an accumulator knows of its usable rows. It is immutable, and two of them add."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lineal.blocks import Group
from lineal.design.array_rows import ArrayDesign
from lineal.design.design import Design, title
from lineal.errors import LinealError, quoted
from lineal.model import document
from lineal.model.document import Document, from_base64, require, to_base64, typed
from lineal.model.stored_design import design_fields, design_from
from lineal.moments.merging import common_origin, rebased, renumbered
from lineal.moments.origin import Origin
from lineal.moments.ranges import joined_ranges
from lineal.moments.summary import Moments, pairings
from lineal.numerics.arrays import Floats
from lineal.numerics.double import Double
from lineal.sources.batch import ColumnType
from lineal.sources.table import joined_order


@dataclass(frozen=True)
class RunningSummary:
    design: Design | ArrayDesign  # its levels are in the order of the summary's tables
    origin: Origin
    moments: Moments
    rounding: Floats
    ranges: Floats | None  # None if some rows came from a file of version 1
    keep_case: bool = False  # whether labels that differ only in letter case are meant to

    def with_levels(self, levels: Sequence[Sequence[str]]) -> "RunningSummary":
        """In this order. They must include those that it has."""
        if isinstance(self.design, ArrayDesign):
            return self
        design = replace(self.design, levels=levels)
        key = str.casefold if design.merge_case else str
        places = [
            np.array([numbers[key(level)] for level in own])
            for numbers, own in zip(design.level_numbers, self.design.levels, strict=True)
        ]
        sizes = [len(each) for each in levels]
        return replace(
            self, design=design, moments=renumbered(self.moments, design.groups, places, sizes)
        )

    def checked_levels(self) -> list[list[str]]:
        """Sorted by code point; raises if two differ only in letter case."""
        assert isinstance(self.design, Design)
        none = replace(self.design, levels=[[] for _ in self.design.levels])
        return [sorted(each) for each in _joined_levels(none, self.design, self.keep_case)]

    @property
    def _groups(self) -> tuple[Group, ...]:
        return self.design.groups if isinstance(self.design, Design) else ()

    def at(self, origin: Origin) -> Moments:
        return rebased(self.moments, self._groups, self.origin, origin)

    def added(self, other: "RunningSummary", most_terms: int) -> "RunningSummary":
        if _identity(self.design) != _identity(other.design):
            raise LinealError(
                f"These rows are for {quoted(other.design.formula)}, and differ in their terms or "
                f"in a column's type from the earlier ones, for {quoted(self.design.formula)}. "
                "Give every batch the same columns."
            )
        ours, theirs, keep_case = self, other, self.keep_case or other.keep_case
        if isinstance(self.design, Design) and isinstance(other.design, Design):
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
        origin = common_origin(
            self._groups, (self.moments, self.origin), (other.moments, other.origin)
        )
        moments = ours.at(origin) + theirs.at(origin)
        known = self.ranges is not None and other.ranges is not None
        ranges = joined_ranges(self.ranges, other.ranges) if known else None
        rounding = np.maximum(self.rounding, other.rounding)
        return RunningSummary(ours.design, origin, moments, rounding, ranges, keep_case)

    def fields(self) -> Document:
        assert self.origin.scale is not None
        types = self.design.types if isinstance(self.design, Design) else {}
        return {
            "design": design_fields(self.design),
            "orders": {name: kind.order for name, kind in types.items() if kind.order is not None},
            "keep_case": self.keep_case,
            "rows": self.moments.rows,
            "log_weights": self.moments.log_weights,
            "rounding": to_base64(self.rounding),
            "ranges": None if self.ranges is None else to_base64(self.ranges),
            "shift": to_base64(self.origin.shift),
            "scale": to_base64(self.origin.scale),
            "sums": [
                to_base64(np.array([t.high, t.low]))
                for t in (self.moments.dense, *self.moments.tables)
            ],
        }

    @classmethod
    def from_fields(cls, fields: Document) -> "RunningSummary":
        sums = document.list_of(fields["sums"], str)
        design = design_from(typed(fields["design"], dict), most_terms=sum(map(len, sums)))
        width, slopes, shapes = 2, 0, []
        if isinstance(design, ArrayDesign):
            width += design.width
        else:
            require(bool(design.target.columns), "its target has no column")
            width, slopes = width + design.dense_width, design.slope_count
            shapes = [
                p.shape([len(each) for each in design.levels])
                for p in pairings(design.groups, width)
            ]
            types = dict(design.types)
            for name, order in typed(fields["orders"], dict).items():
                types[name] = replace(types[name], order=tuple(document.list_of(order, str)))
            design = replace(design, types=types)
            with suppress(LinealError):  # the level named by ref= may be yet to come
                design.ordered_levels()  # fails if a level of a number is none
        dense, *tables = (
            Double(*from_base64(text, 2 * int(np.prod(shape))).reshape(2, *shape))
            for text, shape in zip(sums, [(width, width), *shapes], strict=True)
        )
        moments = Moments(
            typed(fields["rows"], int), typed(fields["log_weights"], float), dense, tuple(tables)
        )
        scale = from_base64(fields["scale"], width + slopes)
        possible = moments.rows > 0 and dense.high[0, 0] > 0 and (dense.high.diagonal() >= 0).all()
        require(possible and (scale > 0).all(), "its sums are impossible")
        origin = Origin(from_base64(fields["shift"], width - 1), scale=scale)
        ranges = fields.get("ranges")
        if ranges is not None:
            ranges = from_base64(ranges, 2 * len(design.measured)).reshape(2, -1)
        return cls(
            design,
            origin,
            moments,
            from_base64(fields["rounding"], width - 1),
            ranges,
            typed(fields["keep_case"], bool),
        )


def _identity(design: Design | ArrayDesign) -> object:
    if isinstance(design, ArrayDesign):
        return design
    kinds = {name: design.types[name].kind for name in design.inputs}
    return design.target, design.intercept, list(design.terms), kinds, design.merge_case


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
