"""How much wider an interval must be in a row with an unseen level or an imputed value."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.design.design import title
from lineal.design.levels import MISSING_LEVEL
from lineal.errors import quoted
from lineal.fitted.statistics import Fitted
from lineal.formula import functions
from lineal.inference.distributions import t_multiplier
from lineal.linalg.arrays import Floats, Ints, Mask, places_by_code
from lineal.linalg.block import ONES, Block, LinearMap
from lineal.linalg.row_products import whitened_lengths
from lineal.prediction.new_rows import NewRows
from lineal.prediction.parts import Parts, terms_by_input


class _Lack(NamedTuple):
    """The rows that lack one factor's level, and what turns their variances into squared widths."""

    factor: int
    rows: Mask
    shares: Floats
    scale: float
    new_scale: Floats | None = None  # by row: more, where the known levels are only a sample


class _Regressed(NamedTuple):
    """What some rows' other terms tell of their imputed ones."""

    scatter: Floats  # as a squared half-width
    distance: Floats  # as a half-width
    coef: Floats  # of the other terms, once they stand in for the imputed ones


class Unknowns:
    """Measures the part of the fit that some rows' values leave unknown.

    Where it cannot tell how two errors go together, it takes them to add up.
    """

    def __init__(self, model: Fitted) -> None:
        self._model, self._design = model, model.design
        self._coef = np.nan_to_num(model.solution.coef)

    def reach(self, rows: NewRows, level: float) -> Floats:
        """Returns that part's own half-width in each row; NaN, with a note, if it is not known."""
        added, squares = np.zeros((2, len(rows.block)))  # of errors that may go together, and not
        lacks = [*self._unseen_levels(squares, rows, level), *self._missing_levels(rows, level)]
        gaps = {name: gaps for name, gaps in rows.imputed.items() if name in self._terms_of}

        def add_levels(own: Ints, coef: Floats) -> None:
            for lack in lacks:
                if len(some := own[lack.rows[own]]):
                    variances = self._between_levels(lack, coef, rows.block.take(some))
                    added[some] += np.sqrt(variances * lack.scale)
                    if lack.new_scale is not None:
                        squares[some] += variances * lack.new_scale[some]

        left = np.ones(len(rows.block), bool)
        if gaps and self._model.estimated.leverage:
            for terms, own in self._by_gaps(gaps, rows):
                found = self._given_others(terms, rows.block.take(own), level)
                added[own] += found.distance
                squares[own] += found.scatter
                add_levels(own, found.coef)  # a level also acts through the numbers that go with it
                left[own] = False
        elif gaps:
            self._add_parts(added, gaps, rows, level)
        add_levels(np.flatnonzero(left), self._coef)
        return np.asarray(np.sqrt(squares + added**2))

    def _unseen_levels(self, squares: Floats, rows: NewRows, level: float) -> Iterator[_Lack]:
        for factor, unseen, is_gap in rows.unseen:
            shares, marked = self._design.columns.shares[factor], unseen & rows.predicted
            count, overlap = int(np.count_nonzero(shares)), float(shares @ shares)
            if count < 2 or overlap >= 1:
                name = title(self._design.factors[factor])
                rows.notes.extend(marked, f"no interval: the training rows had one level of {name}")
                squares[marked] = np.nan
            else:
                # A gap hides one of the known levels. A new level is a further draw, of which the
                # known ones are only a sample.
                known = self._multiplier(level) ** 2
                new = t_multiplier(level, count - 1) ** 2 * (1 + overlap) / (1 - overlap)
                yield _Lack(factor, marked, shares, known, np.where(is_gap, 0, new - known))

    def _missing_levels(self, rows: NewRows, level: float) -> Iterator[_Lack]:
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
            own = (rows.block.codes[factor] == place) & rows.predicted
            if gaps and (known := shares.sum()):
                scale = (known + 1 / gaps) * self._multiplier(level) ** 2
                yield _Lack(factor, own, shares / known, scale)

    def _between_levels(self, lack: _Lack, coef: Floats, block: Block) -> Floats:
        """Returns for each row the variance of its fit over the levels, by their shares."""
        columns, factor, shares = self._design.columns, lack.factor, lack.shares
        pairs = zip(columns.groups, columns.positions, strict=True)
        groups, positions = zip(*(pair for pair in pairs if factor in pair[0].factors), strict=True)
        own = replace(columns, dense=columns.dense[:0], groups=groups, positions=positions)
        line, block = LinearMap(own, coef, None), replace(block, numbers=block.numbers[:, :0])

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

    def _by_gaps(self, by_name: dict[str, Mask], rows: NewRows) -> Iterator[tuple[list[int], Ints]]:
        """Yields the terms that each pattern of gaps leaves unknown, with its rows."""
        names, gaps = list(by_name), np.column_stack(list(by_name.values()))
        if len(places := np.flatnonzero(gaps.any(axis=1) & rows.predicted)):
            patterns, which = np.unique(gaps[places], axis=0, return_inverse=True)
            for pattern, own in zip(patterns, places_by_code(which), strict=True):
                terms = {term for i in np.flatnonzero(pattern) for term in self._terms_of[names[i]]}
                yield sorted(terms), places[own]

    def _add_parts(
        self, added: Floats, by_name: dict[str, Mask], rows: NewRows, level: float
    ) -> None:
        """Allows for the whole scatter of each imputed input, where no cross-products are kept."""
        names, gaps = list(by_name), np.column_stack(list(by_name.values()))
        if len(places := np.flatnonzero(gaps.any(axis=1) & rows.predicted)):
            sizes = self._sizes_of_parts(names, rows.block.take(places))
            added[places] += self._multiplier(level) * np.where(gaps[places], sizes, 0).sum(axis=1)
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

    @cached_property
    def _whitening(self) -> LinearMap:
        factorisation = self._model.estimated.leverage
        assert factorisation
        return LinearMap(self._design.columns, factorisation.whitener.T, factorisation.shift)

    def _given_others(self, terms: list[int], block: Block, level: float) -> _Regressed:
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
        lengths = whitened_lengths(self._whitening, block)
        leverage = lengths**2 * factorisation.weight / factorisation.rows
        residual = LinearMap(self._design.columns, whitened @ whitener, factorisation.shift)
        t = t_multiplier(level, df)
        distance = t * np.abs(residual.in_tiles(block))
        return _Regressed(t**2 * scatter * (1 + leverage), distance, self._coef - residual.matrix)
