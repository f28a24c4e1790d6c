"""Sets a fifth of the sample aside, to score a formula that was chosen without it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.errors import LinealError, counted, option, quoted
from lineal.formula.parser import spelled
from lineal.linalg.arrays import Array, Mask
from lineal.searching.columns import Roles
from lineal.searching.sampling import row_hashes

LEAST_ROWS = 30
_LEAST_SCORED = 5
_SHARE = 0.2
_FEW_TARGETS = 20
_MANY_COPIES = 5


class Split(NamedTuple):
    """The rows on which a formula is chosen, and those on which it is scored."""

    training: pl.DataFrame
    held_out: pl.DataFrame
    description: str
    copies_together: bool  # whether equal rows were taken for copies of one observation


def _last_fifth(keys: Array) -> Mask:
    """Returns the rows with the greatest keys: as near to a fifth as whole keys allow."""
    distinct, counts = np.unique(keys, return_counts=True)
    from_here = np.cumsum(counts[::-1])[::-1]
    first = 1 + int(np.abs(from_here[1:] - _SHARE * len(keys)).argmin())
    return np.asarray(keys >= distinct[first])


def _copies_are_chance(rows: pl.DataFrame, target: Sequence[str], hashes: Array) -> bool:
    """Whether equal rows are separate observations, as where all columns have few values."""
    few = rows[list(target)].n_unique() <= _FEW_TARGETS
    return few and _MANY_COPIES * len(np.unique(hashes)) < len(rows)


def _keys_of(rows: pl.DataFrame, role: str, name: str, seed: int) -> Array:
    column = rows[name]
    if column.has_nulls():
        raise LinealError(
            f"Column {quoted(name)} has gaps, and {option(role)} needs a value in each row. "
            f"Fill them in, or skip them with {option('where', f'!missing({spelled(name)})')}."
        )
    if column.n_unique() == 1:
        raise LinealError(
            f"Column {quoted(name)} has only one value, so none can be held out. Leave out "
            f"{option(role)}."
        )
    return column.to_physical().to_numpy() if role == "time" else row_hashes(rows[[name]], seed)


def split_rows(
    rows: pl.DataFrame, target: Sequence[str], names: Sequence[str], roles: Roles, seed: int
) -> Split:
    """Splits by time, by group, or by a hash of the target's columns and the candidates.

    The rows come out in the order of that hash, so that their order in the table has no effect.
    """
    if roles.time and rows[roles.time].null_count() < len(rows):
        rows = rows.filter(rows[roles.time].is_not_null())  # they are neither earlier nor later
    priorities = np.arange(len(rows))  # a sample comes shuffled
    hashes = row_hashes(rows[[*target, *names]], seed)
    order = np.lexsort((row_hashes(rows, seed), hashes))
    rows, hashes, priorities = rows[order], hashes[order], priorities[order]
    keys = priorities if _copies_are_chance(rows, target, hashes) else hashes
    if (distinct := len(np.unique(keys))) < LEAST_ROWS:
        raise LinealError(
            f"A search needs at least {LEAST_ROWS} different rows, since it scores its formula on "
            f"a fifth of them, and there are {distinct}. Write a short formula for fit instead."
        )
    masks, words = [], []
    if roles.time:
        masks.append(_last_fifth(_keys_of(rows, "time", roles.time, seed)))
        words.append(f"the latest by {roles.time}")
    if roles.groups:
        masks.append(_last_fifth(_keys_of(rows, "groups", roles.groups, seed)))
        words.append(f"whole groups of {roles.groups}")
    masks = masks or [_last_fifth(keys)]
    held, training = np.all(masks, axis=0), ~np.any(masks, axis=0)
    # A row may have been copied into another group. With few targets, that is a coincidence.
    if rows[list(target)].n_unique() > _FEW_TARGETS:
        held &= ~np.isin(hashes, hashes[training])
    description = " in ".join(words) or "drawn at random"
    if held.sum() < _LEAST_SCORED or training.sum() < LEAST_ROWS // 2:
        raise LinealError(
            f"Holding out {description} leaves {counted(int(training.sum()), 'row')} to search on "
            f"and {held.sum():,} to score, which is too few. Give more rows, or finer times or "
            "groups."
        )
    return Split(rows.filter(training), rows.filter(held), description, keys is hashes)
