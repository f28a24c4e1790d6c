"""Double-double arithmetic: about 32 digits, held as the sum of a high and a low float64.

Sums and products follow Knuth and Dekker. Matrix products follow Ozaki: the factors are cut into
slices so short that BLAS multiplies and adds them without rounding. That holds for
any IEEE float64 product, so the parts may be arrays or, except in `sums_by_cell`, tensors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.tensors import is_tensor, library, pieces

_EXPONENT_BITS = 0x7FF << 52
_CACHED_CELLS = 1 << 15


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and its exact error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Floats) -> tuple[Floats, Floats]:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


class Double:
    __slots__ = ("high", "low")

    def __init__(self, high: Any, low: Any = None) -> None:
        if low is None and isinstance(high, float):
            low = 0.0
        elif low is None:
            low = high.new_zeros(high.shape) if is_tensor(high) else np.zeros(high.shape)
        self.high: Floats = high
        self.low: Floats = low

    def map(self, rearrange: Callable[[Any], Any]) -> "Double":
        """Apply an operation that rounds nothing, such as a reshape."""
        return Double(rearrange(self.high), rearrange(self.low))

    @property
    def T(self) -> "Double":
        return Double(self.high.T, self.low.T)

    def __getitem__(self, index: Any) -> "Double":
        return Double(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: "Double") -> None:
        self.high[index], self.low[index] = value.high, value.low

    def __neg__(self) -> "Double":
        return Double(-self.high, -self.low)

    def __add__(self, other: "Double") -> "Double":
        if type(self.high) is np.ndarray and self.high.size > _CACHED_CELLS:
            return _sum_in_strips(self, other)
        return _sum(self, other)

    def __sub__(self, other: "Double") -> "Double":
        return self + -other

    def __mul__(self, other: "Double") -> "Double":
        product = self.high * other.high
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        error = ((a * c - product) + a * d + b * c) + b * d
        return _normalised(product, error + (self.high * other.low + self.low * other.high))

    def folded(self) -> "Double":
        """The sum over the first axis, by halves, so that it takes few calls. Overwrites self."""
        stack = self
        while (count := len(stack.high)) > 1:
            half = count // 2
            stack[:half] = stack[:half] + stack[count - half :]
            stack = stack[: count - half]
        return stack[0]

    def sqrt(self) -> "Double":
        root = Double(library(self.high).sqrt(self.high))
        return _normalised(root.high, (self - root * root).high / (2 * root.high))

    def reciprocal(self) -> "Double":
        guess = Double(1 / self.high)
        return _normalised(guess.high, (Double(1.0) - self * guess).high * guess.high)


def _sum(a: Double, b: Double) -> Double:
    total, error = two_sum(a.high, b.high)
    return _normalised(total, error + (a.low + b.low))


def _sum_in_strips(a: Double, b: Double) -> Double:
    """So that the ten temporaries stay in cache."""
    parts = np.broadcast_arrays(a.high, a.low, b.high, b.low)
    total = Double(*np.empty((2, *parts[0].shape)))
    for rows in pieces(len(total.high), total.high[0].size, _CACHED_CELLS // 4):
        total[rows] = _sum(*(Double(parts[i][rows], parts[i + 1][rows]) for i in (0, 2)))
    return total


def _normalised(high: Floats, low: Floats) -> Double:
    total = high + low
    return Double(total, low - (total - high))


def _cut(values: Floats, bits: int, count: int) -> tuple[list[Floats], list[Floats]]:
    """Slices of `bits` bits on each row's own grid, and what remains after each."""
    xp = library(values)
    top = xp.maximum(xp.amax(values, -1, keepdims=True), -xp.amin(values, -1, keepdims=True))
    # The power of two at or below the top. PyTorch's ldexp goes through pow, which may round.
    lever = (top.view(xp.int64) & _EXPONENT_BITS).view(xp.float64) * (3 * 2.0**52)
    slices, remainders = [], []
    for _ in range(count):
        lever = lever * 2.0**-bits
        piece = values + lever
        piece -= lever
        values = values - piece
        slices.append(piece)
        remainders.append(values)
    return slices, remainders


def row_products(left: Double, right: Double) -> Double:
    """left @ right.T, to about 31 digits of the rows' norms. Leading axes make a stack."""
    bits = (52 - (left.high.shape[-1] - 1).bit_length()) // 2
    a, a_rest = _cut(left.high, bits, 3)
    if right is left:  # symmetry saves half of the products
        first, rest = a[0] @ a[0].mT, a_rest[1] + left.low
        small = a[0] @ (a_rest[2] + left.low).mT + (a[1] + 0.5 * rest) @ rest.mT
        second, third, small = (x + x.mT for x in (a[0] @ a[1].mT, a[0] @ a[2].mT, small))
        third += a[1] @ a[1].mT
    else:
        b, b_rest = _cut(right.high, bits, 3)
        first, second = a[0] @ b[0].mT, a[0] @ b[1].mT + a[1] @ b[0].mT
        third = a[0] @ b[2].mT + a[1] @ b[1].mT + a[2] @ b[0].mT
        small = (
            a[0] @ (b_rest[2] + right.low).mT
            + a[1] @ (b_rest[1] + right.low).mT
            + a[2] @ (b_rest[0] + right.low).mT
            + (a_rest[2] + left.low) @ right.high.mT
        )
    high, low = two_sum(first, second)
    high, lower = two_sum(high, third)
    return Double(*two_sum(high, low + lower + small))


def sums_by_cell(cells: Ints, size: int, values: Floats, low: Floats | None = None) -> Double:
    """The sum of `values` in each cell: to float64's last digit, or twice as far given `low`."""
    slices, remainders = _cut(values, 52 - len(values).bit_length(), 1 if low is None else 2)
    rest = remainders[-1] if low is None else remainders[-1] + low
    sums = [np.bincount(cells, piece, size) for piece in (*slices, rest)]
    total = Double(*two_sum(sums[0], sums[1]))
    return total if low is None else total + Double(sums[2])
