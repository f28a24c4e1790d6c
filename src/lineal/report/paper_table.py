"""A table with a column for each model, laid out as text, Markdown, LaTeX or HTML."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len

from lineal.errors import printable
from lineal.formatting import NO_MATH, escaped
from lineal.report.latex import as_latex

_GAP = "   "
_MARKUP = re.compile(r"[\\`*_{}\[\]<>|&~$#^@]")
_DIGITS = re.compile(r"(\(?-?)([0-9,]+)([^)]*)(\)?)")
_RULE = "1px solid"
_SIGN_EM, _STAR_EM, _BRACKET_EM = 0.8, 0.42, 0.4  # their widths in LaTeX
_CLEAR_EM = 0.3  # between one column's stars and the next one's sign


class Number(NamedTuple):
    """A cell that lines up on its decimal point."""

    text: str  # finite, as in -1,234.5, (0.12) or 1.2e-07
    stars: int = 0

    @property
    def parts(self) -> tuple[str, str, str, str]:
        """What opens it, its whole digits, the rest of the number, and what closes it."""
        found = _DIGITS.fullmatch(self.text)
        assert found
        return found[1], found[2], found[3], found[4]

    @property
    def halves(self) -> tuple[str, str]:
        opening, whole, fraction, closing = self.parts
        return opening + whole, fraction + closing + "*" * self.stars


Cell = str | Number
Row = Sequence[Cell]  # a label, then a cell for each model


@dataclass(frozen=True)
class PaperTable:
    """Sections of rows, of which the first is the heading. Rules part them, and notes follow."""

    sections: Sequence[Sequence[Row]]
    notes: Sequence[str]

    def _numbers(self) -> list[list[Number]]:
        columns = zip(*(row for section in self.sections for row in section), strict=True)
        return [[cell for cell in column if isinstance(cell, Number)] for column in columns]

    def _aligned(self) -> list[list[list[str]]]:
        """Pads the numbers of a column to one width, so that they line up when centred."""
        widths = [
            [max((len(cell.halves[side]) for cell in column), default=0) for side in (0, 1)]
            for column in self._numbers()
        ]

        def padded(cell: Cell, width: Sequence[int]) -> str:
            if isinstance(cell, str):
                return printable(cell)
            return cell.halves[0].rjust(width[0]) + cell.halves[1].ljust(width[1])

        return [[list(map(padded, row, widths)) for row in section] for section in self.sections]

    def text(self) -> str:
        sections = self._aligned()
        widths = _widths([row for section in sections for row in section])
        rule, lines = "-" * (sum(widths) + len(_GAP) * (len(widths) - 1)), []
        for section in sections:
            lines += [_GAP.join(_filled(row, widths)).rstrip() for row in section]
            lines.append(rule)
        return "\n".join([*lines, *map(printable, self.notes)])

    def markdown(self) -> str:
        rows = [list(map(_as_markdown, row)) for section in self._aligned() for row in section]
        widths = [max(width, 3) for width in _widths(rows)]
        lines = [f"| {' | '.join(_filled(row, widths))} |" for row in rows]
        rules = [":" + "-" * (widths[0] - 1), *(f":{'-' * (width - 2)}:" for width in widths[1:])]
        lines.insert(1, f"| {' | '.join(rules)} |")
        notes = (_as_markdown(printable(note)) for note in self.notes)
        return "\n\n".join(["\n".join(lines), *notes])

    def latex(self) -> str:
        columns = self._numbers()
        wholes = [max((n.parts[1] for n in each), key=len, default="") for each in columns]
        fractions = [max((len(n.parts[2]) for n in each), default=0) for each in columns]
        # Signs, brackets and stars take no width, so the gaps leave room for them.
        stars = [max((n.stars for n in each), default=0) for each in columns]
        after = [max(_STAR_EM * count, _BRACKET_EM) for count in stars]
        gaps = [rf"@{{\hspace{{{each + _SIGN_EM + _CLEAR_EM:.1f}em}}}}c" for each in after[:-1]]
        spec = rf"@{{}}l{''.join(gaps)}@{{\hspace{{{after[-1]:.1f}em}}}}"
        lines = [rf"\begin{{tabular}}{{{spec}}}", r"\hline"]
        for section in self.sections:
            lines += [
                " & ".join(map(_in_latex, row, wholes, fractions)) + r" \\" for row in section
            ]
            lines.append(r"\hline")
        for note in self.notes:
            shown = as_latex(printable(note))
            lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\footnotesize {shown}}} \\")
        return "\n".join([*lines, r"\end{tabular}"])

    def html(self) -> str:
        lines = [f'<table class="{NO_MATH}" style="border-collapse:collapse;border-top:{_RULE}">']
        for place, (section, texts) in enumerate(zip(self.sections, self._aligned(), strict=True)):
            group = "tbody" if place else "thead"
            lines.append(f'<{group} style="border-bottom:{_RULE}">')
            for row, shown in zip(section, texts, strict=True):
                lines.append(f"<tr>{''.join(_in_html(row, shown, heading=not place))}</tr>")
            lines.append(f"</{group}>")
        start = f'<tr><td colspan="{len(self.sections[0][0])}" style="text-align:left">'
        notes = (f"{start}<small>{escaped(n)}</small></td></tr>" for n in self.notes)
        return "\n".join([*lines, "<tfoot>", *notes, "</tfoot>", "</table>"])


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def _filled(row: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    """The label stands at the left, and the others in the centre."""
    for place, (cell, width) in enumerate(zip(row, widths, strict=True)):
        spare = width - cell_len(cell)
        before = spare // 2 if place else 0
        yield " " * before + cell + " " * (spare - before)


def _as_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _in_latex(cell: Cell, longest_whole: str, longest_fraction: int) -> str:
    if isinstance(cell, str):
        return as_latex(printable(cell))
    opening, whole, fraction, closing = cell.parts
    if cell.stars:
        closing += f"$^{{{'*' * cell.stars}}}$"
    before = re.sub("[0-9]", "0", longest_whole[: -len(whole)])
    after = ("." + "0" * longest_fraction)[len(fraction) : longest_fraction]

    def within(command: str, text: str) -> str:
        return f"\\{command}{{{text}}}" if text else ""

    left = within("phantom", before) + within("llap", opening.replace("-", "$-$"))
    return left + whole + fraction + within("rlap", closing) + within("phantom", after)


def _in_html(row: Row, texts: Sequence[str], heading: bool) -> Iterator[str]:
    for place, (cell, text) in enumerate(zip(row, texts, strict=True)):
        style = f"text-align:{'center' if place else 'left'};padding:0.1em 0.8em"
        if isinstance(cell, Number):
            style += ";white-space:pre;font-family:monospace"
        tag = "th" if heading else "td"
        yield f'<{tag} style="{style}">{html.escape(text)}</{tag}>'
