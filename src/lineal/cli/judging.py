"""The commands `explain`, `importance` and `score`."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import lineal
from lineal.cli.output import for_json, showing_progress
from lineal.cli.parameters import AS_JSON, LEVEL, MODEL, SCHEDULER, WEIGHTS, Command, option
from lineal.cli.questions import Answer, give
from lineal.cli.reading import connected, reads_data
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import LinealError, printable, quoted

if TYPE_CHECKING:
    import polars as pl

_TO_FILE = option("-o --output", "FILE", "Write a .csv, .csv.gz or .parquet; - prints CSV.")


def _check_output(as_json: bool, output: str | None, *inputs: str) -> None:
    if as_json and output:
        raise LinealError("--json prints the table, and -o writes it. Give one of them.")
    check_name(output, TABLE, *inputs)


@click.command(cls=Command)
@MODEL
@reads_data
@_TO_FILE
@AS_JSON
@option("--keep", "COLUMN", "Copy this column to the output. Repeatable.", multiple=True)
@SCHEDULER
def explain(
    model: str,
    data: File,
    output: str | None,
    as_json: bool,
    keep: tuple[str, ...],
    scheduler: str | None,
) -> None:
    """Split each row's fit into a baseline and each term's part, as CSV.

    Example: lineal explain model.json new.csv --keep id -o parts.csv

    They sum to the fit on the formula's scale. A row that cannot be predicted has empty cells.
    """
    from lineal.prediction.predictor import Predictor
    from lineal.questions.explanation import explanations

    _check_output(as_json, output, model, *data.paths)
    predictor, output = Predictor(lineal.load(model)), output or "-"
    with showing_progress(printing=output == "-"), connected(scheduler) as client:
        tables = explanations(predictor, data, keep, client)
        if as_json:
            _print_json(tables)
        else:
            write_table(tables, output)


def _print_json(tables: Iterator["pl.DataFrame"]) -> None:
    """A kept value that JSON has no type for, such as a date, becomes text."""
    import polars as pl

    print(json.dumps(for_json(pl.concat(tables).to_dict(as_series=False)), default=str))


@click.command(cls=Command)
@MODEL
@reads_data
@_TO_FILE
@AS_JSON
def importance(model: str, data: File, output: str | None, as_json: bool) -> None:
    """Rank the columns by how much each moves the fit over a table."""
    _check_output(as_json, output, model, *data.paths)
    fitted = lineal.load(model)
    with showing_progress():
        table = fitted.importance(data)
    remark = f"Each is a standard deviation of the fit of {printable(fitted.design.target.text)}."
    give(Answer(table, remark), as_json, output)


@click.command(cls=Command)
@click.argument("models", nargs=-1, required=True, help="Files that `lineal fit -o` wrote.")
@reads_data
@_TO_FILE
@AS_JSON
@LEVEL
@WEIGHTS
@option("--all-rows", bool, "Also score the rows that do not meet a model's --where.")
def score(
    models: tuple[str, ...], data: File, output: str | None, as_json: bool, **options: Any
) -> None:
    """Measure the errors of one model, or several, on the same labelled rows.

    Example: lineal score a.json b.json new.csv
    """

    _check_output(as_json, output, *models, *data.paths)
    if repeated := [path for path in models if models.count(path) > 1]:
        raise LinealError(f"The model {quoted(repeated[0])} is given twice. Give it once.")
    loaded = {path: lineal.load(path) for path in models}
    with showing_progress():
        scores = lineal.scores(loaded, data, **options)
    if as_json or output:
        first = scores[models[0]]
        members = {"target": first.target, "level": first.level, "notes": scores.notes}
        give(Answer(scores.table(), members=members), as_json, output)
    else:
        print(scores)


COMMANDS: list[click.Command] = [explain, importance, score]
