"""What the commands do with a fit for each group or target."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lineal
from lineal.cli.output import for_json, quietly, showing_progress
from lineal.cli.parameters import refuse_given
from lineal.cli.reading import connected
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import LinealError, counted, warn

if TYPE_CHECKING:
    import polars as pl

    from lineal.model import Model
    from lineal.models.models import Models
    from lineal.prediction.new_rows import NewRows
    from lineal.prediction.predictor import Shortfall


def load_one(path: str) -> "Model":
    """Loads a model for a command that has no meaning for many fits."""
    if isinstance(found := lineal.load(path), lineal.Model):
        return found
    raise LinealError(
        f"{path} holds {counted(len(found), 'fit')}, and lineal "
        f"{click.get_current_context().info_name} takes single models. Fit one group with --where "
        f"in place of --by, or one target in place of cbind. lineal show and lineal predict take "
        "the whole set, by itself."
    )


def fit_many(
    data: File, formula: str, output: str | None, flags: dict[str, Any], options: dict[str, Any]
) -> None:
    refuse_given(["cv", "groups", "report", "all_levels"], "is for one fit, not for --by or cbind")
    table = flags["table"]
    if output and (output == "-" or Path(output).suffix.lower() in TABLE):
        if table:
            raise LinealError(
                "-o and --table both name a table. To save the fits, end -o in .json."
            )
        output, table = None, output
    if not table:
        refuse_given(["level"], "sets the limits in the table, which only --table writes")
    if table == "-" and flags["as_json"]:
        raise LinealError("--json and the table would both be printed. Write the table to a file.")
    if table and output and Path(table).resolve() == Path(output).resolve():
        raise LinealError("The fits and their table need different names.")
    check_name(output, (".json",), *data.paths)
    check_name(table, TABLE, *data.paths)
    with showing_progress(), quietly(), connected(flags["scheduler"]) as options["client"]:
        models = lineal.fit_each(data, formula, by=list(flags["by"]) or None, **options)
    if output:
        models.save(output)
    if table:
        write_table(iter([models.table(flags["level"])]), table)
    if table != "-":
        print_models(models, flags["as_json"])
        return
    for note in models.notes:
        warn(note)


def print_models(models: "Models", as_json: bool) -> None:
    if not as_json:
        print(models)
        return
    names = "formula", "keys", "terms", "coef", "se", "n", "sigma", "r2", "notes"
    # A key that JSON has no type for, such as a date, becomes text.
    print(json.dumps(for_json({name: getattr(models, name) for name in names}), default=str))


def prediction_tables(
    models: "Models", data: File, client: Any, options: dict[str, Any], warnings: list[str]
) -> Iterator["pl.DataFrame"]:
    """Yields the kept columns, the predictions and any notes, and at the end adds to `warnings`."""
    import polars as pl

    from lineal.prediction.each import request_for
    from lineal.prediction.new_data import map_new_rows
    from lineal.prediction.predict import with_kept
    from lineal.prediction.predictor import Shortfall

    if models.groups and models.groups.beside:
        raise LinealError(
            "These groups were given as an array, so no column names them. Fit by a column, or "
            "use models.predict(data, by=labels) in Python."
        )
    predictor, own_units = models.predictor, options["scale"] == "target"
    names = ["prediction"]
    if models.targets is not None:
        names = [f"prediction_{key}" for key in models.target_keys]

    def run(rows: "NewRows") -> tuple[pl.DataFrame, Shortfall]:
        table = pl.DataFrame(dict(zip(names, predictor(rows, own_units).values.T, strict=True)))
        if options["notes"]:
            texts = pl.Series("note", rows.notes.texts, pl.String)
            table = table.with_columns(texts.gather(rows.notes.codes))
        return with_kept(table, rows), Shortfall.of(rows)

    request, found = request_for(models, list(dict.fromkeys(options["keep"])), client), []
    for table, shortfall in map_new_rows(models.design, data, run, request):
        found.append(shortfall)
        yield table
    warnings += shortfall_sentences(found)


def shortfall_sentences(found: Sequence["Shortfall"]) -> Iterator[str]:
    """Says how many rows have no prediction or a doubtful one, with the first one's note."""
    for kind, text in (
        ([each.refused for each in found], "{} could not be predicted"),
        ([each.doubtful for each in found], "Check the values and units in {}"),
    ):
        if count := sum(count for count, _ in kind):
            first = next(note for count, note in kind if count)
            yield f"{text.format(counted(count, 'row'))} (the first: {first})."
