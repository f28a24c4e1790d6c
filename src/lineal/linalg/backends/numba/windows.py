"""Moving sums of rows that stand at uneven times."""

import math

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.numba.simd import kernel


@kernel
def moving_sums(
    times_in: Ints, rows_in: Floats, first: int, span: int, window: Floats, out: Floats
) -> float:
    """Writes the sums over `span` periods that end from times[first] up to the last of the times.

    The times rise, and have one entry more than the rows. The rows before `first` are those still
    in the window. A sum that lasts for d periods is written once, times √(d / span). Returns how
    many were written: at most one for each row that enters, and one for each that leaves.
    """
    width, left, written = len(window), 0, 0
    for j in range(width):
        window[j] = 0.0
    for row in range(len(rows_in)):
        for j in range(width):
            window[j] += rows_in[row, j]
        now, until = times_in[row], times_in[row + 1]
        while row >= first and left <= row and now < until:
            leaves = times_in[left] + span
            end = min(leaves, until)
            factor = math.sqrt((end - now) / span)
            for j in range(width):
                out[written, j] = factor * window[j]
            written, now = written + 1, end
            if leaves == end:
                for j in range(width):  # an empty window keeps no rounding
                    window[j] = window[j] - rows_in[left, j] if left < row else 0.0
                left += 1
    return float(written)
