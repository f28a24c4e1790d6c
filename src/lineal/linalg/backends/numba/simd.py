"""What kernels are written in: explicit vector registers, and the marks of a compiled function.

Numba vectorises a sum only under `fastmath`, which would destroy the error-free steps. With
vectors of `LANES` numbers, a kernel states the order of every operation and still fills the
registers. The functions here only have names: `instructions` holds their code, so that a kernel's
file can be imported without Numba.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from lineal.linalg import double_double
from lineal.linalg.backends.numba import host
from lineal.linalg.backends.numba.loader import Kernel

LANES = host.LANES
Function = TypeVar("Function", bound=Callable[..., Any])


def inner(function: Function) -> Function:
    """Marks a function that only kernels call."""
    vars(function)["compile_options"] = {}
    return function


def inlined(function: Function) -> Function:
    """Likewise, for one so small that passing arrays to it would cost more than its work."""
    vars(function)["compile_options"] = {"forceinline": True}
    return function


def kernel(function: Function) -> Function:
    """Marks a function that Python calls, with arrays and numbers, and without the GIL.

    It allocates nothing, and returns None, a float or a tuple of floats. Arrays whose parameter
    name ends in `_in` are read-only and in any layout, so that one compilation serves every way in
    which users hold their data. The others are in C order.
    """
    return cast(Function, Kernel(function))


def _instruction(function: Function) -> Function:
    vars(function)["instruction"] = True
    return function


@_instruction
def splat(value: Any) -> Any:
    """A vector with `value` in every lane."""


@_instruction
def load(array: Any, row: Any, column: Any) -> Any:
    """The LANES values that lie in memory from array[row, column] on."""


@_instruction
def load_down(array: Any, row: Any, column: Any) -> Any:
    """array[row : row + LANES, column] as float64, from any layout and dtype."""


@_instruction
def load_transposed(array: Any, row: Any, column: Any) -> Any:
    """`load_down` of LANES neighbouring columns, where a row's values lie side by side."""


@_instruction
def store(array: Any, row: Any, column: Any, value: Any) -> Any:
    """Writes a vector from array[row, column] on."""


@_instruction
def prefetch(address: Any) -> Any:
    """Asks for the line at a byte address, into the second cache. Any address is safe."""


@_instruction
def prefetch_near(address: Any) -> Any:
    """Likewise, into the first cache."""


@_instruction
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, on vectors or numbers."""


@_instruction
def maximum(a: Any, b: Any) -> Any:
    """In each lane, a if it is the greater, and otherwise b."""


@_instruction
def minimum(a: Any, b: Any) -> Any:
    """In each lane, a if it is the less, and otherwise b."""


@_instruction
def if_greater(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if a > b, which is false of NaN."""


@_instruction
def magnitude(value: Any) -> Any:
    """The absolute value of each lane."""


@_instruction
def square_root(value: Any) -> Any:
    """The square root of each lane."""


@_instruction
def lane_sum(value: Any) -> Any:
    """The sum of a vector's lanes."""


@_instruction
def add_lane_sums(
    high: Any, low: Any, row: Any, column: Any, a: Any, b: Any, c: Any, d: Any
) -> Any:
    """Adds the lane sums to high[row, column : column + 4], and the rounding errors to `low`."""


two_sum = inner(double_double.two_sum)
