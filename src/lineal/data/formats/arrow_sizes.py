"""How far the batches of an Arrow file unpack, which pyarrow tells only by allocating it.

This follows the flatbuffers that Arrow's Message.fbs and File.fbs define, by field number.
"""

import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa


def largest_batch(file: Any, is_stream: bool) -> int:
    """Returns the most bytes that any compressed batch of a memory-mapped file declares."""
    file.seek(0)
    messages = pa.ipc.MessageReader.open_stream(file) if is_stream else _listed_messages(file)
    return max(map(_unpacked_size, messages), default=0)


def _listed_messages(file: Any) -> Iterator[Any]:
    size = _number("i", file.read_at(4, file.size() - 10), 0)
    footer = file.read_at(size, file.size() - 10 - size)
    for field in (2, 3):  # dictionaries and record batches
        for block in _elements(footer, _child(footer, _number("I", footer, 0), field), 24):
            file.seek(_number("q", footer, block))
            yield pa.ipc.read_message(file)


def _unpacked_size(message: Any) -> int:
    data, body = message.metadata, message.body
    batch = _child(data, _number("I", data, 0), 2)
    if message.type == "dictionary":
        batch = _child(data, batch, 1)
    if message.type == "schema" or not _child(data, batch, 3):  # no compression
        return 0
    # Each buffer has an offset and a length, and begins with its unpacked size.
    buffers = (
        at for at in _elements(data, _child(data, batch, 2), 16) if _number("q", data, at + 8)
    )
    return sum(max(0, _number("q", body, _number("q", data, at))) for at in buffers)


def _number(form: str, data: Any, at: int) -> int:
    return int(struct.unpack_from(f"<{form}", data, at)[0])


def _child(data: Any, table: int, field: int) -> int:
    """Returns where a table's field that is a table or a vector stands, or 0 if it has none."""
    slots, slot = table - _number("i", data, table), 4 + 2 * field
    offset = _number("H", data, slots + slot) if slot < _number("H", data, slots) else 0
    return table + offset + _number("I", data, table + offset) if offset else 0


def _elements(data: Any, vector: int, size: int) -> range:
    count = _number("I", data, vector) if vector else 0
    return range(vector + 4, vector + 4 + size * count, size)
