"""Which fold a row is in, and a summary of each fold from one pass."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, check_whole, option, quoted
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block, NotFinite
from lineal.linalg.merging import renumbered
from lineal.linalg.moments import Moments, summarise
from lineal.linalg.origin import Origin
from lineal.linalg.solution import Solution

_PATTERN_CELLS = 1 << 12
_MOST_FOLDS = 10_000  # each has a summary and a fit of its own
# Why a forward fold is not scored.
FEW_ROWS = "the earlier rows are fewer than two for each coefficient"
ONE_TIME = "the earlier rows have a single time, which cannot choose alpha"


class Folding(NamedTuple):
    """A division of the input rows into folds."""

    count: int  # type: ignore[assignment]
    of: Callable[[Ints], Ints]  # from the numbers of input rows to their folds
    forward: bool = False  # whether a fold is scored by a fit on only those before it

    def trains(self, folds: Ints, scored: Ints | int) -> Mask:
        """Whether the rows of `folds` belong to the fit that predicts those of `scored`."""
        found: Mask = folds < scored if self.forward else folds != scored
        return found


class OneTime(LinealError):
    """All the rows have the same time."""


ONE_FOLD = Folding(1, np.zeros_like)


def _check_count(count: int) -> None:
    if count > _MOST_FOLDS:
        raise LinealError(f"{count:,} folds are too many. Use at most {_MOST_FOLDS:,}.")


def shuffled(count: int, seed: int) -> Folding:
    """Returns random folds.

    Each run of `count` rows is dealt out in a random order, which needs no total of rows.
    """
    _check_count(count)
    rng = np.random.default_rng(seed)
    deals = rng.random((_PATTERN_CELLS // count + 1, count)).argsort(axis=1)
    salt = rng.integers(0, 2**63, dtype=np.uint64)

    def of(index: Ints) -> Ints:
        run, place = np.divmod(index, count)
        mixed = (run.astype(np.uint64) + salt) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        chance = (mixed >> np.uint64(33)).astype(np.intp)
        folds: Ints = deals[chance % len(deals), (place + chance // len(deals)) % count]
        return folds

    return Folding(count, of)


def grouped(count: int, seed: int, groups: Ints) -> Folding:
    """Returns random folds of whole groups.

    Groups are numbered in the order in which they appear.
    """
    _check_count(count)
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) < count:
        raise LinealError(
            f"{count} folds need that many groups, and there are {len(first)}. Use fewer folds."
        )
    by_group = (
        np.random.default_rng(seed).permutation(len(first))[first.argsort().argsort()] % count
    )
    return Folding(count, by_group.astype(np.min_scalar_type(count))[codes].take)


def forward(times: Floats, firsts: Floats) -> Folding:
    """Returns folds that follow one another in time.

    `times` has one for each input row, and `firsts` the one at which each fold begins.
    """
    _check_count(len(firsts) - 1)
    folds = firsts[1:].searchsorted(times, "right").astype(np.min_scalar_type(len(firsts)))
    return Folding(len(firsts), folds.take, forward=True)


def fold_numbers(rows: int, folds: int = 10, seed: int = 0) -> Ints:
    """Return the fold, from 0, that `cross_validate` and the penalties give each input row.

    Args:
        rows: The number of rows in the data.
        folds: The number of folds.
        seed: The seed of the cross-validation or the penalty.

    Examples:
        >>> np.bincount(fold_numbers(25, folds=5)).tolist()
        [5, 5, 5, 5, 5]
    """
    for name, value, least in (("rows", rows, 0), ("folds", folds, 2), ("seed", seed, 0)):
        check_whole(name, value, least)
    return shuffled(folds, seed).of(np.arange(rows))


def folds_of(block: Block, folding: Folding) -> Ints:
    assert block.index is not None
    return folding.of(block.index)


def _split(block: Block, folding: Folding) -> Iterator[tuple[int, Block]]:
    folds = folds_of(block, folding)
    for fold in np.flatnonzero(np.bincount(folds)).tolist():
        yield fold, block.take(np.flatnonzero(folds == fold))


@np.errstate(all="ignore")
def fold_moments(
    dataset: Dataset, folding: Folding, origin: Origin, dummies: bool = False
) -> dict[int, Moments]:
    """Returns the sums of each fold that has rows, in order.

    With `dummies`, every term is a dense column.
    """
    cells, columns = dataset.cells_in_memory, dataset.columns if dummies else None

    def run(block: Block) -> dict[int, Moments]:
        if columns:
            numbers = columns.expanded(block)[:, int(columns.intercept) :]
            block = Block(numbers, block.target, block.weights, index=block.index)
        return {fold: summarise(part, origin, cells) for fold, part in _split(block, folding)}

    def both(a: dict[int, Moments], b: dict[int, Moments]) -> dict[int, Moments]:
        return a | b | {fold: a[fold] + b[fold] for fold in a.keys() & b.keys()}

    def each_renumbered(
        parts: dict[int, Moments], places: Sequence[Ints], sizes: Sequence[int]
    ) -> dict[int, Moments]:
        return {fold: renumbered(part, places, sizes) for fold, part in parts.items()}

    try:
        found = dataset.reduce(run, both, renumber=each_renumbered, unchecked=True).value
    except NotFinite:
        raise too_large() from None
    return dict(sorted(found.items()))


def too_large() -> LinealError:
    return LinealError("Values above 1e150 are too large to be squared. Rescale them.")


def all_but_each(parts: Sequence[Moments]) -> Iterator[Moments]:
    """Yields the sum of all the parts but each.

    It adds the others, since subtracting one from the total would cancel digits.
    """
    after = list(itertools.accumulate(parts[:0:-1]))
    before: list[Moments] = []
    for part in parts:
        yield functools.reduce(operator.add, [*before, *after[-1:]])
        before, after = [before[0] + part if before else part], after[:-1]


def training_moments(parts: Sequence[Moments], forward: bool) -> Iterator[Moments]:
    """Yields the summary behind each fold's fit. Going forward, the first fold has none."""
    return itertools.accumulate(parts[:-1]) if forward else all_but_each(parts)


def has_few_rows(solution: Solution) -> bool:
    """Whether an unpenalised fit's own error would outweigh the noise, and so swamp a score."""
    return solution.df_resid < solution.rank


def rising(ranks: Mapping[int, int]) -> list[int]:
    """Returns the forward folds whose rows add to the rank of the fit before them."""
    return [fold for fold, rank in ranks.items() if ranks.get(fold + 1, rank) > rank]


def nothing_scored(why: str) -> LinealError:
    return LinealError(
        f"No forward fold can be scored: even for the last, {why}. Use more folds, more rows or "
        "a simpler model."
    )


def require_times(count: int, column: str) -> None:
    if count < 2:
        raise OneTime(
            f"Forward folds need at least two times, and {quoted(column)} is the same in every "
            f"usable row. Add later rows, or leave out {option('time')}."
        )


def require_folds(count: int) -> None:
    if count < 2:
        raise LinealError(
            "Cross-validation needs usable rows in at least two folds. Add more rows."
        )
