"""The commands that ask a saved model for a table."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from lineal.cli.many_fits import load_one
from lineal.cli.output import for_json, showing_progress
from lineal.cli.parameters import AS_JSON, LEVEL, MODEL, MODELS, Command, option
from lineal.cli.reading import reads_data
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.errors import LinealError, printable, quoted

if TYPE_CHECKING:
    import polars as pl

    from lineal.model import Model


class Answer(NamedTuple):
    """A table, and what is known beside it: as a sentence, and as further keys for JSON."""

    table: "pl.DataFrame"
    remark: str = ""
    members: Mapping[str, Any] = MappingProxyType({})
    text: str = ""  # to print in place of the table's usual layout


def question(ask: Callable[..., "Answer | Iterator[pl.DataFrame]"]) -> click.Command:
    """Makes a command of a function that returns an answer, or yields a long table in pieces.

    The function takes a `model`, or `models` by their paths, and any parameters that it declares.
    If it takes `data`, the command also has DATA and the flags for reading it.
    """
    takes = inspect.signature(ask).parameters

    @functools.wraps(ask)
    def run(as_json: bool, output: str | None, **options: Any) -> None:
        if as_json and output:
            raise LinealError("--json prints the table, and -o writes it. Give one of them.")
        paths = options.pop("models", None) or [options.pop("model")]
        check_name(output, TABLE, *paths, *(options["data"].paths if "data" in takes else ()))
        if repeated := [path for path in paths if paths.count(path) > 1]:
            raise LinealError(f"The model {quoted(repeated[0])} is given twice. Give it once.")
        models = {path: load_one(path) for path in paths}
        answer = ask(models if "models" in takes else models[paths[0]], **options)
        if isinstance(answer, Answer):
            _give(answer, as_json, output)
        else:
            _stream(answer, as_json, output or "-")

    to_file = option("-o --output", "FILE", "Write a .csv, .csv.gz or .parquet; - prints CSV.")
    command = AS_JSON(to_file(run))
    if "data" in takes:
        command = reads_data(command)
    command = (MODELS if "models" in takes else MODEL)(command)
    return click.command(ask.__name__.replace("_", "-"), cls=Command)(command)


def _give(answer: Answer, as_json: bool, output: str | None) -> None:
    table, remark, members, text = answer
    if as_json:
        # A kept value that JSON has no type for, such as a date, becomes text.
        print(json.dumps(for_json({**table.to_dict(as_series=False), **members}), default=str))
    elif output:
        write_table(iter([table]), output)
        if remark:
            print(remark, file=sys.stderr if output == "-" else sys.stdout)
    else:
        print(*filter(None, (text or as_text(table), remark)), sep="\n\n")


def _stream(tables: Iterator["pl.DataFrame"], as_json: bool, output: str) -> None:
    import polars as pl

    with showing_progress(printing=output == "-"):
        if as_json:
            _give(Answer(pl.concat(tables)), as_json, None)
        else:
            write_table(tables, output)


def as_text(table: "pl.DataFrame") -> str:
    """Lays out a table. Each distinct note stands once beneath it, with a mark in its rows."""
    from lineal.formatting import Column, Table, bullets, number, p_value

    def cell(name: str, value: Any) -> str:
        if isinstance(value, float):
            return p_value(value) if name == "p" else number(value)
        return "" if value is None else printable(str(value))

    numeric = {name: dtype.is_numeric() for name, dtype in table.schema.items()}
    cells = {name: [cell(name, value) for value in table[name].to_list()] for name in numeric}
    beneath = []
    if "note" in cells and not numeric["note"]:
        notes = cells.pop("note")
        distinct = [note for note in dict.fromkeys(notes) if note]
        if len(set(notes)) > 1:
            marks = {note: f"[{count}]" for count, note in enumerate(distinct, 1)}
            cells["note"] = [marks.get(note, "") for note in notes]
            distinct = [f"{mark} {note}" for note, mark in marks.items()]
        beneath = bullets(f"{note.removesuffix('.')}." for note in distinct)
    columns = [Column(printable(name), "point" if numeric[name] else "left") for name in cells]
    text = Table(columns, list(zip(*cells.values(), strict=True))).text()
    return "\n".join([text, "", *beneath]) if beneath else text


@question
@click.argument("combinations", nargs=-1, required=True, help="Such as 'area + 2 * age'.")
@LEVEL
def estimate(model: "Model", combinations: tuple[str, ...], level: float) -> Answer:
    """Estimate linear combinations of the coefficients."""
    return Answer(model.estimate(combinations, level))


@question
def absorbed_effects(model: "Model") -> Answer:
    """List the estimate for each level of the absorbed effects."""
    return Answer(model.absorbed_effects())


@question
def first_stage(model: "Model") -> Answer:
    """Test that a model's instruments are strong, and that they agree."""
    table, test = model.first_stage(), model.overidentification()
    remark = f"There is no over-identification test: {test.note}." if test.note else repr(test)
    return Answer(table, printable(remark), {"overidentification": test._asdict() | {"p": test.p}})


COMMANDS = [estimate, absorbed_effects, first_stage]
