"""Numba's disk cache, renewed when any source of a kernel changes, and never a reason to fail.

Numba watches only the file that defines a kernel, and raises on a cache that it cannot use.
"""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache


@functools.cache
def _source(module: str) -> tuple[str, list[str]]:
    """A loaded module's text, and the modules of this package that it imports."""
    try:
        text = inspect.getsource(sys.modules[module])
    except OSError:  # an empty file, or a program that was frozen without its source
        return "", []
    names = []
    for node in ast.parse(text).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return text, [name for name in names if name.startswith("lineal.") and name in sys.modules]


@functools.cache
def stamp_of(module: str) -> str:
    """A digest of a module, of all that it imports from this package, and of the compiler."""
    found = [module]
    for name in found:
        found += sorted(set(_source(name)[1]) - set(found))
    versions = [library.__version__ for library in (numba, llvmlite, np)]
    texts = [_source(name)[0] for name in found]
    return hashlib.sha256("\0".join(versions + texts).encode()).hexdigest()


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    """Code is stored with its key: Numba writes the index first, and reuses the files' names."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        return stored[2] if stored and stored[:2] == (self._source_stamp, key) else None

    def _load_index(self) -> Any:
        with suppress(Exception):  # a damaged file can raise anything
            return super()._load_index()
        return {}


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], stamp: str) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, data)


def cache_for(function: Callable[..., Any], stamp: str) -> Any:
    try:
        return _Cache(function, stamp)
    except (RuntimeError, OSError):  # no writable folder
        return NullCache()
