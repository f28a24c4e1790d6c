"""Decides whether a column with value labels holds categories, numbers, or some of each."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lineal.data.batch import Batch, clean_label, spelled
from lineal.data.spelling import in_formula, is_plain_number
from lineal.errors import LinealError, file_option, listed, printable, quoted

_MOST_ORDERED = 10_000  # values without a label


def _code_of(cell: str, codes: Container[str]) -> str | None:
    """Returns the code that a cell spells, as 1.0 spells 1."""
    readings = (cell, spelled(float(cell))) if is_plain_number(cell) else (cell,)
    return next((each for each in readings if each in codes), None)


def check_no_codes(batch: Batch, column: str, pairs: Sequence[tuple[str, str]]) -> None:
    """Refuses bare codes in a column that was first read with labels: they would be new levels."""
    labels, (rows, values) = dict(pairs), batch.labels[column]
    texts = {*labels.values()}
    codes = [None if value in texts else _code_of(value, labels) for value in values]
    if not (is_code := np.array([*map(bool, codes), False])[rows]).any():
        return
    code = str(codes[rows[row := int(is_code.argmax())]])
    raise LinealError(
        f"{batch.where(row)}, column {quoted(column)}: {printable(code)} is a code, but the column "
        f"was first read with its labels, where that is {quoted(labels[code])}. Give the labels, "
        f"or start again from the labelled file with {file_option('codes', column)}, and write "
        f"factor({in_formula(column)})."
    )


@dataclass(frozen=True)
class ValueLabels:
    """The labels of one column, and which of its values have none."""

    labels: dict[Any, str]  # by code, whether it occurs or not
    used: list[Any]  # the labelled codes that occur, in order
    bare: list[Any]  # other values that occur

    @classmethod
    def of(cls, labels: Mapping[Any, str], pieces: Iterable[pl.Series]) -> "ValueLabels":
        texts = {code: clean_label(label) for code, label in labels.items()}
        named = {code: text for code, text in texts.items() if text}
        used, bare = set[Any](), set[Any]()
        for cells in pieces:
            distinct = set(cells.drop_nulls().unique().to_list()) - {""}
            used |= distinct & named.keys()
            bare |= distinct - named.keys() if len(bare) < _MOST_ORDERED else set()
        # Two codes with one label stay two levels.
        codes: dict[str, list[Any]] = {spelled(code): [code] for code in bare}
        for code, text in named.items():
            codes.setdefault(text, []).append(code)
        named = {c: f"{t} ({spelled(c)})" if codes[t][1:] else t for c, t in named.items()}
        return cls(named, sorted(used), sorted(bare))

    @property
    def order(self) -> tuple[str, ...]:
        return tuple(map(self._level, sorted([*self.used, *self.bare])))

    def _level(self, code: Any) -> str:
        return self.labels.get(code) or spelled(code)

    def levels(self, cells: pl.Series) -> pl.Series:
        distinct = cells.drop_nulls().unique()
        levels = pl.Series(list(map(self._level, distinct.to_list())), dtype=pl.String)
        return cells.replace_strict(distinct, levels, default=None, return_dtype=pl.String)

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """Each code as text, with its label. A code that is also a label is left out."""
        texts = {*self.labels.values()}
        return tuple((spelled(c), t) for c, t in self.labels.items() if spelled(c) not in texts)

    def has_codes_among(self, cells: Iterable[str]) -> bool:
        """Whether another file's cells hold codes where this one has labels."""
        codes, texts = dict(self.pairs), {*self.labels.values()}
        return any(cell not in texts and _code_of(cell, codes) for cell in cells)

    @property
    def _shown(self) -> str:
        return listed((f"{spelled(code)} is {quoted(self.labels[code])}" for code in self.used), 6)

    def mismatch(self, column: str, source: str, other: str) -> LinealError:
        """Says that the `other` file has only the codes, which would be a second set of levels."""
        return LinealError(
            f"Column {quoted(column)} has labels in {source} ({self._shown}), and bare codes in "
            f"{other}. To read codes in both, give {file_option('codes', column)}, and write "
            f"factor({in_formula(column)})."
        )

    def refusal(self, column: str, source: str) -> LinealError:
        """Says why the column cannot be taken for numbers without being asked."""
        codes, start = file_option("codes", column), f"Column {quoted(column)} of {source}"
        if not self.bare:
            return LinealError(
                f"{start} holds labelled categories ({self._shown}), and is used as a number. "
                f"To use its codes, give {codes}."
            )
        missing = file_option("na", self.labels[max(self.used, key=lambda c: (c < 0, c))])
        return LinealError(
            f"{start} has labels on only some of its numbers: {self._shown}. Call each label that "
            f"stands for no answer missing, as in {missing}. If the labelled values are amounts, "
            f"such as the ends of a scale, give {codes}. For categories, write "
            f"factor({in_formula(column)})."
        )
