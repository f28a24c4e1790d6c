"""Recognises codes for missing values, such as -999, at the ends of a column's range."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lineal.data.batch import number_label
from lineal.data.faults import MissingCodes
from lineal.data.options import File
from lineal.errors import counted, file_option, listed, quoted
from lineal.linalg.arrays import Floats
from lineal.place import Place

MANY = 10  # distinct other values

_MOST_CODES = 4  # at each end
_KEPT = MANY + _MOST_CODES
_SAMPLE = 32
_NINES = re.compile(r"-?9+(\.9+)?")
_NEARLY_NINES = re.compile(r"9+(\.9+|[0-9])?")  # surveys put 997 and 998 beside 999


def _written(value: float) -> str:
    """Writes a value without the digits that float32 adds to -9.99."""
    return f"{value:.0f}" if value.is_integer() else f"{value:.7g}"


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(_written(value)))


def _is_far_below(code: float, low: float, high: float) -> bool:
    if low - code > (high - low) * (1 if low >= 0 else 3):
        return True
    plain = low - code > high - low or (code <= -99 and low >= 0)
    return plain and _is_nines(code)


def _apart(values: Sequence[float], others: int = MANY) -> list[float]:
    """Returns those of some sorted, distinct values that could be codes, far from the rest."""
    count, below, above = len(values), 0, 0
    while below < min(_MOST_CODES, count) and values[below] < 0:
        below += 1
    while above < min(_MOST_CODES, count) and _NEARLY_NINES.fullmatch(_written(values[~above])):
        above += 1
    for last in range(above, -1, -1):
        for first in range(min(below, count - last - others), -1, -1):
            low, high = values[first], values[~last]
            if (not first or _is_far_below(values[first - 1], low, high)) and (
                not last or values[-last] - high > high - low
            ):
                if first or last:
                    return [*values[:first], *values[count - last :]]
                return []
    return []


def _may_have_codes(values: Sequence[float]) -> bool:
    """Whether a column may have codes, by some of its values that include both extremes."""
    return len(values) <= 2 * _MOST_CODES or bool(_apart(values, others=1))


@dataclass(frozen=True)
class Ends:
    """The lowest and the highest values of a column, with the rows that were seen to have each.

    Unless it is `exact`, some values are left out, though never a code. That can only make
    the others look fewer and closer together, so it proves a column honest but not the reverse.
    """

    counts: dict[float, int] = field(default_factory=dict)
    exact: bool = True

    @classmethod
    def of(cls, values: Floats) -> "Ends":
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        ends = np.r_[:_KEPT, -_KEPT:0] if len(distinct) > 2 * _KEPT else slice(None)
        return cls(dict(zip(distinct[ends].tolist(), counts[ends].tolist(), strict=True)))

    @classmethod
    def sampled(cls, values: Floats, low: float, high: float) -> "Ends":
        """Samples finite values of a known range, and counts all if a code may be among them."""
        seen = sorted({low, high, *values[:: len(values) // _SAMPLE + 1].tolist()})
        if (low < 0 or _NEARLY_NINES.fullmatch(_written(high))) and _may_have_codes(seen):
            if len(seen) <= 3:  # such as -1, 0 and 1, which need no sorting
                counts = {value: int(np.count_nonzero(values == value)) for value in seen}
                if sum(counts.values()) == len(values):
                    return cls(counts)
            return cls.of(values)
        return cls(dict.fromkeys(seen, 0), exact=False)

    def __add__(self, other: "Ends") -> "Ends":
        counts = self.counts | other.counts
        for value in self.counts.keys() & other.counts.keys():
            counts[value] += self.counts[value]
        values = sorted(counts)
        ends = {value: counts[value] for value in values[:_KEPT] + values[-_KEPT:]}
        return Ends(ends, self.exact and other.exact)

    @property
    def is_doubtful(self) -> bool:
        """Whether it takes exact ends to tell if there is a code."""
        if self.exact or not any(map(self._could_be_code, self.counts)):
            return False
        return _may_have_codes(sorted(self.counts))

    def _could_be_code(self, value: float) -> bool:
        if (rows := self.counts[value]) > 1:
            return value < 0 or _is_nines(value)
        return rows == 1 and value <= -9 and _is_nines(value)

    def codes(self) -> list[float]:
        """Returns the codes, the commonest first."""
        if max(self.counts.values(), default=0) < 2 and min(self.counts, default=0) > -9:
            return []
        apart = _apart(sorted(self.counts))
        # Among other negative values, one in a single row may be an honest extreme.
        least_rows = 2 if min(self.counts.keys() - apart) < 0 else 1
        if not any(self.counts[v] >= least_rows and self._could_be_code(v) for v in apart):
            return []
        return sorted(apart, key=lambda value: -self.counts[value])

    def surrounds(self, value: float) -> bool:
        return min(self.counts, default=value) < value < max(self.counts, default=value)


def refusal(
    place: Place, coded: Mapping[str, Ends], options: File, shared: tuple[str, str] | None
) -> MissingCodes:
    """Names the codes of all the columns. `shared` is a code, and a column in which it is data."""
    (name, ends), *others = coded.items()
    codes = {each: list(map(number_label, found.codes())) for each, found in coded.items()}
    first = ends.codes()
    rest = ends.counts.keys() - first
    beside = [*map(_written, first[1:]), *(f"{listed(codes[n])} in {quoted(n)}" for n, _ in others)]
    likewise = f" So does {listed(beside)}." if beside else ""
    problem = (
        f"{place}, column {quoted(name)}: {_written(first[0])} looks like a code for a missing "
        f"value. It is in {counted(ends.counts[first[0]], 'row')}, and lies far from the other "
        f"values ({min(rest):.6g} to {max(rest):.6g}).{likewise}"
    )
    labels = list(dict.fromkeys(code for each in codes.values() for code in each))
    if not options.path:
        lists = {n: f"[{', '.join(each)}]" for n, each in codes.items()}
        by_column = ", ".join(f"{n!r}: {each}" for n, each in lists.items())
        columns = ", ".join(f"pl.col({n!r}).replace({each}, None)" for n, each in lists.items())
        advice = (
            f"Make such cells missing: data.replace({{{by_column}}}, float('nan')) in pandas or "
            f"Dask, or data.with_columns({columns}) in Polars."
        )
    elif shared:
        advice = (
            f"Empty those cells. The option na would also take {shared[0]} from "
            f"{quoted(shared[1])}."
        )
    else:
        markers = [*sorted(options.missing_markers), *labels]
        advice = f"To read such cells as missing, give {file_option('na', markers)}."
    error = MissingCodes(problem, advice, "those values")
    error.codes = labels if options.path and not shared else ()
    return error
