"""From whatever the user passed as data to a table."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lineal.data import arrays, excel
from lineal.data.csv.delimited import Delimited
from lineal.data.dask.partitions import Partitions
from lineal.data.dask.workers import SpreadCollection, SpreadFiles
from lineal.data.frames import Frame
from lineal.data.options import File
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
        elif (source := _in_memory(data)) is None:
            yield _open_files(
                data if isinstance(data, File) else File(data), wanted, client, cleanup
            )
        elif client is None:
            yield Table(Scheduler([Reader(source, _NO_OPTIONS)]), cleanup)
        else:
            raise LinealError(
                "client is for files and Dask collections. Leave it out for data in memory."
            )


def _open_files(options: File, wanted: Collection[str], client: Any, cleanup: ExitStack) -> Table:
    files = [_readable(path, cleanup) for path in options.paths]
    stamps = [_stamp(path) for path, _ in files]

    def unchanged() -> None:
        for (path, name), stamp in zip(files, stamps, strict=True):
            if _stamp(path) != stamp:
                raise LinealError(
                    f"{name} changed while it was being read. Wait until it is complete, or "
                    "work on a copy."
                )

    readers = [Reader(_open_file(path, name, options, wanted), options) for path, name in files]
    for reader, (path, _), given in zip(readers, files, options.paths, strict=True):
        reader.source.is_copy |= path != Path(given)
    scheduler = Scheduler(readers) if client is None else SpreadFiles(readers, Cluster(client))
    return Table(scheduler, cleanup, unchanged)


def _check_after_a_fork(data: Any, client: Any) -> None:
    """Refuses data that could not even be opened without Polars' threads."""
    streamed = hasattr(data, "__arrow_c_stream__") and not hasattr(data, "shape")
    deferred = streamed or is_dask(data) or isinstance(data, pl.LazyFrame | Partitions)
    if deferred or client is not None or _in_memory(data) is None:
        raise needs_polars(
            "Reading a file, a lazy frame or a Dask collection",
            "Pass the rows as a dict or a pandas frame",
        )


def _in_memory(data: Any) -> Source | None:
    if arrays.is_array(data):
        if is_sparse(data):
            raise LinealError("A sparse matrix has no named columns. Give it with an array for y.")
        columns = {f"x{i}": column for i, column in enumerate(arrays.matrix(data).T, 1)}
        return Frame(columns, is_array=True)
    if isinstance(data, str | os.PathLike | File | list | tuple):
        return None
    if isinstance(data, np.ndarray):
        return Frame({name: data[name] for name in data.dtype.names or ()})
    if isinstance(data, pl.LazyFrame):
        return Query(data)
    if (
        isinstance(data, Mapping | pl.DataFrame)
        or hasattr(data, "column_names")
        or hasattr(data, "iloc")
    ):
        return Frame(data)
    if hasattr(data, "__arrow_c_stream__"):
        return Frame(pl.DataFrame(data))
    raise LinealError(
        f"The data is a {type(data).__name__}. Pass an array, a data frame, a dict of columns or "
        "the path of a file."
    )


def _readable(given: str, cleanup: ExitStack) -> tuple[Path, str]:
    """Returns a path that can be read many times, and its name. A pipe is copied to a file."""
    path, name = Path(given), "standard input" if given == "-" else printable(given)
    try:
        stream = sys.stdin.buffer if given == "-" else cleanup.enter_context(path.open("rb"))
    except (OSError, ValueError) as error:
        missing = getattr(error, "errno", None) == errno.ENOENT and path.parent.is_dir()
        hint = suggestion(path.name, [p.name for p in path.parent.iterdir()]) if missing else ""
        if "~" in given[1:] and not hint:
            hint = " If that is the formula, put the data first."
        if isinstance(error, IsADirectoryError):
            hint = f" Name the files in it, as in '{name.rstrip('/')}/*.csv'."
        raise LinealError(
            f"Cannot read {name}: {getattr(error, 'strerror', error)}.{hint}"
        ) from None
    if given != "-" and path.is_file():
        stream.close()
        return path, name
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lineal-")), "input")
    with copy.open("wb") as file:
        shutil.copyfileobj(stream, file, 1 << 20)
    return copy, name


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ino


def _open_file(path: Path, name: str, options: File, wanted: Collection[str]) -> Source:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(excel.SIGNATURES):
        return excel.open_sheet(path, name, options, wanted)
    if options.sheet is not None:
        raise LinealError(f"{name} is not a workbook, so it has no sheets. Leave that option out.")
    if re.match(rb"PAR1(?![\t\r\n -~])", start):  # and not a column named PAR1
        from lineal.data.parquet import Parquet

        return Parquet(path, name)
    return Delimited(path, name, options, wanted)
