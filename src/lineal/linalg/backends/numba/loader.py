"""Runs kernels from their object code, which is compiled once and kept in the user's cache.

Importing Numba takes over half a second. Loading object code needs only LLVM, which takes 25 ms.
"""

import ctypes
import functools
import hashlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from lineal.linalg.backends.numba import host

_SYMBOL = "lineal_kernel"
_MOST_RESULTS = 8
_Results = ctypes.c_double * (_MOST_RESULTS + 1)  # the last is for Numba's own account of an error
_Entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)
_TOOLS = ("loader.py", "compiler.py", "instructions.py", "simd.py", "host.py")

_lock = threading.RLock()
# A fork waits for another thread's compilation, or the child would wait for it for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("LINEAL_CACHE") or platformdirs.user_cache_dir("lineal", False))


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _ingredients(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    """The file of a function and of all that it calls, and the constants that they read."""
    seen.add(function)
    yield _file_digest(function.__code__.co_filename)
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, FunctionType) and value not in seen:
            yield from _ingredients(value, seen)
        elif isinstance(value, int | float | tuple):
            yield f"{name}={value!r}"


@functools.cache
def _tools() -> str:
    """All else that decides the code. Numba's version is read from its file, not imported."""
    numba = importlib.util.find_spec("numba")
    files = [Path(__file__).with_name(name) for name in _TOOLS]
    files += [Path(numba.origin).with_name("_version.py")] if numba and numba.origin else []
    versions = sys.version, llvmlite.__version__, np.__version__
    return repr(
        (
            versions,
            host.TRIPLE,
            host.CPU,
            host.FEATURES,
            [_file_digest(str(file)) for file in files],
        )
    )


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None
    return None


def _write(path: Path, content: bytes) -> None:
    """A file that is cut short fails its checksum, so nothing here has to be atomic."""
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(content).digest() + content)


class Kernel:
    """A function that is compiled for each set of dtypes with which it is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Any = function
        self._loaded: dict[tuple[Any, ...], tuple[Any, int, Any]] = {}
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._in_c_order = [i for i, name in enumerate(names) if not name.endswith("_in")]
        # Now, since an upgrade may replace the files before the first call.
        _file_digest(function.__code__.co_filename)
        _tools()

    def __call__(self, *arguments: Any) -> Any:
        kinds = tuple(
            [(a.dtype, a.ndim) if isinstance(a, np.ndarray) else type(a) for a in arguments]
        )
        entry, count, _ = self._loaded.get(kinds) or self._load(kinds)
        packed = tuple([a if isinstance(a, np.ndarray) else float(a) for a in arguments])
        for index in self._in_c_order:
            if type(array := packed[index]) is not float and not array.flags.carray:  # type: ignore[union-attr]
                raise TypeError(f"argument {index} of {self._function.__name__} is not in C order")
        results = _Results()
        if entry(results, ctypes.byref(results, 8 * _MOST_RESULTS), packed) not in (0, -2):
            raise RuntimeError(f"{self._function.__name__} failed")
        return None if not count else results[0] if count == 1 else tuple(results[:count])

    def _load(self, kinds: tuple[Any, ...]) -> tuple[Any, int, Any]:
        with _lock:
            if kinds not in self._loaded:
                code = self._code(list(map(_spelled, kinds)))
                engine = binding.create_mcjit_compiler(
                    binding.parse_assembly(""), host.target_machine()
                )
                engine.add_object_file(binding.ObjectFileRef.from_data(code[1:]))
                engine.finalize_object()
                self._loaded[kinds] = _Entry(engine.get_function_address(_SYMBOL)), code[0], engine
            return self._loaded[kinds]

    def _code(self, kinds: list[tuple[str, int] | str]) -> bytes:
        """The number of results in one byte, and then the object code."""
        name = self._function.__name__
        key = repr((name, kinds, _tools(), list(_ingredients(self._function, set()))))
        path = cache_folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.o"
        if content := _read(path):
            return content
        if sys.stderr and sys.stderr.isatty():
            print(f"lineal is compiling {name} for this machine, once.", file=sys.stderr)
        from lineal.linalg.backends.numba.compiler import compiled

        code, results = compiled(self._function, kinds, host.target_machine(), _SYMBOL)
        _write(path, content := bytes([results]) + code)
        return content


def _spelled(kind: Any) -> tuple[str, int] | str:
    if isinstance(kind, tuple):
        return kind[0].str, kind[1]
    if issubclass(kind, bool | np.bool_):
        return "bool"
    return "int" if issubclass(kind, int | np.integer) else "float"
