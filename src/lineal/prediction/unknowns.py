"""How much wider an interval must be in a row with an unseen level or an imputed value."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lineal.design.design import title
from lineal.design.levels import MISSING_LEVEL
from lineal.errors import quoted
from lineal.fitted.statistics import Fitted
from lineal.formula import functions
from lineal.inference.distributions import t_multiplier
from lineal.linalg.arrays import Floats, Mask
from lineal.linalg.block import ONES, Block, LinearMap
from lineal.prediction.joint_allowance import JointAllowance
from lineal.prediction.new_rows import NewRows
from lineal.prediction.parts import Parts, terms_by_input


class _Allowances:
    """Half-widths for what each row leaves unknown."""

    def __init__(self, rows: int) -> None:
        self.hidden = np.zeros(rows)  # of several values, added up, since they may go together
        self.widest = np.zeros(rows)  # of any one level
        self.new = np.zeros(rows)  # squared: that known levels are only a sample of the levels
        self.factors: dict[int, Mask] = {}  # the rows that lack each one's level

    def hide(self, factor: int, rows: Mask, squares: Floats) -> None:
        self.hidden[rows] += (reach := np.sqrt(squares))
        self.widest[rows] = np.maximum(self.widest[rows], reach)
        self.factors[factor] = self.factors.get(factor, False) | rows


class Unknowns:
    """Measures the part of the fit that some rows' values leave unknown."""

    def __init__(self, model: Fitted) -> None:
        self._model, self._design = model, model.design
        self._coef = np.nan_to_num(model.solution.coef)

    def reach(self, rows: NewRows, level: float) -> Floats:
        """Returns that part's own half-width in each row; NaN, with a note, if it is not known."""
        found = _Allowances(len(rows.block))
        self._add_levels(found, rows, level)
        self._add_missing_levels(found, rows, level)
        gaps = {name: gaps for name, gaps in rows.imputed.items() if name in self._terms_of}
        if self._model.estimated.leverage:
            self._allow_jointly(found, gaps, rows, level)
        elif gaps:
            self._add_values(found, gaps, rows, level)
        return np.sqrt(found.hidden**2 + found.new)

    def _add_levels(self, found: _Allowances, rows: NewRows, level: float) -> None:
        for factor, unseen, is_gap in rows.unseen:
            shares, marked = self._design.columns.shares[factor], unseen & rows.predicted
            count, overlap = int(np.count_nonzero(shares)), float(shares @ shares)
            if count < 2 or overlap >= 1:
                name = title(self._design.factors[factor])
                rows.notes.extend(marked, f"no interval: the training rows had one level of {name}")
                found.new[marked] = np.nan
            elif marked.any():
                # A gap hides one of the known levels. A new level is a further draw, of which the
                # known ones are only a sample.
                known = self._multiplier(level) ** 2
                new = t_multiplier(level, count - 1) ** 2 * (1 + overlap) / (1 - overlap)
                block = rows.block.take(np.flatnonzero(marked))
                variances = self._between_levels(factor, shares, block)
                found.hide(factor, marked, variances * known)
                found.new[marked] += variances * np.where(is_gap[marked], 0, new - known)

    def _add_missing_levels(self, found: _Allowances, rows: NewRows, level: float) -> None:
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
            if own.any() and gaps and (known := shares.sum()):
                block = rows.block.take(np.flatnonzero(own))
                variances = self._between_levels(factor, shares / known, block)
                variances *= known + 1 / gaps
                found.hide(factor, own, variances * self._multiplier(level) ** 2)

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

    @cached_property
    def _joint(self) -> JointAllowance:
        return JointAllowance(self._model)

    def _allow_jointly(
        self, found: _Allowances, gaps: dict[str, Mask], rows: NewRows, level: float
    ) -> None:
        """Makes one allowance for all of a row's unknowns, unless it lacks only one level."""
        if not gaps and len(found.factors) < 2:
            return
        terms = [tuple(self._terms_of[name]) for name in gaps]
        terms += map(self._joint.terms_of, found.factors)
        unknown = np.column_stack([*gaps.values(), *found.factors.values()])
        needed = unknown[:, : len(gaps)].any(axis=1) | (unknown.sum(axis=1) > 1)
        if len(own := np.flatnonzero(needed & rows.predicted)):
            reach = self._joint.reach(terms, unknown[own], rows.block.take(own), level)
            found.hidden[own] = np.maximum(reach, found.widest[own])

    def _add_values(
        self, found: _Allowances, by_name: dict[str, Mask], rows: NewRows, level: float
    ) -> None:
        names, gaps = list(by_name), np.column_stack(list(by_name.values()))
        if len(places := np.flatnonzero(gaps.any(axis=1) & rows.predicted)):
            sizes = self._sizes_of_parts(names, rows.block.take(places))
            total = np.where(gaps[places], sizes, 0).sum(axis=1)
            found.hidden[places] += self._multiplier(level) * total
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
