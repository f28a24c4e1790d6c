"""The files that commands write: their names, and tables that are safe to open."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from lineal.errors import LinealError, quoted
from lineal.files import check_output, replacing

if TYPE_CHECKING:
    import polars as pl

_FORMATS = {".csv", ".parquet", ".xls", ".xlsx", ".gz", ".zip", ".json", ".html", ".pdf", ".png"}
_FORMATS |= {".sql", ".py"}
_CONTROLS = [chr(c) for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n\r"]
TABLE = (".csv", ".parquet", ".gz")


def check_name(path: str | None, suffixes: tuple[str, ...], *inputs: str) -> None:
    """Refuse a path that is an input, or whose ending promises another format."""
    if path is None or (path == "-" and suffixes == TABLE):
        return
    # Standard input may be redirected from the very file that is about to be written.
    check_output(path, ["/dev/stdin" if given == "-" else given for given in inputs])
    if (suffix := Path(path).suffix.lower()) in _FORMATS.difference(suffixes):
        raise LinealError(f"{path} would not be a {suffix} file. End its name in {suffixes[0]}.")


def check_model_names(model: str | None, report: str | None, *inputs: str) -> None:
    """Checks the names under which a command would save a model and its report."""
    if model == "-":
        raise LinealError("-o needs the name of a file. For JSON on standard output, pass --json.")
    if report and model and os.path.realpath(report) == os.path.realpath(model):
        raise LinealError("The model and the report need different names.")
    check_name(model, (".json",), *inputs)
    check_name(report, (".html",), *inputs)


def write_table(tables: Iterator["pl.DataFrame"], path: str) -> None:
    """In the format that the name says, or to standard output. NaN becomes an empty cell."""
    import polars as pl

    tables = (table.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None)) for table in tables)
    suffix = Path(path).suffix.lower()
    with ExitStack() as stack:
        stream = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if suffix == ".gz":
            from xopen import xopen

            stream = stack.enter_context(xopen(stream, "wb", 2, threads=0, format="gz"))
        (_write_parquet if suffix == ".parquet" else _write_csv)(tables, stream)


def _write_parquet(tables: Iterator["pl.DataFrame"], stream: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, (first := next(tables)).to_arrow().schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.to_arrow())


def _write_csv(tables: Iterator["pl.DataFrame"], stream: BinaryIO) -> None:
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl

    with ThreadPoolExecutor(1) as writer:  # one table is written while the next is formatted
        writing = writer.submit(int)
        for index, table in enumerate(tables):
            if not index:
                _check_flat(table)
                names = pl.DataFrame({"name": table.columns}).select(_inert(pl.col("name")))
                stream.write(names.transpose().write_csv(include_header=False).encode())
            table = table.with_columns(
                _inert(pl.col(pl.String)), pl.col(pl.Duration).dt.to_string("iso")
            )
            gap = '""' if table.width == 1 else ""  # readers skip a blank line
            table.write_csv(text := io.BytesIO(), include_header=False, null_value=gap)
            writing.result()
            writing = writer.submit(stream.write, text.getbuffer())
        writing.result()


def _check_flat(table: "pl.DataFrame") -> None:
    import polars as pl

    for name, dtype in table.schema.items():
        if dtype.is_nested() or dtype == pl.Binary:
            raise LinealError(
                f"Column {quoted(name)} holds lists, records or bytes, which CSV cannot. Leave it "
                "out, or write to a file whose name ends in .parquet."
            )


def _inert(text: "pl.Expr") -> "pl.Expr":
    """No formula for a spreadsheet, and no escape sequence for a terminal."""
    import polars as pl

    text = text.str.replace_many(_CONTROLS, [f"\\x{ord(c):02x}" for c in _CONTROLS])
    formula = text.str.contains(r"^(?:\s*[-+=@]|[\t\r])")
    number = text.str.contains(r"^\s*[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?\s*$")
    return pl.when(formula & ~number).then("'" + text).otherwise(text).name.keep()
