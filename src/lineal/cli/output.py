"""What the commands print: JSON, CSV that is safe to open, and progress."""

import io
import json
import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from lineal.execution import progress
from lineal.files import replacing

if TYPE_CHECKING:
    import polars as pl

    from lineal.fitting.cross_validation import CrossValidation
    from lineal.model.model import Model

_MEMBERS = (
    "formula terms coef se t_values p_values n rank df_resid sigma r2 adj_r2 f_statistic f_p_value "
    "loglik aic bic loss noise se_type alpha notes history"
)
_QUIET_SECONDS = 0.5
_CONTROLS = [chr(c) for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n\r"]


def _strict(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_model(
    model: "Model",
    as_json: bool,
    level: float,
    all_levels: bool,
    cv: "CrossValidation | None" = None,
) -> None:
    if as_json:
        members = {name: getattr(model, name) for name in _MEMBERS.split()}
        print(json.dumps(_strict(members | ({"cv": vars(cv)} if cv else {}))))
    else:
        print(model.summary(level, all_levels=all_levels), *([cv] if cv else []), sep="\n\n")


def _inert(text: "pl.Expr") -> "pl.Expr":
    """No formula for a spreadsheet, and no escape sequence for a terminal."""
    import polars as pl

    text = text.str.replace_many(_CONTROLS, [f"\\x{ord(c):02x}" for c in _CONTROLS])
    formula = text.str.contains(r"^(?:\s*[-+=@]|[\t\r])")
    number = text.str.contains(r"^\s*[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?\s*$")
    return pl.when(formula & ~number).then("'" + text).otherwise(text).name.keep()


def write_csv(tables: Iterable["pl.DataFrame"], path: str | None) -> None:
    """To a file, or to standard output. NaN becomes an empty cell."""
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl

    with ExitStack() as stack:
        stream: BinaryIO = sys.stdout.buffer
        if path not in (None, "-"):
            stream = stack.enter_context(replacing(str(path)))
        # One table is written while the next is formatted.
        writer = stack.enter_context(ThreadPoolExecutor(1))
        writing = writer.submit(int)
        for index, table in enumerate(tables):
            if not index:
                names = pl.DataFrame({"name": table.columns}).select(_inert(pl.col("name")))
                stream.write(names.transpose().write_csv(include_header=False).encode())
            table = table.with_columns(_inert(pl.col(pl.String)), pl.col(pl.Float64).fill_nan(None))
            table.write_csv(text := io.BytesIO(), include_header=False)
            writing.result()
            writing = writer.submit(stream.write, text.getbuffer())
        writing.result()


@contextmanager
def showing_progress(wanted: bool = True) -> Iterator[None]:
    """A bar on standard error, if that is a terminal and the work turns out to be long."""
    if not (wanted and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, start = bar.add_task("", total=1), time.monotonic()

    def show(activity: str, fraction: float | None) -> None:
        bar.update(task, description=activity, completed=fraction)
        bar.tasks[0].total = None if fraction is None else 1
        if time.monotonic() - start > _QUIET_SECONDS:
            bar.start()

    try:
        with progress.listening(show):
            yield
    finally:
        if bar.live.is_started:
            bar.stop()
