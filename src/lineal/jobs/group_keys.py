"""The keys of `by`: the types that they are stored in, and those that come as an array."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np
import polars as pl

from lineal.data.arrays import is_array
from lineal.data.cells import as_series, rows_of
from lineal.data.frames import Frame
from lineal.data.opening import open_table
from lineal.data.table import Table
from lineal.data.texts import Texts
from lineal.design.array_design import array_design
from lineal.design.code_columns import code_type
from lineal.design.groups import Groups, StoredType, TypeName
from lineal.design.label_checks import check_ids
from lineal.errors import LinealError
from lineal.linalg.arrays import Ints

_NAME = "by"


def _dtype(table: Table, column: int) -> pl.DataType | None:
    source = table.readers[0].source
    if isinstance(source, Frame) and hasattr(given := source.column(column), "iloc"):
        # Cells have lost a categorical's type, a zone, and whether numbers with gaps are whole.
        values = getattr(given.dtype, "categories", given)
        if values.dtype.kind in "iufbM":
            try:
                return pl.Series(getattr(values, "iloc", values)[:0]).dtype
            except pl.exceptions.ComputeError:  # Polars has no zone such as +05:30
                return pl.Datetime(values.dtype.unit, "UTC")
    if not source.typed or (first := next(source.partitions([column]), None)) is None:
        return None
    return as_series(rows_of(first().cells[column], slice(1))).dtype


def stored_type(table: Table, name: str) -> StoredType | None:
    if (column := table.position(name)) is None or (dtype := _dtype(table, column)) is None:
        return None
    if isinstance(dtype, pl.Datetime):
        return StoredType("Datetime", dtype.time_unit, dtype.time_zone)
    if isinstance(dtype, pl.Enum):
        return StoredType("Enum", categories=tuple(dtype.categories))
    kind: Any = type(dtype).__name__
    return StoredType(kind) if kind in get_args(TypeName) else None


def _as_table(by: Any) -> dict[str, Any]:
    if is_array(by) and np.shape(by)[1:] == (1,):
        by = by.squeeze(1)
    if not hasattr(by, "__len__") or isinstance(by, set | dict) or getattr(by, "ndim", 1) != 1:
        raise LinealError(
            "by must be a column's name, a list of names, or an array with a label for each row."
        )
    return {_NAME: by}


def groups_of_array(by: Any) -> Groups:
    with open_table(_as_table(by)) as table:
        kind = code_type(table, _NAME, table.column_type(_NAME, "factor"))
        design = replace(array_design(0, True), by=(_NAME,), types={_NAME: kind})
        if (groups := Groups.found_in(table, design)) is None:
            raise LinealError("by has no label in any row. Give each row its group.")
        if kind.kind == "label":
            check_ids(_NAME, Texts.of(groups.values[0]), kind, table)
        return replace(groups, beside=True).with_types([stored_type(table, _NAME)])


def places_of_array(by: Any, groups: Groups) -> Ints:
    """Returns each row's place among the groups of one column, or -1."""
    design, groups = array_design(0, True), replace(groups, names=(_NAME,))
    with open_table(_as_table(by)) as table:
        found = table.map({_NAME: groups.kinds[0]}, lambda batch: groups.find(batch, design))
        return np.concatenate([np.empty(0, np.int32), *found])
