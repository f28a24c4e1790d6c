"""Where a Parquet file's row groups and pages lie. Polars tells neither.

For any slice, Polars reads the whole of each column in the row group. So a large group is handed
to it a few pages at a time, each time as a small file. The numbers are those of parquet.thrift.
"""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from lineal.sources.parquet import thrift
from lineal.sources.parquet.thrift import Decoder, Struct, structs

_VERSION, _SCHEMA, _FILE_ROWS, _GROUPS = 1, 2, 3, 4  # FileMetaData
_REPETITION, _NAME, _CHILDREN = 3, 4, 5  # SchemaElement
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS = 1, 2, 3  # RowGroup
_OTHER_FILE, _FILE_OFFSET, _METADATA, _ENCRYPTION = 1, 2, 3, 8  # ColumnChunk
_TYPE, _ENCODINGS, _PATH, _CODEC, _VALUES, _UNPACKED, _PACKED = range(1, 8)  # ColumnMetaData
_DATA_OFFSET, _DICTIONARY_OFFSET = 9, 11
_PAGE_BYTES, _DATA, _DICTIONARY, _DATA_V2 = 3, 5, 7, 8  # PageHeader
_PAGE_ROWS, _ENCODING, _ENCODING_V2 = 1, 2, 4  # DataPageHeader
_REPEATED = 2
_DICTIONARY_ENCODINGS = (2, 8)
_MAGIC = b"PAR1"


@dataclass
class Footer:
    head: Struct = field(default_factory=lambda: Struct({}, {}))  # the fields before the groups
    rows: list[int] = field(default_factory=list)  # of each row group
    places: list[int] = field(default_factory=list)  # where each is described

    @classmethod
    def of(cls, file: BinaryIO, most_groups: int) -> "Footer":
        """Without groups if there are too many, or the footer is unusual."""
        footer, decoder = cls(), Decoder(file)
        try:
            file.seek(-8, os.SEEK_END)
            file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
            for number, kind in decoder.fields():
                footer.head.types[number] = kind
                if number == _GROUPS:
                    break
                footer.head.values[number] = decoder.value(kind)
            count = decoder.list_header()[0]
            for _ in range(count if count <= most_groups else 0):
                footer.places.append(file.tell())
                footer.rows.append(decoder.struct()[_GROUP_ROWS])
        except thrift.MALFORMED:
            return cls()
        return footer

    def columns(self, file: BinaryIO, group: int) -> dict[str, "Column"]:
        """Those of a row group that hold one value for each row, and are not encrypted."""
        file.seek(self.places[group])
        found, described = {}, Decoder(file).struct()
        root, *elements = self.head[_SCHEMA][1]
        leaves = (element for element in elements if not element.values.get(_CHILDREN))
        for leaf, chunk in zip(leaves, described[_CHUNKS][1], strict=True):
            at_hand = chunk.values.keys().isdisjoint((_OTHER_FILE, _ENCRYPTION))
            if at_hand and len(chunk[_METADATA][_PATH][1]) == 1 and leaf[_REPETITION] != _REPEATED:
                schema = structs(root.rebuilt((_NAME,), {_CHILDREN: 1}), leaf)
                head = self.head.rebuilt((_VERSION,), {_SCHEMA: schema})
                found[leaf[_NAME].decode()] = Column(file, head, described, chunk)
        return found


class _Page(NamedTuple):
    start: int  # in the file
    size: int
    rows: int
    uses_dictionary: bool


class Column:
    """One column of one row group, read forwards."""

    def __init__(self, file: BinaryIO, head: Struct, group: Struct, chunk: Struct) -> None:
        self._file, self._head, self._group, self._chunk = file, head, group, chunk
        self._dictionary: list[_Page] = []
        self._pages = self._data_pages()
        self.position = 0  # the first row of the next page

    def _data_pages(self) -> Iterator[_Page]:
        described = self._chunk[_METADATA]
        start = described.values.get(_DICTIONARY_OFFSET) or described[_DATA_OFFSET]
        end = start + described[_PACKED]
        while start < end:
            self._file.seek(start)
            header = Decoder(self._file).struct().values
            size = self._file.tell() - start + header[_PAGE_BYTES]
            if header[_PAGE_BYTES] < 0 or start + size > end:
                break
            if _DICTIONARY in header:
                self._dictionary = [_Page(start, size, 0, False)]
            elif data := header.get(_DATA) or header.get(_DATA_V2):
                encoding = data[_ENCODING if _DATA in header else _ENCODING_V2]
                yield _Page(start, size, data[_PAGE_ROWS], encoding in _DICTIONARY_ENCODINGS)
            start += size
        raise ValueError("a column has too few rows")

    def file_of(self, start: int, stop: int) -> bytes:
        """A Parquet file of the next pages that hold any of these rows."""
        pages = []
        while self.position < stop:
            self.position += (page := next(self._pages)).rows
            if self.position > start:
                pages.append(page)
        wanted = self._dictionary if any(page.uses_dictionary for page in pages) else []
        pieces = list(map(self._bytes, itertools.chain(wanted, pages)))
        footer = self._footer(sum(page.rows for page in pages), sum(map(len, pieces)))
        return b"".join([_MAGIC, *pieces, footer, len(footer).to_bytes(4, "little"), _MAGIC])

    def _bytes(self, page: _Page) -> bytes:
        self._file.seek(page.start)
        return self._file.read(page.size)

    def _footer(self, rows: int, size: int) -> bytes:
        described = self._chunk[_METADATA].rebuilt(
            (_TYPE, _ENCODINGS, _PATH, _CODEC),
            {_VALUES: rows, _UNPACKED: size, _PACKED: size, _DATA_OFFSET: len(_MAGIC)},
        )
        chunks = structs(self._chunk.rebuilt((_FILE_OFFSET,), {_METADATA: described}))
        group = self._group.rebuilt((), {_CHUNKS: chunks, _GROUP_BYTES: size, _GROUP_ROWS: rows})
        whole = {_FILE_ROWS: rows, _GROUPS: structs(group)}
        return thrift.encoded(self._head.rebuilt((_VERSION, _SCHEMA), whole))
