"""The terms that are worth an exact score, found from the residuals in bins."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.searching.variables import Category, Number, Variable, Variables, rounded

_CURVE_DF = (2, 4, 8, 16, 40)
_SURFACE_DF = (4, 8, 14, 20)
_BY_LEVEL_DF = (4, 8, 16)
_MOST_PAIRED = 40  # variables
_TRIPLES_A_ROUND, _MOST_TRIPLE_COLUMNS = 3, 400
_MOST_STEP_LEVELS = 12
_MOST_CELLS = 2000
_LEAST_STEP_ROWS = 5


class Part(NamedTuple):
    """One variable of a term."""

    kind: Literal["plain", "scale", "ns", "category"]
    inside: str
    width: int = 1

    @property
    def text(self) -> str:
        if self.kind == "ns":
            return f"ns({self.inside}, df = {self.width})"
        return f"scale({self.inside})" if self.kind == "scale" else self.inside


class Candidate(NamedTuple):
    """A term that the search may add."""

    parts: tuple[Part, ...]
    # The model has one term in a slot, so that a finer curve replaces a coarser one. Text
    # among the variables tells thresholds apart.
    slot: tuple[Variable | str, ...]
    size_index: int = -1  # among the sizes of its splines

    @property
    def text(self) -> str:
        return ":".join(part.text for part in self.parts)

    @property
    def width(self) -> int:
        return math.prod(part.width for part in self.parts)

    @property
    def is_step(self) -> bool:
        return self.parts[0].inside.startswith("I(")

    @property
    def variables(self) -> list[Variable]:
        return [each for each in self.slot if not isinstance(each, str)]


Slots = Mapping[tuple[Variable | str, ...], Candidate]


def _part(variable: Variable, df: int = 1, alone: bool = False) -> Part:
    if isinstance(variable, Category):
        return Part("category", variable.name, variable.count)
    df = 1 if variable.is_trend else min(df, variable.distinct - 1)
    if df <= 1:
        return Part("scale", variable.curved)
    return Part("ns", variable.curved if alone else variable.inner or variable.curved, df)


def _finer(slot: tuple[Variable, ...], held: Slots) -> Iterator[Candidate]:
    """Yields the next size of a surface, or the next two of a curve."""
    numbers = sum(isinstance(variable, Number) for variable in slot)
    sizes = _CURVE_DF if len(slot) == 1 else _SURFACE_DF if numbers == 2 else _BY_LEVEL_DF
    first = held[slot].size_index + 1 if slot in held else 0
    for size_index in range(first, min(first + (2 if len(slot) == 1 else 1), len(sizes))):
        parts = tuple(_part(variable, sizes[size_index], len(slot) == 1) for variable in slot)
        found = Candidate(parts, slot, size_index)
        if any(part.kind == "ns" for part in found.parts):
            yield found


def line(number: Number, form: int = 0) -> Candidate:
    """Returns the term with a single slope in one of a number's forms."""
    return Candidate((Part("plain", number.lines[form]),), (number,))


class Screen:
    """Proposes terms for one set of residuals."""

    def __init__(
        self, variables: Variables, residuals: Floats, weights: Floats, held: Slots
    ) -> None:
        self._variables, self._weights, self._held = variables, weights, held
        self._weighted = weights * residuals
        self._variance = float(self._weighted @ residuals) / len(residuals) or 1.0

    def singles(self) -> Iterator[Candidate]:
        """Yields the terms of one variable."""
        for category in self._variables.categories.values():
            if not category.number or self.evidence(category.codes) > 1:
                yield Candidate((_part(category),), (category,))
        for text in self._variables.gaps:
            yield Candidate((Part("plain", text),), (text,))
        for number in self._variables.numbers:
            yield from (line(number, form) for form in range(len(number.lines)))
            if (number,) in self._held or max(self.evidence(number.binned(k)) for k in (5, 25)) > 1:
                yield from _finer((number,), self._held)
                yield from self._steps(number, None)

    def refinements(self) -> Iterator[Candidate]:
        """Yields finer forms of the pairs that the model has."""
        for slot, term in self._held.items():
            if len(slot) == len(term.variables) == 2:
                yield from self.of_pair(*term.variables)

    def pairs(self) -> list[tuple[Variable, Variable]]:
        """Returns the pairs that may be tried, the most promising first."""
        used = {variable for slot in self._held for variable in slot}
        categories = self._variables.categories.values()
        every: list[Variable] = [*self._variables.numbers]
        every += [each for each in categories if not each.number or each in used]
        kept = set(sorted(every, key=lambda variable: variable not in used)[:_MOST_PAIRED])
        promise: dict[tuple[Variable, Variable], float] = {}
        for a, b in itertools.combinations(filter(kept.__contains__, every), 2):
            if isinstance(b, Category) and b.number == a.name:
                continue
            found = []
            for bins in (3, 10) if isinstance(a, Number) else (0,):
                first, second = a.binned(bins), b.binned(bins)
                sizes = int(first.max()) + 1, int(second.max()) + 1
                if math.prod(sizes) <= _MOST_CELLS:
                    found.append(self.evidence(first * sizes[1] + second, sum(sizes) - 1))
            if found:
                promise[a, b] = max(found)
        return sorted(promise, key=lambda pair: -promise[pair])

    def triples(self) -> Iterator[Candidate]:
        """Yields the few products of a held pair and a third variable that the residuals demand."""
        used = list(dict.fromkeys(v for term in self._held.values() for v in term.variables))
        used = used[:_MOST_PAIRED]
        pairs = (term.variables for term in self._held.values() if len(term.variables) == 2)
        trios = (tuple(v for v in used if v in (*pair, third)) for pair in pairs for third in used)
        promise: dict[tuple[Variable, ...], float] = {}
        for trio in dict.fromkeys(each for each in trios if len(each) == 3):
            codes = [variable.binned(3) for variable in trio]
            sizes = [int(each.max()) + 1 for each in codes]
            if trio not in self._held and math.prod(sizes) <= _MOST_TRIPLE_COLUMNS:
                cells = (codes[0] * sizes[1] + codes[1]) * sizes[2] + codes[2]
                promise[trio] = self.evidence(cells)
        least = max(5, len(self._weights) / 1000)
        for best in sorted(promise, key=lambda each: -promise[each])[:_TRIPLES_A_ROUND]:
            for df in (1, 4) if promise[best] > least else ():
                term = Candidate(tuple(_part(variable, df) for variable in best), best)
                if term.width <= _MOST_TRIPLE_COLUMNS:
                    yield term

    def of_pair(self, a: Variable, b: Variable) -> Iterator[Candidate]:
        if (a, b) not in self._held:
            yield Candidate((_part(a), _part(b)), (a, b))
        yield from _finer((a, b), self._held)
        for number, other in ((a, b), (b, a)):
            if isinstance(number, Number):
                levels = other.count if isinstance(other, Category) else other.distinct
                if levels <= (_MOST_STEP_LEVELS if isinstance(other, Category) else 2):
                    yield from self._steps(number, other)

    def evidence(self, cells: Ints, fitted: int = 1) -> float:
        """Returns about the log Bayes factor of a mean for each cell, of which some are fitted."""
        weights, sums = np.bincount(cells, self._weights), np.bincount(cells, self._weighted)
        present = weights > 0
        count = max(int(present.sum()) - fitted, int(present.sum()) // 3, 1)
        ratio = float(np.sum(sums[present] ** 2 / weights[present])) / self._variance / count
        return count / 2 * (ratio - 1 - math.log(ratio)) if ratio > 1 else ratio - 1

    def _steps(self, number: Number, by: Variable | None) -> Iterator[Candidate]:
        """Yields the threshold that adds most to a straight line within each level of `by`."""
        if not number.has_steps:
            return
        low, high = np.quantile(number.values, [0.01, 0.99]).tolist()
        width = (high - low or float(np.ptp(number.values))) / 50
        unit = 10.0 ** math.floor(math.log10(width))
        cuts, places = np.unique(np.floor((number.values / unit).round(6)), return_inverse=True)
        levels = np.zeros(len(places), np.intp) if by is None else by.binned(2)
        shape = int(levels.max()) + 1, len(cuts)
        x = (number.values - number.values.mean()) / number.values.std()
        amounts = self._weights, self._weights * x, self._weights * x * x, self._weighted
        tables = (
            np.bincount(levels * shape[1] + places, amount, math.prod(shape)).reshape(shape)
            for amount in (*amounts, self._weighted * x)
        )
        gains = _step_gains([table[:, ::-1].cumsum(axis=1)[:, ::-1] for table in tables])
        if gains.max() > 4 * self._variance:
            cut = rounded(float(cuts[gains.argmax()]) * unit, width, False)
            step = Part("plain", f"I({number.name} >= {cut})")
            parts = (step,) if by is None else (step, _part(by))
            yield Candidate(parts, (number, *([by] if by else []), step.text))


def _step_gains(above: Sequence[Floats]) -> Floats:
    """Returns each cut's gain, from the sums of 1, x, x², r and x·r above it, by level."""
    weight, x, _, residual, _ = above
    total, sum_x, sum_xx, sum_r, sum_xr = (table[:, :1] for table in above)
    spread = sum_xx - sum_x**2 / total + 1e-9 * total
    along = x - weight * sum_x / total
    cross = residual - weight * sum_r / total - along * (sum_xr - sum_x * sum_r / total) / spread
    squares = weight - weight**2 / total - along**2 / spread
    sound = (np.minimum(weight, total - weight) >= _LEAST_STEP_ROWS) & (squares > 1e-6 * total)
    return np.asarray(np.where(sound, cross**2 / np.where(sound, squares, 1), 0).sum(axis=0))
