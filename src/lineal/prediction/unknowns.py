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
from lineal.linalg.row_products import whitened_lengths
from lineal.prediction.new_rows import NewRows
from lineal.prediction.parts import Parts, terms_by_input


class Unknowns:
    """Measures the part of the fit that some rows' values leave unknown."""

    def __init__(self, model: Fitted) -> None:
        self._model, self._design = model, model.design
        self._coef = np.nan_to_num(model.solution.coef)

    def reach(self, rows: NewRows, level: float) -> Floats:
        """Returns that part's own half-width in each row; NaN, with a note, if it is not known."""
        squares = np.zeros(len(rows.block))
        self._add_levels(squares, rows, level)
        self._add_missing_levels(squares, rows, level)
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
                known = self._multiplier(level) ** 2
                new = t_multiplier(level, count - 1) ** 2 * (1 + overlap) / (1 - overlap)
                block = rows.block.take(np.flatnonzero(marked))
                variances = self._between_levels(factor, shares, block)
                squares[marked] += variances * np.where(is_gap[marked], known, new)

    def _add_missing_levels(self, squares: Floats, rows: NewRows, level: float) -> None:
        """Allows for the level behind a gap, and for those behind the training rows' gaps.

        Those few rows gave the coefficient, and their share of the variance is in sigma already.
        """
        design = self._design
        for factor, levels in enumerate(design.levels):
            names = design.factors[factor].columns
            if rows.imputed.keys().isdisjoint(names) or MISSING_LEVEL not in levels:
                continue
            place, shares = levels.index(MISSING_LEVEL), design.columns.shares[factor].copy()
            gaps, shares[place] = shares[place] * self._model.n, 0
            own = np.flatnonzero((rows.block.codes[factor] == place) & rows.predicted)
            if len(own) and gaps and (known := shares.sum()):
                variances = self._between_levels(factor, shares / known, rows.block.take(own))
                squares[own] += (known + 1 / gaps) * variances * self._multiplier(level) ** 2

    def _between_levels(self, factor: int, shares: Floats, block: Block) -> Floats:
        """Returns for each row the variance of its fit over the levels, weighted by `shares`."""
        columns = self._design.columns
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

    def _multiplier(self, level: float) -> float:
        return t_multiplier(level, self._model.n - 1)

    @cached_property
    def _terms_of(self) -> dict[str, list[int]]:
        """The terms that rest on each input's value, where a gap in it needs an allowance."""
        model, found = self._model, terms_by_input(self._design, self._coef)
        for variable in () if model.estimated.leverage else self._design.variables:
            # Without a measure of the part, the noise of the training rows' own gaps must serve.
            if functions.role(variable) == "missing" and variable.columns[0] not in model.parts:
                found.pop(variable.columns[0], None)
        return found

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
            sizes = self._sizes_of_parts(names, rows.block.take(places))
            # How the parts go together is not kept, so their errors are taken to add up.
            total = np.where(gaps[places], sizes, 0).sum(axis=1)
            squares[places] += np.square(self._multiplier(level) * total)
            unmeasured = gaps & [name not in self._model.parts for name in names]
            first, lacking = unmeasured.argmax(axis=1), unmeasured.any(axis=1) & rows.predicted
            for column in np.unique(first[lacking]).tolist():
                text = f"no interval: this kind of fit needs a value of {quoted(names[column])}"
                rows.notes.extend(lacking & (first == column), text)

    def _sizes_of_parts(self, names: list[str], block: Block) -> Floats:
        """Returns how far the training rows' parts typically lie from each of these rows' own."""
        parts = Parts(self._design.columns, self._coef, [self._terms_of[name] for name in names])
        means, sds = np.array([self._model.parts.get(name, (np.nan, np.nan)) for name in names]).T
        return np.asarray(np.hypot(parts(block) - means, sds))

    def _squared_reach(self, terms: list[int], block: Block, level: float) -> Floats:
        """Regresses some terms' part of the fit on the other terms, by the saved cross-products.

        A row's error is the scatter about that regression, and the distance from it to the part
        that the imputed values gave. The same scatter in the training rows' gaps moved the fit, by
        as much as the row's leverage says.
        """
        factorisation = self._model.estimated.leverage
        assert factorisation
        whitener, df = factorisation.whitener, factorisation.df_resid + len(terms)
        q, r = np.linalg.qr(whitener[:, terms])
        whitened = q @ np.linalg.solve(r.T, self._coef[terms])
        scatter = math.hypot(*whitened) ** 2 / factorisation.weight * factorisation.rows / df
        whitening = LinearMap(self._design.columns, whitener.T, factorisation.shift)
        leverage = (
            whitened_lengths(whitening, block) ** 2 * factorisation.weight / factorisation.rows
        )
        distance = LinearMap(self._design.columns, whitened @ whitener, factorisation.shift)
        squares = scatter * (1 + leverage) + distance.in_tiles(block) ** 2
        return np.asarray(t_multiplier(level, df) ** 2 * squares)
