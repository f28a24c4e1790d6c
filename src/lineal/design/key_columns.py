"""How the columns that group or order the rows are to be read."""

from collections.abc import Mapping
from dataclasses import replace

from lineal.data.batch import Batch, BatchSource, ColumnType, StrayWord
from lineal.design.design import Design
from lineal.errors import LinealError, quoted

EXACT = 2.0**53  # float64 holds every whole number below this


def types_to_read(design: Design) -> Mapping[str, ColumnType]:
    """The design's types, with a mark on the keys with which nothing is computed."""
    if design.by_position or not design.keys:
        return design.types
    nodes = filter(None, (design.target, *design.variables, *design.offsets, design.where))
    computed = {name for node in nodes for name in node.columns}
    ids = set(design.keys) - computed - {design.time, design.panel, design.weights, design.counts}
    return {**design.types, **{name: replace(design.types[name], only_names=True) for name in ids}}


def refuse_long_times(design: Design, batch: Batch) -> None:
    """Refuses times that float64 would merge. Other keys can be read as text instead."""
    if design.time is not None and max(map(abs, batch.range_of(design.time))) >= EXACT:
        row = int(abs(batch.numbers[design.time]).argmax())
        raise LinealError(
            f"{batch.where(row)}, column {quoted(design.time)}: this time has more than 15 digits. "
            "A time must be a number or a date: convert the column to dates, or to a larger unit."
        )


def check_time(design: Design, source: BatchSource) -> None:
    """Refuses times that were taken for labels, since those would sort as text."""
    if design.time is None or design.types[design.time].kind != "label":
        return
    remedy = "A time must be a number or a date. Convert the column."
    try:
        source.first({design.time: ColumnType("number")}, lambda batch: None)
    except StrayWord as stray:
        raise LinealError(f"{stray} {remedy}") from None
    raise LinealError(f"Column {quoted(design.time)} is read as labels. {remedy}")
