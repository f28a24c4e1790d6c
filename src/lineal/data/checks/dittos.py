"""Recognises a column that is written only in the first row of each group."""

import itertools
from collections.abc import Sequence

from lineal.errors import quoted

_LEAST_GROUPS = 3


def has_dittos(sample: Sequence[str]) -> bool:
    """Whether the empty ones among a column's first cells seem to mean "as above"."""
    if not sample or not sample[0] or 2 * sample.count("") < len(sample) - 1:
        return False
    written = list(filter(None, sample))
    heads = sum(bool(cell) and not below for cell, below in itertools.pairwise(sample))
    changes = all(a != b for a, b in itertools.pairwise(written))
    return changes and heads >= max(_LEAST_GROUPS, len(written) / 2)


def ditto_note(name: str) -> str:
    return (
        f"Column {quoted(name)} seems to be written only in the first row of each group, and its "
        "empty cells are read as missing. If they mean the value above, fill them in: Fill Down in "
        f"a spreadsheet, data[{name!r}].ffill() in pandas, or forward_fill() in Polars."
    )
