"""The columns that the . of a formula stands for."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from lineal.data.columns import OddColumn
from lineal.data.table import Table
from lineal.design import row_names
from lineal.errors import LinealError, quoted
from lineal.formula.terms import MOST_TERMS


def other_columns(
    table: Table,
    taken: Collection[int | None],
    spellings: Mapping[int | None, str],
    skip_identifiers: bool,
    notes: list[str],
) -> list[str]:
    """Returns the columns at the positions not `taken`, and adds a note for each that is left out.

    `spellings` has, by position, the columns that the formula also names.
    """
    if len(table.header) - len(taken) > MOST_TERMS:  # before each column is typed
        raise LinealError(
            f"The . stands for more than {MOST_TERMS:,} columns. Name fewer, or pass an array."
        )
    found, positions = [], [i for i in range(len(table.header)) if i not in taken]
    look_ahead(table, positions)
    for position in positions:
        name = table.header[position]
        if row_names.is_unnamed(name):
            notes.append(f"Column {position + 1} has no name, so . leaves it out.")
        elif content := _odd_content(table, position):
            notes.append(f"{quoted(name)} holds {content}, so . leaves it out.")
        elif position in spellings:
            found.append(spellings[position])
        elif reason := _names_rows(table, name, skip_identifiers):
            notes.append(
                f"{quoted(name)} {reason}, so . leaves it out. Name it in the formula to fit it."
            )
        else:
            found.append(_unpadded(name, table))
    return found


def refuse_new_columns(table: Table, known: Iterable[str]) -> None:
    """Refuses a later batch in which the dot would stand for more than the `known` columns."""
    taken = set(map(table.position, filter(table.has, known)))
    for position, name in enumerate(table.header):
        left_out = row_names.is_unnamed(name) or row_names.is_saved_index(table, name)
        left_out = left_out or row_names.has_id_name(name)
        if position not in taken and not left_out and not _odd_content(table, position):
            raise LinealError(
                f"The . now stands for {quoted(name)} too, which the earlier rows lack. "
                "Give every batch the same columns, or name the terms."
            )


def look_ahead(table: Table, positions: Iterable[int | None]) -> None:
    """Has a stream give the first stored numbers of these columns in one read, for typing."""
    source, kinds = table.readers[0].source, {}
    if source.typed and not source.rows_in_memory:
        for position in (i for i in positions if i is not None):
            with suppress(OddColumn):
                kinds[position] = source.native_type(position)
        table.readers[0].look_ahead(i for i, k in kinds.items() if k and k.kind == "number")


def _odd_content(table: Table, position: int) -> str | None:
    try:
        table.readers[0].source.native_type(position)
    except OddColumn as odd:
        return odd.content
    return None


def _names_rows(table: Table, name: str, skip_identifiers: bool) -> str | None:
    """Says how a column only names the rows, if it does."""
    if row_names.is_saved_index(table, name):
        return "is a saved index"
    if row_names.counts_rows(table, name):
        return "only counts the rows"
    is_identifier = skip_identifiers and table.is_identifier(name)
    return "is text that is nearly unique for each row" if is_identifier else None


def _unpadded(name: str, table: Table) -> str:
    """Returns a name without its padding, unless only that tells two columns apart."""
    return name if name == name.strip() or name.strip() in table.header else name.strip()
