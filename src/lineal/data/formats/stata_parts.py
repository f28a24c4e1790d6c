"""What the library does not tell of a Stata file: whether it is whole, and its longest text."""

import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_CLOSING_TAG = b"</stata_dta>"
_NUMBER_BYTES = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}  # a lower type is the length of a string


def is_whole(path: Path) -> bool:
    """Whether it has its end. Value labels come last, and their loss would pass unseen."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if (head := file.read(109)).startswith(b"<"):
            file.seek(max(0, size - 64))
            return _CLOSING_TAG in file.read()
        try:
            return head[0] < 111 or _end_of_labels(file, head, size) <= size
        except struct.error:
            return False


def _end_of_labels(file: BinaryIO, head: bytes, size: int) -> int:
    """Walks through a file of Stata 7 to 12, whose parts have lengths and no tags."""
    order = ">" if head[1] == 1 else "<"
    columns, rows = struct.unpack_from(f"{order}HI", head, 4)
    row_bytes = sum(_NUMBER_BYTES.get(kind, kind) for kind in file.read(columns))
    # Each column has a name, a place in the sort, a format, a set of labels and a label.
    file.seek(columns * (33 + 2 + (49 if head[0] >= 114 else 12) + 33 + 81) + 2, os.SEEK_CUR)
    while (field := struct.unpack(f"{order}BI", file.read(5)))[0]:
        file.seek(field[1], os.SEEK_CUR)
    at = file.seek(rows * row_bytes, os.SEEK_CUR)
    while at + 4 <= size:  # a length, a name, padding and the table
        at = file.seek(at + 4 + 33 + 3 + struct.unpack(f"{order}I", file.read(4))[0])
    return at


def longest_text(path: Path) -> int:
    """Returns the bytes of the longest strL, which is stored once however many rows have it."""
    longest = 0
    with path.open("rb") as file, suppress(struct.error, OSError, OverflowError, ValueError):
        start = rb"<stata_dta><header><release>(...)</release><byteorder>(.SF).*?</header><map>"
        if not (found := re.match(start, head := file.read(2048), re.DOTALL)):
            return 0
        order = ">" if found[2] == b"MSF" else "<"
        file.seek(struct.unpack_from(f"{order}14Q", head, found.end())[10] + len(b"<strls>"))
        # Each has a mark, its column, its row, its type and its length.
        entry = struct.Struct(f"{order}3sI{'I' if found[1] == b'117' else 'Q'}BI")
        while (fields := entry.unpack(file.read(entry.size)))[0] == b"GSO":
            longest = max(longest, fields[-1])
            file.seek(fields[-1], os.SEEK_CUR)
    return longest
