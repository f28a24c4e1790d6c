"""Columns that are separated by runs of spaces and tabs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lineal.data.csv.text import QUOTED
from lineal.linalg.arrays import Array, Ints, Mask

_QUOTED = re.compile(rb"(?<![^ \t\r\n])" + QUOTED)
_SPACE, _TAB, _QUOTE, _FEED, _RETURN = b' \t"\n\r'
_BEFORE_A_QUOTE = np.isin(np.arange(256), list(b' \t\r\n"'))
_BLOCK_BYTES = 1 << 18


def as_tabs(piece: bytes) -> bytes:
    """Puts one tab between fields, and nothing around them. Each stays on its line."""
    return b"".join(map(_as_tabs, _blocks(piece)))


def _blocks(piece: bytes) -> Iterator[bytes]:
    """Cuts between lines, outside quotes, into blocks whose masks fit in the cache."""
    start = 0
    while end := piece.find(b"\n", start + _BLOCK_BYTES) + 1:
        block = piece[start:end]
        if b'"' in block and not _are_paired(view := np.frombuffer(block, np.uint8), _quotes(view)):
            break
        yield block
        start = end
    yield piece[start:]


def _as_tabs(piece: bytes) -> bytes:
    view = np.frombuffer(piece, np.uint8)
    blank = _blanks(piece, view)
    gap = blank | (view == _FEED) | (view == _RETURN)
    keep = ~blank
    keep[1:] |= ~gap[:-1]  # the first blank after a field
    view = view ^ ((blank & (view == _SPACE)).view(np.uint8) * np.uint8(_SPACE ^ _TAB))
    if not keep.all():
        view = view[keep]
    last = view == _TAB
    last[:-1] &= (view[1:] == _FEED) | (view[1:] == _RETURN)
    kept: Array = view[~last] if last.any() else view
    return kept.tobytes()


def without_blank_lines(piece: bytes) -> bytes:
    """Takes out the blank lines between blocks of rows, for which Polars would make rows."""
    ends = np.frombuffer(piece, np.uint8) == _FEED
    doubled = (ends[1:] & ends[:-1]).any() or (b"\r" in piece and b"\n\r" in piece)
    if doubled and b'"' not in piece:
        piece = re.sub(rb"\n[\r\n]+", b"\n", piece)
    return piece.lstrip(b"\r\n")


def _quotes(view: Array) -> Ints:
    return np.flatnonzero(view == _QUOTE)


def _are_paired(view: Array, quotes: Ints) -> bool:
    """Whether every other quote opens a field, or is the second of a doubled one."""
    opening = quotes[::2]
    return not len(quotes) % 2 and bool(_BEFORE_A_QUOTE[view[opening[opening > 0] - 1]].all())


def _blanks(piece: bytes, view: Array) -> Mask:
    """Marks the spaces and tabs that are outside quotes."""
    blank: Mask = (view == _SPACE) | (view == _TAB)
    if b'"' not in piece:
        return blank
    if not _are_paired(view, quotes := _quotes(view)):  # some are inch marks
        quotes = np.array([at for found in _QUOTED.finditer(piece) for at in found.span()], int)
    lengths = np.diff(quotes, prepend=0, append=len(view))
    blank &= np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    return blank


def _fields(piece: bytes) -> tuple[Ints, Ints, Ints]:
    """Returns each field's line, from 0, and where in that line it starts and ends."""
    view = np.frombuffer(piece, np.uint8)
    feeds = view == _FEED
    gap = _blanks(piece, view) | feeds | (view == _RETURN)
    edges = np.flatnonzero(np.diff(gap, prepend=True, append=True))
    lines = np.append(0, np.flatnonzero(feeds) + 1)
    counts = np.diff(np.searchsorted(edges[::2], lines), append=len(edges) // 2)
    origin = np.repeat(lines, counts)
    return np.repeat(np.arange(len(lines)), counts), edges[::2] - origin, edges[1::2] - origin


@dataclass(frozen=True)
class Grid:
    """Where the columns of a fixed-width table start and end."""

    starts: tuple[int, ...]
    ends: tuple[int, ...]
    rarest: int  # the first line with a cell in the column that has the fewest

    @classmethod
    def of(cls, numbered: Mapping[int, bytes]) -> "Grid | None":
        """Finds the stretches that no line leaves blank, if the lines are padded with spaces."""
        plain = {i: line for i, line in numbered.items() if line.isascii() and b"\t" not in line}
        if not any(b"  " in line.rstrip() for line in plain.values()):
            return None
        lines, starts, ends = _fields(b"\n".join(plain.values()))
        size = int(ends.max()) + 1
        depth = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size))
        edges = np.flatnonzero(np.diff(depth > 0, prepend=False)).tolist()
        columns = np.searchsorted(edges[1::2], starts, "right")
        rarest = lines[np.argmax(columns == np.bincount(columns).argmin())]
        return cls(tuple(edges[::2]), tuple(edges[1::2]), list(plain)[rarest])

    def first_shifted(self, piece: bytes) -> int | None:
        """Finds a line in which a cell with a space makes up for a blank one, counting from 0."""
        above = 0
        for block in _blocks(piece):
            view = np.frombuffer(block, np.uint8)
            feeds = np.flatnonzero(view == _FEED)
            suspects = self._with_two_words(block, view, feeds)
            if len(suspects) and (line := self._first_with_a_blank(block, suspects)) is not None:
                return above + line
            above += len(feeds)
        return None

    def _with_two_words(self, block: bytes, view: Array, feeds: Ints) -> Ints:
        """Returns the lines in which a lone space does not lie just before a column's start."""
        spaces = np.flatnonzero(_blanks(block, view)[1:-1] & (view[:-2] > 32) & (view[2:] > 32)) + 1
        lines = np.searchsorted(feeds, spaces)
        offsets = spaces - np.append(0, feeds + 1)[lines]
        before, after = (np.searchsorted(self.starts, offsets + i, "right") for i in (-1, 1))
        inside: Mask = np.maximum(before, 1) == np.maximum(after, 1)
        return lines[inside]

    def _first_with_a_blank(self, block: bytes, suspects: Ints) -> int | None:
        lines, starts, ends = _fields(block)
        suspect = np.isin(lines, suspects)
        lines, starts, ends = lines[suspect], starts[suspect], ends[suspect]
        # A value that is too wide pushes the others off their columns, and leaves none blank.
        on_edge = np.isin(starts, self.starts) | np.isin(ends, self.ends)
        columns = np.searchsorted(self.ends, starts, "right")
        touched = np.searchsorted(self.starts, ends, "left") - columns
        found, index, fields = np.unique(lines, return_inverse=True, return_counts=True)
        filled = np.zeros((len(found), len(self.starts)), bool)
        filled[index[touched > 0], columns[touched > 0]] = True
        shifted = (fields == len(self.starts)) & ~filled.all(axis=1)
        shifted &= np.bincount(index, on_edge, len(found)) >= fields - 2
        shifted &= np.bincount(index, touched > 1, len(found)) == 0
        return int(found[shifted.argmax()]) if shifted.any() else None
