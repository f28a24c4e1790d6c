"""Parameters that several commands share."""

from typing import Annotated

import typer

ModelPath = Annotated[str, typer.Argument(help="A file that `lineal fit -o` wrote.")]
Level = Annotated[float, typer.Option(help="The confidence of the intervals.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
AllLevels = Annotated[bool, typer.Option("--all-levels", help="Give every level its own line.")]
Scheduler = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler, whose workers read the files.")
]
Weights = Annotated[
    str | None,
    typer.Option(help="For a weighted model, the column of weights, if it has a new name."),
]
