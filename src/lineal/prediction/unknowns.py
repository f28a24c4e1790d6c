"""How much wider an interval must be in a row with an unseen level or an imputed value."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from lineal.design.design import title
from lineal.design.levels import MISSING_LEVEL
from lineal.errors import quoted
from lineal.fitted.statistics import Fitted
from lineal.formula import functions
from lineal.inference.distributions import t_multiplier
from lineal.linalg.arrays import Floats, places_by_code
from lineal.linalg.block import ONES, Block, LinearMap
from lineal.prediction.new_rows import NewRows


class Unknowns:
    """Measures the part of the fit that some rows' values leave unknown."""

    def __init__(self, model: Fitted) -> None:
        self._model, self._design = model, model.design
        self._coef = np.nan_to_num(model.solution.coef)

    def reach(self, rows: NewRows, level: float) -> Floats:
        """Returns that part's own half-width in each row; NaN, with a note, if it is not known."""
        squares = np.zeros(len(rows.block))
        self._add_levels(squares, rows, level)
        self._add_values(squares, rows, level)
        return np.sqrt(squares)

    def _add_levels(self, squares: Floats, rows: NewRows, level: float) -> None:
        for factor, unseen, is_gap in rows.unseen:
            shares, marked = self._design.columns.shares[factor], unseen & rows.predicted
            count, overlap = int(np.count_nonzero(shares)), float(shares @ shares)
            if count < 2 or overlap >= 1:
                name = title(self._design.factors[factor])
                rows.notes.extend(marked, f"no interval: the training rows had one level of {name}")
                squares[marked] = np.nan
            elif marked.any():
                # A gap hides one of the known levels. A new level is a further draw, of which the
                # known ones are only a sample.
                known = t_multiplier(level, self._model.n - 1) ** 2
                new = t_multiplier(level, count - 1) ** 2 * (1 + overlap) / (1 - overlap)
                variances = self._between_levels(factor, rows.block.take(np.flatnonzero(marked)))
                squares[marked] += variances * np.where(is_gap[marked], known, new)

    def _between_levels(self, factor: int, block: Block) -> Floats:
        """Returns for each row the variance of its fit over the levels, weighted as in training."""
        columns = self._design.columns
        shares = columns.shares[factor]
        pairs = zip(columns.groups, columns.positions, strict=True)
        groups, positions = zip(*(pair for pair in pairs if factor in pair[0].factors), strict=True)
        own = replace(columns, dense=columns.dense[:0], groups=groups, positions=positions)
        line, block = LinearMap(own, self._coef, None), replace(block, numbers=block.numbers[:, :0])

        def variances(tile: Block) -> Floats:
            rows, levels = np.indices((len(tile), len(shares))).reshape(2, -1)
            every = tile.take(rows)
            every.codes = (*every.codes[:factor], levels, *every.codes[factor + 1 :])
            fits = line(every).reshape(len(tile), -1)
            return np.asarray(np.square(fits - (fits @ shares)[:, None]) @ shares)

        if groups == (((factor,), (ONES,)),):  # then all rows are alike
            return variances(block.take(slice(1)))
        return np.concatenate([variances(tile) for tile in block.tiles(len(shares))])

    @cached_property
    def _terms_of(self) -> dict[str, list[int]]:
        """The terms that rest on each input's value, unless the fit learned what its gaps mean."""
        design, estimated = self._design, ~np.isnan(self._model.solution.coef)
        found, learned = dict[str, list[int]](), set[str]()
        for term, parts in enumerate(design.column_parts(), design.intercept):
            for variable, which in parts if estimated[term] else ():
                if functions.role(variable) == "missing" or which == MISSING_LEVEL:
                    learned.update(variable.columns)
                elif self._coef[term] and not design.is_factor(variable):
                    for name in variable.columns:
                        found.setdefault(name, []).append(term)
        return {name: terms for name, terms in found.items() if name not in learned}

    def _add_values(self, squares: Floats, rows: NewRows, level: float) -> None:
        names = [name for name in rows.imputed if name in self._terms_of]
        if not names:
            return
        gaps = np.column_stack([rows.imputed[name] for name in names])
        places = np.flatnonzero(gaps.any(axis=1) & rows.predicted)
        if self._model.estimated.leverage and len(places):
            patterns, which = np.unique(gaps[places], axis=0, return_inverse=True)
            alike = map(places.take, places_by_code(which))
            for pattern, own in zip(patterns, alike, strict=True):
                terms = {term for i in np.flatnonzero(pattern) for term in self._terms_of[names[i]]}
                squares[own] += self._squared_reach(sorted(terms), rows.block.take(own), level)
        elif len(places):
            squares[places] = np.nan
            first = gaps.argmax(axis=1)
            for column in np.unique(first[places]).tolist():
                text = f"no interval: this kind of fit needs a value of {quoted(names[column])}"
                rows.notes.extend(gaps[:, column] & (first == column) & rows.predicted, text)

    def _squared_reach(self, terms: list[int], block: Block, level: float) -> Floats:
        """Regresses some terms' part of the fit on the other terms, by the saved cross-products.

        A row's error is the scatter about that regression, and the distance from it to the part
        that the imputed values gave.
        """
        factorisation = self._model.estimated.leverage
        assert factorisation
        whitener, df = factorisation.whitener, factorisation.df_resid + len(terms)
        q, r = np.linalg.qr(whitener[:, terms])
        whitened = q @ np.linalg.solve(r.T, self._coef[terms])
        scatter = math.hypot(*whitened) ** 2 / factorisation.weight * factorisation.rows / df
        distance = LinearMap(self._design.columns, whitened @ whitener, factorisation.shift)
        return np.asarray(t_multiplier(level, df) ** 2 * (scatter + distance.in_tiles(block) ** 2))
