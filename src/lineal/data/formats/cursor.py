"""The rows that a database cursor has yet to give."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from lineal.data.faults import cause_of
from lineal.data.formats import spooled
from lineal.errors import LinealError
from lineal.place import IN_MEMORY

_FIRST_ROWS = 1000
_AGAIN = "Execute the query, and pass the cursor before anything is fetched from it."


class Cursor(spooled.Spooled):
    """Any cursor of Python's DB-API. Columns are typed by their values, as SQLite needs."""

    def __init__(self, cursor: Any, cleanup: ExitStack) -> None:
        # Some server-side cursors have no description until the first fetch.
        if not (rows := _fetched(cursor, _FIRST_ROWS)):
            raise LinealError(
                f"The cursor has no rows: its query found none, or they have been read. {_AGAIN}"
            )
        described = getattr(cursor, "description", None)
        names = [each[0] for each in described] if described else cursor.keys()  # SQLAlchemy
        super().__init__(IN_MEMORY, list(map(str, names)), cleanup)
        while rows:
            if isinstance(rows[0], Mapping):
                rows = [[row[name] for name in self.header] for row in rows]
            self.keep_values(len(rows), dict(enumerate(zip(*rows, strict=True))))
            rows = _fetched(cursor, max(_FIRST_ROWS, spooled.PIECE_CELLS // len(self.header)))


def _fetched(cursor: Any, rows: int) -> Any:
    try:
        return cursor.fetchmany(rows)
    except Exception as error:  # each driver has errors of its own
        raise LinealError(
            f"The cursor cannot give its rows ({cause_of(error)}). {_AGAIN}"
        ) from error
