"""A column from pandas, Polars, Arrow, NumPy or a list, as cells.

Polars gets only its own and Arrow's columns, long columns of distinct text, and 128-bit integers.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from lineal.data import periods
from lineal.data.arrays import vector
from lineal.data.batch import ColumnType, Labels, spelled
from lineal.data.cells import Cells, factorised
from lineal.data.distinct import is_varied, labels_of_texts
from lineal.data.spelling import is_plain_number
from lineal.data.texts import Texts
from lineal.errors import LinealError, printable, quoted
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.linalg.arrays import EPSILON, Array
from lineal.linalg.tensors import is_tensor

_OBJECT_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_SHORT_TEXT = 4096  # cells
_WHOLE = re.compile("-?[0-9]{1,38}")


class OddColumn(LinealError):
    """A column that holds neither numbers, text nor dates."""

    content = ""


def _odd(name: str, content: str, remedy: str = "Leave it out.") -> OddColumn:
    error = OddColumn(f"Column {quoted(name)} holds {content}. {remedy}")
    error.content = content
    return error


def type_of(dtype: pl.DataType, name: str) -> ColumnType | None:
    """Returns the type of a Polars column, or None for text."""
    if isinstance(dtype, pl.BaseExtension):
        dtype = unwrapped(pl.Series([], dtype=dtype)).dtype
    if dtype == pl.String:
        return None
    if isinstance(dtype, pl.Enum):
        return ColumnType("label", order=tuple(dtype.categories.to_list()))
    if dtype == pl.Categorical:
        return ColumnType("label", order=())
    if dtype == pl.Boolean:
        return ColumnType("boolean")
    if dtype in (pl.Date, pl.Datetime):
        return ColumnType("date")
    if dtype.is_numeric() or dtype in (pl.Null, pl.Duration):
        narrow: dict[type, float] = {pl.Float32: 2.0**-23, pl.Float16: 2.0**-10}
        return ColumnType("number", rounding=narrow.get(type(dtype), EPSILON))
    content = "lists or records" if dtype.is_nested() else f"{printable(str(dtype))} values"
    raise _odd(name, content, "Convert it to numbers, text or dates, or leave it out.")


def unwrapped(column: pl.Series) -> pl.Series:
    """Returns what an extension type stores, or the dates of periods."""
    if not isinstance(dtype := column.dtype, pl.BaseExtension):
        return column
    if dtype.ext_name() == periods.EXTENSION:
        return periods.from_ordinals(column.ext.storage(), dtype.ext_metadata() or "")
    return column.ext.storage()


def with_unwrapped(query: pl.LazyFrame) -> pl.LazyFrame:
    for place, dtype in enumerate(query.collect_schema().dtypes()):
        if isinstance(dtype, pl.BaseExtension):
            plain = unwrapped(pl.Series([], dtype=dtype)).dtype
            column = pl.nth(place).map_batches(unwrapped, plain, is_elementwise=True)
            query = query.with_columns(column)
    return query


def cells_of(column: Any, name: str) -> Cells:
    """Converts a column, without a copy if it holds plain numbers."""
    if getattr(getattr(column, "dtype", None), "kind", "") == "c":
        raise _odd(name, "complex numbers", "Make two columns.")
    library = type(column).__module__.partition(".")[0]
    if library == "pandas" and column.ndim == 1:
        return _from_pandas(column, name)
    if library == "pyarrow":
        return _from_arrow(column, name)
    if library == "polars" and not polars_is_lost():
        return unwrapped(column.alias(""))  # Polars would read a name such as ^a$ as a pattern
    if is_tensor(column):
        return vector(column, f"Column {quoted(name)}")
    if library == "polars":
        column = column.to_list()
    elif np.ma.isMaskedArray(column):
        column = column.tolist()
    values = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if values.ndim != 1:
        raise _odd(name, "lists, and so is not 1-D")
    return _from_numpy(values, name)


def _label(value: object) -> str:
    """Spells a value as it is in a column of numbers or dates, so that the levels match."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return spelled(value)


def _from_pandas(column: Any, name: str) -> Cells:
    import pandas as pd

    if not isinstance(column, pd.Series):
        column = pd.Series(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Labels(column.array.codes, _categories(column.dtype.categories))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.asarray(column)
    content = pd.api.types.infer_dtype(column) if column.dtype == object else ""
    if column.dtype.kind in "iuf" or content in _OBJECT_NUMBERS:
        narrow = column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) == 4
        values = np.asarray(column.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan))
        if column.dtype.kind == "f" or not (abs(values) >= 2.0**53).any():
            return values
        if column.dtype == object:
            return _from_numpy(column.to_numpy(object, na_value=None), name)
        whole = column.to_numpy(f"{column.dtype.kind}8", na_value=0)  # float64 would merge these
        return np.ma.array(whole, mask=np.isnan(values))
    if column.dtype.kind == "b":
        return np.ma.array(column.to_numpy(bool, na_value=False), mask=column.isna().to_numpy())
    if column.dtype.kind in "Mm":
        zoned = getattr(column.dtype, "tz", None)
        return _from_numpy(np.asarray(column.dt.tz_convert(None) if zoned else column), name)
    if content == "string" or column.dtype.type is str:
        varied = is_varied(len(column), lambda step: column.iloc[::step].nunique())
        if varied and (texts := _in_arrow(column)) is not None:
            return labels_of_texts(texts)
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        raise _containers(name) from None
    labels = [_label(value) for value in distinct.tolist()]
    if isinstance(column.dtype, pd.PeriodDtype):
        labels = periods.labelled(labels, distinct.asi8, distinct.freqstr)
    return Labels(codes, labels)


def _in_arrow(column: Any) -> Texts | None:
    """Converts pandas' text or integers to Arrow, or returns None if it cannot hold them."""
    import pyarrow as pa

    with suppress(pa.ArrowException, UnicodeError):
        return Texts.of_arrow(pa.array(column, from_pandas=True))
    return None


def _categories(values: Any) -> Sequence[str]:
    many = len(values) > _SHORT_TEXT and values.inferred_type in ("string", "integer")
    return (many and _in_arrow(values)) or [_label(value) for value in values]


def _containers(name: str) -> LinealError:
    return _odd(name, "lists or other containers")


def _from_numpy(values: Array, name: str) -> Cells:
    if values.dtype.kind in "iufb":
        return values
    if values.dtype.kind in "Mm":
        return values.astype(f"{values.dtype.kind}8[us]")
    objects = values.tolist()
    classes: set[type] = {str} if values.dtype.kind == "U" else set(map(type, objects))
    gaps = np.array([each is None for each in objects]) if type(None) in classes else None
    classes -= {type(None)}

    def typed(cells: Array, dtype: type) -> Array:
        if gaps is None:
            return cells.astype(dtype)
        return np.ma.array(np.where(gaps, 0, cells).astype(dtype), mask=gaps)

    if classes == {str}:
        return _from_text(objects)
    with suppress(OverflowError):
        if classes in ({bool}, {int}):
            return typed(values, bool if bool in classes else np.int64)
        if classes <= {int, float, np.float64}:
            numbers = typed(values, np.float64)
            if int not in classes or not (abs(numbers) >= 2.0**53).any():
                return numbers
    if any(issubclass(each, list | tuple | dict | set | np.ndarray) for each in classes):
        raise _containers(name)
    # A mix goes by way of its text, which keeps every cell.
    texts = [_label(value) or None for value in objects]
    if str in classes or not all(map(is_plain_number, filter(None, texts))):
        return _from_text(texts)
    numbers = np.array([float(text or "nan") for text in texts])
    gaps = np.isnan(numbers) if None in texts else None
    if not (abs(numbers) >= 2.0**53).any() or not all(map(_WHOLE.fullmatch, filter(None, texts))):
        return typed(numbers, np.float64)
    whole = [int(text) if text else None for text in texts]  # which keeps long identifiers apart
    with suppress(OverflowError):
        return typed(np.array(whole, object), np.int64)
    if polars_is_lost():
        raise needs_polars(f"Column {quoted(name)}, with its long numbers,", "Make them text")
    return pl.Series(whole, dtype=pl.Int128)


def _from_text(texts: list[str | None]) -> Cells:
    """Numbers the labels, unless there are so many that Polars is faster."""
    varied = is_varied(len(texts), lambda step: len(set(texts[::step])))
    return (
        pl.Series(texts, dtype=pl.String) if varied and not polars_is_lost() else factorised(texts)
    )


def from_arrow(column: Any, field: Any = None) -> pl.Series:
    """Makes a Polars column of any type. Without pandas, only the `field` tells of periods."""
    import pyarrow as pa

    about = getattr(field, "metadata", None) or {}
    if isinstance(kind := column.type, pa.BaseExtensionType):
        chunks = [each.storage for each in getattr(column, "chunks", [column])]
        column = pa.chunked_array(chunks, kind.storage_type)
        if kind.extension_name == periods.EXTENSION:
            return periods.from_ordinals(pl.Series(column), kind.__arrow_ext_serialize__())
    elif about.get(b"ARROW:extension:name") == periods.EXTENSION.encode():
        return periods.from_ordinals(pl.Series(column), about[b"ARROW:extension:metadata"])
    if pa.types.is_run_end_encoded(column.type):
        import pyarrow.compute as pc

        column = pc.run_end_decode(column)
    if pa.types.is_timestamp(column.type) and (column.type.tz or "").startswith(("+", "-")):
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    elif pa.types.is_decimal256(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # which rounds only once
    elif not _suits_polars(column.type):  # as a record it can be kept, and is never a level
        texts = [None if value is None else str(value) for value in column.to_pylist()]
        return pl.DataFrame({"value": texts}, {"value": pl.String}).to_struct()
    return pl.Series(column)


def _suits_polars(kind: Any) -> bool:
    from pyarrow import types

    lacking = (
        types.is_decimal256,
        types.is_interval,
        types.is_union,
        types.is_list_view,
        types.is_large_list_view,
        types.is_run_end_encoded,
    )
    kind = getattr(kind, "storage_type", kind)
    inner = [kind.field(i).type for i in range(kind.num_fields)]
    inner += [kind.value_type] if types.is_dictionary(kind) else []
    return not any(test(kind) for test in lacking) and all(map(_suits_polars, inner))


def _from_arrow(column: Any, name: str) -> Cells:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):  # whose order Polars would lose
        joined = column.combine_chunks() if hasattr(column, "combine_chunks") else column
        codes = joined.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        values = joined.dictionary
        textual = values.type in (pa.string(), pa.large_string()) and not values.null_count
        if textual and len(values) > _SHORT_TEXT:
            return Labels(codes, Texts.of_arrow(values))
        return Labels(codes, [_label(value) for value in values.to_pylist()])
    if not polars_is_lost():
        return from_arrow(column)
    whole = pa.types.is_integer(column.type)  # with a gap, NumPy would make floats of them
    return cells_of(column.to_pylist() if whole else np.asarray(column), name)
