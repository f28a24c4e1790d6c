"""Types a column of codes: as numbers, unless that would merge two of them."""

from dataclasses import replace

from lineal.data import codes
from lineal.data.batch import ColumnType
from lineal.data.table import Table


def code_type(table: Table, name: str, kind: ColumnType) -> ColumnType:
    """Codes that are written one way are watched as they are read. Others take a pass."""
    if kind.kind != "number":
        return kind
    if not _is_text(table, name):
        return table.column_type(name, "any")  # numbers such as 20240131 name their levels as dates
    if codes.any_has_letter(first := _first_codes(table, name)):
        return ColumnType("label")
    if (width := codes.common_width(first)) is not None:
        return replace(kind, code_width=width)
    every = _all_codes(table, name)
    return ColumnType("label") if codes.twins(every) or codes.any_has_letter(every) else kind


def with_spellings(table: Table, name: str, kind: ColumnType) -> ColumnType:
    """Returns the type with its codes as written, since twins may come in different batches."""
    if kind.kind != "number" or not _is_text(table, name):
        return kind
    found = _first_codes(table, name)
    if not all(map(str.isdigit, found)) or codes.common_width(found) != 0:
        found = _all_codes(table, name)
    written = sorted(filter(codes.is_code, set(found)), key=lambda code: (float(code), code))
    return replace(kind, order=tuple(written))


def _is_text(table: Table, name: str) -> bool:
    return table.position(name) is not None and any(
        reader.source.native_type(reader.find(name)) is None for reader in table.readers
    )


def _first_codes(table: Table, name: str) -> list[str]:
    texts = (each for each in table.readers if each.source.native_type(each.find(name)) is None)
    return [code for reader in texts for code in reader.as_codes(name)]


def _all_codes(table: Table, name: str) -> list[str]:
    found = set[str]()
    for values in table.map({name: ColumnType("label")}, lambda batch: batch.labels[name].values):
        found.update(values)
    return table.readers[0].as_codes(name, found - table.options.missing_markers)
