"""The commands that put a model to work: `predict` and `export`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import lineal
from lineal.cli.many_fits import load_one, prediction_tables, shortfall_sentences
from lineal.cli.output import showing_progress
from lineal.cli.parameters import (
    LEVEL,
    MODEL,
    OUTPUT,
    SCHEDULER,
    WEIGHTS,
    Command,
    option,
    refuse_given,
)
from lineal.cli.reading import connected, reads_data
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import counted, warn
from lineal.files import write_whole

if TYPE_CHECKING:
    import polars as pl

    from lineal.model import Model
    from lineal.prediction.new_rows import NewRows
    from lineal.prediction.predictor import Shortfall


@click.command(cls=Command)
@MODEL
@reads_data
@OUTPUT
@LEVEL
@option("--keep", "COLUMN", "Copy this column to the output. Repeatable.", multiple=True)
@option("--scale", ["target", "formula"], "For log(y), predict y or log(y).", default="target")
@option("--no-intervals", bool, "Write only the prediction, after any columns of --keep.")
@WEIGHTS
@SCHEDULER
def predict(
    model: str, data: File, output: str, scheduler: str | None, no_intervals: bool, **options: Any
) -> None:
    """Predict each row of a table, with intervals, as CSV.

    Example: lineal predict model.json new.csv --keep id -o predictions.csv

    lower and upper bound a new observation; mean_lower and mean_upper bound its expected value.
    A row that cannot be predicted has empty cells, and a note that says why.
    With many fits, each row goes by its own group, each target has a column, and there are no
    intervals.
    """
    if no_intervals:
        refuse_given(["level", "weights"], "sets the limits, which --no-intervals leaves out")
    check_name(output, TABLE, model, *data.paths)
    fitted = lineal.load(model)
    tables: Any = _bare_tables if no_intervals else _full_tables
    if not isinstance(fitted, lineal.Model):
        refuse_given(["level", "weights"], "sets limits, which a file of many fits does not give")
        tables, options["notes"] = prediction_tables, not no_intervals
    warnings = list[str]()
    with showing_progress(printing=output == "-"), connected(scheduler) as client:
        write_table(tables(fitted, data, client, options, warnings), output)
    for text in warnings:
        warn(text)


def _full_tables(
    model: "Model", data: File, client: Any, options: dict[str, Any], warnings: list[str]
) -> Iterator["pl.DataFrame"]:
    """Yields predictions with their limits and notes, and at the end adds to `warnings`."""
    from lineal.prediction.predictor import withheld_limits

    refused = doubtful = 0
    usual = withheld_limits(model)  # every row has this note, which casts no doubt on it
    for table in model.stream_intervals(data, client=client, **options):
        refused += int(table["prediction"].is_nan().sum())
        noted = table["note"].is_not_null() & table["note"].ne_missing(usual)
        doubtful += int((noted & table["prediction"].is_not_nan()).sum())
        yield table
    if refused:
        warnings.append(
            f"{counted(refused, 'row')} could not be predicted; the note column says why."
        )
    if doubtful:
        warnings.append(
            f"See the note column before you rely on {counted(doubtful, 'prediction')}."
        )


def _bare_tables(
    model: "Model", data: File, client: Any, options: dict[str, Any], warnings: list[str]
) -> Iterator["pl.DataFrame"]:
    """Yields the kept columns and the predictions, and at the end adds to `warnings`."""
    import polars as pl

    from lineal.prediction.new_data import Request, map_new_rows
    from lineal.prediction.predict import with_kept
    from lineal.prediction.predictor import Predictor

    predictor, own_units = Predictor(model), options["scale"] == "target"

    def run(rows: "NewRows") -> tuple[pl.DataFrame, "Shortfall"]:
        values, shortfall = predictor.predict(rows, own_units)
        return with_kept(pl.DataFrame({"prediction": values}), rows), shortfall

    request, found = Request(keep=list(dict.fromkeys(options["keep"])), client=client), []
    for table, shortfall in map_new_rows(model.design, data, run, request):
        found.append(shortfall)
        yield table
    for sentence in shortfall_sentences(found):
        warnings.append(f"{sentence} Without --no-intervals, each row has a note.")
    if averaged := sum(each.averaged for each in found):
        warnings.append(
            f"{counted(averaged, 'row')} with an unseen level took the average of the levels."
        )


@click.command(cls=Command)
@MODEL
@option("--to", ["sql", "python"], "One SQL expression, or a Python module.", required=True)
@option("--dialect", ["duckdb", "sqlite", "postgres"], "The database, for SQL.", default="duckdb")
@option("-o --output", "FILE", "The file to write; - prints.", default="-")
def export(model: str, to: str, dialect: Any, output: str) -> None:
    """Write a model as SQL or Python that predicts without lineal.

    Example: lineal export model.json --to sql --dialect postgres -o price.sql
    """
    if to == "python":
        refuse_given(["dialect"], "is for --to sql")
    if output != "-":
        check_name(output, (".sql" if to == "sql" else ".py",), model)
    fitted = load_one(model)
    source = fitted.to_sql(dialect) + "\n" if to == "sql" else fitted.to_python()
    if output == "-":
        sys.stdout.buffer.write(source.encode())  # the terminal's encoding could change a label
    else:
        write_whole(output, source.encode())


COMMANDS = [predict, export]
