"""Rows pair by position. This makes sure that no pandas index says otherwise."""

import sys
from collections.abc import Mapping
from typing import Any

from lineal.errors import LinealError, quoted, warn


def check_pairing(given: Mapping[str, Any], client: Any = None) -> None:
    """Refuse the same index labels in another order, and warn of indexes that differ otherwise.

    `given` holds arguments of any type by name. Each column of a dict counts as one of them.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexes: dict[str, Any] = {}
    lazy = {}
    for name, value in given.items():
        if isinstance(value, Mapping):
            columns = ((k, c) for k, c in value.items() if isinstance(c, pandas.Series))
            indexes |= {f"column {quoted(key)}": column.index for key, column in columns}
        elif isinstance(value, (pandas.Series, pandas.DataFrame)):
            indexes[name] = value.index
        elif hasattr(value, "npartitions") and hasattr(value, "index"):
            lazy[name] = value.index
    if indexes:  # Dask frames alone are compared on their workers
        indexes = {name: each.compute(scheduler=client) for name, each in lazy.items()} | indexes
    distinct: dict[str, Any] = {}
    differing = ""
    for name, index in indexes.items():
        if any(same_index(index, other) for other in distinct.values()):
            continue
        for other_name, other in distinct.items():
            if len(other) != len(index):  # the caller's check of shapes says more
                continue
            if index.nlevels == other.nlevels and index.isin(other).all() & other.isin(index).all():
                raise _reordered(other_name, name, index.is_unique)
            differing = differing or f"{other_name} and {name}"
        distinct[name] = index
    if differing:
        warn(
            f"The indexes of {differing} differ, and their rows are paired by position. If that "
            "is meant, pass .to_numpy() in place of a Series."
        )


def same_index(a: Any, b: Any) -> bool:
    """pandas tells 1 as int64 from 1 as Int64."""
    return bool(a.equals(b) or (a.dtype != b.dtype and a.astype(object).equals(b.astype(object))))


def _reordered(first: str, second: str, unique: bool) -> LinealError:
    align = f"To pair rows by label, align {second} with .loc[index] or .reindex(index)"
    if not unique:
        align = "Labels repeat, so .loc cannot align them: take both from one frame"
    return LinealError(
        f"The index of {second} has the same labels as that of {first}, in another order. "
        f"{align}. To pair rows by position, pass .to_numpy()."
    )
