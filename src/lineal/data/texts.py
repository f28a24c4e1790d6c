"""Many labels in one Arrow array, which become Python strings only if they are asked for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.data.batch import LOOKALIKES
from lineal.linalg.arrays import Array, Ints, Mask

if TYPE_CHECKING:
    import polars as pl

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # all that str.strip takes
_FEW = 4096


class Texts(Sequence[str]):
    """Many labels, kept in Arrow without a Python string each.

    `array` is a large_string array. Only `cleaned` and `among` need Polars' threads.
    """

    def __init__(self, array: Any) -> None:
        self.array = array

    def __reduce__(self) -> Any:
        return Texts, (self.array,)

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        import pyarrow as pa

        if isinstance(texts, Texts):
            return texts
        encoded = [text.encode(errors="backslashreplace") for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
        return cls(pa.Array.from_buffers(pa.large_string(), len(encoded), buffers))

    @classmethod
    def of_arrow(cls, column: Any) -> "Texts":
        import pyarrow as pa

        column = column if column.type == pa.large_string() else column.cast(pa.large_string())
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return cls(column)

    @classmethod
    def of_series(cls, column: "pl.Series") -> "Texts":
        import polars as pl

        return cls.of_arrow(column.to_arrow(compat_level=pl.CompatLevel.oldest()))

    @classmethod
    def joined(cls, parts: Iterable["Texts"]) -> "Texts":
        import pyarrow as pa

        return cls(pa.concat_arrays([part.array for part in parts]))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.strings[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.strings)

    @cached_property
    def strings(self) -> tuple[str, ...]:
        return tuple(self.array.to_pylist())

    @property
    def nbytes(self) -> int:
        return int(self._offsets.nbytes + self._content.nbytes)

    def series(self) -> "pl.Series":
        import polars as pl

        return pl.Series(self.array)

    def take(self, rows: Ints) -> "Texts":
        import pyarrow as pa

        # pa.array would import pandas.
        buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
        return Texts(self.array.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer])))

    @cached_property
    def _offsets(self) -> Ints:
        first = 8 * self.array.offset
        return np.frombuffer(self.array.buffers()[1] or bytes(8), np.int64, len(self) + 1, first)

    @cached_property
    def _bytes(self) -> Array:
        return np.frombuffer(self.array.buffers()[2] or b"", np.uint8)

    @property
    def _content(self) -> Array:
        return self._bytes[self._offsets[0] : self._offsets[-1]]

    @property
    def buffers(self) -> tuple[Ints, Array]:
        """Where each text begins, and the eight bytes from each place, as kernels read them."""
        data = self._bytes if len(self._bytes) >= 8 else np.pad(self._bytes, (0, 8))
        return self._offsets, np.ndarray(len(data) - 7, "<u8", data, strides=(1,))

    @property
    def nulls(self) -> Mask:
        valid = np.unpackbits(np.frombuffer(self.array.buffers()[0], np.uint8), bitorder="little")
        return np.asarray(valid[self.array.offset :][: len(self)] == 0)

    @property
    def is_ascii(self) -> bool:
        return bool(self._content.max(initial=0) < 128)

    @property
    def may_differ_in_case(self) -> bool:
        """False if all the letters are in one case, as those of most ids are."""
        content = self._content
        return not self.is_ascii or all((content - np.uint8(a) < 26).any() for a in b"Aa")

    def has_match(self, pattern: str) -> bool:
        import pyarrow.compute as pc

        return bool(pc.any(pc.match_substring_regex(self.array, pattern)).as_py())

    def cleaned(self) -> "Texts":
        """Returns each text as `clean_label` makes it."""
        return self._cleaned or self

    @cached_property
    def _cleaned(self) -> "Texts | None":
        simple = self.is_ascii
        if simple and self._content.min(initial=127) > ord(" "):
            return None
        text = given = self.series()
        if not simple:
            text = text.str.replace_many({chr(code): plain for code, plain in LOOKALIKES.items()})
            text = text.str.normalize("NFC")
        text = text.str.strip_chars(_SPACES).str.replace_all("\r\n", "\n", literal=True)
        return None if text.equals(given) else Texts.of_series(text)

    @cached_property
    def folded(self) -> "Texts":
        """Each as `str.casefold` makes it."""
        import pyarrow.compute as pc

        if self.is_ascii:
            return Texts(pc.ascii_lower(self.array))
        return Texts.of(map(str.casefold, self))

    def in_capitals(self) -> "Texts":
        """Returns texts that match where the `folded` ones do, ligatures aside, and far sooner."""
        import pyarrow.compute as pc

        if self.is_ascii:
            return Texts(pc.ascii_upper(self.array))
        return Texts(pc.utf8_upper(pc.replace_substring(self.array, "ß", "ss")))

    def among(self, markers: frozenset[str]) -> Mask:
        """Marks the texts that are empty, or one of the markers."""
        found = self._offsets[1:] == self._offsets[:-1]
        if markers - {""}:
            found |= self.series().is_in(markers).to_numpy()
        return np.asarray(found)

    def order(self) -> Ints:
        """Returns the rows in the order of their texts, as Python's `sorted` has it."""
        import pyarrow.compute as pc

        from lineal.linalg.backends.numba.numbering import leading_words

        if len(self) < _FEW:
            return self._compared()
        # The eight bytes after those that all share sort as numbers, and leave few ties.
        least, greatest = (end.encode() for end in pc.min_max(self.array).as_py().values())
        shared = next((i for i, byte in enumerate(least) if byte != greatest[i]), len(least))
        leading_words(*self.buffers, shared, words := np.empty(len(self), np.uint64))
        order = np.argsort(words.byteswap(inplace=True))
        same = np.diff(words[order]) == 0
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        order[tied] = order[tied][self.take(order[tied])._compared()]
        return order

    def _compared(self) -> Ints:
        import pyarrow.compute as pc

        return np.from_dlpack(pc.array_sort_indices(self.array)).astype(np.intp)
