"""The lines at the end of a text file that `footer` counts: all but the blank ones."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

_USUAL_LINE_BYTES = 4096


def count_filled(piece: bytes, separator: str) -> int:
    return len(re.findall(rb"[^ \t\r\n%s]()[^\n]*" % re.escape(separator).encode(), piece))


def without_footer(piece: bytes, footer: int, separator: str) -> bytes:
    end, blank = len(piece), b" \t\r\n" + separator.encode()
    while footer and end:
        start = piece.rfind(b"\n", 0, end) + 1
        footer -= bool(piece[start:end].strip(blank))
        end = max(0, start - 1)
    return piece[:end]


def with_whole_footer(
    pieces: Iterable[tuple[bytes, bool]], footer: int, separator: str
) -> Iterator[tuple[bytes, bool]]:
    """Joins the last pieces, so that the footer lies in one. Each says whether it is the last."""
    waiting: deque[tuple[bytes, int]] = deque()
    for piece, last in pieces:
        # A count that is too low only makes a piece wait longer.
        waiting.append((piece, count_filled(piece[-footer * _USUAL_LINE_BYTES :], separator)))
        while sum(lines for _, lines in waiting) - waiting[0][1] > footer:
            yield waiting.popleft()[0], False
        if last:
            yield b"".join(each for each, _ in waiting), True
