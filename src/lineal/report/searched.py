"""A searched model's formula and steps, shortened for a reader."""

import math
import re

from lineal.errors import counted, printable
from lineal.fitted.search import Search
from lineal.fitted.statistics import Fitted
from lineal.formatting import Table

_WIDTH = 97
_LONG_FORMULA = 200
_MOST_STEPS = 12
_CLIP = re.compile(
    r"(?<![\w.])clip\(((?:`[^`]*`|[^(),`]|\([^(),]*\))+)(?:, (?:[-+.e0-9]+|\"[^\"]*\")){1,2}\)"
)
SHORTENED = "Terms are shown without their clip(), and the steps only if they gained most."


def is_long(model: Fitted) -> bool:
    """Whether a search found a formula so long that the summary shortens it."""
    return model.search is not None and len(model.formula) > _LONG_FORMULA


def without_clips(text: str) -> str:
    """Takes away the bounds that keep a term in its training range, which are half its length."""
    count = 1
    while count:
        text, count = _CLIP.subn(r"\1", text)
    return text.replace("df = ", "df=")


def wrapped(formula: str) -> str:
    """Breaks a formula between its terms."""
    first, *terms = printable(formula).split(" + ")
    lines = [first]
    for term in terms:
        if len(lines[-1]) + len(term) > _WIDTH:
            lines.append(" ")
        lines[-1] += f" + {term}"
    return "\n".join(lines)


def main_steps(search: Search) -> Table:
    """Returns the first step and those that gained most, in their order, and the final error."""
    table = search.step_table()
    cells = [list(row) for row in table.rows]
    gains = [math.inf if math.isnan(step.gain) else step.gain for step in search.changes]
    kept = sorted(sorted(range(len(gains)), key=lambda i: -gains[i])[:_MOST_STEPS])
    rows = [[*cells[i][:2], without_clips(cells[i][2])] for i in kept]
    if rest := len(gains) - len(kept):
        rows.append([cells[-1][0], "", f"at the end, with {counted(rest, 'smaller step')}"])
    return Table(table.columns, rows)
