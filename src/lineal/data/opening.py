"""From whatever the user passed as data to a table."""

import errno
import io
import itertools
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lineal.data import arrays
from lineal.data.dask.partitions import Partitions
from lineal.data.dask.workers import SpreadCollection, SpreadFiles
from lineal.data.faults import Fault
from lineal.data.formats import folders, packing, signatures
from lineal.data.formats.partitioned import with_keys
from lineal.data.frames import Frame
from lineal.data.options import File, is_open_file
from lineal.data.queries import Query
from lineal.data.reader import Reader
from lineal.data.scan import Scheduler
from lineal.data.source import Source
from lineal.data.table import Table
from lineal.errors import LinealError, printable, suggestion
from lineal.execution.dask import Cluster, is_dask
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.linalg.arrays import is_sparse

_NO_OPTIONS = File(())


@contextmanager
def open_table(data: Any, wanted: Collection[str] = (), client: Any = None) -> Iterator[Table]:
    """Opens any data as a table. `wanted` names help to find the header of a file."""
    if polars_is_lost():
        _check_after_a_fork(data, client)
    with ExitStack() as cleanup:
        if is_dask(data) or isinstance(data, Partitions):
            yield Table(SpreadCollection(data, Cluster(client)), cleanup)
        elif names_files(data):
            options = data if isinstance(data, File) else File(data)
            table = _open_files(options, wanted, client, cleanup)
            try:
                yield table
            except LinealError as error:
                # Gaps that mean "as above" can leave too few rows to fit, in many ways.
                if table.dittos and not isinstance(error, Fault):
                    error.args = (" ".join([str(error), *table.dittos]),)
                raise
        elif client is None:
            yield Table(Scheduler([Reader(_from_python(data, cleanup), _NO_OPTIONS)]), cleanup)
        else:
            raise LinealError(
                "client is for files and Dask collections. Leave it out for data in memory."
            )


def can_be_read_again(data: Any) -> bool:
    """Whether opening the data once more gives its rows again, as a pipe or a cursor does not."""
    if names_files(data):
        files = (data if isinstance(data, File) else File(data)).files
        return all(isinstance(each, str) and each != "-" and Path(each).is_file() for each in files)
    return hasattr(type(data), "shape") or not (_is_stream(data) or hasattr(data, "fetchmany"))


def names_files(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not arrays.is_array(data) and not isinstance(data[0], Mapping)
    return isinstance(data, str | os.PathLike | File) or is_open_file(data)


def _is_frame(data: Any) -> bool:
    named = hasattr(data, "column_names") or hasattr(data, "iloc")
    return named or isinstance(data, Mapping | pl.DataFrame | np.ndarray)


def _is_stream(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__")


def _open_files(options: File, wanted: Collection[str], client: Any, cleanup: ExitStack) -> Table:
    given = options.files
    given = [each for each in given if not _is_empty_part(each)] or given
    files = [_readable(each, cleanup) for each in given]
    stamps = [_stamp(path) for path, _ in files]

    def unchanged() -> None:
        for (path, name), stamp in zip(files, stamps, strict=True):
            if _stamp(path) != stamp:
                raise LinealError(
                    f"{name} changed while it was being read. Wait until it is complete, or "
                    "work on a copy."
                )

    sources = []
    for each, (path, name) in zip(given, files, strict=True):
        # A file that was opened as text has been decoded already.
        own = replace(options, encoding="utf_8") if isinstance(each, io.TextIOBase) else options
        sources.append(source := signatures.open_file(path, name, own, wanted, cleanup))
        source.is_copy |= not isinstance(each, str) or path != Path(each)
    if all(isinstance(each, str) for each in given):
        sources = with_keys(sources, folders.partition_keys(options.given, given))
    readers = [Reader(source, options) for source in sources]
    scheduler = Scheduler(readers) if client is None else SpreadFiles(readers, Cluster(client))
    return Table(scheduler, cleanup, unchanged)


def _is_empty_part(given: Any) -> bool:
    """Whether this is what Spark or Dask writes for a partition without rows."""
    if not isinstance(given, str) or not re.match(r"part[-._]?[0-9]", (path := Path(given)).name):
        return False
    with suppress(OSError):  # which opening it will explain
        return path.is_file() and not signatures.head_of(path, printable(given))[0]
    return False


def _check_after_a_fork(data: Any, client: Any) -> None:
    """Refuses data that could not even be opened without Polars' threads."""
    held = isinstance(data, list | tuple) or arrays.is_array(data) or _is_frame(data)
    if not held or names_files(data) or is_dask(data) or client is not None:
        raise needs_polars(
            "Reading a file, a lazy frame or a Dask collection",
            "Pass the rows as a dict or a pandas frame",
        )


def _from_python(data: Any, cleanup: ExitStack) -> Source:
    if arrays.is_array(data):
        if is_sparse(data):
            raise LinealError("A sparse matrix has no named columns. Give it with an array for y.")
        columns = {f"x{i}": column for i, column in enumerate(arrays.matrix(data).T, 1)}
        return Frame(columns, is_array=True)
    if isinstance(data, list | tuple):
        return Frame(_columns_of(data))
    if isinstance(data, np.ndarray):
        return Frame({name: data[name] for name in data.dtype.names or ()})
    if isinstance(data, pl.LazyFrame):
        return Query(data)
    if _is_frame(data):
        return Frame(data)
    if _is_stream(data) or hasattr(data, "scanner"):
        from lineal.data.formats.arrow import ArrowDataset, spooled_stream

        return spooled_stream(data, cleanup) if _is_stream(data) else ArrowDataset(data)
    if hasattr(data, "fetchmany"):
        from lineal.data.formats.cursor import Cursor

        return Cursor(data, cleanup)
    raise LinealError(
        f"The data is a {type(data).__name__}. Pass an array, a data frame, a dict of columns, a "
        "list of dicts, a database cursor, or a file or its path."
    )


def _columns_of(rows: Sequence[Any]) -> dict[Any, list[Any]]:
    """Turns a list of dicts into columns. A key that a row lacks is missing in it."""
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise LinealError(
                f"Row {number} (counting from 0) is a {type(row).__name__}. Make every row a dict."
            )
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def _pieces(stream: Any, name: str) -> Iterator[bytes]:
    try:
        while piece := stream.read(1 << 20):
            yield piece.encode(errors="surrogateescape") if isinstance(piece, str) else piece
    except UnicodeError:
        raise LinealError(
            f"{name} is not text in the encoding that it was opened with. Open it with mode 'rb'."
        ) from None
    except (OSError, ValueError, EOFError) as error:
        raise LinealError(
            f"Cannot read {name} ({printable(str(error))}). Open it for reading, or pass its path."
        ) from None


def _copy_of_open_file(file: Any, cleanup: ExitStack) -> tuple[Path, str]:
    name = getattr(file, "name", None)
    name = printable(name) if name and isinstance(name, str) else f"<{type(file).__name__}>"
    if not (path := packing.copy_of(_pieces(file, name), name, cleanup)).stat().st_size:
        raise LinealError(f"{name} has nothing left to read. Go back to its start with seek(0).")
    return path, name


def _readable(given: Any, cleanup: ExitStack) -> tuple[Path, str]:
    """Returns a path that can be read many times, and its name. A pipe is copied to a file."""
    if not isinstance(given, str):
        return _copy_of_open_file(given, cleanup)
    path, name = Path(given), "standard input" if given == "-" else printable(given)
    try:
        stream = sys.stdin.buffer if given == "-" else cleanup.enter_context(path.open("rb"))
    except (OSError, ValueError) as error:
        missing = getattr(error, "errno", None) == errno.ENOENT and path.parent.is_dir()
        hint = suggestion(path.name, [p.name for p in path.parent.iterdir()]) if missing else ""
        if "~" in given[1:] and not hint:
            hint = " If that is the formula, put the data first."
        raise LinealError(
            f"Cannot read {name}: {getattr(error, 'strerror', error)}.{hint}"
        ) from None
    if given != "-" and path.is_file():
        stream.close()
        return path, name
    return packing.copy_of(_pieces(stream, name), name, cleanup), name


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ino
