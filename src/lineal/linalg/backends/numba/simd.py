"""Numba kernels with explicit vector registers.

Numba vectorises a sum only under `fastmath`, which would destroy the error-free steps. With a
`Vector` type, a kernel states the order of every operation and still fills the registers.
"""

import functools
import operator
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, models, overload, register_model

from lineal.linalg import double_double
from lineal.linalg.backends.numba.kernel_cache import cache_for, stamp_of

LANES = 8 if binding.get_host_cpu_features().get("avx512f") else 4

Function = TypeVar("Function", bound=Callable[..., Any])

_DOUBLE, _INT32 = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)
# Kernels allocate nothing, so they can do without reference counts, whose updates are atomic.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}

# A fork waits for another thread's compilation, or the child would wait for it for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def inner(function: Function, **options: bool) -> Function:
    """Compile a function that only kernels call."""
    compiled = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(
        function
    )
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Likewise, for one so small that passing arrays to it would cost more than its work."""
    return inner(function, forceinline=True)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the code on disk where a folder is writable.

    Arrays whose parameter name ends in `_in` are taken read-only and in any layout, so that one
    compilation serves every way in which users hold their data.
    """
    names = function.__code__.co_varnames
    stamp = stamp_of(function.__module__)  # now, since an upgrade may replace the files later

    @functools.cache
    def compiled(signature: tuple[Any, ...]) -> Any:
        dispatcher = numba.njit(**_OPTIONS)(function)
        dispatcher._cache = cache_for(function, stamp)
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    by_kinds: dict[tuple[Any, ...], Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        kinds = tuple(getattr(argument, "dtype", None) for argument in arguments)
        if kinds not in by_kinds:
            signature = tuple(
                kind.copy(layout="A", readonly=True) if name.endswith("_in") else kind
                for name, kind in zip(names, map(numba.typeof, arguments), strict=False)
            )
            by_kinds[kinds] = compiled(signature)
        return by_kinds[kinds](*arguments)

    return cast(Function, call)


class _VectorType(types.Type):
    pass


vector = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(define))


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    held = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, held, list(index))


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _assemble(builder: Any, lanes: list[Any]) -> Any:
    result = ir.Constant(_VECTOR, ir.Undefined)
    for lane, value in enumerate(lanes):
        result = builder.insert_element(result, value, _INT32(lane))
    return result


@_instruction
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return vector(types.float64), lambda c, builder, s, args: _assemble(builder, [args[0]] * LANES)


@_instruction
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """The LANES values that lie in memory from array[row, column] on."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return vector(array, types.intp, types.intp), emit


@_instruction
def load_down(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row : row + LANES, column] as float64, from any layout and dtype."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows = [builder.add(args[1], args[1].type(lane)) for lane in range(LANES)]
        cells = [builder.load(_address(context, builder, array, args[0], r, args[2])) for r in rows]
        lanes = [context.cast(builder, cell, array.dtype, types.float64) for cell in cells]
        return _assemble(builder, lanes)

    return vector(array, types.intp, types.intp), emit


@_instruction
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args[:3])
        builder.store(args[3], builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return types.void(array, types.intp, types.intp, vector), emit


def _prefetcher(locality: int) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        flags = map(_INT32, (0, locality, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *flags])

    return _instruction(lambda _, address: (types.void(types.intp), emit))


# Ask for the line at a byte address, into the second or the first cache. Any address is safe.
prefetch, prefetch_near = _prefetcher(2), _prefetcher(3)


@_instruction
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, on vectors or numbers."""
    name = f"llvm.fma.v{LANES}f64" if a == vector else "llvm.fma.f64"
    return a(a, a, a), lambda c, builder, s, args: _call(builder, name, args[0].type, list(args))


@_instruction
def maximum(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return vector(vector, vector), emit


@_instruction
def minimum(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return vector(vector, vector), emit


@_instruction
def lane_sum(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        total, half = args[0], LANES // 2
        while half:
            order = ir.Constant(ir.VectorType(_INT32, LANES), [i ^ half for i in range(LANES)])
            total, half = (
                builder.fadd(total, builder.shuffle_vector(total, total, order)),
                half // 2,
            )
        return builder.extract_element(total, _INT32(0))

    return types.float64(vector), emit


def _define_operator(python_operator: Any, name: str) -> None:
    @_instruction
    def apply(_: Any, a: Any, b: Any) -> Any:
        return vector(vector, vector), lambda c, builder, s, args: getattr(builder, name)(*args)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants both signatures alike
        return (lambda a, b: apply(a, b)) if a == b == vector else None

    overload(python_operator)(choose)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")

two_sum = inner(double_double.two_sum)
