"""Users' arrays, as NumPy sees them, without a copy wherever there is a way."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from lineal.data.batch import case_twins, codes_of_numbers
from lineal.errors import LinealError, printable, quoted
from lineal.execution.dask import is_dask
from lineal.linalg.arrays import EPSILON, Array, Floats, Ints, is_sparse
from lineal.linalg.tensors import is_tensor

_BLOCK_CELLS = 1 << 22
_GAPS = frozenset(("nan", "<NA>", "NaT", ""))
_MOST_BLOCK_ROWS = 1 << 20
# Half of its epsilon: arithmetic in bfloat16 is done in float32, and rounds only the result.
_BFLOAT16_ROUNDING = 2.0**-8
# NumPy has no bfloat16. Views of the float32 that stands for it keep this mark.
_FROM_BFLOAT16 = np.dtype(np.float32, metadata={"rounding": _BFLOAT16_ROUNDING})


def is_array(data: Any) -> bool:
    """Whether data is an array, and not a table with names, a Dask collection or a path."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    if isinstance(data, list | tuple):
        first = data[0] if data else None
        is_file = hasattr(first, "__fspath__") or hasattr(type(first), "read")
        return not (is_file or isinstance(first, str | Mapping))
    named = any(hasattr(type(data), name) for name in ("columns", "column_names", "__dask_graph__"))
    return not named and (hasattr(data, "__array__") or is_sparse(data))


def real_array(data: Any, name: str) -> Array:
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if is_tensor(data):
        data = data.detach().cpu()
        if str(data.dtype) == "torch.bfloat16":
            return real_array(data.float(), name).view(_FROM_BFLOAT16)
    try:
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(
                data.astype(data.dtype if data.dtype.kind == "f" else float), np.nan
            )
        array = np.asarray(data)
        if array.dtype.kind == "O":
            nullable = hasattr(data, "isna")  # pandas' NA is no float
            array = data.to_numpy(np.float64, na_value=np.nan) if nullable else array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise LinealError(
            f"{name} must be a rectangular array of numbers ({printable(str(error)[:120])})."
        ) from None
    if array.dtype.kind not in "fiub":
        raise LinealError(
            f"{name} holds {array.dtype.name} values, and must hold real numbers. "
            "For text or dates, pass a table and a formula."
        )
    return array


def stays_on_device(data: Any) -> bool:
    """Whether data is a tensor that is fitted where it lies.

    NumPy reads a CPU tensor in place, and Apple's GPUs have no float64.
    """
    return is_tensor(data) and data.device.type not in ("cpu", "mps")


def real_tensor(data: Any, name: str) -> Any:
    """Checks numbers as `real_array` does, but leaves a dense tensor where it is."""
    if not is_tensor(data) or str(data.layout) != "torch.strided":
        return real_array(data, name)
    real_array(data.new_empty(0), name)  # refuses the same types
    return data.detach()


def matrix(data: Any, read: Callable[[Any, str], Array] = real_array) -> Array:
    """Returns X as a 2-D array. A sparse matrix stays sparse, as CSR."""
    if is_sparse(data) and data.ndim == 2 and data.dtype.kind in "fiub":
        data = data.tocsr()
        if not data.has_canonical_format:
            data = data.copy()
            data.sum_duplicates()
        return data  # type: ignore[no-any-return]
    array = read(data, "X")
    if array.ndim != 2:
        hint = " Use x[:, None] for one column, or x[None] for one row." * (array.ndim == 1)
        hint = " Use .to_frame() for one column." if hasattr(data, "to_frame") else hint
        raise LinealError(f"X has shape {tuple(array.shape)}, and must be (rows, columns).{hint}")
    return array


def vector(
    data: Any, name: str, rows: int | None = None, read: Callable[[Any, str], Array] = real_array
) -> Array:
    array = read(data, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or rows not in (None, len(array)):
        several = name == "y" and array.ndim == 2 and rows in (None, len(array))
        raise LinealError(
            f"{name} has shape {tuple(array.shape)}, and needs one value for each "
            + ("row." if rows is None else f"of the {rows:,} rows.")
            + (" For a fit of each column, use lineal.fit_each(X, Y)." if several else "")
        )
    return array


def group_numbers(data: Any, name: str, rows: int | None = None) -> Floats:
    """Labels of any type as whole numbers from 0, with NaN where one is missing."""
    if hasattr(data, "factorize") and hasattr(data, "isna") and data.dtype.kind == "O":
        places, found = data.factorize()  # pandas, which is faster than a dict of its objects
        real = ~found.isin(_GAPS)
        if not _is_categorical(data):
            _refuse_case_twins(found.tolist(), name)
        table = np.append(np.where(real, np.cumsum(real) - 1.0, np.nan), np.nan)
        return vector(table[places], name, rows)
    labels = _labels(data, name)
    present = ~np.ma.getmaskarray(data) if np.ma.isMaskedArray(data) else ...
    numbers = np.full(labels.shape, np.nan)
    codes = _codes(labels[present], None if _is_categorical(data) else name)
    numbers[present] = np.where(codes < 0, np.nan, codes)
    return vector(numbers, name, rows)


def _labels(data: Any, name: str) -> Array:
    data = data.compute() if is_dask(data) else data
    labels = real_array(data, name) if is_tensor(data) else np.asarray(data)
    if labels.dtype.kind != "f" or not (np.abs(labels, dtype=np.float64) >= 2**53).any():
        return labels
    # One missing value turns a column of integers into floats, in which long ones merge.
    if hasattr(data, "columns") and data.shape[1] == 1:
        data = data.iloc[:, 0] if hasattr(data, "iloc") else data.to_series()
    if hasattr(data, "factorize"):
        codes = data.factorize()[0]
        return np.where(codes < 0, np.nan, codes)
    for method in ("to_list", "to_pylist"):  # Polars and Arrow
        if hasattr(data, method):
            return np.array(getattr(data, method)(), object)
    return np.array(data, object) if isinstance(data, list | tuple) else labels


def _is_categorical(data: Any) -> bool:
    """Whether it is a categorical of pandas, Polars or Arrow, or a frame of one."""
    is_frame = hasattr(data, "columns") and hasattr(data, "dtypes")
    kinds = data.dtypes if is_frame else [getattr(data, "dtype", getattr(data, "type", ""))]
    return all(str(kind).lower().startswith(("categor", "enum", "dictionary")) for kind in kinds)


def _refuse_case_twins(labels: Iterable[Any], name: str) -> None:
    texts = [label for label in labels if isinstance(label, str) and label not in _GAPS]
    if twins := case_twins(texts):
        raise LinealError(
            f"In {name}, the labels {quoted(twins[0])} and {quoted(twins[1])} differ only in "
            "letter case. Spell them one way, or make the column categorical to keep both."
        )


def _codes(labels: Array, checked: str | None) -> Ints:
    """Numbers the labels, with -1 where one is missing. `checked` names them for an error."""
    exact = labels.dtype.kind in "fb" or (
        labels.dtype.kind in "iu"
        and labels.max(initial=0) < 2**53
        and labels.min(initial=0) > -(2**53)
    )
    if exact:
        codes = codes_of_numbers(np.asarray(labels, np.float64).ravel())[0]
    else:
        firsts: dict[Any, int] = {}  # one look-up a row, since with many labels each is slow
        rows = np.fromiter(map(firsts.setdefault, labels.ravel().tolist(), itertools.count()), int)
        if checked:
            _refuse_case_twins(firsts, checked)
        numbers = np.full(len(rows), -1)
        real = [at for name, at in firsts.items() if name is not None and str(name) not in _GAPS]
        numbers[real] = np.arange(len(real))
        codes = numbers[rows]
    return codes.reshape(labels.shape)


def rounding_of(array: Any) -> float:
    """The relative precision of the values of an array, a tensor or a pandas column."""
    if is_tensor(array):
        array = real_array(array.new_empty(0), "X")
    dtype = getattr(array, "dtype", np.dtype(np.float64))
    if not isinstance(dtype, np.dtype):  # pandas' sparse, nullable and Arrow types wrap one
        dtype = getattr(dtype, "subtype", getattr(dtype, "numpy_dtype", np.dtype(np.float64)))
    if dtype.kind != "f" or dtype.itemsize >= 8:
        return EPSILON
    return float((dtype.metadata or {}).get("rounding", np.finfo(dtype).eps))


def cells_in_a_row(array: Any) -> int:
    return int(array.nnz // max(array.shape[0], 1) if is_sparse(array) else array.shape[1])


def row_ranges(rows: int, width: int) -> list[slice]:
    """Cuts rows into equal blocks by shape alone, so that threads change no result."""
    most = max(min(_BLOCK_CELLS // (width + 1), _MOST_BLOCK_ROWS), min(16 * width, 1 << 15))
    if rows * (width + 1) <= _BLOCK_CELLS // 8:
        return [slice(0, rows)]
    count = min(rows, -(-rows // (2 * most)) * 2)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]
