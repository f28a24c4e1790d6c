"""How to read a file, where the file itself leaves it open."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any, Literal

from lineal.data.formats.folders import files_of
from lineal.errors import LinealError, check_choice, check_whole, quoted

Path = str | os.PathLike[str] | IO[str] | IO[bytes]


def is_open_file(data: object) -> bool:
    return not hasattr(type(data), "columns") and callable(getattr(data, "read", None))


def _checked_names(given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str | set) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise LinealError(f'names is {quoted(given)}; give a list of text, as in ["x", "y"].')
    return tuple(name.strip() for name in names)


@dataclass(frozen=True)
class File:
    """Files to read, with options for whatever they leave unclear.

    Each option is worked out from the file where it can be. If one is needed, an error names it.

    Args:
        path: A path, a glob, a folder, an open file or a list of them.
        sheet: The worksheet of an Excel workbook, by name or by number from 1.
        na: Further cell values that mean "missing", in every column.
        stray: `"missing"` reads any other word in a column of numbers, dates or booleans as
            missing.
        decimal: The decimal mark, `"."` or `","`.
        dates: The order in dates such as 01/02/2024, `"dmy"` or `"mdy"`.
        case: Whether to `"merge"` or `"keep"` labels that differ only in letter case.
        codes: Columns of a Stata, SPSS or SAS file to read as numbers, without their value labels.
        separator: The character between fields.
        encoding: Any text encoding that Python knows.
        header: The line that holds the column names, from 1. False says that there is none, so the
            columns are x1, x2 and so on. True says that there is one, even if it looks like data.
        names: A name for each column, in place of those that it would otherwise have.
        footer: How many rows at the end are not data. 0 says that a row like a total is data.
    """

    path: Path | Sequence[Path]
    _: KW_ONLY
    sheet: str | int | None = None
    na: str | Sequence[str] = ()
    stray: Literal["missing"] | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    case: Literal["merge", "keep"] | None = None
    codes: str | Sequence[str] = ()
    separator: str | None = None
    encoding: str | None = None
    header: int | bool | None = None
    names: Sequence[str] | None = None
    footer: int | None = None

    def __post_init__(self) -> None:
        check_choice("stray", self.stray, (None, "missing"))
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("dates", self.dates, (None, "dmy", "mdy"))
        check_choice("case", self.case, (None, "merge", "keep"))
        if not isinstance(self.header, bool | None):
            check_whole("header", self.header, 1)
        if self.footer is not None:
            check_whole("footer", self.footer, 0)
        if self.names is not None:
            object.__setattr__(self, "names", _checked_names(self.names))
        separator = self.separator
        single = isinstance(separator, str) and len(separator) == 1 and separator.isascii()
        if separator is not None and (not single or separator in '"\r\n'):
            raise LinealError(f"separator is {quoted(separator)}; give one ASCII character.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise LinealError(f"There is no encoding {quoted(self.encoding)}.") from None

    @property
    def given(self) -> list[Any]:
        """Each path as text, and each open file as it is."""
        given: Sequence[Any] = self.path if isinstance(self.path, list | tuple) else [self.path]
        if not given or not all(isinstance(e, str | os.PathLike) or is_open_file(e) for e in given):
            raise LinealError("lineal.File needs a path, a glob, an open file or a list of them.")
        return [os.path.expanduser(e) if isinstance(e, str | os.PathLike) else e for e in given]  # noqa: PTH111

    @property
    def files(self) -> list[Any]:
        """The paths, with globs and folders expanded, and the open files."""
        found = (files_of(each) if isinstance(each, str) else [each] for each in self.given)
        return [file for files in found for file in files]

    @property
    def paths(self) -> list[str]:
        """Those of its files that were given by a path, a glob or a folder."""
        return [each for each in self.files if isinstance(each, str)]

    @property
    def code_columns(self) -> list[str]:
        """The columns that `codes` names."""
        return [self.codes] if isinstance(self.codes, str) else list(map(str, self.codes or ()))

    @property
    def missing_markers(self) -> frozenset[str]:
        """The cell values that `na` calls missing."""
        given = [self.na] if isinstance(self.na, str | int | float) else self.na or ()
        return frozenset(str(marker).strip() for marker in given)
