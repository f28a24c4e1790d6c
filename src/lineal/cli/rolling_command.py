"""`lineal rolling`."""

from pathlib import Path
from typing import Any

import click

import lineal
from lineal.cli.output import showing_progress
from lineal.cli.parameters import AS_IS, FIT_WEIGHTS, LEVEL, OUTPUT, PANEL, WHERE, Command, option
from lineal.cli.parameters import model_option as _model
from lineal.cli.reading import reads_data
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import LinealError
from lineal.files import replacing

_PICTURES = ".png", ".svg", ".pdf"
_WINDOW = "Rows, as in 250; time, as in 90d, 12h or 6mo; 10i for numeric times; or expanding."


class _Rolling(Command):
    """Says why an option of `lineal fit` is not one of this command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            from lineal.api.rolling import REFUSALS

            if reason := REFUSALS.get(error.option_name.removeprefix("--")):
                raise LinealError(f"rolling does not take {error.option_name}: {reason}") from None
            raise


@click.command(cls=_Rolling)
@reads_data
@click.argument("formula", help="Such as 'stock ~ market', or a column to fit on the rest.")
@OUTPUT
@option("--plot", "FILE", "Also draw the coefficients, in a .png, .svg or .pdf.")
@LEVEL
@_model("--window", "LENGTH", _WINDOW, required=True)
@_model("--min-rows", int, "The usable rows that a window needs; by default, a full one of rows.")
@_model("--time", "COLUMN", "Orders the rows. Without it, they are taken as they come.")
@PANEL
@FIT_WEIGHTS
@WHERE
@_model("--missing", ["drop", "error"], "For a row that misses a value.", default="drop")
@AS_IS
def rolling(
    data: File, formula: str, output: str, plot: str | None, level: float, window: str, **flags: Any
) -> None:
    """Fit the window that ends at each row, and write a line for each row and term.

    Example: lineal rolling returns.csv "stock ~ market" --window 90d --time date -o betas.csv
    """
    check_name(output, TABLE, *data.paths)
    if plot is not None and Path(plot).suffix.lower() not in _PICTURES:
        raise LinealError("End the name after --plot in .png, .svg or .pdf.")
    check_name(plot, _PICTURES, *data.paths)
    with showing_progress():
        length = None if window == "expanding" else window
        windows = lineal.rolling(data, formula, window=length, **flags)
    if plot is not None:
        figure = lineal.plot_windows(windows, level=level)
        with replacing(plot) as stream:
            figure.savefig(stream, format=Path(plot).suffix[1:].lower(), dpi=150)
    write_table(windows.pieces(level), output)
