"""Users' arrays, as NumPy sees them, without a copy wherever there is a way."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.errors import LinealError, printable
from lineal.numerics.arrays import EPSILON, Array, Floats, is_sparse
from lineal.numerics.tensors import is_tensor
from lineal.sources.batch import codes_of_numbers

_BLOCK_CELLS = 1 << 22
_MOST_BLOCK_ROWS = 1 << 20


def is_array(data: Any) -> bool:
    """As opposed to a table with named columns, a Dask collection, or a path."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    if isinstance(data, list | tuple):
        return not data or not (isinstance(data[0], str) or hasattr(data[0], "__fspath__"))
    named = any(hasattr(type(data), name) for name in ("columns", "column_names", "__dask_graph__"))
    return not named and (hasattr(data, "__array__") or is_sparse(data))


def real_array(data: Any, name: str) -> Array:
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if is_tensor(data):
        data = data.detach().cpu()
        data = data.float() if str(data.dtype) == "torch.bfloat16" else data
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
    """NumPy reads a CPU tensor in place, and Apple's GPUs have no float64."""
    return is_tensor(data) and data.device.type not in ("cpu", "mps")


def real_tensor(data: Any, name: str) -> Any:
    """As `real_array`, but a dense tensor stays where it is."""
    if not is_tensor(data) or str(data.layout) != "torch.strided":
        return real_array(data, name)
    real_array(data.new_empty(0), name)  # refuses the same types
    return data.detach()


def matrix(data: Any, read: Callable[[Any, str], Array] = real_array) -> Array:
    """2-D. A sparse matrix stays sparse, as CSR."""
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
        raise LinealError(
            f"{name} has shape {tuple(array.shape)}, and needs one value for each "
            + ("row." if rows is None else f"of the {rows:,} rows.")
        )
    return array


def group_numbers(data: Any, name: str, rows: int | None = None) -> Floats:
    """Labels of any type as whole numbers from 0, with NaN where one is missing."""
    labels = np.asarray(data.detach().cpu() if is_tensor(data) else data)
    exact = labels.dtype.kind in "fb" or (
        labels.dtype.kind in "iu"
        and labels.max(initial=0) < 2**53
        and labels.min(initial=0) > -(2**53)
    )
    if exact:
        codes = codes_of_numbers(np.asarray(labels, np.float64).ravel())[0]
    else:
        numbers = dict.fromkeys(cells := labels.ravel().tolist(), 0)
        for number, label in enumerate(numbers):
            numbers[label] = (
                -1 if str(label) in ("nan", "<NA>", "NaT", "") or label is None else number
            )
        codes = np.fromiter(map(numbers.__getitem__, cells), np.intp, len(cells))
    return vector(np.where(codes < 0, np.nan, codes).reshape(labels.shape), name, rows)


def rounding_of(array: Any) -> float:
    if is_tensor(array):
        array = real_array(array.new_empty(0), "X")
    narrow = array.dtype.kind == "f" and array.dtype.itemsize < 8
    return float(np.finfo(array.dtype).eps) if narrow else EPSILON


def cells_in_a_row(array: Any) -> int:
    return int(array.nnz // max(array.shape[0], 1) if is_sparse(array) else array.shape[1])


def row_ranges(rows: int, width: int) -> list[slice]:
    """Equal blocks, by shape alone, so that the number of threads changes no result."""
    most = max(min(_BLOCK_CELLS // (width + 1), _MOST_BLOCK_ROWS), min(16 * width, 1 << 15))
    if rows * (width + 1) <= _BLOCK_CELLS // 8:
        return [slice(0, rows)]
    count = min(rows, -(-rows // (2 * most)) * 2)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]
