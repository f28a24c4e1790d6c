"""The envelope of lineal's JSON files, and checked access to what is inside."""

import base64
import hashlib
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lineal.errors import LinealError, printable
from lineal.files import AnyPath, expanded, replacing
from lineal.numerics.arrays import Floats

MOST_BYTES = 1 << 30
_MOST_VALUES = 10_000_000

Value = TypeVar("Value")
Document = dict[str, Any]


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_document(path: AnyPath, kind: str, version: int, content: Document) -> None:
    whole = {"format": f"lineal-{kind}", "version": version, "sha256": _checksum(content)}
    with replacing(path) as file:
        file.write(json.dumps(whole | content, indent=1, allow_nan=False).encode() + b"\n")


def read_document(
    path: AnyPath, kind: str, version: int, build: Callable[[Document], Value]
) -> Value:
    name = printable(str(path))
    try:
        with expanded(path).open("rb") as file:
            data = (
                b""
                if (large := Path(file.name).stat().st_size > MOST_BYTES)
                else file.read(MOST_BYTES)
            )
    except (OSError, ValueError) as error:
        raise LinealError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    if large or sum(map(data.count, (b",", b"[", b"{"))) > _MOST_VALUES:
        raise LinealError(f"{name} is larger than a lineal {kind} file can be. Check the path.")
    if b"{" not in data[:100] and b"," in data[:1000] and b"\0" not in data[:1000]:
        raise LinealError(f"{name} is not a lineal {kind} file. Name the {kind} before the data.")
    try:
        content = json.loads(data)
        recognised = isinstance(content, dict) and content.pop("format", None) == f"lineal-{kind}"
        found = typed(content.pop("version"), int) if recognised else 0
        if recognised and found <= version:
            require(found >= 1, "its version is wrong")
            require(content.pop("sha256") == _checksum(content), "its checksum does not match")
            return build(content)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise LinealError(
            f"{name} is damaged, or is not a lineal {kind} file ({printable(cause[:150])}). "
            "Restore it, or save it again."
        ) from None
    if not recognised:
        raise LinealError(f"{name} is not a lineal {kind} file. Check the path.")
    raise LinealError(
        f"{name} was saved by a newer lineal, in format version {found}; this one reads up to "
        f"version {version}. Upgrade lineal."
    )


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def typed(value: Any, kind: type[Value]) -> Value:
    require(type(value) is kind, f"a {type(value).__name__} stands where a {kind.__name__} belongs")
    require(not isinstance(value, float) or math.isfinite(value), "a number is not finite")
    require(not isinstance(value, int) or abs(value) < 2**63, "a count is too large")
    return value  # type: ignore[no-any-return]


def optional(value: Any, kind: type[Value]) -> Value | None:
    return None if value is None else typed(value, kind)


def list_of(values: Any, kind: type[Value]) -> list[Value]:
    return [typed(value, kind) for value in typed(values, list)]


def to_list(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def from_list(values: Any, size: int) -> Floats:
    require(len(typed(values, list)) == size, "a list has the wrong length")
    return np.array([optional(value, float) for value in values], np.float64)


def to_base64(values: Floats) -> str:
    """For matrices, which as decimals would be twice the size and far slower."""
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def from_base64(text: Any, size: int) -> Floats:
    values = np.frombuffer(base64.b64decode(typed(text, str), validate=True), "<f8")
    require(len(values) == size and np.isfinite(values).all(), "a matrix is wrong")
    return values.astype(np.float64)
