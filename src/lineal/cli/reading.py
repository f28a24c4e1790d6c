"""The flags for `lineal.File`, declared once for every command that reads data."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import typer

from lineal.errors import LinealError, import_extra, quoted
from lineal.sources.options import File

Data = Annotated[
    str,
    typer.Argument(
        help="A CSV, Parquet or Excel file, a quoted glob, or - for standard input.",
        show_default=False,
    ),
]

_FLAGS: dict[str, tuple[Any, str]] = {
    "sheet": (str, "The worksheet, by name or by number from 1."),
    "na": (list[str], "A cell value that means missing, in every column. Repeatable."),
    "decimal": (Literal[".", ","], "The decimal mark, where 1,234 could be read two ways."),
    "dates": (Literal["dmy", "mdy"], "The order in dates such as 01/02/2024."),
    "case": (Literal["merge", "keep"], "What to do with labels that differ only in letter case."),
    "separator": (str, r"The character between fields; \t for a tab."),
    "encoding": (str, "The text encoding, if not UTF-8, UTF-16 or Windows-1252."),
    "header": (int, "The line that holds the column names."),
    "footer": (int, "Rows at the end that are not data; 0 keeps one that looks like totals."),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the reading flags, and passes it `data` as a `File` that holds them."""

    @functools.wraps(command)
    def run(data: str, **arguments: Any) -> None:
        flags = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
        if flags.get("separator") == r"\t":
            flags["separator"] = "\t"
        command(data=File(data, **flags), **arguments)

    own = inspect.signature(command).parameters
    parameters = [p.replace(annotation=Data) if p.name == "data" else p for p in own.values()]
    for name, (kind, text) in _FLAGS.items():
        option = typer.Option(help=text, rich_help_panel="Reading the file", show_default=False)
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, option],
            )
        )
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def input_paths(data: File) -> list[str]:
    """Standard input may be redirected from the very file that is about to be written."""
    return ["/dev/stdin" if path == "-" else path for path in data.paths]


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A Dask client, if there is an address."""
    if address is None:
        yield None
        return
    try:
        client = import_extra("distributed", "dask").Client(address, timeout=10)
    except (OSError, ValueError) as error:
        if isinstance(error, LinealError):
            raise
        raise LinealError(
            f"There is no Dask scheduler at {quoted(address)}. Start one, and check the address."
        ) from None
    with client:
        yield client
