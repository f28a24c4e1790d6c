"""Type III hypotheses: what a term's coefficients would be under sum contrasts.

The terms that share their number variables make up one function of the factors. It splits into a
component for each set of factors: their contrasts, averaged equally over the other factors. With
sum contrasts, a term holds the components between the factors that lose a level there and all of
its factors. None of this depends on which levels are the baselines.
"""

import itertools
from collections import defaultdict

import numpy as np

from lineal.design.design import Design
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.formula.terms import baseline_dropped
from lineal.linalg.arrays import Floats


class SumContrasts:
    """Builds the type III hypothesis of each of a design's terms."""

    def __init__(self, design: Design) -> None:
        self._design, self._spans = design, list(design.spans.values())
        self._levels = dict(zip(design.factors, map(len, design.levels), strict=True))
        self._dropped = baseline_dropped(design.terms, design.has_constant, design.is_factor)
        self._factors = [{v for v in term if v in self._levels} for term in design.terms]
        self._numbers = [frozenset(term).difference(self._levels) for term in design.terms]
        self._families = defaultdict[frozenset[Node], list[int]](list)
        for index, numbers in enumerate(self._numbers):
            self._families[numbers].append(index)

    @property
    def apply(self) -> bool:
        """False where an older rule dropped more baselines, so that the model depends on them."""
        design = self._design
        return not design.loose_baselines or self._dropped == baseline_dropped(
            design.terms, design.has_constant, design.is_factor, loosely=True
        )

    def hypothesis(self, index: int) -> Floats:
        """Returns the combinations of the coefficients that are 0 without this term."""
        term, dropped = self._design.terms[index], self._dropped[index]
        whole = [v for v in term if v in self._factors[index] - dropped]
        subsets = (itertools.combinations(whole, size) for size in range(len(whole) + 1))
        components = (dropped.union(more) for more in itertools.chain(*subsets))
        rows = [self._component(index, each) for each in components if self._is_own(index, each)]
        return np.vstack([np.empty((0, len(self._design.names))), *rows])

    def _is_own(self, index: int, factors: set[Node]) -> bool:
        if not factors and not self._numbers[index] and self._design.has_constant:
            return False
        others = (other for other in self._families[self._numbers[index]] if other != index)
        return not any(self._dropped[i] <= factors <= self._factors[i] for i in others)

    def _component(self, index: int, factors: set[Node]) -> Floats:
        terms = self._design.terms
        axes = [v for v in terms[index] if v in factors or v in self._numbers[index]]
        sizes = {v: self._levels[v] - 1 if v in factors else functions.width(v) for v in axes}
        rows = np.zeros((*sizes.values(), len(self._design.names)))
        for other in self._families[self._numbers[index]]:
            if factors <= self._factors[other]:
                variables, span = terms[other][::-1], self._spans[other]  # the last varies slowest
                block, present = np.ones((1, 1)), [v for v in variables if v in sizes]
                for variable in variables:
                    weights = self._weights(variable, variable in factors, other)
                    block = np.asarray(np.kron(block, weights), np.float64)
                block = block.reshape([*(sizes[v] for v in present), len(span)])
                rows[..., span.start : span.stop] = block.transpose(*map(present.index, axes), -1)
        return rows.reshape(-1, rows.shape[-1])

    def _weights(self, variable: Node, contrasted: bool, index: int) -> Floats:
        """A column for each that the variable has in that term."""
        if variable not in self._levels:
            return np.eye(functions.width(variable))
        count, first = self._levels[variable], int(variable in self._dropped[index])
        if contrasted:
            return np.hstack([-np.ones((count - 1, 1)), np.eye(count - 1)])[:, first:]
        return np.full((1, count - first), 1 / count)
