"""The estimates of absorbed effects as they are saved: packed arrays, however many the levels."""

import numpy as np
from msgspec import Struct

from lineal.data import distinct
from lineal.data.batch import ColumnType
from lineal.data.texts import Texts
from lineal.design.design import Design
from lineal.design.effects import Effect, Effects, KeyValues, as_values
from lineal.export.document import Number, Size, from_bytes, require, to_bytes

_WRONG = "its absorbed effects are wrong"


class SavedIds(Struct, omit_defaults=True):
    """Distinct ids: rising float64, or UTF-8 texts end to end with their `lengths` as uint32."""

    values: bytes
    lengths: bytes | None = None


class SavedEffect(Struct, omit_defaults=True):
    ids: list[SavedIds]  # for each column
    estimates: bytes
    mean: Number
    codes: list[bytes] = []  # for each of several columns, each level's id, as uint32
    null: bytes | None = None


class SavedEffects(Struct, omit_defaults=True):
    each: list[SavedEffect]
    means: bytes
    null: bytes
    slack: Size
    connected: bool = False
    singletons: dict[str, SavedIds] | None = None


def saved_ids(ids: distinct.Values) -> SavedIds:
    if not isinstance(ids, Texts):
        return SavedIds(to_bytes(ids))
    offsets = ids.buffers[0]
    text = memoryview(ids.array.buffers()[2])[offsets[0] : offsets[-1]]
    return SavedIds(bytes(text), np.diff(offsets).astype("<u4").tobytes())


def ids_from(saved: SavedIds, kind: ColumnType) -> KeyValues:
    require((saved.lengths is not None) == (kind.kind == "label"), _WRONG)
    if saved.lengths is None:
        numbers = from_bytes(saved.values, -1)
        exact = len(numbers) and np.abs(numbers).max() < 2.0**53
        require(exact and (np.diff(numbers) > 0).all(), _WRONG)
        return numbers
    import pyarrow as pa

    offsets = np.append(0, np.frombuffer(saved.lengths, "<u4").cumsum(dtype=np.int64))
    require(len(offsets) > 1 and offsets[-1] == len(saved.values), _WRONG)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(saved.values)]
    texts = Texts(pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers))
    texts.array.validate(full=True)
    require(len(distinct.distinct(texts)) == len(texts), _WRONG)
    return texts.series()


def _saved_effect(effect: Effect, with_null: bool) -> SavedEffect:
    crossed = len(effect.levels) > 1
    columns = effect.crossing.values if crossed else effect.levels
    return SavedEffect(
        [saved_ids(as_values(ids)) for ids in columns],
        to_bytes(effect.estimates),
        effect.mean,
        [codes.astype("<u4").tobytes() for codes in effect.crossing.codes] if crossed else [],
        to_bytes(effect.null) if with_null else None,
    )


def _effect(saved: SavedEffect, names: tuple[str, ...], design: Design) -> Effect:
    levels = [ids_from(ids, design.types[name]) for ids, name in zip(saved.ids, names, strict=True)]
    require(len(saved.codes) == (len(names) if len(names) > 1 else 0), _WRONG)
    size = len(estimates := from_bytes(saved.estimates, -1))
    for column, packed in enumerate(saved.codes):
        ids, codes = levels[column], np.frombuffer(packed, "<u4")
        require(codes.max() < len(ids), _WRONG)
        levels[column] = ids[codes] if isinstance(ids, np.ndarray) else ids.gather(codes)
    require(all(len(ids) == size for ids in levels), _WRONG)
    null = np.zeros(size) if saved.null is None else from_bytes(saved.null, size)
    effect = Effect(tuple(levels), estimates, null, saved.mean)
    require(len(names) == 1 or len(effect.crossing) == size, _WRONG)
    return effect


def _saved_singletons(design: Design, effects: Effects) -> dict[str, SavedIds] | None:
    """Returns only the ids that have no estimate."""
    if effects.singletons is None:
        return None
    found = {}
    for name, ids in effects.singletons.items():
        kept = as_values(effects.each[design.absorbed.index((name,))].levels[0])
        dropped = np.flatnonzero(distinct.Index(kept).find(seen := as_values(ids)) < 0)
        if len(dropped):
            found[name] = saved_ids(seen.take(dropped))
    return found


def saved_effects(design: Design, effects: Effects) -> SavedEffects:
    return SavedEffects(
        [_saved_effect(effect, not effects.identify_all) for effect in effects.each],
        to_bytes(effects.means),
        to_bytes(effects.null),
        float(effects.slack),
        bool(effects.connected),
        _saved_singletons(design, effects),
    )


def effects_from(saved: SavedEffects, design: Design) -> Effects:
    """Returns the effects, or raises where they do not fit the design."""
    require(len(saved.each) == len(design.absorbed), _WRONG)
    singletons = None
    if saved.singletons is not None:
        require(all((name,) in design.absorbed for name in saved.singletons), _WRONG)
        singletons = {
            name: ids_from(ids, design.types[name]) for name, ids in saved.singletons.items()
        }
    pairs = zip(saved.each, design.absorbed, strict=True)
    effects = Effects(
        tuple(_effect(effect, names, design) for effect, names in pairs),
        from_bytes(saved.means, len(design.names)),
        from_bytes(saved.null, len(design.names)),
        saved.slack,
        saved.connected,
        singletons,
    )
    require(effects.identify_all or all(each.null is not None for each in saved.each), _WRONG)
    return effects
