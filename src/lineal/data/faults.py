"""Refusals that an option of `File` may mend, and the count of stray cells that it would."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lineal.data import spelling
from lineal.data.batch import ColumnType, StrayWord, Where
from lineal.data.cells import Cells, is_text, rows_of, strings
from lineal.errors import LinealError, counted, listed, option, printable, quoted
from lineal.linalg.arrays import Ints

FEW_WORDS = 5  # that are worth naming one by one


class Fault(LinealError):
    """A `problem`, with the `advice` that holds if nothing else is known of the table.

    `suspect` names, as in "that row", what `as_is` would take as data.
    """

    # For each file, the footer that takes off its closing lines. `advise` finds them.
    footers: Sequence[int | None] = ()

    def __init__(self, problem: str, advice: str = "", suspect: str = "") -> None:
        super().__init__(" ".join(filter(None, [problem, advice, as_is_advice([suspect])])))
        self.problem, self.advice, self.suspect = problem, advice, suspect


def cause_of(error: BaseException) -> str:
    """Returns the start of a library's message, to be quoted in one of ours."""
    return printable(str(error).partition("\n")[0][:200])


def as_is_advice(suspects: Iterable[str]) -> str:
    named = listed(dict.fromkeys(filter(None, suspects)))
    return named and f"To keep {named} as data, give {option('as_is', True)}."


class BadCell(Fault, StrayWord):
    """A cell that is no value of its column's type."""

    @classmethod
    def at(cls, where: Where, name: str, cells: Cells, row: int, kind: ColumnType) -> "BadCell":
        cell = _spelled(cells, slice(row, row + 1))[0].strip()
        expected = {"date": "a date", "boolean": "true or false"}.get(kind.kind, "a number")
        advice, is_word = "Correct it, or delete the row if it holds units or a heading.", True
        if kind.kind == "date" and not is_text(cells):
            expected, advice = "a date such as 20240131", "The column held dates when first read."
            is_word = False
        elif kind.kind == "number" and spelling.decimal_marks(cell):
            advice = "Its decimal mark differs from the column's; write them all one way."
            is_word = False
        elif spelling.has_unit(cell):
            advice = "Take the unit or flag out of the cells."
        problem = f"{where(row)}, column {quoted(name)}: {quoted(cell)} is not {expected}."
        error = cls(problem, advice)
        error.column, error.is_word = name, is_word
        return error


def _spelled(cells: Cells, rows: slice | Ints) -> list[str]:
    found = strings(rows_of(cells, rows))
    return found if is_text(cells) else [cell.removesuffix(".0") for cell in found]


class BadRow(Fault):
    """A line that does not have the table's columns."""


class TotalRow(Fault):
    """A row of totals at the end of a file."""

    footer = 0  # that skips it


class MissingCodes(Fault):
    """A refusal of codes for missing values, such as -999."""

    codes: Sequence[str] = ()  # that `na` can take, with no harm to other columns


@dataclass(frozen=True)
class Strays:
    """The bad cells of a column. Those of two runs of rows add."""

    count: int = 0
    words: tuple[str, ...] = ()  # the first distinct ones: one more than a few, at most

    @classmethod
    def of(cls, cells: Cells, rows: Ints) -> "Strays":
        return cls(len(rows), tuple(dict.fromkeys(_spelled(cells, rows)))[: FEW_WORDS + 1])

    def __add__(self, later: "Strays") -> "Strays":
        words = tuple(dict.fromkeys(self.words + later.words))
        return Strays(self.count + later.count, words[: FEW_WORDS + 1])


def joined_strays(a: Mapping[str, Strays], b: Mapping[str, Strays]) -> Mapping[str, Strays]:
    return {**a, **{name: a.get(name, Strays()) + each for name, each in b.items()}}


def stray_note(strays: Mapping[str, Strays]) -> str:
    return f"Read as missing {describe_strays(strays)}."


def describe_strays(strays: Mapping[str, Strays]) -> str:
    """Lists them, as in: 3 stray cells: 2 in 'x' ('none', '-') and 1 in 'y' ('tbd')."""
    columns = []
    for name, each in strays.items():
        words = [*map(quoted, each.words[:FEW_WORDS]), *["..." for _ in each.words[FEW_WORDS:]]]
        columns.append(f"{each.count:,} in {quoted(name)} ({', '.join(words)})")
    total = sum(each.count for each in strays.values())
    return f"{counted(total, 'stray cell')}: {listed(columns)}"
