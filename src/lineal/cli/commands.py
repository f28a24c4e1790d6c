"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import lineal
from lineal.cli import judging, margins, shipping
from lineal.cli.fit_command import fit
from lineal.cli.output import print_model, quietly, showing_progress
from lineal.cli.parameters import (
    ALL_LEVELS,
    AS_JSON,
    LEVEL,
    MODEL,
    OUTPUT,
    WEIGHTS,
    Command,
    option,
)
from lineal.cli.questions import QUESTIONS
from lineal.cli.reading import reads_data, rereading
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import LinealError, check_whole, quoted
from lineal.execution import progress

if TYPE_CHECKING:
    pass


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(lineal.__version__, message="lineal %(version)s")
def app() -> None:
    """Linear regression that is exact, fast and never silently wrong."""


app.command_class = Command
for command in (fit, *QUESTIONS, *margins.COMMANDS, *judging.COMMANDS, *shipping.COMMANDS):
    app.add_command(command)


@app.command()
@MODEL
@LEVEL
@ALL_LEVELS
@AS_JSON
def show(model: str, level: float, all_levels: bool, as_json: bool) -> None:
    """Print the summary of a saved model."""
    print_model(lineal.load(model), level, all_levels, as_json, None)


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
def check(model: str, data: File, output: str | None, weights: str | None) -> None:
    """Test a model's assumptions on its training data, and advise."""
    check_name(output, TABLE, model, *data.paths)
    fitted = lineal.load(model)
    with rereading(data, bool(output)) as read, showing_progress(printing=output == "-"), quietly():
        found = fitted.check(read(), weights=weights)
        if output:
            write_table(iter([fitted.diagnostics(read(), weights=weights)]), output)
    if output != "-":
        print(found)


@app.command()
@MODEL
@reads_data
@option("-o --output", "FILE", "The HTML file to write.", required=True)
@WEIGHTS
def report(model: str, data: File, output: str, weights: str | None) -> None:
    """Write an HTML report on a model and its training data."""
    check_name(output, (".html",), model, *data.paths)
    with showing_progress():
        lineal.load(model).report(data, output, weights=weights)


@app.command()
@MODEL
@click.argument("restrictions", required=False, help="Such as 'area = 2 * age, town[Ely] = 0'.")
@option("--against", "MODEL", "A nested model to compare with.")
def test(model: str, restrictions: str | None, against: str | None) -> None:
    """Test each whole term, or restrictions, or a nested model."""
    from lineal.report.summary import term_test_lines

    if restrictions is not None and against is not None:
        raise LinealError("Give restrictions or --against, and not both.")
    fitted = lineal.load(model)
    if against is not None:
        print(lineal.compare(fitted, lineal.load(against)))
    else:
        print(term_test_lines(fitted) if restrictions is None else fitted.test(restrictions))
