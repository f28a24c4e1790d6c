"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import lineal
from lineal.cli.fit_command import fit
from lineal.cli.output import print_model, showing_progress, write_csv
from lineal.cli.parameters import AllLevels, AsJson, Level, ModelPath, Scheduler, Weights
from lineal.cli.reading import connected, input_paths, reads_data
from lineal.errors import LinealError, LinealWarning, check_whole, counted, quoted, warn
from lineal.execution import progress
from lineal.files import check_output
from lineal.sources.options import File

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer(
    help="Linear regression that is exact, fast and never silently wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lineal {lineal.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(fit)


@app.command()
@reads_data
def predict(
    model: ModelPath,
    data: File,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Write here, not to standard output.")
    ] = None,
    level: Level = 0.95,
    keep: Annotated[
        list[str] | None, typer.Option(help="Copy this column to the output. Repeatable.")
    ] = None,
    scale: Annotated[
        Literal["target", "formula"],
        typer.Option(help="For log(price), give prices (target) or their logarithms (formula)."),
    ] = "target",
    weights: Weights = None,
    scheduler: Scheduler = None,
) -> None:
    """Predict each row of a table, with intervals, as CSV.

    Example: lineal predict model.json new.csv --keep id -o prices.csv

    lower and upper bound a new observation; mean_lower and mean_upper bound its expected value. A row that cannot be priced has empty cells, and a note that says why.
    """  # noqa: E501
    if output not in (None, "-"):
        check_output(str(output), [model, *input_paths(data)])
    fitted, unpriced = lineal.load(model), 0

    def tables(client: Any) -> Iterator["pl.DataFrame"]:
        nonlocal unpriced
        for table in fitted.stream_intervals(
            data, level, scale, weights=weights, keep=keep or (), client=client
        ):
            unpriced += int(table["prediction"].is_nan().sum())
            yield table

    with (
        showing_progress(output not in (None, "-") or not sys.stdout.isatty()),
        connected(scheduler) as client,
    ):
        write_csv(tables(client), output)
    if unpriced:
        warn(f"{counted(unpriced, 'row')} could not be priced; the note column says why.")


@app.command()
def show(
    model: ModelPath, level: Level = 0.95, all_levels: AllLevels = False, as_json: AsJson = False
) -> None:
    """Print the summary of a saved model."""
    from lineal.inference.gaussian import check_level

    check_level(level)
    print_model(lineal.load(model), as_json, level, all_levels)


@app.command()
@reads_data
def inspect(data: File) -> None:
    """Show how a table is read, and each column's type, gaps, values and hints."""
    with showing_progress():
        found = lineal.inspect(data)
    print(found)


@app.command()
def synth(
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Write here, not to standard output.")
    ] = None,
    rows: Annotated[int, typer.Option(help="How many; they are streamed.")] = 1000,
    coef: Annotated[str, typer.Option(help="The true coefficients, with commas.")] = "2,-3.4",
    intercept: Annotated[float, typer.Option(help="The true intercept.")] = 4.2,
    noise: Annotated[float, typer.Option(help="The noise's standard deviation.")] = 0.01,
    seed: Annotated[int | None, typer.Option(help="Fixes the data.")] = None,
) -> None:
    """Write a CSV file with columns x1, x2, ... from N(0, 1), and y = Xw + b + noise."""
    import polars as pl

    from lineal.synthetic import synthetic_blocks

    try:
        w = [float(value) for value in coef.split(",")]
    except ValueError:
        raise LinealError(f"--coef is {quoted(coef)}; give numbers, as in 2,-3.4.") from None
    check_whole("--rows", rows, 1)

    def tables() -> Iterator[pl.DataFrame]:
        done = 0
        for X, y in synthetic_blocks(w, intercept, rows, noise, seed):
            progress.report("Writing", (done := done + len(y)) / rows)
            yield pl.DataFrame({f"x{j}": x for j, x in enumerate(X.T, 1)} | {"y": y})

    with showing_progress(output not in (None, "-") or not sys.stdout.isatty()):
        write_csv(tables(), output)


@app.command()
@reads_data
def check(model: ModelPath, data: File, weights: Weights = None) -> None:
    """Test a model's assumptions on its training data, and say what to do about any that fail."""
    with showing_progress(), warnings.catch_warnings(action="ignore", category=LinealWarning):
        found = lineal.load(model).check(data, weights=weights)
    print(found)


@app.command()
@reads_data
def report(
    model: ModelPath,
    data: File,
    output: Annotated[str, typer.Option("--output", "-o", help="The HTML file to write.")],
    weights: Weights = None,
) -> None:
    """Write findings, tables and plots on a model and its training data to one HTML file."""
    check_output(output, [model, *input_paths(data)])
    with showing_progress():
        lineal.load(model).report(data, output, weights=weights)


@app.command()
def test(
    model: ModelPath,
    restrictions: Annotated[
        str | None, typer.Argument(help="Such as 'area = 2 * age, district\\[North] = 0'.")
    ] = None,
    against: Annotated[str | None, typer.Option(help="A nested model to compare with.")] = None,
) -> None:
    """Test whether each whole term matters, or test restrictions, or compare nested models."""
    from lineal.model.summary import term_test_lines

    if restrictions is not None and against is not None:
        raise LinealError("Give restrictions or --against, and not both.")
    fitted = lineal.load(model)
    if against is not None:
        print(lineal.compare(fitted, lineal.load(against)))
    else:
        print(term_test_lines(fitted) if restrictions is None else fitted.test(restrictions))
