"""What the commands print: a model, and progress."""

import json
import math
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from lineal.errors import LinealWarning
from lineal.execution import progress

if TYPE_CHECKING:
    from rich.progress import Progress

    from lineal.api.cross_validation import CrossValidation
    from lineal.model import Model

_MEMBERS = (
    "formula terms coef se t_values p_values n rank df_resid sigma r2 adj_r2 f_statistic f_p_value "
    "within_r2 loglik aic bic loss noise se_type alpha quantile pinball pseudo_r1 notes history"
)
_QUIET_SECONDS = 0.5
# For work whose printed result holds the same notes.
quietly = partial(warnings.catch_warnings, action="ignore", category=LinealWarning)


def print_model(
    model: "Model", level: float, all_levels: bool, as_json: bool, cv: "CrossValidation | None"
) -> None:
    if as_json:
        members = {name: getattr(model, name) for name in _MEMBERS.split()}
        if found := model.search:
            members["search"] = asdict(found) | {"steps": found.steps.to_dicts()}
            del members["search"]["changes"]
        print(json.dumps(for_json(members | ({"cv": asdict(cv)} if cv else {}))))
    elif model.search:
        from lineal.report.summary import as_text

        print(as_text(model, level, all_levels, for_a_shell=True))
    else:
        print(model.summary(level, all_levels=all_levels), *([cv] if cv else []), sep="\n\n")


def for_json(value: Any) -> Any:
    """Returns plain values, with None for NaN and infinity, which JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: for_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def showing_progress(printing: bool = False) -> Iterator[None]:
    """A bar on a terminal, if the work turns out to be long and is not `printing` rows there."""
    if not sys.stderr.isatty() or (printing and sys.stdout.isatty()):
        yield
        return
    start, bar = time.monotonic(), None

    def show(activity: str, fraction: float | None) -> None:
        nonlocal bar
        if time.monotonic() - start > _QUIET_SECONDS:
            bar = bar or _bar()
            bar.update(bar.task_ids[0], description=activity, completed=fraction)
            bar.tasks[0].total = None if fraction is None else 1
            bar.start()

    try:
        with progress.listening(show):
            yield
    finally:
        if bar:
            bar.stop()


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    return bar
