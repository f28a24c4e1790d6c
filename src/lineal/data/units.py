"""Keeps a column to one unit: one currency, and percentages in every cell or in none."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from lineal.data import spelling
from lineal.data.batch import Unit, Where
from lineal.data.cells import Cells, as_text, factorised, is_text, rows_of, strings
from lineal.data.learned import Currency, Learned
from lineal.data.parsing import read_numbers
from lineal.data.source import Source
from lineal.errors import LinealError, quoted
from lineal.linalg.arrays import Floats
from lineal.place import Place

_SIGN = re.compile(f"%|{spelling.CURRENCY}")
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥"}
_REACH = 3  # how many times the largest known value a new one may be, and still be on that scale


def _sign(cell: str) -> str:
    found = _SIGN.search(cell)
    return _SYMBOLS.get(found[0], found[0]) if found else ""


def unit_of(sample: list[str], decimal: str) -> Unit:
    """Returns the unit that a column's first cells show."""
    bare, sign = spelling.bare_numbers(sample), ""
    if bare and bare[0] in ("", decimal):
        values = np.array(bare[1])
    else:
        values = read_numbers(as_text(factorised(sample)), decimal)
        sign = _sign(next(filter(spelling.is_number, filter(_SIGN.search, sample)), ""))
    return Unit(sign, float(np.fmax.reduce(abs(values), where=np.isfinite(values), initial=0)))


def learned_unit(first: Unit, learned: Learned) -> Unit:
    """Adds what the cells below the first ones have shown."""
    if learned.percentage is not None:
        return Unit("%", max(first.largest, learned.percentage))
    signs = (_sign(currency.sign) for currency in learned.currencies)
    return first._replace(sign=first.sign or next(signs, ""))


def _refusal(place: Place, name: str, cell: str, problem: str) -> LinealError:
    return LinealError(f"{place}, column {quoted(name)}: {quoted(cell)} {problem}")


def _not_in(known: Unit) -> str:
    return f"is not in {known.sign}, as the column was when first read. Convert it."


def read_signs(
    name: str,
    text: pl.Series,
    where: Where,
    untidy: pl.Series,
    values: Floats,
    known: Unit | None,
    before: Learned,
    on_percentage: Callable[[str], None],
) -> Learned:
    """Returns what the signs of a chunk's distinct `untidy` numbers show.

    `known` is from the first cells or the training data. `on_percentage` gets the first one.
    """

    def row_of(cell: str) -> int:
        return text.str.strip_chars().index_of(cell) or 0

    learned, signs = before, untidy.str.extract(f"({_SIGN.pattern})")
    for sign in signs.drop_nulls().unique(maintain_order=True):
        rows = (signs == sign).fill_null(False)
        cells, sizes = untidy.filter(rows), abs(values[rows.to_numpy()])
        if sign == "%":
            if learned.percentage is None:
                on_percentage(cells[0])
            learned += Learned(percentage=float(sizes.max()))
        elif all(sign != currency.sign for currency in learned.currencies):
            learned += Learned(currencies=(Currency(sign, cells[0], where, row_of(cells[0])),))
        if known and known.sign and (known.sign == "%") != (sign == "%"):
            raise _refusal(where(row_of(cells[0])), name, cells[0], _not_in(known))
        unsigned = known.largest if known and not known.sign and sign == "%" else 0
        if unsigned > 1 and 0 < 100 * sizes.max() <= _REACH * unsigned:
            cell = cells[int(sizes.argmax())]
            problem = (
                f"is ambiguous: when first read, the column had numbers up to {unsigned:g} "
                "without %. Write it as those were written."
            )
            raise _refusal(where(row_of(cell)), name, cell, problem)
    return learned


def check_currencies(name: str, learned: Learned, known: Unit | None) -> None:
    """Refuses a second currency among the rows so far, or a first that is not the known one."""
    for number, (sign, cell, where, row) in enumerate(learned.currencies):
        if number:
            first = learned.currencies[0].sign
            problem = f"mixes currencies with cells in {first}. Convert them to one."
            raise _refusal(where(row), name, cell, problem)
        # After A$, a bare $ is the same dollar.
        if known and known.sign not in ("", _sign(sign)) and not sign == "$" == known.sign[-1]:
            raise _refusal(where(row), name, cell, _not_in(known))


def check_bare(
    name: str, cells: Cells, where: Where, values: Floats, known: Unit, stored: bool
) -> None:
    """Refuses a 7 after 5%, which may well mean 7%. A 0.07 is on the same scale."""
    sizes = abs(values)
    far = sizes > _REACH * known.largest
    if stored:  # a program that stores 0.3 means what it says
        far &= sizes >= 1
    elif known.largest < 1:
        far |= sizes >= 1
    if not len(rows := np.flatnonzero(far & np.isfinite(sizes))):
        return
    rows = rows if is_text(cells) else rows[:1]
    for row, cell in zip(rows.tolist(), strings(rows_of(cells, rows)), strict=True):
        if "%" not in cell:
            problem = (
                "is ambiguous: when first read, the column had percentages. "
                f"Write {values[row]:g}% or {100 * values[row]:g}%, whichever is meant."
            )
            raise _refusal(where(row), name, cell.strip(), problem)


def check_percentages(source: Source, column: int, markers: frozenset[str], signed: str) -> None:
    """Refuses a bare number anywhere in a column. Beside 5%, a 7 may be 7% or 700%."""
    for where, text in source.texts(column):
        bare = text.str.contains("^[^%]*[1-9][^%]*$") & ~text.is_in(markers)
        for cell in filter(spelling.is_number, text.filter(bare).unique(maintain_order=True)):
            problem = f"is ambiguous beside {quoted(signed)}. Write % in every cell, or in none."
            raise _refusal(where(text.index_of(cell) or 0), source.header[column], cell, problem)
