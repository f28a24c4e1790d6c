"""Numbers distinct values without a sort: by a table over their range, or by hashing.

Text is read eight bytes at a time. `words_in[i]` is the little-endian word that begins at byte i,
and text number r lies between `offsets_in[r]` and `offsets_in[r + 1]`.
"""

from typing import Any

import numpy as np

from lineal.linalg.arrays import Array, Ints
from lineal.linalg.backends.numba.simd import inlined, kernel, prefetch_near

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ALL = np.uint64(0xFFFFFFFFFFFFFFFF)
_HALF = np.uint64(32)
_AHEAD = 16  # rows, for which a table's lines are asked for early


@kernel
def mark_steps(values_in: Array, low: float, present: Array) -> float:
    """Marks each value's distance from `low`. Returns 0 at one that is not whole, and else 1."""
    for row in range(len(values_in)):
        value = float(values_in[row])
        step = int(value - low)
        if low + step != value:
            return 0.0
        present[np.uintp(step)] = True
    return 1.0


@kernel
def find_steps(values_in: Array, low: float, table: Ints, codes: Ints) -> None:
    """codes = table[values − low], or −1 where that is no place in it."""
    for row in range(len(values_in)):
        value, code = float(values_in[row]), np.int32(-1)
        if 0 <= value - low < len(table) and low + int(value - low) == value:
            code = table[np.uintp(int(value - low))]
        codes[row] = code


@kernel
def mark_integers(values_in: Ints, low: int, present: Array) -> None:
    for row in range(len(values_in)):
        present[np.uintp(values_in[row] - low)] = True


@kernel
def find_integers(values_in: Ints, low: int, table: Ints, codes: Ints) -> None:
    size = np.uintp(len(table))
    for row in range(len(values_in)):
        step = np.uintp(values_in[row] - low)
        codes[row] = table[step] if step < size else -1


@inlined
def _mixed(word: Any) -> Any:
    word = (word ^ (word >> _HALF)) * _GOLDEN
    return (word ^ (word >> _HALF)) * _GOLDEN


@inlined
def _slot(key: Any, slots: Ints, known: Array) -> Any:
    """Where the key's code stands, or else the empty slot that it would take."""
    mask = np.uint64(len(slots) - 1)
    slot = (_mixed(key) >> _HALF) & mask
    while slots[slot] >= 0 and known[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def enter_keys(
    keys: Array, slots: Ints, known: Array, count: int, codes: Ints
) -> tuple[float, float]:
    """Gives each new key the next code, until `known` is full. Returns the keys done and known."""
    address, last = np.intp(slots.ctypes.data), len(keys) - 1
    for row in range(len(keys)):
        ahead = np.intp(_mixed(keys[np.uintp(min(row + _AHEAD, last))]) >> _HALF)
        prefetch_near(address + 4 * (ahead & (len(slots) - 1)))
        slot = _slot(keys[row], slots, known)
        if slots[slot] < 0:
            if count == len(known):
                return float(row), float(count)
            slots[slot], known[count] = count, keys[row]
            count += 1
        codes[row] = slots[slot]
    return float(len(keys)), float(count)


@kernel
def find_keys(keys: Array, slots: Ints, known: Array, codes: Ints) -> None:
    for row in range(len(keys)):
        codes[row] = slots[_slot(keys[row], slots, known)]


@kernel
def find_rows(codes: Ints, rows: Ints) -> None:
    """The first row of each code, where codes are in the order of their first rows."""
    count = 0
    for row in range(len(codes)):
        if codes[row] == count:
            rows[count] = row
            count += 1


@inlined
def _word(words: Array, at: int, end: int) -> Any:
    """Up to eight bytes from `at`, which is before `end`."""
    start = min(at, len(words) - 1)
    word = words[np.uintp(start)] >> np.uint64(8 * (at - start))
    return word & (_ALL >> np.uint64(64 - 8 * min(end - at, 8)))


@kernel
def hash_texts(offsets_in: Ints, words_in: Array, seed: int, keys: Array) -> None:
    for row in range(len(keys)):
        at, end = offsets_in[row], offsets_in[row + 1]
        key = _mixed(np.uint64(end - at + (seed << 32)))
        if end - at >= 8:
            while at < end - 8:
                key, at = _mixed(key ^ words_in[np.uintp(at)]), at + 8
            key ^= words_in[np.uintp(end - 8)]
        elif at < end:
            key ^= _word(words_in, at, end)
        keys[row] = key


@kernel
def leading_words(offsets_in: Ints, words_in: Array, skipped: int, out: Array) -> None:
    for row in range(len(out)):
        at, end = offsets_in[row] + skipped, offsets_in[row + 1]
        out[row] = _word(words_in, at, end) if at < end else np.uint64(0)


@kernel
def confirm_texts(
    offsets_in: Ints, words_in: Array, their_offsets_in: Ints, their_words_in: Array, codes: Ints
) -> None:
    """Makes a code −1 unless the row's text is the one that it names."""
    places, letters = np.intp(their_offsets_in.ctypes.data), np.intp(their_words_in.ctypes.data)
    for row in range(len(codes)):
        if row + 2 * _AHEAD < len(codes):
            prefetch_near(places + 8 * codes[np.uintp(row + 2 * _AHEAD)])
            soon = np.uintp(max(codes[np.uintp(row + _AHEAD)], 0))
            prefetch_near(letters + their_offsets_in[soon])
        if codes[row] < 0:
            continue
        at, end = offsets_in[row], offsets_in[row + 1]
        code = np.uintp(codes[row])
        other, stop = their_offsets_in[code], their_offsets_in[code + np.uintp(1)]
        same = end - at == stop - other
        if same and end - at >= 8:
            unlike = words_in[np.uintp(end - 8)] ^ their_words_in[np.uintp(stop - 8)]
            while at < end - 8 and not unlike:
                unlike = words_in[np.uintp(at)] ^ their_words_in[np.uintp(other)]
                at, other = at + 8, other + 8
            same = unlike == 0
        elif same and at < end:
            same = _word(words_in, at, end) == _word(their_words_in, other, stop)
        if not same:
            codes[row] = -1
