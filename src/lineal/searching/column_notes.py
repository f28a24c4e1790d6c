"""Notes on the columns that a search may have used wrongly, or could not try."""

from collections.abc import Iterator, Sequence

import polars as pl

from lineal.design.design import Design
from lineal.errors import listed, option, quoted
from lineal.fitted.scales import own_target
from lineal.formula.parser import spelled
from lineal.notes import Note
from lineal.searching.choice import Choice
from lineal.searching.choosing import as_batch
from lineal.searching.columns import Bound
from lineal.searching.leaks import is_near_copy
from lineal.searching.selection import MOST_TRIED_LEVELS

_MANY_LEVELS = 1000  # from which the other terms may leave a category no room


def column_notes(
    rows: pl.DataFrame, bound: Bound, names: Sequence[str], choice: Choice, fitted: Design
) -> Iterator[Note]:
    """Yields the notes on the candidates `names`, given the training rows and the final design."""
    yield from _near_copies(rows, bound, [name for name in names if name in fitted.inputs])
    yield from _unused_categories(rows, [name for name in names if name not in fitted.inputs])
    yield from _untried_codes(choice)


def _near_copies(rows: pl.DataFrame, bound: Bound, names: Sequence[str]) -> Iterator[Note]:
    """The rows cannot tell a copy with noise from a good forecast, so this is no refusal."""
    target, batch = own_target(bound.design), as_batch(rows)
    y = bound.design.evaluate(target, batch)
    for name in names:
        is_suspect = name in batch.numbers and not bound.is_exempt(name)
        if is_suspect and is_near_copy(batch.numbers[name], y):
            yield Note.warning(
                "near-copy",
                f"{quoted(name)} nearly equals the target. If it is not known before the target "
                f"is, the score is too good: leave it out with {option('exclude', name)}. If it "
                f"is known, say so with {option('trust', name)}.",
            )


def _unused_categories(rows: pl.DataFrame, names: Sequence[str]) -> Iterator[Note]:
    for name in names:
        if rows[name].dtype == pl.Enum and rows[name].n_unique() > _MANY_LEVELS:
            yield Note.warning(
                "columns",
                f"{quoted(name)} has over {_MANY_LEVELS:,} levels, and is in no term. "
                "A search passes over the largest categories, so try adding it to the call.",
            )


def _untried_codes(choice: Choice) -> Iterator[Note]:
    limit = f"over {MOST_TRIED_LEVELS:,} values, so it was tried only as a number"
    for name in filter(choice.untried.get, choice.untried):
        yield Note.warning(
            "columns",
            f"{quoted(name)} has {limit}, and the errors differ between those values. If they are "
            f"codes, try adding factor({spelled(name)}) to the call.",
        )
    if others := [quoted(name) for name, differs in choice.untried.items() if not differs]:
        each = "Each of " if others[1:] else ""
        yield Note.remark("columns", f"{each}{listed(others)} has {limit}, and not as a category.")
