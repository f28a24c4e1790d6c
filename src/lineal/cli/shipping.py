"""The commands that put a model to work: `predict` and `export`."""

import sys
from typing import Any

import click

import lineal
from lineal.cli.many_fits import load_one
from lineal.cli.output import showing_progress
from lineal.cli.parameters import (
    KEEP,
    LEVEL,
    MODEL,
    OUTPUT,
    SCHEDULER,
    WEIGHTS,
    Command,
    option,
    refuse_given,
    was_given,
)
from lineal.cli.reading import connected, reads_data
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import warn
from lineal.files import write_whole


@click.command(cls=Command)
@MODEL
@reads_data
@OUTPUT
@LEVEL
@KEEP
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
    With many fits, each row goes by its own group, and each target has a column. There are then
    intervals only with --level.
    """
    from lineal.cli.prediction_tables import Prediction

    if no_intervals:
        refuse_given(["level", "weights"], "sets the intervals, which --no-intervals leaves out")
    check_name(output, TABLE, model, *data.paths)
    fitted = lineal.load(model)
    limits = isinstance(fitted, lineal.Model) or was_given("level")
    if not limits:
        refuse_given(["weights"], "sets intervals, which many fits give only with --level")
    options["keep"] = list(dict.fromkeys(options["keep"]))
    with showing_progress(printing=output == "-"), connected(scheduler) as client:
        asked = Prediction(data, client, **options)
        if not isinstance(fitted, lineal.Model):
            tables = asked.of_many(fitted, limits, notes=not no_intervals)
        else:
            tables = asked.bare(fitted) if no_intervals else asked.with_intervals(fitted)
        write_table(tables, output)
    for text in asked.warnings:
        warn(text)


@click.command(cls=Command)
@MODEL
@option("--to", ["sql", "python"], "One SQL expression, or a Python module.", required=True)
@option("--dialect", ["duckdb", "sqlite", "postgres"], "The database, for SQL.", default="duckdb")
@option("-o --output", "FILE", "The file to write; - prints.", default="-")
def export(model: str, to: str, dialect: Any, output: str) -> None:
    """Write a model as SQL or Python that predicts without lineal.

    Example: lineal export model.json --to sql --dialect postgres -o price.sql
    """
    from lineal.export.requirements import expected_columns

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
    print(expected_columns(fitted.design, dialect if to == "sql" else to), file=sys.stderr)


COMMANDS = [predict, export]
