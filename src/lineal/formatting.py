"""Numbers and sentences as a person reads them."""

import math
import textwrap
from collections.abc import Iterable

from lineal.errors import printable

_WIDTH = 100


def bullets(sentences: Iterable[str]) -> list[str]:
    wrap = textwrap.TextWrapper(_WIDTH, "- ", "  ", break_long_words=False, break_on_hyphens=False)
    return [wrap.fill(printable(sentence)) for sentence in sentences]


def number(value: float, digits: int = 4) -> str:
    """That many significant digits, and no exponent for everyday sizes."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    size = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if not -5 < size < 10:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - size)}f}"


def p_value(p: float) -> str:
    return "NaN" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"
