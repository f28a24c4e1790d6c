"""JSON lines: an object on each line. Any line may bring a new key, or a new type for one."""

import itertools
import json
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from lineal.data.csv import text
from lineal.data.formats import spooled
from lineal.data.options import File
from lineal.errors import LinealError
from lineal.place import Place

MOST_KEYS = 10_000

_LEAST_PIECE_ROWS = 1024
_MOST_GAPS = 200  # for each value
_REMEDY = "Write one object on each line, as pandas' to_json(orient='records', lines=True) does."


class JsonLines(spooled.Spooled):
    """A file of JSON lines, with a column for each key."""

    def __init__(self, path: Path, name: str, options: File, cleanup: ExitStack) -> None:
        super().__init__(name, [], cleanup)
        positions: dict[str, int] = {}
        file = text.TextFile(path, name, options.encoding or "utf_8", 1)
        for first, lines in file.whole_lines(_REMEDY):
            rows = self._parsed(lines, first)
            for key in (keys := _keys(rows)):
                positions.setdefault(key, len(positions))
            if len(positions) > MOST_KEYS:
                raise LinealError(
                    f"{name} has more than {MOST_KEYS:,} different keys. Save the columns that "
                    "you need as CSV or Parquet."
                )
            step = max(_LEAST_PIECE_ROWS, spooled.PIECE_CELLS // max(1, len(keys)))
            for part in (rows[at : at + step] for at in range(0, len(rows), step)):
                own = keys if len(part) == len(rows) else _keys(part)
                if len(part) * len(own) > _MOST_GAPS * max(sum(map(len, part)), _LEAST_PIECE_ROWS):
                    raise LinealError(
                        f"{name} has so many rare keys that under 1 cell in {_MOST_GAPS} has a "
                        "value. Save the columns that you need as CSV or Parquet."
                    )
                self.keep_values(
                    len(part), {positions[key]: [row.get(key) for row in part] for key in own}
                )
        self.header += positions
        self.mixed_columns = range(len(positions))  # many writers put quotes around numbers
        if all(self._dtype(column).is_nested() for column in positions.values()):
            raise LinealError(
                f"{name} is a JSON document, and not a table of JSON lines. {_REMEDY}"
            )

    @property
    def description(self) -> str:
        return "JSON lines"

    def _parsed(self, lines: bytes, first: int) -> list[dict[str, Any]]:
        with suppress(ValueError, RecursionError):
            return msgspec.json.Decoder(dict[str, Any]).decode_lines(lines)
        # Slower, but it finds the line at fault, and takes the NaN that Python writes.
        found = []
        for number, line in enumerate(lines.split(b"\n"), first):
            if line.strip():
                try:
                    found.append(row := json.loads(line))
                except (ValueError, RecursionError):
                    row = None
                if not isinstance(row, dict):
                    place = Place(self.name, "line", number)
                    raise LinealError(f"{place} is not a whole JSON object. {_REMEDY}")
        return found


def _keys(rows: list[dict[str, Any]]) -> dict[str, None]:
    return dict.fromkeys(itertools.chain.from_iterable(rows))
