"""Keeps a column to one unit: one currency, and percentages in every cell or in none."""

import re
from typing import NoReturn

import numpy as np
import polars as pl

from lineal.data import spelling
from lineal.data.batch import Unit
from lineal.data.cells import read_numbers
from lineal.data.store import Chunk, Store, as_text
from lineal.errors import LinealError, quoted
from lineal.linalg.arrays import Floats

_SIGN = re.compile(f"%|{spelling.CURRENCY}")
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥"}
_REACH = 3  # how many times the largest known value a new one may be, and still be on that scale


def _sign(cell: str) -> str:
    found = _SIGN.search(cell)
    return _SYMBOLS.get(found[0], found[0]) if found else ""


def unit_of(sample: list[str], decimal: str) -> Unit:
    bare, sign = spelling.bare_numbers(sample), ""
    if bare and bare[0] in ("", decimal):
        values = np.array(bare[1])
    else:
        values = read_numbers(pl.Series(sample), decimal)
        sign = _sign(next(filter(spelling.is_number, filter(_SIGN.search, sample)), ""))
    return Unit(sign, float(np.fmax.reduce(abs(values), where=np.isfinite(values), initial=0)))


class Units:
    def __init__(self, store: Store, markers: frozenset[str]) -> None:
        self._store, self._markers = store, markers
        self._currencies: dict[int, str] = {}
        self._percentages: dict[int, float] = {}  # the largest of each column

    def learned(self, column: int, first: Unit) -> Unit:
        """With what the cells below the first ones have shown."""
        if column in self._percentages:
            return Unit("%", max(first.largest, self._percentages[column]))
        return first._replace(sign=first.sign or _sign(self._currencies.get(column, "")))

    def check_signs(
        self, chunk: Chunk, column: int, cells: pl.Series, values: Floats, known: Unit | None
    ) -> None:
        """`cells` are a chunk's distinct untidy numbers; `known` is from the training data."""
        signs = cells.str.extract(f"({_SIGN.pattern})")
        for sign in signs.drop_nulls().unique(maintain_order=True):
            rows = (signs == sign).fill_null(False)
            cell, sizes = cells.filter(rows)[0], abs(values[rows.to_numpy()])
            if sign == "%":
                self._check_percentages(column, cell)
                largest = self._percentages.get(column, 0.0)
                self._percentages[column] = max(largest, float(sizes.max()))
            elif (first := self._currencies.setdefault(column, sign)) != sign:
                problem = f"mixes currencies with cells in {first}. Convert them to one."
                self._refuse(chunk, column, cell, problem)
            # After A$, a bare $ is the same dollar.
            if known is None or known.sign == _sign(sign) or sign == "$" == known.sign[-1:]:
                continue
            if known.sign:
                problem = f"is not in {known.sign}, as the column was when first read. Convert it."
                self._refuse(chunk, column, cell, problem)
            reach = _REACH * known.largest if known.largest > 1 else 0
            if sign == "%" and 0 < 100 * sizes.max() <= reach:
                problem = (
                    f"is ambiguous: when first read, the column had numbers up to "
                    f"{known.largest:g} without %. Write it as those were written."
                )
                self._refuse(chunk, column, cells.filter(rows)[int(sizes.argmax())], problem)

    def check_bare(self, chunk: Chunk, column: int, values: Floats, known: Unit) -> None:
        """After 5%, a 0.07 is on the same scale. A 7 is not, and may well mean 7%."""
        sizes = abs(values)
        far = sizes > _REACH * known.largest
        if self._store.native_type(column):  # a program that stores 0.3 means what it says
            far &= sizes >= 1
        elif known.largest < 1:
            far |= sizes >= 1
        if not (far := far & np.isfinite(sizes)).any():
            return
        text = as_text(chunk.cells[column]).str.strip_chars()
        if len(rows := (~text.str.contains("%") & pl.Series(far)).arg_true()):
            value = values[rows[0]]
            problem = (
                "is ambiguous: when first read, the column had percentages. "
                f"Write {value:g}% or {100 * value:g}%, whichever is meant."
            )
            self._refuse(chunk, column, text[rows[0]], problem)

    def _check_percentages(self, column: int, signed: str) -> None:
        """Beside 5%, a 7 may be 7% or 700%. Tidy pieces never come here, so all are searched."""
        if column in self._percentages:
            return
        for chunk, text in self._store.texts(column):
            bare = text.str.contains("^[^%]*[1-9][^%]*$") & ~text.is_in(self._markers)
            for cell in filter(spelling.is_number, text.filter(bare).unique(maintain_order=True)):
                problem = f"is ambiguous beside {quoted(signed)}."
                self._refuse(chunk, column, cell, f"{problem} Write % in every cell, or in none.")

    def _refuse(self, chunk: Chunk, column: int, cell: str, problem: str) -> NoReturn:
        row = as_text(chunk.cells[column]).str.strip_chars().index_of(cell) or 0
        name = quoted(self._store.header[column])
        raise LinealError(f"{chunk.where(row)}, column {name}: {quoted(cell)} {problem}")
