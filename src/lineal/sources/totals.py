"""Recognises a final row of totals, which would be an enormous outlier if it were fitted."""

import math
import re
from collections import Counter

from lineal.errors import LinealError, listed, quoted
from lineal.sources.options import option
from lineal.sources.reader import Reader
from lineal.sources.store import Chunk

_WORD = re.compile(
    r"(?i)\W*(?:(?:grand|sub)\W?)?(?:totals?|totale|totaal|sum|summe|gesamt\w*|average|mean)\b.{0,20}"
)
_LEAST_ROWS = 5  # with fewer, a row may well equal the others' sum by chance


class Totals:
    def __init__(self, reader: Reader) -> None:
        self.rows = 0
        self._reader = reader
        self._sums: Counter[str] = Counter()
        self._last: tuple[Chunk, dict[str, float]] | None = None

    def add(self, chunk: Chunk, sums: dict[str, float], last: dict[str, float]) -> None:
        if chunk.rows:
            self.rows += chunk.rows
            self._sums.update(sums)
            self._last = chunk, last

    def check(self) -> None:
        store = self._reader.store
        if self._last is None or self.rows < 3 or self._reader.options.footer is not None:
            return
        chunk, last = self._last
        others = {name: self._sums[name] - value for name, value in last.items() if value}
        # Shown values are rounded, so their total may be a little off.
        near = [name for name in others if math.isclose(last[name], others[name], rel_tol=5e-3)]
        if not near and store.typed:
            return
        fields = [str(field).strip() for field in chunk.last_row()]
        words = [
            field
            for column, field in enumerate(fields[: len(store.header)])
            if _WORD.fullmatch(field)
            and (near or (field == next(filter(None, fields)) and len(field) < 13))
            and (near or field not in store.sample(column)[: self.rows - 1])
        ]
        exact = [
            name
            for name in near
            if math.isclose(last[name], others[name], rel_tol=1e-9)
            and (abs(last[name]) >= 2 * self.rows or float(f"{last[name]:.3g}") != last[name])
        ]
        gaps = any(field in ("", "None", "nan") for field in fields) or len(fields) < len(
            store.header
        )
        if not words and not (self.rows > _LEAST_ROWS and len(exact) + gaps >= 2):
            return
        signs = [f"it says {quoted(word)}" for word in words[:1]]
        signs += [
            f"{last[n]:.15g} in column {quoted(n)} is the sum of the rows above" for n in near[:1]
        ]
        remedy = "Delete it."
        if not store.typed:
            remedy = f"Skip it with {option('footer', 1)}, or give 0 there if it is data."
        raise LinealError(
            f"{chunk.where(chunk.rows - 1)} is a row of totals: {listed(signs)}. {remedy}"
        )
