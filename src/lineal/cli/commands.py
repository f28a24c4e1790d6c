"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from collections.abc import Iterator
from typing import Any

import click

import lineal
from lineal.cli import judging, margins, questions, shipping
from lineal.cli.fit_command import fit
from lineal.cli.many_fits import load_one
from lineal.cli.output import quietly, showing_progress
from lineal.cli.parameters import (
    MODEL,
    OUTPUT,
    WEIGHTS,
    Command,
    option,
)
from lineal.cli.reading import reads_data, rereading
from lineal.cli.rolling_command import rolling
from lineal.cli.search_command import search
from lineal.cli.showing import show
from lineal.cli.testing import test
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import LinealError, check_whole, quoted
from lineal.execution import progress


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(lineal.__version__, message="lineal %(version)s")
def app() -> None:
    """Linear regression that is exact, fast and never silently wrong."""


app.command_class = Command
_GATHERED = *questions.COMMANDS, *margins.COMMANDS, *judging.COMMANDS, *shipping.COMMANDS
for command in (fit, rolling, search, show, test, *_GATHERED):
    app.add_command(command)


@app.command()
@reads_data
def inspect(data: File) -> None:
    """Show how a table is read, and what each column holds."""
    with showing_progress():
        found = lineal.inspect(data)
    print(found)


@app.command()
@OUTPUT
@option("--rows", int, "How many; they are streamed.", default=1000)
@option("--coef", "LIST", "The true coefficients, with commas.", default="2,-3.4")
@option("--intercept", float, "The true intercept.", default=4.2)
@option("--noise", float, "The noise's standard deviation.", default=0.01)
@option("--seed", int, "Fixes the data.")
def synth(output: str, rows: int, coef: str, intercept: float, noise: float, seed: Any) -> None:
    """Write x1, x2, ... from N(0, 1), and y = Xw + b + noise, as CSV."""
    import polars as pl

    from lineal.synthetic import synthetic_blocks

    try:
        w = [float(value) for value in coef.split(",")]
    except ValueError:
        raise LinealError(f"--coef is {quoted(coef)}; give numbers, as in 2,-3.4.") from None
    check_whole("--rows", rows, 1)
    check_name(output, TABLE)

    def tables() -> Iterator[pl.DataFrame]:
        done = 0
        for X, y in synthetic_blocks(w, intercept, rows, noise, seed):
            progress.report("Writing", (done := done + len(y)) / rows)
            yield pl.DataFrame({f"x{j}": x for j, x in enumerate(X.T, 1)} | {"y": y})

    with showing_progress(printing=output == "-"):
        write_table(tables(), output)


@app.command()
@MODEL
@reads_data
@option("-o --output", "FILE", "Also write each row's residual, leverage and influence here.")
@WEIGHTS
@judging.ALL_ROWS
def check(model: str, data: File, output: str | None, **options: Any) -> None:
    """Test a model's assumptions on its training data, and advise."""
    check_name(output, TABLE, model, *data.paths)
    fitted = load_one(model)
    with rereading(data, bool(output)) as read, showing_progress(printing=output == "-"), quietly():
        found = fitted.check(read(), **options)
        if output:
            write_table(iter([fitted.diagnostics(read(), **options)]), output)
    if output != "-":
        print(found)


@app.command()
@MODEL
@reads_data
@option("-o --output", "FILE", "The HTML file to write.", required=True)
@WEIGHTS
@judging.ALL_ROWS
def report(model: str, data: File, output: str, **options: Any) -> None:
    """Write an HTML report on a model and its training data."""
    check_name(output, (".html",), model, *data.paths)
    with showing_progress():
        load_one(model).report(data, output, **options)
