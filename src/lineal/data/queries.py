"""Stores with types that are read as a stream, such as a Polars lazy frame."""

import functools
import hashlib
import io
import itertools
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from lineal.data.batch import ColumnType
from lineal.data.frames import type_of
from lineal.data.locks import Lock
from lineal.data.store import SAMPLE_ROWS, Chunk, Part, Store, as_text
from lineal.errors import LinealError, printable
from lineal.place import IN_MEMORY

_LEAST_PART_ROWS = 8192
_PART_CELLS = 1 << 20


def _part_rows(columns: Sequence[int]) -> int:
    return max(_LEAST_PART_ROWS, _PART_CELLS // max(8, len(columns)))


class Stream(Store):
    _first_row = 0  # of a share, in the whole
    _faults: tuple[type[BaseException], ...] = (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
    )

    @abstractmethod
    def _slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]: ...

    @abstractmethod
    def _runs(self, columns: Sequence[int], step: int) -> Iterator[list[pl.Series]]:
        """All the rows, about `step` at a time."""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except self._faults as error:
            raise self._damaged(printable(str(error).partition("\n")[0][:200])) from None

    def _damaged(self, cause: str) -> LinealError:
        return LinealError(
            f"{self.subject} cannot be read; it may be cut short or damaged ({cause}). "
            "Copy or export it again."
        )

    def sample(self, column: int) -> list[str]:
        with self._reading():
            first = self._slice([column], self._first_row, SAMPLE_ROWS)
        return as_text(first[0]).fill_null("").to_list()

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        start, step = self._first_row, _part_rows(columns)
        with self._reading():
            for run in self._runs(columns or [0], step):
                yield functools.partial(self._chunk, run, columns, start)
                start += len(run[0])
            if start == self._first_row:  # no rows still have columns
                yield functools.partial(self._chunk, self._slice(columns or [0], 0, 0), columns, 0)

    def _chunk(self, run: list[pl.Series], columns: Sequence[int], start: int) -> Chunk:
        return Chunk(
            len(run[0]),
            dict(zip(columns, run, strict=False)),
            lambda row: self.place(start + row + 1),
            lambda row: self._row(start + row),
        )

    def _row(self, row: int) -> tuple[object, ...]:
        with self._reading():
            return tuple(
                cells.to_list()[0] for cells in self._slice(range(len(self.header)), row, 1)
            )


class Query(Stream):
    """A query may give its rows in another order each time it runs, unless they are held."""

    name = IN_MEMORY

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        with self._reading():
            self._schema = query.collect_schema()
        self.header = self._schema.names()
        self._held: _Spool | None = None

    def native_type(self, column: int) -> ColumnType | None:
        return type_of(self._schema[self.header[column]], self.header[column])

    def hold(self, columns: Collection[int], paired: bool) -> None:
        """Run the query once, and from now on read these columns from a temporary file.

        Arrays that are `paired` with the rows were made from an earlier run, so a second run
        must show that the order is always the same.
        """
        columns = sorted(columns) or [0]
        with self._reading():
            self._held = _Spool(columns, self._run(columns))
            again = self._run(columns) if paired else None
            if again and _digest(self._held.frames(columns)) != _digest(again):
                raise LinealError(
                    "The lazy frame gives other rows, or another order, each time it runs, so an "
                    "array cannot be paired with it. Make the array a column of the query, or fix "
                    "the order with sort() or maintain_order=True."
                )

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        """Rows that are read for their places alone are the held ones too."""
        return super().parts(columns or (self._held.columns if self._held else ()), plain)

    def _run(self, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        step = _part_rows(columns)
        yield from self._query.select(pl.nth(*columns)).collect_batches(chunk_size=step)

    def _slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        return self._query.select(pl.nth(*columns)).slice(start, rows).collect().get_columns()

    def _runs(self, columns: Sequence[int], step: int) -> Iterator[list[pl.Series]]:
        held = self._held
        frames = held.frames(columns) if held and {*columns} <= {*held.columns} else None
        for frame in frames or self._run(columns):
            yield frame.get_columns()

    def _chunk(self, run: list[pl.Series], columns: Sequence[int], start: int) -> Chunk:
        chunk = super()._chunk(run, columns, start)
        chunk.fields = lambda row: self._row_like([c.slice(row, 1) for c in run], start + row)
        return chunk

    def _row_like(self, cells: list[pl.Series], place: int) -> tuple[object, ...]:
        """All the fields of the row with these cells, even if it has since left its place."""
        alike = [pl.nth(self.header.index(c.name)).eq_missing(pl.lit(c).first()) for c in cells]
        with self._reading():
            for rows in (self._query.slice(place, 1), self._query):
                if len(found := rows.filter(alike).head(1).collect()):
                    return found.row(0)
        known = {cell.name: cell.item() for cell in cells}
        return tuple(map(known.get, self.header))


class _Spool:
    """Frames in a temporary file that has no name, and so cannot be left behind."""

    def __init__(self, columns: list[int], frames: Iterator[pl.DataFrame]) -> None:
        self.columns, self._lock = columns, Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._edges = [0]
        for frame in frames:
            frame.write_ipc(buffer := io.BytesIO())
            try:
                self._edges.append(self._edges[-1] + self._file.write(buffer.getbuffer()))
                self._file.flush()
            except OSError as error:
                raise LinealError(
                    f"Cannot keep the lazy frame's rows in {printable(tempfile.gettempdir())}: "
                    f"{error.strerror}. Set TMPDIR to a folder with more room."
                ) from None

    def frames(self, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        for start, stop in itertools.pairwise(self._edges):
            with self._lock:
                self._file.seek(start)
                content = self._file.read(stop - start)
            yield pl.read_ipc(content)[:, list(map(self.columns.index, columns))]


def _digest(frames: Iterator[pl.DataFrame]) -> bytes:
    """Of the rows and their order, however they are cut into frames."""
    digest = hashlib.sha256()
    for frame in frames:
        # Sums that threads make differ in their last digits.
        digest.update(frame.cast({pl.Float64: pl.Float32}).hash_rows().to_numpy().tobytes())
    return digest.digest()
