"""How the columns that group or order the rows are to be read."""

from collections.abc import Mapping
from dataclasses import replace

from lineal.data.batch import BatchSource, ColumnType, StrayWord
from lineal.design.design import Design
from lineal.errors import LinealError, quoted


def types_to_read(design: Design) -> Mapping[str, ColumnType]:
    """The design's types, with a mark on the keys with which nothing is computed."""
    if design.by_position or not design.keys:
        return design.types
    nodes = filter(None, (design.target, *design.variables, *design.offsets, design.where))
    computed = {name for node in nodes for name in node.columns}
    ids = set(design.keys) - computed - {design.time, design.panel, design.weights, design.counts}
    return {**design.types, **{name: replace(design.types[name], only_names=True) for name in ids}}


def check_time(design: Design, source: BatchSource) -> None:
    """Refuses times that were taken for labels, since those would sort as text."""
    if design.time is None or design.types[design.time].kind != "label":
        return
    remedy = "A time must be a date, or a number of at most 15 digits. Convert the column."
    try:
        source.first({design.time: ColumnType("number")}, lambda batch: None)
    except StrayWord as stray:
        raise LinealError(f"{stray} {remedy}") from None
    raise LinealError(f"Column {quoted(design.time)} holds labels, or too many digits. {remedy}")
