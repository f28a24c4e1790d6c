"""What scale, poly, bs and ns learn from values that each stand for several rows."""

from dataclasses import replace

import numpy as np

from lineal.formula import bases
from lineal.formula.quantiles import Sieve, Sifted, Sketch
from lineal.linalg.arrays import Floats


def summarise(
    function: str, width: int, capacity: int, values: Floats, counts: Floats
) -> bases.Seen:
    """As `bases.summarise` of each value repeated by its count."""
    if function in bases.SPLINES:
        return _sketch(values, counts, capacity)
    distinct, places = np.unique(values, return_inverse=True)
    found = bases.Distribution(distinct, np.bincount(places, counts).astype(np.float64), width)
    return found + bases.Distribution.of(values[:0], width)  # a sum is compressed


def sift(sieve: Sieve, values: Floats, counts: Floats) -> Sifted:
    """As the sieve's own call on each value repeated by its count."""
    cells = sieve.edges.searchsorted(values, "left") + sieve.edges.searchsorted(values, "right")
    totals, kept = np.bincount(cells, counts, len(sieve.keeps)), sieve.keeps[cells]
    return Sifted(totals.astype(np.int64), _sketch(values[kept], counts[kept], sieve.capacity))


def _sketch(values: Floats, counts: Floats, capacity: int) -> Sketch:
    """A value on level k stands for 2^k, so it goes on the level of each bit of its count."""
    whole = counts.astype(np.int64)
    bits = range(int(whole.max(initial=1)).bit_length())
    levels = tuple((values[(whole >> bit) & 1 == 1],) for bit in bits)
    # A sketch without slack takes all of its values to be on level 0.
    slack = int(len(levels) > 1)
    return replace(Sketch.of(values, capacity), levels=levels, count=int(whole.sum()), slack=slack)
