"""Rows as people hold a few of them, turned into a batch or a dict of columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lineal.data.batch import Batch, Labels, RowPlaces
from lineal.data.texts import Texts
from lineal.design.design import Design
from lineal.design.keys import look_up
from lineal.place import IN_MEMORY

_NUMBERS = (float, int, np.float64, np.int64, type(None))
_FIRST = np.zeros(1, np.int32)
_FIRST.flags.writeable = False
_ONLY_ROW = RowPlaces(IN_MEMORY, range(1), from_zero=True)


def plain_record(data: Any, design: Design) -> Batch | None:
    """Returns the batch of a dict that needs no reading: it holds numbers and known levels."""
    if type(data) is not dict or not all(map(_is_single, data.values())):
        return None
    labels, numbers = {}, {}
    for factor, levels in zip(design.factors, design.level_numbers, strict=True):
        if type(value := data.get(name := factor.columns[0])) is str and value in levels:
            labels[name] = Labels(_FIRST, [value])
    if design.effects:
        labels |= _known_ids(data, design)
    for name in design.inputs:
        kind = design.types[name]
        if name in labels and kind.kind == "label":
            continue
        percent = kind.unit and kind.unit.sign == "%"
        if kind.kind != "number" or percent or type(value := data.get(name, "")) not in _NUMBERS:
            return None
        if type(value) is int and abs(value) > 2**53:
            return None
        numbers[name] = math.nan if value is None else value
    gappy = {name for name, value in numbers.items() if not math.isfinite(value)}
    columns = np.array(list(numbers.values()), np.float64)[:, None]
    return Batch(1, dict(zip(numbers, columns, strict=True)), labels, gappy, _ONLY_ROW)


def _known_ids(data: Mapping[str, Any], design: Design) -> dict[str, Labels]:
    """Returns the record's text ids that the absorbed effects know as they are written."""
    assert design.effects
    found: dict[str, Labels] = {}
    for names, effect in zip(design.absorbed, design.effects.each, strict=True):
        columns = effect.crossing.values if len(names) > 1 else effect.levels
        for name, known in zip(names, columns, strict=True):
            if type(value := data.get(name)) is str and design.types[name].kind == "label":
                labels = {name: Labels(_FIRST, Texts.of([value]))}
                if look_up(known, Batch(1, {}, labels, set(), _ONLY_ROW), name, design)[0] >= 0:
                    found |= labels
    return found


def as_columns(data: Any, inputs: Sequence[str]) -> Any:
    """Makes columns of a dict of single values, a pandas Series, a named tuple or a list of dicts.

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
        isinstance(value, str | float | int)
        or not isinstance(value, Iterable)
        or (getattr(value, "ndim", 1) == 0)
    )


def _repeated(data: Mapping[Any, Any], inputs: Sequence[str]) -> Mapping[Any, Any]:
    """Repeats each single value for every row, as pandas does."""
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
