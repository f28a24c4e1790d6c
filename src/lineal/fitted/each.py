"""What a set of fits says of itself, without the rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.errors import LinealError, listed, quoted
from lineal.estimators.each.fits import Fits
from lineal.fitted.names import plain_name
from lineal.fitted.notes import design_notes
from lineal.fitted.statistics import Fitted
from lineal.formula.parser import Node, split_at_target
from lineal.formula.terms import baseline_dropped
from lineal.linalg.arrays import Array, Floats, Ints, Mask
from lineal.linalg.ranges import any_size_if_unknown
from lineal.notes import Note, by_severity

_MOST_NAMED = 3
_LEVELS = "lacks-level", "lacks-baseline"
_NO_FOLDS = Note.remark(
    "no-folds",
    "A penalty gives no standard errors or confidence intervals. With a given alpha these fits "
    "hold out no rows, so their prediction intervals are NaN too. For those, use alpha=None, or "
    "lineal.fit on one group.",
)


def ungrouped(design: Design, target: Node | None = None) -> Design:
    """Returns the design of one fit, which reads no column that only other fits need."""
    if target is not None:
        formula = f"{target.text} {split_at_target(design.formula)[1]}"
        design = replace(design, target=target, formula=formula)
    elif not design.by:
        return design
    design = replace(design, by=())
    used = {name for node in design.expressions for name in node.columns}
    used |= {*design.keys, *filter(None, (design.weights, design.counts))}
    return replace(
        design, types={name: kind for name, kind in design.types.items() if name in used}
    )


def changed_in_meaning(own: Design, shared: Design) -> Mask:
    """Marks the shared terms that mean something else in a design with other baselines."""
    changed = np.zeros(len(shared.names), bool)
    if shared.all_levels or not shared.factors:
        return changed
    baselines = dict(zip(own.factors, (levels[0] for levels in own.levels), strict=True))
    pairs = zip(shared.factors, shared.levels, strict=True)
    moved = {factor for factor, levels in pairs if baselines.get(factor) != levels[0]}
    spans = dict(zip(map(frozenset, shared.terms), shared.spans.values(), strict=True))
    dropped = baseline_dropped(shared.terms, shared.has_constant, shared.is_factor)
    for term, without_baseline in zip(spans, dropped, strict=True):
        for factor in moved & without_baseline:
            margin = term - {factor}
            # If the margin is no term, those that cross it with other factors stand for it.
            standing = [t for t in spans if margin <= t and all(map(shared.is_factor, t - margin))]
            if margin in spans or (not margin and shared.has_constant):
                standing = [margin]
            for each in (term, *standing):
                changed[list(spans[each] if each else range(shared.intercept))] = True
    return changed


@dataclass(frozen=True, eq=False, repr=False)
class FittedEach:
    """Fit number `group * targets + target` is that row of `fits`, unless it is in `whole`."""

    design: Design  # whose terms all fits have; its types cover every target
    fits: Fits
    groups: Groups | None = None
    targets: Sequence[Node] | range | None = None  # a range for the columns of an array
    whole: Mapping[int, Fitted] = field(default_factory=dict)  # these may lack some levels
    weighted: bool = False
    shared_notes: tuple[Note, ...] = ()  # on the data as a whole

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def width(self) -> int:
        """How many fits each group has."""
        return 1 if self.targets is None else len(self.targets)

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.design.formula

    @property
    def terms(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self.design.names)

    @property
    def target_keys(self) -> list[Any]:
        targets = self.targets or ()
        return [each if isinstance(each, int) else plain_name(each) for each in targets]

    @cached_property
    def keys(self) -> Any:
        """Each fit's group or target, or a tuple of them. It is an array if they came as one."""
        if self.groups is None:
            return np.arange(len(self)) if isinstance(self.targets, range) else self.target_keys
        columns = self.groups.columns
        if self.targets is not None:
            groups = zip(*(column.to_list() for column in columns), strict=True)
            return [(*group, target) for group in groups for target in self.target_keys]
        if columns[1:]:
            return list(zip(*(column.to_list() for column in columns), strict=True))
        return columns[0].to_numpy() if self.groups.beside else columns[0].to_list()

    def key_text(self, fit: int) -> str:
        group, target = divmod(fit, self.width)
        parts = self.groups.key(group) if self.groups else []
        return ", ".join(map(str, parts + self.target_keys[target : target + 1]))

    def target_of(self, fit: int) -> Node:
        target = self.targets[fit % self.width] if self.targets else None
        return target if isinstance(target, Node) else self.design.target

    @cached_property
    def _designs(self) -> dict[Node | None, Design]:
        return {}

    def _design_of(self, fit: int) -> Design:
        target = None if isinstance(self.targets, range | None) else self.target_of(fit)
        if target not in self._designs:
            self._designs[target] = ungrouped(self.design, target)
        return self._designs[target]

    def has_fit(self, fit: int) -> bool:
        return fit in self.whole or bool(self.fits.weight[fit] > 0)

    def fitted(self, fit: int) -> Fitted:
        """Builds one of the fits, by its number."""
        if fit in self.whole:
            return self._in_shared_meaning(fit) if self.groups else self.whole[fit]
        fits = self.fits
        if not self.has_fit(fit):
            why = "; ".join(note.text for note in self._reasons(fit)).removesuffix(".")
            raise LinealError(f"There is no fit for {quoted(self.key_text(fit))}: {why}.")
        estimate = fits.estimate(fit, design := self._design_of(fit))
        told = {note.code for note in estimate.notes}
        notes = [
            replace(note, text=f"This fit {note.text}.")
            if note.code in _LEVELS
            else replace(note, text=f"{note.text[0].upper()}{note.text[1:]}.")
            for note in self._reasons(fit)
            if note.code not in told
        ]
        notes += [*estimate.notes, *design_notes(design, estimate.solution)]
        if (ranges := fits.ranges) is not None:
            ranges = any_size_if_unknown(ranges[fit])
        facts = int(fits.rows[fit]), self.weighted, by_severity(notes)
        hidden = np.flatnonzero(np.isnan(fits.coef[fit]) & ~np.isnan(estimate.solution.coef))
        correction = float(fits.correction[fit])
        return Fitted(design, estimate, *facts, correction, ranges, tuple(hidden.tolist()))

    def _in_shared_meaning(self, fit: int) -> Fitted:
        """A whole fit has only its own levels, and so may have another baseline."""
        model, (_, kept) = self.whole[fit], self._places[fit]
        if not (hidden := np.setdiff1d(np.arange(len(model.terms)), kept).tolist()):
            return model
        names = listed(model.design.names[term] for term in hidden)
        text = f"This fit lacks a baseline level, so {names} cannot be measured from that."
        others = [note for note in model.coded_notes if note.code != "lacks-baseline"]
        notes = by_severity([Note.warning("lacks-baseline", text), *others])
        return replace(model, unmeasured=tuple(hidden), coded_notes=notes)

    def _reasons(self, fit: int) -> list[Note]:
        return [self.fits.reasons[code - 1]] if (code := int(self.fits.reason[fit])) else []

    @cached_property
    def _places(self) -> dict[int, tuple[Ints, Ints]]:
        """For each whole fit: the shared terms that it has in the same meaning, and its own."""
        found, known = {}, dict[Any, tuple[Ints, Ints]]()
        for fit, model in self.whole.items():
            levels = tuple(map(tuple, model.design.levels))
            if levels not in known:
                own = {name: place for place, name in enumerate(model.design.names)}
                places = np.array([own.get(name, -1) for name in self.design.names], np.intp)
                places[changed_in_meaning(model.design, self.design)] = -1
                known[levels] = np.flatnonzero(places >= 0), places[places >= 0]
            found[fit] = known[levels]
        return found

    def gathered(self, packed: Array, of_model: Callable[[Fitted], Any]) -> Array:
        """Returns a value, or a row of values by term, for each fit."""
        values = np.array(packed, order="C", copy=bool(self.whole) or None).view()
        for fit, model in self.whole.items():
            if values.ndim == 1:
                values[fit] = of_model(model)
            else:
                ours, theirs = self._places[fit]
                values[fit] = np.nan
                values[fit, ours] = of_model(model)[theirs]
        values.flags.writeable = False
        return values

    @cached_property
    def coef(self) -> Floats:
        """The coefficients, as (fits, terms). One that a fit cannot estimate is NaN."""
        return self.gathered(self.fits.coef, lambda model: model.coef)

    @cached_property
    def se(self) -> Floats:
        """The standard errors, as (fits, terms)."""
        return self.gathered(self.fits.se, lambda model: model.se)

    @cached_property
    def n(self) -> Ints:
        """The number of rows that each fit used."""
        return self.gathered(self.fits.rows, lambda model: model.n)

    @cached_property
    def df_tests(self) -> Ints:
        """The degrees of freedom of each fit's t tests."""
        return self.gathered(self.fits.df_resid, lambda model: model.df_tests)

    @cached_property
    def sigma(self) -> Floats:
        """Each fit's estimate of the noise's standard deviation."""
        fits = self.fits
        known = (fits.df_resid > 0) & (fits.weight > 0) & (fits.penalty is None)
        packed = fits.residual_norm / np.sqrt(np.where(known, fits.df_resid, np.nan))
        return self.gathered(packed, lambda model: model.sigma)

    @cached_property
    def r2(self) -> Floats:
        """Each fit's R². It is NaN for a fit without coefficients."""
        explained, residual = self.fits.explained_norm, self.fits.residual_norm
        with np.errstate(all="ignore"):
            packed = (explained / np.hypot(explained, residual)) ** 2
        packed[np.isnan(self.fits.coef).all(axis=1) & (self.fits.df_resid <= 0)] = np.nan
        return self.gathered(packed, lambda model: model.r2)

    def own_notes(self, fit: int) -> list[Note]:
        """Returns the notes of a whole fit, less those that the shared ones have counted."""
        model, (ours, _) = self.whole[fit], self._places[fit]
        told = {note.code for note in self.shared_notes}
        notes = [note for note in model.coded_notes if note.code not in told]
        if model.design.levels != self.design.levels and len(ours) < len(self.design.names):
            names = listed(np.delete(self.design.names, ours).tolist())
            notes.insert(
                0, Note.warning("lacks-level", f"lacks a level, so no estimate of {names}")
            )
        return notes

    def _counted_notes(self) -> Iterator[Note]:
        found: dict[str, tuple[Note, list[int]]] = {}  # by code: the first note, and the fits
        texts = defaultdict[str, set[str]](set)
        for note in self.fits.reasons:
            texts[note.code].add(note.text)
        reason = np.array(self.fits.reason)
        reason[list(self.whole)] = 0
        flagged = np.flatnonzero(reason)
        codes = np.array([note.code for note in self.fits.reasons], str)[reason[flagged] - 1]
        for code in dict.fromkeys(note.code for note in self.fits.reasons):
            if fits := flagged[codes == code].tolist():
                found[code] = self.fits.reasons[reason[fits[0]] - 1], fits
        for fit in self.whole:
            for note in {note.code: note for note in self.own_notes(fit)}.values():
                found.setdefault(note.code, (note, []))[1].append(fit)
                texts[note.code].add(note.text)
        for note, fits in found.values():
            if len(fits) == len(self) and note.severity == "remark" and note.text.endswith("."):
                yield note
                continue
            names = [quoted(self.key_text(fit)) for fit in fits[:_MOST_NAMED]]
            names += [f"{len(fits) - _MOST_NAMED:,} more"] if fits[_MOST_NAMED:] else []
            first = f", such as {names[0]}" if len(texts[note.code]) > 1 else ""
            text = f"{len(fits):,} of {len(self):,} fits ({listed(names)}){first}: {note.text}"
            yield replace(note, text=text.removesuffix(".") + ".")

    @cached_property
    def coded_notes(self) -> tuple[Note, ...]:
        on_penalty = [_NO_FOLDS] if self.fits.penalty else []
        return by_severity([*self.shared_notes, *self._counted_notes(), *on_penalty])

    @property
    def notes(self) -> list[str]:
        """What to know about the fits, with one sentence for all that share a problem."""
        return [note.text for note in self.coded_notes]
