"""What the clock showed at a time that has a zone or an offset. The time itself is an instant."""

import re
from typing import Any

import numpy as np
import polars as pl

from lineal.data.batch import Labels
from lineal.data.cells import Cells, as_text, is_text
from lineal.execution.forks import polars_is_lost
from lineal.linalg.arrays import Array

# It follows a time of day, unlike the -31 of 2020-01-31.
_OFFSET = re.compile(
    r"([0-9,](?:T| +)[0-9]{1,2}:?[0-9]{2}(?::?[0-9]{2}(?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?)"
    r" ?[-+][0-9]{2}(?::?[0-9]{2})?\s*$"
)
_FIXED_ZONE = re.compile(r"([-+])([0-9]{2}):?([0-9]{2})?")
_FEW_TEXTS = 256


def of_cells(cells: Cells) -> "Cells | None":
    """Returns the same cells without their zone or offsets, or None if they have none."""
    if isinstance(cells, Labels) and (polars_is_lost() or len(cells.values) <= _FEW_TEXTS):
        if not any(map(_OFFSET.search, cells.values)):
            return None
        return Labels(cells.codes, [_OFFSET.sub(r"\1", text) for text in cells.values])
    if is_text(cells):
        found = (text := as_text(cells)).str.contains(_OFFSET.pattern).any()
        return text.str.replace(_OFFSET.pattern, "${1}") if found else None
    if isinstance(cells, pl.Series) and getattr(cells.dtype, "time_zone", None):
        return cells.dt.replace_time_zone(None)
    return None


def fixed_offset(arrow_type: Any) -> int:
    """Returns the minutes of an Arrow zone such as +05:30, which Polars cannot hold, or else 0."""
    if not (found := _FIXED_ZONE.fullmatch(getattr(arrow_type, "tz", None) or "")):
        return 0
    minutes = 60 * int(found[2]) + int(found[3] or 0)
    return -minutes if found[1] == "-" else minutes


def moved(instants: Any, minutes: int) -> Array:
    """Returns the clock times of a Polars or an Arrow column, at a fixed offset."""
    times: Array = np.asarray(instants.to_numpy(), "M8[us]") + np.timedelta64(minutes, "m")
    return times


def loses_zone(column: Any) -> bool:
    """Whether a frame's column has a zone that its cells will lack."""
    if hasattr(column, "dtype"):
        return getattr(column.dtype, "tz", None) is not None
    kind = getattr(column, "type", None)
    return bool(fixed_offset(kind) or (getattr(kind, "tz", None) and polars_is_lost()))


def of_column(column: Any, rows: slice) -> Array:
    """Returns some clock times of a pandas or an Arrow column that `loses_zone`."""
    if hasattr(column, "dtype"):
        return np.asarray(getattr(column, "array", column)[rows].tz_localize(None), "M8[us]")
    import pyarrow as pa
    import pyarrow.compute as pc

    times = pa.chunked_array(column[rows] if hasattr(column, "chunks") else [column[rows]])
    minutes = fixed_offset(column.type)
    return moved(times if minutes else pc.local_timestamp(times), minutes)
