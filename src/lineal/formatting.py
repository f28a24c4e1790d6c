"""Numbers, sentences and tables as a person reads them."""

import decimal
import html
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lineal.errors import printable

NO_MATH = "tex2jax_ignore mathjax_ignore"  # classes that MathJax passes over
_OPTION = re.compile(r"""\w="[^"]{1,60}"|\(--[\w-]+ '[^']{1,60}'""")
_WIDTH = 100
_GAP = "  "
_LEFT = 'style="text-align:left"'
_RIGHT = 'style="text-align:right;padding-left:1em;white-space:pre;font-family:monospace"'


def bullets(sentences: Iterable[str]) -> list[str]:
    """Returns each sentence as a wrapped item of a list."""
    wrap = textwrap.TextWrapper(_WIDTH, "- ", "  ", break_long_words=False, break_on_hyphens=False)
    # An option is there to be copied, so no line ends inside it.
    glued = (_OPTION.sub(lambda code: code[0].replace(" ", "\0"), printable(s)) for s in sentences)
    return [wrap.fill(sentence).replace("\0", " ") for sentence in glued]


def notes_section(notes: Sequence[str]) -> list[str]:
    """Returns the lines that end a printed result, or none if there are no notes."""
    return ["", "Notes", *bullets(notes)] if notes else []


def labelled_lines(facts: Iterable[tuple[str, str]]) -> list[str]:
    """Returns a line for each label and its text, with the texts aligned."""
    return [f"{label:<16}{text}" for label, text in facts]


def escaped(text: str) -> str:
    """Returns a user's text as HTML that shows it."""
    return html.escape(printable(text))


def html_bullets(sentences: Iterable[str]) -> str:
    """Returns a list element, or nothing if there are no sentences."""
    items = "".join(f"<li>{escaped(sentence)}</li>" for sentence in sentences)
    return items and f"<ul>{items}</ul>"


def for_notebook(markup: str) -> str:
    """Wraps HTML so that a notebook does not read two dollar signs in it as TeX."""
    return f'<div class="{NO_MATH}">{markup}</div>'


def significant(value: float, digits: int) -> decimal.Decimal:
    """Rounds to that many significant digits."""
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN).create_decimal_from_float(float(value))


def number(value: float, digits: int = 4) -> str:
    """Writes that many significant digits, and no exponent for everyday sizes."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    size = significant(value, digits).adjusted()
    if not -5 < size < 10:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - size)}f}"


def p_value(p: float) -> str:
    """Writes a p-value to four decimals."""
    return "NaN" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"


class Html(str):
    """A cell that is markup already. Any other is escaped."""


class Column(NamedTuple):
    """A heading, and how the cells below it are laid out."""

    heading: str
    align: Literal["left", "right", "point"] = "left"  # "point" lines up the decimal points
    least_width: int = 0  # in text
    css: str = ""  # classes for its body cells, on a page with a style sheet
    optional: bool = False  # whether such a page may drop it on a narrow screen


class Remark(NamedTuple):
    """A row with a name in the first column, and one phrase across all the others."""

    name: str
    text: str


Row = Sequence[str] | Remark


@dataclass(frozen=True)
class Table:
    """Rows of cells under headings, which it lays out as text or as HTML."""

    columns: Sequence[Column]
    rows: Sequence[Row]

    def text(self, *, ruled: bool = True) -> str:
        """Returns aligned lines, with a rule below the headings if `ruled`."""
        from rich.cells import cell_len

        rows = [self._headings, *self._on_the_point()]
        widths = [column.least_width for column in self.columns]
        for row in rows:
            for j, cell in enumerate([row.name] if isinstance(row, Remark) else row):
                widths[j] = max(widths[j], cell_len(cell))

        def padded(j: int, cell: str) -> str:
            space = " " * (widths[j] - cell_len(cell))
            return cell + space if self.columns[j].align == "left" else space + cell

        def line(row: Row) -> str:
            if isinstance(row, Remark):
                return padded(0, row.name) + _GAP + row.text
            return _GAP.join(padded(j, cell) for j, cell in enumerate(row))

        lines = list(map(line, rows))
        if ruled:
            lines.insert(1, "-" * cell_len(lines[0]))
        return "\n".join(each.rstrip() for each in lines)

    def html(self, css: str | None = None) -> str:
        """Returns a table element that carries its own styles, as a notebook needs.

        With `css`, the table has those classes, and its cells have classes in place of styles.
        """

        def cell(tag: str, text: str, column: Column, span: str = "") -> str:
            left = column.align == "left"
            look = _LEFT if left else _RIGHT
            if css is not None:
                names = [left and "text", tag == "td" and column.css, column.optional and "wide"]
                look = f'class="{" ".join(name for name in names if name)}"'
            content = text if isinstance(text, Html) else html.escape(text)
            return f"<{tag} {span}{look}>{content}</{tag}>"

        def line(tag: str, row: Row) -> str:
            if isinstance(row, Remark):
                span = f'colspan="{len(self.columns) - 1}" '
                cells = [cell(tag, row.name, self.columns[0])]
                cells.append(cell(tag, row.text, Column("", css="soft"), span))
            else:
                cells = [cell(tag, *each) for each in zip(row, self.columns, strict=True)]
            return f"<tr>{''.join(cells)}</tr>"

        start = f'<table class="{css}">' if css else "<table>"
        body = "".join(line("td", row) for row in self._on_the_point())
        return f"{start}<thead>{line('th', self._headings)}</thead><tbody>{body}</tbody></table>"

    @property
    def _headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    def _on_the_point(self) -> list[Row]:
        """Returns the rows, with spaces after the numbers that have fewer decimals."""
        rows: list[Row] = [row if isinstance(row, Remark) else list(row) for row in self.rows]
        full = [row for row in rows if isinstance(row, list)]
        for j, column in enumerate(self.columns):
            if column.align == "point":
                tails = [len(row[j]) - len(row[j].partition(".")[0]) for row in full]
                longest = max(tails, default=0)
                for row, tail in zip(full, tails, strict=True):
                    row[j] += " " * (longest - tail)
        return rows
