"""How far the unknown terms of a row may move its fit, given the terms that are known."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.design.levels import MISSING_LEVEL
from lineal.fitted.statistics import Fitted
from lineal.formula.parser import Node
from lineal.inference.distributions import t_multiplier
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block, LinearMap

Terms = tuple[int, ...]


class _Part(NamedTuple):
    """What the other terms leave of some terms' part of the fit."""

    whitened: Floats
    dimensions: int


class JointAllowance:
    """Regresses some terms' part of the fit on the other terms, by the saved cross-products.

    A row's error is the scatter about that regression, and the distance from it to the part that
    the imputed values gave. The same scatter in the training rows' gaps moved the fit, by as much
    as the row's leverage says.
    """

    def __init__(self, model: Fitted) -> None:
        assert model.estimated.leverage
        self._design, self._fit = model.design, model.estimated.leverage
        self._coef = model.solution.coef
        self._whitening = LinearMap(self._design.columns, self._fit.whitener.T, self._fit.shift)
        self._factorised: dict[Terms, tuple[Floats, Floats]] = {}
        self._of_factor = defaultdict[Node, list[int]](list)
        alone = defaultdict[Node, set[int]](set)
        for term, parts in enumerate(self._design.column_parts(), self._design.intercept):
            for variable, which in (part for part in parts if self._design.is_factor(part[0])):
                if which != MISSING_LEVEL and np.isfinite(self._coef[term]):
                    self._of_factor[variable].append(term)
                if not parts[1:]:
                    alone[variable].add(term)
        factors = zip(self._design.factors, self._design.levels, strict=True)
        whole = (alone[factor] for factor, levels in factors if len(alone[factor]) == len(levels))
        self._constant = next(whole, set())  # the terms that add up to 1, in place of an intercept

    def terms_of(self, factor: int) -> Terms:
        """Returns the estimated terms that rest on a level. That a row has a gap is known."""
        return tuple(self._of_factor[self._design.factors[factor]])

    def reach(self, terms: Sequence[Terms], unknown: Mask, block: Block, level: float) -> Floats:
        """Returns each row's half-width. `unknown` has a column for each set of `terms`."""
        fit, (codes, patterns) = self._fit, _numbered_rows(unknown)

        @functools.lru_cache(1)  # the rows come sorted, and a pattern may span many tiles
        def part(pattern: int) -> _Part:
            return self._joined(list(itertools.compress(terms, patterns[pattern])))

        order, found = codes.argsort(), np.empty(len(block))
        for span, tile in block.take(order).tiles_with_spans(len(self._coef)):
            rows = order[span]
            own, which = np.unique(codes[rows], return_inverse=True)
            vectors, sizes = map(np.array, zip(*map(part, own.tolist()), strict=True))
            df, whitened = fit.df_resid + sizes, self._whitening(tile)
            scatter = np.square(vectors).sum(axis=1) / fit.weight * fit.rows / df
            leverage = np.einsum("ij,ij->i", whitened, whitened) * fit.weight / fit.rows
            distance = np.einsum("ij,ij->i", whitened, vectors[which])
            multipliers = np.array([t_multiplier(level, each) for each in df.tolist()])
            found[rows] = multipliers[which] * np.sqrt(
                scatter[which] * (1 + leverage) + distance**2
            )
        return found

    def _joined(self, sets: list[Terms]) -> _Part:
        """Factorises the largest set only once, since it may have thousands of levels."""
        if (largest := max(sets, key=len)) not in self._factorised:
            self._factorised[largest] = _least_solution(*self._directions(largest))
        basis, vector = self._factorised[largest]
        if not (others := {term for each in sets for term in each}.difference(largest)):
            return _Part(vector, basis.shape[1])
        columns, coef = self._directions(tuple(sorted(others)))
        rest = _least_solution(columns - basis @ (basis.T @ columns), coef - vector @ columns)[1]
        return _Part(vector + rest, basis.shape[1] + len(coef))

    def _directions(self, terms: Terms) -> tuple[Floats, Floats]:
        """Returns, whitened, the ways that these terms can vary, and the fit's slope in each."""
        columns, coef = self._fit.whitener[:, list(terms)], self._coef[list(terms)]
        if not (shared := [place for place, term in enumerate(terms) if term in self._constant]):
            return columns, coef
        # Their sum is known, so only their differences from the first are not.
        columns[:, shared] -= columns[:, shared[:1]]
        coef[shared] -= coef[shared[0]]
        return np.delete(columns, shared[0], 1), np.delete(coef, shared[0])


def _least_solution(columns: Floats, coef: Floats) -> tuple[Floats, Floats]:
    """Returns the columns' basis, and the shortest vector whose products with them are `coef`."""
    q, r = np.linalg.qr(columns)
    return q, q @ np.linalg.solve(r.T, coef)


def _numbered_rows(marks: Mask) -> tuple[Ints, Mask]:
    packed = np.ascontiguousarray(np.packbits(marks, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return codes, marks[first]
