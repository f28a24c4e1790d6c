"""Arrow's own files (Feather), streams and datasets."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from lineal.data.batch import spelled
from lineal.data.faults import cause_of
from lineal.data.formats import packing
from lineal.data.formats.arrow_sizes import largest_batch
from lineal.data.record_batches import RecordBatches
from lineal.data.source import SAMPLE_ROWS
from lineal.errors import LinealError
from lineal.execution import progress
from lineal.place import IN_MEMORY

_FILE_SIGNATURE = b"ARROW1\0\0"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def _joined(batches: Iterator[Sequence[Any]], rows: int) -> Iterator[Sequence[Any]]:
    """Joins batches that are far smaller than `rows`, since each partition has a fixed cost."""
    waiting: list[Sequence[Any]] = []
    count = 0
    for arrays in batches:
        waiting.append(arrays)
        if 4 * (count := count + len(arrays[0])) >= rows:
            yield list(map(_concatenated, zip(*waiting, strict=True)))
            waiting, count = [], 0
    if waiting:
        yield list(map(_concatenated, zip(*waiting, strict=True)))


def _concatenated(arrays: Sequence[Any]) -> Any:
    return pa.chunked_array(arrays) if arrays[1:] else arrays[0]


class ArrowFile(RecordBatches):
    """An IPC file or stream, read one record batch at a time."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path.absolute(), name
        with self._reading():
            with pa.memory_map(str(self._path)) as file:
                self._is_stream = file.read(8) != _FILE_SIGNATURE
                file.seek(0)
                super().__init__(name, self._reader(file).schema)
                self._check_sizes(file)
            self._orders = self._dictionary_orders()

    def _reader(self, file: Any, columns: Sequence[int] = ()) -> Any:
        opened = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        return opened(file, options=pa.ipc.IpcReadOptions(included_fields=list(columns)))

    def _check_sizes(self, file: Any) -> None:
        try:
            size = largest_batch(file, self._is_stream)
        except (struct.error, EOFError):
            raise self._damaged("a batch is malformed") from None
        if size > packing.MOST_UNPACKED_BYTES:
            raise LinealError(
                f"{self.subject} has a batch that unpacks to more than "
                f"{packing.MOST_UNPACKED_BYTES >> 20:,} MB. Write it in smaller batches, or "
                "without compression."
            )
        if self._is_stream and file.read_at(8, file.size() - 8) != _END_OF_STREAM:
            raise self._damaged("the stream was never closed")

    def _dictionary_orders(self) -> dict[int, tuple[str, ...]]:
        """Reads the order of categories. Polars' `Categorical` has none, and marks itself."""
        columns = [
            i
            for i, field in enumerate(self.schema)
            if pa.types.is_dictionary(field.type)
            and not any(key.startswith(b"_PL_") for key in field.metadata or ())
        ]
        for arrays in self._batches(columns) if columns else ():
            return {
                column: tuple(map(spelled, array.dictionary.to_pylist()))
                for column, array in zip(columns, arrays, strict=True)
            }
        return {}

    def _batches(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        chosen = sorted(set(columns))
        with pa.OSFile(str(self._path)) as file:
            reader = self._reader(file, chosen)
            count = 0 if self._is_stream else reader.num_record_batches
            found = reader if self._is_stream else map(reader.get_batch, range(count))
            for number, batch in enumerate(found, 1):
                batch.validate(full=True)  # or a damaged offset would be followed
                yield [batch.column(chosen.index(column)) for column in columns]
                done = number / count if count else file.tell() / file.size()
                progress.report(f"Reading {self.name}", done)

    def batches(self, columns: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        return _joined(self._batches(columns), rows)


class ArrowDataset(RecordBatches):
    """A `pyarrow.dataset.Dataset`, which is scanned again in each pass."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(IN_MEMORY, dataset.schema)
        self._dataset = dataset
        with self._reading():
            self._orders = self._pandas_orders(lambda columns: self._batches(columns, SAMPLE_ROWS))

    def batches(self, columns: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        return _joined(self._batches(columns, rows), rows)

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        names = [self._names[column] for column in columns]
        found = self._dataset.to_batches(
            columns=names, batch_size=rows, batch_readahead=1, fragment_readahead=1
        )
        return (batch.columns for batch in found)


def spooled_stream(stream: Any, cleanup: ExitStack) -> ArrowFile:
    """Writes a stream, which can be read only once, to a temporary file."""
    rows = 0
    with packing.keeping(IN_MEMORY):
        path = packing.temporary_path(cleanup)
        batches = _read_once(stream)
        with pa.ipc.new_stream(str(path), next(batches)) as writer:
            for batch in batches:
                writer.write_batch(batch)
                rows += len(batch)
    if not rows:
        raise LinealError(
            "The stream has no rows left. It can be read only once, so make it again."
        )
    return ArrowFile(path, IN_MEMORY)


def _read_once(stream: Any) -> Iterator[Any]:
    """Yields the schema, and then the batches."""
    try:
        reader = pa.RecordBatchReader.from_stream(stream)
        yield reader.schema
        yield from reader
    except (pa.ArrowException, OSError) as error:
        raise LinealError(
            f"The data is a stream that cannot be read as a table ({cause_of(error)}). "
            "Check what makes it."
        ) from None
