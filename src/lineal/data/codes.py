"""Codes that look like numbers. 1.1 and 1.10 are one number, and two codes."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import polars as pl

_CODE = re.compile(r"-?[0-9]+(?:\.[0-9]+|[eE][0-9]+)?")
# With a zero that the number does not need. The 0 of 1.0 is how programs write a float.
_PADDED = r"^-?(?:0[0-9]+(?:\.[0-9]+)?|[0-9]+\.[0-9]+0)$"
# Programs write an exponent with a sign or a point, so the E of 12E3 is a letter.
_LETTERED = "^[0-9]+[eE][0-9]+$"
_MOST_DIGITS = 15  # that float64 is sure to hold
_LEAST_OF_LENGTH = np.array([0, 0, *(10**power for power in range(1, _MOST_DIGITS))])


def is_code(cell: str) -> bool:
    return bool(_CODE.fullmatch(cell))


def any_has_letter(cells: Iterable[str]) -> bool:
    return any(map(re.compile(_LETTERED).match, cells))


def number_of(code: str) -> float | str:
    """Returns a code's value. A long one stays text, as float64 would merge it with others."""
    return code.lstrip("0") if len(code) > 15 and code.lstrip("-").isdigit() else float(code)


def twins(cells: Iterable[str]) -> tuple[str, str] | None:
    """Finds two codes that are the same number. 1 and 1.0 are one code."""
    seen: dict[float | str, str] = {}
    for code in filter(is_code, cells):
        first = seen.setdefault(number_of(code), code)
        if first.removesuffix(".0") != code.removesuffix(".0"):
            return first, code
    return None


def common_width(cells: Iterable[str]) -> int | None:
    """Returns 0 if no code is padded, or the length that all have. Either rules out twins."""
    codes = list(filter(is_code, set(cells)))
    if not any(map(re.compile(_PADDED).match, codes)):
        return 0
    return len(codes[0]) if all(c.isdigit() and len(c) == len(codes[0]) for c in codes) else None


def as_integers(text: "pl.Series", width: int) -> "pl.Series | None":
    """Reads codes that are all whole and keep to a `common_width`, with no search for misfits."""
    import polars as pl

    if text.dtype != pl.String:
        return None
    cell = pl.first()
    whole, sizes = text.to_frame().select(
        whole=cell.cast(pl.Int64, strict=False), size=cell.str.len_bytes().fill_null(width)
    )
    lengths = sizes.to_numpy()
    if whole.null_count() > text.null_count() or lengths.max(initial=0) > _MOST_DIGITS:
        return None
    values = (whole.fill_null(0) if whole.has_nulls() else whole).to_numpy()
    if width:
        fits = (lengths == width).all() and values.min(initial=0) >= 0
    else:  # a padded code is smaller than any number of its length
        fits = (values >= _LEAST_OF_LENGTH.take(lengths)).all()
    return whole if fits else None


def first_misfit(text: "pl.Series", width: int) -> int | None:
    """Finds the first row whose code does not keep to a `common_width`."""
    if width:
        rows = text.str.contains(f"^{_CODE.pattern}$") & ~text.str.contains(f"^[0-9]{{{width}}}$")
    else:
        rows = text.str.contains(_PADDED)
    rows |= text.str.contains(_LETTERED)
    return rows.arg_max() if rows.any() else None
