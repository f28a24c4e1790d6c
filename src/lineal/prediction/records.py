"""Rows as people hold a few of them, turned into a dict of columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def as_columns(data: Any, inputs: Sequence[str]) -> Any:
    """From a dict with single values, a pandas Series, a named tuple or a list of dicts.

    `inputs` are the columns that the model needs. Any other data comes back as it is.
    """
    if isinstance(data, Mapping):
        return _repeated(data, inputs)
    if isinstance(data, tuple) and hasattr(data, "_asdict"):
        return _repeated(data._asdict(), inputs)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    if hasattr(type(data), "iloc") and data.ndim == 1:
        if data.name in inputs and data.name not in data.index:
            return data.to_frame()
        if data.index.inferred_type == "string":
            return data.to_frame().T.infer_objects()
    return data


def _is_single(value: Any) -> bool:
    return (
        isinstance(value, str)
        or not isinstance(value, Iterable)
        or (getattr(value, "ndim", 1) == 0)
    )


def _repeated(data: Mapping[Any, Any], inputs: Sequence[str]) -> Mapping[Any, Any]:
    """A single value stands for every row, as in pandas."""
    single = {name: value for name, value in data.items() if _is_single(value)}
    if not single:
        return data
    # A list among a record's other fields must not make many rows of it.
    columns = [data[name] for name in inputs if name in data and name not in single]
    rows = len(columns[0]) if columns and hasattr(columns[0], "__len__") else 1
    return dict(data) | {
        name: np.full(rows, value) if hasattr(value, "dtype") else [value] * rows
        for name, value in single.items()
    }
