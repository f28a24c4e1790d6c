"""The code of the instructions that `simd` names, for Numba."""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from lineal.linalg.backends.numba.host import LANES

_DOUBLE, _INT32 = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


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


def _lanes(order: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT32, len(order)), order)


def _assemble(builder: Any, lanes: list[Any]) -> Any:
    result = ir.Constant(_VECTOR, ir.Undefined)
    for lane, value in enumerate(lanes):
        result = builder.insert_element(result, value, _INT32(lane))
    return result


@_instruction
def splat(_: Any, value: Any) -> Any:
    return vector(types.float64), lambda c, builder, s, args: _assemble(builder, [args[0]] * LANES)


@_instruction
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return vector(array, types.intp, types.intp), emit


@_instruction
def load_down(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows = [builder.add(args[1], args[1].type(lane)) for lane in range(LANES)]
        cells = [builder.load(_address(context, builder, array, args[0], r, args[2])) for r in rows]
        lanes = [context.cast(builder, cell, array.dtype, types.float64) for cell in cells]
        return _assemble(builder, lanes)

    return vector(array, types.intp, types.intp), emit


@_instruction
def load_transposed(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES).as_pointer()
        rows = []
        for lane in range(LANES):
            at = _address(
                context, builder, array, args[0], builder.add(args[1], args[1].type(lane)), args[2]
            )
            values = builder.load(builder.bitcast(at, stored), align=1)
            if array.dtype != types.float64:
                widen = builder.fpext if array.dtype == types.float32 else builder.sitofp
                values = widen(values, _VECTOR)
            rows.append(values)
        # Each round swaps one bit of the row's number with the same bit of the lane's.
        for bit in (1, 2, 4)[: LANES.bit_length() - 1]:
            for i in (i for i in range(LANES) if not i & bit):
                first = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
                rows[i], rows[i + bit] = [
                    builder.shuffle_vector(rows[i], rows[i + bit], _lanes(order))
                    for order in (first, [lane + bit for lane in first])
                ]
        return cgutils.pack_array(builder, rows)

    return types.containers.UniTuple(vector, LANES)(array, types.intp, types.intp), emit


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


prefetch, prefetch_near = _prefetcher(2), _prefetcher(3)


@_instruction
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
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
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return vector(vector, vector, vector, vector), emit


def _in_each_lane(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _call(builder, f"llvm.{name}.v{LANES}f64", _VECTOR, list(args))

    return _instruction(lambda _, value: (vector(vector), emit))


magnitude, square_root = _in_each_lane("fabs"), _in_each_lane("sqrt")


@_instruction
def lane_sum(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        total, half = args[0], LANES // 2
        while half:
            order = _lanes([i ^ half for i in range(LANES)])
            total, half = (
                builder.fadd(total, builder.shuffle_vector(total, total, order)),
                half // 2,
            )
        return builder.extract_element(total, _INT32(0))

    return types.float64(vector), emit


@_instruction
def add_lane_sums(
    _: Any, high: Any, low: Any, row: Any, column: Any, a: Any, b: Any, c: Any, d: Any
) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def halved(x: Any, y: Any, run: int, count: int) -> Any:
            """Of x followed by y, the two halves of each run of lanes are added."""
            first = [i for i in range(count) if i % run < run // 2]
            orders = first, [i + run // 2 for i in first]
            return builder.fadd(*(builder.shuffle_vector(x, y, _lanes(order)) for order in orders))

        ab, cd = (halved(args[at], args[at + 1], LANES, 2 * LANES) for at in (4, 6))
        sums = halved(ab, cd, LANES // 2, 2 * LANES)
        if LANES == 8:
            sums = halved(sums, sums, 2, LANES)
        places = (_address(context, builder, high, array, *args[2:4]) for array in args[:2])
        upper, lower = (builder.bitcast(at, sums.type.as_pointer()) for at in places)
        total = builder.fadd(old := builder.load(upper, align=8), sums)
        part = builder.fsub(total, old)  # as in two_sum
        error = builder.fadd(builder.fsub(old, builder.fsub(total, part)), builder.fsub(sums, part))
        builder.store(total, upper, align=8)
        builder.store(builder.fadd(builder.load(lower, align=8), error), lower, align=8)

    return types.void(high, low, types.intp, types.intp, *[vector] * 4), emit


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
_define_operator(operator.truediv, "fdiv")
