"""Codes that look like numbers. 1.1 and 1.10 are one number, and two codes."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_CODE = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
# With a zero that the number does not need. The 0 of 1.0 is how programs write a float.
_PADDED = r"^-?(?:0[0-9]+(?:\.[0-9]+)?|[0-9]+\.[0-9]+0)$"


def is_code(cell: str) -> bool:
    return bool(_CODE.fullmatch(cell))


def number_of(code: str) -> float | str:
    """Equal for codes that are one number. Long ones stay text, as float64 would merge them."""
    return code.lstrip("0") if len(code) > 15 and code.lstrip("-").isdigit() else float(code)


def twins(cells: Iterable[str]) -> tuple[str, str] | None:
    """Two codes that are the same number. 1 and 1.0 are one code."""
    seen: dict[float | str, str] = {}
    for code in filter(is_code, cells):
        first = seen.setdefault(number_of(code), code)
        if first.removesuffix(".0") != code.removesuffix(".0"):
            return first, code
    return None


def common_width(cells: Iterable[str]) -> int | None:
    """0 if none is padded, or the number of digits that all have. Either rules out twins."""
    codes = list(filter(is_code, set(cells)))
    if not any(map(re.compile(_PADDED).match, codes)):
        return 0
    return len(codes[0]) if all(c.isdigit() and len(c) == len(codes[0]) for c in codes) else None


def first_misfit(text: "pl.Series", width: int) -> int | None:
    """The first row whose code does not keep to a `common_width`."""
    if width:
        rows = text.str.contains(f"^{_CODE.pattern}$") & ~text.str.contains(f"^[0-9]{{{width}}}$")
    else:
        rows = text.str.contains(_PADDED)
    return rows.arg_max() if rows.any() else None
