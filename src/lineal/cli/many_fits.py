"""What the commands do with a fit for each group or target."""

import json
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
    from lineal.model import Model
    from lineal.models.models import Models


def load_one(path: str) -> "Model":
    """Loads a model for a command that has no meaning for many fits."""
    if isinstance(found := lineal.load(path), lineal.Model):
        return found
    holds = f"{path} holds {counted(len(found), 'fit')}"
    if (command := click.get_current_context().info_name) == "show":
        raise LinealError(f"{holds}, which make a table of their own. Show it without other files.")
    raise LinealError(
        f"{holds}, and lineal {command} takes single models. Fit one group with --where in place "
        "of --by, or one target in place of cbind. lineal show and lineal predict take the set."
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
        refuse_given(["level"], "sets the intervals in the table, which only --table writes")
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
