"""Compiles a kernel with Numba, to object code that needs neither Numba nor Python to run."""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from lineal.linalg.backends.numba import instructions

# Kernels allocate nothing, so they can do without reference counts, whose updates are atomic.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True}
_OPTIONS |= {"no_cfunc_wrapper": True}
_WORD = ir.IntType(64)
_HEAD = object.__basicsize__  # bytes before the fields of a Python object
_SCALARS = {"bool": types.boolean, "int": types.int64, "float": types.float64}
_C_LIBRARY = {"memcpy", "memmove", "memset", "exp", "log", "pow", "sqrt", "fma", "hypot"}


@functools.cache
def _translated(function: FunctionType) -> Any:
    """Numba's version of a function, which sees Numba's versions of all that it calls."""
    if "instruction" in vars(function):
        return getattr(instructions, function.__name__)
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(value := names.get(name), FunctionType):
            names[name] = _translated(value)
    copy = FunctionType(function.__code__, names, None, function.__defaults__)
    return numba.njit(**_OPTIONS, **vars(function).get("compile_options", {}))(copy)


def _numba_type(name: str, kind: tuple[str, int] | str) -> Any:
    if isinstance(kind, str):
        return _SCALARS[kind]
    dtype, given = numba.from_dtype(np.dtype(kind[0])), name.endswith("_in")
    return types.Array(dtype, kind[1], "A" if given else "C", readonly=given, aligned=not given)


def _unpacker(kinds: Sequence[Any]) -> Any:
    """An instruction that reads a Python tuple of arrays and floats, where it lies in memory."""
    result = types.containers.Tuple(kinds)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def field(address: Any, offset: int, kind: Any = _WORD) -> Any:
            at = builder.inttoptr(builder.add(address, _WORD(offset)), kind.as_pointer())
            return builder.load(at)

        values = []
        for index, kind in enumerate(kinds):
            item = field(args[0], tuple.__basicsize__ + 8 * index)
            if not isinstance(kind, types.Array):
                number = field(item, _HEAD, ir.DoubleType())
                values.append(context.cast(builder, number, types.float64, kind))
                continue
            # NumPy's struct begins with the data, the number of axes, the shape and the strides.
            shape, strides = (
                [field(field(item, _HEAD + offset), 8 * axis) for axis in range(kind.ndim)]
                for offset in (16, 24)
            )
            array, cell = (
                context.make_array(kind)(context, builder),
                context.get_data_type(kind.dtype),
            )
            data = builder.inttoptr(field(item, _HEAD), cell.as_pointer())
            size = context.get_abi_sizeof(cell)
            context.populate_array(
                array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
            )
            values.append(array._getvalue())
        return cgutils.make_anonymous_struct(builder, values)

    return intrinsic(lambda _, address: (result(types.int64), emit))


def compiled(
    function: Callable[..., Any], kinds: Sequence[tuple[str, int] | str], machine: Any, symbol: str
) -> tuple[bytes, int]:
    """Returns the object code of `int symbol(double *result, void *error, PyObject *arguments)`.

    Also how many floats it returns. A kind is a dtype with a number of axes, or a scalar's type.
    """
    names = function.__code__.co_varnames
    unpack, body = _unpacker(list(map(_numba_type, names, kinds))), _translated(function)
    entry = numba.njit(**_OPTIONS)(lambda arguments: body(*unpack(arguments)))
    entry.compile(signature := (types.int64,))
    result = entry.overloads[signature]
    returned = result.signature.return_type
    floats = [] if returned == types.none else getattr(returned, "types", [returned])
    if any(each != types.float64 for each in floats):
        raise TypeError(f"{function.__name__} returns {returned}, and not floats")
    module = binding.parse_assembly(entry.inspect_llvm(signature))
    module.get_function(result.fndesc.llvm_func_name).name = symbol
    for each in module.functions:
        # LLVM would end the process at a name that it cannot find when it loads the code.
        if each.is_declaration and each.name not in _C_LIBRARY and "llvm." not in each.name:
            raise TypeError(f"{function.__name__} needs {each.name}, which only Numba has")
    return machine.emit_object(module), len(floats)
