"""Where a command's data comes from: the flags for `lineal.File`, standard input and Dask."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from lineal.cli.parameters import option
from lineal.data.options import File
from lineal.errors import LinealError, import_extra, quoted, warn

_FLAGS: dict[str, tuple[Any, str]] = {
    "sheet": ("NAME", "The worksheet, by name or by number from 1."),
    "na": ("TEXT", "A cell value that means missing, in every column. Repeatable."),
    "stray": (["missing"], "Read any other word in a column of numbers or dates as missing."),
    "decimal": ([".", ","], "The decimal mark, where 1,234 could be read two ways."),
    "dates": (["dmy", "mdy"], "The order in dates such as 01/02/2024."),
    "case": (["merge", "keep"], "What to do with labels that differ only in letter case."),
    "codes": ("COLUMN", "Read a column with value labels as its numbers. Repeatable."),
    "separator": ("CHAR", r"The character between fields; \t for a tab."),
    "encoding": ("NAME", "The text encoding, if not UTF-8, UTF-16 or Windows-1252."),
    "header": (int, "The line that holds the column names."),
    "no_header": (bool, "The first row is data; the columns are x1, x2, ..."),
    "names": ("A,B,...", "A name for each column, in place of the file's own."),
    "footer": (int, "Rows at the end that are not data; 0 keeps one that looks like totals."),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command DATA and the reading flags, and passes it one `File` that holds them."""

    @functools.wraps(command)
    def run(data: str, **arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _FLAGS}
        if flags["separator"] == r"\t":
            flags["separator"] = "\t"
        if flags.pop("no_header"):
            if flags["header"] is not None:
                raise LinealError("--header and --no-header contradict each other. Give one.")
            flags["header"] = False
        if flags["names"] is not None:
            flags["names"] = flags["names"].split(",")
        # Once Polars is loaded, Ctrl-C no longer ends a wait for the keyboard: so wait first.
        if typed := data == "-" and sys.stdin is not None and sys.stdin.isatty():
            warn("Reading the table from the keyboard. End it with Ctrl-D.")
        with rereading(File(data, **flags), typed) as read:
            command(data=read(), **arguments)

    for name, (kind, text) in reversed(_FLAGS.items()):
        flag = "--" + name.replace("_", "-")
        option(flag, kind, text, group="Reading the file", multiple=name in ("na", "codes"))(run)
    about = "A table's file, a folder, a quoted glob, or - for standard input."
    return click.argument("data", help=about)(run)


@contextmanager
def rereading(data: File, again: bool) -> Iterator[Callable[[], File]]:
    """Gives the data for each reading. Standard input is kept in a file if it is needed `again`."""
    if not again or "-" not in data.paths:
        yield lambda: data
        return
    given: Any = sys.stdin
    with tempfile.TemporaryFile("w+") as sys.stdin:
        while chunk := given.buffer.read1(1 << 20):  # `read` would wait for a second Ctrl-D
            sys.stdin.buffer.write(chunk)

        def rewound() -> File:
            sys.stdin.buffer.seek(0)
            return data

        yield rewound


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A Dask client, if there is an address."""
    if address is None:
        yield None
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError):
        raise LinealError(
            f"There is no Dask scheduler at {quoted(address)}. Start one, and check the address."
        ) from None
    with client:
        yield client
