"""As much of Thrift's compact protocol as Parquet's footer and page headers use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_LONGEST = 1 << 26  # a damaged length must not exhaust the memory
MALFORMED = (LookupError, OverflowError, RecursionError, TypeError, ValueError)


@dataclass
class Struct:
    """Fields by number. A list is a pair: the type of its items, and the items."""

    types: dict[int, int]
    values: dict[int, Any]

    def __getitem__(self, field: int) -> Any:
        return self.values[field]

    def rebuilt(self, keep: tuple[int, ...], changes: Mapping[int, Any]) -> "Struct":
        return Struct(self.types, {**{field: self[field] for field in keep}, **changes})


def structs(*items: Struct) -> tuple[int, tuple[Struct, ...]]:
    return _STRUCT, items


class Decoder:
    def __init__(self, file: BinaryIO) -> None:
        self._read = file.read

    def _unsigned(self) -> int:
        value = shift = 0
        while (byte := self._read(1)[0]) > 127:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def list_header(self) -> tuple[int, int]:
        """Its length, and the type of its items."""
        count, kind = divmod(self._read(1)[0], 16)
        return self._unsigned() if count == 15 else count, kind

    def fields(self) -> Iterator[tuple[int, int]]:
        """The number and type of each field of a struct. The caller reads its value."""
        field = 0
        while byte := self._read(1)[0]:
            field = field + (byte >> 4) if byte >> 4 else self.value(_I16)
            yield field, byte & 15

    def struct(self) -> Struct:
        found = Struct({}, {})
        for field, kind in self.fields():
            found.types[field], found.values[field] = kind, self.value(kind)
        return found

    def value(self, kind: int) -> Any:
        if _I16 <= kind <= _I64:
            value = self._unsigned()
            return (value >> 1) ^ -(value & 1)
        if kind == _STRUCT:
            return self.struct()
        if kind == _BINARY:
            return self._read(min(self._unsigned(), _LONGEST))
        if kind == _LIST:
            count, kind = self.list_header()
            if not count or _I16 <= kind != _DOUBLE:  # each item then uses up the file, or fails
                return kind, [self.value(kind) for _ in range(count)]
            raise ValueError("a list that Parquet does not use")
        return self._read({_TRUE: 0, _FALSE: 0, _BYTE: 1, _DOUBLE: 8}[kind])


def _unsigned(value: int) -> bytes:
    if value < 128:
        return bytes([value])
    return bytes([value & 127 | 128]) + _unsigned(value >> 7)


def encoded(value: Any, kind: int = _STRUCT) -> bytes:
    if _I16 <= kind <= _I64:
        return _unsigned((value << 1) ^ (value >> 63))
    if kind == _STRUCT:
        pieces, last = [], 0
        for field, content in sorted(value.values.items()):
            kind, gap, last = value.types[field], field - last, field
            head = bytes([gap << 4 | kind]) if gap < 16 else bytes([kind]) + encoded(field, _I16)
            pieces += [head, encoded(content, kind)]
        return b"".join([*pieces, b"\0"])
    if kind == _LIST:
        kind, items = value
        head = bytes([15 << 4 | kind]) + _unsigned(len(items))
        return head + b"".join(encoded(item, kind) for item in items)
    return (_unsigned(len(value)) if kind == _BINARY else b"") + bytes(value)
