"""How a result with many fits prints, and shows in a notebook."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from lineal.errors import printable
from lineal.formatting import Table, bullets


class Overview(NamedTuple):
    """A heading, a table and notes."""

    heading: str
    table: Table
    notes: Sequence[str]

    def text(self) -> str:
        parts = printable(self.heading), self.table.text(), "\n".join(bullets(self.notes))
        return "\n\n".join(filter(None, parts))

    def html(self) -> str:
        heading = html.escape(printable(self.heading))
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return f"<div><p><b>{heading}</b></p>{self.table.html()}<ul>{notes}</ul></div>"
