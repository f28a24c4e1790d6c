"""The rows on which a search works: all of a small table, or a sample from one pass over it."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.clock_key import clock_key
from lineal.data.batch import Batch, ColumnType, StrayWord
from lineal.data.checks.audit import Auditor
from lineal.data.checks.summary import Condition
from lineal.data.table import Table
from lineal.data.texts import Texts
from lineal.design.design import Design
from lineal.design.label_checks import check_ids
from lineal.design.selection import RowCounts, refuse_undefined, usable_rows
from lineal.errors import option
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.searching.columns import Bound, most_levels

Hashes = NDArray[np.uint64]

MOST_ROWS = 50_000
_MOST_CELLS = 2_500_000
_LEAST_ROWS = 5000  # however wide the table is
MICROSECONDS_A_DAY = 86_400e6
_GLIMPSED_ROWS = 256
_DROPPED_BITS = 16  # of a number that is hashed, since parsers differ in the last of them


class Drawn(NamedTuple):
    """Some of the usable rows, with what must be known of them all."""

    rows: pl.DataFrame
    priorities: Hashes  # the rows with the least of these are kept
    counts: RowCounts
    least: float  # of the target
    levels: Mapping[str, frozenset[str | float]]  # what each column could have as a category
    counters: frozenset[str]  # the columns that hold the row's number, from 0 or 1


def _mixed(values: Hashes) -> Hashes:
    """Scrambles the bits, as the last step of SplitMix64 does."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _text_hashes(texts: Iterable[str]) -> Hashes:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    digests = (hashlib.blake2b(each, digest_size=8).digest() for each in encoded)
    return np.frombuffer(b"".join(digests), "<u8")


def row_hashes(rows: pl.DataFrame, seed: int) -> Hashes:
    """Hashes each row's values, alike in any order of the rows and the columns."""
    total = np.zeros(len(rows), np.uint64)
    for column in rows:
        if isinstance(column.dtype, pl.Enum):
            known = _text_hashes([*column.dtype.categories, ""])
            bits = known[column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()]
        else:
            numbers = column.to_physical().cast(pl.Float64).fill_null(np.inf).to_numpy() + 0.0
            half = np.uint64(1 << (_DROPPED_BITS - 1))
            bits = (numbers.view(np.uint64) + half) >> np.uint64(_DROPPED_BITS)
        total += _mixed(bits + _text_hashes([f"{seed} {column.name}"]))
    return _mixed(total)


def _column(batch: Batch, name: str, design: Design) -> pl.Series:
    if name in batch.labels:
        codes, values = design.matchable(batch.labels[name])
        used, places = np.unique(codes, return_inverse=True)
        texts = [values[code] if code >= 0 else None for code in used.tolist()]
        return pl.Series(name, texts, pl.String).gather(places)
    kind = design.types[name].kind
    numbers = batch.numbers.get(clock_key(name), batch.numbers[name])
    column = pl.Series(name, numbers, pl.Float64, nan_to_null=True)
    if kind == "date":
        return (column * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return column.cast(pl.Boolean) if kind == "boolean" else column


def _levels(batch: Batch, name: str, design: Design) -> frozenset[str | float]:
    """Returns a column's labels or whole numbers, until they are too many."""
    if name in batch.numbers:
        values = batch.numbers[name]
        if (values[:_GLIMPSED_ROWS] % 1 > 0).any():
            return frozenset()
        whole = np.unique(values[np.floor(values) == values])
        return frozenset(whole[: most_levels() + 1].tolist())
    labels = design.matchable(batch.labels[name])
    codes = np.flatnonzero(np.bincount(labels.codes + 1)[1:])
    return frozenset(labels.values[code] for code in codes[: most_levels() + 1].tolist())


def _of_batch(design: Design, size: int, seed: int, batch: Batch) -> Drawn:
    batch, counts = usable_rows(batch, design, "impute")
    assert batch.index is not None
    target = design.evaluate(design.target, batch)
    if (undefined := ~np.isfinite(target)).any():
        refuse_undefined(design, batch, [(design.target, undefined)])
    # By the row's number: by its values, all the copies of a row would share a priority.
    priorities = _mixed(batch.index.astype(np.uint64) + _text_hashes([str(seed)]))
    kept = np.argpartition(priorities, size)[:size] if batch.rows > size else np.arange(batch.rows)
    few = batch.take(kept)
    assert few.index is not None
    counters = (
        name
        for name, values in few.numbers.items()
        if any(np.array_equal(values, few.index + first) for first in (0, 1))
    )
    return Drawn(
        pl.DataFrame([_column(few, name, design) for name in design.types]),
        priorities[kept],
        counts,
        float(target.min(initial=np.inf)),
        {name: _levels(batch, name, design) for name in design.inputs},
        frozenset(counters),
    )


def _joined(size: int, first: Drawn, second: Drawn) -> Drawn:
    rows = pl.concat([first.rows, second.rows])
    priorities = np.concatenate([first.priorities, second.priorities])
    if len(priorities) > size:
        kept = np.argpartition(priorities, size)[:size]
        rows, priorities = rows[kept], priorities[kept]
    levels = {
        name: found if len(found) > most_levels() else found | second.levels[name]
        for name, found in first.levels.items()
    }
    counts, least = first.counts + second.counts, min(first.least, second.least)
    return Drawn(rows, priorities, counts, least, levels, first.counters & second.counters)


def _as_categories(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Casts text to categories, since a few of the labels could pass for numbers or dates."""
    levels = {name: pl.Enum(rows[name].drop_nulls().unique().sort()) for name in names}
    return pl.DataFrame([c.cast(levels[c.name]) if c.name in levels else c for c in rows])


def draw_sample(table: Table, bound: Bound, seed: int, as_is: bool) -> Drawn:
    """Draws the sample in one pass, which also refuses the data that a fit would refuse."""
    if polars_is_lost():
        raise needs_polars("A search", "Search in the parent process")
    design, groups = bound.design, bound.roles.groups
    size = min(MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // len(design.types)))
    condition = Condition(design.where.columns, design.meets) if design.where else None
    exempt = design.types.keys() - {*design.target.columns, *design.measured}
    auditor = None if as_is else Auditor(design.weights, exempt, condition)
    source = table.audited(auditor, [*design.types]).numbering(None)
    join = functools.partial(_joined, size)
    try:
        work = functools.partial(_of_batch, design, size, seed)
        parts: Iterable[Drawn] = source.map(design.types, work, fitting=True, combine=join)
        found: Drawn = functools.reduce(join, parts)
    except StrayWord as stray:
        if stray.column == groups and design.types[groups].kind != "label":
            # Codes may begin as numbers and go on with letters.
            as_text = replace(design, types={**design.types, groups: ColumnType("label")})
            return draw_sample(table, replace(bound, design=as_text), seed, as_is)
        if stray.column in design.inputs:
            stray.args = (
                f"{stray} Or leave it out, with {option('exclude', stray.column)}. If it holds "
                "codes, make it a categorical column of a frame or a Parquet file.",
            )
        elif stray.column in design.target.columns:
            stray.args = (f"{stray} A search needs a target of numbers, or of true and false.",)
        raise
    if not found.counts.used:
        raise found.counts.nothing_usable(table.name)
    rows = found.rows[np.argsort(found.priorities)]
    labels = [name for name, kind in design.types.items() if kind.kind == "label"]
    if groups in labels:
        ids = rows[groups].drop_nulls().unique(maintain_order=True).cast(pl.String)
        check_ids(groups, Texts.of_series(ids), design.types[groups], table)
    return found._replace(rows=_as_categories(rows, labels), priorities=np.sort(found.priorities))
