"""How a result with many fits prints, and shows in a notebook."""

from collections.abc import Sequence
from typing import NamedTuple

from lineal.errors import printable
from lineal.formatting import Table, bullets, escaped, for_notebook, html_bullets


class Overview(NamedTuple):
    """A heading, a table and notes."""

    heading: str
    table: Table
    notes: Sequence[str]

    def text(self) -> str:
        parts = printable(self.heading), self.table.text(), "\n".join(bullets(self.notes))
        return "\n\n".join(filter(None, parts))

    def html(self) -> str:
        heading = f"<p><b>{escaped(self.heading)}</b></p>"
        return for_notebook(heading + self.table.html() + html_bullets(self.notes))
