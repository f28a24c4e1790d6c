"""The envelope of lineal's JSON files, and the types of what is inside."""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from lineal.errors import LinealError, printable
from lineal.files import PathOrFile, name_of, read_whole, write_whole
from lineal.linalg.arrays import Floats

MOST_BYTES = 1 << 30
_MOST_VALUES = 10_000_000

Value = TypeVar("Value")
Number = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Size = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
# The schema of each format version, with the function that builds a value from it.
Readers = Mapping[int, tuple[type[Any], Callable[[Any], Value]]]


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_document(path: PathOrFile, kind: str, version: int, saved: msgspec.Struct) -> None:
    content = msgspec.to_builtins(saved)
    whole = {"format": f"lineal-{kind}", "version": version, "sha256": _checksum(content)}
    data = json.dumps(whole | content, indent=1, allow_nan=False).encode() + b"\n"
    if len(data) > MOST_BYTES:
        raise LinealError(
            f"The file would take {len(data) / 2**30:.1f} GiB, and one of more than "
            f"{MOST_BYTES / 2**30:g} cannot be opened. Write the {kind}'s tables instead, such as "
            "table() and absorbed_effects()."
        )
    write_whole(path, data)


def read_document(
    path: PathOrFile, kind: str, readers: Readers[Value], **other_kinds: Readers[Value]
) -> Value:
    name, data = name_of(path), read_whole(path, MOST_BYTES)
    if data is None or sum(map(data.count, (b",", b"[", b"{"))) > _MOST_VALUES:
        raise LinealError(f"{name} is larger than a lineal {kind} file can be. Check the path.")
    if not data and hasattr(path, "read"):
        raise LinealError(f"{name} has nothing left to read. Go back to its start with seek(0).")
    if b"{" not in data[:100] and b"," in data[:1000] and b"\0" not in data[:1000]:
        raise LinealError(f"{name} is not a lineal {kind} file. Name the {kind} before the data.")
    try:
        content = json.loads(data)
        stated = content.pop("format", None) if isinstance(content, dict) else None
        kind = next((other for other in other_kinds if stated == f"lineal-{other}"), kind)
        readers, recognised = other_kinds.get(kind, readers), stated == f"lineal-{kind}"
        version = msgspec.convert(content.pop("version"), Count) if recognised else 0
        if recognised and version <= max(readers):
            require(version in readers, "its version is wrong")
            require(content.pop("sha256") == _checksum(content), "its checksum does not match")
            schema, build = readers[version]
            return build(msgspec.convert(content, schema))
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise LinealError(
            f"{name} is damaged, or is not a lineal {kind} file ({printable(cause[:150])}). "
            "Restore it, or save it again."
        ) from None
    if not recognised:
        raise LinealError(f"{name} is not a lineal {kind} file. Check the path.")
    raise LinealError(
        f"{name} was saved by a newer lineal, in format version {version}; this one reads up to "
        f"version {max(readers)}. Upgrade lineal."
    )


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def to_list(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def from_list(values: list[float | None], size: int) -> Floats:
    require(len(values) == size, "a list has the wrong length")
    return np.array(values, np.float64)


def to_bytes(values: Floats) -> bytes:
    """Packs a matrix, to be written as base64. As decimals it would be larger and far slower."""
    return values.astype("<f8").tobytes()


def from_bytes(data: bytes, *shape: int) -> Floats:
    values = np.frombuffer(data, "<f8").reshape(shape)
    require(np.isfinite(values).all(), "a matrix is wrong")
    return values.astype(np.float64)
