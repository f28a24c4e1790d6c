"""What absorbed effects add to new rows, and the rows of which they can say nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.data.batch import Batch
from lineal.design.design import Design
from lineal.design.effects import Effect, Effects
from lineal.design.keys import look_up
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block, LinearMap

# Of the sizes that make up a row's sum, which matters far from the training rows.
NULL_ROUNDING = 1e-12
_UNCONNECTED = "it joins levels that no training rows connect"
_ALIASED = "it differs in a term that is aliased, or that the effects absorb"


class Absorbed(NamedTuple):
    levels: list[Ints]  # for each effect, each row's level or else -1
    total: Floats  # of each row's estimates; it means nothing in a row that is refused
    refusals: list[tuple[Mask, str]]  # the first that marks a row is its reason


def absorbed_in(design: Design, batch: Batch, block: Block) -> Absorbed:
    effects = design.effects
    assert effects
    found = Absorbed([], np.zeros(batch.rows), [])
    for names, effect in zip(design.absorbed, effects.each, strict=True):
        found.levels.append(levels := _levels(effect, names, batch, design))
        np.add(found.total, effect.estimates.take(levels), out=found.total)
        if (unknown := levels < 0).any():
            found.refusals.extend(_unknown(unknown, names, batch, design))
    if not effects.identify_all:
        outside = _unidentified(design, effects, block, found.levels)
        found.refusals.append((outside, f"outside what the fit identifies: {_cause(effects)}"))
    return found


def _levels(effect: Effect, names: Sequence[str], batch: Batch, design: Design) -> Ints:
    if len(names) == 1:
        return look_up(effect.levels[0], batch, names[0], design)
    columns = zip(effect.crossing.values, names, strict=True)
    return effect.crossing.find([look_up(values, batch, name, design) for values, name in columns])


def _unknown(
    rows: Mask, names: Sequence[str], batch: Batch, design: Design
) -> list[tuple[Mask, str]]:
    """Says why some rows' level has no estimate. Ids go unnamed, as there may be millions."""
    assert design.effects
    name, singletons = ":".join(names), design.effects.singletons
    unseen = f"unseen level of {name}"
    if singletons is None:
        return [(rows, unseen)]
    if len(names) > 1:
        return [(rows, f"{unseen}, or one whose rows were dropped as singletons")]
    if name not in singletons:
        return [(rows, unseen)]
    dropped = rows & (look_up(singletons[name], batch, name, design) >= 0)
    why = f"no estimate for this level of {name}: its rows were dropped as singletons"
    return [(dropped, why), (rows, unseen)]


@np.errstate(all="ignore")
def _unidentified(design: Design, effects: Effects, block: Block, levels: Sequence[Ints]) -> Mask:
    gaps = np.zeros(len(block))
    for effect, codes in zip(effects.each, levels, strict=True):
        gaps += effect.null.take(codes)
    if not effects.null.any():
        return np.abs(gaps) > effects.slack
    gaps = np.abs(gaps + LinearMap(design.columns, effects.null, None).in_tiles(block))
    outside = gaps > effects.slack
    if len(rows := np.flatnonzero(outside)):
        part = block.take(rows)
        part = replace(part, numbers=np.abs(part.numbers), slopes=np.abs(part.slopes))
        sizes = LinearMap(design.columns, np.abs(effects.null), None).in_tiles(part)
        outside[rows] = gaps[rows] > effects.slack + NULL_ROUNDING * sizes
    return outside


def _cause(effects: Effects) -> str:
    if effects.connected:
        return _ALIASED
    return f"{_UNCONNECTED}, or {_ALIASED}" if effects.null.any() else _UNCONNECTED
